"""One run of the built-in PPO: train, then evaluate. It touches no store, so it can be carried out on any machine."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Sequence

from rewardkg.checking import api
from rewardkg.evaluation.evaluate import check_whole
from rewardkg.evaluation.held_out import MOST_EPISODES, HeldOut, OnPlayerStep
from rewardkg.evaluation.runs import FinishedRun, git_state, judged, package_versions
from rewardkg.simulators.gym.factory import make_batch
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.policies.policy import Origin, refuse_blank_normaliser
from rewardkg.simulators.policies.stored import StoredPolicy, check_spaces, from_archive, to_archive
from rewardkg.simulators.rollout import Rollout
from rewardkg.store.store import Store
from rewardkg.training.ppo.job import Job, Progress
from rewardkg.training.ppo.session import Session
from rewardkg.training.settings import Settings
from rewardkg.verdicts.records import BUILT_IN_TRAINER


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
    with contextlib.closing(Session(job, progress, threads)) as session:
        for _ in session.rollouts():
            pass
        return audited(job, session, progress, threads)


def audited(
    job: Job, session: Session, progress: Progress, threads: int = 0, on_step: OnPlayerStep | None = None
) -> FinishedRun:
    """The policy is judged as it is stored, so that `evaluate` on the run gives the same figures."""
    archive, watched = to_archive(session.trainer.policy.arrays()), session.monitor.record()
    if session.was_stopped:
        watched.notes = [
            *watched.notes,
            f"an alarm stopped the training after {progress.done:,} of {job.steps:,} steps",
        ]
    origin = Origin(
        BUILT_IN_TRAINER,
        seed=job.seed,
        steps=progress.done,
        settings=dataclasses.asdict(job.settings),
        packages=package_versions(),
        watched=watched,
    )
    held_out = HeldOut(job.reward, job.episodes, threads=threads, on_step=on_step)
    observed = held_out.observe(StoredPolicy(from_archive(archive), origin))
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
    return FinishedRun(run, {"policy": archive, "curve": json.dumps(watched.curve).encode(), **observed.attachments})
