"""What tracing builds: expressions for one environment, whose names are not chosen yet.

Equal formulas are one object, so two runs of a function agree exactly when they give the same object.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rewardkg.expr import syntax
from rewardkg.expr.nodes import Array, Shape

LEAF, CONSTANT, TEXT, SELECT = "<leaf>", "<constant>", "<text>", "<select>"


class Untraceable(Exception):
    """Its message completes the sentence "The term is opaque because ..."."""


@dataclass(eq=False)
class Leaf:
    """Something that a formula reads by name."""

    kind: Literal["signal", "parameter", "memory"]
    names: Sequence[str]  # the best first
    shape: Shape
    value: Any = None  # a parameter's, or a memory's at the start of an episode
    keys: dict[str, Any] = field(default_factory=dict)  # more of its entry in the spec, such as `from`
    written: Formula | str | None = None  # what stands for it in a spec, if not a name of its own


@dataclass(eq=False, repr=False)
class Formula:
    operator: str
    args: tuple[Formula, ...]
    keywords: tuple[str, ...]  # of the last arguments
    shape: Shape
    detail: Any  # a Leaf, a constant's array, text, or the flat positions that are selected
    varies: bool  # whether it reads a signal or memory
    size: int  # its operations, with nothing shared


_interned: weakref.WeakValueDictionary[Hashable, Formula] = weakref.WeakValueDictionary()


def _made(operator: str, args: Sequence[Formula], keywords: Sequence[str], shape: Shape, detail: Any = None) -> Formula:
    identity = (detail.dtype.kind, detail.tobytes()) if isinstance(detail, np.ndarray) else detail
    key = (operator, tuple(map(id, args)), tuple(keywords), shape, identity)
    if (known := _interned.get(key)) is not None:
        return known
    varies = detail.kind != "parameter" if operator == LEAF else any(arg.varies for arg in args)
    size = 1 + sum(arg.size for arg in args)
    formula = _interned[key] = Formula(operator, tuple(args), tuple(keywords), shape, detail, varies, size)
    return formula


def reading(leaf: Leaf) -> Formula:
    return _made(LEAF, (), (), leaf.shape, leaf)


def constant(value: Any) -> Formula:
    array = np.asarray(value)
    array = array if array.dtype == bool else as_typed(array)
    return _made(CONSTANT, (), (), array.shape, array)


def as_typed(array: Array) -> Array:
    """In float64, where a float32 has the digits that were typed: 0.1, and not 0.10000000149."""
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        return array.astype(str).astype(float)
    return array.astype(float)


def text(value: str) -> Formula:
    return _made(TEXT, (), (), (), value)


def applied(operator: str, shape: Shape, *args: Formula, **options: Formula) -> Formula:
    return _made(operator, [*args, *options.values()], list(options), shape)


def listed(items: Sequence[Formula]) -> Formula:
    return applied(syntax.LIST, (len(items), *items[0].shape), *items)


def positions_in(shape: Shape) -> Array:
    return np.arange(int(np.prod(shape))).reshape(shape)


def source_of(formula: Formula) -> tuple[Formula, Array]:
    """What it selects from, and where. Anything else selects the whole of itself."""
    if formula.operator == SELECT:
        return formula.args[0], formula.detail
    return formula, positions_in(formula.shape)


def selected(formula: Formula, positions: Any) -> Formula:
    """The elements at these places of the flattened formula."""
    source, taken = source_of(formula)
    positions = np.asarray(taken.ravel()[positions])
    if np.array_equal(positions, positions_in(source.shape)):
        return source
    if source.operator == CONSTANT:
        return constant(source.detail.ravel()[positions])
    if source.operator == syntax.LIST:
        item, within = np.divmod(positions, int(np.prod(source.shape[1:])))
        if (item == item.flat[0]).all():
            return selected(source.args[item.flat[0]], within)
        if len(source.shape) == 1:
            return listed([selected(source, row) for row in positions])
    return _made(SELECT, [source], (), positions.shape, positions)


def elementwise(operator: str, *args: Formula) -> Formula:
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    operands = list(map(_before_broadcasting, args))
    least = np.broadcast_shapes(*(operand.shape for operand in operands))
    if operands[0] is constant(0) and operator in ("+", "-"):  # as when a total starts from zeros
        result = operands[1] if operator == "+" else applied("-x", least, operands[1])
    elif operands[0] is constant(1) and operator == "*":
        result = operands[1]
    else:
        result = applied(operator, least, *operands)
    return selected(result, np.broadcast_to(positions_in(least), shape))


def _before_broadcasting(formula: Formula) -> Formula:
    """Without what only repeats it, since broadcasting will do that."""
    if formula.operator == CONSTANT and (formula.detail == formula.detail.flat[0]).all():
        return constant(formula.detail.flat[0])
    source, positions = source_of(formula)
    try:
        is_repeated = np.array_equal(np.broadcast_to(positions_in(source.shape), formula.shape), positions)
    except ValueError:
        return formula
    return source if is_repeated else formula


def parts(roots: Iterable[Formula]) -> list[Formula]:
    """Every formula in these, once, operands first."""
    found: dict[Formula, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        formula, is_expanded = pending.pop()
        if is_expanded:
            found[formula] = None
        elif formula not in found:
            pending.append((formula, True))
            pending.extend((arg, False) for arg in reversed(formula.args))
    return list(found)


def leaves(roots: Iterable[Formula]) -> list[Leaf]:
    return [formula.detail for formula in parts(roots) if formula.operator == LEAF]
