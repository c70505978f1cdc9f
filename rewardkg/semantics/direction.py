"""Which way a value moves as one of its parts rises, while all its other parts stay as they are.

A direction is proved from each operator's own, with the operands' signs taken from their bounds. It is refuted by
two steps on which the value moves the other way.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rewardkg.compiler.state import at_lag
from rewardkg.expr.functions import TRUE
from rewardkg.expr.nodes import Array, Node, as_number, call, ordered, substitute
from rewardkg.semantics.dependence import elements_read
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import Witness

RISES, FLAT, FALLS = 1, 0, -1
Slope = int | None  # None if it is not known. RISES means "never falls".

# These never fall as an operand rises. A boolean counts as 0 or 1.
_RISING = {"+", "number", "minimum", "maximum", "and", "or", "sum", "min", "max", "any", "all", "select", "stack"}
_RISING |= {"sign", "sqrt", "exp", "log", "tanh", "erf", "floor", "asin", "radians"}
_FALLING = {"-x", "not", "acos"}
_FIRST_MINUS_SECOND = {"-": 1, ">": 1, ">=": 1, "<": -1, "<=": -1}
_ROUNDING = 1e-9


def _joined(*slopes: Slope) -> Slope:
    """Of a sum."""
    moving = set(slopes) - {FLAT}
    if len(moving) > 1:
        return None
    return moving.pop() if moving else FLAT


def _times(slope: Slope, sign: Slope) -> Slope:
    if FLAT in (slope, sign):
        return FLAT
    return None if slope is None or sign is None else slope * sign


def with_earlier_signals(node: Node) -> Node:
    """Give a node as it is when each of its signals is read one step earlier."""
    signals = [leaf for leaf in node.inputs if leaf.detail.kind == "signal"]
    return substitute(node, {leaf: at_lag(leaf, leaf.detail.lag + 1) for leaf in signals})


def as_read(value: Node, part: Node) -> Node:
    """The part, or its `prev` if the value reads only that."""
    earlier = with_earlier_signals(part)
    nodes = ordered([value])
    return earlier if part not in nodes and earlier in nodes else part


def proved_slope(prover: Prover, value: Node, part: Node, when: Node = TRUE) -> Slope:
    """Between any two steps on which `when` holds, and for every element."""
    return _Proof(prover, when).slope(value, part)


class _Proof:
    def __init__(self, prover: Prover, when: Node) -> None:
        self._bounds, self._when = prover.ranges.bounds, when

    def slope(self, value: Node, part: Node) -> Slope:
        slopes: dict[Node, Slope] = {part: RISES}
        for node in ordered([value], stop=[part], folded=True):
            operands = [slopes.get(arg, FLAT) for arg in node.args]
            if any(slope != FLAT for slope in operands):
                slopes[node] = self._of(node, operands) if self._is_defined(node) else None
        return slopes.get(value, FLAT)

    def _span(self, node: Node) -> tuple[float, float]:
        if self._when is TRUE:
            return self._bounds.span(node)
        lowest = self._bounds.span(call("where", self._when, node, math.inf))[0]
        return lowest, self._bounds.span(call("where", self._when, node, -math.inf))[1]

    def _sign(self, node: Node) -> Slope:
        lo, hi = self._span(node)
        if lo >= 0:
            return RISES if hi > 0 else FLAT
        return FALLS if hi <= 0 else None

    def _is_defined(self, node: Node) -> bool:
        """A NaN has no order, and a comparison would hide it."""
        return node.op.domain is None or self._span(as_number(node.op.domain(*node.args)))[0] >= 1

    def _of(self, node: Node, slopes: list[Slope]) -> Slope:
        name, args = node.op.name, node.args
        if name in _RISING:
            return _joined(*slopes)
        if name in _FALLING:
            return _times(slopes[0], FALLS)
        if name in _FIRST_MINUS_SECOND:
            return _times(_joined(slopes[0], _times(slopes[1], FALLS)), _FIRST_MINUS_SECOND[name])
        if name in ("abs", "square"):
            return _times(slopes[0], self._sign(args[0]))
        if name == "!=" and args[1].scalar == 0:
            return _times(slopes[0], self._sign(args[0]))
        if name == "*":
            return _joined(_times(slopes[0], self._sign(args[1])), _times(slopes[1], self._sign(args[0])))
        if name == "/" and (slopes[1] == FLAT or self._sign(args[1]) is not None):
            return _joined(_times(slopes[0], self._sign(args[1])), _times(slopes[1], self._sign(-args[0])))
        if name == "**" and (power := args[1].scalar) is not None:
            return _times(slopes[0], self._of_power(args[0], power))
        if name == "where":
            return _joined(slopes[1], slopes[2], _times(slopes[0], self._order(args[1], args[2])))
        return None

    def _of_power(self, base: Node, power: float) -> Slope:
        if power > 0 and power % 2 == 1:
            return RISES
        if power > 0 and power % 2 == 0:
            return self._sign(base)
        return int(np.sign(power)) if self._sign(base) == RISES else None

    def _order(self, first: Node, second: Node) -> Slope:
        """The sign of the jump from any value of the second to any value of the first."""
        (first_lo, first_hi), (second_lo, second_hi) = self._span(first), self._span(second)
        if first_lo >= second_hi:
            return RISES
        return FALLS if first_hi <= second_lo else None


class Pair(NamedTuple):
    """Two steps. The part is lower on the first."""

    lower: Witness
    higher: Witness
    parts: tuple[float, float]


def counterexample(prover: Prover, value: Node, part: Node, slope: int, when: Node = TRUE) -> Pair | None:
    """Two steps that differ in one number that the part reads, between which the value goes against this slope."""
    others = _other_parts(value, part)
    signals = elements_read(prover.resolved, [part])
    trials = prover.trials([value, part, when, *others], experiments=4 * len(signals) + 2)
    if trials is None:
        return None
    before = trials.values(trials.ordinary)
    for name, elements in signals.items():
        for throughout in (False, True, False, True):
            moved = trials.moved(trials.ordinary, name, elements, throughout)
            after = trials.values(moved)
            is_fair = (before[when] == 1) & (after[when] == 1)
            for other in others:
                is_fair &= (before[other] == after[other]).reshape(-1, trials.count).all(0)
            rise = np.sign(clear_change(before[part], after[part]))
            against = is_fair * clear_change(before[value], after[value]) * rise * -slope
            if against.max() > 0:
                at = typical(against)
                steps = [
                    (float(found[part][at]), trials.witness(draws, at, found[value][at]))
                    for draws, found in ((trials.ordinary, before), (moved, after))
                ]
                (low, lower), (high, higher) = steps if rise[at] > 0 else steps[::-1]
                return Pair(lower, higher, (low, high))
    return None


@np.errstate(all="ignore")
def clear_change(before: Array, after: Array) -> Array:
    """0 where the change may be rounding, or is no number."""
    change = after - before
    is_clear = np.isfinite(change) & (abs(change) > _ROUNDING * np.maximum(abs(before), abs(after)) + 1e-200)
    return np.where(is_clear, change, 0.0)


def typical(sizes: Array) -> int:
    """Where the median of the positive sizes is: a witness should be neither a speck nor an overflow."""
    positive = np.flatnonzero(sizes > 0)
    return int(positive[np.argsort(sizes[positive])[len(positive) // 2]])


def _other_parts(value: Node, part: Node) -> list[Node]:
    """What else the value is computed from. Nothing, if the part is only another formula of its signals."""
    holding, others = {part}, []
    for node in ordered([value], stop=[part]):
        if not holding.isdisjoint(node.args):
            holding.add(node)
            others += [arg for arg in node.args if arg not in holding and arg.inputs]
    return others
