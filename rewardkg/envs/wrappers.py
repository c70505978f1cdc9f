"""`wrap`: pay an environment by a spec."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, overload

import gymnasium
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv

from rewardkg import api
from rewardkg.compiler.backend import BackendName
from rewardkg.envs.signals import SignalReader
from rewardkg.envs.vector_wrapper import VectorRewardWrapper, reported
from rewardkg.findings import RewardKGError


class RewardWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Set `progress` as training goes on, for schedules."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        source: api.Source,
        backend: BackendName = "numpy",
        metrics: bool = False,
    ) -> None:
        super().__init__(env)
        self.compiled = api.compile(source, backend, metrics=metrics)
        RecordConstructorArgs.__init__(self, source=self.compiled.spec, backend=backend, metrics=metrics)
        self._reader = SignalReader(env, self.compiled.spec.environment, self.compiled.signals)
        self.progress = 1.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.compiled.reset(self._reader.read(self.compiled.reset_signals, {"obs": obs, "info": info}))
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        asked = copy.deepcopy(action)  # the environment may clip it in place
        obs, reward, terminated, truncated, info = self.env.step(action)
        signals = self._reader.read(
            self.compiled.signals, {"obs": obs, "info": info, "action": asked, "reward": reward}
        )
        out = self.compiled.step(signals, [terminated], [truncated], self.progress)
        parts = {key: {name: values.item() for name, values in group.items()} for key, group in reported(out).items()}
        return obs, out.total.item(), out.terminated.item(), out.truncated.item(), info | parts


@overload
def wrap(
    env: VectorEnv[Any, Any, Any],
    spec: api.Source,
    backend: BackendName = ...,
    *,
    metrics: bool = ...,
    overrides: Mapping[str, Any] | None = ...,
) -> VectorRewardWrapper: ...
@overload
def wrap(
    env: gymnasium.Env[Any, Any],
    spec: api.Source,
    backend: BackendName = ...,
    *,
    metrics: bool = ...,
    overrides: Mapping[str, Any] | None = ...,
) -> RewardWrapper: ...
def wrap(
    env: Any,
    spec: api.Source,
    backend: BackendName = "numpy",
    *,
    metrics: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> Any:
    """The environment with the spec's reward, endings and time limit.

    Each step's `info` gains `reward_terms`, `reward_groups` if there are groups, `reward_violations` if there are
    constraints, and with `metrics` also `reward_metrics`. `overrides` replaces weights and parameters, by name.
    """
    if backend in ("torch", "jax"):
        raise RewardKGError("Gymnasium speaks NumPy: wrap with `numpy` or `numba`, or call `compile` yourself")
    if isinstance(env, VectorEnv):
        return VectorRewardWrapper(env, api.checked(spec, overrides=overrides), backend, metrics)
    if isinstance(env, gymnasium.Env):
        return RewardWrapper(env, api.checked(spec, overrides=overrides), backend, metrics)
    raise RewardKGError(f"`wrap` takes a Gymnasium Env or VectorEnv, not {type(env).__name__}")
