"""Which of a log's columns hold which signals."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardkg.findings import RewardError, RewardKGError, did_you_mean
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.origins import parse_origin

# The columns that are no signal, each by the names that loggers and datasets give it.
SPECIAL = {
    "episode": ("episode", "episode_id", "episode_index", "episode_idx", "ep", "ep_id", "trajectory", "trajectory_id"),
    "env": ("env", "env_id", "env_index", "env_idx"),
    "terminated": ("terminated", "terminations", "terminal", "terminals", "is_terminal"),
    "truncated": ("truncated", "truncations", "timeout", "timeouts", "time_out", "time_outs"),
    "done": ("done", "dones", "is_last"),
    "reward": ("reward", "rewards"),
}
FLAGS = ("terminated", "truncated", "done")
GROUPS = ("env", "episode")
_WHEN = {"": ("{}",), "prev_": ("prev_{}", "{}_prev", "previous_{}"), "next_": ("next_{}", "{}_next")}
_ROOTS = {"obs": ("obs", "observation", "observations"), "action": ("action", "actions"), "info": ("info", "infos")}
_TERMS = ("term_{}", "terms_{}", "reward_{}", "reward_terms_{}", "info_reward_terms_{}", "info_reward_{}")
Columns = list[int]  # one for each element of a signal, in row-major order


@functools.lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    """`Obs[16]`, `obs.16` and `obs_16` are one name."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def element_names(stem: str, shape: tuple[int, ...]) -> list[str]:
    return ["_".join([stem, *map(str, index)]) for index in np.ndindex(*shape)]


class _Spelling(NamedTuple):
    """A way to name a signal's columns. If the log has any of `beyond`, they hold a larger array than the signal."""

    names: list[str]
    beyond: list[str]


def _of_whole(stem: str, shape: tuple[int, ...]) -> Iterator[_Spelling]:
    size = int(np.prod(shape))
    if size == 1:
        yield _Spelling([stem], [])
    if len(shape) > 1:
        corners = ([length * (axis == i) for i, length in enumerate(shape)] for axis in range(len(shape)))
        yield _Spelling(element_names(stem, shape), ["_".join([stem, *map(str, corner)]) for corner in corners])
    yield _Spelling(element_names(stem, (size,)), [f"{stem}_{size}"])


def _by_origin(origin: str, shape: tuple[int, ...], when: str) -> Iterator[_Spelling]:
    parsed = parse_origin(origin)
    path = parsed.path
    last = path[-1][0] if path and isinstance(path[-1], tuple) and len(path[-1]) == 1 else None
    for root in _ROOTS.get(parsed.root, (parsed.root,)):
        text = root + origin.strip().removeprefix(parsed.root)
        if isinstance(last, slice) and min(last.start or 0, last.step or 1) >= 0:
            whole = when.format(text[: text.rindex("[")])
            positions = ((last.start or 0) + i * (last.step or 1) for i in range(int(np.prod(shape))))
            yield _Spelling([f"{whole}_{position}" for position in positions], [])
        elif not re.search(r"\[[^]]*[-:]", origin):
            yield from _of_whole(when.format(text), shape)
            if isinstance(last, int) and not shape:
                yield _Spelling([f"{when.format(text[: text.rindex('[')])}_{last}"], [])


@dataclass(frozen=True)
class Source:
    """A signal's columns. `plain` is the value after the step unless there is a `next`."""

    plain: Columns | None
    prev: Columns | None
    next: Columns | None

    @property
    def columns(self) -> Columns:
        return [*(self.plain or ()), *(self.prev or ()), *(self.next or ())]


