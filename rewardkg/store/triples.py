"""Write and read the triples of a record."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyoxigraph as ox
from rdflib import PROV, RDF, Literal, URIRef

from rewardkg.common.privacy import shareable
from rewardkg.graph.formats import serialize
from rewardkg.graph.vocabulary import RKG, double, new_graph, part_iri, text_literal
from rewardkg.returns.estimate import Estimate
from rewardkg.source.identity import SimulatorCode
from rewardkg.store.identity import file_of
from rewardkg.store.queries import plain
from rewardkg.verdicts.records import StoredVersion


class RecordWriter:
    def __init__(self, root: URIRef) -> None:
        self._root, self._graph = root, new_graph()
        self._graph.bind("", f"{root}#")

    def describe(self, node: URIRef, classes: Sequence[URIRef], facts: Mapping[URIRef, Any]) -> URIRef:
        """A list gives a triple for each item, and None gives none. All text passes the gate here."""
        for predicate, given in {RDF.type: list(classes), **facts}.items():
            for value in given if isinstance(given, list) else [given]:
                if isinstance(value, float):
                    value = double(value) if math.isfinite(value) else None
                elif type(value) is str:
                    value = text_literal(shareable(value))
                if value is not None:
                    self._graph.add((node, predicate, value if isinstance(value, URIRef | Literal) else Literal(value)))
        return node

    def used(self, version: StoredVersion) -> URIRef:
        """Bind the record to the version's formula, which outlasts its number."""
        if version.fingerprint:
            facts = {PROV.entity: URIRef(version.iri), RKG.usedFingerprint: version.fingerprint}
            usage = part_iri(self._root, "uses", version.reward, version.iri.rpartition(":")[2])
            self.describe(self._root, [], {PROV.qualifiedUsage: self.describe(usage, [PROV.Usage], facts)})
        return URIRef(version.iri)

    def estimate(self, node: URIRef, estimate: Estimate, facts: Mapping[URIRef, Any]) -> URIRef:
        """A figure that came out as no number is named, but is no rkg:Estimate."""
        if math.isfinite(estimate.low) and math.isfinite(estimate.high):
            ends = {RKG.low: estimate.low, RKG.high: estimate.high}
            interval = self.describe(part_iri(node, "interval"), [RKG.Uncertainty], ends)
            figures = {RKG.value: estimate.mean, RKG.uncertainty: interval, RKG.sampleSize: estimate.samples}
            self.describe(node, [RKG.Estimate], figures)
        return self.describe(node, [], facts)

    def code(self, code: SimulatorCode | None) -> dict[URIRef, Any]:
        return {RKG.codeRoot: list(code.roots), RKG.codeHash: code.hash} if code else {}

    def turtle(self) -> bytes:
        return serialize(self._graph, "turtle").encode()


class RecordReader:
    def __init__(self, turtle: bytes) -> None:
        self._objects: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for quad in ox.parse(turtle, ox.RdfFormat.TURTLE):
            self._objects[quad.subject.value, quad.predicate.value].append(plain(quad.object))

    def all(self, node: str, predicate: URIRef) -> list[Any]:
        return sorted(self._objects[str(node), str(predicate)])

    def one(self, node: str, predicate: URIRef, default: Any = None) -> Any:
        return next(iter(self.all(node, predicate)), default)

    def version(self, root: str, predicate: URIRef) -> StoredVersion | None:
        if (iri := self.one(root, predicate)) is None:
            return None
        usages = (one for one in self.all(root, PROV.qualifiedUsage) if self.one(one, PROV.entity) == iri)
        return StoredVersion(iri, file_of(iri), self.one(next(usages, ""), RKG.usedFingerprint, ""))

    def code(self, root: str) -> SimulatorCode | None:
        found = self.one(root, RKG.codeHash)
        return SimulatorCode(tuple(self.all(root, RKG.codeRoot)), found) if found else None

    def named(self, node: str, predicate: URIRef) -> dict[str, str]:
        return {self.one(part, RKG.name): part for part in self.all(node, predicate)}

    def estimate(self, node: str) -> Estimate:
        interval = self.one(node, RKG.uncertainty)
        low, high = (self.one(interval, end, math.nan) for end in (RKG.low, RKG.high))
        return Estimate(self.one(node, RKG.value, math.nan), low, high, self.one(node, RKG.sampleSize, 0))
