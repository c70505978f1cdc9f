"""Functions written in terms of the primitives, from which they get their units, bounds and code."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from rewardkg.common.findings import did_you_mean
from rewardkg.expr import units
from rewardkg.expr.indexing import select, whole_numbers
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

Builder = TypeVar("Builder", bound=Callable[..., Node])
TRUE, FALSE, ZERO, ONE = constant(True), constant(False), constant(0.0), constant(1.0)


def function(name: str) -> Callable[[Builder], Builder]:
    """Register a function. Its signature is the one users call; None and text arrive only where it says."""

    def register(build: Builder) -> Builder:
        FUNCTIONS[name] = build
        return build

    return register


def pure(value: float) -> Node:
    """A factor that keeps the unit of what it multiplies, as a number written in a spec does not."""
    return constant(value, units.ONE)


def any_of(conditions: Iterable[Node]) -> Node:
    return functools.reduce(lambda a, b: as_boolean(b) if a is FALSE else a | b, dict.fromkeys(conditions), FALSE)


def sum_of(values: Iterable[Node]) -> Node:
    return functools.reduce(lambda a, b: b if a is ZERO else a if b is ZERO else a + b, values, ZERO)


def axes_of(x: Node, axis: Node | None) -> list[int]:
    rank = len(x.shape)
    if axis is None:
        return list(range(rank))
    axes = np.ravel(whole_numbers(axis, "`axis`")).tolist()
    if any(not -rank <= one < rank for one in axes) or len({one % rank for one in axes}) < len(axes):
        raise mismatch(
            f"shape {list(x.shape)} has no axis {', '.join(map(str, axes))}", "the batch axis is not counted"
        )
    return sorted(one % rank for one in axes)


def reduced(name: str, x: Node, axis: Node | None) -> Node:
    op = OPERATORS[name]
    result = as_boolean(x) if op.boolean else as_number(x)
    for one in reversed(axes_of(x, axis)):
        result = make(op, [result], result.shape[:one] + result.shape[one + 1 :], one)
    return result


def _register_reduction(name: str, pairwise: str | None = None) -> None:
    def reduction(x: Node, /, *, axis: Node | None = None) -> Node:
        return reduced(name, x, axis)

    def extreme(x: Node, y: Node | None = None, /, *, axis: Node | None = None) -> Node:
        if y is not None and axis is not None:
            raise ExpressionError(f"`{name}` takes a second value or `axis`, not both")
        return reduced(name, x, axis) if y is None else apply(str(pairwise), x, y)

    FUNCTIONS[name] = extreme if pairwise else reduction


for _name in ("sum", "prod", "any", "all"):
    _register_reduction(_name)
_register_reduction("min", "minimum")
_register_reduction("max", "maximum")


@function("mean")
def _mean(x: Node, /, *, axis: Node | None = None) -> Node:
    total = reduced("sum", x, axis)
    return total / pure(x.size / total.size)


@function("var")
def _var(x: Node, /, *, axis: Node | None = None, ddof: Node = ZERO) -> Node:
    """sum((x - mean(x))^2) / (n - ddof)"""
    axes = axes_of(x, axis)
    count = math.prod(x.shape[one] for one in axes)
    if ddof.scalar is None or not 0 <= ddof.scalar < count:
        raise ExpressionError(f"`ddof` must be a constant from 0 to below {count}, the number of elements")
    deviations = x - _with_axes(_mean(x, axis=axis), x, axes)
    return reduced("sum", deviations**2, axis) / pure(count - ddof.scalar)


def _with_axes(result: Node, x: Node, axes: list[int]) -> Node:
    """The result of reducing `x`, with those axes back in place at size 1."""
    return select(result, tuple(None if one in axes else slice(None) for one in range(len(x.shape))))


@function("std")
def _std(x: Node, /, *, axis: Node | None = None, ddof: Node = ZERO) -> Node:
    return call("sqrt", _var(x, axis=axis, ddof=ddof))


@function("norm")
def _norm(x: Node, /, *, axis: Node | None = None, ord: Node | str | None = None) -> Node:
    """sum(|x|^ord)^(1 / ord). A matrix counts as one long vector."""
    if ord == "inf":
        return reduced("max", call("abs", x), axis)
    power = 2.0 if ord is None else getattr(ord, "scalar", None)
    if power is None or power <= 0:
        raise ExpressionError("`ord` is a constant above 0, or 'inf' in quotes")
    if power == 2:
        return call("sqrt", reduced("sum", x**2, axis))
    if power == 1:
        return reduced("sum", call("abs", x), axis)
    return reduced("sum", call("abs", x) ** power, axis) ** (1 / power)


def _register_position(name: str, extreme: str) -> None:
    def position(x: Node, /, *, axis: Node | None = None) -> Node:
        """Of the first such element; with no axis, in the flattened array. NaN if any element is."""
        axes = axes_of(x, axis)
        if axis is not None and len(axes) != 1:
            raise ExpressionError(f"`{name}` takes one axis")
        shape = [size if one in axes else 1 for one, size in enumerate(x.shape)]
        positions = np.arange(math.prod(shape)).reshape(shape)
        best = reduced(extreme, x, axis)
        hits = call("where", call("==", x, _with_axes(best, x, axes)), constant(positions), float(positions.max()))
        return apply("provided", reduced("min", hits, axis), call("==", best, best), constant(math.nan))

    FUNCTIONS[name] = position


_register_position("argmin", "min")
_register_position("argmax", "max")


@function("dot")
def _dot(x: Node, y: Node, /) -> Node:
    """NumPy's `dot`: the sum of products over the last axis of x and the last but one of y."""
    if not x.shape or not y.shape:
        return x * y
    if x.shape[-1] != y.shape[-2:][0]:
        raise mismatch(f"`dot` cannot combine shapes {list(x.shape)} and {list(y.shape)}")
    if len(y.shape) == 1:
        return reduced("sum", x * y, constant(-1))
    spread = (*[slice(None)] * (len(x.shape) - 1), *[None] * (len(y.shape) - 2), slice(None), None)
    return reduced("sum", select(x, spread) * y, constant(-2))


