"""`replay`: what a reward pays for the episodes of a log."""

from __future__ import annotations

import contextlib
import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg import api
from rewardkg.expr.functions import FALSE, any_of
from rewardkg.expr.nodes import Array, Node, substitute
from rewardkg.findings import Finding, RewardError, RewardKGError
from rewardkg.replay.columns import Header
from rewardkg.replay.evidence import Evidence, Extent, Scored
from rewardkg.replay.scoring import Scorer, steps_within
from rewardkg.replay.table import Table, open_table
from rewardkg.replay.transitions import TransitionReader, Transitions
from rewardkg.replay.writing import refuse_overwriting, steps_written_to
from rewardkg.returns import discounted_returns
from rewardkg.returns.episodes import over_episodes
from rewardkg.spec.fields import shape_of
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.overrides import overridden, signal_values
from rewardkg.spec.resolved import ResolvedReward, resolve_whole
from rewardkg.spec.resolver import SIMULATOR_TERMINATED


@dataclass
class Replay:
    """`episodes` is a table with an entry for each episode in each column. `truncated` marks a return cut short."""

    spec: RewardSpec
    episodes: dict[str, Array]
    terms: dict[str, Array]  # the plain sum over each episode
    metrics: dict[str, Array]
    rewards: Array  # of every step, episode after episode
    returns: Array  # from every step on
    signal_extents: dict[str, Extent]
    term_extents: dict[str, Extent]
    clipped_share: float
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)

    def by_episode(self, values: Array) -> list[Array]:
        """Split `rewards` or `returns` into an array for each episode."""
        return np.split(values, np.cumsum(self.episodes["steps"])[:-1])


@contextlib.contextmanager
def opened(
    source: api.Source,
    log: str | os.PathLike[str],
    columns: Mapping[str, str] | None,
    overrides: Mapping[str, Any] | None = None,
) -> Iterator[tuple[ResolvedReward, Table, dict[str, Any]]]:
    """The reward with its settings applied, the log, and the signals that the settings fix."""
    spec = api.as_spec(source)
    settings = [f"{name}={np.asarray(value).tolist()}" for name, value in (overrides or {}).items()]
    fixed, others = signal_values(spec, settings)
    for name, value in fixed.items():
        if shape_of(value) not in ((), shape := spec.environment.signals[name].shape):
            raise RewardKGError(f"--set {name}: the signal has shape {list(shape)}")
    resolved = resolve_whole(api.checked_spec(overridden(spec, others)))
    with open_table(Path(log), functools.partial(Header, env=spec.environment, renamed=columns or {})) as table:
        yield resolved, table, fixed


def replay(
    spec: api.Source,
    log: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: float = 1.0,
    tolerance: float = 1e-4,
    output: str | os.PathLike[str] | None = None,
) -> Replay:
    """Score a CSV, TSV or Parquet log.

    `columns` maps a signal to a column of another name. `overrides` fixes signals, parameters or weights; text
    is read as YAML. `output` names a CSV file for every step's figures.
    """
    if not 0 <= progress <= 1:
        raise RewardKGError(f"`progress` is the share of training that is done, from 0 to 1, not {progress}")
    refuse_overwriting(output, log)
    with (
        opened(spec, log, columns, overrides) as (resolved, table, fixed),
        steps_written_to(Path(output), resolved.spec) if output else contextlib.nullcontext() as on_steps,
    ):
        nodes, notes = _wanted(resolved, table.header, fixed)
        scorer = Scorer(resolved, list(nodes.values()))
        evidence, gathered, left_out = Evidence(resolved, table, tolerance), defaultdict(list), 0
        for steps in TransitionReader(table, resolved.spec.environment, scorer.signals, scorer.looked_back, fixed):
            values = dict(zip(nodes, scorer.score(steps, progress), strict=True))
            scored = _until_ended(resolved, table, steps, values)
            left_out += len(steps.row) - len(scored.rewards)
            evidence.take_in(scored)
            for key, column in _summarised(resolved, scored):
                gathered[key].append(column)
            if on_steps:
                on_steps(scored)
        findings = evidence.findings(str(log))
    if left_out:
        notes.append(f"{left_out:,} rows come after the spec had ended their episode, and were left out")
    joined = {key: np.concatenate(gathered.pop(key)) for key in list(gathered)}
    episodes, terms, metrics, by_step = (_group(joined, group) for group in ("episode", "term", "metric", "step"))
    extents = evidence.signals, evidence.terms, evidence.clipped_share
    return Replay(
        resolved.spec, episodes, terms, metrics, by_step["rewards"], by_step["returns"], *extents, findings, notes
    )


