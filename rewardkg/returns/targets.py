"""Returns and advantages for each step. Time is the first axis, and any further axes are a batch.

`next_values` are of the observation that each step led to: at an episode's end the final one, never the next
episode's first. Termination ends the sum. Truncation, like the end of the data, bootstraps from that value.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def _ended(shape: tuple[int, ...], terminated: ArrayLike, truncated: ArrayLike) -> Array:
    ended: Array = np.broadcast_to(np.logical_or(terminated, truncated), shape).copy()
    ended[-1:] = True
    return ended


def _bootstrap(next_values: ArrayLike, terminated: ArrayLike) -> Array:
    return np.where(np.asarray(terminated, bool), 0.0, next_values)


def _accumulated(parts: Array, decay: float, ended: Array) -> Array:
    """x_t = part_t + decay * x_{t+1}, within episodes. Each pass doubles its reach, so long logs take few."""
    total, reaches, stride = parts.astype(float), ~ended, 1
    while reaches.any():
        total[:-stride] += np.where(reaches[:-stride], decay**stride * total[stride:], 0.0)
        reaches[:-stride] &= reaches[stride:].copy()
        stride *= 2
    return total


def discounted_returns(
    rewards: ArrayLike,
    gamma: float,
    terminated: ArrayLike = False,
    truncated: ArrayLike = False,
    next_values: ArrayLike = 0.0,
) -> Array:
    """G_t = r_t + gamma * G_{t+1}. With a gamma of 1, the undiscounted return."""
    return lambda_returns(rewards, next_values, terminated, truncated, gamma, lam=1.0)


def lambda_returns(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, gamma: float, lam: float
) -> Array:
    """G_t = r_t + gamma * ((1 - lam) * V(s'_t) + lam * G_{t+1})."""
    ended = _ended(np.shape(rewards), terminated, truncated)
    parts = np.asarray(rewards) + gamma * np.where(ended, 1.0, 1 - lam) * _bootstrap(next_values, terminated)
    return _accumulated(parts, gamma * lam, ended)


def n_step_returns(
    rewards: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, truncated: ArrayLike, gamma: float, n: int
) -> Array:
    """r_t + ... + gamma^(n-1) * r_{t+n-1} + gamma^n * V(s'_{t+n-1}), or as far as the episode goes."""
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    paid, ended = np.asarray(rewards, float), _ended(np.shape(rewards), terminated, truncated)
    one_step: Array = paid + gamma * _bootstrap(next_values, terminated)
    returns = one_step
    for _ in range(min(n, len(paid)) - 1):
        returns = np.where(ended, one_step, paid + gamma * np.roll(returns, -1, axis=0))
    return returns


def td_errors(
    rewards: ArrayLike, values: ArrayLike, next_values: ArrayLike, terminated: ArrayLike, gamma: float
) -> Array:
    """d_t = r_t + gamma * V(s'_t) - V(s_t)."""
    return np.asarray(np.asarray(rewards) + gamma * _bootstrap(next_values, terminated) - np.asarray(values))


def gae(
    rewards: ArrayLike,
    values: ArrayLike,
    next_values: ArrayLike,
    terminated: ArrayLike,
    truncated: ArrayLike,
    gamma: float,
    lam: float,
) -> Array:
    """A_t = d_t + gamma * lam * A_{t+1}. Termination and truncation both cut the trace."""
    errors = td_errors(rewards, values, next_values, terminated, gamma)
    return _accumulated(errors, gamma * lam, _ended(errors.shape, terminated, truncated))


def average_reward(rewards: ArrayLike) -> Array:
    """The mean over time."""
    return np.asarray(np.mean(np.asarray(rewards), axis=0))


def differential_returns(
    rewards: ArrayLike,
    average: ArrayLike | None = None,
    terminated: ArrayLike = False,
    truncated: ArrayLike = False,
    next_values: ArrayLike = 0.0,
) -> Array:
    """The undiscounted return of the reward in excess of the average, which is by default that of these rewards."""
    excess = np.asarray(rewards) - (average_reward(rewards) if average is None else np.asarray(average))
    return discounted_returns(excess, 1.0, terminated, truncated, next_values)


def hindsight_goals(achieved: ArrayLike, ended: ArrayLike = False, random: np.random.Generator | None = None) -> Array:
    """Choose, for each step, a goal that its episode achieved: the last, or with `random` one from that step on.

    `achieved` is [steps, ...] and `ended` [steps] or [steps, batch]. Pass the result to a reward's `score`.
    """
    reached = np.asarray(achieved)
    last = _ended(np.shape(ended) or reached.shape[:1], ended, False)
    ahead = _accumulated(~last, 1.0, last).astype(int)
    steps, *batch = np.indices(last.shape)
    return np.asarray(reached[(steps + (ahead if random is None else random.integers(ahead + 1)), *batch)])
