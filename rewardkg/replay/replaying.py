"""`replay`: what a reward pays for the episodes of a log."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg import api
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.expr.functions import FALSE, any_of
from rewardkg.expr.nodes import Array, Node, substitute
from rewardkg.findings import Finding, RewardError, RewardKGError
from rewardkg.replay.columns import Header
from rewardkg.replay.evidence import Evidence, Extent
from rewardkg.replay.table import Table, open_table
from rewardkg.replay.transitions import LoggedEpisodes, TransitionReader
from rewardkg.replay.writing import refuse_overwriting, steps_written_to
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.overrides import signal_values
from rewardkg.spec.resolved import ResolvedReward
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
    spec = api.read(source)
    fixed = signal_values(spec, overrides or {})
    settings = {name: value for name, value in (overrides or {}).items() if name not in fixed}
    resolved = api.checked(source if isinstance(source, api.CheckedReward) else spec, overrides=settings).resolved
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
        scorer, notes = _scorer_for(resolved, table.header, fixed)
        evidence = Evidence(resolved, table, tolerance)
        parts = []
        left_out = 0
        for logged in TransitionReader(table, resolved.spec.environment, scorer.layout, fixed):
            scored = scorer.score(dataclasses.replace(logged.episodes, progress=progress))
            if not scored.kept.all():
                _refuse_unmarked_episodes(table, logged, scored)
                left_out += len(scored.kept) - scored.episodes.steps
                logged = logged.only(scored.kept)
            _refuse_non_finite(table, logged, scored)
            evidence.take_in(logged, scored)
            parts.append(_columns(logged, scored))
            if on_steps:
                on_steps(logged.names, scored)
        findings = evidence.findings(str(log))
    if left_out:
        notes.append(f"{left_out:,} rows come after the spec had ended their episode, and were left out")

    episodes, terms, metrics, by_step = map(_joined, zip(*parts, strict=True))
    return Replay(
        spec=resolved.spec,
        episodes=episodes,
        terms=terms,
        metrics=metrics,
        rewards=by_step["rewards"],
        returns=by_step["returns"],
        signal_extents=evidence.signals,
        term_extents=evidence.terms,
        clipped_share=evidence.clipped_share,
        findings=findings,
        notes=notes,
    )


def _scorer_for(resolved: ResolvedReward, header: Header, fixed: Mapping[str, Any]) -> tuple[RewardScorer, list[str]]:
    """The reward needs its signals. A metric or a reported constraint is left out if the log lacks one of its own."""
    logged = {name for name, source in header.sources.items() if source.plain or source.next} | fixed.keys()
    notes = []

    def measurable(what: str, nodes: Mapping[str, Node]) -> list[str]:
        names = []
        for name, node in nodes.items():
            read = [leaf.detail.name for leaf in resolved.inputs([node]) if leaf.detail.kind == "signal"]
            if lacking := [signal for signal in read if signal not in logged]:
                notes.append(f"the {what} `{name}` was not measured: the log has no `{lacking[0]}`")
            else:
                names.append(name)
        return names

    constraints = measurable("constraint", resolved.violations)
    metrics = measurable("metric", resolved.metrics)
    # One of the spec's endings holds, whatever the log's flag says.
    any_ending = any_of([*resolved.endings.values(), *resolved.fatal_violations])
    own_ending = substitute(any_ending, {SIMULATOR_TERMINATED: FALSE})
    return RewardScorer(resolved, metrics, constraints, {"own_ending": own_ending}), notes


def _refuse_unmarked_episodes(table: Table, logged: LoggedEpisodes, scored: ScoredEpisodes) -> None:
    """In a log that marks no episode's end, the rows after the spec's ending may well be the next episode."""
    if table.header.special.keys().isdisjoint({"episode", "terminated", "truncated"}):
        row = table.row_number(int(logged.rows[scored.kept.argmin() - 1]))
        raise RewardError(
            f"an episode ends at row {row}, and more rows follow; add an `episode` column to tell them apart"
        )


def _refuse_non_finite(table: Table, logged: LoggedEpisodes, scored: ScoredEpisodes) -> None:
    for name, paid in scored.terms.items():
        finite = np.isfinite(paid)
        if not finite.all():
            step = finite.argmin()
            raise RewardError(f"term `{name}` is {paid[step]} at row {table.row_number(int(logged.rows[step]))}")


def _columns(logged: LoggedEpisodes, scored: ScoredEpisodes) -> tuple[dict[str, Array], ...]:
    """All that is kept of a part of the log: the episodes' table, their terms and metrics, and the steps' table."""
    figures = scored.figures()
    episodes = {
        "episode": np.array(logged.names, object),
        "steps": figures.steps,
        "truncated": ~scored.terminated[scored.episodes.last],
        "paid": figures.paid,
        "return": figures.returns["total"],
        "base_return": figures.returns["base"],
        "shaping_return": figures.returns["shaping"],
    }
    return episodes, figures.terms, figures.metrics, {"rewards": scored.rewards, "returns": scored.returns}


def _joined(tables: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([table.pop(name) for table in tables]) for name in list(tables[0])}
