"""Which of a log's columns hold which signals."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rewardkg.findings import RewardError, RewardKGError, did_you_mean
from rewardkg.spec.models import Environment
from rewardkg.spec.origins import parse_origin

SPECIAL = ("episode", "terminated", "truncated", "reward")
Columns = list[int]  # one for each element of a signal, in row-major order


@functools.lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    """`Obs[16]`, `obs.16` and `obs_16` are one name."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def element_names(stem: str, shape: tuple[int, ...]) -> list[str]:
    return ["_".join([stem, *map(str, index)]) for index in np.ndindex(*shape)]


def _spellings(env: Environment, name: str, renamed: Mapping[str, str], prefix: str) -> Iterator[list[str]]:
    signal = env.signals[name]
    size = int(np.prod(signal.shape))
    stems = [renamed.get(prefix + name) or prefix + renamed.get(name, name)]
    if signal.from_ and name not in renamed:
        path = parse_origin(signal.from_).path
        last = path[-1][0] if path and isinstance(path[-1], tuple) and len(path[-1]) == 1 else None
        if isinstance(last, slice) and min(last.start or 0, last.step or 1) >= 0:
            whole = prefix + signal.from_[: signal.from_.rindex("[")]
            yield [f"{whole}_{(last.start or 0) + i * (last.step or 1)}" for i in range(size)]
        elif not re.search(r"\[[^]]*[-:]", signal.from_):
            stems.append(prefix + signal.from_)
    for stem in stems:
        yield element_names(stem, signal.shape)
        yield element_names(stem, (size,))
        yield from [[stem]] * (size == 1)


@dataclass(frozen=True)
class Source:
    """A signal's columns. `plain` is the value after the step unless there is a `next`."""

    plain: Columns | None
    prev: Columns | None
    next: Columns | None


class Header:
    def __init__(self, names: Sequence[str], env: Environment, renamed: Mapping[str, str]) -> None:
        self.names, self._env, self._renamed = list(names), env, renamed
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(normalised(name), []).append(position)
        self.sources = {
            name: Source(*(self._signal(name, prefix) for prefix in ("", "prev_", "next_"))) for name in env.signals
        }
        claimed = {column for source in self.sources.values() for column in source.plain or ()}
        found = {name: self._find([renamed.get(name, name)]) for name in SPECIAL}
        self.special = {name: at[0] for name, at in found.items() if at and (at[0] not in claimed or name in renamed)}

    @property
    def recognised(self) -> int:
        return len(self.special) + sum(bool(source.plain or source.next) for source in self.sources.values())

    def _signal(self, name: str, prefix: str) -> Columns | None:
        # By its own name first, which `_spellings` gives after a slice's columns.
        spellings = sorted(
            _spellings(self._env, name, self._renamed, prefix), key=lambda names: not names[0].startswith(prefix + name)
        )
        return next(filter(None, map(self._find, spellings)), None)

    def _find(self, names: list[str]) -> Columns | None:
        columns = []
        for name in names:
            found = self._positions.get(normalised(name), [])
            exact = [position for position in found if self.names[position].strip() == name] or found
            if len(exact) > 1:
                raise RewardError(f"the column `{name}` is given {len(exact)} times")
            if not exact:
                return None
            columns.append(exact[0])
        return columns

    def check_renames(self) -> None:
        known = [*SPECIAL, *(prefix + name for name in self._env.signals for prefix in ("", "prev_", "next_"))]
        for name, column in self._renamed.items():
            if name not in known:
                raise RewardKGError(f"--column {name}={column}: the spec has no signal `{name}`; write SIGNAL=COLUMN")
            if not any(
                one == normalised(column) or one.startswith(normalised(column) + "_") for one in self._positions
            ):
                raise RewardKGError(f"--column {name}={column}: the log has no column `{column}`")

    def missing(self, name: str) -> str:
        wanted = element_names(self._renamed.get(name, name), self._env.signals[name].shape)
        lacking = next((one for one in wanted if normalised(one) not in self._positions), wanted[0])
        hint = did_you_mean(lacking, (one for one in self.names if one not in wanted))
        return (
            f"there is no column `{lacking}` for the signal `{name}`; "
            f"{hint + ' ' if hint else ''}`--column {name}=COLUMN` names another"
        )
