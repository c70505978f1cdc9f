"""A log's rows as transitions, some whole episodes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.state import StateLayout
from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError
from rewardkg.replay.columns import Columns
from rewardkg.replay.table import Table
from rewardkg.spec.models import Environment

_CELLS_A_CHUNK = 2_000_000


@dataclass
class LoggedEpisodes:
    episodes: Episodes
    names: list[str]  # of each episode
    rows: Array  # each step's place in the file
    rewards: Array | None  # as they were logged

    def only(self, kept: Array) -> LoggedEpisodes:
        rewards = None if self.rewards is None else self.rewards[kept]
        return LoggedEpisodes(self.episodes.only(kept), self.names, self.rows[kept], rewards)


class TransitionReader:
    def __init__(self, table: Table, env: Environment, layout: StateLayout, fixed: Mapping[str, Any]) -> None:
        self._table = table
        self._env = env
        self._fixed = fixed
        self._looked_back = layout.reset_signals
        header = table.header
        self._sources = {name: header.sources[name] for name in layout.signals if name not in fixed}
        self._has_next = any(source.next for source in header.sources.values())
        self._has_reset_rows = not self._has_next and not any(source.prev for source in header.sources.values())
        for name, source in self._sources.items():
            if not (source.plain or source.next):
                raise RewardError(header.missing(name))
        columns = [
            column for source in self._sources.values() for part in vars(source).values() for column in part or ()
        ]
        columns += [column for name, column in header.special.items() if name != "episode"]
        self.count = table.load(columns)
        self._chunk = max(1000, _CELLS_A_CHUNK // (len(columns) + 8))
        self._episodes = 0

    def __iter__(self) -> Iterator[LoggedEpisodes]:
        start, size = 0, self._chunk
        while start < self.count:
            self._cells, episode, self._written = self._table.rows(start, start + size)
            flags = {name: self._flag(name) for name in ("terminated", "truncated")}
            is_first = np.concatenate(
                [[True], (episode[1:] != episode[:-1]) | (flags["terminated"] | flags["truncated"])[:-1]]
            )
            firsts = np.flatnonzero(is_first)
            stop = len(episode) if start + size >= self.count else int(firsts[-1])  # the last episode may go on
            if stop == 0:
                size *= 2
                continue
            rows = np.flatnonzero(~is_first[:stop]) if self._has_reset_rows else np.arange(stop)
            if len(rows):
                yield self._transitions(start, rows, np.flatnonzero(is_first[rows - self._has_reset_rows]), flags)
            start, size = start + stop, self._chunk
        if not self._episodes:
            why = ": with no `prev_` or `next_` columns, each episode's first row is its reset state" * bool(self.count)
            raise RewardError(f"the log holds no transition{why}")

    def _flag(self, name: str) -> Array:
        column = self._table.header.special.get(name)
        return np.zeros(len(self._written), bool) if column is None else np.asarray(self._cells[column] == 1)

    def _values(self, columns: Columns, rows: Array, shape: tuple[int, ...] = ()) -> Array:
        values = np.array([self._cells[column][rows] for column in columns])
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values.T))[0]
            raise self._table.bad_cell(int(self._written[rows[row]]), columns[column])
        return values.T.reshape(len(rows), *shape)

    def _transitions(self, start: int, rows: Array, first: Array, flags: dict[str, Array]) -> LoggedEpisodes:
        special = self._table.header.special
        for name in flags.keys() & special.keys():
            if len(bad := np.flatnonzero(self._cells[special[name]][rows] != flags[name][rows])):
                raise self._table.bad_cell(int(self._written[rows[bad[0]]]), special[name], "true, false, 1 or 0")
        at_reset, after, before = {}, {}, {}
        for name, value in self._fixed.items():
            after[name] = before[name] = np.broadcast_to(value, (len(rows), *self._env.signals[name].shape))
        for name, source in self._sources.items():
            after[name] = self._values(source.next or source.plain or [], rows, self._env.signals[name].shape)
            if self._has_next and not source.next and not source.prev:
                self._refuse_if_ambiguous(name, after[name], first)
            if name not in self._looked_back:
                continue
            if columns := source.plain if source.next else source.prev:
                before[name] = self._before(name, columns, rows, first)
            elif self._env.initial(name) is None:
                at_reset[name] = self._at_reset(name, rows[first] - 1)
        numbers = range(self._episodes, self._episodes + len(first))
        self._episodes += len(first)
        names = self._table.episode_names(start + rows[first]) if "episode" in special else list(map(str, numbers))
        reward = self._values([special["reward"]], rows) if "reward" in special else None
        episodes = Episodes(first, at_reset, after, flags["terminated"][rows], flags["truncated"][rows], before=before)
        return LoggedEpisodes(episodes, names, self._written[rows], reward)

    def _before(self, name: str, columns: Columns, rows: Array, first: Array) -> Array:
        shape = self._env.signals[name].shape
        before = np.empty((len(rows), *shape))
        is_logged = np.ones(len(rows), bool)
        if (initial := self._env.initial(name)) is not None:
            before[first] = initial
            is_logged[first] = False
        before[is_logged] = self._values(columns, rows[is_logged], shape)
        return before

    def _at_reset(self, name: str, reset_rows: Array) -> Array:
        if not self._has_reset_rows:
            raise RewardError(
                f"the reward reads `{name}` before the step too; add `prev_{name}`, or `{name}` and `next_{name}`"
            )
        return self._values(self._sources[name].plain or [], reset_rows, self._env.signals[name].shape)

    def _refuse_if_ambiguous(self, name: str, values: Array, first: Array) -> None:
        """Beside `next_` columns, a plain one is the state before the step, and the state after is unknown."""
        signal = self._env.signals[name]
        if self._env.is_action(name) or signal.from_ == "reward" or signal.kind == "reward":
            return
        if (values != np.repeat(values[first], np.diff(first, append=len(values)), axis=0)).any():
            raise RewardError(
                f"the log has `next_` columns, but none for `{name}`; if `{name}` is already the value after the step, "
                f"say so with `--column next_{name}={name}`"
            )
