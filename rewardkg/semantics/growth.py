"""What a term pays when one of its signals is pushed far up and far down, whatever its declared range."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rewardkg.expr.nodes import Array, Node
from rewardkg.semantics.direction import clear_change
from rewardkg.semantics.trials import Trials

_PUSHES = (1e2, 1e4, -1e2, -1e4)
_EPISODES = 96
_OVERFLOW = 1e300


class Growth(NamedTuple):
    """The gains from a push, and from one a hundred times as far. Each is [up or down, episodes]."""

    near: Array
    far: Array

    @property
    def is_unlimited(self) -> Array:
        return self._exceeds(3)

    @property
    def is_quadratic(self) -> Array:
        """Whether it grows at least as a square."""
        return self._exceeds(1e3)

    @property
    def is_exponential(self) -> Array:
        return self._exceeds(1e12)

    def _exceeds(self, ratio: float) -> Array:
        return np.asarray((self.near > 0) & ((self.far / ratio > self.near) | (self.far > _OVERFLOW / 10)))

    @property
    def is_valley(self) -> bool:
        """Whether going far pays either way, and never costs."""
        return bool((self.far > 0).all(0).any() and not (self.far < 0).any())


def growth(trials: Trials, paid: Node, name: str, elements: Array, throughout: bool) -> Growth:
    """The push is on the last step, or on all of them."""
    count = min(_EPISODES, trials.count // 5)
    draws = trials.ordinary.picked(np.tile(np.arange(count), 5))
    values = draws.signals[name].copy()
    values[0 if throughout else -1 :] += np.multiply.outer(np.repeat([0, *_PUSHES], count), elements)
    pay = trials.values(draws.with_signal(name, values))[paid].clip(-_OVERFLOW, _OVERFLOW)
    gains = clear_change(pay[:count], pay[count:].reshape(2, 2, count))
    return Growth(gains[:, 0], gains[:, 1])
