"""A spec's reward on a VectorEnv, in each of Gymnasium's three autoreset modes.

A spec can end an episode that the simulator would go on with. That environment is then reset by mask, at the
moment when the mode says that a reset happens.
"""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from rewardkg.checking import api
from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.compiler.backend import BackendName
from rewardkg.compiler.results import RewardOutput
from rewardkg.compiler.reward import refuse_non_finite
from rewardkg.compiler.schedules import FollowsSchedules
from rewardkg.envs.compatibility import fit
from rewardkg.envs.infos import Info, final_roots, merged, with_masks
from rewardkg.envs.signals import SignalReader, refuse_lost_attributes
from rewardkg.envs.stacks import autoreset_mode
from rewardkg.envs.taps import TapReader, tap_of
from rewardkg.expr.nodes import Array
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.origins import ORIGINAL_REWARD
from rewardkg.spec.overrides import as_settings

_any = np.count_nonzero  # a third of the cost of `.any()`, on a path that every step takes


def reported(out: RewardOutput) -> dict[str, dict[str, Any]]:
    sections = {
        "reward_terms": out.terms,
        "reward_groups": out.groups,
        "reward_violations": out.violations,
        "reward_metrics": out.metrics,
        "reward_measured": out.measured,
    }
    return {key: section for key, section in sections.items() if section}


def _blanked(values: Any, mask: Array) -> Any:
    if isinstance(values, dict):
        return {name: _blanked(one, mask) for name, one in values.items()}
    return np.where(mask, np.zeros_like(values), values)


class Watcher(Protocol):
    """What a wrapper needs of a `TrainingMonitor`."""

    spec: RewardSpec
    weights: dict[str, float]
    progress: float | None

    def update(
        self, out: RewardOutput, actions: Any, signals: Mapping[str, Any] | None, idle: Array | None
    ) -> None: ...
    def start_episodes(self, are_fresh: bool) -> None: ...


