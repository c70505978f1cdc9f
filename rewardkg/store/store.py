"""Versions and drafts in a store."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rdflib import Literal, URIRef

from rewardkg.common.findings import SpecNotFound, StoreError
from rewardkg.common.privacy import refuse_private
from rewardkg.graph.codecs import TYPE, Writer
from rewardkg.graph.convert import from_turtle, write_whole
from rewardkg.graph.formats import serialize
from rewardkg.graph.vocabulary import RKG, part_iri, version_iri
from rewardkg.semantics.fingerprint import digest, meaning_of
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.python_specs import refuse_unvalidated
from rewardkg.spec.resolved import Resolvable, resolve, spec_of
from rewardkg.store.binding import Binding, is_lost, version_key
from rewardkg.store.files import Files, open_files
from rewardkg.store.history import add_change, add_derivation, add_fingerprints, add_term_history
from rewardkg.store.identity import iri_of
from rewardkg.verdicts.records import StoredVersion


def open_store(store: Store | str | os.PathLike[str] | None) -> Store:
    return store if isinstance(store, Store) else Store(open_files(store))


def stored_name(source: object) -> tuple[str, str] | None:
    """The name and version in `name@version`, unless that is also a file."""
    match = re.fullmatch(r"([a-z0-9][a-z0-9_-]{0,99})@([0-9.]{1,30})", source) if isinstance(source, str) else None
    return (match[1], match[2]) if match and not Path(match[0]).exists() else None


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

    def version(self, name: str, version: str) -> RewardSpec:
        if found := self.find(name, version):
            return found
        known = ", ".join(self.versions(name)[-10:])
        raise SpecNotFound(f"{name}@{version} is not in {self.files.root}" + (f", which has {known}" if known else ""))

    def named_parents(self, spec: RewardSpec) -> list[RewardSpec]:
        """List the parents that a spec names, and that the store has."""
        return [parent for version in spec.provenance.parents if (parent := self.find(spec.name, version))]

    def passed_over(self, spec: RewardSpec) -> RewardSpec | None:
        """The highest version below the spec, if the spec does not descend from it."""
        below = [one for one in self.versions(spec.name) if version_key(one) < version_key(spec.version)]
        parents = list(spec.provenance.parents)
        if not below or below[-1] in parents or below[-1] in Binding(self.files).ancestors(spec.name, parents):
            return None
        return self.find(spec.name, below[-1])

    def common_ancestor(self, parents: Sequence[RewardSpec]) -> RewardSpec | None:
        if len(parents) < 2:
            return None
        binding = Binding(self.files)
        shared = set.intersection(*(binding.ancestors(one.name, [one.version]) for one in parents))
        return self.find(parents[0].name, max(shared, key=version_key, default=None))

    def read_spec(self, file: str) -> RewardSpec:
        if is_lost(iri_of(file)):
            raise StoreError(
                f"{self.files.root} has lost the formula of this record; `rewardkg reconcile` looks for it"
            )
        return from_turtle(Binding(self.files).read(file))

    def as_published(self, spec: RewardSpec, is_a_sibling: bool = False) -> Writer:
        """The graph that `add_version` would store. A sibling, from another branch, replaces no version beside it."""
        out = self._written(spec, version_iri(spec.name, spec.version), RKG.PublishedVersion)
        parents = self.named_parents(spec)
        if not is_a_sibling and (earlier := self.passed_over(spec)):
            if spec.provenance.parents:
                out.add(out.root, RKG.supersedes, version_iri(earlier.name, earlier.version))
                add_derivation(out, earlier)
            else:
                out.add(out.root, RKG.follows, version_iri(earlier.name, earlier.version))
                parents = [earlier]
        add_change(out, parents, spec)
        add_term_history(out, parents, spec, self.common_ancestor(parents))
        return out

    def add_version(self, spec: RewardSpec, is_a_sibling: bool = False) -> bool:
        """False if the version is taken. It holds no time, so two branches that publish the same one merge."""
        refuse_unvalidated(spec)
        turtle = _faithful_turtle(self.as_published(spec, is_a_sibling), spec)
        is_new = self.files.add(_version_file(spec.name, spec.version), turtle)
        self.files.fold_in_reviews()
        return is_new

    def keep_version(self, reward: Resolvable) -> StoredVersion:
        """The published version with this meaning, or else a draft of this spec."""
        spec = spec_of(reward)
        refuse_unvalidated(spec)
        published, fingerprint = self.find(spec.name, spec.version), meaning_of(reward).fingerprint
        if published and meaning_of(published).fingerprint == fingerprint:
            return StoredVersion(
                str(version_iri(spec.name, spec.version)), _version_file(spec.name, spec.version), fingerprint
            )
        label = f"{spec.version}-{hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:16]}"
        root, file = version_iri(spec.name, label), f"drafts/{spec.name}/{label}.ttl"
        if self.files.has(file) or not self.files.add(
            file, _faithful_turtle(self._written(reward, root, RKG.Draft), spec)
        ):
            self.files.read(file)  # a damaged draft is named now, not when its run is next needed
        return StoredVersion(str(root), file, fingerprint)

    @staticmethod
    def _written(reward: Resolvable, root: URIRef, kind: URIRef) -> Writer:
        resolved, spec = resolve(reward), spec_of(reward)
        out = write_whole(resolved, root)
        out.add(root, TYPE, kind)
        out.add(root, RKG.order, Literal(".".join(part.zfill(9) for part in spec.version.split("."))))
        add_fingerprints(out, spec, root)
        meaning = meaning_of(resolved)
        for name, metric in meaning.metrics.items():  # equal where two metrics measure one thing in one world
            out.add(
                part_iri(root, "objective", "metrics", name), RKG.fingerprint, Literal(digest([metric, meaning.world]))
            )
        return out


def _faithful_turtle(out: Writer, spec: RewardSpec) -> bytes:
    """A file is there for good, so it is read back first."""
    refuse_private(f"{spec.name}@{spec.version}", spec.model_dump(warnings=False))
    turtle = serialize(out.graph, "turtle").encode()
    if meaning_of(from_turtle(turtle)) != meaning_of(spec):
        raise StoreError(f"{spec.name}@{spec.version} would not read back as it is, so it was not stored")
    return turtle


def _version_file(name: str, version: str) -> str:
    return f"versions/{name}/{version}.ttl"
