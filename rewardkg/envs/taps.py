"""A spec's `wrappers`. They change what the policy sees, so the signals are read beneath them, by a tap."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.compiler.reward import CompiledReward
from rewardkg.compiler.state import SignalNames
from rewardkg.envs.signals import Roots, SignalReader
from rewardkg.envs.stacks import layers
from rewardkg.expr.nodes import Array
from rewardkg.spec.environment import Environment, Wrapper
from rewardkg.spec.user_code import imported


class Tap(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps the signals of the simulator's latest step or reset."""

    def __init__(self, simulator: gymnasium.Env[Any, Any]) -> None:
        super().__init__(simulator)
        self.reader: SignalReader | None = None
        self.values: dict[str, Array] = {}
        self.step_values: dict[str, Array] = {}  # which outlast a reset within the same step
        self.reward = 0.0
        self.unread_steps = 0
        self._on_step: Sequence[str] = ()
        self._on_reset: Sequence[str] = ()
        self._at_reset: Roots | None = None  # until the episode's first step

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.env.spec

    def listen(self, reward: CompiledReward | SignalNames) -> SignalReader:
        self.reader = SignalReader(self.env, reward.spec.environment, reward.signals)
        self._on_step = reward.signals
        self._on_reset = reward.reset_signals
        declared = reward.spec.environment.signals
        self.step_values = {name: np.zeros((1, *declared[name].shape)) for name in reward.signals}
        if self._at_reset is not None:
            self._keep(self._on_reset, self._at_reset)
        return self.reader

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._at_reset = {"obs": copy.copy(obs), "info": info}  # a wrapper may change a dictionary in place
        self._keep(self._on_reset, self._at_reset)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        asked = copy.deepcopy(action)  # the simulator may clip it in place
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._keep(self._on_step, {"obs": obs, "info": info, "action": asked, "reward": reward})
        self.step_values, self.reward, self._at_reset = self.values, float(reward), None
        self.unread_steps += 1
        return obs, reward, terminated, truncated, info

    def _keep(self, names: Sequence[str], roots: Roots) -> None:
        if self.reader:
            self.values = self.reader.read(names, roots)


class TapReader:
    """Gives what a SignalReader would, from one tap for each environment."""

    def __init__(self, taps: Sequence[Tap], reward: CompiledReward | SignalNames) -> None:
        self._taps = taps
        for tap in taps:
            self.origins = tap.listen(reward).origins

    def read(self, names: Iterable[str], roots: Roots, active: Array | None = None) -> dict[str, Array]:
        is_step = "action" in roots
        for row, tap in enumerate(self._taps):
            if active is None or active[row]:
                if is_step and tap.unread_steps != 1:
                    raise RewardError(
                        f"one step of the policy was {tap.unread_steps} steps of the simulator, so a wrapper skips or "
                        "repeats steps; the reward is paid once a step, so make that wrapper part of the simulator, "
                        "as rewardkg.as_simulator(env) does"
                    )
                tap.unread_steps = 0
        values = [tap.step_values if is_step else tap.values for tap in self._taps]
        return {name: np.concatenate([one[name] for one in values]) for name in names}


def tap_of(env: gymnasium.Env[Any, Any]) -> Tap | None:
    return next((layer for layer in layers(env) if isinstance(layer, Tap)), None)


def tapped(simulator: gymnasium.Env[Any, Any], declared: Environment) -> gymnasium.Env[Any, Any]:
    """The simulator inside a tap, inside the spec's wrappers."""
    env: gymnasium.Env[Any, Any] = Tap(simulator)
    for wrapper in declared.wrappers:
        env = _applied(wrapper, env, simulator)
    return env


def _applied(
    wrapper: Wrapper, env: gymnasium.Env[Any, Any], simulator: gymnasium.Env[Any, Any]
) -> gymnasium.Env[Any, Any]:
    kind = imported(wrapper.class_)
    if not (isinstance(kind, type) and issubclass(kind, gymnasium.Wrapper)):
        raise RewardKGError(f"`{wrapper.class_}`, in the spec's `wrappers`, is not a subclass of gymnasium.Wrapper")
    if any(type(layer) is kind for layer in layers(simulator)):
        raise RewardKGError(
            f"the environment already has {kind.__name__}, which the spec's `wrappers` add; give the simulator alone"
        )
    try:
        return kind(env, **copy.deepcopy(dict(wrapper.options)))
    except (AssertionError, AttributeError, TypeError, ValueError, KeyError, NotImplementedError) as fault:
        cause = str(fault) or type(fault).__name__
        raise RewardKGError(f"cannot apply `{wrapper.class_}`, in the spec's `wrappers`: {cause}") from fault
