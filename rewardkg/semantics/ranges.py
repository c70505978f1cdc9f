"""Bounds on a reward's nodes, from the ranges that its signals declare."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rewardkg.expr.bounds import Bounds
from rewardkg.expr.intervals import Interval
from rewardkg.expr.nodes import Array, Node
from rewardkg.spec.environment import Signal
from rewardkg.spec.fields import element_ends
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import STEPS_TAKEN

_JOINS, _WIDENINGS, _NARROWINGS = 3, 12, 3
Ends = tuple[float, float]
_ANYTHING = (-np.inf, np.inf)
_ROUNDING = 1e-6


def outside(signal: Signal, values: Array) -> Array:
    """Where values, [..., *shape], are beyond the declared range by more than a simulator's rounding."""
    lo, hi = element_ends(signal.range, signal.shape)
    return np.asarray((values < lo - _ROUNDING * abs(lo)) | (values > hi + _ROUNDING * abs(hi)))


def extent_is_outside(signal: Signal, low: float, high: float) -> bool:
    """Whether the lowest or the highest of all its elements is one that no element may be."""
    reached = np.array([low, high]).reshape(2, *[1] * len(signal.shape))
    return bool(outside(signal, reached).reshape(2, -1).all(1).any())


class Ranges:
    """Bounds on the values of nodes.

    `slack` widens each declared range by that share of its ends, as rounding in a simulator would.
    """

    def __init__(self, resolved: ResolvedReward, slack: float = 0.0) -> None:
        self._resolved, self._slack = resolved, slack
        self._memory: dict[str, Ends] = {}
        self._memory = self._bound_memory()

    @functools.cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.interval)

    def interval(self, leaf: Node) -> Interval:
        return Interval(*np.array(self.of_elements(leaf), float)[..., None])

    def of_input(self, leaf: Node) -> Ends:
        lo, hi = self.of_elements(leaf)
        return float(np.min(lo)), float(np.max(hi))

    def of_elements(self, leaf: Node) -> tuple[Any, Any]:
        """Two numbers, or two arrays of the leaf's shape."""
        kind, name, lag, _ = leaf.detail
        if leaf is STEPS_TAKEN:
            return 0.0, (self._resolved.spec.environment.max_steps or np.inf) - 1.0
        if kind == "memory":
            return self._memory.get(name, _ANYTHING)
        if kind != "signal":
            return 0.0, 1.0
        env = self._resolved.spec.environment
        lo, hi = element_ends(env.signals[name].range, leaf.shape)
        if self._slack:
            lo, hi = lo - abs(lo) * self._slack, hi + abs(hi) * self._slack
        if lag and (initial := env.initial(name)) is not None:
            return np.minimum(lo, np.min(initial)), np.maximum(hi, np.max(initial))
        return lo, hi

    def _bound_memory(self) -> dict[str, Ends]:
        """Ranges that hold each initial value and that no update can leave: join, widen, then narrow."""
        declared = self._resolved.spec.memory
        start = {name: (np.min(memory.initial), np.max(memory.initial)) for name, memory in declared.items()}

        def after_a_step(current: dict[str, Ends]) -> dict[str, Ends]:
            self._memory, bounds, updates = current, Bounds(self.interval), self._resolved.updates
            spans = {name: bounds.span(updates[name]) if name in updates else _ANYTHING for name in start}
            return {name: (min(lo, start[name][0]), max(hi, start[name][1])) for name, (lo, hi) in spans.items()}

        current = start
        for round_ in range(_JOINS + _WIDENINGS):
            grown = {}
            for name, (lo, hi) in after_a_step(current).items():
                old_lo, old_hi = current[name]
                if round_ >= _JOINS:
                    lo, hi = -np.inf if lo < old_lo else lo, np.inf if hi > old_hi else hi
                grown[name] = min(lo, old_lo), max(hi, old_hi)
            if grown == current:
                break
            current = grown
        else:
            current = dict.fromkeys(start, _ANYTHING)
        for _ in range(_NARROWINGS):
            current = after_a_step(current)
        return current
