"""The numbers that stand in some code, each with the names that lead to it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from rewardkg.source.modules import Definition, children


class Literal(NamedTuple):
    node: ast.expr  # with its sign, if it has one
    value: float
    names: tuple[str, ...]  # of the variables, attributes, keys and arguments that it is given to, outermost first


def number_of(node: ast.AST) -> float | None:
    match node:
        case ast.Constant(value) if (
            isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300
        ):
            return float(value)
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant() as inner) if (
            size := number_of(inner)
        ) is not None:
            return -size if isinstance(sign, ast.USub) else size
    return None


def named_numbers(definition: Definition) -> Iterator[Literal]:
    """List the numbers that are the whole value of something, as in `std=0.5` or `rewards["up"].weight = 2`."""
    for statement in definition.statements:
        yield from _within(statement, ())


def _within(node: ast.AST, names: tuple[str, ...]) -> Iterator[Literal]:
    given = list(_given(node))
    for more, value in given:
        if (number := number_of(value)) is not None:
            yield Literal(value, number, (*names, *more))
        else:
            yield from _within(value, (*names, *more))
    inner = (*names, node.name) if isinstance(node, ast.ClassDef) else names
    for child in children(node):
        if all(child is not value for _, value in given):
            yield from _within(child, inner)


def _given(node: ast.AST) -> Iterator[tuple[tuple[str, ...], ast.expr]]:
    match node:
        case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
            yield _path_of(target), value
        case ast.keyword(str(name), value):
            yield (name,), value
        case ast.Dict(keys, values):
            yield from ((_path_of(key), value) for key, value in zip(keys, values, strict=True) if key)
        case ast.arguments():
            positional = [*node.posonlyargs, *node.args][::-1]
            pairs = [
                *zip(positional, node.defaults[::-1], strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
            yield from (((argument.arg,), default) for argument, default in pairs if default)


def _path_of(node: ast.AST) -> tuple[str, ...]:
    match node:
        case ast.Name(name) | ast.Constant(str(name)):
            return (name,)
        case ast.Attribute(owner, name):
            return (*_path_of(owner), name)
        case ast.Subscript(owner, key):
            return (*_path_of(owner), *_path_of(key))
    return ("",)


def factors(node: ast.AST) -> Iterator[ast.AST]:
    """What an expression is the product of, but for its sign."""
    match node:
        case _ if number_of(node) is not None:
            yield node
        case ast.BinOp(left, ast.Mult(), right):
            yield from factors(left)
            yield from factors(right)
        case ast.BinOp(inner, ast.Div()) | ast.UnaryOp(ast.USub(), inner) | ast.Call(ast.Name("float"), [inner]):
            yield from factors(inner)
        case _:
            yield node
