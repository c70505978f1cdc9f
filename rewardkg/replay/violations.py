"""Constraints on every row of a log: also on a reset, on padding, and after the spec has ended an episode."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scorer import Scorer
from rewardkg.expr.nodes import Array, Node
from rewardkg.replay.columns import Columns
from rewardkg.replay.transitions import LoggedRows, places_of
from rewardkg.spec.resolved import ResolvedReward

_ROWS_AT_ONCE = 100_000


class Violations:
    def __init__(self, log: LoggedRows, resolved: ResolvedReward, names: Iterable[str]) -> None:
        self._log, self._resolved = log, resolved
        self.by_episode = {name: np.zeros(len(log.order.first)) for name in names}
        """How many rows of each episode break each constraint."""
        self.first_row: dict[str, int] = {}

    def add(self, name: str, episodes: Array, rows: Array) -> None:
        np.add.at(self.by_episode[name], episodes, 1)
        if len(rows):
            self.first_row[name] = min(self.first_row.get(name, self._log.table.count), int(rows.min()))

    def add_rows_that_are_no_steps(self) -> None:
        for name in self.by_episode:
            found = [np.zeros(0, int)]
            for clause in _clauses(self._resolved.violations[name]):
                leaves = [leaf.detail for leaf in clause.inputs]
                if leaves and all(leaf.kind == "signal" and leaf.lag == 0 for leaf in leaves):
                    found += self._broken(clause, [leaf.name for leaf in leaves])
            places = np.unique(np.concatenate(found))
            episodes = np.searchsorted(self._log.order.first, places, "right") - 1
            self.add(name, episodes, self._log.order.rows[places])

    def _broken(self, clause: Node, signals: list[str]) -> Iterator[Array]:
        """Places in the log's order. A row is looked at if it has all of these signals, and no step has read them."""
        log, order = self._log, self._log.order
        first, counts = log.steps
        shift = log.state_is_later and not all(map(log.is_of_the_step, signals))
        sources = {name: log.table.header.sources[name] for name in signals if name not in log.fixed}
        after = {name: source.next or source.plain for name, source in sources.items()}
        yield self._broken_at(places_of(order.first, first + shift - order.first), clause, after)
        yield self._broken_at(places_of(first + shift + counts, order.last + 1 - first - shift - counts), clause, after)

        # Beside `prev_` or `next_` columns, a row also has the state before its step, which is new after a reset.
        before = {name: source.plain if source.next else source.prev for name, source in sources.items()}
        if all(before.values()) and len(found := self._broken_at(np.arange(len(order.rows)), clause, before)):
            yield np.setdiff1d(found, np.setdiff1d(self._broken_at(found - 1, clause, after) + 1, order.first))

    def _broken_at(self, places: Array, clause: Node, columns: Mapping[str, Columns | None]) -> Array:
        """A logger that has no values for such rows leaves them blank, or fills them all with zeros."""
        log, scorer = self._log, Scorer(self._resolved, [clause])
        found, has_values = [places[:0]], False
        for start in range(0, len(places), _ROWS_AT_ONCE):
            some = places[start : start + _ROWS_AT_ONCE]
            never = np.zeros(len(some), bool)
            is_known = ~never
            values = {
                name: np.broadcast_to(one, (len(some), *log.env.signals[name].shape)) for name, one in log.fixed.items()
            }
            for name, own in columns.items():
                cells = log.table.cells(own or [], log.order.rows[some])
                is_known &= ~np.isnan(cells).any(0)
                has_values |= bool(np.nan_to_num(cells).any())
                values[name] = cells.T.reshape(len(some), *log.env.signals[name].shape)
            (is_broken,) = scorer.values(Episodes(np.arange(len(some)), {}, values, never, never))
            found.append(some[is_broken & is_known])
        return np.concatenate(found if has_values else found[:1])


def _clauses(violation: Node) -> Iterator[Node]:
    """`a and b` is broken if either is, so a row that lacks the signals of one can still break the other."""
    pending = [violation.args[0] if violation.op.name == "not" else ~violation]
    while pending:
        required = pending.pop()
        if required.op.name == "and" and not required.shape:
            pending += required.args
        else:
            yield ~required
