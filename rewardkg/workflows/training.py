"""Train a policy on a reward in a way that can be stopped and resumed, and record the run."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from rewardkg import api
from rewardkg.audit.records import Run
from rewardkg.findings import Interrupted, RewardError, import_extra
from rewardkg.store.runs import add_run
from rewardkg.store.store import Store
from rewardkg.training.policy import restore
from rewardkg.training.ppo import Trainer
from rewardkg.workflows.checkpoints import Checkpoints
from rewardkg.workflows.jobs import Job, Progress, audited, plan, rollouts

OnFigures = Callable[[Mapping[str, float]], None]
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
) -> Start:
    """What is None is taken from the checkpoint."""
    reward = api.checked(source)
    saved, archive = Checkpoints(store, reward.spec).furthest(steps, seed)
    job = plan(reward, store, saved.steps, saved.seed, episodes or saved.episodes, overrides)
    saved.progress.resumed_at.append(saved.progress.done)
    return Start(dataclasses.replace(job, steps=saved.steps, settings=saved.settings), saved.progress, archive)


def train_and_record(start: Start, store: Store, on_figures: OnFigures = lambda _: None) -> Run:
    """Ctrl-C or SIGTERM raises Interrupted, once the rollout in hand is done and saved."""
    job, progress, checkpoints = start.job, start.progress, Checkpoints(store, start.job.spec)
    store.files.make_local()
    with contextlib.closing(Trainer(job.reward, job.seed, job.settings, progress.done)) as trainer:
        if start.archive:
            restore(trainer.arrays(), start.archive)
        saved_at, saved_steps = -_CHECKPOINT_SECONDS, progress.done
        try:
            with _stop_requests() as requests, tensorboard(store, job, progress.run) as plot:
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
            outcome = audited(job, trainer.policy, progress)
        except KeyboardInterrupt:
            raise Interrupted(f"stopped; {_how_to_resume(job, saved_steps)}", signal.SIGINT) from None
        except RewardError as fault:
            raise RewardError(f"{fault}; {_how_to_resume(job, saved_steps)}" if saved_steps else str(fault)) from fault
    run = add_run(store, *outcome)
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


@contextlib.contextmanager
def tensorboard(store: Store, job: Job, run: str) -> Iterator[OnFigures]:
    folder = store.files.tensorboard / job.spec.name / f"{job.spec.version}-seed{job.seed}-{run}"
    writer = import_extra("tensorboard.summary", "train").Writer(str(folder))

    def plot(figures: Mapping[str, float]) -> None:
        for name in figures.keys() - {"steps"}:
            writer.add_scalar(name, figures[name], int(figures["steps"]))
        writer.flush()  # or a chart would lag by two minutes, which a kill would lose

    with contextlib.closing(writer):
        yield plot
