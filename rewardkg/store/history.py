"""Write how a version differs from those before it, as a whole and term by term."""

from __future__ import annotations

from collections.abc import Sequence

from rdflib import DCTERMS, PROV, Literal, URIRef

from rewardkg.graph.codecs import TYPE, Writer
from rewardkg.graph.vocabulary import RKG, double, part_iri, text_literal, version_iri
from rewardkg.semantics.difference import LEAST_BUMP, difference
from rewardkg.semantics.fingerprint import digest, factored_terms, meaning_of
from rewardkg.semantics.term_changes import term_changes
from rewardkg.spec.models import RewardSpec


def add_fingerprints(out: Writer, spec: RewardSpec, root: URIRef) -> None:
    meaning = meaning_of(spec)
    out.add(root, RKG.fingerprint, Literal(meaning.fingerprint))
    for name, constraint in meaning.constraints.items():
        node = part_iri(root, "constraints", name)
        out.add(root, RKG.constraint, node)
        out.add(node, RKG.name, Literal(name))
        out.add(node, RKG.fingerprint, Literal(digest(constraint)))


def add_derivation(out: Writer, earlier: RewardSpec, iri: URIRef | None = None) -> URIRef:
    """Which formula the earlier version had, so that the link holds if it is given another number."""
    node = out.iri(("derivations", earlier.version))
    out.add(out.root, PROV.qualifiedDerivation, node)
    out.add(node, TYPE, PROV.Derivation)
    out.add(node, PROV.entity, iri or version_iri(earlier.name, earlier.version))
    out.add(node, RKG.usedFingerprint, Literal(meaning_of(earlier).fingerprint))
    out.add(node, RKG.parentNumber, Literal(earlier.version))
    return node


def add_change(out: Writer, parents: Sequence[RewardSpec], spec: RewardSpec, iri: URIRef | None = None) -> None:
    """The version's own class is the largest from any parent. `iri` stands for a parent that is in no store."""
    changes = [difference(parent, spec) for parent in parents]
    for parent, found in zip(parents, changes, strict=True):
        out.add(add_derivation(out, parent, iri), RKG.parentChange, Literal(found.change))
        for kind in found.kinds:
            out.add(out.root, RKG.changed, Literal(kind))
    if changes:
        out.add(out.root, RKG.change, Literal(max((one.change for one in changes), key=list(LEAST_BUMP).index)))


def add_term_history(out: Writer, parents: Sequence[RewardSpec], spec: RewardSpec, common: RewardSpec | None) -> None:
    """Write how each term changed from the parents.

    `common` is the newest ancestor of all the parents, where there are several.
    """
    roles = {name: role for role, name, _ in spec.terms()}
    for name, term in factored_terms(spec).items():
        out.add(out.iri((roles[name], name)), RKG.formulaFingerprint, Literal(term.formula))
    for number, change in enumerate(term_changes(parents, spec, common)):
        node = out.part(out.root, RKG.termChange, ("changes", number), RKG.TermChange)
        out.add(node, RKG.name, Literal(change.term))
        out.add(node, DCTERMS.description, text_literal(change.text))
        if change.former_name:
            out.add(node, RKG.formerName, Literal(change.former_name))
        for predicate, weight in zip((RKG.weightBefore, RKG.weightAfter), change.weights or (), strict=False):
            out.add(node, predicate, Literal("scheduled") if weight is None else double(weight))
        if change.weights:
            out.add(out.root, RKG.reweighted, out.iri((roles[change.term], change.term)))
