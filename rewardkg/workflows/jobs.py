"""One run, from training to its verdict. It touches no store, so it can be carried out on any machine."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import platform
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from typing import NamedTuple

from rewardkg import api
from rewardkg.audit.evaluation import measure, out_of_range
from rewardkg.audit.records import Run, StoredVersion
from rewardkg.audit.verdict import judge
from rewardkg.envs.making import make_batch
from rewardkg.envs.poses import PoseRecorder
from rewardkg.envs.rollouts import HeldOut
from rewardkg.findings import RewardError
from rewardkg.replay.writing import episodes_as_log
from rewardkg.spec.models import RewardSpec
from rewardkg.store.runs import new_run_id
from rewardkg.store.store import Store
from rewardkg.training.policy import Policy, to_archive
from rewardkg.training.ppo import Settings, Trainer

_PACKAGES = ("rewardkg", "gymnasium", "mujoco", "numpy", "torch")
_CURVE_POINTS = 400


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


class Outcome(NamedTuple):
    run: Run
    attachments: dict[str, bytes]


def plan(source: api.Source, store: Store, steps: int, seed: int, episodes: int, overrides: Sequence[str] = ()) -> Job:
    """The version is kept first, so that a damaged store is found before the training, not after it."""
    reward = api.checked(source)
    # A spec that cannot run leaves no draft behind.
    with contextlib.closing(make_batch(reward.spec.environment, 1)) as env:
        Policy(env.single_observation_space, env.single_action_space)
    version = store.keep_version(reward.spec)
    return Job(reward, version, Settings().whole_rollouts(steps), seed, episodes, tuple(overrides), _git_state())


def carry_out(job: Job, threads: int = 0) -> Outcome:
    progress = Progress()
    with contextlib.closing(Trainer(job.reward, job.seed, job.settings, 0, threads)) as trainer:
        for _ in rollouts(job, trainer, progress):
            pass
        return audited(job, trainer.policy, progress, threads)


def rollouts(job: Job, trainer: Trainer, progress: Progress) -> Iterator[dict[str, float]]:
    """Train, and keep `progress` up to date."""
    stride, origin = job.settings.whole_rollouts(job.steps // _CURVE_POINTS), time.monotonic() - progress.seconds
    for figures in trainer.run(job.steps):
        progress.done, progress.seconds = trainer.done, time.monotonic() - origin
        if progress.done % stride == 0 or progress.done == job.steps:
            progress.curve.append({name: value for name, value in figures.items() if math.isfinite(value)})
        yield figures


def audited(job: Job, policy: Policy, progress: Progress, threads: int = 0) -> Outcome:
    with contextlib.closing(HeldOut(job.reward, job.episodes, threads)) as held_out:
        recorder = PoseRecorder(held_out.env)
        try:
            scored = held_out.play(policy.act, recorder)
            baselines = {name: measure(episodes) for name, episodes in held_out.baselines().items()}
        except RewardError as fault:
            raise RewardError(f"on the held-out episodes, {fault}") from fault
        poses = recorder.poses()
    trained = measure(scored)
    run = Run(
        id=progress.run,
        version=job.version,
        seed=job.seed,
        steps=job.steps,
        started=progress.started,
        ended=datetime.now(UTC),
        seconds=progress.seconds,
        verdict=judge(job.spec, trained, baselines),
        trained=trained,
        baselines=baselines,
        out_of_range=out_of_range(scored),
        resumed_at=tuple(progress.resumed_at),
        settings=dataclasses.asdict(job.settings),
        overrides=job.overrides,
        packages=package_versions(),
        git=job.git,
    )
    attachments = {
        "policy": to_archive(policy.arrays()),
        "episodes": episodes_as_log(scored.episodes, scored.rewards).encode(),
        "curve": json.dumps(progress.curve).encode(),
    }
    return Outcome(run, attachments | ({"poses": json.dumps(poses, separators=(",", ":")).encode()} if poses else {}))


def package_versions() -> dict[str, str]:
    installed = {name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **installed}


def _git_state() -> tuple[str, bool] | None:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], stderr=subprocess.DEVNULL, text=True, timeout=30).strip()

    try:
        return git("rev-parse", "HEAD"), bool(git("status", "--porcelain", "--untracked-files=no"))
    except (OSError, subprocess.SubprocessError):
        return None
