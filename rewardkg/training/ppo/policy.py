"""The policy: a network over normalised observations, and the distribution of actions that it gives."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rewardkg.common.findings import RewardKGError
from rewardkg.expr.nodes import Array
from rewardkg.simulators.policies.stored import BoxScale, check_spaces, features, flattened, most_likely_action
from rewardkg.training.ppo.network import Network
from rewardkg.training.ppo.scaling import RunningMoments


class Gaussian:
    """Over a Box, whose bounds are mapped to -1 and 1. The network gives the mean."""

    def __init__(self, space: spaces.Box, log_std: Tensor) -> None:
        self._log_std = log_std
        self.to_actions = BoxScale(space).to_actions

    def noise(self, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.asarray(random.standard_normal(shape, np.float32) * self._log_std.exp().numpy().T)

    def choose(self, output: Array) -> Array:
        return output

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
        check_spaces(observation_space, action_space)
        self.observation_space, self.action_space = observation_space, action_space
        self.inputs, self.outputs = spaces.flatdim(observation_space), spaces.flatdim(action_space)
        self.moments = RunningMoments((self.inputs,))
        self.actor = Network(self.inputs, self.outputs, self.outputs * isinstance(action_space, spaces.Box))
        self.distribution: Gaussian | Softmax
        if isinstance(action_space, spaces.Box):
            self.distribution = Gaussian(action_space, self.actor.extra)
        else:
            assert isinstance(action_space, spaces.Discrete)
            self.distribution = Softmax(action_space)

    def act(self, observations: Any) -> Array:
        """The most likely action for each of a batch of observations."""
        return np.asarray(most_likely_action(self.arrays(), self.observation_space, self.action_space)(observations))

    def flatten(self, observations: Any) -> Array:
        return flattened(self.observation_space, observations)

    def features(self, flat: Array) -> Array:
        return features(flat, self.moments.mean, self.moments.variance)

    def arrays(self) -> dict[str, Array]:
        """Everything that is learnt, as live views."""
        layers = {
            f"{kind}{i}": part.numpy()
            for kind, parts in (("weight", self.actor.weights), ("bias", [bias[:, 0] for bias in self.actor.biases]))
            for i, part in enumerate(parts)
        }
        return {**layers, "log_std": self.actor.extra[:, 0].numpy(), **self.moments.arrays()}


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
