"""Versions and drafts in a store."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from rdflib import Graph, Literal, URIRef

from rewardkg.audit.records import StoredVersion
from rewardkg.findings import SpecNotFound, StoreError
from rewardkg.graph.codecs import TYPE, Writer
from rewardkg.graph.convert import from_graph, write_whole
from rewardkg.graph.formats import serialize
from rewardkg.graph.vocabulary import RKG, part_iri, version_iri
from rewardkg.privacy import refuse_private
from rewardkg.semantics.difference import difference
from rewardkg.semantics.fingerprint import digest, meaning_of
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources
from rewardkg.store.files import Files, open_files


def open_store(store: Store | str | os.PathLike[str] | None) -> Store:
    return store if isinstance(store, Store) else Store(open_files(store))


def stored_name(source: object) -> tuple[str, str] | None:
    """The name and version in `name@version`, unless that is also a file."""
    match = re.fullmatch(r"([a-z0-9][a-z0-9_-]{0,99})@([0-9.]{1,30})", source) if isinstance(source, str) else None
    return (match[1], match[2]) if match and not Path(match[0]).exists() else None


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def add_fingerprints(out: Writer, spec: RewardSpec, root: URIRef) -> None:
    meaning = meaning_of(spec)
    out.add(root, RKG.fingerprint, Literal(meaning.fingerprint))
    for name, constraint in meaning.constraints.items():
        node = part_iri(root, "constraints", name)
        out.add(root, RKG.constraint, node)
        out.add(node, RKG.name, Literal(name))
        out.add(node, RKG.fingerprint, Literal(digest(constraint)))


def add_change(out: Writer, parent: RewardSpec, spec: RewardSpec) -> None:
    found = difference(parent, spec)
    out.add(out.root, RKG.change, Literal(found.change))
    for kind in found.kinds:
        out.add(out.root, RKG.changed, Literal(kind))
    weights = {name: term.weight for _, name, term in parent.terms()}
    for role, name, term in spec.terms():
        if weights.get(name, term.weight) != term.weight:
            out.add(out.root, RKG.reweighted, out.iri((role, name)))


@dataclass(frozen=True)
class Store:
    files: Files

    def versions(self, name: str) -> list[str]:
        """The published versions of a reward, oldest first."""
        stems = (Path(file).stem for file in self.files.names(f"versions/{name}"))
        return sorted((stem for stem in stems if re.fullmatch(r"\d+\.\d+\.\d+", stem)), key=version_key)

    def find(self, name: str, version: str | None) -> RewardSpec | None:
        file = _version_file(name, str(version))
        return self.read_spec(file) if version and self.files.has(file) else None

    def highest_below(self, spec: RewardSpec) -> RewardSpec | None:
        below = [one for one in self.versions(spec.name) if version_key(one) < version_key(spec.version)]
        return self.find(spec.name, below[-1]) if below else None

    def version(self, name: str, version: str) -> RewardSpec:
        if found := self.find(name, version):
            return found
        known = ", ".join(self.versions(name)[-10:])
        raise SpecNotFound(f"{name}@{version} is not in {self.files.root}" + (f", which has {known}" if known else ""))

    def read_spec(self, file: str) -> RewardSpec:
        return from_graph(Graph().parse(data=self.files.read(file), format="turtle"))

    def add_version(self, spec: RewardSpec) -> bool:
        """False if the version is taken. It holds no time, so two branches that publish the same one merge."""
        refuse_unvalidated(spec)
        out = self._written(spec, version_iri(spec.name, spec.version), RKG.PublishedVersion)
        if parent := self.find(spec.name, spec.provenance.revises):
            add_change(out, parent, spec)
        elif not spec.provenance.revises and (earlier := self.highest_below(spec)):
            out.add(out.root, RKG.follows, version_iri(earlier.name, earlier.version))
            add_change(out, earlier, spec)
        is_new = self.files.add(_version_file(spec.name, spec.version), _faithful_turtle(out, spec))
        self.files.fold_in_reviews()
        return is_new

    def keep_version(self, spec: RewardSpec) -> StoredVersion:
        """The published version with this meaning, or else a draft of this spec."""
        refuse_unvalidated(spec)
        published = self.find(spec.name, spec.version)
        if published and meaning_of(published).fingerprint == meaning_of(spec).fingerprint:
            return StoredVersion(str(version_iri(spec.name, spec.version)), _version_file(spec.name, spec.version))
        label = f"{spec.version}-{hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:16]}"
        root, file = version_iri(spec.name, label), f"drafts/{spec.name}/{label}.ttl"
        if self.files.has(file) or not self.files.add(
            file, _faithful_turtle(self._written(spec, root, RKG.Draft), spec)
        ):
            self.files.read(file)  # a damaged draft is named now, not when its run is next needed
        return StoredVersion(str(root), file)

    @staticmethod
    def _written(spec: RewardSpec, root: URIRef, kind: URIRef) -> Writer:
        refuse_private(f"{spec.name}@{spec.version}", spec.model_dump(warnings=False))
        out = write_whole(spec, root)
        out.add(root, TYPE, kind)
        out.add(root, RKG.order, Literal(".".join(part.zfill(9) for part in spec.version.split("."))))
        add_fingerprints(out, spec, root)
        meaning = meaning_of(spec)
        for name, metric in meaning.metrics.items():  # equal where two metrics measure one thing in one world
            out.add(
                part_iri(root, "objective", "metrics", name), RKG.fingerprint, Literal(digest([metric, meaning.world]))
            )
        return out


def refuse_unvalidated(spec: RewardSpec) -> None:
    """`model_copy` can make a spec that no file could hold, and its name and version become a path."""
    validate(RewardSpec, spec.model_dump(warnings=False), Sources())


def _faithful_turtle(out: Writer, spec: RewardSpec) -> bytes:
    """A file is there for good, so it is read back first."""
    turtle = serialize(out.graph, "turtle").encode()
    if meaning_of(from_graph(Graph().parse(data=turtle, format="turtle"))) != meaning_of(spec):
        raise StoreError(f"{spec.name}@{spec.version} would not read back as it is, so it was not stored")
    return turtle


def _version_file(name: str, version: str) -> str:
    return f"versions/{name}/{version}.ttl"