@function("@")
def _matrix_product(x: Node, y: Node, /) -> Node:
    """NumPy's `matmul`."""
    if not x.shape or not y.shape or x.shape[-1] != y.shape[-2:][0]:
        raise mismatch(f"`@` cannot combine shapes {list(x.shape)} and {list(y.shape)}")
    if len(y.shape) == 1:
        return reduced("sum", x * y, constant(-1))
    rows = select(x, (*[slice(None)] * len(x.shape), None))
    columns = y if len(x.shape) == 1 else select(y, (*[slice(None)] * (len(y.shape) - 2), None))
    return reduced("sum", rows * columns, constant(-2))


@function("clip")
def _clip(x: Node, lo: Node | None, hi: Node | None, /) -> Node:
    """min(max(x, lo), hi); None leaves an end open."""
    if lo is not None and hi is not None and lo.value is not None and hi.value is not None:
        crossed = call(">", lo, hi).value
        if crossed is not None and crossed.any():
            raise ExpressionError("the lower end of `clip` is above its upper end", help="write clip(x, lo, hi)")
    raised = as_number(x) if lo is None else apply("maximum", x, lo)
    return raised if hi is None else apply("minimum", raised, hi)


@function("wrap_angle")
def _wrap_angle(x: Node, /) -> Node:
    """The same angle in [-pi, pi)."""
    return call("%", apply("radians", x) + math.pi, math.tau) - math.pi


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


@function("tolerance")
def _tolerance(
    x: Node,
    bounds: list[Node | None] | Node | None = None,
    margin: Node = ZERO,
    sigmoid: str = "gaussian",
    value_at_margin: Node | None = None,
) -> Node:
    """1 inside the bounds, and outside a sigmoid of the distance that is `value_at_margin` at `margin`."""
    lower, upper = (ZERO, ZERO) if bounds is None else _pair(bounds)
    if lower and upper and lower.scalar is not None and upper.scalar is not None and lower.scalar > upper.scalar:
        raise ExpressionError("the lower of the `bounds` is above the upper")
    if sigmoid not in _SIGMOIDS:
        hint = did_you_mean(sigmoid, _SIGMOIDS) or f"choose from {', '.join(_SIGMOIDS)}"
        raise ExpressionError(f"there is no sigmoid `{sigmoid}`", help=hint)
    p: Any = 0.1 if value_at_margin is None else value_at_margin.scalar
    if p is None or not (0 < p < 1 or (p == 0 and sigmoid in ("cosine", "linear", "quadratic"))):
        raise ExpressionError("`value_at_margin` must be a constant above 0 and below 1")
    if margin.value is not None and (margin.value < 0).any():
        raise ExpressionError("`margin` cannot be negative")

    if lower and upper:
        beyond = call("max", lower - x, x - upper)
    elif lower:
        beyond = lower - x
    elif upper:
        beyond = x - upper
    else:
        raise ExpressionError("one of the `bounds` may be None, but not both")
    distance = call("max", beyond, ZERO)
    inside = call("<=", distance, ZERO)
    if margin.scalar == 0:
        return as_number(inside)
    soft = _SIGMOIDS[sigmoid](distance / call("abs", margin), p)
    return soft if margin.scalar is not None else call("where", call(">", margin, ZERO), soft, inside)


def _pair(bounds: list[Node | None] | Node) -> tuple[Node | None, ...]:
    count = (len(bounds),) if isinstance(bounds, list) else bounds.shape[:1]
    if count != (2,):
        raise mismatch("`bounds` is a pair: [lower, upper]")
    if isinstance(bounds, list):
        return tuple(bounds)
    return bounds.args if bounds.op.name == "stack" else (select(bounds, (0,)), select(bounds, (1,)))
