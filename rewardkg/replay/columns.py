"""Which of a log's columns hold which signals."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardkg.common.findings import RewardError, RewardKGError, did_you_mean
from rewardkg.compiler.episodes import element_names
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.origins import parse_origin

STEP_COUNTS = (
    *("step", "episode_step", "step_id", "step_index", "step_idx", "step_count", "timestep", "time_step"),
    *("frame_index", "global_step"),
)
CLOCKS = ("t", "time", "timestamp", "time_s")
# The columns that are no signal, each by the names that loggers and datasets give it.
SPECIAL = {
    "episode": (
        *("episode", "episode_id", "episode_index", "episode_idx", "episode_num", "episode_number", "episode_ids"),
        *("ep", "ep_id", "eps_id", "trajectory", "trajectory_id", "traj_id"),
    ),
    "env": ("env", "env_id", "env_index", "env_idx"),
    "step": (*STEP_COUNTS, *CLOCKS),
    "first": ("is_first", "episode_start", "episode_starts"),
    "terminated": (
        *("next_terminated", "terminated", "is_terminated", "terminateds", "termination", "terminations"),
        *("terminal", "terminals", "is_terminal"),
    ),
    "truncated": (
        *("next_truncated", "truncated", "is_truncated", "truncateds", "truncation", "truncations", "timeout"),
        *("timeouts", "is_timeout", "time_out", "time_outs", "timelimit_truncated", "info_timelimit_truncated"),
    ),
    "done": ("next_done", "done", "dones", "is_done", "is_last"),
    "reward": ("next_reward", "reward", "rewards"),
}
FLAGS = ("terminated", "truncated", "done")
GROUPS = ("env", "episode")
_WHEN = {"": ("{}",), "prev_": ("prev_{}", "{}_prev", "previous_{}"), "next_": ("next_{}", "{}_next")}
_ROOTS = {"obs": ("obs", "observation", "observations"), "action": ("action", "actions"), "info": ("info", "infos")}
_TERMS = ("term_{}", "terms_{}", "reward_{}", "reward_terms_{}", "info_reward_terms_{}", "info_reward_{}")
Columns = list[int]  # one for each element of a signal, in row-major order


@functools.lru_cache(maxsize=4096)
def normalised(name: str) -> str:
    """Give a column's name in one spelling: `Obs[16]`, `obs.16` and `obs_16` are one name."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


class _Spelling(NamedTuple):
    """A way to name a signal's columns. If the log has any of `beyond`, they hold a larger array than the signal."""

    names: list[str]
    beyond: list[str]
    counts_from: int = 0


def _of_whole(stem: str, shape: tuple[int, ...]) -> Iterator[_Spelling]:
    size = int(np.prod(shape))
    if size == 1:
        yield _Spelling([stem], [])
    if len(shape) > 1:
        corners = ([length * (axis == i) for i, length in enumerate(shape)] for axis in range(len(shape)))
        yield _Spelling(element_names(stem, shape), ["_".join([stem, *map(str, corner)]) for corner in corners])
    yield _Spelling(element_names(stem, (size,)), [f"{stem}_{size}"])
    if size > 1:  # alone, `x0` and `x_1` are more likely something else
        for joint, first in ("", 0), ("_", 1), ("", 1):
            names = [f"{stem}{joint}{i}" for i in range(first, first + size)]
            yield _Spelling(names, [f"{stem}{joint}{i}" for i in (first - 1, first + size) if i >= 0], first)


def _by_origin(origin: str, shape: tuple[int, ...], when: str, first: int) -> Iterator[_Spelling]:
    """`first` is the number of an array's first column."""
    parsed = parse_origin(origin)
    path = parsed.path
    last = path[-1][0] if path and isinstance(path[-1], tuple) and len(path[-1]) == 1 else None
    for root in _ROOTS.get(parsed.root, (parsed.root,)):
        text = root + origin.strip().removeprefix(parsed.root)
        if isinstance(last, slice) and min(last.start or 0, last.step or 1) >= 0:
            whole = when.format(text[: text.rindex("[")])
            positions = [first + (last.start or 0) + i * (last.step or 1) for i in range(int(np.prod(shape)))]
            yield from (_Spelling([f"{whole}{joint}{at}" for at in positions], []) for joint in ("_", ""))
        elif not re.search(r"\[[^]]*[-:]", origin):
            if not first or not isinstance(last, int):
                yield from _of_whole(when.format(text), shape)
            if isinstance(last, int) and not shape:
                whole = when.format(text[: text.rindex("[")])
                yield from (_Spelling([f"{whole}{joint}{first + last}"], []) for joint in ("_", ""))


@dataclass(frozen=True)
class SignalColumns:
    """A signal's columns. `plain` is the value after the step unless there is a `next`."""

    plain: Columns | None
    prev: Columns | None
    next: Columns | None

    @property
    def columns(self) -> Columns:
        return [*(self.plain or ()), *(self.prev or ()), *(self.next or ())]


