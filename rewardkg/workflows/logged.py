"""Observe a policy, and its baselines, in logs."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rewardkg.api import CheckedReward
from rewardkg.audit.evaluation import Measurement
from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.findings import RewardError, RewardKGError
from rewardkg.policies.policy import Origin, file_hash
from rewardkg.replay.datasets import is_dataset, open_dataset
from rewardkg.replay.evidence import Evidence
from rewardkg.replay.logs import Log, log_name, open_log
from rewardkg.replay.scored_log import ScoredLog
from rewardkg.semantics.ranges import outside
from rewardkg.workflows.outcomes import Observed

_TOLERANCE = 1e-4
# These say that the policy was not paid, or its episodes not ended, as the spec has it.
_NOTED_RULES = ("reward-mismatch", "reward-lag", "terminal-reward-dropped", "timeout-as-termination")


@dataclass
class _Measured:
    measurement: Measurement
    notes: list[str]
    reading: str
    widths: dict[str, int]
    task: str | None  # the Gymnasium id, which a dataset knows
    share_outside: dict[str, float]  # for each signal, of the steps


def observe_logs(reward: CheckedReward, log: Log, baselines: Mapping[str, Log], columns: Mapping[str, str]) -> Observed:
    own = _measure(reward, log, columns)
    declared = (reward.spec.environment.gymnasium or "").rpartition(":")[2]
    notes = [f"the log was read so: {own.reading}", *own.notes]
    if declared and own.task not in (None, declared):
        notes.append(f"the dataset is of {own.task}, but the spec is for {declared}")
    measured = {}
    for name, other_log in baselines.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise RewardKGError(f"a baseline needs a name, such as idle or random, not {name!r}")
        try:
            other = _measure(reward, other_log, columns)
            _refuse_other_task(own, other, log_name(other_log))
        except RewardError as fault:
            raise RewardError(f"the baseline `{name}` cannot be used: {fault}") from None
        measured[name] = other.measurement.evaluation()
        notes += [f"of the baseline `{name}`, {note}" for note in other.notes]
    trained = own.measurement.evaluation()
    if any(baseline.metrics.keys() != trained.metrics.keys() for baseline in measured.values()):
        raise RewardError("the log and its baselines must hold the signals of the same metrics")
    return Observed(trained, measured, own.measurement.extents, notes)


def origin_of_log(log: Log) -> Origin:
    if is_dataset(log):
        dataset = open_dataset(log)
        return Origin(str(dataset.storage.metadata.get("algorithm_name") or "unknown (a dataset)"), dataset.id)
    assert isinstance(log, str | os.PathLike)
    return Origin("unknown (a log)", Path(log).name, file_hash(Path(log)))


def _measure(reward: CheckedReward, log: Log, columns: Mapping[str, str]) -> _Measured:
    spec = reward.spec
    measurement = Measurement(spec)
    steps_outside = Counter[str]()
    steps = unfinished = 0
    with open_log(log, spec, columns) as table:
        scored_log = ScoredLog(reward.resolved, table, {})
        for (what, name), signal in scored_log.unmeasured.items():
            if what == "constraint" or spec.objective.metrics[name].has_target:
                raise RewardError(f"the verdict rests on the {what} `{name}`, but {table.header.missing(signal)}")
        evidence = Evidence(reward.resolved, table, _TOLERANCE)
        for logged, scored in scored_log:
            evidence.take_in(logged, scored)
            measurement.take_in(scored)
            steps += scored.episodes.steps
            unfinished += _unfinished(scored)
            for name, values in scored.episodes.signals.items():
                beyond = outside(spec.environment.signals[name], values)
                steps_outside[name] += int(beyond.reshape(len(values), -1).any(1).sum())
        if measurement.episodes < 2:
            raise RewardError(
                "the log has one episode, and an interval needs two or more; "
                "if it holds several, mark them with an `episode` or a `done` column"
            )
        notes = [one.message for one in evidence.findings(log_name(log)) if one.rule in _NOTED_RULES]
    notes += scored_log.notes
    if unfinished:
        notes.append(f"{unfinished:,} of {measurement.episodes:,} episodes stop with no ending, and count as they are")
    task = getattr(open_dataset(log).env_spec, "id", None) if is_dataset(log) else None
    shares = {name: count / steps for name, count in steps_outside.items()}
    return _Measured(measurement, notes, scored_log.reader.reading, table.header.widths(), task, shares)


def _unfinished(scored: ScoredEpisodes) -> int:
    episodes = scored.episodes
    ended = scored.terminated[episodes.last] | episodes.truncated[episodes.last]
    return int((~ended & (episodes.lengths != scored.spec.environment.max_steps)).sum())


def _refuse_other_task(own: _Measured, other: _Measured, name: str) -> None:
    cause = None
    if own.task and other.task and own.task != other.task:
        cause = f"it is of {other.task}, not of {own.task}"
    for root in own.widths.keys() & other.widths.keys():
        if own.widths[root] != other.widths[root]:
            cause = cause or f"its `{root}` has {other.widths[root]} values, where the log's has {own.widths[root]}"
    for signal, share in other.share_outside.items():
        if share > 0.5 and not own.share_outside.get(signal):
            cause = cause or f"its `{signal}` is outside the declared range on {share:.0%} of the steps"
    if cause:
        raise RewardError(f"{name} seems to be from another task: {cause}")
