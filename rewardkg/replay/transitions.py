"""A log's rows as transitions, some whole episodes at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.state import StateLayout
from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError
from rewardkg.replay.columns import FLAGS, GROUPS, Columns
from rewardkg.replay.logs import Rows
from rewardkg.spec.environment import Environment

_CELLS_A_CHUNK = 2_000_000
_MOST_LISTED = 12


@dataclass
class LoggedEpisodes:
    episodes: Episodes
    names: list[str]  # of each episode
    rows: Array  # each step's place in the file
    rewards: Array | None  # as they were logged
    terms: dict[str, Array] = field(default_factory=dict)  # likewise, with NaN for an empty cell

    def only(self, kept: Array) -> LoggedEpisodes:
        rewards = None if self.rewards is None else self.rewards[kept]
        terms = {name: paid[kept] for name, paid in self.terms.items()}
        return LoggedEpisodes(self.episodes.only(kept), self.names, self.rows[kept], rewards, terms)


class TransitionReader:
    def __init__(self, table: Rows, env: Environment, layout: StateLayout, fixed: Mapping[str, Any]) -> None:
        self._table = table
        self._env = env
        self._fixed = fixed
        self._looked_back = layout.reset_signals
        header = table.header
        self._sources = {name: header.sources[name] for name in layout.signals if name not in fixed}
        self._has_next = any(source.next for source in header.sources.values())
        self._has_reset_rows = not self._has_next and not any(source.prev for source in header.sources.values())
        for name, source in self._sources.items():
            if name in header.too_wide or not (source.plain or source.next):
                raise RewardError(header.missing(name))
        columns = [column for source in self._sources.values() for column in source.columns]
        columns += [column for name, column in header.special.items() if name not in GROUPS]
        columns += header.terms.values()
        self._used = {*columns, *header.special.values()}
        self.count = table.load(columns)
        self._chunk = max(1000, _CELLS_A_CHUNK // (len(columns) + 8))
        self._episodes = 0

    def __iter__(self) -> Iterator[LoggedEpisodes]:
        start, size = 0, self._chunk
        while start < self.count:
            self._cells, episode, self._written = self._table.rows(start, start + size)
            flags = {name: self._flag(name) for name in FLAGS}
            ended = flags["terminated"] | flags["truncated"] | flags["done"]
            is_first = np.concatenate([[True], (episode[1:] != episode[:-1]) | ended[:-1]])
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
        terms = {name: self._cells[column][rows] for name, column in self._table.header.terms.items()}
        episodes = Episodes(first, at_reset, after, flags["terminated"][rows], flags["truncated"][rows], before=before)
        if "done" in special:
            self._take_done(episodes, flags["done"][rows])
        return LoggedEpisodes(episodes, names, self._written[rows], reward, terms)

    def _take_done(self, episodes: Episodes, done: Array) -> None:
        """`done` is whichever flag the log lacks. Alone, it is a termination unless it comes at the time limit."""
        special = self._table.header.special
        if "terminated" in special:
            episodes.truncated = done & ~episodes.terminated
            return
        if "truncated" not in special:
            episodes.truncated = done & (episodes.step_numbers + 1 == self._env.max_steps)
        episodes.terminated = done & ~episodes.truncated

    @property
    def reading(self) -> str:
        """How the log is taken, in one line: where steps and episodes are, and which columns are not used."""
        header = self._table.header
        named = {role: f"`{header.names[column]}`" for role, column in header.special.items()}
        if self._has_reset_rows:
            parts = ["each episode's first row is its reset state, and each later row the state after a step"]
        elif self._has_next:
            parts = ["each row is a step, with the state after it in the `next` columns"]
        else:
            parts = ["each row is a step, with the state before it in the `prev` columns"]
        marks = [named[role] for role in (*GROUPS, *FLAGS) if role in named]
        parts.append(f"episodes are told apart by {', '.join(marks)}" if marks else "it is all one episode")
        if "done" in named and "terminated" not in named and "truncated" not in named:
            limit = f", except at step {self._env.max_steps}" if self._env.max_steps else ""
            parts.append(f"{named['done']} is taken as a termination{limit}")
        ignored = _in_brief([name for column, name in enumerate(header.names) if column not in self._used])
        parts.append(f"ignored columns: {ignored}" if ignored else "no column is ignored")
        return "; ".join(parts)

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


def _in_brief(columns: list[str]) -> str:
    """Three or more elements of one vector are given by their stem."""
    by_stem: dict[str, list[str]] = {}
    for column in filter(None, map(str.strip, columns)):
        by_stem.setdefault(re.sub(r"([\W_]+\d+\]?)+$", "", column), []).append(column)
    names = []
    for stem, elements in by_stem.items():
        names += [f"{len(elements)} of {stem}_*"] if len(elements) > 2 else [one[:40] for one in elements]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