class Header:
    def __init__(self, names: Sequence[str], spec: RewardSpec, renamed: Mapping[str, str]) -> None:
        self.names = list(names)
        self._env = spec.environment
        self._renamed = renamed
        self._term_names = [name for _, name, _ in spec.terms()]
        self._signal_names = set(map(normalised, self._env.signals))
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._positions.setdefault(normalised(name), []).append(position)
        self.too_wide: dict[str, str] = {}  # for a signal, a column that lies beyond its shape
        self.sources = {name: Source(*(self._signal(name, prefix) for prefix in _WHEN)) for name in self._env.signals}

        self._claimed = {column for source in self.sources.values() for column in source.plain or ()}
        self.special = self._other_columns(SPECIAL)
        if "terminated" in self.special and "truncated" in self.special:
            self.special.pop("done", None)
        terms = self._other_columns({f"term_{name}": [one.format(name) for one in _TERMS] for name in self._term_names})
        self.terms = {name.removeprefix("term_"): column for name, column in terms.items()}

    @property
    def recognised(self) -> int:
        signals = sum(bool(one.plain or one.next or name in self.too_wide) for name, one in self.sources.items())
        return len(self.special) + signals

    def _other_columns(self, spellings: Mapping[str, Sequence[str]]) -> dict[str, int]:
        found = {}
        for key, names in spellings.items():
            for name in [self._renamed[key]] if key in self._renamed else names:
                columns = self._find([name])
                if columns and (columns[0] not in self._claimed or key in self._renamed):
                    found[key] = columns[0]
                    break
        return found

    def _spellings(self, name: str, prefix: str) -> Iterator[_Spelling]:
        """By the column that the user named, then by the signal's own name, then by its `from`."""
        signal = self._env.signals[name]
        if prefix + name in self._renamed:
            yield from _of_whole(self._renamed[prefix + name], signal.shape)
            return
        for when in _WHEN[prefix]:
            if not when.startswith(prefix) and normalised(when.format(name)) in self._signal_names:
                continue  # `x_next` is a signal in its own right
            if name in self._renamed:
                yield from _of_whole(when.format(self._renamed[name]), signal.shape)
            if prefix or name not in self._renamed:
                yield from _of_whole(when.format(name), signal.shape)
            if name not in self._renamed and (signal.from_ or self._env.is_action(name)):
                yield from _by_origin(signal.from_ or "action", signal.shape, when)

    def _signal(self, name: str, prefix: str) -> Columns | None:
        too_wide = None
        for spelling in self._spellings(name, prefix):
            columns = self._find(spelling.names)
            beyond = [one for one in spelling.beyond if self._is_spare_column(normalised(one))]
            if columns and not beyond:
                return columns
            if columns:
                too_wide = too_wide or beyond[0]
        if too_wide:
            self.too_wide[name] = too_wide
        return None

    def _is_spare_column(self, name: str) -> bool:
        return name in self._positions and name not in self._signal_names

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
        known = [*SPECIAL, *(prefix + name for name in self._env.signals for prefix in _WHEN)]
        known += [f"term_{name}" for name in self._term_names]
        for name, column in self._renamed.items():
            if name not in known:
                raise RewardKGError(f"--column {name}={column}: the spec has no signal `{name}`; write SIGNAL=COLUMN")
            if not any(
                one == normalised(column) or one.startswith(normalised(column) + "_") for one in self._positions
            ):
                raise RewardKGError(f"--column {name}={column}: the log has no column `{column}`")

    def missing(self, name: str) -> str:
        shape = self._env.signals[name].shape
        if name in self.too_wide:
            return (
                f"the signal `{name}` has shape {list(shape)}, but the log holds more elements for it, "
                f"such as `{self.too_wide[name]}`"
            )
        wanted = element_names(self._renamed.get(name, name), shape)
        lacking = next((one for one in wanted if normalised(one) not in self._positions), wanted[0])
        hint = did_you_mean(lacking, (one for one in self.names if one not in wanted))
        return (
            f"there is no column `{lacking}` for the signal `{name}`; "
            f"{hint + ' ' if hint else ''}`--column {name}=COLUMN` names another"
        )

    def widths(self) -> dict[str, int]:
        """How many values the observation and the action have, where the log holds them."""
        found = {}
        for root in ("obs", "action"):
            pattern = re.compile(rf"({'|'.join(_ROOTS[root])})(_\d+)*")
            if width := sum(bool(pattern.fullmatch(name)) for name in self._positions):
                found[root] = width
        return found
