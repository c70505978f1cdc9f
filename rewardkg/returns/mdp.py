"""Finite MDPs, solved exactly: V*, Q* and the advantage."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
_NEARLY_ONE = 1 - 1e-8
_TIE = 1e-9


@dataclass(frozen=True)
class FiniteMDP:
    """One entry in each array for each possible transition. States and actions count from 0."""

    state: Array
    action: Array
    next_state: Array
    probability: Array
    reward: Array
    terminal: Array

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions."""
        return int(max(self.state.max(), self.next_state.max())) + 1, int(self.action.max()) + 1

    def backup(self, values: Array, gamma: float) -> Array:
        """Q(s, a) for these values of the next states; -inf where a state has no such action."""
        cell, cells = self.state * self.shape[1] + self.action, self.shape[0] * self.shape[1]
        with np.errstate(invalid="ignore"):
            worth = self.reward + gamma * np.where(self.terminal, 0.0, values[self.next_state])
            q = np.bincount(cell, np.where(self.probability > 0, self.probability * worth, 0.0), cells)
        return np.where((np.bincount(cell, minlength=cells) > 0) & ~np.isnan(q), q, -np.inf).reshape(self.shape)


@dataclass(frozen=True)
class Solution:
    """The optimal values, and the actions that earn them."""

    values: Array  # V*, [states]; 0 where a state has no action
    q: Array  # Q*, [states, actions]
    policy: Array  # one optimal action for each state

    @property
    def advantage(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.where(self.q == self.values[:, None], 0.0, self.q - self.values[:, None])

    @property
    def optimal(self) -> Array:
        """Which actions are optimal, ties included, as [states, actions]."""
        scale = np.where(np.isfinite(self.values), np.abs(self.values), 0.0)
        return np.asarray(self.advantage >= -_TIE * scale[:, None])


def greedy(q: Array) -> Solution:
    best = q.max(axis=1)
    return Solution(np.where(best == -np.inf, 0.0, best), q, q.argmax(axis=1))


def solve(mdp: FiniteMDP, gamma: float, horizon: int | None = None) -> Solution:
    """Find the optimal values and actions: by policy iteration; with a horizon, by backward induction, for the first
    step.

    With no discount and no horizon, a policy that is paid for ever has an infinite value.
    """
    # A finite horizon is solved by these sweeps alone. Otherwise they give policy iteration a good start.
    rate = gamma if horizon else min(gamma, _NEARLY_ONE)
    solution = greedy(mdp.backup(np.zeros(mdp.shape[0]), rate))
    for _ in range((horizon or 50) - 1):
        solution = greedy(mdp.backup(solution.values, rate))
    if horizon:
        return solution
    policy, tried = solution.policy, set()
    while policy.tobytes() not in tried:  # rounding can make two equally good policies alternate
        tried.add(policy.tobytes())
        q = mdp.backup(evaluate(mdp, policy, rate), rate)
        held = np.nan_to_num(q[np.arange(len(q)), policy], neginf=0.0)
        policy = np.where(q.max(axis=1) > held + 1e-13 * np.abs(held), q.argmax(axis=1), policy)
    values = evaluate(mdp, policy, gamma)
    return Solution(values, mdp.backup(values, gamma), policy)


def evaluate(mdp: FiniteMDP, policy: Array, gamma: float) -> Array:
    """V for a policy that takes one action in each state: the solution of (I - gamma P) V = r."""
    from scipy import sparse
    from scipy.sparse import csgraph, linalg

    count = mdp.shape[0]
    taken = (mdp.action == policy[mdp.state]) & (mdp.probability > 0)
    rewards = np.bincount(mdp.state[taken], (mdp.probability * mdp.reward)[taken], count)
    moves = taken & ~mdp.terminal
    source, target = mdp.state[moves], mdp.next_state[moves]
    matrix = sparse.csr_array((mdp.probability[moves], (source, target)), shape=(count, count))

    def solved(discounts: Array, paid: Array) -> Array:
        system = sparse.eye_array(count) - sparse.diags_array(discounts) @ matrix
        return np.atleast_1d(linalg.spsolve(sparse.csc_array(system), paid))

    if gamma < 1:
        return solved(np.full(count, gamma), rewards)
    # Without a discount the system is singular on the sets of states that are never left. Each of those
    # pays nothing in the long run, or else has an infinite value, as has whatever may fall into it.
    _, group = csgraph.connected_components(matrix, connection="strong")
    leaky = np.concatenate([source[group[source] != group[target]], mdp.state[taken & mdp.terminal]])
    trapped = ~np.isin(group, group[leaky])
    in_the_limit = solved(np.full(count, _NEARLY_ONE), np.where(trapped, rewards, 0.0))
    gain = in_the_limit * (1 - _NEARLY_ONE)
    endless = np.abs(gain) > 1e-6 * np.abs(rewards[trapped]).max(initial=0)
    values = solved(np.where(trapped, 0.0, 1.0), np.where(trapped, np.where(endless, 0.0, in_the_limit), rewards))
    return np.where(endless, np.copysign(np.inf, gain), values)
