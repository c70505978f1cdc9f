"""Functions written in terms of the primitives, from which they get their units, bounds and code."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from rewardkg.expr import units
from rewardkg.expr.indexing import select, stack, whole_numbers
from rewardkg.expr.nodes import (
    FUNCTIONS,
    OPERATORS,
    Node,
    apply,
    as_boolean,
    as_number,
    call,
    constant,
    make,
    mismatch,
)
from rewardkg.expr.syntax import ExpressionError
from rewardkg.findings import did_you_mean

Builder = TypeVar("Builder", bound=Callable[..., Node])
TRUE, FALSE, ZERO, ONE = constant(True), constant(False), constant(0.0), constant(1.0)


def _function(name: str) -> Callable[[Builder], Builder]:
    """Register a function. Its signature is the one users call; None and text arrive only where it says."""

    def register(build: Builder) -> Builder:
        FUNCTIONS[name] = build
        return build

    return register


def _pure(value: float) -> Node:
    """A factor that keeps the unit of what it multiplies, as a number written in a spec does not."""
    return constant(value, units.ONE)


def any_of(conditions: Iterable[Node]) -> Node:
    return functools.reduce(lambda a, b: as_boolean(b) if a is FALSE else a | b, dict.fromkeys(conditions), FALSE)


def sum_of(values: Iterable[Node]) -> Node:
    return functools.reduce(lambda a, b: b if a is ZERO else a if b is ZERO else a + b, values, ZERO)


def _axes(x: Node, axis: Node | None) -> list[int]:
    rank = len(x.shape)
    if axis is None:
        return list(range(rank))
    axes = np.ravel(whole_numbers(axis, "`axis`")).tolist()
    if any(not -rank <= one < rank for one in axes) or len({one % rank for one in axes}) < len(axes):
        raise mismatch(
            f"shape {list(x.shape)} has no axis {', '.join(map(str, axes))}", "the batch axis is not counted"
        )
    return sorted(one % rank for one in axes)


def _reduce(name: str, x: Node, axis: Node | None) -> Node:
    op = OPERATORS[name]
    result = as_boolean(x) if op.boolean else as_number(x)
    for one in reversed(_axes(x, axis)):
        result = make(op, [result], result.shape[:one] + result.shape[one + 1 :], one)
    return result


def _register_reduction(name: str, pairwise: str | None = None) -> None:
    def reduction(x: Node, /, *, axis: Node | None = None) -> Node:
        return _reduce(name, x, axis)

    def extreme(x: Node, y: Node | None = None, /, *, axis: Node | None = None) -> Node:
        if y is not None and axis is not None:
            raise ExpressionError(f"`{name}` takes a second value or `axis`, not both")
        return _reduce(name, x, axis) if y is None else apply(str(pairwise), x, y)

    FUNCTIONS[name] = extreme if pairwise else reduction


for _name in ("sum", "prod", "any", "all"):
    _register_reduction(_name)
_register_reduction("min", "minimum")
_register_reduction("max", "maximum")


@_function("mean")
def _mean(x: Node, /, *, axis: Node | None = None) -> Node:
    total = _reduce("sum", x, axis)
    return total / _pure(x.size / total.size)


@_function("var")
def _var(x: Node, /, *, axis: Node | None = None) -> Node:
    """mean((x - mean(x))^2): it divides by n."""
    axes = _axes(x, axis)
    kept = tuple(None if one in axes else slice(None) for one in range(len(x.shape)))
    return _mean((x - select(_mean(x, axis=axis), kept)) ** 2, axis=axis)


@_function("norm")
def _norm(x: Node, /, *, axis: Node | None = None) -> Node:
    """sqrt(sum(x^2))"""
    return call("sqrt", _reduce("sum", x**2, axis))


@_function("dot")
def _dot(x: Node, y: Node, /) -> Node:
    """NumPy's `dot`: the sum of products over the last axis of x and the last but one of y."""
    if not x.shape or not y.shape:
        return x * y
    if x.shape[-1] != y.shape[-2:][0]:
        raise mismatch(f"`dot` cannot combine shapes {list(x.shape)} and {list(y.shape)}")
    if len(y.shape) == 1:
        return _reduce("sum", x * y, constant(-1))
    spread = (*[slice(None)] * (len(x.shape) - 1), *[None] * (len(y.shape) - 2), slice(None), None)
    return _reduce("sum", select(x, spread) * y, constant(-2))


@_function("clip")
def _clip(x: Node, lo: Node | None, hi: Node | None, /) -> Node:
    """min(max(x, lo), hi); None leaves an end open."""
    if lo is not None and hi is not None and lo.value is not None and hi.value is not None:
        crossed = call(">", lo, hi).value
        if crossed is not None and crossed.any():
            raise ExpressionError("the lower end of `clip` is above its upper end", help="write clip(x, lo, hi)")
    raised = as_number(x) if lo is None else apply("maximum", x, lo)
    return raised if hi is None else apply("minimum", raised, hi)