class VectorRewardWrapper(VectorWrapper, FollowsSchedules):
    """A batch of environments, paid by a spec."""

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        source: api.Source,
        backend: BackendName = "numpy",
        metrics: bool = False,
        total_steps: int | None = None,
        progress: float | None = 1.0,
        is_for_a_trainer: bool = False,
        monitor: Watcher | None = None,
    ) -> None:
        super().__init__(env)
        self._monitor = monitor
        self._weights: dict[str, float] | None = None  # the monitor's, as they were last set
        live = as_settings(monitor.weights) if monitor else {}
        # The guard is applied here instead, to real transitions only.
        self.compiled = api.compile(source, backend, guard=False, metrics=metrics or bool(monitor), live=live)
        if monitor and meaning_of(monitor.spec) != meaning_of(self.compiled.spec):
            raise RewardKGError(
                "the monitor was made for another reward, or other overrides, than the one that is paid"
            )
        fit(env, self.compiled, is_for_a_trainer)
        self._mode = autoreset_mode(env)
        self._has_idle_steps = self._mode is AutoresetMode.NEXT_STEP
        self._reader = self._reader_for(env)
        if self._mode is AutoresetMode.SAME_STEP:
            refuse_lost_attributes(self._reader, self.compiled.signals)
        self._follow(self.compiled.is_scheduled, total_steps, progress)
        self._steps = 0
        self._nobody = np.zeros(env.num_envs, bool)
        self._ended = self._ended_by_simulator = self._nobody

    def _reader_for(self, env: VectorEnv[Any, Any, Any]) -> SignalReader | TapReader:
        declared = self.compiled.spec.environment
        taps = [tap for one in getattr(env.unwrapped, "envs", ()) if (tap := tap_of(one))]
        if taps and self._mode is AutoresetMode.DISABLED:
            return TapReader(taps, self.compiled)
        if declared.wrappers:
            raise RewardKGError(
                "the spec's `wrappers` go around single environments; `wrap` each one, and batch them afterwards"
            )
        return SignalReader(env, declared, self.compiled.signals)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        mask = (options or {}).get("reset_mask", ~self._nobody)
        obs, info = self.env.reset(seed=seed, options=options and dict(options))
        self._restart(obs, info, mask)
        if self._monitor and "reset_mask" not in (options or {}):
            self._monitor.start_episodes(are_fresh=True)
        self._ended, self._ended_by_simulator = self._ended & ~mask, self._ended_by_simulator & ~mask
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        progress = self._progress_after(self._steps)
        self._steps += self.num_envs
        asked = actions.copy() if type(actions) is np.ndarray else copy.deepcopy(actions)  # it may clip them in place
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        roots = {"obs": obs, "info": info, "action": asked, "reward": rewards}
        # Under next-step autoreset, the step after an end is a reset and no transition.
        idle = self._ended if self._has_idle_steps else self._nobody
        stopped = np.logical_or(terminated, truncated) & ~idle
        same_step = self._mode is AutoresetMode.SAME_STEP
        signals = self._signals(final_roots(self, roots, stopped) if same_step and stopped.any() else roots, ~idle)
        if self._monitor and self._monitor.weights is not self._weights:
            self._weights = self._monitor.weights
            self.compiled.set(as_settings(self._weights))
        out = self.compiled.step(signals, terminated, truncated, progress)
        if _any(idle):
            out = RewardOutput(*(_blanked(getattr(out, part.name), idle) for part in dataclasses.fields(out)))
        if not math.isfinite(np.vdot(out.base, out.shaping)):  # or merely huge, which is then let through
            refuse_non_finite(out.terms)

        ended = out.terminated | out.truncated
        restarted = ended if same_step else idle
        if _any(restarted):
            if (forced := restarted & ~(stopped if same_step else self._ended_by_simulator)).any():
                self._refuse_stale_reset(forced & np.logical_or(terminated, truncated))
                obs, info = self._force_reset(obs, info, forced, keep_final=same_step)
            self._restart(obs, info, restarted)
        self._ended, self._ended_by_simulator = ended, stopped
        if self._monitor:
            self._monitor.progress = progress
            is_array = isinstance(asked, np.ndarray)
            self._monitor.update(out, asked if is_array else None, signals, idle if self._has_idle_steps else None)
        added = {**reported(out), ORIGINAL_REWARD: rewards}
        return obs, out.total, out.terminated, out.truncated, info | with_masks(added, ~idle)

    def _restart(self, obs: Any, info: Info, mask: Array) -> None:
        self.compiled.reset(self._reader.read(self.compiled.reset_signals, {"obs": obs, "info": info}, mask), mask)

    def _signals(self, roots: dict[str, Any], active: Array) -> dict[str, Array]:
        if _any(active):
            return self._reader.read(self.compiled.signals, roots, active)
        declared = self.compiled.spec.environment.signals
        return {name: np.zeros((self.num_envs, *declared[name].shape)) for name in self.compiled.signals}

    def _each(self, obs: Any) -> list[Any]:
        return list(iterate(self.observation_space, obs))

    def _refuse_stale_reset(self, ended_too: Array) -> None:
        """Without shared memory, Gymnasium's worker would reset once more on the next step, and we would score that."""
        if ended_too.any() and not getattr(self.env.unwrapped, "shared_memory", True):
            raise RewardError(
                "the spec ended an episode one step before the simulator did, which an AsyncVectorEnv can follow "
                "only with shared_memory=True, or in another autoreset mode"
            )

    def _force_reset(self, obs: Any, info: Info, mask: Array, keep_final: bool) -> tuple[Any, Info]:
        before = copy.deepcopy(self._each(obs))
        obs, fresh = self.env.reset(options={"reset_mask": mask.copy()})
        if not all(
            reset or data_equivalence(old, new) for reset, old, new in zip(mask, before, self._each(obs), strict=True)
        ):
            raise RewardError(
                f"the spec ended an episode before the simulator did, but {type(self.env.unwrapped).__name__} cannot "
                'reset some environments alone; make it with vectorization_mode="sync" or "async"'
            )
        if keep_final:
            finals = np.full(self.num_envs, None)
            for i in np.flatnonzero(mask):
                finals[i] = before[i]
            last = {key: value for key, value in info.items() if not key.lstrip("_").startswith("final_")}
            fresh = fresh | with_masks({"final_obs": finals, "final_info": last}, mask)
        return obs, merged(info, fresh, mask)
