"""Which term explains why a reward that was logged, or that a simulator paid, is not the spec's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from rewardkg.expr.nodes import Array

_EXPLAINED = 0.9  # of the steps that differ
_FEWEST_FOR_A_FACTOR = 3  # any one step can be explained by some factor on any term


class Culprits:
    """Finds the terms behind a mismatch, by two guesses for each: that the log lacks it on some steps, and that the log
    scales it on all.
    """

    def __init__(self) -> None:
        self._wrong = 0
        self._absent = Counter[str]()  # the wrong steps that would be right without the term
        self._factors: dict[str, float] = {}
        self._misfits = Counter[str]()  # the steps that would be wrong with its factor

    def take_in(
        self, logged: Array, paid: Array, terms: Mapping[str, Array], wrong: Array, differs: Callable[[Array], Array]
    ) -> None:
        """Add some steps of a log. `differs` says where the logged reward is not a given one."""
        self._wrong += int(wrong.sum())
        for name, term in terms.items():
            telling = np.flatnonzero(wrong & (term != 0))
            if len(telling):
                self._absent[name] += int((wrong & ~differs(paid - term)).sum())
            if len(telling) and name not in self._factors:
                step = telling[np.abs(term[telling]).argmax()]  # where rounding matters least
                self._factors[name] = 1 + (logged[step] - paid[step]) / term[step]
            if name in self._factors:
                self._misfits[name] += int(differs(paid + (self._factors[name] - 1) * term).sum())
            else:
                self._misfits[name] += int((wrong | (term != 0)).sum())

    def explanation(self) -> str | None:
        absent = [f"`{name}`" for name, count in self._absent.items() if count >= _EXPLAINED * self._wrong]
        if absent:
            return f"there it is the spec's without {' or '.join(absent)}"
        scaled = [name for name in self._factors if self._misfits[name] <= (1 - _EXPLAINED) * self._wrong]
        if scaled and self._wrong >= _FEWEST_FOR_A_FACTOR:
            guesses = (f"`{name}` times {self._factors[name]:.4g}" for name in scaled)
            return f"it is the spec's with {' or '.join(guesses)}"
        return None
