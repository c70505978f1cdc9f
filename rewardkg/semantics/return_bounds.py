"""Bounds on the return of an episode, from bounds on its steps."""

from __future__ import annotations

import math

import numpy as np

from rewardkg.expr.functions import sum_of
from rewardkg.expr.nodes import Node, constant, substitute
from rewardkg.returns.horizon import discounted_steps
from rewardkg.semantics.prover import Prover
from rewardkg.spec.resolved import ResolvedReward


def return_bounds(prover: Prover) -> tuple[float, float]:
    """The simulator may end an episode on any step. One that is truncated counts as going on, as for the learner."""
    return 0 - _highest_return(prover, -1), _highest_return(prover, 1) + 0.0


def _highest_return(prover: Prover, sign: int) -> float:
    """A bound on the return times `sign`."""
    resolved = prover.resolved
    spec = resolved.spec
    reward = resolved.incentive * sign
    potentials = prover.highest(_paid_by_potentials(resolved) * sign)
    if spec.return_.kind == "average":
        return prover.highest(reward) + max(potentials, 0.0)  # spread over one step at the least

    ordinary_step = prover.highest(reward, ~resolved.terminated)
    last_step = prover.highest(reward, resolved.terminated)
    # Each further ordinary step moves the bound the same way, so the shortest or the longest episode is the best.
    longest = _return_of(ordinary_step, last_step, spec.return_.discount, spec.environment.horizon)
    return max(last_step, longest) + potentials


def _return_of(ordinary_step: float, last_step: float, gamma: float, length: int | None) -> float:
    """Of an episode of this length, or of one that never ends."""
    if length == 1 or ordinary_step == -math.inf:
        return last_step
    if length is None:
        return ordinary_step and ordinary_step * discounted_steps(gamma)
    before_last = ordinary_step * discounted_steps(gamma, length - 1)
    if gamma == 0:
        return before_last
    if math.isinf(last_step):  # the discount may round to zero
        return last_step if math.isfinite(before_last) else math.inf
    return before_last + gamma ** (length - 1) * last_step


def _paid_by_potentials(resolved: ResolvedReward) -> Node:
    """Over a whole episode, a potential term adds up to minus its value at the start."""
    at_start = {
        leaf: constant(np.broadcast_to(resolved.initial(name), leaf.shape)) for name, leaf in resolved.memory.items()
    }
    return sum_of(
        -substitute(payment.potential_before, at_start) * payment.scale
        for payment in resolved.payments
        if payment.potential_before is not None and not payment.is_off
    )
