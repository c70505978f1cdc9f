"""The built-in PPO's policy as the store keeps it: plain arrays, run in NumPy."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from rewardkg.common.findings import RewardKGError
from rewardkg.expr.nodes import Array
from rewardkg.simulators.policies.policy import Origin, Policy, observation_space_of, refuse_blank_normaliser
from rewardkg.simulators.protocol import Simulator
from rewardkg.simulators.rollout import Act

_LARGEST_FEATURE = 10.0  # in deviations


class StoredPolicy(Policy):
    def __init__(self, arrays: Mapping[str, Array], origin: Origin) -> None:
        super().__init__(origin)
        self._arrays = {name: np.array(values) for name, values in arrays.items()}  # a trainer's are live

    def start(self, simulator: Simulator) -> Act:
        refuse_blank_normaliser(simulator)
        return most_likely_action(self._arrays, observation_space_of(simulator), simulator.action_space)


def most_likely_action(arrays: Mapping[str, Array], observation_space: Any, action_space: Any) -> Act:
    check_spaces(observation_space, action_space)
    is_box = isinstance(action_space, spaces.Box)
    saved = arrays["weight0"].shape[1], len(arrays["bias2"]), "Box" if arrays["log_std"].size else "Discrete"
    needed = spaces.flatdim(observation_space), spaces.flatdim(action_space), "Box" if is_box else "Discrete"
    if saved != needed:
        sizes = "{} observed values and {} {} actions"
        raise RewardKGError(
            f"the environment's spaces have changed since training: the policy has {sizes.format(*saved)}, "
            f"and would now need {sizes.format(*needed)}"
        )
    scale = BoxScale(action_space) if is_box else None

    def act(observations: Any) -> Array:
        x = features(flattened(observation_space, observations), arrays["mean"], arrays["variance"])
        x = np.tanh(x @ arrays["weight0"].T + arrays["bias0"])
        x = np.tanh(x @ arrays["weight1"].T + arrays["bias1"])
        output = x @ arrays["weight2"].T + arrays["bias2"]
        return scale.to_actions(output) if scale else np.asarray(output.argmax(1) + action_space.start)

    return act


def check_spaces(observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
    if not isinstance(action_space, spaces.Box | spaces.Discrete):
        raise RewardKGError(
            f"training needs Box or Discrete actions, not {action_space}; "
            "add a wrapper that gives them to the environment's `wrappers`"
        )
    try:
        is_fixed = observation_space.is_np_flattenable
    except NotImplementedError:  # a space of the simulator's own, such as MiniGrid's mission text
        is_fixed = False
    if not is_fixed:
        raise RewardKGError(
            f"training needs observations that are a fixed number of values, not {str(observation_space)[:200]}; "
            "add a wrapper that picks them out to the environment's `wrappers`, such as minigrid.wrappers:ImgObsWrapper"
        )


def flattened(space: spaces.Space[Any], observations: Any) -> Array:
    """A batch of observations as [environments, inputs]."""
    if not isinstance(space, spaces.Box):
        return np.array([spaces.flatten(space, one) for one in iterate(batch_space(space), observations)], float)
    batch = np.asarray(observations)
    if batch.shape[1:] != space.shape:
        raise RewardKGError(
            f"expected a batch of observations, each of shape {space.shape}, not shape {batch.shape}; "
            "for one observation, pass [observation]"
        )
    return batch.reshape(len(batch), -1)


def features(flat: Array, mean: Array, variance: Array) -> Array:
    normalised = ((flat - mean) / np.sqrt(variance + 1e-8)).astype(np.float32)
    return np.asarray(np.minimum(np.maximum(normalised, -_LARGEST_FEATURE), _LARGEST_FEATURE))


class BoxScale:
    """Maps -1 and 1 to the bounds of a Box, where it has both."""

    def __init__(self, space: spaces.Box) -> None:
        self._space = space
        bounded = space.bounded_below & space.bounded_above
        low = np.where(bounded, space.low, -1)
        high = np.where(bounded, space.high, 1)
        self._middle = low / 2 + high / 2
        self._reach = high / 2 - low / 2

    def to_actions(self, choices: Array) -> Array:
        space = self._space
        actions = self._middle + choices.reshape(-1, *space.shape) * self._reach
        return np.asarray(np.minimum(np.maximum(actions, space.low), space.high), space.dtype)


def from_archive(archive: bytes) -> dict[str, Array]:
    return dict(np.load(io.BytesIO(archive), allow_pickle=False))


def to_archive(arrays: Mapping[str, Any]) -> bytes:
    np.savez_compressed(archive := io.BytesIO(), **arrays)
    return archive.getvalue()
