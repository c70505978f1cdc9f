"""One run of the built-in PPO: train, then evaluate. It touches no store, so it can be carried out on any machine."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from rewardkg.checking import api
from rewardkg.evaluation.evaluate import check_whole
from rewardkg.evaluation.held_out import MOST_EPISODES, HeldOut, OnPlayerStep
from rewardkg.evaluation.runs import FinishedRun, git_state, judged, package_versions
from rewardkg.simulators.gym.factory import make_batch
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.policies.policy import Origin, refuse_blank_normaliser
from rewardkg.simulators.policies.stored import StoredPolicy, check_spaces, to_archive
from rewardkg.simulators.rollout import Rollout
from rewardkg.source.identity import SimulatorCode
from rewardkg.spec.models import RewardSpec
from rewardkg.store.runs import new_run_id
from rewardkg.store.store import Store
from rewardkg.training.ppo.policy import Policy
from rewardkg.training.ppo.trainer import Trainer
from rewardkg.training.settings import Settings
from rewardkg.training.tally import CURVE_POINTS
from rewardkg.verdicts.records import BUILT_IN_TRAINER, StoredVersion


@dataclass(frozen=True)
class Job:
    reward: api.CheckedReward
    version: StoredVersion
    steps: int  # in whole rollouts
    seed: int
    episodes: int = 10
    overrides: tuple[str, ...] = ()
    git: tuple[str, bool] | None = None
    settings: Settings = field(default_factory=Settings)
    code: SimulatorCode | None = None  # of the simulator, as it was when the job was planned

    @property
    def spec(self) -> RewardSpec:
        return self.reward.spec


@dataclass
class Progress:
    """How far a run has come."""

    run: str = field(default_factory=new_run_id)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    done: int = 0
    seconds: float = 0.0
    resumed_at: list[int] = field(default_factory=list)
    curve: list[dict[str, float]] = field(default_factory=list)


def plan(
    source: api.Source,
    store: Store,
    steps: int,
    seed: int,
    episodes: int,
    overrides: Sequence[str] = (),
    settings: Settings | None = None,
) -> Job:
    """The version is kept first, so that a damaged store is found before the training, not after it."""
    reward = api.checked(source)
    check_whole("steps", steps, 1, 2**63 - 1)
    check_whole("seed", seed, 0, 2**32 - 1)
    check_whole("episodes", episodes, 2, MOST_EPISODES)
    settings = settings or Settings()
    # A spec that cannot run leaves no draft behind.
    with contextlib.closing(make_batch(reward.spec, 1)), open_simulator(reward, None, 1) as simulator:
        Rollout(simulator, reward.resolved)
        check_spaces(simulator.observation_space, simulator.action_space)
        refuse_blank_normaliser(simulator)
        code = simulator.setup.code
    version = store.keep_version(reward.resolved)
    return Job(
        reward, version, settings.whole_rollouts(steps), seed, episodes, tuple(overrides), git_state(), settings, code
    )


def carry_out(job: Job, threads: int = 0) -> FinishedRun:
    progress = Progress()
    with contextlib.closing(Trainer(job.reward, job.seed, job.settings, 0, threads)) as trainer:
        for _ in rollouts(job, trainer, progress):
            pass
        return audited(job, trainer.policy, progress, threads)


def rollouts(job: Job, trainer: Trainer, progress: Progress) -> Iterator[dict[str, float]]:
    """Train, and keep `progress` up to date."""
    stride = job.settings.whole_rollouts(max(job.steps // CURVE_POINTS, 1))
    origin = time.monotonic() - progress.seconds
    for figures in trainer.run(job.steps):
        figures |= trainer.diagnostics
        progress.done, progress.seconds = trainer.done, time.monotonic() - origin
        if progress.done % stride == 0 or progress.done == job.steps:
            progress.curve.append({name: value for name, value in figures.items() if math.isfinite(value)})
        yield figures


def audited(
    job: Job, policy: Policy, progress: Progress, threads: int = 0, on_step: OnPlayerStep | None = None
) -> FinishedRun:
    """The policy is judged as it is stored, so that `evaluate` on the run gives the same figures."""
    archive = to_archive(policy.arrays())
    settings = dataclasses.asdict(job.settings)
    origin = Origin(BUILT_IN_TRAINER, seed=job.seed, steps=job.steps, settings=settings, packages=package_versions())
    held_out = HeldOut(job.reward, job.episodes, threads=threads, on_step=on_step)
    observed = held_out.observe(StoredPolicy(archive, origin))
    run = dataclasses.replace(
        judged(job.reward.resolved, observed, origin),
        id=progress.run,
        version=job.version,
        started=progress.started,
        seconds=progress.seconds,
        resumed_at=tuple(progress.resumed_at),
        overrides=job.overrides,
        git=job.git,
    )
    return FinishedRun(run, {"policy": archive, "curve": json.dumps(progress.curve).encode(), **observed.attachments})
