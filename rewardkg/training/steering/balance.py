"""The limits on a move: how strong each term is against the others, and the weights that this gives."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from rewardkg.semantics.weight_limits import LARGEST_FACTOR, free_terms, safety_penalties
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import ResolvedReward

WEAKEST = 1 / LARGEST_FACTOR  # that a term can become, against the strongest


class Balance:
    """Only ratios decide what is learnt, so each term has a strength, of which the largest is 1.

    The terms that are not free share one strength, so that their weights can stay. A safety penalty stays at 1.
    """

    def __init__(self, resolved: ResolvedReward, asked: Sequence[str]) -> None:
        self.free = free_terms(resolved.spec, asked)
        self.terms = [one.name for one in resolved.payments if not one.is_potential and not one.is_off]
        self.held = [name for name in self.terms if name not in self.free]
        self.guarded = [name for name in safety_penalties(resolved) if name not in asked]
        self.own = {one.name: one.term.weight for one in resolved.payments if isinstance(one.term.weight, float)}
        self._is_clipped = any(end and math.isfinite(end) for end in ends(resolved.spec.clip))

    def weakened(
        self, strengths: Mapping[str, float], by: Mapping[str, float], task: Sequence[str]
    ) -> dict[str, float]:
        """Give the strengths with each term divided by its factor, as far as the limits allow.

        The `task` is never weakened.
        """
        by = {name: 1.0 if name in task or name in self.guarded else by.get(name, 1.0) for name in self.terms}
        is_blocked = any(name in task or name in self.guarded for name in self.held)
        by |= dict.fromkeys(self.held, 1.0 if is_blocked else max((by[name] for name in self.held), default=1.0))
        divided = {name: strengths[name] / by[name] for name in self.terms}
        return {name: max(strength / max(divided.values()), WEAKEST) for name, strength in divided.items()}

    def weights(self, strengths: Mapping[str, float], sizes: Mapping[str, float]) -> dict[str, float]:
        """Give the weights of the free terms.

        Where all are free, the total keeps its size, since some trainers do not normalise it.

        `sizes` are how much each term now matters, under the spec's own weights.
        """
        scale = 1.0
        if self.held:
            scale = 1 / strengths[self.held[0]]
        elif not self._is_clipped and (weighted := sum(strengths[name] * sizes[name] for name in self.terms)):
            scale = sum(sizes.values()) / weighted
        factors = {name: strengths[name] * scale for name in self.free}
        return {
            name: self.own[name] if one == 1 else float(f"{self.own[name] * one:.2g}") for name, one in factors.items()
        }
