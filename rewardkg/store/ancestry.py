"""Add to a version's graph what is known of it and of its parent, for the shapes to judge."""

from __future__ import annotations

from rdflib import PROV, Literal

from rewardkg.graph.codecs import TYPE, Writer
from rewardkg.graph.vocabulary import RKG, version_iri
from rewardkg.semantics.difference import difference
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.models import RewardSpec
from rewardkg.store.store import Store, add_change, add_fingerprints


def add_ancestry(out: Writer, spec: RewardSpec, store: Store, earlier: RewardSpec | None) -> RewardSpec | None:
    """A version that names no parent is given one, which is returned.

    That is the highest published version below it or, for a reward that was never published, its `earlier` state.
    """
    out.add(out.root, TYPE, RKG.Candidate)
    published, parent = store.find(spec.name, spec.version), store.find(spec.name, spec.provenance.revises)
    assumed = None
    if not published and not spec.provenance.revises:
        assumed = store.highest_below(spec)
        if earlier and not store.versions(spec.name) and difference(earlier, spec).kinds:
            assumed = earlier
    if published or parent or assumed:
        add_fingerprints(out, spec, out.root)
    if published:
        # Computed afresh, so that the comparison outlives a change in the method of fingerprinting.
        out.add(out.root, RKG.fingerprint, Literal(meaning_of(published).fingerprint))
    if parent and parent.version != spec.version:
        add_fingerprints(out, parent, version_iri(parent.name, parent.version))
        add_change(out, parent, spec)
    if assumed:
        node = version_iri(spec.name, "assumed")  # it may have this very number
        out.add(out.root, PROV.wasRevisionOf, node)
        out.add(out.root, RKG.reason, Literal("None is asked of a revision that is only assumed."))
        out.add(node, RKG.version, Literal(assumed.version))
        add_fingerprints(out, assumed, node)
        add_change(out, assumed, spec)
    return assumed
