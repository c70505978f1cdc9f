"""Graphs as files: Turtle, N-Triples and JSON-LD. The same graph always gives the same bytes."""

from __future__ import annotations

import json
import logging
import re
import typing
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rdflib import Dataset, Graph, Literal
from rdflib.term import Node as Term

from rewardkg.common.findings import KeyPath
from rewardkg.graph.vocabulary import PREFIXES, new_graph
from rewardkg.spec.sources import Document, Offsets

Format = typing.Literal["turtle", "json-ld", "ntriples"]
SUFFIXES: dict[str, Format] = {".ttl": "turtle", ".nt": "ntriples", ".jsonld": "json-ld", ".json": "json-ld"}
# A spec is many times larger as RDF than as YAML. What the file holds must still be within 1 MB.
_FILE_BYTES = 16_000_000


def serialize(graph: Graph, format: Format) -> str:
    if format == "turtle":
        return graph.serialize(format="turtle")
    if format == "ntriples":
        return "".join(f"{line}\n" for line in sorted(graph.serialize(format="nt").split("\n")) if line)
    context = {prefix: str(namespace) for prefix, namespace in PREFIXES.items()}
    document = json.loads(graph.serialize(format="json-ld", context=context, use_native_types=False))
    return json.dumps(_sorted(document), indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def _sorted(value: Any) -> Any:
    """JSON-LD's arrays are sets, which rdflib writes in any order."""
    if isinstance(value, list):
        return sorted(map(_sorted, value), key=lambda item: json.dumps(item, sort_keys=True))
    if isinstance(value, dict) and "@value" not in value:
        return {key: _sorted(item) for key, item in value.items()}
    return value


def read_graph(path: Path) -> tuple[Graph, Document]:
    document = Document.read(path, _FILE_BYTES)
    format = SUFFIXES[path.suffix.lower()]
    parsed = Dataset(default_union=True)
    log = logging.getLogger("rdflib")
    level = log.level
    log.setLevel(logging.CRITICAL)  # it logs a traceback for each ill-typed literal, which the reader then names
    try:
        with warnings.catch_warnings(action="ignore"):
            if format == "json-ld":
                json.loads(document.text, object_hook=_refuse_remote_context)
            # N-Triples is a subset of Turtle, whose parser gives the line of a fault.
            parsed.parse(data=document.text, format="json-ld" if format == "json-ld" else "turtle")
    except Exception as fault:  # rdflib's parsers raise every kind of error on bad input
        at = min(getattr(fault, "pos", None) or getattr(fault, "_i", 0), len(document.text))
        cause = getattr(fault, "_why", None) or str(fault).split("\n")[0][:200]
        raise document.refusal(f"broken {format}: {cause}", (max(at, 0),) * 2) from None
    finally:
        log.setLevel(level)
    graph = new_graph()
    for subject, predicate, value, _ in parsed.quads():
        graph.add((subject, predicate, _plain(value)))
    return graph, document


def _plain(term: Term) -> Term:
    """In RDF 1.1 "a" and "a"^^xsd:string are one literal, but not to rdflib."""
    return Literal(str(term)) if isinstance(term, Literal) and str(term.datatype).endswith("#string") else term


def _refuse_remote_context(node: dict[str, Any]) -> dict[str, Any]:
    pending = [node.get("@context"), node.get("@import")]
    while pending:
        context = pending.pop()
        if isinstance(context, str):
            raise ValueError(f"the context `{context[:80]}` would have to be fetched; write it inline")
        pending.extend(context if isinstance(context, list) else ())
    return node


def mark_subjects(document: Document, paths: Mapping[Term, KeyPath]) -> None:
    """Let findings point at the line where a node is described, as far as its IRI can be found in the text."""
    prefixes = dict(re.findall(r"(?im)^\s*@?prefix\s+([\w.-]*):\s*<([^>]*)>", document.text))
    starts: dict[str, tuple[int, int]] = {}
    for found in re.finditer(r'(?m)^(?:<([^>\n]*)>|([\w.-]*):([\w.%-]*)|\s{0,9}"@id": "([^"\n]*)",)', document.text):
        iri = found[1] or found[4] or prefixes.get(found[2], "") + (found[3] or "")
        starts.setdefault(iri, (found.end() - len(found[0].lstrip()), found.end()))
    for node, path in paths.items():
        if span := starts.get(str(node)):
            document.entries[path] = Offsets(span, span)
