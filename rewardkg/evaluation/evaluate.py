"""`evaluate`: a verdict on any policy, or on a log of one, and its record."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError
from rewardkg.evaluation.checkpoints import observe_folder
from rewardkg.evaluation.held_out import MOST_EPISODES, HeldOut
from rewardkg.evaluation.logs import observe_logs, origin_of_log
from rewardkg.evaluation.runs import Observed, git_state, judged, packages_in_use
from rewardkg.evaluation.slicing import sliced_by
from rewardkg.replay.logs import Hints, Log
from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.simulators.policies.loader import open_policy, refuse_unused
from rewardkg.simulators.policies.policy import Origin, Stated
from rewardkg.spec.models import RewardSpec
from rewardkg.store.runs import add_run, load_run
from rewardkg.store.store import Store, open_store
from rewardkg.verdicts.confidence import why_missed
from rewardkg.verdicts.evaluation import Evaluation
from rewardkg.verdicts.records import Run
from rewardkg.verdicts.slices import Slice
from rewardkg.verdicts.training_records import Alarm, Checkpoint, Steered, VerdictWord, Watched
from rewardkg.versions.lineage import probes_on

EPISODES = 10


@dataclass(frozen=True)
class EvaluationResult:
    """The result of `evaluate`. Each figure is a mean over the episodes, with its 95% interval."""

    verdict: VerdictWord
    reason: str
    exploited: str | None  # the term that paid for the wrong behaviour, if the verdict is `gamed`
    metrics: dict[str, Estimate]
    terms: dict[str, Estimate]
    paid: Estimate
    returns: dict[str, Estimate]
    violations: dict[str, Estimate]
    baselines: dict[str, Evaluation]
    notes: list[str]
    trainer: str
    run: str | None  # its id in the store, if it was recorded
    alarms: list[Alarm] = field(default_factory=list)  # of its training, if that was watched
    steered: Steered | None = None
    checkpoints: list[Checkpoint] = field(default_factory=list)  # of a folder
    best: Checkpoint | None = None  # the one of those that the figures are of
    slices: list[Slice] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self.reason}" + (f" (run {self.run})" if self.run else "")]
        lines += [f"  {name} {found.mean:.4g} {found.interval}" for name, found in self.metrics.items()]
        if self.best:
            lines.append(f"  best of {len(self.checkpoints)} checkpoints: {self.best.name}")
        if self.steered and len(self.steered.path) > 1:
            lines.append("  steered to " + ", ".join(f"{name}={one:g}" for name, one in self.steered.weights.items()))
        lines += [f"  alarm: {alarm.rule} at step {alarm.step:,}, through `{alarm.term}`" for alarm in self.alarms]
        return "\n".join(lines + [f"  note: {note}" for note in self.notes])


@dataclass(frozen=True)
class Training:
    """What the caller knows of how the policy was trained. What is None is taken from the policy, if it says."""

    trainer: str | None = None
    seed: int | None = None
    steps: int | None = None
    link: str | None = None
    started: datetime | None = None
    seconds: float | None = None
    overrides: Sequence[str] = ()
    reward: RewardSpec | None = None

    def __post_init__(self) -> None:
        if self.link is not None and not re.fullmatch(r"(?i)https?://[^\s<>\"]+", self.link):
            raise RewardKGError(f"the link {self.link!r} is not an http or https address")
        if self.trainer is not None and not (self.trainer.strip() and self.trainer.isprintable()):
            raise RewardKGError("the trainer's name must be one line of text")
        for name, value in (("training_seed", self.seed), ("steps", self.steps)):
            if value is not None:
                check_whole(name, value, 0, 2**63 - 1)


@dataclass(frozen=True)
class Request:
    """The arguments of `evaluate` that say what to observe."""

    policy: Any = None
    env: Any = None
    episodes: int | None = None
    seed: int = 0
    stated: Stated = field(default_factory=Stated)
    log: Log | None = None
    baselines: Mapping[str, Log] = field(default_factory=dict)
    simulate_baselines: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    layout: str | None = None
    by: str | None = None
    on_step: Callable[[str, int], None] | None = None

    def __post_init__(self) -> None:
        if (self.policy is None) == (self.log is None):
            raise RewardKGError("give a policy to run (--policy), or a log of its episodes (--log), but not both")
        if self.log is None and (self.baselines or self.columns or self.layout):
            raise RewardKGError(
                "baselines, columns and a layout go with a log; a policy's baselines are run in its simulator"
            )
        if self.log is not None and self.stated.given:
            raise RewardKGError(f"`{self.stated.given[0]}` goes with a policy, not with a log")
        if self.log is not None and self.episodes is not None and not self.simulate_baselines:
            raise RewardKGError("a log is judged on all of its episodes, so leave out `episodes`")
        if self.episodes is not None:
            check_whole("episodes", self.episodes, 2, MOST_EPISODES)  # one episode has no interval
        check_whole("seed", self.seed, 0, 2**32 - 1)


def check_whole(name: str, value: Any, low: int, high: int) -> None:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise RewardKGError(f"`{name}` must be a whole number from {low} to {high:,}, not {value!r}")


def evaluate(
    spec: api.Source,
    policy: Any = None,
    env: Any = None,
    episodes: int | None = None,
    seed: int = 0,
    store: api.StoreLike | None = None,
    record: bool = True,
    *,
    log: Log | None = None,
    baselines: Mapping[str, Log] | None = None,
    simulate_baselines: bool = False,
    columns: Mapping[str, str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    normalize: str | os.PathLike[str] | None = None,
    trainer: str | None = None,
    training_seed: int | None = None,
    steps: int | None = None,
    link: str | None = None,
    layout: str | None = None,
    trained_on: api.Source | None = None,
    frame_stack: int | None = None,
    action_scale: Literal["bounds", "none"] | None = None,
    by: str | None = None,
) -> EvaluationResult:
    """Judge a policy, or a log of its episodes, by the spec's objective and constraints.

    Args:
        spec: The reward to judge by.
        policy: A function from a batch of observations to a batch of actions; a Stable-Baselines3 model; or text, as
            `--policy` takes it. Opening a zip, a checkpoint or a `module:callable` runs its code. A folder of
            checkpoints is judged as one training, by its best.
        env: The simulator, if it is not the one that the spec names: a Gymnasium `Env` or `VectorEnv`, a
            Stable-Baselines3 `VecEnv`, a manager-based mjlab or Isaac Lab environment, or a `Simulator`; or a function
            that makes any of these. The policy sees it through its wrappers, and signals are read beneath them.
        episodes: How many held-out episodes to run: by default 10, or as many as a recorded run had.
        seed: Which held-out episodes. It is not the seed of training.
        store: Where to record the run, unless `record` is false.
        log: A file or a Minari dataset, in place of a policy. `columns` and `layout` are as for `replay`.
        baselines: Logs to judge that one against, by name. `simulate_baselines` adds `idle` and `random`.
        overrides: Weights and parameters that were replaced for this training.
        normalize: For a model's file: the statistics that it was trained under, which are unpickled, or "none".
        frame_stack: For a model's file: how many observations `VecFrameStack` gave it at once.
        action_scale: For an ONNX file: whether its -1 and 1 stand for the bounds of the actions.
        by: An expression, such as a command. The result's `slices` have the figures for each of its values.
        trainer, training_seed, steps, link: For the record: how it was trained, and where that is tracked.
        trained_on: For the record: the reward that trained it. A recorded run, or a model that trained under
            `RewardCallback`, says so itself.

    Raises:
        RewardKGError: If the call, the policy or a log does not fit the spec. Nothing is then recorded.
    """
    kept = open_store(store)
    request = Request(
        policy=policy,
        env=env,
        episodes=episodes,
        seed=seed,
        stated=Stated(normalize, frame_stack, action_scale, trainer),
        log=log,
        baselines=baselines or {},
        simulate_baselines=simulate_baselines,
        columns=columns or {},
        layout=layout,
        by=by,
    )
    settings = [f"{name}={value}" for name, value in (overrides or {}).items()]
    training = Training(
        trainer,
        training_seed,
        steps,
        link,
        overrides=settings,
        reward=trained_reward(trained_on, kept, overrides if trained_on == spec else None),
    )
    reward = api.checked(spec, kept, overrides)
    run = evaluate_and_record(reward, request, training, kept, record)
    return result_of(run, record, why_missed(run, probes_on(kept, reward.spec)))


def trained_reward(
    source: api.Source | None, store: Store, overrides: Mapping[str, Any] | None = None
) -> RewardSpec | None:
    return None if source is None else api.checked(source, store, overrides, may_be_stale=True).spec


def evaluate_and_record(
    reward: api.CheckedReward, request: Request, training: Training, store: Store, record: bool = True
) -> Run:
    started = training.started or datetime.now(UTC)
    measured = reward if request.by is None else sliced_by(reward, request.by)
    observed, origin = (
        _observe_log(measured, request) if request.policy is None else _observe(measured, request, store, record)
    )
    run = dataclasses.replace(
        judged(reward.resolved, observed, origin),
        trainer=training.trainer.strip() if training.trainer else origin.trainer,
        seed=origin.seed if training.seed is None else int(training.seed),
        steps=origin.steps if training.steps is None else int(training.steps),
        link=training.link,
        started=started,
        seconds=training.seconds,
        overrides=tuple(training.overrides),
        evaluation_seed=int(request.seed),
        packages=packages_in_use() | origin.packages,
    )
    if run.steered and training.reward:
        raise RewardKGError("this policy was steered, and so trained on no one version; leave out `--trained-on`")
    trained_on = None if run.steered else training.reward or origin.trained_on
    if origin.trained_on and trained_on and meaning_of(trained_on) != meaning_of(origin.trained_on):
        known = origin.trained_on
        raise RewardKGError(f"this policy was trained on {known.name} {known.version}; leave out `--trained-on`")
    if trained_on and meaning_of(trained_on) != meaning_of(reward.spec):
        note = (
            f"this policy was trained on another reward, {trained_on.name} {trained_on.version}, "
            "so the run does not count towards confidence in this one"
        )
        run = dataclasses.replace(run, notes=tuple(sorted([*run.notes, note])))
    if not record:
        return run
    curve = {"curve": json.dumps(origin.watched.curve).encode()} if origin.watched and origin.watched.curve else {}
    run = dataclasses.replace(
        run,
        version=store.keep_version(reward.resolved),
        trained_before_on=store.keep_version(trained_on) if trained_on else None,
        git=git_state(),
    )
    return add_run(store, run, observed.attachments | curve)


def _held_out(reward: api.CheckedReward, request: Request, episodes: int = EPISODES) -> HeldOut:
    return HeldOut(reward, int(request.episodes or episodes), int(request.seed), request.env, on_step=request.on_step)


def _observe(reward: api.CheckedReward, request: Request, store: Store, record: bool) -> tuple[Observed, Origin]:
    if isinstance(request.policy, str | os.PathLike) and Path(request.policy).is_dir():
        return observe_folder(Path(request.policy), _held_out(reward, request), store, request.stated, record)
    policy = open_policy(request.policy, reward.spec, store, request.stated)
    refuse_unused(request.stated, [policy])
    episodes = EPISODES
    if policy.origin.run:
        trained = load_run(store, policy.origin.run)
        episodes = trained.trained.steps.samples
        policy.origin.trained_on = store.read_spec(trained.version.file)
        policy.origin.watched = Watched("", steered=trained.steered)
    gamma = policy.origin.settings.get("gamma")
    if gamma is not None and gamma != reward.spec.return_.discount:
        policy.notes.add(f"it was trained with gamma {gamma:g}, but the spec's is {reward.spec.return_.discount:g}")
    return _held_out(reward, request, episodes).observe(policy, record), policy.origin


def _observe_log(reward: api.CheckedReward, request: Request) -> tuple[Observed, Origin]:
    assert request.log is not None
    observed = observe_logs(reward, request.log, request.baselines, Hints(request.columns, request.layout))
    if request.simulate_baselines:
        observed.baselines = _held_out(reward, request).baselines() | observed.baselines
    return observed, origin_of_log(request.log)


def result_of(run: Run, is_recorded: bool, more_notes: Sequence[str] = ()) -> EvaluationResult:
    return EvaluationResult(
        verdict=run.verdict.word,
        reason=run.verdict.reason,
        exploited=run.verdict.exploited[1] if run.verdict.exploited else None,
        metrics=run.trained.metrics,
        terms=run.trained.terms,
        paid=run.trained.paid,
        returns=run.trained.returns,
        violations=run.trained.violations,
        baselines=run.baselines,
        notes=[*run.verdict.remarks, *run.notes, *(run.steered.notes if run.steered else ()), *more_notes],
        trainer=run.trainer,
        run=run.id if is_recorded else None,
        alarms=list(run.alarms),
        steered=run.steered,
        checkpoints=list(run.checkpoints),
        best=run.best,
        slices=list(run.trained.slices),
    )