def _group(values: Mapping[tuple[str, str], Array], group: str) -> dict[str, Array]:
    return {name: column for (kind, name), column in values.items() if kind == group}


def _wanted(
    resolved: ResolvedReward, header: Header, fixed: Mapping[str, Any]
) -> tuple[dict[tuple[str, str], Node], list[str]]:
    """The reward needs its signals. A metric or a reported constraint is left out if the log lacks one of its own."""
    own_ending = substitute(
        any_of([*resolved.endings.values(), *resolved.fatal_violations]), {SIMULATOR_TERMINATED: FALSE}
    )
    steps = {
        "total": resolved.total(resolved.payments),
        "terminated": resolved.terminated,
        "truncated": resolved.truncated,
        "own_ending": own_ending,
    }
    nodes = {("step", name): node for name, node in steps.items()} | {
        ("term", p.name): p.paid for p in resolved.payments
    }
    notes = []
    for group, optional in (("constraint", resolved.violations), ("metric", resolved.metrics)):
        for name, node in optional.items():
            read = (leaf.detail.name for leaf in resolved.inputs([node]) if leaf.detail.kind == "signal")
            if lacking := [
                one for one in read if one not in fixed and not (header.sources[one].plain or header.sources[one].next)
            ]:
                notes.append(f"the {group} `{name}` was not measured: the log has no `{lacking[0]}`")
            else:
                nodes[group, name] = node
    return nodes, notes


def _until_ended(
    resolved: ResolvedReward, table: Table, steps: Transitions, values: dict[tuple[str, str], Array]
) -> Scored:
    """The spec may end an episode sooner than the log does. What follows would never have happened."""
    over = values["step", "terminated"] | values["step", "truncated"]
    earlier: Array = np.cumsum(over) - over
    kept: Any = earlier == np.repeat(earlier[steps.first], steps.lengths)
    place = steps_within(steps.first, len(over))
    if kept.all():
        kept = slice(None)
    elif table.header.special.keys().isdisjoint({"episode", "terminated", "truncated"}):
        row = table.row_number(int(steps.row[over.argmax()]))
        raise RewardError(
            f"an episode ends at row {row}, and more rows follow; add an `episode` column to tell them apart"
        )
    values = {key: column[kept] for key, column in values.items()}
    step, terms, rows, first = (
        _group(values, "step"),
        _group(values, "term"),
        steps.row[kept],
        np.flatnonzero(place[kept] == 0),
    )
    for name, paid in terms.items():
        if not (finite := np.isfinite(paid)).all():
            raise RewardError(
                f"term `{name}` is {paid[finite.argmin()]} at row {table.row_number(int(rows[finite.argmin()]))}"
            )
    is_last = np.roll(place[kept] == 0, -1)
    returns = discounted_returns(step["total"], resolved.spec.return_.discount, is_last)
    if resolved.spec.return_.kind == "average":
        returns /= discounted_returns(np.ones(len(rows)), 1.0, is_last)
    return Scored(
        names=steps.names,
        first=first,
        place=place[kept],
        rows=rows,
        rewards=step["total"],
        returns=returns,
        terminated=step["terminated"],
        own_ending=step["own_ending"],
        logged_terminated=steps.terminated[kept],
        logged_reward=None if steps.logged_reward is None else steps.logged_reward[kept],
        signals={name: column[kept] for name, column in steps.after.items()},
        terms=terms,
        violations=_group(values, "constraint"),
        metrics=_group(values, "metric"),
    )


def _summarised(resolved: ResolvedReward, scored: Scored) -> Iterator[tuple[tuple[str, str], Array]]:
    spec, first = resolved.spec, scored.first
    lengths = np.diff(first, append=len(scored.rewards))
    last = first + lengths - 1
    weights = (
        np.repeat(1 / lengths, lengths)
        if spec.return_.kind == "average"
        else (spec.return_.discount ** np.arange(lengths.max()))[scored.place]
    )
    yield from {
        ("step", "rewards"): scored.rewards,
        ("step", "returns"): scored.returns,
        ("episode", "episode"): np.array(scored.names, object),
        ("episode", "steps"): lengths,
        ("episode", "truncated"): ~scored.terminated[last],
        ("episode", "paid"): np.add.reduceat(scored.rewards, first),
        ("episode", "return"): scored.returns[first],
    }.items()
    for role, terms in (("base", spec.base), ("shaping", spec.shaping)):
        yield ("episode", f"{role}_return"), np.add.reduceat(weights * sum(scored.terms[name] for name in terms), first)
    yield from ((("term", name), np.add.reduceat(paid, first)) for name, paid in scored.terms.items())
    for name, values in scored.metrics.items():
        yield ("metric", name), over_episodes(spec.objective.metrics[name].over, values, first)
