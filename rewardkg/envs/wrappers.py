"""`wrap`: pay an environment by a spec."""

from __future__ import annotations

import copy
import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, overload

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError
from rewardkg.compiler.backend import BackendName
from rewardkg.compiler.schedules import FollowsSchedules
from rewardkg.envs.compatibility import fit
from rewardkg.envs.goals import GoalReward
from rewardkg.envs.signals import Roots, SignalReader
from rewardkg.envs.stacks import outer_recorder
from rewardkg.envs.taps import TapReader, tap_of, tapped
from rewardkg.envs.vector_wrapper import VectorRewardWrapper, Watcher, reported
from rewardkg.expr.nodes import Array
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.origins import LOGGED_SIGNALS, ORIGINAL_REWARD, logged_name
from rewardkg.spec.overrides import as_settings
from rewardkg.spec.user_code import allow_imports_beside

Info = dict[str, Any]
REPORTED_STEP = "reward_step"


class ReportedStep(NamedTuple):
    """What a monitor needs of one step. Nothing changes it afterwards."""

    columns: Array
    signals: dict[str, Array]

    def __deepcopy__(self, memo: Any) -> ReportedStep:
        return self  # Stable-Baselines3 copies every info, which would cost more than all of the watching


class RewardWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs, FollowsSchedules):
    """A single environment, paid by a spec."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        source: api.Source | Mapping[str, Any],
        backend: BackendName = "numpy",
        metrics: bool = False,
        total_steps: int | None = None,
        progress: float | None = None,
    ) -> None:
        if isinstance(source, Mapping):  # as `gymnasium.make` gives it back from `env.spec`
            source = RewardSpec.model_validate(source)
        self.compiled = api.compile(source, backend, metrics=metrics)
        self._follow(self.compiled.is_scheduled, total_steps, progress)
        self._steps = 0
        spec = self.compiled.spec
        as_json = json.loads(spec.model_dump_json(exclude_defaults=True))
        RecordConstructorArgs.__init__(
            self, source=as_json, backend=backend, metrics=metrics, total_steps=total_steps, progress=progress
        )

        recorder = outer_recorder(env)
        self.simulator: gymnasium.Env[Any, Any] = recorder.env if recorder else env
        fit(self.simulator, self.compiled, is_for_a_trainer=True)
        self._given_spec = env.spec
        self._inner = self.simulator
        if spec.environment.wrappers:
            allow_imports_beside(spec)
            self._inner = tapped(self.simulator, spec.environment)
        self._has_metrics = metrics
        self._live_weights: dict[str, float] | None = None  # None unless steps are to be reported
        self._reports: set[str] | None = None  # the live weights that it was compiled with for that
        self._at_reset: Roots | None = None  # until the episode's first step
        self._listen()
        if recorder:
            recorder.env = _BeneathRecorder(self._inner, self)
        self._is_recorded = recorder is not None
        super().__init__(env if recorder else self._inner)

    def _listen(self) -> None:
        declared = self.compiled.spec.environment
        tap = tap_of(self._inner) if declared.wrappers else None
        self._reader: SignalReader | TapReader
        if tap:
            self._reader = TapReader([tap], self.compiled)
        else:
            self._reader = SignalReader(self.simulator, declared, self.compiled.signals)
        # What a recording of observations, actions and infos would otherwise lack.
        hidden_roots = ("env", "obs", "action") if tap else ("env",)
        self._logged = {
            name: logged_name(declared.signals[name].from_ or "action")
            for name in self.compiled.signals
            if self._reader.origins[name].root in hidden_roots
        }

    @property
    def reward_spec(self) -> RewardSpec:
        return self.compiled.spec

    def report_steps(self, weights: Mapping[str, float]) -> None:
        """Put each step into `info` for a monitor that may be in another process, and pay these live weights.

        The first call takes effect in this episode if it has had no step yet, and else in the next.
        """
        self._live_weights = as_settings(weights)
        if self._reports == self._live_weights.keys():
            self.compiled.set(self._live_weights)
        elif self._at_reset is not None:
            self._begin_episode(self._at_reset)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The spec's own `wrappers` are not listed, since making this wrapper again adds them."""
        if self._given_spec is None:
            return None
        own = WrapperSpec(self.class_name(), f"{__name__}:RewardWrapper", copy.deepcopy(self._saved_kwargs))
        return dataclasses.replace(self._given_spec, additional_wrappers=(*self._given_spec.additional_wrappers, own))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        return self.env.reset(seed=seed, options=options) if self._is_recorded else self._start(seed, options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        return self.env.step(action) if self._is_recorded else self._pay(action)

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        """The spec's reward for one pair of goals or for a batch, as hindsight relabelling asks for it.

        Raises RewardError if the reward reads anything but the goals.
        """
        achieved, desired = np.asarray(achieved_goal), np.asarray(desired_goal)
        relabel = self._goal_reward
        goal_shape = self.simulator.observation_space["achieved_goal"].shape  # type: ignore[index]
        batch_shape = achieved.shape[: achieved.ndim - len(goal_shape)]

        def own_reward() -> Any:
            return self.simulator.get_wrapper_attr("compute_reward")(achieved_goal, desired_goal, info)

        goals = achieved.reshape(-1, *goal_shape), desired.reshape(-1, *goal_shape)
        return relabel(*goals, own_reward, self._progress_after(self._steps)).reshape(batch_shape)[()]

    @functools.cached_property
    def _goal_reward(self) -> GoalReward:
        return GoalReward(self.compiled.spec)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_goal_reward"}

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> tuple[Any, Info]:
        obs, info = self._inner.reset(seed=seed, options=options)
        signals = self._begin_episode({"obs": obs, "info": info})
        # A recorder such as Minari's needs every info of an episode to have the same keys.
        blank = {
            section: dict.fromkeys(names, False if section in ("reward_violations", "reward_measured") else 0.0)
            for section, names in self._sections().items()
            if names
        }
        return obs, info | blank | self._for_recordings(signals, 0.0)

    def _begin_episode(self, roots: Roots) -> dict[str, Array]:
        if self._live_weights is not None and self._reports != self._live_weights.keys():
            reward = api.checked(self.compiled.spec, may_be_stale=True)
            self.compiled = api.compile(reward, self._saved_kwargs["backend"], metrics=True, live=self._live_weights)
            self.compiled.set(self._live_weights)
            self._reports = set(self._live_weights)
            self._listen()
        self._at_reset = roots
        signals = self._reader.read(self.compiled.reset_signals, roots)
        self.compiled.reset(signals)
        return signals

    def _pay(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        progress = self._progress_after(self._steps)
        self._steps += 1
        self._at_reset = None
        asked = copy.deepcopy(action)  # the environment may clip it in place
        obs, reward, terminated, truncated, info = self._inner.step(action)
        roots = {"obs": obs, "info": info, "action": asked, "reward": reward}
        signals = self._reader.read(self.compiled.signals, roots)
        out = self.compiled.step(signals, [terminated], [truncated], progress)
        parts = {
            key: {name: values.item() for name, values in group.items()}
            for key, group in reported(out).items()
            if self._has_metrics or key not in ("reward_metrics", "reward_measured")  # else they are only a monitor's
        }
        info = info | parts | self._for_recordings(signals, reward)
        if self._reports is not None:
            info[REPORTED_STEP] = ReportedStep(np.concatenate(out.columns(), dtype=float), signals)
        return obs, out.total.item(), out.terminated.item(), out.truncated.item(), info

    def _sections(self) -> dict[str, list[str]]:
        spec = self.compiled.spec
        return {
            "reward_terms": [name for _, name, _ in spec.terms()],
            "reward_groups": [term.group for _, _, term in spec.terms() if term.group],
            "reward_violations": list(spec.constraints),
            "reward_metrics": list(spec.objective.metrics) if self._has_metrics else [],
            "reward_measured": [name for name, one in spec.objective.metrics.items() if one.when and self._has_metrics],
        }

    def _for_recordings(self, signals: Mapping[str, Array], original_reward: Any) -> Info:
        declared = self.compiled.spec.environment.signals
        logged = {
            key: signals[name][0] if name in signals else np.zeros(declared[name].shape)
            for name, key in self._logged.items()
        }
        return {ORIGINAL_REWARD: original_reward} | ({LOGGED_SIGNALS: logged} if logged else {})


class _BeneathRecorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Pays the reward inside a Monitor that was there before `wrap`, as `make_vec_env` puts it."""

    def __init__(self, env: gymnasium.Env[Any, Any], owner: RewardWrapper) -> None:
        super().__init__(env)
        self._owner = owner

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self._owner.simulator.spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        return self._owner._start(seed, options)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        return self._owner._pay(action)


@overload
def wrap(
    env: VectorEnv[Any, Any, Any],
    spec: api.Source,
    backend: BackendName = ...,
    *,
    metrics: bool = ...,
    overrides: Mapping[str, Any] | None = ...,
    total_steps: int | None = ...,
    progress: float | None = ...,
    monitor: Watcher | None = ...,
) -> VectorRewardWrapper: ...
@overload
def wrap(
    env: gymnasium.Env[Any, Any],
    spec: api.Source,
    backend: BackendName = ...,
    *,
    metrics: bool = ...,
    overrides: Mapping[str, Any] | None = ...,
    total_steps: int | None = ...,
    progress: float | None = ...,
) -> RewardWrapper: ...
def wrap(
    env: Any,
    spec: api.Source,
    backend: BackendName = "numpy",
    *,
    metrics: bool = False,
    overrides: Mapping[str, Any] | None = None,
    total_steps: int | None = None,
    progress: float | None = None,
    monitor: Watcher | None = None,
) -> Any:
    """The environment with the spec's reward, endings, time limit and `wrappers`.

    Args:
        env: A Gymnasium `Env` or `VectorEnv`.
        spec: Anything that `check` takes.
        backend: As for `compile`.
        metrics: Also put the objective's metrics in each step's `info`, as `reward_metrics`; and as
            `reward_measured`, whether each `when` holds.
        overrides: New values of weights and parameters, by name.
        total_steps: How many steps this environment, or this whole batch, will be trained for. Schedules follow them.
        progress: Instead, where schedules stand, from 0 to 1, until the wrapper's `progress` is set.
        monitor: For a `VectorEnv`: a `TrainingMonitor`, which is then given each step, and whose weights are paid.

    Returns:
        A wrapper whose `info` gains `original_reward` and `reward_terms`, and `reward_groups` and `reward_violations`
        if the spec has groups and constraints.

    Raises:
        InvalidReward: If the reward has errors.
        RewardKGError: If a signal or `dt` does not fit the environment, or an inner wrapper may change what is read.
            On the first step, if the reward has a schedule and nothing has said how far training has come.
    """
    if backend in ("torch", "jax"):
        raise RewardKGError("Gymnasium speaks NumPy: wrap with `numpy` or `numba`, or call `compile` yourself")
    if isinstance(env, VectorEnv):
        reward = api.checked(spec, overrides=overrides)
        return VectorRewardWrapper(
            env, reward, backend, metrics, total_steps, progress, is_for_a_trainer=True, monitor=monitor
        )
    if monitor:
        raise RewardKGError("a monitor watches a whole batch; `wrap` the VectorEnv, or use RewardCallback")
    if isinstance(env, gymnasium.Env):
        return RewardWrapper(env, api.checked(spec, overrides=overrides), backend, metrics, total_steps, progress)
    raise RewardKGError(f"`wrap` takes a Gymnasium Env or VectorEnv, not {type(env).__name__}")
