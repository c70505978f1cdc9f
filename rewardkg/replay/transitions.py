"""A log's rows as transitions, some whole episodes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.state import StateLayout
from rewardkg.expr.nodes import Array
from rewardkg.replay.columns import FLAGS, Columns
from rewardkg.replay.ordering import Order
from rewardkg.replay.table import Table
from rewardkg.spec.environment import Environment

# Where a step's state is. With `prev_` or `next_` columns, each row has it, as under "after".
Layout = Literal["reset-row", "after", "before", "final-row"]
_CELLS_A_CHUNK = 2_000_000


@dataclass(frozen=True)
class LoggedRows:
    """A log whose episodes and layout are known."""

    table: Table
    order: Order
    layout: Layout
    env: Environment
    fixed: Mapping[str, Any]  # signals that the user set

    def is_of_the_step(self, signal: str) -> bool:
        """An action or a reward belongs to a step, where all else belongs to a state."""
        declared = self.env.signals[signal]
        return self.env.is_action(signal) or (declared.from_ or "").startswith("reward") or declared.kind == "reward"

    @property
    def steps(self) -> tuple[Array, Array]:
        """Give, for each episode, the place in `order.rows` of its first step's action, and how many steps it has."""
        order = self.order
        if self.layout == "final-row":
            return order.first, np.minimum(order.end + 1, order.last) - order.first
        return order.first + (self.layout == "reset-row"), order.lengths - (self.layout != "after")

    @property
    def state_is_later(self) -> bool:
        """Whether the state after a step is on the row below its action."""
        return self.layout in ("before", "final-row")


@dataclass
class LoggedEpisodes:
    episodes: Episodes
    numbers: Array  # of each episode, among all of the log's
    names: list[str]  # likewise
    rows: Array  # each step's place in the file
    rewards: Array | None  # as they were logged
    terms: dict[str, Array] = field(default_factory=dict)  # likewise, with NaN for an empty cell

    def only(self, kept: Array) -> LoggedEpisodes:
        rewards = None if self.rewards is None else self.rewards[kept]
        terms = {name: paid[kept] for name, paid in self.terms.items()}
        return LoggedEpisodes(self.episodes.only(kept), self.numbers, self.names, self.rows[kept], rewards, terms)


def places_of(first: Array, counts: Array) -> Array:
    """Ranges that start at `first`, end to end."""
    return np.asarray(np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts))


