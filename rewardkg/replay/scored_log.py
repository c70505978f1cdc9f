"""A log's episodes under a reward, some at a time. Replay and evaluation both read a log through this."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.expr.nodes import Node
from rewardkg.replay.incentives import nodes_to_score
from rewardkg.replay.layouts import own_ending
from rewardkg.replay.logs import reading
from rewardkg.replay.transitions import LoggedEpisodes, LoggedRows, TransitionReader
from rewardkg.replay.violations import Violations
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED


class ScoredLog:
    """The reward needs its signals. A metric or a reported constraint is left out if the log lacks one of its own."""

    def __init__(self, resolved: ResolvedReward, log: LoggedRows, progress: float = 1.0) -> None:
        self._resolved = resolved
        self._log, self._table = log, log.table
        self._progress = progress
        self._logged = {name for name, one in log.table.header.sources.items() if one.plain or one.next} | set(
            log.fixed
        )
        self._left_out = int((log.order.last - log.order.end).sum()) * (log.layout != "final-row")
        self._unmeasured: dict[tuple[str, str], str] = {}
        """For "metric" or "constraint" and its name, a signal that the log lacks."""
        constraints = self._measurable("constraint", {name: [node] for name, node in resolved.violations.items()})
        metrics = self._measurable("metric", {name: resolved.measuring(name) for name in resolved.metrics})
        extras = {"own_ending": own_ending(resolved), "success": resolved.ending("success"), **nodes_to_score(resolved)}
        self._scorer = RewardScorer(resolved, metrics, constraints, extras)
        self._reader = TransitionReader(log, self._scorer.layout)
        self.refuse_without_flags(resolved.violations)
        if not resolved.endings or SIMULATOR_TERMINATED in resolved.inputs(resolved.endings.values()):
            paid = {one.name: one.paid for one in resolved.payments if not one.is_potential}
            self.refuse_without_flags(resolved.metrics | paid)  # the spec's own endings cannot tell them
        self.reading = reading(log, self._reader.columns)
        self.violations = Violations(log, resolved, constraints)

    def _measurable(self, what: str, nodes: Mapping[str, list[Node]]) -> list[str]:
        for name, own in nodes.items():
            read = [leaf.detail.name for leaf in self._resolved.inputs(own) if leaf.detail.kind == "signal"]
            if lacking := [signal for signal in read if signal not in self._logged]:
                self._unmeasured[what, name] = lacking[0]
        return [name for name in nodes if (what, name) not in self._unmeasured]

    def refuse_without_flags(self, readers: Mapping[str, Node]) -> None:
        """Without the column, every episode would seem never to terminate."""
        if self._table.header.special.keys() & {"terminated", "done"}:
            return
        for name, node in readers.items():
            read = self._resolved.inputs([node])
            if SIMULATOR_TERMINATED in read and SIMULATOR_TRUNCATED not in read:
                raise RewardError(
                    f"`{name}` needs the simulator's `terminated` flag, and the log has no such column; "
                    "`--column terminated=COLUMN` names another"
                )

    @property
    def notes(self) -> list[str]:
        """The notes on a log, which are whole once the log has been read."""
        header = self._table.header
        notes = []
        for (what, name), signal in self._unmeasured.items():
            cause = header.missing(signal) if signal in header.too_wide else f"the log has no `{signal}`"
            notes.append(f"the {what} `{name}` was not measured: {cause}")
        if self._left_out:
            notes.append(f"{self._left_out:,} rows come after their episode's end, and count only for the constraints")
        if self._log.layout == "before":
            notes.append("each episode's last step is left out, since the log lacks the state after it")
        return notes

    def __iter__(self) -> Iterator[tuple[LoggedEpisodes, ScoredEpisodes]]:
        for logged in self._reader:
            scored = self._scorer.score(dataclasses.replace(logged.episodes, progress=self._progress))
            self._count_violations(logged, scored)
            if not scored.kept.all():
                self._refuse_unmarked_episodes(logged, scored)
                self._left_out += len(scored.kept) - scored.episodes.steps
                logged = logged.only(scored.kept)
            self._refuse_non_finite(logged, scored)
            yield logged, scored
        self.violations.add_rows_that_are_no_steps()

    def _count_violations(self, logged: LoggedEpisodes, scored: ScoredEpisodes) -> None:
        for name, is_broken in scored.violations_as_given.items():
            steps = np.flatnonzero(is_broken)
            episodes = logged.numbers[np.searchsorted(logged.episodes.first, steps, "right") - 1]
            self.violations.add(name, episodes, logged.rows[steps])

    def _refuse_unmarked_episodes(self, logged: LoggedEpisodes, scored: ScoredEpisodes) -> None:
        """In a log that marks no episode's end, the rows after the spec's ending may well be the next episode."""
        order = self._log.order
        marks = {"episode", "first", "terminated", "truncated", "done"}
        if marks.isdisjoint(self._table.header.special) and order.first_step is None:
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
