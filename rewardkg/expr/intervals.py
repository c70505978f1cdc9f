"""Interval arithmetic on arrays. Each rule bounds every value that is not NaN."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Interval(NamedTuple):
    """Bounds for each element. A boolean is bounded as 0 or 1."""

    lo: Any
    hi: Any


def hull(*parts: Interval) -> Interval:
    return Interval(
        functools.reduce(np.minimum, (part.lo for part in parts)),
        functools.reduce(np.maximum, (part.hi for part in parts)),
    )


def meet(a: Interval, b: Interval) -> Interval:
    """The overlap. Where there is none, nothing is left to bound, and any point will do."""
    lo = np.maximum(a.lo, b.lo)
    return Interval(lo, np.maximum(lo, np.minimum(a.hi, b.hi)))


def same(x: Interval, *_: Interval) -> Interval:
    return x


def rising(function: Callable[..., Any], lo: float = -math.inf, hi: float = math.inf) -> Callable[..., Interval]:
    """The rule of a function that never falls as an operand rises, and is defined from `lo` to `hi`."""

    def rule(*args: Interval) -> Interval:
        if (lo, hi) != (-math.inf, math.inf):
            args = tuple(Interval(np.clip(x.lo, lo, hi), np.clip(x.hi, lo, hi)) for x in args)
        return Interval(function(*(x.lo for x in args)), function(*(x.hi for x in args)))

    return rule


def within(lo: float, hi: float) -> Callable[..., Interval]:
    return lambda *_: Interval(np.full(1, lo), np.full(1, hi))


def negative(x: Interval) -> Interval:
    return Interval(-x.hi, -x.lo)


def subtract(a: Interval, b: Interval) -> Interval:
    return Interval(a.lo - b.hi, a.hi - b.lo)


def _corners(function: Callable[..., Any], a: Interval, b: Interval, undefined: float) -> Interval:
    values = [function(x, y) for x in a for y in b]
    return hull(*(Interval(v, v) for v in (np.where(np.isnan(v), undefined, v) for v in values)))


def multiply(a: Interval, b: Interval) -> Interval:
    return _corners(np.multiply, a, b, undefined=0.0)  # an open end is finite, so zero times it is zero


def divide(a: Interval, b: Interval) -> Interval:
    # A divisor that only touches zero comes from one side. The caller widens it if its zero may have either sign.
    sided = Interval(np.where(b.lo == 0, 0.0, b.lo), np.where(b.hi == 0, -0.0, b.hi))
    bounds = _corners(np.divide, a, sided, undefined=0.0)
    straddles = (b.lo < 0) & (b.hi > 0) & ((a.lo != 0) | (a.hi != 0))
    return Interval(np.where(straddles, -np.inf, bounds.lo), np.where(straddles, np.inf, bounds.hi))


def absolute(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.lo, -x.hi), 0.0), np.maximum(-x.lo, x.hi))


def square(x: Interval) -> Interval:
    return Interval(*map(np.square, absolute(x)))


def power(base: Interval, exponent: Interval) -> Interval:
    size = _corners(np.power, absolute(base), exponent, undefined=1.0)
    fixed = exponent.lo == exponent.hi
    odd = fixed & (exponent.lo % 2 == 1)
    positive = (base.lo >= 0) | (fixed & ~odd)  # a fractional power of a negative number is NaN
    monotone = odd & ((exponent.lo > 0) | (base.hi < 0))
    signed = _corners(np.power, base, exponent, undefined=0.0)
    return Interval(
        np.where(positive, size.lo, np.where(monotone, signed.lo, -size.hi)),
        np.where(~positive & monotone, signed.hi, size.hi),
    )


def modulo(a: Interval, b: Interval) -> Interval:
    unchanged = (a.lo >= 0) & (a.hi < b.lo)
    return Interval(np.where(unchanged, a.lo, np.minimum(b.lo, 0.0)), np.where(unchanged, a.hi, np.maximum(b.hi, 0.0)))


def wave(function: Callable[..., Any], peak: float) -> Callable[[Interval], Interval]:
    """The rule of sine or cosine, given the angle of one peak."""

    def rule(x: Interval) -> Interval:
        def passes(angle: float) -> Any:
            turns = Interval((x.lo - angle) / math.tau, (x.hi - angle) / math.tau)
            return (np.ceil(turns.lo - 1e-9) <= turns.hi + 1e-9) | (absolute(x).hi > 1e6)

        ends = function(x.lo), function(x.hi)
        return Interval(
            np.where(passes(peak + math.pi), -1.0, np.minimum(*ends)),
            np.where(passes(peak), 1.0, np.maximum(*ends)),
        )

    return rule


def arccos(x: Interval) -> Interval:
    return Interval(np.arccos(np.clip(x.hi, -1, 1)), np.arccos(np.clip(x.lo, -1, 1)))


def arctan2(y: Interval, x: Interval) -> Interval:
    corners = _corners(np.arctan2, y, x, undefined=0.0)
    continuous = (x.lo > 0) | (y.lo > 0) | (y.hi < 0)
    return Interval(np.where(continuous, corners.lo, -math.pi), np.where(continuous, corners.hi, math.pi))


def ordering(holds: Callable[..., Any], flipped: bool = False) -> Callable[[Interval, Interval], Interval]:
    """The rule of `<` or `<=`, or with `flipped` of `>` or `>=`."""

    def rule(a: Interval, b: Interval) -> Interval:
        a, b = (b, a) if flipped else (a, b)
        return Interval(holds(a.hi, b.lo) * 1.0, holds(a.lo, b.hi) * 1.0)

    return rule


def equal(a: Interval, b: Interval) -> Interval:
    return Interval(((a.lo == b.hi) & (a.hi == b.lo)) * 1.0, ((a.lo <= b.hi) & (b.lo <= a.hi)) * 1.0)


def logical_not(x: Interval) -> Interval:
    return Interval(1 - x.hi, 1 - x.lo)


def choose(condition: Interval, a: Interval, b: Interval) -> Interval:
    either = hull(a, b)
    return Interval(
        *(
            np.where(condition.lo == 1, yes, np.where(condition.hi == 0, no, both))
            for yes, no, both in zip(a, b, either, strict=True)
        )
    )


def product(x: Interval, axis: int) -> Interval:
    lo, hi = (np.moveaxis(end, axis, 0) for end in x)
    while len(lo) > 1:
        half = len(lo) // 2
        paired = multiply(Interval(lo[:half], hi[:half]), Interval(lo[half : 2 * half], hi[half : 2 * half]))
        lo, hi = np.concatenate([paired.lo, lo[2 * half :]]), np.concatenate([paired.hi, hi[2 * half :]])
    return Interval(lo[0], hi[0])


def candidate(entry: Interval, hit: Interval, _: Interval) -> Interval:
    """An entry that cannot be the one looked up has an empty interval."""
    return Interval(np.where(hit.hi == 0, np.inf, entry.lo), np.where(hit.hi == 0, -np.inf, entry.hi))


def any_candidate(entries: Interval, axis: int) -> Interval:
    lo, hi = entries.lo.min(axis), entries.hi.max(axis)
    none_left = lo > hi  # the look-up is then NaN, and any point will do
    return Interval(np.where(none_left, 0.0, lo), np.where(none_left, 0.0, hi))