class KnownNames:
    """Counts the names on a line that could be columns of a log, whatever their numbers."""

    def __init__(self, spec: RewardSpec, renamed: Mapping[str, str]) -> None:
        signals = spec.environment.signals
        origins = [parse_origin(one.from_) for one in signals.values() if one.from_]
        stems = {
            *signals,
            *renamed.values(),
            *(name for names in SPECIAL.values() for name in names),
            *_ROOTS["action"],
        }
        for origin in origins:
            keys = "".join(f"_{step}" for step in origin.path if isinstance(step, str))
            stems |= {root + keys for root in _ROOTS.get(origin.root, (origin.root,))}
        self._stems = {
            self._stem(when.format(stem)) for stem in stems for whens in _WHEN.values() for when in whens
        } - {""}

    @staticmethod
    def _stem(name: str) -> str:
        return re.sub(r"[^\w:=]+|[\d_]+", "", name.casefold())

    def __call__(self, names: Sequence[str]) -> int:
        return len({name for name in names if self._stem(name) in self._stems})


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
        self._counts_from = 0  # until a whole vector is found as `v_1`, `v_2`
        self.sources = self._sources()
        if self._counts_from:
            self.sources = self._sources()

        self._claimed = {column for source in self.sources.values() for column in source.plain or ()}
        self.special = self._other_columns(SPECIAL)
        if "terminated" in self.special and "truncated" in self.special:
            self.special.pop("done", None)
        terms = self._other_columns({f"term_{name}": [one.format(name) for one in _TERMS] for name in self._term_names})
        self.terms = {name.removeprefix("term_"): column for name, column in terms.items()}

        self.ids = [self.special[role] for role in GROUPS if role in self.special]
        actions = re.compile(rf"({'|'.join(_ROOTS['action'])})(_?\d+)*")
        self.actions = [position for position, name in enumerate(names) if actions.fullmatch(normalised(name))]
        """Whether or not the spec reads them, they show which rows are steps."""
        for name, source in self.sources.items():
            self.actions += source.plain or [] if self._env.is_action(name) else []
        signals = (column for source in self.sources.values() for column in source.columns)
        self.known = sorted({*signals, *self.special.values(), *self.terms.values(), *self.actions})

    @property
    def has_next(self) -> bool:
        return any(source.next for source in self.sources.values())

    @property
    def has_pairs(self) -> bool:
        """Whether each row has a state both before and after its step."""
        return self.has_next or any(source.prev for source in self.sources.values())

    def quoted(self, role: str) -> str:
        return f"`{self.names[self.special[role]].strip()}`"

    def is_named(self, role: str, *names: str) -> bool:
        return role in self.special and normalised(self.names[self.special[role]]).removesuffix("_0") in names

    def _sources(self) -> dict[str, SignalColumns]:
        return {name: SignalColumns(*(self._signal(name, prefix) for prefix in _WHEN)) for name in self._env.signals}

    def _other_columns(self, spellings: Mapping[str, Sequence[str]]) -> dict[str, int]:
        found = {}
        for key, names in spellings.items():
            for name in [self._renamed[key]] if key in self._renamed else names:
                columns = name and (self._find([name]) or self._find([f"{name}_0"]))  # a list of one
                if columns and key in FLAGS and normalised(f"{name}_1") in self._positions and not self._find([name]):
                    raise RewardError(f"`{name}` has several values in a row; give each environment rows of its own")
                if (
                    columns
                    and normalised(self.names[columns[0]]) != normalised(name)
                    and normalised(f"{name}_1") in self._positions
                ):
                    continue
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
                yield from _by_origin(signal.from_ or "action", signal.shape, when, self._counts_from)

    def _signal(self, name: str, prefix: str) -> Columns | None:
        too_wide = None
        for spelling in self._spellings(name, prefix):
            columns = self._find(spelling.names)
            beyond = [one for one in spelling.beyond if self._is_spare_column(normalised(one))]
            if columns and not beyond:
                self._counts_from |= spelling.counts_from and "obs_0" not in self._positions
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

    def check(self) -> None:
        """Raises if a column that the user named is not there, or the numbers of the columns are in doubt."""
        self._refuse_doubtful_numbers()
        known = [*SPECIAL, *(prefix + name for name in self._env.signals for prefix in _WHEN)]
        known += [f"term_{name}" for name in self._term_names]
        for name, column in self._renamed.items():
            if name not in known:
                raise RewardKGError(f"--column {name}={column}: the spec has no signal `{name}`; write SIGNAL=COLUMN")
            if name in SPECIAL and not column:
                continue  # it says that the log has none
            if not any(
                one == normalised(column) or one.startswith(normalised(column) + "_") for one in self._positions
            ):
                raise RewardKGError(f"--column {name}={column}: the log has no column `{column}`")

    def _refuse_doubtful_numbers(self) -> None:
        """With `obs_1` to `obs_9` and no `obs_0`, the spec's obs[2] may be either `obs_2` or `obs_3`."""
        numbered = {}
        for position, name in enumerate(self.names):
            if found := re.fullmatch(rf"(?:{'|'.join(_ROOTS['obs'])})_?(\d+)", normalised(name)):
                numbered[int(found[1])] = position
        if self._counts_from or sorted(numbered) != list(range(1, len(numbered) + 1)):
            return
        columns = set(numbered.values())
        for name, source in self.sources.items():
            is_guess = name not in self._renamed and columns.intersection(source.plain or ())
            if is_guess and not columns <= self._claimed:
                raise RewardError(
                    f"the observation's columns start at `{self.names[numbered[1]]}`, and may count from 0 or 1; "
                    f"name the first of them `obs_0`, or give the column of each signal, as in `--column {name}=COLUMN`"
                )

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
