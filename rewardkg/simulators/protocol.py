"""What every command needs of a simulator."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.simulators.setups import Setup

if TYPE_CHECKING:
    from rewardkg.checking.api import CheckedReward
    from rewardkg.simulators.poses import Robot
    from rewardkg.simulators.reward_checks import RewardCheck

Signals = Mapping[str, Any]  # by the spec's names, with the batch axis first


class Simulator(abc.ABC):
    """A batch of environments that `evaluate`, `probe`, `tune` and `verify` can run, given as their `env`.

    A subclass sets `num_envs` and `action_space`, and writes `reset` and `step`. Arrays may be NumPy's, torch's or
    JAX's, and may be overwritten in place. Actions arrive as NumPy arrays.

    Attributes:
        num_envs: How many environments there are.
        action_space: A Gymnasium space, of one environment.
        observation_space: The same for observations. A policy in a file needs it, and a function does not.
        max_steps: The steps after which it cuts an episode, if it does.
    """

    num_envs: int
    action_space: Any
    observation_space: Any = None
    max_steps: int | None = None
    setup = Setup()
    uses_one_core = False  # whether copies in other processes would be quicker

    @abc.abstractmethod
    def reset(self, seeds: Sequence[int]) -> tuple[Any, Signals]:
        """Start an episode in every environment, and give the observations and the signals.

        The same seeds must give the same starts.
        """

    @abc.abstractmethod
    def step(self, actions: Any, running: Array) -> tuple[Any, Any, Any, Any, Signals]:
        """Give the observations, its own rewards or None, `terminated`, `truncated` and the signals.

        The signals are of the state that the step led to, also where an episode ends. An environment that is not
        `running` is ignored until the next `reset`, so it may stand still, go on, or start again.
        """

    def action_masks(self) -> Any:
        """Give the discrete actions that each environment now allows, or None if all are always allowed."""
        return None

    @property
    def has_masks(self) -> bool:
        return type(self).action_masks is not Simulator.action_masks

    def features(self, observations: Any) -> Array:
        """Give the observations as one vector for each environment, on which the probe's controllers feed back."""
        if isinstance(observations, Mapping | tuple):
            parts = observations.values() if isinstance(observations, Mapping) else observations
            return np.hstack([self.features(part) for part in parts])
        array = to_numpy(observations)
        return array.reshape(self.num_envs, -1) if array.dtype.kind in "biuf" else np.zeros((self.num_envs, 0))

    def code_parts(self) -> list[Any]:
        """Give the classes and functions that make it what it is. A run records a hash of those that are yours."""
        return list(type(self).__mro__)

    def robot(self) -> Robot | None:
        """Give the MuJoCo model for the report to draw, if there is one."""
        return None

    @contextlib.contextmanager
    def reward_check(
        self, reward: CheckedReward, tolerance: float | None, skip: Collection[str]
    ) -> Iterator[RewardCheck]:
        """Give what `verify` compares the spec and the simulator's own reward with."""
        from rewardkg.simulators.reward_checks import TotalCheck

        yield TotalCheck(reward, tolerance, skip)

    def close(self) -> None:  # noqa: B027 (most have nothing to close)
        """Free what the simulator holds. Only one that rewardkg made is closed by it."""


def to_numpy(array: Any) -> Array:
    """Bring an array of any library, on any device, to the host."""
    if type(array) is np.ndarray:
        return array
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)
