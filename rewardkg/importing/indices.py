"""Write a selection of elements as a person would: by slices and labels where those will do."""

from __future__ import annotations

import fnmatch
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardkg.expr import syntax
from rewardkg.expr.nodes import Array, Shape
from rewardkg.expr.syntax import Call, Number, Text, Tree
from rewardkg.importing.formulas import positions_in

_NONE = Call(syntax.NONE)
_WHOLE = Call(syntax.SLICE, (_NONE, _NONE, _NONE))


def literal(value: Any) -> Tree:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return Call(syntax.LIST, tuple(map(literal, value)))
    if isinstance(value, bool) or np.isfinite(value):
        return Number(value if isinstance(value, bool) else float(value))
    return Call("/", (Number(float(np.sign(np.nan_to_num(value)))), Number(0.0)))  # no constant is infinite or NaN


def selection(source: Tree, shape: Shape, positions: Array, labels: Sequence[str] = ()) -> Tree:
    """Write an expression that selects some elements. `source` has this shape, and `positions` are flat."""
    if (by_axis := _by_axis(shape, positions)) is not None:
        return _indexed(source, shape, by_axis, labels)
    if np.array_equal(positions.ravel(), np.arange(np.prod(shape))):
        return Call("reshape", (source, literal(positions.shape)))
    if positions.ndim == len(shape):
        for order in itertools.permutations(range(len(shape))):
            if np.array_equal(positions_in(shape).transpose(order), positions):
                return Call("transpose", (source, literal(order)))
    flat = source if len(shape) == 1 else Call("reshape", (source, literal([-1])))
    return Call(syntax.INDEX, (flat, literal(positions)))


def _by_axis(shape: Shape, positions: Array) -> list[Any] | None:
    """An index that takes each axis on its own: a number, a list, or None for a new axis."""
    coordinates = np.unravel_index(positions, shape) if shape else ()
    key: list[Any] = []
    axis = 0
    for along, length in enumerate(positions.shape):
        moving = [one for one, values in enumerate(coordinates) if np.diff(values, axis=along).any()]
        if length == 1:
            key.append(None)
            continue
        if len(moving) != 1 or moving[0] < axis:
            return None
        key += [int(coordinates[one].flat[0]) for one in range(axis, moving[0])]
        key.append(np.moveaxis(coordinates[moving[0]], along, 0).reshape(length, -1)[:, 0].tolist())
        axis = moving[0] + 1
    key += [int(coordinates[one].flat[0]) for one in range(axis, len(shape))]
    return key


def _indexed(source: Tree, shape: Shape, key: list[Any], labels: Sequence[str]) -> Tree:
    parts: list[Tree] = []
    later: list[tuple[int, Tree]] = []  # lists get an index each, since NumPy would pair them up or move their axis
    sizes = iter(enumerate(shape))
    kept = 0
    for part in key:
        if part is None:
            parts.append(_NONE)
            kept += 1
            continue
        axis, size = next(sizes)
        is_labelled = bool(labels) and axis == 0 and not parts
        if isinstance(part, int):
            parts.append(Text(labels[part]) if is_labelled else literal(part))
            continue
        written = _by_label(labels, part) if is_labelled and part != list(range(size)) else _slice(part, size)
        if written is None or (is_labelled and written != _WHOLE):
            if not parts:
                source = Call(syntax.INDEX, (source, written or literal(part)))
            else:
                later.append((kept, literal(part)))
            written = _WHOLE
        parts.append(written)
        kept += 1
    while parts and parts[-1] == _WHOLE:
        parts.pop()
    result = Call(syntax.INDEX, (source, *parts)) if parts else source
    for axis, taken in later:
        result = Call(syntax.INDEX, (result, *[_WHOLE] * axis, taken))
    return result


def _slice(taken: list[int], size: int) -> Tree | None:
    step = taken[1] - taken[0]
    is_even = step > 0 and taken == list(range(taken[0], taken[-1] + 1, step))
    if not is_even or (step > 1 and len(taken) == 2):
        return None
    start = literal(taken[0]) if taken[0] else _NONE
    stop = literal(taken[-1] + 1) if taken[-1] + step < size else _NONE
    return Call(syntax.SLICE, (start, stop, literal(step) if step > 1 else _NONE))


def _by_label(labels: Sequence[str], taken: list[int]) -> Tree | None:
    if len(set(taken)) < len(taken):
        return None
    chosen = [labels[position] for position in taken]
    pattern = pattern_for(labels, chosen)
    return Text(pattern) if pattern else Call(syntax.LIST, tuple(map(Text, chosen)))


def _common_start(words: list[str]) -> str:
    agreeing = itertools.takewhile(lambda letters: len(set(letters)) == 1, zip(*words, strict=False))
    return "".join(letters[0] for letters in agreeing)


def pattern_for(labels: Sequence[str], chosen: list[str]) -> str | None:
    """One glob that matches just these labels, in this order."""
    start = _common_start(chosen)
    end = _common_start([label[::-1] for label in chosen])[::-1]
    words = [f"*{word}*" for word in chosen[0].split("_")]
    for pattern in (f"*{end}", f"{start}*", f"{start}*{end}", *words):
        if [label for label in labels if fnmatch.fnmatchcase(label, pattern)] == chosen:
            return pattern
    return None
