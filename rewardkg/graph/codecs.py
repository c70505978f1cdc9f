"""Ways to put a value of a spec into a graph and to get it back. `layout` says which key uses which."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Protocol

from rdflib import RDF, XSD, Graph, Literal, URIRef
from rdflib.term import Node as Term

from rewardkg.common.findings import InvalidReward, KeyPath, Place, TooLarge, invalid
from rewardkg.expr import limits
from rewardkg.graph.vocabulary import RKG, double, json_literal, new_graph, part_iri, text_literal
from rewardkg.spec.trees import Trees

NAME, POSITION, TYPE = RKG.name, RKG.position, RDF.type


@dataclass
class Writer:
    trees: Trees
    name: str
    root: URIRef
    graph: Graph = field(default_factory=new_graph)
    paths: dict[Term, KeyPath] = field(default_factory=dict)

    def add(self, subject: URIRef, predicate: URIRef, value: Term) -> None:
        self.graph.store.add((subject, predicate, value), self.graph)

    def iri(self, path: KeyPath) -> URIRef:
        return part_iri(self.root, *path)

    def part(self, whole: URIRef, predicate: URIRef, path: KeyPath, *classes: URIRef) -> URIRef:
        node = self.iri(path)
        self.paths[node] = path
        self.add(whole, predicate, node)
        for kind in classes:
            self.add(node, TYPE, kind)
        return node


@dataclass
class Reader:
    graph: Graph
    paths: dict[Term, KeyPath] = field(default_factory=dict)
    _size: int = 0

    def refusal(self, message: str, path: KeyPath, kind: type[InvalidReward] = InvalidReward) -> InvalidReward:
        return kind([invalid(message, Place(path))])

    def grow(self, characters: int, path: KeyPath) -> None:
        """Count the spec that the graph holds. A node that is shared counts each time, as a YAML alias does."""
        self._size += characters
        if self._size > limits.SPEC_BYTES:
            raise self.refusal("the spec in this graph passes the limit of 1 MB", path, TooLarge)

    def one(self, subject: Term, predicate: URIRef, path: KeyPath) -> Term | None:
        found = list(self.graph.objects(subject, predicate))
        if len(found) > 1:
            raise self.refusal(f"{predicate.n3(new_graph().namespace_manager)} is given {len(found)} times", path)
        return found[0] if found else None

    def value(self, subject: Term, predicate: URIRef, path: KeyPath) -> Any:
        term = self.one(subject, predicate, path)
        if term is None:
            return None
        if not isinstance(term, Literal):
            return str(term)
        if term.datatype == RDF.JSON:
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(term)
            raise self.refusal("the JSON here cannot be read", path)
        value = term.value
        return float(value) if isinstance(value, Decimal) else value if isinstance(value, int | float) else str(term)

    def in_order(self, subject: Term, predicate: URIRef, path: KeyPath) -> list[Term]:
        """List a subject's parts by position; parts without one follow, by name."""

        def order(node: Term) -> tuple[bool, float, str]:
            position = self.value(node, POSITION, path)
            if position is not None and not isinstance(position, int):
                raise self.refusal("rkg:position must be an integer", path)
            return position is None, position or 0, str(self.value(node, NAME, path) or node)

        return sorted(self.graph.objects(subject, predicate), key=order)


class Codec(Protocol):
    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None: ...

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        """The value, or None if the graph has none."""


@dataclass
class Value:
    """A literal: a double, an integer, a boolean or text, and JSON for anything larger."""

    predicate: URIRef
    always_json: bool = False

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        if self.always_json or not isinstance(value, str | int | float):
            literal = json_literal(value)
        elif isinstance(value, str):
            literal = text_literal(value)
        else:
            literal = double(value) if isinstance(value, float) else Literal(value)
        out.add(subject, self.predicate, literal)

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        value = source.value(subject, self.predicate, path)
        source.grow(len(value) if isinstance(value, str) else len(repr(value)) // 3, path)
        return value


@dataclass
class Fields:
    """The keys of a mapping, all on one subject."""

    codecs: Mapping[str, Codec]

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        for key, codec in self.codecs.items():
            if value[key] is not None:
                codec.write(out, subject, value[key], (*path, key))

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        values = {key: codec.read(source, subject, (*path, key)) for key, codec in self.codecs.items()}
        return {key: value for key, value in values.items() if value is not None}


@dataclass
class Part:
    """A node of its own."""

    predicate: URIRef
    kind: URIRef
    codec: Codec

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        self.codec.write(out, out.part(subject, self.predicate, path, self.kind), value, path)

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        node = source.one(subject, self.predicate, path)
        if node is None:
            return None
        if isinstance(node, Literal):
            raise source.refusal("expected a node, not a literal", path)
        source.paths[node] = path
        return self.codec.read(source, node, path)


@dataclass
class Entries:
    """A node for each entry of a mapping or, with `named` off, for each item of a list."""

    predicate: URIRef
    classes: tuple[URIRef, ...]
    codec: Codec
    named: bool = True

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        for position, (key, item) in enumerate(value.items() if self.named else enumerate(value)):
            node = out.part(subject, self.predicate, (*path, key), *self.classes)
            out.add(node, POSITION, Literal(position, datatype=XSD.integer))
            if self.named:
                out.add(node, NAME, Literal(key))
            self.codec.write(out, node, item, (*path, key))

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        entries = {}
        for position, node in enumerate(source.in_order(subject, self.predicate, path)):
            key = source.value(node, NAME, path) if self.named else position
            if self.named and not isinstance(key, str):
                raise source.refusal(f"{node.n3()} has no rkg:name", path)
            if key in entries:
                raise source.refusal(f"`{key}` is given twice", path)
            source.grow(len(str(key)), path)
            source.paths[node] = (*path, key)
            entries[key] = self.codec.read(source, node, (*path, key))
        return entries if self.named else list(entries.values())


@dataclass
class Choice:
    """One of a few words, each a class of the subject."""

    classes: Mapping[str, URIRef]

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        out.add(subject, TYPE, self.classes[value])

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        words = [word for word, kind in self.classes.items() if (subject, TYPE, kind) in source.graph]
        if len(words) > 1:
            raise source.refusal(f"this is both {words[0]} and {words[1]}", path)
        return words[0] if words else None
