"""PPO's update: the two losses, by their gradients, and Adam."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rewardkg.expr.nodes import Array
from rewardkg.training.ppo.network import Network
from rewardkg.training.ppo.policy import Policy

_FIRST_DECAY, _SECOND_DECAY, _EPSILON = 0.9, 0.999, 1e-5


def actor_gradient(
    policy: Policy, clip: float, features: Tensor, choices: Tensor, advantages: Tensor, old_log_probability: Tensor
) -> Tensor:
    """Compute the gradient of -mean(min(ratio * advantage, clamp(ratio, 1 - clip, 1 + clip) * advantage)).

    Gives the ratios.
    """
    layers = policy.actor.forward(features)
    log_probability, by_output, by_log_std = policy.distribution.log_probability(layers[-1], choices)
    ratio = log_probability.sub_(old_log_probability).exp_()
    gain = ratio * advantages
    # Where the clipped side is the smaller, the loss is flat.
    slope = gain.where(gain <= ratio.clamp(1 - clip, 1 + clip).mul_(advantages), 0).div_(-len(gain))
    policy.actor.backward(layers, by_output.mul_(slope))
    torch.sum(by_log_std.mul_(slope), 1, keepdim=True, out=policy.actor.extra_gradient)
    return ratio


def critic_gradient(critic: Network, features: Tensor, targets: Tensor) -> Tensor:
    """Compute the gradient of mean((value - target) ** 2) / 2. Gives its slope by each value."""
    layers = critic.forward(features)
    slope = layers[-1].sub_(targets).div_(len(targets))
    critic.backward(layers, slope)
    return slope


@np.errstate(all="ignore")
def diagnostics(
    ratio: Array, gain: Array, error: Array, advantages: Array, targets: Array, clip: float
) -> dict[str, float]:
    """Give an update's figures for the log. `ratio`, `gain` and `error` are of the update's last epoch."""
    return {
        "train/policy_loss": -float(np.minimum(ratio * gain, ratio.clip(1 - clip, 1 + clip) * gain).mean()),
        "train/value_loss": float((error**2).mean() / 2),
        "train/approx_kl": float((ratio - 1 - np.log(ratio)).mean()),  # Schulman's estimator, which is never negative
        "train/clip_fraction": float((np.abs(ratio - 1) > clip).mean()),
        "train/explained_variance": float(1 - advantages.var() / targets.var()),  # an advantage is target - value
    }


def minibatches(picks: Array, *columns: Array) -> Iterator[tuple[Tensor, ...]]:
    """Split arrays into minibatches.

    `picks` has a row of indices for each minibatch. The arrays have the batch first, and the tensors last.
    """
    return zip(*(torch.from_numpy(column.take(picks, 0)).movedim(1, -1).unbind() for column in columns), strict=True)


class Optimiser:
    """Adam on one network, whose gradient is clipped by itself: a large error of the critic must not slow the actor.

    torch's own takes three times as long on a vector this short. The tests hold this one to it.
    """

    def __init__(self, network: Network, max_norm: float) -> None:
        self._network, self._max_norm = network, max_norm
        self._first, self._second = torch.zeros_like(network.vector), torch.zeros_like(network.vector)
        self._steps = np.zeros((), int)

    def step(self, rate: float) -> None:
        gradient = self._network.gradient
        if (norm := math.sqrt(gradient.dot(gradient).item())) > self._max_norm:
            gradient.mul_(self._max_norm / norm)
        self._steps += 1
        self._first.lerp_(gradient, 1 - _FIRST_DECAY)
        self._second.lerp_(gradient.mul_(gradient), 1 - _SECOND_DECAY)
        first_bias, second_bias = 1 - _FIRST_DECAY ** int(self._steps), math.sqrt(1 - _SECOND_DECAY ** int(self._steps))
        spread = self._second.sqrt().add_(_EPSILON * second_bias)
        self._network.vector.addcdiv_(self._first, spread, value=-rate * second_bias / first_bias)

    def arrays(self) -> dict[str, Array]:
        parts = {"vector": self._network.vector, "first": self._first, "second": self._second}
        return {name: part.numpy() for name, part in parts.items()} | {"steps": self._steps}
