"""The policy: a network over normalised observations, and the distribution of actions that it gives."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from torch import Tensor

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardKGError
from rewardkg.training.network import Network, one_thread
from rewardkg.training.scaling import RunningMoments

_LARGEST_FEATURE = 10.0  # in deviations


class Gaussian:
    """Over a Box, whose bounds are mapped to -1 and 1. The network gives the mean."""

    def __init__(self, space: spaces.Box, log_std: Tensor) -> None:
        self._space, self._log_std = space, log_std
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        self._middle, self._reach = low / 2 + high / 2, high / 2 - low / 2

    def noise(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(random.standard_normal(shape, np.float32) * self._log_std.exp().numpy().T)

    def choose(self, output: Array) -> Array:
        return output

    def to_actions(self, choices: Array) -> Array:
        space, actions = self._space, self._middle + choices.reshape(-1, *self._space.shape) * self._reach
        return np.asarray(np.minimum(np.maximum(actions, space.low), space.high), space.dtype)

    def log_probability(self, output: Tensor, choices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Up to a constant, which cancels in PPO's ratio; then its slopes by the output and the log deviation."""
        precision = (-self._log_std).exp_()
        z = (choices - output).mul_(precision)
        squares = z * z
        return squares.sum(0).mul_(-0.5).sub_(self._log_std.sum()), z.mul_(precision), squares.sub_(1)


class Softmax:
    """Over a Discrete. The network gives the logits."""

    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self._start = space.start

    def noise(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """The largest of the logits plus Gumbel noise is a sample of their softmax."""
        return random.gumbel(size=shape)

    def choose(self, output: Array) -> Array:
        return np.asarray(output.argmax(1, keepdims=True))

    def to_actions(self, choices: Array) -> Array:
        return np.asarray(choices[:, 0] + self._start)

    def log_probability(self, output: Tensor, choices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logs = output.log_softmax(0)
        slope = torch.zeros_like(logs).scatter_(0, choices, 1) - logs.exp()
        return logs.gather(0, choices)[0], slope, logs[:0]


class Policy:
    """Gaussian over a Box of actions, and a softmax over a Discrete."""

    def __init__(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        if not isinstance(action_space, spaces.Box | spaces.Discrete):
            raise RewardKGError(f"training needs Box or Discrete actions, not {action_space}")
        if not observation_space.is_np_flattenable:
            raise RewardKGError(f"training needs observations of a fixed size, not {observation_space}")
        self.observation_space, self.action_space = observation_space, action_space
        self.inputs, self.outputs = spaces.flatdim(observation_space), spaces.flatdim(action_space)
        self.moments = RunningMoments((self.inputs,))
        self.actor = Network(self.inputs, self.outputs, self.outputs * isinstance(action_space, spaces.Box))
        self.distribution = (
            Gaussian(action_space, self.actor.extra) if isinstance(action_space, spaces.Box) else Softmax(action_space)
        )

    def act(self, observations: Any) -> Array:
        """The most likely action for each of a batch of observations."""
        with one_thread():
            output = self.actor(self.features(self.flatten(observations)))
        return self.distribution.to_actions(self.distribution.choose(output))

    def flatten(self, observations: Any) -> Array:
        """A batch of observations as [environments, inputs]."""
        space = self.observation_space
        if not isinstance(space, spaces.Box):
            return np.array([spaces.flatten(space, one) for one in iterate(batch_space(space), observations)], float)
        if (shape := (batch := np.asarray(observations)).shape)[1:] != space.shape:
            raise RewardKGError(
                f"expected a batch of observations, each of shape {space.shape}, not shape {shape}; "
                "for one observation, pass [observation]"
            )
        return batch.reshape(shape[0], -1)

    def features(self, flat: Array) -> Array:
        normalised = ((flat - self.moments.mean) / self.moments.deviation).astype(np.float32)
        return np.asarray(np.minimum(np.maximum(normalised, -_LARGEST_FEATURE), _LARGEST_FEATURE))

    def arrays(self) -> dict[str, Array]:
        """Everything that is learnt, as live views."""
        layers = {
            f"{kind}{i}": part.numpy()
            for kind, parts in (("weight", self.actor.weights), ("bias", [bias[:, 0] for bias in self.actor.biases]))
            for i, part in enumerate(parts)
        }
        return {**layers, "log_std": self.actor.extra[:, 0].numpy(), **self.moments.arrays()}


def to_archive(arrays: Mapping[str, Any]) -> bytes:
    np.savez_compressed(archive := io.BytesIO(), allow_pickle=False, **arrays)
    return archive.getvalue()


def restore(live: Mapping[str, Array], archive: bytes) -> None:
    """Fill these arrays from a NumPy archive, in which nothing is unpickled."""
    saved = np.load(io.BytesIO(archive), allow_pickle=False)
    for name, array in live.items():
        if saved[name].shape != array.shape:
            raise RewardKGError(
                f"the environment's spaces have changed since training: `{name}` was saved with shape "
                f"{saved[name].shape}, and would now need {array.shape}"
            )
        array[...] = saved[name]
