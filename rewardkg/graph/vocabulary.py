"""Namespaces, the IRIs that rewardkg mints, and literals that survive any round trip."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import quote

from rdflib import DCTERMS, PROV, RDF, XSD, Graph, Literal, Namespace, URIRef

from rewardkg import ontology

RKG = Namespace("urn:rewardkg:ontology#")
MLS = Namespace("http://www.w3.org/ns/mls#")
QUDT = Namespace("http://qudt.org/schema/qudt/")
QUDT_UNIT = Namespace("http://qudt.org/vocab/unit/")
PREFIXES = {
    "rkg": RKG,
    "dct": DCTERMS,
    "prov": PROV,
    "mls": MLS,
    "qudt": QUDT,
    "unit": QUDT_UNIT,
    "rdf": RDF,
    "xsd": XSD,
}
QUDT_UNITS = {
    "m": "M",
    "cm": "CentiM",
    "mm": "MilliM",
    "s": "SEC",
    "kg": "KiloGM",
    "rad": "RAD",
    "deg": "DEG",
    "N": "N",
    "N*m": "N-M",
    "J": "J",
    "W": "W",
    "Hz": "HZ",
    "K": "K",
    "degC": "DEG_C",
    "°C": "DEG_C",
    "m/s": "M-PER-SEC",
    "m/s^2": "M-PER-SEC2",
    "rad/s": "RAD-PER-SEC",
    "rad/s^2": "RAD-PER-SEC2",
}


def new_graph() -> Graph:
    graph = Graph(bind_namespaces="none")
    for prefix, namespace in PREFIXES.items():
        graph.bind(prefix, str(namespace))
    return graph


def declared_terms() -> frozenset[str]:
    return ontology.terms()


def record_iri(record_id: str) -> URIRef:
    """Give the IRI of a run or a probe. Only a probe's id starts with p."""
    kind = "probe" if record_id.startswith("p") else "run"
    return URIRef(f"urn:rewardkg:{kind}:{quote(record_id, safe='')}")


def function_iri(name: str) -> URIRef:
    return URIRef(f"urn:rewardkg:reward:{name}")


def version_iri(name: str, version: str) -> URIRef:
    return URIRef(f"{function_iri(name)}:{version}")


def part_iri(whole: URIRef, *segments: str | int) -> URIRef:
    """The IRI of a part of a version, such as `...:1.0.0#base.forward`."""
    escaped = ".".join(quote(str(segment), safe="").replace(".", "%2E") for segment in segments)
    return URIRef(f"{whole}{'.' if '#' in whole else '#'}{escaped}")


class _ExactDouble(Literal):
    """rdflib's Turtle keeps seven digits of a double. This one is written whole, by any caller."""

    __slots__ = ()

    def _literal_n3(self, use_plain: bool = False, qname_callback: Any = None) -> str:
        if not use_plain:
            return super()._literal_n3(use_plain, qname_callback)
        return str(self) if "e" in self else f"{self!s}e0"


def double(value: float) -> Literal:
    return _ExactDouble(repr(float(value)), datatype=XSD.double, normalize=False)


class _SafeText(Literal):
    """rdflib's Turtle leaves the quote bare when text of several lines ends in a backslash and a quote."""

    __slots__ = ()

    def _quote_encode(self) -> str:
        return json.dumps(str(self), ensure_ascii=False)


def text_literal(text: str) -> Literal:
    return _SafeText(text) if text.endswith('\\"') else Literal(text)


def json_literal(value: Any) -> Literal:
    return Literal(json.dumps(value, ensure_ascii=False, separators=(",", ":")), datatype=RDF.JSON)
