"""A log's rows as transitions, some whole episodes at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError
from rewardkg.replay.columns import Columns
from rewardkg.replay.table import Table
from rewardkg.spec.models import Environment

_CELLS_A_CHUNK = 2_000_000


@dataclass
class Transitions:
    """Each array has an entry for each transition, but `first` and `names`, which have one for each episode."""

    after: dict[str, Array]
    before: dict[str, Array]  # for the signals that are looked back on
    terminated: Array
    truncated: Array
    logged_reward: Array | None
    row: Array
    first: Array
    names: list[str]

    @property
    def lengths(self) -> Array:
        return np.diff(self.first, append=len(self.row))


class TransitionReader:
    def __init__(
        self, table: Table, env: Environment, signals: list[str], looked_back: set[str], fixed: Mapping[str, Any]
    ) -> None:
        self._table, self._env, self._fixed, self._looked_back = table, env, fixed, looked_back
        header = table.header
        self._sources = {name: header.sources[name] for name in signals if name not in fixed}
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

    def __iter__(self) -> Iterator[Transitions]:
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

    def _transitions(self, start: int, rows: Array, first: Array, flags: dict[str, Array]) -> Transitions:
        special = self._table.header.special
        for name in flags.keys() & special.keys():
            if len(bad := np.flatnonzero(self._cells[special[name]][rows] != flags[name][rows])):
                raise self._table.bad_cell(int(self._written[rows[bad[0]]]), special[name], "true, false, 1 or 0")
        after, before = {}, {}
        for name, value in self._fixed.items():
            after[name] = before[name] = np.broadcast_to(value, (len(rows), *self._env.signals[name].shape))
        for name, source in self._sources.items():
            after[name] = self._values(source.next or source.plain or [], rows, self._env.signals[name].shape)
            if self._has_next and not source.next and not source.prev:
                self._refuse_if_ambiguous(name, after[name], first)
            if name in self._looked_back:
                before[name] = self._before(name, after[name], rows, first)
        numbers = range(self._episodes, self._episodes + len(first))
        self._episodes += len(first)
        names = self._table.episode_names(start + rows[first]) if "episode" in special else list(map(str, numbers))
        reward = self._values([special["reward"]], rows) if "reward" in special else None
        return Transitions(
            after,
            before,
            flags["terminated"][rows],
            flags["truncated"][rows],
            reward,
            self._written[rows],
            first,
            names,
        )

    def _before(self, name: str, after: Array, rows: Array, first: Array) -> Array:
        source, shape, initial = self._sources[name], after.shape[1:], self._env.initial(name)
        columns = source.plain if source.next else source.prev
        before = np.roll(after, 1, axis=0)
        if columns:
            given = np.ones(len(rows), bool)
            given[first] = initial is None
            before[given] = self._values(columns, rows[given], shape)
        elif initial is None and self._has_reset_rows:
            before[first] = self._values(source.plain or [], rows[first] - 1, shape)
        elif initial is None:
            raise RewardError(
                f"the reward reads `{name}` before the step too; add `prev_{name}`, or `{name}` and `next_{name}`"
            )
        if initial is not None:
            before[first] = initial
        return before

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
