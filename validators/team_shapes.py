"""Read a team's own SHACL. What could only pass in silence, or reach the network, is refused here."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyshacl
from pyparsing import ParseException, ParseResults
from rdflib import DCTERMS, OWL, PROV, RDF, RDFS, SH, XSD, Graph, URIRef
from rdflib.plugins.sparql.parser import parseQuery
from rdflib.plugins.sparql.parserutils import CompValue
from rdflib.term import Node as Term

from rewardkg import ontology
from rewardkg.common.findings import InvalidReward, RewardKGError
from rewardkg.graph.formats import SUFFIXES, read_graph
from rewardkg.graph.vocabulary import MLS, QUDT, QUDT_UNIT, RKG
from rewardkg.spec.sources import Document
from rewardkg.validators.as_meant import compare_numbers_by_value, give_each_holder_its_own
from rewardkg.validators.rules import all_rules

_TARGETS = (SH.targetClass, SH.targetNode, SH.targetSubjectsOf, SH.targetObjectsOf, SH.target)
_CLASSES_AND_PROPERTIES = (SH.targetClass, SH.targetSubjectsOf, SH.targetObjectsOf, SH["class"], SH.path)
_WITHIN_PATHS = (SH.inversePath, SH.alternativePath, SH.zeroOrMorePath, SH.oneOrMorePath, SH.zeroOrOnePath)
_REFUSED = {OWL.imports: "owl:imports", SH.js: "sh:js", SH.jsLibrary: "sh:jsLibrary", SH.rule: "sh:rule"}
# Those of other vocabularies that a reward's graph holds.
_OTHER_TERMS = {RDF.type, RDFS.subClassOf, QUDT.hasUnit}
_OTHER_TERMS |= {DCTERMS.description, DCTERMS.creator, DCTERMS.source, DCTERMS.identifier}
_OTHER_TERMS |= {
    MLS[name]
    for name in ("Run", "Model", "ModelEvaluation", "HyperParameterSetting", "hasInput", "hasOutput", "hasValue")
}
_OTHER_TERMS |= {
    PROV[name]
    for name in (
        "Activity",
        "Agent",
        "Derivation",
        "Entity",
        "Usage",
        "endedAtTime",
        "entity",
        "generated",
        "qualifiedDerivation",
        "qualifiedUsage",
        "startedAtTime",
        "used",
        "wasAssociatedWith",
        "wasGeneratedBy",
        "wasRevisionOf",
    )
}


@functools.cache
def _asset(name: str) -> Graph:
    return Graph().parse(Path(pyshacl.__file__).with_name("assets") / name)


def read_shapes(path: Path) -> Graph:
    """Raises InvalidReward, with the line of each fault."""
    if path.suffix.lower() not in SUFFIXES:
        raise RewardKGError(
            f"{path}: shapes are a Turtle file, ending in .ttl; `rewardkg schema team-rules` prints one"
        )
    graph, document = read_graph(path)
    faults = [*_unknown_terms(graph), *_refused(graph), *_faults_in_queries(graph)] or list(_invalid_shapes(graph))
    if faults:
        raise InvalidReward(
            finding for word, message in sorted(set(faults)) for finding in _refusal(document, word, message).findings
        )
    compare_numbers_by_value(graph)
    give_each_holder_its_own(graph)
    return graph


def _refusal(document: Document, word: str, message: str) -> InvalidReward:
    found = re.search(rf"(?m)^[^#\n]*?\b({re.escape(word)})\b", document.text) if word else None
    return document.refusal(message, found.span(1) if found else (0, 0))


def local_name(iri: Term) -> str:
    return re.split("[#/:]", str(iri))[-1]


def _unknown(term: Term, must_be_written: bool) -> Iterator[tuple[str, str]]:
    name = local_name(term)
    if not isinstance(term, URIRef):
        return
    if term.startswith(RKG):
        known, message = set(ontology.terms()), f"the ontology has no term rkg:{name}"
    elif term.startswith(str(SH)):
        known, message = set(map(local_name, _asset("shacl.ttl").subjects())), f"SHACL has no term sh:{name}"
    else:
        if must_be_written and term not in _OTHER_TERMS:
            yield name, f"no reward's graph holds <{term}>; the namespace of rkg: is <{RKG}>"
        return
    if name not in known:
        meant = difflib.get_close_matches(name, known, n=1)
        yield name, message + (f"; did you mean `{meant[0]}`?" if meant else "")


def _unknown_terms(graph: Graph) -> Iterator[tuple[str, str]]:
    for term in {term for triple in graph for term in triple}:
        yield from _unknown(term, must_be_written=False)
    pending = [value for predicate in _CLASSES_AND_PROPERTIES for value in graph.objects(None, predicate)]
    seen = {RDF.nil}
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)  # type: ignore[arg-type]
            yield from _unknown(term, must_be_written=True)
            pending += [one for step in (*_WITHIN_PATHS, RDF.first, RDF.rest) for one in graph.objects(term, step)]


def _refused(graph: Graph) -> Iterator[tuple[str, str]]:
    for predicate, name in _REFUSED.items():
        if (None, predicate, None) in graph:
            yield local_name(predicate), f"{name} is not supported: a team's shapes stand alone, and only check"
    for rule in graph.objects(None, RKG.rule):
        if str(rule) in all_rules():
            yield str(rule), f"`{rule}` is one of rewardkg's own rules; choose another name"
        elif not re.fullmatch(r"[\w.-]{1,100}", str(rule)):
            yield "rule", "a rule's name is letters, digits, `-`, `_` and `.`"
    for node in graph.objects(None, SH.targetNode):
        if not str(node).startswith("urn:rewardkg:"):
            yield local_name(node), f"no reward's graph holds <{node}>, so this shape would check nothing"
    used = set(graph.objects())
    declared = [shape for kind in (SH.NodeShape, SH.PropertyShape) for shape in graph.subjects(RDF.type, kind)]
    for shape in {*declared, *graph.subjects(SH.path), *graph.subjects(SH.property)} - used:
        if not any((shape, target, None) in graph for target in _TARGETS):
            yield local_name(shape), "this shape has no target, such as sh:targetClass, so it would check nothing"
    if not any((None, target, None) in graph for target in _TARGETS) and not declared:
        yield "", "the file holds no SHACL shape with a target, so it would check nothing"


def _faults_in_queries(graph: Graph) -> Iterator[tuple[str, str]]:
    """Each is parsed now, since one whose target a reward lacks is never run."""
    prefixes = {str(prefix): str(graph.value(node, SH.namespace)) for node, prefix in graph.subject_objects(SH.prefix)}
    for key in (SH.select, SH.ask, SH.construct):
        for text in graph.objects(None, key):
            try:
                parts = list(_parts(parseQuery(str(text))))
            except ParseException as fault:
                yield local_name(key), f"cannot read the query: {fault}"
                continue
            calls = [part for part in parts if isinstance(part, CompValue)]
            own = prefixes | {str(one.prefix or ""): str(one.iri) for one in calls if one.name == "PrefixDecl"}
            terms = [part for part in parts if isinstance(part, URIRef) and part not in map(URIRef, own.values())]
            for call in calls:
                if call.name in ("ServiceGraphPattern", "DatasetClause"):
                    yield local_name(key), "SERVICE and FROM are refused: checking never reaches the network"
                elif call.name == "pname" and (call.prefix or "") not in own:
                    yield local_name(key), f"the query's prefix `{call.prefix or ''}:` is not declared in it"
                elif call.name == "pname":
                    terms.append(URIRef(own[call.prefix or ""] + (call.localname or "")))
            for term in terms:
                is_a_value = str(term).startswith(
                    ("urn:rewardkg:reward:", "urn:rewardkg:run:", str(XSD), str(QUDT_UNIT))
                )
                yield from _unknown(term, must_be_written=not is_a_value)


def _parts(parsed: Any) -> Iterator[Any]:
    yield parsed
    if isinstance(parsed, CompValue | ParseResults | list):
        for part in parsed.values() if isinstance(parsed, CompValue) else parsed:
            yield from _parts(part)


def _invalid_shapes(graph: Graph) -> Iterator[tuple[str, str]]:
    _, report, _ = pyshacl.validate(graph, shacl_graph=_asset("shacl-shacl.ttl"), inference="rdfs")
    for result in report.objects(None, SH.result):
        path, focus = report.value(result, SH.resultPath), report.value(result, SH.focusNode)
        word = local_name(path if isinstance(path, URIRef) else focus)
        yield word, f"this is not valid SHACL: `{word}`: {str(report.value(result, SH.resultMessage))[:200]}"
