"""What reading a reward builds: expressions for one environment, whose names are not chosen yet.

Equal formulas are one object, so two runs of a function agree exactly when they give the same object.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rewardkg.expr import syntax
from rewardkg.expr.nodes import Array, Shape

LEAF, CONSTANT, TEXT, SELECT = "<leaf>", "<constant>", "<text>", "<select>"


class Untraceable(Exception):
    """Code that has no formula. Its message completes the sentence "The term is opaque because ..."."""


@dataclass(eq=False)
class Leaf:
    """Something that a formula reads by name, or a value that has no formula."""

    kind: Literal["signal", "parameter", "memory", "unknown"]
    names: Sequence[str]  # the best first
    shape: Shape
    value: Any = None  # a parameter's, or a memory's at the start of an episode
    keys: dict[str, Any] = field(default_factory=dict)  # more of its entry in the spec, such as `from`
    written: Formula | str | None = None  # what stands for it in a spec, if not a name of its own
    cause: str | None = None  # why it is unknown


@dataclass(eq=False, repr=False)
class Formula:
    operator: str
    args: tuple[Formula, ...]
    keywords: tuple[str, ...]  # of the last arguments
    shape: Shape
    detail: Any  # a Leaf, a constant's array, text, or the flat positions that are selected
    varies: bool  # whether it reads a signal or memory
    cause: str | None  # that of the first unknown value that it reads
    depth: int


_interned: weakref.WeakValueDictionary[Hashable, Formula] = weakref.WeakValueDictionary()


def _made(operator: str, args: Sequence[Formula], keywords: Sequence[str], shape: Shape, detail: Any = None) -> Formula:
    identity = (detail.dtype.kind, detail.tobytes()) if isinstance(detail, np.ndarray) else detail
    key = (operator, tuple(map(id, args)), tuple(keywords), shape, identity)
    if (known := _interned.get(key)) is not None:
        return known
    varies = detail.kind != "parameter" if operator == LEAF else any(arg.varies for arg in args)
    cause = detail.cause if operator == LEAF else next((arg.cause for arg in args if arg.cause), None)
    depth = 1 + max((arg.depth for arg in args), default=0)
    formula = _interned[key] = Formula(operator, tuple(args), tuple(keywords), shape, detail, varies, cause, depth)
    return formula


def reading(leaf: Leaf) -> Formula:
    return _made(LEAF, (), (), leaf.shape, leaf)


def unknown(cause: str, shape: Shape = ()) -> Formula:
    """A new one, which is equal to no other."""
    return reading(Leaf("unknown", ["unknown"], shape, cause=cause))


def constant(value: Any) -> Formula:
    array = np.asarray(value)
    array = array if array.dtype == bool else as_typed(array)
    return _made(CONSTANT, (), (), array.shape, array)


def as_typed(array: Array) -> Array:
    """Give an array in float64, where a float32 has the digits that were typed: 0.1, and not 0.10000000149."""
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        return array.astype(str).astype(float)
    return array.astype(float)


def text(value: str) -> Formula:
    return _made(TEXT, (), (), (), value)


def applied(operator: str, shape: Shape, *args: Formula, **options: Formula) -> Formula:
    return _made(operator, [*args, *options.values()], list(options), shape)


def listed(items: Sequence[Formula]) -> Formula:
    sources, positions = zip(*map(source_of, items), strict=True)
    if items[0].operator == SELECT and len(set(sources)) == 1 and sources[0].operator != syntax.LIST:
        return selected(sources[0], np.array(positions))
    if all(item.operator == CONSTANT for item in items):
        return constant(np.array([item.detail for item in items]))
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
    if source.operator == "concat" and len(source.shape) == 1:
        start = 0
        for piece in source.args[0].args:
            if ((positions >= start) & (positions < start + piece.shape[0])).all():
                return selected(piece, positions - start)
            start += piece.shape[0]
    return _made(SELECT, [source], (), positions.shape, positions)


def elementwise(operator: str, *args: Formula) -> Formula:
    shape: Shape = ()
    least: Shape = ()
    operands = list(args)
    if any(arg.shape for arg in args):
        shape = np.broadcast_shapes(*(arg.shape for arg in args))
        operands = list(map(_before_broadcasting, args))
        least = np.broadcast_shapes(*(operand.shape for operand in operands))
    if operands[0] is constant(0) and operator in ("+", "-"):  # as when a total starts from zeros
        result = operands[1] if operator == "+" else applied("-x", least, operands[1])
    elif operands[0] is constant(1) and operator == "*":
        result = operands[1]
    elif operands[-1] is _NEUTRAL.get(operator):
        result = operands[0]
    else:
        result = applied(operator, least, *operands)
    return result if least == shape else selected(result, np.broadcast_to(positions_in(least), shape))


_NEUTRAL = {"+": constant(0), "-": constant(0), "*": constant(1), "/": constant(1), "**": constant(1)}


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


def rebuilt(formula: Formula, args: Sequence[Formula]) -> Formula:
    """Apply a formula's operation to other operands."""
    if all(new is old for new, old in zip(args, formula.args, strict=True)):
        return formula
    if formula.operator == SELECT:
        return selected(args[0], formula.detail)
    if formula.operator == syntax.LIST and formula.shape:
        return listed(args)
    if formula.operator in _NEUTRAL:
        return elementwise(formula.operator, *args)
    return _made(formula.operator, args, formula.keywords, formula.shape)


def folded(formula: Formula) -> Formula:
    """Plain arithmetic on two numbers as one number, and without the bounds that are infinite."""
    operator, args = formula.operator, formula.args
    if operator == "clip" and _INFINITE.intersection(args):
        bounds = [(name, end) for name, end in zip(("max", "min"), args[1:], strict=True) if end not in _INFINITE]
        return elementwise(bounds[0][0], args[0], bounds[0][1]) if bounds else args[0]
    if operator in ("<", "<=") and not formula.shape and (args[0] is constant(-np.inf) or args[1] is constant(np.inf)):
        return constant(True)
    if operator == "and" and constant(True) in args and all(arg.operator in ("<", "<=", CONSTANT) for arg in args):
        return args[args[0] is constant(True)]
    work = {"+": np.add, "-": np.subtract, "*": np.multiply, "-x": np.negative}.get(operator)
    if work is None or formula.shape or any(arg.operator != CONSTANT for arg in args):
        return formula
    return constant(float(f"{work(*(float(arg.detail) for arg in args)):.15g}"))


_INFINITE = {constant(np.inf), constant(-np.inf)}


def rewritten(roots: Iterable[Formula], change: Callable[[Formula, Formula], Formula]) -> dict[Formula, Formula]:
    """What each part becomes. `change` gets a part, and that part with its operands rewritten."""
    new: dict[Formula, Formula] = {}
    for part in parts(roots):
        new[part] = change(part, rebuilt(part, [new[arg] for arg in part.args]))
    return new


def leaves(roots: Iterable[Formula]) -> list[Leaf]:
    return [formula.detail for formula in parts(roots) if formula.operator == LEAF]
