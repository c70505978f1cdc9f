"""Observe a policy, and its baselines, in logs."""

from __future__ import annotations

import dataclasses
import hashlib
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.evaluation.partial_logs import LoggedPart
from rewardkg.evaluation.runs import Observed
from rewardkg.expr.nodes import Array
from rewardkg.replay.datasets import is_dataset, open_dataset
from rewardkg.replay.evidence import Evidence
from rewardkg.replay.files import files_of
from rewardkg.replay.logs import Hints, Log, log_name, open_log
from rewardkg.replay.scored_log import ScoredLog
from rewardkg.replay.transitions import LoggedRows
from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.ranges import outside
from rewardkg.simulators.policies.policy import Origin, file_hash
from rewardkg.verdicts.completeness import Gap, cut_off, gaps_in_length
from rewardkg.verdicts.evaluation import Evaluation, Extents, Measurement

_TOLERANCE = 1e-4
# These say that the policy was not paid, or its episodes not ended, as the spec has it.
_NOTED_RULES = ("reward-mismatch", "reward-lag", "terminal-reward-dropped", "timeout-as-termination")


@dataclass
class _Measured:
    evaluation: Evaluation
    extents: Extents
    notes: list[str]
    reading: str
    widths: dict[str, int]
    task: str | None  # the Gymnasium id, which a dataset knows
    share_outside: dict[str, float]  # for each signal, of the steps


def observe_logs(reward: CheckedReward, log: Log, baselines: Mapping[str, Log], hints: Hints) -> Observed:
    own = _measure(reward, log, hints)
    notes = [f"the log was read so: {own.reading}", *own.notes]
    measured = {}
    for name, other_log in baselines.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise RewardKGError(f"a baseline needs a name, such as idle or random, not {name!r}")
        try:
            other = _measure(reward, other_log, hints)
            _refuse_other_task(own, other, log_name(other_log))
        except RewardError as fault:
            raise RewardError(f"the baseline `{name}` cannot be used: {fault}") from None
        measured[name] = other.evaluation
        notes += [f"of the baseline `{name}`, {note}" for note in other.notes]
    trained = own.evaluation
    if any(baseline.metrics.keys() != trained.metrics.keys() for baseline in measured.values()):
        raise RewardError("the log and its baselines must hold the signals of the same metrics")
    return Observed(trained, measured, own.extents, notes)


def origin_of_log(log: Log) -> Origin:
    if is_dataset(log):
        dataset = open_dataset(log)
        return Origin(str(dataset.storage.metadata.get("algorithm_name") or "unknown (a dataset)"), dataset.id)
    assert isinstance(log, str | os.PathLike)
    hashes = list(map(file_hash, files_of(Path(log))))
    whole = hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
    return Origin("unknown (a log)", Path(log).absolute().name, whole)


def _measure(reward: CheckedReward, log: Log, hints: Hints) -> _Measured:
    spec = reward.spec
    steps_outside = Counter[str]()
    numbers = []
    with open_log(log, reward.resolved, hints) as rows:
        part = LoggedPart(reward.resolved, rows)
        table, rows, resolved = rows.table, part.rows, part.resolved
        measurement, scored_log = Measurement(resolved, is_of_a_log=True), ScoredLog(resolved, rows)
        scored_log.refuse_without_flags(resolved.endings)
        evidence = Evidence(resolved, table, _TOLERANCE)
        for logged, scored in scored_log:
            evidence.take_in(logged, scored)
            measurement.take_in(scored)
            numbers.append(logged.numbers)
            for name, values in scored.episodes.signals.items():
                beyond = outside(spec.environment.signals[name], values)
                steps_outside[name] += int(beyond.reshape(len(values), -1).any(1).sum())
        evaluation, notes = _of_whole_episodes(rows, scored_log, measurement, np.concatenate(numbers))
        if part.is_longer:  # and some may be shorter
            short = gaps_in_length(measurement.ends, spec.environment.max_steps, True)
            evaluation = dataclasses.replace(evaluation, gaps=(*evaluation.gaps, *short))
        evaluation = part.completed(evaluation)
        findings = evidence.findings(log_name(log), scored_log.violations) if part.has_whole_reward else []
        notes += [one.message for one in findings if one.rule in _NOTED_RULES] + scored_log.notes + part.notes
        notes += [
            f"`{name}` is first broken at {table.place(row)}" for name, row in scored_log.violations.first_row.items()
        ]
    shares = {name: count / measurement.ends.steps.sum() for name, count in steps_outside.items()}
    return _Measured(
        evaluation, measurement.extents, notes, scored_log.reading, table.header.widths(), table.task, shares
    )


def _of_whole_episodes(
    rows: LoggedRows, scored_log: ScoredLog, measurement: Measurement, numbers: Array
) -> tuple[Evaluation, list[str]]:
    """An episode that the recording cut off is left out of the figures, but not out of the violations."""
    flags, max_steps, ends = rows.table.header.special, rows.env.max_steps, measurement.ends
    marks_every_end = "done" in flags or ("terminated" in flags and ("truncated" in flags or max_steps is not None))
    if rows.layout == "before":
        is_cut = np.zeros(len(numbers), bool)
        gaps = [Gap("the log lacks the state after each episode's last step; add `next_` columns", voids_a_miss=True)]
    else:
        is_cut, gaps = cut_off(ends, rows.order.is_at_the_end[numbers], max_steps, marks_every_end)
    is_cut |= rows.order.starts_late[numbers]
    if np.count_nonzero(~is_cut) < 2:
        raise RewardError(
            f"the log has {'one episode' if len(numbers) == 1 else 'too few whole episodes'}, and an interval needs "
            "two or more; "
            "if it holds several, mark them with an `episode` or a `done` column"
        )
    is_stepless = rows.steps[1] == 0
    if (lost := is_stepless & ~rows.order.is_at_the_end).any() and rows.layout != "before":
        place = rows.table.place(int(rows.order.rows[rows.order.first[lost.argmax()]]))
        gaps.append(
            Gap(f"{lost.sum():,} episodes have one row, and so no step that could be judged; the first is at {place}")
        )

    evaluation = measurement.evaluation(~is_cut)
    is_whole = np.isin(np.arange(len(is_stepless)), numbers[~is_cut])
    violations = {
        name: Estimate.of(found[is_whole | (found > 0)]) for name, found in scored_log.violations.by_episode.items()
    }
    notes = []
    if is_cut.any():
        notes.append(f"{is_cut.sum():,} episodes were cut off by an end of the log, and count only for the constraints")
    return dataclasses.replace(evaluation, violations=violations, gaps=(*gaps, *evaluation.gaps)), notes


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
