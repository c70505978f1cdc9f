"""Stable-Baselines3: `wrap` each environment, and give `learn` a `RewardCallback`."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError, TrainingStopped, import_extra
from rewardkg.evaluation.evaluate import (
    EvaluationResult,
    Request,
    Training,
    check_whole,
    evaluate_and_record,
    result_of,
)
from rewardkg.evaluation.held_out import HeldOut, for_steering
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.simulators.policies.policy import Stated
from rewardkg.simulators.policies.sb3 import from_model
from rewardkg.simulators.policies.sb3_training import stamp, stamp_of, stamped_monitor
from rewardkg.store.store import open_store
from rewardkg.training.watching.monitor import TrainingMonitor
from rewardkg.training.watching.reported_steps import ReportedSteps
from rewardkg.verdicts.confidence import why_missed
from rewardkg.versions.lineage import probes_on

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback
else:
    BaseCallback = import_extra("stable_baselines3.common.callbacks", "sb3").BaseCallback

__all__ = ["RewardCallback"]
_FEWEST_STEPS = 16  # that are worth a block of their own
_SMALLEST_ADVANCE = 1e-3  # of progress; telling environments in other processes costs a round trip


class RewardCallback(BaseCallback):
    """Watches the training, drives the spec's schedules, and at the end judges the policy and records the run.

    The verdict is then in `result`, as `rewardkg.evaluate` gives it. What would keep the policy from being judged is
    raised when training starts. A fault at the end is only a warning, so that the model can still be saved.
    A saved model keeps the state of `monitor`, so a resumed training goes on with its alarms and its weights.

    Args:
        spec: By default, the one that the environments were wrapped with.
        every: The most steps between two looks for alarms, once every environment has ended an episode.
        total_steps: Of the whole training, if that is more than one call of `learn`. The verdict comes at its end.
        stop_on_alarm: End `learn` at the first alarm.
        steer: Move the weights where a target stalls. It needs an on-policy algorithm.
        free: The terms that steering may move; by default, all that are not `fixed`.
        env: What to judge on, as for `rewardkg.evaluate`, if it is not the simulator that the spec names.
        episodes: How many held-out episodes to judge on. With 0 there is no verdict and no record.
        seed: Which held-out episodes.
        store: Where to record the run, unless `record` is false.
        link: The address at which an experiment tracker has this run.
        verbose: With 1, the alarms and the verdict are printed.
    """

    def __init__(
        self,
        spec: api.Source | None = None,
        *,
        every: int = 50_000,
        total_steps: int | None = None,
        stop_on_alarm: bool = False,
        steer: bool = False,
        free: Sequence[str] = (),
        env: Any = None,
        episodes: int = 10,
        seed: int = 0,
        store: api.StoreLike | None = None,
        record: bool = True,
        link: str | None = None,
        verbose: int = 1,
    ) -> None:
        super().__init__(verbose)
        check_whole("every", every, 1, 2**63 - 1)
        self._given = spec
        self._every, self._total_steps = every, total_steps
        self._stop_on_alarm, self._steer, self._free = stop_on_alarm, steer, free
        self._env = env
        self._episodes = episodes
        self._seed = seed
        self._store = open_store(store)
        self._record = record
        self._link = Training(link=link).link
        self._left_off: tuple[Any, int] | None = None  # the model, and its steps, at the end of the last `learn`
        self.monitor: TrainingMonitor
        self.result: EvaluationResult | None = None

    def _on_training_start(self) -> None:
        self._reward = self._paying_reward()
        spec = self._reward.spec
        self._check_gamma()
        if self._steer:
            self._check_steering()
        if self._episodes:
            self._request = Request(self.model, self._env, self._episodes, self._seed)
            HeldOut(self._reward, self._episodes, env=self._env).try_out(from_model(self.model, Stated()))
            if self._record:
                self._store.files.make_local()
                self._store.keep_version(spec)
        total = self._total_steps or self.locals["total_timesteps"]
        if self._left_off != (self.model, self.model.num_timesteps):
            self._start_monitor(total)
        self.monitor.total_steps = total
        self._paid_weights = self.monitor.weights
        self.training_env.env_method("report_steps", self._paid_weights)
        self._stamp = stamp_of(spec, self.training_env, self.monitor.state_dict)
        self._progress = -math.inf
        self._is_stopped, self.result = False, None

    def _start_monitor(self, total: int) -> None:
        monitor = self.monitor = TrainingMonitor(
            self._reward,
            total,
            self._steer,
            free=self._free,
            stop_on_alarm=self._stop_on_alarm,
            store=self._store,
            verbose=bool(self.verbose),
        )
        if self.model.num_timesteps and (state := stamped_monitor(vars(self.model))) and monitor.fits(state):
            monitor.load_state_dict(state)
        monitor.skip_to(self.model.num_timesteps)
        monitor.start_episodes(are_fresh=not self.model.num_timesteps)
        monitor.longest_period, monitor.steers_by_itself = self._every, False
        if self._steer and (self._env is not None or self._reward.spec.environment.gymnasium):
            monitor.play = lambda: for_steering(self._reward, self._env).measure(from_model(self.model, Stated()))
        self._steps = ReportedSteps(self._reward.spec, self.training_env.num_envs)
        self._logged_at = -1
        self._started, self._clock = datetime.now(UTC), time.monotonic()

    def _check_gamma(self) -> None:
        spec = self._reward.spec
        gamma = getattr(self.model, "gamma", spec.return_.discount)
        if gamma != spec.return_.discount:
            differs = f"the model's gamma is {gamma:g}, but the spec's is {spec.return_.discount:g}, with which"
            advice = "pass gamma=spec.return_.discount"
            if any(term.potential for _, _, term in spec.terms()):
                raise RewardKGError(f"{differs} its potentials are paid, so they would change what is best; {advice}")
            warnings.warn(f"{differs} its checks were made; {advice}", stacklevel=1)

    def _check_steering(self) -> None:
        if hasattr(self.model, "replay_buffer"):
            raise RewardKGError(
                f"{type(self.model).__name__} learns from a buffer of old rewards, which steering would leave under "
                "old weights; steer an on-policy algorithm such as PPO, and train this one on the weights that it finds"
            )
        if self._env is not None and getattr(self._env, "unwrapped", None) is self.training_env.unwrapped:
            raise RewardKGError(
                "steering plays the policy during training, so `env` must not be the one that it trains in"
            )

    def _paying_reward(self) -> api.CheckedReward:
        if not self.training_env.has_attr("reward_spec"):
            raise RewardKGError(
                "the model's environments are not paid by a spec; make each with rewardkg.wrap(env, spec)"
            )
        paying = self.training_env.get_attr("reward_spec")
        reward = api.checked(
            paying[0] if self._given is None else self._given, self._store, may_be_stale=True
        )  # `wrap` has looked
        if any(meaning_of(spec).fingerprint != meaning_of(reward.spec).fingerprint for spec in paying):
            raise RewardKGError(
                f"an environment is wrapped with another reward than {reward.spec.name} {reward.spec.version}, or with "
                "other overrides; give RewardCallback no spec, and it takes the one that is paid"
            )
        return reward

    def _on_rollout_start(self) -> None:
        # Without `total_steps`, each further `learn` has a larger total, and a schedule must not go back for that.
        progress = min(self.model.num_timesteps / (self.monitor.total_steps or 1), 1.0)
        progress = self.monitor.progress = max(progress, self.monitor.progress or 0.0)
        if progress - self._progress >= _SMALLEST_ADVANCE:
            self.training_env.env_method("set_wrapper_attr", "progress", progress)
            self._progress = progress

    def _on_step(self) -> bool:
        stamp(self.model, self._stamp)
        if self._steps.add(self.locals["infos"], self.locals["dones"], self.locals["actions"]):
            self._watch()
        return not self._is_stopped

    def _watch(self) -> None:
        if block := self._steps.taken():
            self.monitor.take_in(block)
        try:
            self.monitor.act()
        except TrainingStopped:
            self._is_stopped = True

    def _on_rollout_end(self) -> None:
        if self._steer or self._logged_at < 0 or len(self._steps) >= _FEWEST_STEPS:
            self._watch()
        self.monitor.steer()
        if self.monitor.weights is not self._paid_weights:
            self._paid_weights = self.monitor.weights
            self.training_env.env_method("report_steps", self._paid_weights)
        if self.monitor.steps != self._logged_at:
            self._logged_at = self.monitor.steps
            for name, value in self.monitor.scalars().items():
                # An off-policy algorithm has many rollouts between its logs.
                is_latest = name.startswith(("episode/", "weights/"))
                (self.logger.record if is_latest else self.logger.record_mean)(name, value)

    def _on_training_end(self) -> None:
        stamp(self.model, self._stamp)
        self._watch()
        self.monitor.progress = max(
            min(self.model.num_timesteps / (self.monitor.total_steps or 1), 1.0), self._progress
        )
        self.training_env.env_method("set_wrapper_attr", "progress", self.monitor.progress)
        self._left_off = self.model, self.model.num_timesteps
        has_more = self.locals["total_timesteps"] <= self.model.num_timesteps < (self._total_steps or 0)
        if not self._episodes or (has_more and not self._is_stopped):
            return
        training = Training(link=self._link, started=self._started, seconds=time.monotonic() - self._clock)
        try:
            run = evaluate_and_record(self._reward, self._request, training, self._store, self._record)
            probes = probes_on(self._store, self._reward.spec)
        except RewardKGError as fault:
            warnings.warn(f"the policy got no verdict: {fault}", stacklevel=1)
            return
        self.result = result_of(run, self._record, why_missed(run, probes))
        for name, estimate in self.result.metrics.items():
            self.logger.record(f"held_out/{name}", estimate.mean)
        self.logger.dump(self.model.num_timesteps)
        if self.verbose:
            print(f"{self._reward.spec.name}: {self.result}")
