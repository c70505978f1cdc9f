"""A simulator's action space: which actions fit it, the one that does nothing, and random ones.

Spaces are known by their attributes, since mjlab runs with no Gymnasium.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError, RewardKGError, import_extra
from rewardkg.expr.nodes import Array
from rewardkg.simulators.protocol import to_numpy

_UNBOUNDED = 1e6


class Actions:
    """A simulator's actions. `idle` is None for a space that is no array, such as a Dict."""

    def __init__(self, space: Any, declared_idle: Any = None) -> None:
        self.space = space
        self.is_continuous = hasattr(space, "low")
        self.choices = int(space.n) if hasattr(space, "n") and space.shape == () else 0  # of a Discrete space
        self.idle: Array | None = None
        if getattr(space, "shape", None) is not None:
            self._least, self._most = _limits(space)
            self.idle = self._idle(declared_idle)
            # Where there are no bounds, a usual action is taken to be within 1 of doing nothing.
            self.low = np.where(np.abs(self._least) < _UNBOUNDED, self._least, self.idle - 1)
            self.high = np.where(np.abs(self._most) < _UNBOUNDED, self._most, self.idle + 1)
            self.is_bounded = bool(np.all(self.low == self._least) and np.all(self.high == self._most))
        elif declared_idle is not None:
            raise RewardKGError(f"the spec's `idle` is numbers, which cannot be an action in {space}")

    def _idle(self, declared: Any) -> Array:
        space = self.space
        if declared is None:
            return np.asarray(np.clip(np.zeros(space.shape), self._least, self._most), space.dtype)
        given = np.asarray(declared)
        if given.shape in ((), space.shape):
            action = np.broadcast_to(given, space.shape).astype(space.dtype)
            if self._are_inside(action).all() and (self.is_continuous or np.all(action == given)):
                return action
        raise RewardKGError(f"the spec's `idle`, {given.tolist()}, is not an action in {space}")

    def _are_inside(self, actions: Array) -> Array:
        return np.asarray((self._least <= actions) & (actions <= self._most))

    def checked(self, given: Any, episodes: Array, running: Array) -> Any:
        """Give a policy's actions as an array of the space's type.

        NumPy would broadcast many a wrong shape, and a simulator step on a NaN.
        """
        if self.idle is None:
            return given
        actions = self._as_array(given, len(running))
        fits = np.isfinite(actions)
        if not self.is_continuous:
            fits &= self._are_inside(actions) & (actions == np.rint(actions))
        if np.count_nonzero(fits) < fits.size:
            for row in np.flatnonzero(running & ~fits.reshape(len(running), -1).all(1))[:1]:
                if np.isfinite(actions[row]).all():
                    raise RewardError(f"the policy gave the action {actions[row]}, which is not in {self.space}")
                value = "NaN" if np.isnan(actions[row]).any() else "infinite"
                raise RewardError(f"the policy gave an action that is {value}, in episode {episodes[row]}")
            actions = np.where(fits, actions, self.idle)
        return actions.astype(self.space.dtype)

    def _as_array(self, given: Any, count: int) -> Array:
        wanted = (count, *self.space.shape)
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) == len(wanted):
            raise RewardError(
                "the policy gave a pair, as `model.predict` does; give the actions alone, or pass the model"
            )
        try:
            actions = to_numpy(given)
        except ValueError:
            raise RewardError("the policy gave actions of unequal lengths") from None
        if actions.dtype.kind not in "biuf":
            raise RewardError(f"the policy gave {type(given).__name__}, not an array of numbers")
        if actions.shape != wanted:
            raise RewardError(
                f"the policy gave actions of shape {actions.shape}, but {count} environments with the action space "
                f"{self.space} need shape {wanted}; a policy takes a batch of observations, and gives as many actions"
            )
        return actions

    def best_allowed(self, scores: Array, masks: Any) -> Array:
        """The discrete actions with the highest scores. Both arrays have a column for each choice."""
        if masks is not None:
            scores = np.where(to_numpy(masks), scores, -np.inf)
        counts = np.ravel(self._most - self._least + 1)
        best = [part.argmax(1) for part in np.split(scores, np.cumsum(counts)[:-1], axis=1)]
        return np.asarray(np.stack(best, 1).reshape(-1, *self.space.shape) + self._least, self.space.dtype)

    def idle_scores(self) -> Array:
        """Give scores for `best_allowed`: 1 for each idle choice, and 0 for the others."""
        counts, chosen = np.ravel(self._most - self._least + 1), np.ravel(self.idle - self._least)
        return np.concatenate([np.eye(1, count, one)[0] for count, one in zip(counts, chosen, strict=True)])

    def sampler(self, count: int, seed: int) -> Callable[[Any], Any]:
        """Make a function from the action masks, or None, to a batch of random actions."""
        random = np.random.default_rng(seed)
        if self.is_continuous and not self.is_bounded:
            return lambda _: random.uniform(self.low, self.high, (count, *self.space.shape))
        batch = copy.deepcopy(import_extra("gymnasium.vector.utils", "sim").batch_space(self.space, count))
        batch.seed(seed)
        return lambda masks: batch.sample() if masks is None else self.best_allowed(random.random(masks.shape), masks)


def _limits(space: Any) -> tuple[Array, Array]:
    if hasattr(space, "low"):
        return np.asarray(space.low), np.asarray(space.high)
    if not hasattr(space, "start"):  # MultiBinary
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    choices = space.nvec if hasattr(space, "nvec") else space.n
    return np.asarray(space.start), np.asarray(space.start + choices - 1)
