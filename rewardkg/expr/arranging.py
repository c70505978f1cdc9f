"""Functions that only move elements about. Each is a fixed selection, so it keeps their bounds and units."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rewardkg.expr.functions import ZERO, function
from rewardkg.expr.indexing import select, stack, whole_numbers
from rewardkg.expr.nodes import Array, Node, as_boolean, call, check_size, constant, mismatch
from rewardkg.expr.syntax import ExpressionError


def _positions(x: Node) -> Array:
    return np.arange(x.size).reshape(x.shape)


def _gathered(x: Node, positions: Array) -> Node:
    """The elements at these positions of the flattened array."""
    if np.array_equal(positions, _positions(x)):
        return x
    if not x.shape:
        x = select(x, (None,))
    key = np.unravel_index(positions, x.shape)
    return select(x, key if positions.shape else tuple(map(int, key)))


def _one_axis(axis: Node, rank: int) -> int:
    number = whole_numbers(axis, "`axis`")
    if axis.shape or not -rank <= number < rank:
        raise mismatch(f"`axis` must be one number from {-rank} to {rank - 1}", "the batch axis is not counted")
    return int(number % rank)


def _arrays(items: list[Node | None] | Node, name: str) -> list[Node]:
    if not isinstance(items, list) or not items or None in items:
        raise ExpressionError(f"`{name}` takes a list of values, as in {name}([a, b])")
    return [item for item in items if item]


def stacked(items: Sequence[Node], axis: int) -> Node:
    result = stack(items)
    return _gathered(result, np.moveaxis(_positions(result), 0, axis))


@function("stack")
def _stack(items: list[Node | None] | Node, /, axis: Node = ZERO) -> Node:
    parts = _arrays(items, "stack")
    return stacked(parts, _one_axis(axis, len(parts[0].shape) + 1))


@function("concat")
def _concat(items: list[Node | None] | Node, /, axis: Node = ZERO) -> Node:
    """A single number counts as a list of one."""
    result, *others = (part if part.shape else select(part, (None,)) for part in _arrays(items, "concat"))
    along = _one_axis(axis, len(result.shape))
    for part in others:
        try:
            positions = np.concatenate([_positions(result), result.size + _positions(part)], along)
        except ValueError:
            raise mismatch(f"`concat` cannot join shapes {list(result.shape)} and {list(part.shape)}") from None
        check_size(positions.shape)
        is_old = positions < result.size
        old = _gathered(result, np.where(is_old, positions, 0))
        new = _gathered(part, np.where(is_old, 0, positions - result.size))
        joined = call("where", constant(is_old), old, new)
        result = as_boolean(joined) if result.boolean and part.boolean else joined
    return result


@function("reshape")
def _reshape(x: Node, shape: Node, /) -> Node:
    sizes = np.ravel(whole_numbers(shape, "a shape")).tolist()
    try:
        positions = _positions(x).reshape(sizes)
    except ValueError:
        raise mismatch(f"shape {list(x.shape)} cannot become {sizes}", "the batch axis is not counted") from None
    check_size(positions.shape)
    return _gathered(x, positions)


@function("transpose")
def _transpose(x: Node, axes: Node | None = None, /) -> Node:
    order = None if axes is None else np.ravel(whole_numbers(axes, "`axes`")).tolist()
    try:
        positions = _positions(x).transpose(order)
    except ValueError:
        raise mismatch(f"{order} is no order of the axes of shape {list(x.shape)}") from None
    return _gathered(x, positions)
