"""Episodes as a store keeps them: a CSV that `replay` can read too. Each is a row at reset, then one for each step."""

from __future__ import annotations

import csv
import io
import re
from typing import Any

import numpy as np

from rewardkg.compiler.episodes import Episodes, element_names
from rewardkg.expr.nodes import Array
from rewardkg.spec.environment import Environment


def episodes_as_log(episodes: Episodes, rewards: Array | None = None, after: int = 0) -> str:
    """Write episodes as CSV. `after` counts the episodes that the file has already, under its header."""
    columns = {} if rewards is None else {"reward": rewards}
    columns |= {**episodes.signals, "terminated": episodes.terminated, "truncated": episodes.truncated}
    table = np.hstack([values.reshape(episodes.steps, -1) for values in columns.values()], dtype=float)
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    header = ["episode"]
    for name, values in columns.items():
        header += element_names(name, values.shape[1:])
    if not after:
        rows.writerow(header)
    for number, steps in enumerate(np.split(table, episodes.first[1:])):
        at_reset: list[Any] = [after + number]
        for name, values in columns.items():
            at_reset += (
                np.ravel(episodes.start[name][number]).tolist() if name in episodes.start else [""] * values[0].size
            )
        rows.writerow(at_reset)
        rows.writerows([after + number, *row] for row in steps.tolist())
    return text.getvalue()


class StoredLog:
    """The cells of a file that `episodes_as_log` wrote."""

    def __init__(self, log: bytes) -> None:
        self._header, *rows = csv.reader(log.decode().splitlines())
        self._table = np.array([[cell or "nan" for cell in row] for row in rows], float)
        self._is_reset = np.diff(self._table[:, 0], prepend=-1) != 0

    def on_steps(self, name: str) -> Array:
        """Every element of a signal, whatever its shape, on every step."""
        is_its = [bool(re.fullmatch(rf"{re.escape(name)}(_\d+)*", column)) for column in self._header]
        return np.asarray(self._table[~self._is_reset][:, is_its])

    def episodes(self, then: Environment, now: Environment) -> Episodes:
        """Written under one version, with the signals as another names them.

        A signal is the same if it has the same `from` and shape. One that the log lacks is left out.
        """
        is_reset = self._is_reset
        start, signals = {}, {}
        for name, signal in now.signals.items():
            wanted = signal.from_ or name, signal.shape
            same = (old for old, one in then.signals.items() if (one.from_ or old, one.shape) == wanted)
            values = next((found for old in same if (found := self._columns(old, signal.shape)) is not None), None)
            if values is not None:
                signals[name] = values[~is_reset]
                if not np.isnan(values[is_reset]).any():
                    start[name] = values[is_reset]
        first = np.flatnonzero(is_reset) - np.arange(is_reset.sum())
        flags = (self._table[~is_reset, self._header.index(flag)] == 1 for flag in ("terminated", "truncated"))
        return Episodes(first, start, signals, next(flags), next(flags))

    def _columns(self, name: str, shape: tuple[int, ...]) -> Array | None:
        names = element_names(name, shape)
        if names[0] not in self._header:
            return None
        first = self._header.index(names[0])
        return self._table[:, first : first + len(names)].reshape(-1, *shape)
