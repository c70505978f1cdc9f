"""Add to a version's graph what the store knows of it and of its parent, for the shapes to judge."""

from __future__ import annotations

from rdflib import Literal

from rewardkg.graph.codecs import TYPE, Writer
from rewardkg.graph.vocabulary import RKG, version_iri
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.models import RewardSpec
from rewardkg.store.store import Store, add_change, add_fingerprints


def add_ancestry(out: Writer, spec: RewardSpec, store: Store) -> list[str]:
    """Returns notes on what could not be compared."""
    out.add(out.root, TYPE, RKG.Candidate)
    revises = spec.provenance.revises
    published, parent = store.find(spec.name, spec.version), store.find(spec.name, revises)
    if published or parent:
        add_fingerprints(out, spec, out.root)
    if published:
        # Computed afresh, so that the comparison outlives a change in the method of fingerprinting.
        out.add(out.root, RKG.fingerprint, Literal(meaning_of(published).fingerprint))
    if parent and parent.version != spec.version:
        add_fingerprints(out, parent, version_iri(parent.name, parent.version))
        add_change(out, parent, spec)
    if not published and not revises and (others := store.versions(spec.name)):
        return [f"{spec.version} revises nothing, so it was not compared with {others[-1]}; see `rewardkg revise`"]
    return []
