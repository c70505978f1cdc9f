"""`replay`: what a reward pays for the episodes of a log."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.checking import api
from rewardkg.common.findings import Finding, RewardKGError
from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.expr.nodes import Array
from rewardkg.replay.evidence import Evidence, Extent
from rewardkg.replay.logs import Hints, Log, log_name, open_log
from rewardkg.replay.scored_log import ScoredLog
from rewardkg.replay.transitions import LoggedEpisodes, LoggedRows
from rewardkg.replay.writing import steps_written_to
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.overrides import signal_values
from rewardkg.spec.resolved import ResolvedReward, resolve_whole


@dataclass
class Replay:
    """The result of `replay`.

    `episodes` is a table with an entry for each episode in each column. `truncated` marks a return cut short.
    """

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
    reading: str = ""  # the layout that the log was taken to have, and the columns that were ignored
    event_shares: dict[str, float] = field(default_factory=dict)  # of the steps on which each event term fires

    def by_episode(self, values: Array) -> list[Array]:
        """Split `rewards` or `returns` into an array for each episode."""
        return np.split(values, np.cumsum(self.episodes["steps"])[:-1])


@contextlib.contextmanager
def opened(
    source: api.Source,
    log: Log,
    hints: Hints,
    overrides: Mapping[str, Any] | None = None,
) -> Iterator[tuple[ResolvedReward, LoggedRows]]:
    """The reward with its settings applied, and the log. Its layout is told by the reward as it is written."""
    spec = api.read(source)
    fixed = signal_values(spec, overrides or {})
    settings = {name: value for name, value in (overrides or {}).items() if name not in fixed}
    resolved = api.checked(source if isinstance(source, api.CheckedReward) else spec, overrides=settings).resolved
    with open_log(log, resolve_whole(spec) if settings else resolved, hints, fixed) as rows:
        yield resolved, rows


def replay(
    spec: api.Source,
    log: Log,
    *,
    columns: Mapping[str, str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    progress: float = 1.0,
    tolerance: float = 1e-4,
    output: str | os.PathLike[str] | None = None,
    force: bool = False,
    layout: str | None = None,
) -> Replay:
    """Score the episodes of a log with a reward, and look for faults in both.

    Args:
        spec: Anything that `check` takes.
        log: A file of text, JSON lines, Parquet or arrays; a folder of Parquet; or a Minari dataset, or its id.
        columns: For a signal, its column, where that has another name.
        overrides: Fixed values of signals, parameters or weights. Text is read as YAML.
        progress: The share of training that is done, for schedules.
        tolerance: How far a logged reward may be from the spec's, relative to 1 or to its size.
        output: A CSV file to write every step's figures to.
        force: Replace `output` even if `replay` did not write it.
        layout: How the rows are laid out, where the log does not show it: "reset-row", "after", "before" or
            "final-row". "joined" or "interleaved" says what an episode's id means when it comes back.

    Raises:
        InvalidReward: If the reward has errors.
        RewardError: If the log cannot be read, lacks a signal, or makes a term that is not finite.
    """
    if not 0 <= progress <= 1:
        raise RewardKGError(f"`progress` is the share of training that is done, from 0 to 1, not {progress}")
    with (
        opened(spec, log, Hints(columns or {}, layout), overrides) as (resolved, rows),
        steps_written_to(Path(output), resolved.spec, log_name(log), force)
        if output
        else contextlib.nullcontext() as on_steps,
    ):
        scored_log = ScoredLog(resolved, rows, progress)
        evidence = Evidence(resolved, rows.table, tolerance)
        parts = []
        for logged, scored in scored_log:
            evidence.take_in(logged, scored)
            parts.append(_columns(logged, scored))
            if on_steps:
                on_steps(logged.names, scored)
        findings = evidence.findings(log_name(log), scored_log.violations)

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
        notes=[*scored_log.notes, *evidence.notes()],
        event_shares=evidence.event_shares,
        reading=scored_log.reading,
    )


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
