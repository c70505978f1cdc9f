"""The table of primitive operators. One entry gives an operator's arity, unit, interval, domain and code.

Functions that can be written in terms of these, such as `norm`, are in `functions`.
"""

from __future__ import annotations

import inspect
import math
from typing import Any

import numpy as np

from rewardkg.expr import intervals as iv, units
from rewardkg.expr.nodes import FUNCTIONS, OPERATORS, Node, Operator, apply, call, constant, erf


def _internal(name: str, code: str, takes: str, unit: Any, interval: Any, **more: Any) -> None:
    OPERATORS[name] = Operator(name, code, takes, unit, interval, **more)


def _elementwise(name: str, code: str, takes: str, unit: Any, interval: Any, **more: Any) -> None:
    _internal(name, code, takes, unit, interval, **more)

    def build(*args: Node) -> Node:
        return apply(name, *args)

    parameters = [inspect.Parameter(letter, inspect.Parameter.POSITIONAL_ONLY) for letter in "xyz"[: len(takes)]]
    build.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    FUNCTIONS[name] = build


def _test(name: str, code: str, takes: str, interval: Any) -> None:
    _elementwise(name, code, takes, units.compared, interval, boolean=True)


def _reduction(name: str, code: str, takes: str, fold: str, unit: Any, interval: Any = None) -> None:
    """Without an interval rule, the bounds are the same code run on the lower and the upper ends."""
    _internal(name, code, takes, unit, interval, elementwise=False, fold=fold, boolean=takes == "b")


def _nonzero(x: Node) -> Node:
    """Asked of each factor, so that a guard on `x` also covers `x**2` and `2 * x`."""
    each, pending, seen = constant(True), [x], {x}
    while pending:
        node = pending.pop()
        if node.op.name in ("*", "square", "abs", "-x", "sqrt"):
            pending.extend(arg for arg in node.args if arg not in seen)
            seen.update(node.args)
        elif node.op.name != "exp":
            each &= call("!=", node, 0.0)
    return call("!=", x, 0.0) | each


def _power_defined(base: Node, exponent: Node) -> Node:
    whole = call("==", call("%", exponent, 1.0), 0.0)
    return (whole | call(">=", base, 0.0)) & (call(">=", exponent, 0.0) | _nonzero(base))


_DIVISION: dict[str, Any] = {
    "domain": lambda _, divisor: _nonzero(divisor),
    "undefined": "the divisor may be zero",
}
_INVERSE_TRIG: dict[str, Any] = {
    "domain": lambda x: call("<=", call("abs", x), 1.0),
    "undefined": "the argument may leave [-1, 1], if only by rounding",
}


def _radians(*operands: units.Unit | None) -> units.Unit:
    units.matching(*operands)
    return units.RADIAN


def _from_radians(unit: units.Unit | None) -> None:
    units.angle(unit)


# fmt: off
_elementwise("+", "{0} + {1}", "nn", units.matching, iv.rising(np.add))
_elementwise("-", "{0} - {1}", "nn", units.matching, iv.subtract)
_internal("*", "{0} * {1}", "nn", units.product, iv.multiply)
_elementwise("/", "{0} / {1}", "nn", lambda a, b: units.product(a, units.raised(b, -1)), iv.divide, **_DIVISION)
_elementwise("%", "{0} % {1}", "nn", units.matching, iv.modulo, **_DIVISION)
_internal("**", "power({0}, {1})", "nn", units.raised, iv.power, domain=_power_defined,
          undefined="the base may be negative under a fractional power, or zero under a negative one")
# A square has tighter bounds than a product, and faster code than a power.
FUNCTIONS["*"] = lambda x, y, /: apply("square", x) if x is y else apply("*", x, y)
FUNCTIONS["**"] = lambda x, y, /: apply("square", x) if y.scalar == 2 else apply("**", x, y)
_elementwise("-x", "-{0}", "n", units.first, iv.negative)

