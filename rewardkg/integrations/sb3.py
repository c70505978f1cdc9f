"""Stable-Baselines3: `wrap` each environment, and give `learn` a `RewardCallback`."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError, import_extra
from rewardkg.evaluation.evaluate import EvaluationResult, Request, Training, evaluate_and_record, result_of
from rewardkg.evaluation.held_out import HeldOut
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.simulators.policies.policy import Stated
from rewardkg.simulators.policies.sb3 import from_model
from rewardkg.simulators.policies.sb3_training import stamp, stamp_of
from rewardkg.store.store import open_store
from rewardkg.training.tally import CURVE_POINTS, Tally

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback
else:
    BaseCallback = import_extra("stable_baselines3.common.callbacks", "sb3").BaseCallback

__all__ = ["RewardCallback"]
_SMALLEST_ADVANCE = 1e-3  # of progress; telling environments in other processes costs a round trip


class RewardCallback(BaseCallback):
    """Drives the spec's schedules, logs its terms and metrics, and at the end judges the policy and records the run.

    The verdict is then in `result`, as `rewardkg.evaluate` gives it. What would keep the policy from being judged is
    raised when training starts. A fault at the end is only a warning, so that the model can still be saved.

    Args:
        spec: By default, the one that the environments were wrapped with.
        env: What to judge on, as for `rewardkg.evaluate`, if it is not the simulator that the spec names.
        episodes: How many held-out episodes to judge on. With 0 there is no verdict and no record.
        seed: Which held-out episodes.
        store: Where to record the run, unless `record` is false.
        link: The address at which an experiment tracker has this run.
        verbose: With 1, the verdict is printed.
    """

    def __init__(
        self,
        spec: api.Source | None = None,
        *,
        env: Any = None,
        episodes: int = 10,
        seed: int = 0,
        store: api.StoreLike | None = None,
        record: bool = True,
        link: str | None = None,
        verbose: int = 1,
    ) -> None:
        super().__init__(verbose)
        self._given = spec
        self._env = env
        self._episodes = episodes
        self._seed = seed
        self._store = open_store(store)
        self._record = record
        self._link = Training(link=link).link
        self.result: EvaluationResult | None = None

    def _on_training_start(self) -> None:
        self._reward = self._paying_reward()
        spec = self._reward.spec
        gamma = getattr(self.model, "gamma", spec.return_.discount)
        if gamma != spec.return_.discount:
            differs = f"the model's gamma is {gamma:g}, but the spec's is {spec.return_.discount:g}, with which"
            advice = "pass gamma=spec.return_.discount"
            if any(term.potential for _, _, term in spec.terms()):
                raise RewardKGError(f"{differs} its potentials are paid, so they would change what is best; {advice}")
            warnings.warn(f"{differs} its checks were made; {advice}", stacklevel=1)
        if self._episodes:
            self._request = Request(self.model, self._env, self._episodes, self._seed)
            HeldOut(self._reward, self._episodes, env=self._env).try_out(from_model(self.model, Stated()))
            if self._record:
                self._store.files.make_local()
                self._store.keep_version(spec)
        self.training_env.env_method("measure_metrics")

        self._stamp = stamp_of(spec, self.training_env)
        self.result = None
        self._total = self.locals["total_timesteps"]
        self._progress = -math.inf
        self._tally = Tally(spec, self.training_env.num_envs)
        self._steps: list[tuple[Any, Any, dict[str, Any]]] = []  # since the figures were last logged
        self._unplotted: list[dict[str, float]] = []
        self._curve: list[dict[str, float]] = []
        self._started = datetime.now(UTC)
        self._clock = time.monotonic()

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
        progress = min(self.model.num_timesteps / self._total, 1.0)
        if progress - self._progress >= _SMALLEST_ADVANCE:
            self.training_env.env_method("set_wrapper_attr", "progress", progress)
            self._progress = progress

    def _on_step(self) -> bool:
        stamp(self.model, self._stamp)
        normaliser = self.model.get_vec_normalize_env()
        rewards = normaliser.get_original_reward() if normaliser else self.locals["rewards"]
        self._steps.append(
            (np.array(rewards, float), np.array(self.locals["dones"]), self._batched(self.locals["infos"]))
        )
        return True

    def _batched(self, infos: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """An episode that was under way before training started has no metrics."""
        spec = self._reward.spec
        sections = {
            "reward_terms": [name for _, name, _ in spec.terms()],
            "reward_violations": spec.constraints,
            "reward_metrics": spec.objective.metrics,
        }
        return {
            section: {name: np.array([info.get(section, {}).get(name, np.nan) for info in infos]) for name in names}
            for section, names in sections.items()
        }

    def _on_rollout_end(self) -> None:
        if not self._steps:
            return
        rewards, ended, infos = zip(*self._steps, strict=True)
        self._steps = []
        figures = self._tally.add(np.array(rewards), np.array(ended), infos)
        figures = {name: value for name, value in figures.items() if math.isfinite(value)}
        for name, value in figures.items():
            if name.startswith("episode/"):
                self.logger.record(name, value)
            else:
                self.logger.record_mean(name, value)  # an off-policy algorithm has many rollouts between its logs
        self._unplotted.append(figures)
        if self.model.num_timesteps - (self._curve[-1]["steps"] if self._curve else 0) >= self._total / CURVE_POINTS:
            self._add_point()

    def _add_point(self) -> None:
        rows = self._unplotted
        point = {name: float(np.mean([row[name] for row in rows if name in row])) for name in rows[-1]}
        self._curve.append({"steps": self.model.num_timesteps, **point})
        self._unplotted = []

    def _on_training_end(self) -> None:
        stamp(self.model, self._stamp)
        self._on_rollout_end()
        if self._unplotted:
            self._add_point()
        if not self._episodes:
            return
        seconds = time.monotonic() - self._clock
        training = Training(link=self._link, started=self._started, seconds=seconds, curve=self._curve)
        try:
            run = evaluate_and_record(self._reward, self._request, training, self._store, self._record)
        except RewardKGError as fault:
            warnings.warn(f"the policy got no verdict: {fault}", stacklevel=1)
            return
        self.result = result_of(run, self._record)
        for name, estimate in self.result.metrics.items():
            self.logger.record(f"held_out/{name}", estimate.mean)
        self.logger.dump(self.model.num_timesteps)
        if self.verbose:
            print(f"{self._reward.spec.name}: {self.result}")
