"""`train`: a policy on a reward in a way that can be stopped and resumed, and record the run."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rewardkg.checking import api
from rewardkg.common.findings import Interrupted, RewardError, RewardKGError, StoreError
from rewardkg.evaluation.evaluate import EPISODES, EvaluationResult, result_of
from rewardkg.evaluation.held_out import OnPlayerStep
from rewardkg.store.runs import add_run
from rewardkg.store.store import Store, open_store
from rewardkg.training.ppo.checkpoints import Checkpoints
from rewardkg.training.ppo.job import Job, Progress
from rewardkg.training.ppo.jobs import audited, plan
from rewardkg.training.ppo.policy import restore
from rewardkg.training.ppo.session import Session
from rewardkg.training.settings import STEPS, Settings, flag
from rewardkg.training.tensorboard import OnFigures, tensorboard
from rewardkg.verdicts.confidence import why_missed
from rewardkg.verdicts.records import Run
from rewardkg.versions.lineage import probes_on

_CHECKPOINT_SECONDS = 3.0


@dataclasses.dataclass(frozen=True)
class Start:
    job: Job
    progress: Progress = dataclasses.field(default_factory=Progress)
    archive: bytes | None = None  # a checkpoint's


def train(
    spec: api.Source,
    steps: int | None = None,
    seed: int | None = None,
    store: api.StoreLike | None = None,
    *,
    episodes: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    resume: bool = False,
    steer: bool = False,
    free: Sequence[str] = (),
    stop_on_alarm: bool = False,
    **settings: float,
) -> EvaluationResult:
    """Train the built-in PPO on a reward, judge the policy on held-out episodes, and record the run.

    Args:
        spec: Anything that `check` takes, with a `gymnasium` simulator.
        steps: Rounded up to whole rollouts. By default 400,000.
        seed: The same seed gives the same result. By default 0.
        store: Where to record the run. `load_policy(result.run)` gives its policy.
        episodes: How many to judge on. By default 10.
        overrides: New values of weights and parameters, by name.
        resume: Go on with this reward's unfinished run.
        steer: Move the weights where a target stalls, within twice the `steps`. `result.steered` has them.
        free: The terms that steering may move; by default, all that are not `fixed`.
        stop_on_alarm: End the training at the first alarm, and judge the policy as it then is.
        settings: Of PPO, named as the command's flags are, as in `environments=16`.

    Raises:
        RewardKGError: If the spec cannot be trained on, or training is stopped. What was saved can be resumed.
    """
    kept = open_store(store)
    reward = api.checked(spec, kept, overrides)
    changed = [f"{name}={value}" for name, value in (overrides or {}).items()]
    start = start_of(reward, kept, steps, seed, episodes, changed, settings, resume)
    run = train_and_record(watched(start, steer, free, stop_on_alarm), kept)
    return result_of(run, True, why_missed(run, probes_on(kept, reward.spec)))


def start_of(
    source: api.Source,
    store: Store,
    steps: int | None,
    seed: int | None,
    episodes: int | None,
    overrides: Sequence[str],
    settings: Mapping[str, float],
    resume: bool,
) -> Start:
    """What is None takes its default, or on resuming is taken from the checkpoint."""
    reward = api.checked(source)
    if not resume:
        steps, episodes = STEPS if steps is None else steps, EPISODES if episodes is None else episodes
        return Start(plan(reward, store, steps, seed or 0, episodes, overrides, Settings.chosen(**settings)))
    saved, archive = Checkpoints(store, reward.spec).furthest(steps, seed)
    for name, value in settings.items():
        if value != (before := getattr(saved.settings, name, value)):
            raise RewardKGError(f"run {saved} was started with {flag(name)} {before:g}, and must go on with that")
    job = plan(reward, store, saved.steps, saved.seed, episodes or saved.episodes, overrides, saved.settings)
    if saved.code and job.code and saved.code != job.code.hash:
        raise RewardKGError(
            f"the simulator's code has changed since the unfinished run {saved}; undo the edit, or start afresh "
            "without `--resume`"
        )
    saved.progress.resumed_at.append(saved.progress.done)
    return Start(dataclasses.replace(job, steer=saved.steer, free=saved.free), saved.progress, archive)


def watched(start: Start, steer: bool, free: Sequence[str], stop_on_alarm: bool) -> Start:
    """A resumed run is steered as it was."""
    job, free = start.job, (free,) if isinstance(free, str) else tuple(free)
    if not start.archive:
        job = dataclasses.replace(job, steer=steer, free=free)
    elif (steer and not job.steer) or (free and set(free) != set(job.free)):
        raise RewardKGError(f"run {start.progress.run} was started with other `--steer` or `--free`, and must go on so")
    return dataclasses.replace(start, job=dataclasses.replace(job, stop_on_alarm=stop_on_alarm))


def train_and_record(
    start: Start, store: Store, on_figures: OnFigures = lambda _: None, on_step: OnPlayerStep | None = None
) -> Run:
    """Ctrl-C or SIGTERM raises Interrupted, once the rollout in hand is done and saved.

    `on_figures` is called after each rollout, and `on_step` after each step of "training" and of the evaluation.
    """
    job, progress, checkpoints = start.job, start.progress, Checkpoints(store, start.job.spec)
    store.files.make_local()
    with contextlib.closing(Session(job, progress, store=store)) as session:
        if start.archive:
            restore(session.trainer.arrays(), start.archive)
        session.on_step = functools.partial(on_step, "training") if on_step else None
        saved_at, saved_steps = -_CHECKPOINT_SECONDS, progress.done
        try:
            plot = tensorboard(store, job, progress.run)
            with _stop_requests() as requests:
                for figures in session.rollouts():
                    is_stopping, is_due = bool(requests), time.monotonic() > saved_at + _CHECKPOINT_SECONDS
                    if is_stopping or is_due or progress.done == progress.until:
                        progress.monitor = session.monitor.state_dict()
                        checkpoints.save(job, progress, session.trainer.arrays())
                        saved_at, saved_steps = time.monotonic(), progress.done
                    plot(figures)
                    on_figures(figures | {"until": progress.until})
                    if is_stopping:
                        break
            if requests:
                raise Interrupted(f"stopped; {_how_to_resume(progress, saved_steps)}", requests[0])
            run = add_run(store, *audited(job, session, progress, on_step=on_step))
        except KeyboardInterrupt:
            raise Interrupted(f"stopped; {_how_to_resume(progress, saved_steps)}", signal.SIGINT) from None
        except (RewardError, StoreError) as fault:
            advice = f"; {_how_to_resume(progress, saved_steps)}" if saved_steps else ""
            raise type(fault)(f"{fault}{advice}") from fault
    checkpoints.file(progress.run).unlink(missing_ok=True)
    return run


def _how_to_resume(progress: Progress, saved_steps: int) -> str:
    if not saved_steps:
        return "nothing was saved yet"
    saved = f"{saved_steps:,} of {progress.until:,} steps are saved"
    return f"{saved}, and the same command with `--resume` goes on from there"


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
