"""Add to a version's graph what the store knows of it and of its parents, for the shapes to judge."""

from __future__ import annotations

from collections.abc import Mapping

from rdflib import PROV, Literal

from rewardkg.graph.codecs import TYPE, Writer
from rewardkg.graph.vocabulary import RKG, record_iri, version_iri
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.trees import Trees
from rewardkg.store.binding import Binding
from rewardkg.store.history import add_change, add_fingerprints
from rewardkg.store.marks import marks_of
from rewardkg.store.probes import has_probe
from rewardkg.store.runs import has_run
from rewardkg.store.store import Store


def add_ancestry(out: Writer, spec: RewardSpec, store: Store) -> None:
    out.add(out.root, TYPE, RKG.Candidate)
    published = store.find(spec.name, spec.version)
    parents = [parent for parent in store.named_parents(spec) if parent.version != spec.version]
    if published or parents:
        add_fingerprints(out, spec, out.root)
    if published:
        # Computed afresh, so that the comparison outlives a change in the method of fingerprinting.
        out.add(out.root, RKG.fingerprint, Literal(meaning_of(published).fingerprint))
    for parent in parents:
        add_fingerprints(out, parent, version_iri(parent.name, parent.version))
    add_change(out, parents, spec)
    for position, record in enumerate(spec.provenance.evidence):
        out.add(out.iri(("provenance", "evidence", position)), RKG.cites, record_iri(record))
        if has_run(store, record) or has_probe(store, record) or _was_removed(store, record):
            out.add(record_iri(record), TYPE, PROV.Activity)


def _was_removed(store: Store, record: str) -> bool:
    return any(mark.run == record and mark.status == "removed" for mark in marks_of(store))


def as_revision_of(earlier: RewardSpec, spec: RewardSpec, drops: Mapping[str, str]) -> Writer:
    """Just enough of both for the shapes on bumps and constraints, where the spec does not name `earlier` itself."""
    out = Writer(Trees(), spec.name, version_iri(spec.name, spec.version))
    out.paths[out.root] = ()
    parent = version_iri(spec.name, "earlier")  # it may have this very number
    out.add(out.root, PROV.wasRevisionOf, parent)
    for node, one in ((out.root, spec), (parent, earlier)):
        out.add(node, RKG.version, Literal(one.version))
        add_fingerprints(out, one, node)
    add_change(out, [earlier], spec, parent)
    for name, reason in drops.items():
        node = out.part(out.root, RKG.drops, ("provenance", "drops", name))
        out.add(node, RKG.name, Literal(name))
        out.add(node, RKG.reason, Literal(reason))
    return out


def drops_since(store: Store, earlier: RewardSpec, spec: RewardSpec) -> dict[str, str]:
    """The reasons that were given after `earlier`: by the spec, and by the published versions between the two."""
    before, now = earlier.provenance, spec.provenance
    is_left_over = spec.version != earlier.version and now.reason == before.reason
    drops = {name: why for name, why in now.drops.items() if not (is_left_over and before.drops.get(name) == why)}
    binding = Binding(store.files)
    older = binding.ancestors(spec.name, [earlier.version, *before.parents])
    for version in binding.ancestors(spec.name, list(now.parents)) - older:
        drops = {**store.version(spec.name, version).provenance.drops, **drops}
    return drops


def is_numbered_by_the_store(store: Store, earlier: RewardSpec, spec: RewardSpec) -> bool:
    """Whether the spec owes no bump to its earlier state: it is another reward, or the store vouches for its number."""
    if earlier.name != spec.name or earlier.version != spec.version:
        return earlier.name != spec.name
    published = store.find(spec.name, spec.version)
    return meaning_of(published) == meaning_of(spec) if published else bool(store.versions(spec.name))
