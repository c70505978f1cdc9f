"""Train a policy on a reward in a way that can be stopped and resumed, and record the run."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence

from rewardkg import api
from rewardkg.audit.records import Run
from rewardkg.envs.rollouts import OnStep
from rewardkg.findings import Interrupted, RewardError, RewardKGError, StoreError
from rewardkg.ppo_settings import flag
from rewardkg.store.runs import add_run
from rewardkg.store.store import Store
from rewardkg.training.policy import restore
from rewardkg.training.ppo import Trainer
from rewardkg.workflows.checkpoints import Checkpoints
from rewardkg.workflows.jobs import Job, Progress, audited, plan, rollouts
from rewardkg.workflows.tensorboard import OnFigures, tensorboard

_CHECKPOINT_SECONDS = 3.0


@dataclasses.dataclass(frozen=True)
class Start:
    job: Job
    progress: Progress = dataclasses.field(default_factory=Progress)
    archive: bytes | None = None  # a checkpoint's


def resumption(
    source: api.Source,
    store: Store,
    steps: int | None,
    seed: int | None,
    episodes: int | None,
    overrides: Sequence[str],
    settings: Mapping[str, float] | None = None,
) -> Start:
    """What is None is taken from the checkpoint."""
    reward = api.checked(source)
    saved, archive = Checkpoints(store, reward.spec).furthest(steps, seed)
    for name, value in (settings or {}).items():
        if value != (before := getattr(saved.settings, name)):
            raise RewardKGError(f"run {saved} was started with {flag(name)} {before:g}, and must go on with that")
    job = plan(reward, store, saved.steps, saved.seed, episodes or saved.episodes, overrides, saved.settings)
    saved.progress.resumed_at.append(saved.progress.done)
    return Start(job, saved.progress, archive)


def train_and_record(
    start: Start, store: Store, on_figures: OnFigures = lambda _: None, on_step: OnStep | None = None
) -> Run:
    """Ctrl-C or SIGTERM raises Interrupted, once the rollout in hand is done and saved.

    `on_figures` is called after each rollout, and `on_step` after each step of "training" and of the evaluation.
    """
    job, progress, checkpoints = start.job, start.progress, Checkpoints(store, start.job.spec)
    store.files.make_local()
    with contextlib.closing(Trainer(job.reward, job.seed, job.settings, progress.done)) as trainer:
        if start.archive:
            restore(trainer.arrays(), start.archive)
        trainer.on_step = functools.partial(on_step, "training") if on_step else None
        saved_at, saved_steps = -_CHECKPOINT_SECONDS, progress.done
        try:
            plot = tensorboard(store, job, progress.run)
            with _stop_requests() as requests:
                for figures in rollouts(job, trainer, progress):
                    is_stopping = bool(requests)
                    if is_stopping or progress.done == job.steps or time.monotonic() > saved_at + _CHECKPOINT_SECONDS:
                        checkpoints.save(job, progress, trainer.arrays())
                        saved_at, saved_steps = time.monotonic(), progress.done
                    plot(figures)
                    on_figures(figures)
                    if is_stopping:
                        break
            if requests:
                raise Interrupted(f"stopped; {_how_to_resume(job, saved_steps)}", requests[0])
            run = add_run(store, *audited(job, trainer.policy, progress, on_step=on_step))
        except KeyboardInterrupt:
            raise Interrupted(f"stopped; {_how_to_resume(job, saved_steps)}", signal.SIGINT) from None
        except (RewardError, StoreError) as fault:
            raise type(fault)(f"{fault}; {_how_to_resume(job, saved_steps)}" if saved_steps else str(fault)) from fault
    checkpoints.file(progress.run).unlink(missing_ok=True)
    return run


def _how_to_resume(job: Job, saved_steps: int) -> str:
    if not saved_steps:
        return "nothing was saved yet"
    return f"{saved_steps:,} of {job.steps:,} steps are saved, and the same command with `--resume` goes on from there"


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """The first signal is noted here. A second one acts at once, in case the simulator hangs."""
    requests: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}

    def note(number: int, _: object) -> None:
        requests.append(number)
        signal.signal(number, before[signal.Signals(number)])

    for number in before:
        signal.signal(number, note)
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
