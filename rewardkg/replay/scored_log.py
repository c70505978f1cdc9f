"""A log's episodes under a reward, some at a time. Replay and evaluation both read a log through this."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.expr.functions import FALSE, any_of
from rewardkg.expr.nodes import Node, substitute
from rewardkg.findings import RewardError
from rewardkg.replay.columns import FLAGS
from rewardkg.replay.incentives import nodes_to_score
from rewardkg.replay.logs import Rows
from rewardkg.replay.transitions import LoggedEpisodes, TransitionReader
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import SIMULATOR_TERMINATED


class ScoredLog:
    """The reward needs its signals. A metric or a reported constraint is left out if the log lacks one of its own."""

    def __init__(self, resolved: ResolvedReward, table: Rows, fixed: Mapping[str, Any], progress: float = 1.0) -> None:
        self._resolved = resolved
        self._table = table
        self._progress = progress
        self._logged = {name for name, one in table.header.sources.items() if one.plain or one.next} | fixed.keys()
        self._left_out = 0
        self.unmeasured: dict[tuple[str, str], str] = {}
        """For "metric" or "constraint" and its name, a signal that the log lacks."""
        constraints = self._measurable("constraint", resolved.violations)
        metrics = self._measurable("metric", resolved.metrics)
        # One of the spec's endings holds, whatever the log's flag says.
        any_ending = any_of([*resolved.endings.values(), *resolved.fatal_violations])
        own_ending = substitute(any_ending, {SIMULATOR_TERMINATED: FALSE})
        self._scorer = RewardScorer(
            resolved, metrics, constraints, {"own_ending": own_ending, **nodes_to_score(resolved)}
        )
        self.reader = TransitionReader(table, resolved.spec.environment, self._scorer.layout, fixed)

    def _measurable(self, what: str, nodes: Mapping[str, Node]) -> list[str]:
        for name, node in nodes.items():
            read = [leaf.detail.name for leaf in self._resolved.inputs([node]) if leaf.detail.kind == "signal"]
            if lacking := [signal for signal in read if signal not in self._logged]:
                self.unmeasured[what, name] = lacking[0]
        return [name for name in nodes if (what, name) not in self.unmeasured]

    @property
    def notes(self) -> list[str]:
        """They are whole once the log has been read."""
        header = self._table.header
        notes = []
        for (what, name), signal in self.unmeasured.items():
            cause = header.missing(signal) if signal in header.too_wide else f"the log has no `{signal}`"
            notes.append(f"the {what} `{name}` was not measured: {cause}")
        if self._left_out:
            notes.append(f"{self._left_out:,} rows come after the spec had ended their episode, and were left out")
        return notes

    def __iter__(self) -> Iterator[tuple[LoggedEpisodes, ScoredEpisodes]]:
        for logged in self.reader:
            scored = self._scorer.score(dataclasses.replace(logged.episodes, progress=self._progress))
            if not scored.kept.all():
                self._refuse_unmarked_episodes(logged, scored)
                self._left_out += len(scored.kept) - scored.episodes.steps
                logged = logged.only(scored.kept)
            self._refuse_non_finite(logged, scored)
            yield logged, scored

    def _refuse_unmarked_episodes(self, logged: LoggedEpisodes, scored: ScoredEpisodes) -> None:
        """In a log that marks no episode's end, the rows after the spec's ending may well be the next episode."""
        if self._table.header.special.keys().isdisjoint({"episode", *FLAGS}):
            place = self._table.place(int(logged.rows[scored.kept.argmin() - 1]))
            raise RewardError(
                f"an episode ends at {place}, and more rows follow; add an `episode` column to tell them apart"
            )

    def _refuse_non_finite(self, logged: LoggedEpisodes, scored: ScoredEpisodes) -> None:
        for name, paid in scored.terms.items():
            finite = np.isfinite(paid)
            if not finite.all():
                step = finite.argmin()
                raise RewardError(f"term `{name}` is {paid[step]} at {self._table.place(int(logged.rows[step]))}")