_test("<", "{0} < {1}", "nn", iv.ordering(np.less))
_test("<=", "{0} <= {1}", "nn", iv.ordering(np.less_equal))
_test(">", "{0} > {1}", "nn", iv.ordering(np.less, flipped=True))
_test(">=", "{0} >= {1}", "nn", iv.ordering(np.less_equal, flipped=True))
_test("==", "{0} == {1}", "nn", iv.equal)
_test("!=", "{0} != {1}", "nn", lambda a, b: iv.logical_not(iv.equal(a, b)))
_test("and", "{0} & {1}", "bb", iv.rising(np.minimum))
_test("or", "{0} | {1}", "bb", iv.rising(np.maximum))
_test("not", "~{0}", "b", iv.logical_not)
_test("isfinite", "isfinite({0})", "n", iv.within(0.0, 1.0))

_elementwise("abs", "abs({0})", "n", units.first, iv.absolute)
_elementwise("sign", "sign({0})", "n", units.unlabelled, iv.rising(np.sign))
_elementwise("sqrt", "sqrt({0})", "n", lambda unit: units.raised(unit, 0.5), iv.rising(np.sqrt, lo=0),
             domain=lambda x: call(">=", x, 0.0), undefined="the argument may be negative")
_elementwise("exp", "exp({0})", "n", units.unlabelled, iv.rising(np.exp))
_elementwise("log", "log({0})", "n", units.unlabelled, iv.rising(np.log, lo=0),
             domain=lambda x: call(">=", x, 0.0) & _nonzero(x), undefined="the argument may be zero or negative")
_elementwise("tanh", "tanh({0})", "n", units.unlabelled, iv.rising(np.tanh))
_elementwise("erf", "erf({0})", "n", units.unlabelled, iv.rising(erf))
_elementwise("floor", "floor({0})", "n", units.first, iv.rising(np.floor))
_elementwise("sin", "sin({0})", "n", _from_radians, iv.wave(np.sin, peak=math.pi / 2))
_elementwise("cos", "cos({0})", "n", _from_radians, iv.wave(np.cos, peak=0))
_elementwise("asin", "arcsin({0})", "n", _radians, iv.rising(np.arcsin, -1, 1), **_INVERSE_TRIG)
_elementwise("acos", "arccos({0})", "n", _radians, iv.arccos, **_INVERSE_TRIG)
_elementwise("atan2", "arctan2({0}, {1})", "nn", _radians, iv.arctan2)
_elementwise("where", "where({0}, {1}, {2})", "bnn", units.chosen, iv.choose)

_internal("number", "number({0})", "b", units.unlabelled, iv.same)
_internal("square", "{0} * {0}", "n", lambda unit: units.raised(unit, 2), iv.square)
_internal("minimum", "minimum({0}, {1})", "nn", units.matching, iv.rising(np.minimum))
_internal("maximum", "maximum({0}, {1})", "nn", units.matching, iv.rising(np.maximum))
_internal("radians", "{0}", "n", units.angle, iv.same)
# The first operand where the second holds, else the third, which is NaN and so needs no bounds.
_internal("provided", "where({1}, {0}, {2})", "nbn", units.first, iv.same)
# A look-up at a position that varies: every entry but one is masked, and the largest is then that one.
_internal("candidate", "where({1}, {0}, {2})", "nbn", units.first, iv.candidate)
_reduction("chosen", "amax({0}, {detail})", "n", "maximum", units.first, iv.any_candidate)

_reduction("sum", "sum({0}, {detail})", "n", "+", units.first)
_reduction("prod", "prod({0}, {detail})", "n", "*", units.unlabelled, iv.product)
_reduction("min", "amin({0}, {detail})", "n", "minimum", units.first)
_reduction("max", "amax({0}, {detail})", "n", "maximum", units.first)
_reduction("any", "any({0}, {detail})", "b", "or", units.unlabelled)
_reduction("all", "all({0}, {detail})", "b", "and", units.unlabelled)

_internal("select", "{0}[{detail}]", "n", units.first, None, elementwise=False)
_internal("stack", "stack([{all}])", "n", lambda *parts: parts[0] if len(set(parts)) == 1 else None, None,
          elementwise=False)
# fmt: on
