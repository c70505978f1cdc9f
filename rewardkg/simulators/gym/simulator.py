"""Gymnasium's environments as a `Simulator`. A policy sees through the wrappers; signals are read beneath them."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rewardkg.common.findings import RewardKGError
from rewardkg.common.patching import replaced
from rewardkg.compiler.state import SignalNames
from rewardkg.envs.clocks import time_limit
from rewardkg.envs.compatibility import fit_clocks
from rewardkg.envs.infos import final_roots
from rewardkg.envs.signals import SignalReader, refuse_lost_attributes
from rewardkg.envs.stacks import autoreset_mode, layers
from rewardkg.envs.taps import TapReader, tap_of
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.expr.nodes import Array
from rewardkg.simulators.gym.divergence import DivergenceCheck
from rewardkg.simulators.gym.factory import Batch
from rewardkg.simulators.gym.unwrapping import refuse_hidden_signals
from rewardkg.simulators.policies.stored import flattened
from rewardkg.simulators.poses import Robot
from rewardkg.simulators.protocol import Signals, Simulator
from rewardkg.simulators.setups import Setup, freeze_normalisers, noticeable, wrapper_names
from rewardkg.source.loaded import parts_of_simulator
from rewardkg.spec.origins import ORIGINAL_REWARD


class GymnasiumSimulator(Simulator):
    _is_starting = False

    def __init__(self, env: Batch, needs: SignalNames, undo: contextlib.ExitStack) -> None:
        self._env, self._base, self._needs = env, env.unwrapped, needs
        self.num_envs, self._mode = env.num_envs, autoreset_mode(env)
        self.action_space, self.observation_space = env.single_action_space, env.single_observation_space
        self._singles = list(getattr(self._base, "envs", ()))
        is_gymnasiums = isinstance(self._base, SyncVectorEnv | AsyncVectorEnv)
        self._needs_resets = is_gymnasiums and self._mode is AutoresetMode.DISABLED
        self._running = np.ones(self.num_envs, bool)
        self._own_terms = [f"reward_{name}" for _, name, _ in needs.spec.terms()]
        fit_clocks(env, needs.spec.environment, undo)
        self.max_steps = max(filter(None, map(time_limit, self._singles or [env])), default=None)
        self._divergence = DivergenceCheck(self._base)

        descriptions = self._describe_members()
        self._taps = [tap for one in self._singles if (tap := tap_of(one))]
        self._reader: SignalReader | TapReader
        if self._taps:
            self._reader = TapReader(self._taps, needs)
        else:
            if not self._singles:
                refuse_hidden_signals(descriptions, needs)
            self._reader = SignalReader(self._base, needs.spec.environment, needs.signals)
            if self._mode is AutoresetMode.SAME_STEP:
                refuse_lost_attributes(self._reader, needs.signals)

        around = self._listen(undo)
        blank = freeze_normalisers([*around, *(layer for one in self._singles for layer in layers(one))], undo)
        names = [*(wrapper_names(descriptions[0]) if descriptions else ()), *(type(one).__name__ for one in around)]
        self.setup = Setup(wrappers=tuple(name for name in noticeable(names) if name != blank), blank_normaliser=blank)
        self.makers: list[Any] = []  # the code that made it
        self._has_masks = self._any_has("action_masks")

    def code_parts(self) -> list[Any]:
        stack = layers(self._singles[0]) if self._singles else [self._base]
        return [*(part for one in stack for part in parts_of_simulator(one)), *map(type, stack), *self.makers]

    def _describe_members(self) -> list[str]:
        return list(self._base.call("__str__") if isinstance(self._base, AsyncVectorEnv) else map(str, self._singles))

    def _listen(self, undo: contextlib.ExitStack) -> list[Any]:
        """Have the batch beneath any wrappers report to `_on_reset` and `_on_step`. Gives them, innermost first."""
        *around, base = layers(self._env)
        reset, step = base.reset, base.step

        def reporting_reset(**arguments: Any) -> Any:
            return self._on_reset(*reset(**arguments))

        def reporting_step(actions: Any) -> Any:
            asked = actions.copy() if type(actions) is np.ndarray else copy.deepcopy(actions)  # it may clip in place
            return self._on_step(asked, *step(actions))

        undo.enter_context(replaced(base, "reset", reporting_reset))
        undo.enter_context(replaced(base, "step", reporting_step))
        for paying in (layer for layer in around if isinstance(layer, VectorRewardWrapper)):
            undo.enter_context(replaced(paying, "reset", paying.env.reset))
            undo.enter_context(replaced(paying, "step", paying.env.step))
        return around[::-1]

    def _on_reset(self, observations: Any, info: Any) -> tuple[Any, Any]:
        if self._is_starting:
            self._signals = self._reader.read(self._needs.reset_signals, {"obs": observations, "info": info})
        return observations, info

    def _on_step(self, actions: Any, *result: Any) -> tuple[Any, ...]:
        observations, rewards, terminated, truncated, info = result
        self._divergence.check(observations, self._running)
        roots = {"obs": observations, "info": info, "action": actions, "reward": info.get(ORIGINAL_REWARD, rewards)}
        if self._mode is AutoresetMode.SAME_STEP and (stopped := np.logical_or(terminated, truncated)).any():
            roots = final_roots(self._base, roots, stopped) if not self._taps else roots
        self._signals = self._reader.read(self._needs.signals, roots, self._running)
        self._signals |= {name: roots["info"][name] for name in self._own_terms if name in roots["info"]}
        self._rewards = np.array([tap.reward for tap in self._taps]) if self._taps else np.array(roots["reward"])
        return result

    def reset(self, seeds: Sequence[int]) -> tuple[Any, Signals]:
        self._set_running(np.ones(self.num_envs, bool))
        self._is_starting = True
        observations = self._reset(seeds)
        self._is_starting = False
        return observations, self._signals

    def step(self, actions: Any, running: Array) -> tuple[Any, Any, Any, Any, Signals]:
        self._set_running(running)
        observations, terminated, truncated = self._step(actions)
        return observations, self._rewards, terminated, truncated, self._signals

    def _reset(self, seeds: Sequence[int]) -> Any:
        try:
            return self._env.reset(seed=list(seeds))[0]  # type: ignore[arg-type]
        except (gymnasium.error.Error, TypeError, ValueError) as fault:
            if self._singles or isinstance(fault, RewardKGError):
                raise
            return self._env.reset(seed=min(seeds))[0]  # many a batch has one generator for all

    def _step(self, actions: Any) -> tuple[Any, Array, Array]:
        observations, _, terminated, truncated, _ = self._env.step(actions)
        if self._needs_resets and np.count_nonzero(ended := terminated | truncated):
            self._set_running(self._running & ~ended)
            self._base.reset(options={"reset_mask": ended})  # or it would refuse the next step
        return observations, terminated, truncated

    def _set_running(self, running: Array) -> None:
        self._running = running
        if getattr(self._base, "skips_the_rest", False):
            self._base.running = running  # type: ignore[attr-defined]

    def _any_has(self, name: str) -> bool:
        if isinstance(self._base, AsyncVectorEnv):
            return any(self._base.call("has_wrapper_attr", name))
        return self._singles[0].has_wrapper_attr(name) if self._singles else hasattr(self._base, name)

    def _call(self, name: str) -> Any:
        return self._base.call(name) if hasattr(self._base, "call") else getattr(self._base, name)()

    @property
    def has_masks(self) -> bool:
        return self._has_masks

    def action_masks(self) -> Any:
        if not self._has_masks:
            return None
        return np.reshape(self._call("action_masks"), (self.num_envs, -1)).astype(bool) | ~self._running[:, None]

    def features(self, observations: Any) -> Array:
        try:
            return flattened(self.observation_space, observations)
        except (NotImplementedError, TypeError, ValueError):  # such as text, on which there can be no feedback
            return np.zeros((self.num_envs, 0))

    def robot(self) -> Robot | None:
        members: list[Any] = [one.unwrapped for one in self._singles]
        first: Any = members[0] if members else self._base
        if not (hasattr(getattr(first, "model", None), "geom_aabb") and hasattr(first, "dt")):
            return None
        return Robot(first.model, first.dt, lambda row: members[row].data.qpos if members else first.data.qpos[row])
