"""Hold a reward to a team's own shapes, and report what they find as our own rules do."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rdflib import RDF, RDFS, SH, Graph, URIRef
from rdflib.term import Node as Term

from rewardkg import ontology
from rewardkg.findings import Finding, KeyPath, error, warning
from rewardkg.graph.codecs import Writer
from rewardkg.graph.convert import write_whole
from rewardkg.graph.layout import keys_of
from rewardkg.graph.vocabulary import RKG
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.validators.shacl import Result, narrowed, results
from rewardkg.validators.team_shapes import local_name, read_shapes


@functools.cache
def _subclass_links() -> list[tuple[Term, Term]]:
    links = Graph().parse(data=ontology.turtle(), format="turtle").subject_objects(RDFS.subClassOf)
    return [(narrow, broad) for narrow, broad in links if isinstance(broad, URIRef)]


def team_rules(paths: Iterable[str | os.PathLike[str]]) -> TeamRules:
    return TeamRules([read_shapes(Path(path)) for path in dict.fromkeys(paths)])


@dataclass(frozen=True)
class TeamRules:
    files: list[Graph]

    @property
    def names(self) -> set[str]:
        found = set()
        for graph in self.files:
            found |= {local_name(shape) for shape in graph.subjects() if isinstance(shape, URIRef)}
            found |= set(map(str, graph.objects(None, RKG.rule)))
        return found

    def findings(self, resolved: ResolvedReward) -> tuple[list[Finding], list[str]]:
        """The shapes see the derived classes, and the ontology's subclasses. One of severity sh:Info gives a note."""
        written = write_whole(resolved.spec)
        for narrow, broad in _subclass_links():
            written.graph.add((narrow, RDFS.subClassOf, broad))
        findings, notes = [], []
        for shapes in self.files:
            for result in results(written.graph, shapes, advanced=True):
                finding = _finding(shapes, result, written)
                if _inherited(shapes, result.shape, SH.severity) == SH.Info:
                    notes.append(f"{finding.rule}: {finding.message} ({finding.place})")
                else:
                    findings.append(finding)
        return sorted(findings, key=str), sorted(notes)


def _owners(shapes: Graph, shape: Term) -> list[Term]:
    """A shape, and those that it is a property of."""
    return list(shapes.transitive_subjects(SH.property, shape))  # type: ignore[arg-type]


def _inherited(shapes: Graph, shape: Term, predicate: URIRef) -> Term | None:
    return next((found for owner in _owners(shapes, shape) if (found := shapes.value(owner, predicate))), None)


def _finding(shapes: Graph, result: Result, written: Writer) -> Finding:
    named = [local_name(owner) for owner in _owners(shapes, result.shape) if isinstance(owner, URIRef)]
    rule = _inherited(shapes, result.shape, RKG.rule) or (named[0] if named else "team-rule")
    help = _inherited(shapes, result.shape, RKG.help) or _inherited(shapes, result.shape, SH.description)
    message = result.message
    if (result.shape, SH.message, None) not in shapes and (result.shape, SH.sparql, None) not in shapes:
        message = str(_inherited(shapes, result.shape, SH.message) or message)
    severity = warning if _inherited(shapes, result.shape, SH.severity) == SH.Warning else error
    place = narrowed(written.graph, written.trees, _keys(shapes, result, written), result.value)
    return severity(str(rule), message, place, str(help) if help else None)


def _keys(shapes: Graph, result: Result, written: Writer) -> KeyPath:
    """Where the fault is written, or where what is missing belongs."""
    focus = _part_holding(written, result.focus)
    if keys := _inherited(shapes, result.shape, RKG.pointsAt):
        return (*focus, *str(keys).split("/"))
    if result.value in written.paths:
        return written.paths[result.value]
    path = shapes.value(result.shape, SH.path)
    for step in shapes.items(path) if path and (path, RDF.first, None) in shapes else [path]:
        focus = (*focus, *keys_of(step, focus))
    return focus


def _part_holding(written: Writer, node: Term) -> KeyPath:
    """A node of an expression has the IRI of its key, and a number."""
    holders = [part for part in written.paths if f"{node}.".startswith(f"{part}.")]
    return written.paths[max(holders, key=lambda part: len(str(part)))] if holders else ()