@_function("wrap_angle")
def _wrap_angle(x: Node, /) -> Node:
    """The same angle in [-pi, pi)."""
    return call("%", apply("radians", x) + math.pi, math.tau) - math.pi


def _components(x: Node, count: int, what: str) -> list[Node]:
    if x.shape[-1:] != (count,):
        raise mismatch(f"{what} has {count} elements in its last axis, but this has shape {list(x.shape)}")
    return [select(x, (*[slice(None)] * (len(x.shape) - 1), i)) for i in range(count)]


def _cross(a: list[Node], b: list[Node]) -> list[Node]:
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)]


@_function("quat_angle")
def _quat_angle(p: Node, q: Node, /) -> Node:
    """The angle in [0, pi] of the rotation between two quaternions: 2 atan2(|v|, |w|) of conj(p) q.

    Unlike 2 acos(|p . q|), this is accurate near zero and needs no unit length.
    """
    (pw, *pv), (qw, *qv) = _components(p, 4, "a quaternion"), _components(q, 4, "a quaternion")
    vector = [pw * b - qw * a - c for a, b, c in zip(pv, qv, _cross(pv, qv), strict=True)]
    sine = call("sqrt", sum_of(part**2 for part in vector))
    return call("abs", call("atan2", sine, call("abs", _reduce("sum", p * q, constant(-1))))) * _pure(2)


@_function("quat_rotate_inverse")
def _quat_rotate_inverse(q: Node, v: Node, /) -> Node:
    """A world vector in the frame of the unit quaternion (w, u): v + 2 u x (u x v - w v)."""
    (w, *u), parts = _components(q, 4, "a quaternion"), _components(v, 3, "a vector")
    inner = [turned - w * part for turned, part in zip(_cross(u, parts), parts, strict=True)]
    rotated = stack([part + change * 2 for part, change in zip(parts, _cross(u, inner), strict=True)])
    if len(rotated.shape) == 1:
        return rotated
    # The components are stacked first; they belong last.
    positions = np.moveaxis(np.indices(rotated.shape), 1, -1)
    return select(rotated, tuple(positions))


def _sech(x: Node) -> Node:
    decay = call("exp", -x)
    return call("min", decay * 2 / (decay**2 + 1), ONE)


# S(d) for a distance d in margins, with S(0) = 1 and S(1) = p. The formulas are dm_control's.
_SIGMOIDS: dict[str, Callable[[Node, float], Node]] = {
    "gaussian": lambda d, p: call("exp", d**2 * math.log(p)),
    "hyperbolic": lambda d, p: _sech(d * math.acosh(1 / p)),
    "long_tail": lambda d, p: ONE / (d**2 * (1 / p - 1) + 1),
    "reciprocal": lambda d, p: ONE / (d * (1 / p - 1) + 1),
    "cosine": lambda d, p: (call("cos", call("min", d * math.acos(2 * p - 1), math.pi)) + 1) / 2,
    "linear": lambda d, p: call("max", ONE - d * (1 - p), ZERO),
    "quadratic": lambda d, p: call("max", ONE - d**2 * (1 - p), ZERO),
    "tanh_squared": lambda d, p: ONE - call("tanh", d * math.asinh(math.sqrt(1 / p - 1))) ** 2,
}


@_function("tolerance")
def _tolerance(
    x: Node,
    bounds: Node | None = None,
    margin: Node = ZERO,
    sigmoid: str = "gaussian",
    value_at_margin: Node | None = None,
) -> Node:
    """1 inside the bounds, and outside a sigmoid of the distance that is `value_at_margin` at `margin`."""
    if bounds is not None and bounds.shape[:1] != (2,):
        raise mismatch("`bounds` is a pair: [lower, upper]")
    lower, upper = (ZERO, ZERO) if bounds is None else _pair(bounds)
    if lower.scalar is not None and upper.scalar is not None and lower.scalar > upper.scalar:
        raise ExpressionError("the lower of the `bounds` is above the upper")
    if sigmoid not in _SIGMOIDS:
        hint = did_you_mean(sigmoid, _SIGMOIDS) or f"choose from {', '.join(_SIGMOIDS)}"
        raise ExpressionError(f"there is no sigmoid `{sigmoid}`", help=hint)
    p: Any = 0.1 if value_at_margin is None else value_at_margin.scalar
    if p is None or not (0 < p < 1 or (p == 0 and sigmoid in ("cosine", "linear", "quadratic"))):
        raise ExpressionError("`value_at_margin` must be a constant above 0 and below 1")
    if margin.value is not None and (margin.value < 0).any():
        raise ExpressionError("`margin` cannot be negative")

    distance = call("max", call("max", lower - x, x - upper), ZERO)
    inside = call("<=", distance, ZERO)
    if margin.scalar == 0:
        return as_number(inside)
    soft = _SIGMOIDS[sigmoid](distance / call("abs", margin), p)
    return soft if margin.scalar is not None else call("where", call(">", margin, ZERO), soft, inside)


def _pair(bounds: Node) -> tuple[Node, ...]:
    return bounds.args if bounds.op.name == "stack" else (select(bounds, (0,)), select(bounds, (1,)))
