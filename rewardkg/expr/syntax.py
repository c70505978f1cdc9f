"""Expression text to a tree and back. The text is parsed with `ast`, and never evaluated."""

from __future__ import annotations

import ast
import functools
import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from rewardkg.common.findings import Span
from rewardkg.expr import limits


class ExpressionError(Exception):
    """An expression that has no meaning. Whoever knows its place in the spec turns this into a finding."""

    def __init__(
        self, message: str, span: Span | None = None, help: str | None = None, rule: str = "invalid-spec"
    ) -> None:
        super().__init__(message)
        self.message, self.span, self.help, self.rule = message, span, help, rule


@dataclass(frozen=True)
class Number:
    value: float  # or a bool: a list of those is a mask, where a list of numbers is positions
    span: Span = field(default=(0, 0), compare=False)


@dataclass(frozen=True)
class Text:
    """A quoted option, such as the sigmoid of `tolerance`."""

    value: str
    span: Span = field(default=(0, 0), compare=False)


@dataclass(frozen=True)
class Name:
    name: str
    span: Span = field(default=(0, 0), compare=False)


@dataclass(frozen=True)
class Call:
    """An operator or a function. The last `len(keywords)` arguments were given by name."""

    operator: str
    args: tuple[Tree, ...] = ()
    keywords: tuple[str, ...] = ()
    span: Span = field(default=(0, 0), compare=False)


Tree = Number | Text | Name | Call

_BINARY = {"+": ast.Add, "-": ast.Sub, "*": ast.Mult, "/": ast.Div, "**": ast.Pow, "%": ast.Mod, "@": ast.MatMult}
_COMPARISONS = {"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE, "==": ast.Eq, "!=": ast.NotEq}
_LOGICAL = {"and": ast.And, "or": ast.Or}
_UNARY = {"-x": ast.USub, "not": ast.Not}
_SYMBOLS: dict[type[ast.AST], str] = {
    kind: symbol for table in (_BINARY, _COMPARISONS, _LOGICAL, _UNARY) for symbol, kind in table.items()
}
_INSTEAD: dict[type[ast.AST], str] = {
    ast.BitXor: "for a power, write `**`",
    ast.BitAnd: "write `and`, which works on each element",
    ast.BitOr: "write `or`, which works on each element",
    ast.Invert: "write `not`, which works on each element",
    ast.FloorDiv: "write `floor(a / b)`",
    ast.Attribute: "call functions by their bare name, as in `exp(x)`, and read attributes with a signal's `from`",
}
# Trees that are syntax and not functions. None of these can be spelt as a function's name.
INDEX, SLICE, LIST, NONE, ELLIPSIS = "x[]", ":", "[]", "None", "..."


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Tree:
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise ExpressionError(f"the expression passes the limit of {limits.EXPRESSION_CHARACTERS:,} characters")
    # Comments and line breaks become spaces, so that an offset in the one line is an offset in the text.
    line = re.sub(r"#[^\n]*|\s", lambda match: " " * len(match[0]), text)
    indent = len(line) - len(line.lstrip())
    if indent == len(line):
        raise ExpressionError("the expression is empty")
    try:
        with warnings.catch_warnings(action="ignore"):
            root = ast.parse(line[indent:], mode="eval").body
    except SyntaxError as fault:
        if "nested" in fault.msg:
            raise _too_deep() from None
        at = min(indent + fault.offset - 1 if fault.offset else len(text), len(line.rstrip()) - 1)
        raise ExpressionError(f"cannot read the expression: {fault.msg}", (at, at + 1)) from None
    except ValueError as fault:
        raise ExpressionError(f"cannot read the expression: {fault}") from None
    except (MemoryError, RecursionError):
        raise _too_deep() from None
    return _Reader(line, indent).read(root, 1)


def _too_deep() -> ExpressionError:
    return ExpressionError(
        f"the expression passes the limit of depth {limits.EXPRESSION_DEPTH}",
        help="a long sum counts one level for each part: write `sum([a, b, ...])`",
    )


class _Reader:
    def __init__(self, line: str, indent: int) -> None:
        self._line = line
        # `ast` counts bytes of UTF-8.
        starts = accumulate((len(character.encode()) for character in line[indent:]), initial=0)
        self._offsets = {start: offset for offset, start in enumerate(starts, indent)}
        self._nodes = 0

    def _span(self, node: ast.expr) -> Span:
        return self._offsets[node.col_offset], self._offsets[node.end_col_offset or 0]

    def read(self, node: ast.expr | None, depth: int) -> Tree:
        self._nodes += 1
        if depth > limits.EXPRESSION_DEPTH:
            raise _too_deep()
        if self._nodes > limits.EXPRESSION_CHARACTERS:  # a chained comparison holds its middle twice
            raise ExpressionError(f"the expression expands past the limit of {limits.EXPRESSION_CHARACTERS:,}")
        if node is None:
            return Call(NONE)
        span = self._span(node)

        def call(operator: str, *args: ast.expr | None, keywords: tuple[str, ...] = ()) -> Call:
            return Call(operator, tuple(self.read(arg, depth + 1) for arg in args), keywords, span)

        def like_node(made: ast.expr) -> ast.expr:
            return ast.copy_location(made, node)

        match node:
            case ast.Constant(value):
                return self._constant(value, span)
            case ast.Name(name):
                return Name(name, span)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand, depth + 1)
            case ast.UnaryOp(op, operand) if type(op) in _SYMBOLS:
                return call(_SYMBOLS[type(op)], operand)
            case ast.BinOp(left, op, right) if type(op) in _SYMBOLS:
                return call(_SYMBOLS[type(op)], left, right)
            case ast.BoolOp(op, [*first, last]):
                rest = first[0] if len(first) == 1 else like_node(ast.BoolOp(op, first))
                return call(_SYMBOLS[type(op)], rest, last)
            case ast.Compare(left, [op], [right]) if type(op) in _SYMBOLS:
                return call(_SYMBOLS[type(op)], left, right)
            case ast.Compare(left, [*ops, op], [*middle, right]) if ops:
                head, tail = ast.Compare(left, ops, middle), ast.Compare(middle[-1], [op], [right])
                return call("and", like_node(head), like_node(tail))
            case ast.IfExp(test, body, orelse):
                return call("where", test, body, orelse)
            case ast.List(items) | ast.Tuple(items):
                return call(LIST, *items)
            case ast.Subscript(value, key):
                return call(INDEX, value, *(key.elts if isinstance(key, ast.Tuple) else [key]))
            case ast.Slice(lower, upper, step):
                return call(SLICE, lower, upper, step)
            case ast.Call(ast.Name(name), args, named) if all(keyword.arg for keyword in named):
                keywords = tuple(str(keyword.arg) for keyword in named)
                return call(name, *args, *(keyword.value for keyword in named), keywords=keywords)
        culprit = getattr(node, "op", getattr(node, "func", node))
        written = self._line[span[0] : span[1]][:60]
        raise ExpressionError(f"`{written}` is not part of the expression language", span, _INSTEAD.get(type(culprit)))

    @staticmethod
    def _constant(value: object, span: Span) -> Tree:
        if value is None or value is Ellipsis:
            return Call(NONE if value is None else ELLIPSIS, span=span)
        if isinstance(value, str) and value.isprintable():
            return Text(value, span)
        if isinstance(value, bool):
            return Number(value, span)
        if isinstance(value, int | float) and abs(value) < 1.797e308:
            return Number(float(value), span)
        raise ExpressionError("a constant must be a finite real number", span)


