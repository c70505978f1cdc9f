"""A Stable-Baselines3 `VecEnv` as a `Simulator`."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from rewardkg.common.patching import replaced
from rewardkg.compiler.state import SignalNames
from rewardkg.envs.infos import Info
from rewardkg.expr.nodes import Array
from rewardkg.simulators.gym.simulator import GymnasiumSimulator
from rewardkg.simulators.gym.unwrapping import tap_members
from rewardkg.simulators.setups import vec_layers


class _Facade(VectorEnv[Any, Any, Any]):
    """The spaces and the infos of the innermost VecEnv, in Gymnasium's form."""

    def __init__(self, base: Any) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.num_envs, self.envs = base.num_envs, getattr(base, "envs", [])
        self.single_observation_space, self.single_action_space = base.observation_space, base.action_space
        self.observation_space = batch_space(base.observation_space, base.num_envs)

    def batched(self, infos: Sequence[Info]) -> Info:
        batch: Info = {}
        for row, info in enumerate(infos):
            own = {key: value for key, value in info.items() if key != "terminal_observation"}
            if "terminal_observation" in info:
                own |= {"final_obs": info["terminal_observation"], "final_info": dict(own)}
            batch = self._add_info(batch, own, row)
        return batch


class VecEnvSimulator(GymnasiumSimulator):
    def __init__(self, env: Any, needs: SignalNames, undo: contextlib.ExitStack) -> None:
        self._outer, self._inner = env, env.unwrapped
        if hasattr(self._inner, "envs"):
            tap_members(self._inner, needs, undo)
        self._facade = _Facade(self._inner)
        super().__init__(self._facade, needs, undo)
        self.action_space, self.observation_space = env.action_space, env.observation_space

    def _describe_members(self) -> list[str]:
        return list(self._inner.env_method("__str__"))

    def _listen(self, undo: contextlib.ExitStack) -> list[Any]:
        inner, around = self._inner, vec_layers(self._outer)
        reset, begin, finish = inner.reset, inner.step_async, inner.step_wait

        def reporting_reset() -> Any:
            return self._on_reset(reset(), self._facade.batched(inner.reset_infos))[0]

        def noting_actions(actions: Any) -> None:
            self._asked = copy.deepcopy(actions)
            begin(actions)

        def reporting_step() -> Any:
            observations, rewards, dones, infos = result = finish()
            self._on_step(self._asked, observations, rewards, dones, dones, self._facade.batched(infos))
            return result

        for name, method in (("reset", reporting_reset), ("step_async", noting_actions), ("step_wait", reporting_step)):
            undo.enter_context(replaced(inner, name, method))
        for monitor in (layer for layer in around if type(layer).__name__ == "VecMonitor"):
            undo.enter_context(replaced(monitor, "results_writer", None))
        return around

    def _reset(self, seeds: Sequence[int]) -> Any:
        self._inner.seed(min(seeds))
        self._inner._seeds = list(seeds)  # `seed` can give only consecutive ones
        return self._outer.reset()

    def _step(self, actions: Any) -> tuple[Any, Array, Array]:
        observations, _, dones, infos = self._outer.step(actions)
        truncated = np.array([info.get("TimeLimit.truncated", False) for info in infos]) & dones
        return observations, dones & ~truncated, truncated

    def _any_has(self, name: str) -> bool:
        return bool(self._inner.has_attr(name))

    def _call(self, name: str) -> Any:
        return self._inner.env_method(name)
