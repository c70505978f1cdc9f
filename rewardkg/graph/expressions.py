"""Expression trees as nodes of the graph."""

from __future__ import annotations

import contextlib
import itertools
import keyword
import sys
from dataclasses import dataclass
from typing import Any

from rdflib import Literal, URIRef
from rdflib.term import Node as Term

from rewardkg.common.findings import KeyPath, TooLarge
from rewardkg.expr import limits, syntax
from rewardkg.expr.syntax import Call, ExpressionError, Name, Number, Text, Tree
from rewardkg.graph.codecs import NAME, POSITION, TYPE, Reader, Writer
from rewardkg.graph.vocabulary import RKG, double, text_literal
from rewardkg.spec.trees import BUILT_IN

_OPERATOR, _OPERAND, _REFERS_TO, _VALUE, _KEYWORD = (
    RKG.operator,
    RKG.operand,
    RKG.refersTo,
    RKG.value,
    RKG.keyword,
)
_CLASSES = {Call: RKG.Operation, Name: RKG.Reference, Number: RKG.Constant, Text: RKG.Constant}
_BUILT_IN: dict[Term, str] = {RKG[name]: name for name in BUILT_IN}


@dataclass
class Expression:
    predicate: URIRef

    def write(self, out: Writer, subject: URIRef, value: Any, path: KeyPath) -> None:
        stem = out.iri(path)
        count = itertools.count()

        def add(tree: Tree, parent: URIRef, predicate: URIRef) -> URIRef:
            node = URIRef(f"{stem}.{next(count)}")
            out.add(parent, predicate, node)
            out.add(node, TYPE, _CLASSES[type(tree)])
            match tree:
                case Number(bool() as truth):
                    out.add(node, _VALUE, Literal(truth))
                case Number(number):
                    out.add(node, _VALUE, double(number))
                case Text(text):
                    out.add(node, _VALUE, Literal(text))
                case Name(name) if out.trees.is_built_in(name):
                    out.add(node, _REFERS_TO, RKG[name])
                case Name(name) if name in out.trees.sections:
                    out.add(node, _REFERS_TO, out.iri((*out.trees.sections[name], name)))
                case Name(name):
                    out.add(node, NAME, Literal(name))
                case Call(operator, args, keywords):
                    out.add(node, _OPERATOR, Literal(operator))
                    for position, arg in enumerate(args):
                        operand = add(arg, node, _OPERAND)
                        out.add(operand, POSITION, Literal(position))
                        if len(args) - position <= len(keywords):
                            out.add(operand, _KEYWORD, Literal(keywords[position - len(args)]))
            return node

        if path in out.trees.parsed:
            out.add(add(out.trees.parsed[path], subject, self.predicate), RKG.text, text_literal(value))

    def read(self, source: Reader, subject: Term, path: KeyPath) -> Any:
        root = source.one(subject, self.predicate, path)
        if root is None:
            return None
        tree = _TreeReader(source, path).read(root, 1)
        text = source.value(root, RKG.text, path)
        with contextlib.suppress(ExpressionError):
            if isinstance(text, str) and _says_the_same(syntax.parse(text), tree):
                return text
        try:
            return syntax.unparse(tree)
        except ExpressionError as fault:
            raise source.refusal(fault.message, path) from None


def _says_the_same(written: Tree, tree: Tree) -> bool:
    """Release 0.1 kept True and False as 1 and 0, so a number in the tree may be a boolean in the text."""
    if written != tree:
        return False
    pairs = zip(syntax.walk(written), syntax.walk(tree), strict=True)
    return all(_is_boolean(in_text) for (in_text, _), (in_tree, _) in pairs if _is_boolean(in_tree))


def _is_boolean(tree: Tree) -> bool:
    return isinstance(tree, Number) and isinstance(tree.value, bool)


@dataclass
class _TreeReader:
    source: Reader
    path: KeyPath
    nodes: int = 0

    def read(self, node: Term, depth: int) -> Tree:
        source, path = self.source, self.path
        self.nodes += 1
        source.grow(2, path)
        if depth > limits.EXPRESSION_DEPTH:
            message = f"the tree is cyclic, or passes the limit of depth {limits.EXPRESSION_DEPTH}"
            raise source.refusal(message, path, TooLarge)
        if self.nodes > limits.EXPRESSION_CHARACTERS:
            message = f"written out, the tree passes the limit of {limits.EXPRESSION_CHARACTERS:,} characters"
            raise source.refusal(message, path, TooLarge)
        operator, value = source.value(node, _OPERATOR, path), source.value(node, _VALUE, path)
        target = source.one(node, _REFERS_TO, path)
        name = _BUILT_IN[target] if target in _BUILT_IN else source.value(target or node, NAME, path)
        match operator, value, name:
            case str(), None, None:
                return self._call(node, operator, depth)
            case None, bool(), None:
                return Number(value)
            case None, int() | float(), None if abs(value) <= sys.float_info.max:
                return Number(float(value))
            case None, str(), None:
                return Text(value)
            case None, None, str() if name.isidentifier() and not keyword.iskeyword(name):
                return Name(name)
        raise source.refusal(
            f"{node.n3()} must be one of: an operation, a reference to a name, a finite constant", path
        )

    def _call(self, node: Term, operator: str, depth: int) -> Call:
        source, path = self.source, self.path
        operands = source.in_order(node, _OPERAND, path)
        if len(operands) > 1 and [source.value(o, POSITION, path) for o in operands] != list(range(len(operands))):
            raise source.refusal(f"the operands of {node.n3()} need rkg:position 0, 1, ...", path)
        names = [source.value(operand, _KEYWORD, path) for operand in operands]
        keywords = tuple(itertools.dropwhile(lambda name: name is None, names))
        if not all(isinstance(name, str) for name in keywords):
            raise source.refusal(f"the operands of {node.n3()} that have an rkg:keyword must come last", path)
        return Call(operator, tuple(self.read(operand, depth + 1) for operand in operands), keywords)
