"""Indexing and list literals, with NumPy's rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any

import numpy as np

from rewardkg.expr.nodes import (
    OPERATORS,
    Node,
    Shape,
    apply,
    as_number,
    call,
    check_size,
    constant,
    make,
    mismatch,
    ordered,
)
from rewardkg.expr.syntax import ExpressionError

KeyPart = Node | slice | EllipsisType | None


@dataclass(frozen=True)
class Selection:
    """A fixed index. `key` is integers, forward slices and None, or else one array of positions an axis."""

    identity: str | bytes
    key: tuple[Any, ...] = field(compare=False)

    @property
    def is_view(self) -> bool:
        return isinstance(self.identity, str)


def whole_numbers(node: Node, what: str) -> Any:
    """A constant as an int, or as an array of them."""
    if node.value is None:
        raise ExpressionError(f"{what} must be a constant")
    values = node.value[..., 0]
    if not np.all((np.abs(values) < 1e15) & (values == np.round(values))):
        raise ExpressionError(f"{what} must be a whole number")
    return values.astype(np.int64) if node.shape else int(values)


def is_mask(part: KeyPart) -> bool:
    """A list of booleans keeps the elements where it is true. One boolean alone is position 0 or 1."""
    return isinstance(part, Node) and part.boolean and bool(part.shape)


def index(x: Node, parts: Sequence[KeyPart]) -> Node:
    key: list[Any] = []
    varying: list[tuple[int, Node]] = []
    for part in _without_ellipsis(x, parts):
        if not isinstance(part, Node):
            key.append(part)
        elif is_mask(part):
            axis = sum(before is not None for before in key)
            key.extend(_masked_positions(part, x.shape[axis:]))
        elif part.value is None:
            axis_in_result = sum(not isinstance(before, int) for before in key)
            varying.append((axis_in_result, part))
            key.append(slice(None))
        else:
            _refuse_mask_made_numbers(part)
            key.append(whole_numbers(part, "an index"))
    if varying and (any(part.shape for _, part in varying) or any(isinstance(k, np.ndarray) for k in key)):
        raise mismatch("an index that varies must be a single number, with no list of indices beside it")
    result = select(x, tuple(key))
    for axis, position in reversed(varying):
        result = _look_up(result, axis, position)
    return result


def _without_ellipsis(x: Node, parts: Sequence[KeyPart]) -> list[KeyPart]:
    spanned = 0
    for part in parts:
        if isinstance(part, Node) and is_mask(part):
            spanned += len(part.shape)
        elif part is not None and part is not ...:
            spanned += 1
    if spanned > len(x.shape):
        has = f"has shape {list(x.shape)}" if x.shape else "is a single number"
        raise mismatch(f"too many indices: the value {has}", "the batch axis is never written")
    if sum(part is ... for part in parts) > 1:
        raise ExpressionError("an index can hold only one `...`")
    expanded: list[KeyPart] = []
    for part in parts:
        expanded += [slice(None)] * (len(x.shape) - spanned) if part is ... else [part]
    return expanded


def _masked_positions(mask: Node, axes: Shape) -> tuple[Any, ...]:
    if mask.value is None:
        raise mismatch("a mask must be a constant", "to leave elements out, multiply by it or use `where`")
    masked = axes[: len(mask.shape)]
    if mask.shape != masked:
        raise mismatch(f"the mask has shape {list(mask.shape)}, but what it selects from has shape {list(masked)}")
    return np.nonzero(mask.value[..., 0])


def _refuse_mask_made_numbers(positions: Node) -> None:
    """`a * b` and `where(c, a, b)` of two masks are zeros and ones here, and in NumPy are still masks."""
    if not positions.shape or positions.value is None or not np.isin(positions.value, (0, 1)).all():
        return
    if any(node.op.name == "number" and node.shape for node in ordered([positions])):
        raise ExpressionError(
            "this index is arithmetic on booleans, so it could be a mask or the positions 0 and 1",
            help="for a mask, use `and`, `or` and `not`, or add `!= 0`",
        )


def select(x: Node, key: tuple[Any, ...]) -> Node:
    lists = [part for part in key if isinstance(part, np.ndarray)]
    try:
        check_size(np.broadcast_shapes(*(part.shape for part in lists)))
        # Elements of no size: this finds the result's shape without allocating it.
        shape: Shape = np.empty(x.shape, dtype=[])[(*key, ...)].shape
    except (IndexError, ValueError) as fault:
        raise mismatch(f"cannot index shape {list(x.shape)}: {fault}") from None
    check_size(shape)
    if not math.prod(shape):
        raise mismatch(f"this selects nothing from shape {list(x.shape)}")
    if lists or any(isinstance(part, slice) and (part.step or 1) < 0 for part in key):
        flat = np.arange(x.size).reshape(x.shape)[key]
        selection = Selection(flat.tobytes(), np.unravel_index(flat, x.shape))
    elif shape == x.shape:
        return x
    else:
        sizes = iter(x.shape)
        plain = tuple(None if part is None else _from_start(part, next(sizes)) for part in key)
        selection = Selection(repr(plain), plain)
    return make(OPERATORS["select"], [x], shape, selection, x.boolean)


def _from_start(part: int | slice, size: int) -> int | slice:
    if isinstance(part, int):
        return part % size
    return slice(None) if part.indices(size) == (0, size, 1) else slice(*part.indices(size))


def _look_up(table: Node, axis: int, position: Node) -> Node:
    """The entry at a position known only at run time; NaN if there is none, which the guard reports."""
    size = table.shape[axis]
    slots = constant(np.arange(size).reshape(size, *[1] * (len(table.shape) - axis - 1)))
    hit = call("==", slots, position) | call("==", slots - size, position)
    # The other entries become -inf, so that a NaN among them cannot reach the result.
    candidates = apply("candidate", table, hit, constant(-math.inf))
    entry = make(OPERATORS["chosen"], [candidates], table.shape[:axis] + table.shape[axis + 1 :], axis)
    return apply("provided", entry, call("any", hit), constant(math.nan))


def stack(items: Sequence[Node]) -> Node:
    if not items:
        raise mismatch("a list cannot be empty")
    shapes = list(dict.fromkeys(item.shape for item in items))
    if len(shapes) > 1:
        raise mismatch(f"the items of a list differ in shape: {list(shapes[0])} and {list(shapes[1])}")
    boolean = all(item.boolean for item in items)
    parts = items if boolean else [as_number(item) for item in items]
    return make(OPERATORS["stack"], parts, (len(items), *shapes[0]), boolean=boolean)