def unparse(tree: Tree) -> str:
    return ast.unparse(_to_python(tree))


def _to_python(tree: Tree) -> ast.expr:
    match tree:
        case Number(bool() as truth):
            return ast.Constant(truth)
        case Number(value) if math.copysign(1, value) < 0:
            return ast.UnaryOp(ast.USub(), _to_python(Number(-value)))
        case Number(value):
            return ast.Constant(int(value) if value.is_integer() and value < 1e15 else value)
        case Text(text):
            return ast.Constant(text)
        case Name(name):
            return ast.Name(name)
    operator, args = tree.operator, [_to_python(arg) for arg in tree.args]
    match operator, args:
        case _, [operand] if operator in _UNARY:
            return ast.UnaryOp(_UNARY[operator](), operand)
        case _, [left, right] if operator in _BINARY:
            return ast.BinOp(left, _BINARY[operator](), right)
        case _, [left, right] if operator in _COMPARISONS:
            return ast.Compare(left, [_COMPARISONS[operator]()], [right])
        case "and", [ast.Compare(low, [first], [middle]), ast.Compare(same, [second], [high])] if {
            type(first),
            type(second),
        } <= {ast.Lt, ast.LtE} and ast.dump(middle) == ast.dump(same):
            return ast.Compare(low, [first, second], [middle, high])
        case _, [ast.BoolOp(op, earlier), last] if type(op) is _LOGICAL.get(operator):
            return ast.BoolOp(op, [*earlier, last])
        case _, [_, _] if operator in _LOGICAL:
            return ast.BoolOp(_LOGICAL[operator](), args)
        case "x[]", [indexed, *key]:
            return ast.Subscript(indexed, key[0] if len(key) == 1 else ast.Tuple(key))
        case ":", [_, _, _]:
            return ast.Slice(*(None if isinstance(a, ast.Constant) and a.value is None else a for a in args))
        case "[]", _:
            return ast.List(args)
        case "None" | "...", []:
            return ast.Constant(None if operator == NONE else ...)
    if not all(name.isidentifier() for name in (operator, *tree.keywords)):
        raise ExpressionError(f"`{operator}` is not an operator that takes these {len(args)} operands")
    split = len(args) - len(tree.keywords)
    return ast.Call(ast.Name(operator), args[:split], list(map(ast.keyword, tree.keywords, args[split:])))


def walk(tree: Tree, depth: int = 1) -> Iterator[tuple[Tree, int]]:
    """Every subtree with its depth, parents first."""
    pending = [(tree, depth)]
    while pending:
        tree, depth = pending.pop()
        yield tree, depth
        if isinstance(tree, Call):
            pending.extend((arg, depth + 1) for arg in reversed(tree.args))
