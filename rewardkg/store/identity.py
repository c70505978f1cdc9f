"""What a file of the store says of identity: the formula that it holds, and those that it speaks of."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import NamedTuple

import pyoxigraph as ox

VERSIONS = "urn:rewardkg:reward:"
_RKG, _PROV = "urn:rewardkg:ontology#", "http://www.w3.org/ns/prov#"


class Identity(NamedTuple):
    fingerprint: str  # of a version or a draft
    terms: list[str]  # their names; of a run or a probe, the names of those that it has figures for
    uses: dict[str, str]  # a fingerprint for each version's IRI; empty text in a record of 0.1.0 or 0.2.0
    parents: list[str]  # the IRIs of the versions that it revises or follows
    rewards: list[str]  # the names of all that it is about
    has_term_history: bool
    as_written: str  # the fingerprint in its file


def file_of(iri: str) -> str:
    reward, _, label = iri.removeprefix(VERSIONS).partition(":")
    return f"{'drafts' if '-' in label else 'versions'}/{reward}/{label}.ttl"


def iri_of(file: str) -> str:
    """Give the IRI of a record of any kind."""
    section, *reward, _ = file.split("/")
    return f"{VERSIONS}{reward[0]}:{Path(file).stem}" if reward else f"urn:rewardkg:{section[:-1]}:{Path(file).stem}"


def identity_of(name: str, body: bytes) -> Identity:
    identity = _parsed(name, body)
    return identity._replace(fingerprint=_worked_out(body)) if identity.as_written != identity.fingerprint else identity


@functools.lru_cache(maxsize=256)
def _parsed(name: str, body: bytes) -> Identity:
    root = iri_of(name)
    facts: dict[str, dict[str, list[str]]] = {}  # by predicate, then by subject
    for subject, predicate, value, _ in ox.parse(body, ox.RdfFormat.TURTLE, lenient=True):
        facts.setdefault(predicate.value, {}).setdefault(subject.value, []).append(value.value)

    def of(subject: str, *predicates: str) -> list[str]:
        return [value for predicate in predicates for value in facts.get(predicate, {}).get(subject, ())]

    uses = dict.fromkeys(of(root, _RKG + "judgedUnder", _RKG + "probed"), "")
    for node, (fingerprint, *_) in facts.get(_RKG + "usedFingerprint", {}).items():
        uses |= dict.fromkeys(of(node, _PROV + "entity"), fingerprint)
    terms = of(root, _RKG + "baseTerm", _RKG + "shapingTerm") + of(f"{root}#policy", _RKG + "termEstimate")
    terms += of(f"{root}#good", _RKG + "earnedByTerm") + of(f"{root}#bad", _RKG + "earnedByTerm")
    fingerprint = "".join(of(root, _RKG + "fingerprint")[:1])
    # Release 0.1.0 left the spaces in a quoted key out of the fingerprint.
    is_in_doubt = any(" " in origin for origins in facts.get(_RKG + "readFrom", {}).values() for origin in origins)
    spoken_of = [*uses, *(iri for iris in facts.get(_RKG + "ofVersion", {}).values() for iri in iris)]
    return Identity(
        fingerprint="" if is_in_doubt else fingerprint,
        as_written=fingerprint,
        terms=sorted({name for term in terms for name in of(term, _RKG + "name")}),
        uses=uses,
        parents=of(root, _PROV + "wasRevisionOf", _RKG + "follows"),
        rewards=sorted({*of(root, _RKG + "name"), *(file_of(iri).split("/")[1] for iri in spoken_of)}),
        has_term_history=_RKG + "formulaFingerprint" in facts,
    )


def _worked_out(body: bytes) -> str:
    from rewardkg.graph.convert import from_turtle
    from rewardkg.semantics.fingerprint import meaning_of

    return meaning_of(from_turtle(body)).fingerprint