class TransitionReader:
    def __init__(self, log: LoggedRows, needed: StateLayout) -> None:
        self._log, self._table, self._env = log, log.table, log.env
        self._looked_back = needed.reset_signals
        header = log.table.header
        self._sources = {name: header.sources[name] for name in needed.signals if name not in log.fixed}
        for name, source in self._sources.items():
            if name in header.too_wide or not (source.plain or source.next):
                raise RewardError(header.missing(name))
        self.columns = {column for source in self._sources.values() for column in source.columns}
        self._first, self._counts = log.steps
        self.count = int(self._counts.sum())

    def __iter__(self) -> Iterator[LoggedEpisodes]:
        numbers = np.flatnonzero(self._counts)
        if not len(numbers):
            why = ": with no `prev_` or `next_` columns, each episode's first row is its reset state"
            raise RewardError(f"the log holds no transition{why * (self._log.layout == 'reset-row')}")
        size = max(1000, _CELLS_A_CHUNK // (len(self.columns) + 8))
        chunks = np.cumsum(self._counts[numbers]) // size
        for places in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(chunks)) + 1):
            names = self._log.order.names
            yield self._transitions(
                numbers[places], [names[n] for n in numbers[places]] if names else list(map(str, places))
            )

    def _values(self, columns: Columns, rows: Array, shape: tuple[int, ...] = ()) -> Array:
        values = self._table.cells(columns, rows)
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values.T))[0]
            raise self._table.bad_cell(int(rows[row]), columns[column])
        return values.T.reshape(len(rows), *shape)

    def _flag(self, name: str, rows: Array) -> Array:
        column = self._table.header.special.get(name)
        if column is None:
            return np.zeros(len(rows), bool)
        (values,) = self._table.cells([column], rows)
        if len(bad := np.flatnonzero((values != 0) & (values != 1))):
            raise self._table.bad_cell(int(rows[bad[0]]), column, "true, false, 1 or 0")
        return np.asarray(values == 1)

    def _transitions(self, numbers: Array, names: list[str]) -> LoggedEpisodes:
        log, header, counts = self._log, self._table.header, self._counts[numbers]
        places = places_of(self._first[numbers], counts)
        first = np.cumsum(counts) - counts
        rows, states = log.order.rows[places], log.order.rows[places + log.state_is_later]
        flags = {name: self._flag(name, rows) for name in FLAGS}
        if log.layout == "final-row":  # the flag may be with the last action, or with the final state
            for name in header.special.keys() & FLAGS:
                last = first + counts - 1
                flags[name][last] |= self._table.cells([header.special[name]], states[last])[0] == 1
        at_reset, after, before = {}, {}, {}
        for name, value in log.fixed.items():
            after[name] = before[name] = np.broadcast_to(value, (len(rows), *self._env.signals[name].shape))
        for name, source in self._sources.items():
            own = rows if log.is_of_the_step(name) else states
            after[name] = self._values(source.next or source.plain or [], own, self._env.signals[name].shape)
            if header.has_next and not source.next and not source.prev:
                self._refuse_if_ambiguous(name, after[name], first)
            if name not in self._looked_back:
                continue
            if columns := source.plain if source.next else source.prev:
                before[name] = self._before(name, columns, rows, first)
            elif self._env.initial(name) is None:
                at_reset[name] = self._at_reset(name, log.order.rows[log.order.first[numbers]])
        reward = self._values([header.special["reward"]], rows) if "reward" in header.special else None
        terms = dict(zip(header.terms, self._table.cells(list(header.terms.values()), rows), strict=True))
        episodes = Episodes(first, at_reset, after, flags["terminated"], flags["truncated"], before=before)
        if "done" in header.special:
            self._take_done(episodes, flags["done"])
        return LoggedEpisodes(episodes, numbers, names, states, reward, terms)

    def _take_done(self, episodes: Episodes, done: Array) -> None:
        """`done` is whichever flag the log lacks. Alone, it is a termination unless it comes at the time limit."""
        special = self._table.header.special
        if "terminated" in special:
            episodes.truncated = done & ~episodes.terminated
            return
        if "truncated" not in special:
            episodes.truncated = done & (episodes.step_numbers + 1 == self._env.max_steps)
        episodes.terminated = done & ~episodes.truncated

    def _before(self, name: str, columns: Columns, rows: Array, first: Array) -> Array:
        shape = self._env.signals[name].shape
        before = np.empty((len(rows), *shape))
        is_logged = np.ones(len(rows), bool)
        if (initial := self._env.initial(name)) is not None:
            before[first] = initial
            is_logged[first] = False
        before[is_logged] = self._values(columns, rows[is_logged], shape)
        return before

    def _at_reset(self, name: str, first_rows: Array) -> Array:
        if self._log.layout == "after" or (self._log.state_is_later and self._log.is_of_the_step(name)):
            other = "" if self._table.header.has_pairs else "; if the first row is a reset, give `--layout reset-row`"
            raise RewardError(
                f"the reward reads `{name}` before the step too, and each row is a step; "
                f"add `prev_{name}`, or `{name}` and `next_{name}`{other}"
            )
        return self._values(self._sources[name].plain or [], first_rows, self._env.signals[name].shape)

    def _refuse_if_ambiguous(self, name: str, values: Array, first: Array) -> None:
        """Beside `next_` columns, a plain one is the state before the step, and the state after is unknown."""
        if self._log.is_of_the_step(name):
            return
        if (values != np.repeat(values[first], np.diff(first, append=len(values)), axis=0)).any():
            raise RewardError(
                f"the log has `next_` columns, but none for `{name}`; if `{name}` is already the value after the step, "
                f"say so with `--column next_{name}={name}`"
            )
