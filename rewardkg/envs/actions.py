"""A policy's actions: whether they fit the simulator, and the one that does nothing."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError, RewardKGError

_ARRAY_SPACES = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary


def checked_actions(given: Any, space: spaces.Space[Any], count: int) -> Any:
    """As an array of the space's type. NumPy would broadcast many a wrong shape, and a simulator step on a NaN."""
    if not isinstance(space, _ARRAY_SPACES):
        return given
    if hasattr(given, "detach"):  # a torch tensor, on any device
        given = given.detach().cpu()
    if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > len(space.shape or ()):
        raise RewardError("the policy gave a pair, as `model.predict` does; give the actions alone, or pass the model")
    try:
        actions = np.asarray(given)
    except ValueError:
        raise RewardError("the policy gave actions of unequal lengths") from None
    if actions.dtype.kind not in "biuf":
        raise RewardError(f"the policy gave {type(given).__name__}, not an array of numbers")

    wanted = (count, *(space.shape or ()))
    if actions.shape != wanted:
        raise RewardError(
            f"the policy gave actions of shape {actions.shape}, but {count} environments with the action space "
            f"{space} need shape {wanted}; a policy takes a batch of observations, and gives an action for each"
        )
    by_episode = actions.reshape(count, -1)
    if not np.isfinite(by_episode).all():
        episode, element = np.argwhere(~np.isfinite(by_episode))[0]
        value = "NaN" if np.isnan(by_episode[episode, element]) else "infinite"
        raise RewardError(f"the policy gave an action that is {value}, in episode {episode}")
    typed = actions.astype(space.dtype)
    if not isinstance(space, spaces.Box):
        for episode, action in enumerate(typed):
            if np.any(action != actions[episode]) or not space.contains(action):
                raise RewardError(f"the policy gave the action {actions[episode]}, which is not in {space}")
    return typed


def idle_action(space: spaces.Space[Any], declared: Any) -> Array | None:
    """The spec's `idle`, or else the action nearest to zero. None if the space has no such thing."""
    if not isinstance(space, _ARRAY_SPACES):
        if declared is not None:
            raise RewardKGError(f"the spec's `idle` is numbers, which cannot be an action in {space}")
        return None
    shape = space.shape or ()
    if declared is None:
        return np.asarray(np.clip(np.zeros(shape), *_limits(space)), space.dtype)
    given = np.asarray(declared)
    if given.shape in ((), shape):
        action = np.broadcast_to(given, shape).astype(space.dtype)
        if space.contains(action) and (isinstance(space, spaces.Box) or np.all(action == given)):
            return action
    raise RewardKGError(f"the spec's `idle`, {given.tolist()}, is not an action in {space}")


def _limits(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    choices = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return space.start, space.start + choices - 1
