"""Make a team's shapes mean what they seem to, where SHACL's own reading would surprise."""

from __future__ import annotations

import itertools
import re
from decimal import Decimal

from rdflib import SH, XSD, BNode, Graph, Literal, URIRef
from rdflib.collection import Collection
from rdflib.term import Node as Term

from rewardkg.graph.vocabulary import double

_LIMITS = (SH.minInclusive, SH.maxInclusive, SH.minExclusive, SH.maxExclusive)
_TARGETS = (SH.targetClass, SH.targetNode, SH.targetSubjectsOf, SH.targetObjectsOf, SH.target)
# Strings, IRIs and comments, in which nothing is a number; a list after IN; and a decimal.
_IN_A_QUERY = re.compile(
    r"""<[^<>\s]*>|("{3}|'{3}|["'])(?:\\.|(?!\1)[^\\])*\1|#[^\n]*"""
    r"|(?i:\bIN\s*\()(?P<list>[-+\d\s.,e]+)\)|(?<![\w.:])(?P<decimal>\d*\.\d+)(?![\w])"
)


def compare_numbers_by_value(shapes: Graph) -> None:
    """Make shapes compare numbers by value.

    To SHACL, 20, 20.0 and 20e0 are three things, and the double 0.95 is a little less than the decimal 0.95.
    """
    for shape, key, value in list(shapes):
        if key in _LIMITS and isinstance(value, Literal) and value.datatype == XSD.decimal:
            shapes.set((shape, key, Literal(float(value))))
        elif key == SH["in"]:
            shapes.set((shape, key, _as_list(shapes, [form for one in shapes.items(value) for form in _forms(one)])))
        elif key == SH.hasValue and (forms := _forms(value)) != [value]:
            shapes.remove((shape, key, value))
            shapes.add((any_form := BNode(), SH["in"], _as_list(shapes, forms)))
            if (shape, SH.path, None) not in shapes:
                shapes.add((shape, SH.node, any_form))
            elif (shape, SH.qualifiedValueShape, None) in shapes:  # a shape has room for only one
                shapes.add((shape, key, forms[0]))
            else:
                shapes.add((shape, SH.qualifiedValueShape, any_form))
                shapes.add((shape, SH.qualifiedMinCount, Literal(1)))
        elif key in (SH.select, SH.ask):
            shapes.set((shape, key, Literal(_IN_A_QUERY.sub(_with_doubles, str(value)))))


def _forms(term: Term) -> list[Term]:
    """A number as a spec's graph, a stored record or a count would have it."""
    value = term.value if isinstance(term, Literal) else None
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return [term]
    number = float(value)
    return [double(number), *([Literal(int(number))] if number.is_integer() else [])]


def _as_list(shapes: Graph, items: list[Term]) -> Term:
    return Collection(shapes, BNode(), items).uri


def _with_doubles(found: re.Match[str]) -> str:
    if found["list"]:
        numbers = [one.strip() for one in found["list"].split(",")]
        return f"IN ({', '.join([*numbers, *(f'{one}e0' for one in numbers if one and 'e' not in one)])})"
    return f"{found[0]}e0" if found["decimal"] else found[0]


def give_each_holder_its_own(shapes: Graph) -> None:
    """A property shape takes its severity and its words from the shape that holds it, so it must have only one."""
    numbers = itertools.count()
    for shape in set(shapes.objects(None, SH.property)):
        holders = sorted(shapes.subjects(SH.property, shape), key=str)
        has_targets = any((shape, target, None) in shapes for target in _TARGETS)
        for holder in holders if has_targets else holders[1:]:
            copy = URIRef(f"urn:copy:{next(numbers)}:{shape}") if isinstance(shape, URIRef) else BNode()
            for key, value in list(shapes.predicate_objects(shape)):
                if key not in _TARGETS:
                    shapes.add((copy, key, value))
            shapes.remove((holder, SH.property, shape))
            shapes.add((holder, SH.property, copy))
