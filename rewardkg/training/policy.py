"""The policy and its critic: two small tanh networks over normalised observations."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from torch import Tensor, nn

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardKGError
from rewardkg.training.scaling import RunningMoments

_HIDDEN = 64
_FIRST_LOG_STD = -0.5
_LARGEST_FEATURE = 10.0  # in deviations


def _network(inputs: int, outputs: int, last_gain: float) -> nn.Sequential:
    layers = [nn.Linear(inputs, _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, outputs)]
    for layer, gain in zip(layers, (math.sqrt(2), math.sqrt(2), last_gain), strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class Policy(nn.Module):
    """A Gaussian over a Box, whose bounds are mapped to -1 and 1, or a softmax over a Discrete."""

    def __init__(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]) -> None:
        super().__init__()
        if not isinstance(action_space, spaces.Box | spaces.Discrete):
            raise RewardKGError(f"training needs Box or Discrete actions, not {action_space}")
        if not observation_space.is_np_flattenable:
            raise RewardKGError(f"training needs observations of a fixed size, not {observation_space}")
        self.observation_space, self.action_space = observation_space, action_space
        self.is_discrete = isinstance(action_space, spaces.Discrete)
        inputs, outputs = spaces.flatdim(observation_space), spaces.flatdim(action_space)
        self.moments = RunningMoments((inputs,))
        self.actor, self.critic = _network(inputs, outputs, 0.01), _network(inputs, 1, 1.0)
        self.log_std = nn.Parameter(torch.full((outputs,), _FIRST_LOG_STD), requires_grad=not self.is_discrete)

    def flatten(self, observations: Any) -> Array:
        """A batch of observations as [environments, inputs]."""
        space = self.observation_space
        if isinstance(space, spaces.Box):
            return np.reshape(observations, (len(observations), -1))
        return np.array([spaces.flatten(space, one) for one in iterate(batch_space(space), observations)], float)

    def features(self, flat: Array) -> Tensor:
        normalised = (flat - self.moments.mean) / self.moments.deviation
        return torch.from_numpy(np.clip(normalised, -_LARGEST_FEATURE, _LARGEST_FEATURE).astype(np.float32))

    def value(self, features: Tensor) -> Tensor:
        values: Tensor = self.critic(features)
        return values.squeeze(-1)

    def choose(self, features: Tensor, explore: bool) -> Tensor:
        output: Tensor = self.actor(features)
        if self.is_discrete:
            return torch.multinomial(output.softmax(-1), 1)[:, 0] if explore else output.argmax(-1)
        return output + self.log_std.exp() * torch.randn_like(output) if explore else output

    def log_probability(self, features: Tensor, choices: Tensor) -> Tensor:
        """Up to a constant, which cancels in PPO's ratio."""
        output: Tensor = self.actor(features)
        if self.is_discrete:
            return output.log_softmax(-1).gather(-1, choices[..., None])[..., 0]
        return -0.5 * ((choices - output) / self.log_std.exp()).square().sum(-1) - self.log_std.sum()

    def to_actions(self, choices: Tensor) -> Array:
        space: Any = self.action_space
        if self.is_discrete:
            return np.asarray(choices.numpy() + space.start)
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        actions = (low + high) / 2 + choices.numpy().reshape(-1, *space.shape) * (high - low) / 2
        return np.asarray(np.clip(actions, space.low, space.high), space.dtype)

    @torch.no_grad()
    def act(self, observations: Any) -> Array:
        """The most likely action for each of a batch of observations."""
        return self.to_actions(self.choose(self.features(self.flatten(observations)), explore=False))

    def to_bytes(self) -> bytes:
        """A NumPy archive of plain arrays, which can be opened without unpickling anything."""
        arrays: dict[str, Any] = {name: values.numpy() for name, values in self.state_dict().items()}
        np.savez(archive := io.BytesIO(), mean=self.moments.mean, variance=self.moments.variance, **arrays)
        return archive.getvalue()

    def restore(self, data: bytes) -> None:
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        self.moments.mean, self.moments.variance = arrays.pop("mean"), arrays.pop("variance")
        self.load_state_dict({name: torch.from_numpy(values) for name, values in arrays.items()})
