"""Hold a reward to a team's own shapes, and report what they find as our own rules do."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rdflib import RDF, RDFS, SH, Graph, URIRef
from rdflib.term import Node as Term

from rewardkg import ontology
from rewardkg.common.findings import Finding, KeyPath, Place, error, warning
from rewardkg.graph.codecs import Writer
from rewardkg.graph.convert import write_whole
from rewardkg.graph.layout import keys_of
from rewardkg.graph.vocabulary import RKG, function_iri
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.store.identity import iri_of
from rewardkg.store.store import Store
from rewardkg.store.surroundings import files_about, files_round, graph_of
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

    def findings(self, resolved: ResolvedReward, store: Store | None) -> tuple[list[Finding], list[str]]:
        """Findings and notes on a spec as it would be published, and on its runs and marks. Not on its parents."""
        spec = resolved.spec
        written = store.as_published(spec) if store else write_whole(spec)
        own = {str(written.root)}
        if store:
            records, others = files_round(store, spec)
            written.graph += graph_of(store, others)
            own |= set(map(iri_of, records))
        findings, notes = [], []
        for shapes, result in self._results(written.graph):
            record = str(result.focus).partition("#")[0]
            if record in own or not record.startswith("urn:rewardkg:") or record == str(function_iri(spec.name)):
                finding = _finding(
                    shapes, result, narrowed(written.graph, written.trees, _keys(shapes, result, written), result.value)
                )
                if record in own and record != str(written.root):
                    finding = replace(finding, message=f"{finding.message} ({' '.join(record.split(':')[2:])})")
                if _inherited(shapes, result.shape, SH.severity) == SH.Info:
                    notes.append(f"{finding.rule}: {finding.message} ({finding.place})")
                else:
                    findings.append(finding)
        return sorted(findings, key=str), sorted(notes)

    def on_records(
        self, store: Store, names: Iterable[str], unwritten: Mapping[str, bytes], rewards: Iterable[str]
    ) -> list[Finding]:
        """Findings on these files, and on some that would be added, among all the records of these rewards."""
        files = {iri_of(name): name for name in (*names, *unwritten)}
        graph = graph_of(store, files_about(store, rewards)).parse(data=b"\n".join(unwritten.values()), format="turtle")
        findings = set()
        for shapes, result in self._results(graph):
            record = str(result.focus).partition("#")[0]
            if record not in files or _inherited(shapes, result.shape, SH.severity) == SH.Info:
                continue
            finding = _finding(shapes, result, Place())
            allowed = {str(graph.value(one, RKG.name)) for one in graph.objects(URIRef(record), RKG.allows)}
            if finding.severity == "error" or finding.rule not in allowed:
                findings.add(
                    finding
                    if files[record] in unwritten
                    else replace(finding, file=str(store.files.root / files[record]))
                )
        return sorted(findings, key=str)

    def _results(self, graph: Graph) -> Iterator[tuple[Graph, Result]]:
        """The shapes see the ontology's subclasses too."""
        for narrow, broad in _subclass_links():
            graph.add((narrow, RDFS.subClassOf, broad))
        for shapes in self.files:
            yield from ((shapes, result) for result in results(graph, shapes, advanced=True))


def _owners(shapes: Graph, shape: Term) -> list[Term]:
    """A shape, and those that it is a property of."""
    return list(shapes.transitive_subjects(SH.property, shape))  # type: ignore[arg-type]


def _inherited(shapes: Graph, shape: Term, predicate: URIRef) -> Term | None:
    return next((found for owner in _owners(shapes, shape) if (found := shapes.value(owner, predicate))), None)


def _finding(shapes: Graph, result: Result, place: Place) -> Finding:
    named = [local_name(owner) for owner in _owners(shapes, result.shape) if isinstance(owner, URIRef)]
    rule = _inherited(shapes, result.shape, RKG.rule) or (named[0] if named else "team-rule")
    help = _inherited(shapes, result.shape, RKG.help) or _inherited(shapes, result.shape, SH.description)
    message = result.message
    if (result.shape, SH.message, None) not in shapes and (result.shape, SH.sparql, None) not in shapes:
        message = str(_inherited(shapes, result.shape, SH.message) or message)
    severity = warning if _inherited(shapes, result.shape, SH.severity) == SH.Warning else error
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
