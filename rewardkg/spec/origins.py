"""A signal's `from`: where in a Gymnasium step its value is found."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

from rewardkg.expr.syntax import ExpressionError

Index = tuple[int | slice, ...]
_ROOT = re.compile(r"(obs|info|action|reward|env)\b")
_STEP = re.compile(r"""\.([\w/-]+)|\[\s*(?:'([^']*)'|"([^"]*)")\s*\]|\[([-\d\s:,]{1,100})\]""")
# MuJoCo's ways to reach an element by its name. They are the only calls that a path can hold.
ACCESSORS = ("actuator", "body", "camera", "geom", "joint", "sensor", "site", "tendon")
_CALL = re.compile(rf"""\.({"|".join(ACCESSORS)})\(\s*(?:'([^']*)'|"([^"]*)"|(\d{{1,9}}))\s*\)""")
_HELP = "write obs, obs[16], obs[0:8], obs.key, info.key, action, reward, or a path such as env.data.qpos[0]"


# Keys of `info` in which `wrap` leaves what a recording of the wrapped environment would otherwise lack.
ORIGINAL_REWARD = "original_reward"
LOGGED_SIGNALS = "reward_signals"


def logged_name(origin: str) -> str:
    """A signal's key under LOGGED_SIGNALS. It is its `from`, so that another spec finds it too."""
    return "".join(origin.split()).replace("/", "|")  # in HDF5, a slash starts a group


def is_own_reward(origin: str | None) -> bool:
    """The simulator's own reward, or one term of it, which may depend on anything."""
    return origin is not None and origin.startswith("reward")


class Key(str):
    """A step that was written in brackets, and so is no attribute."""


@dataclass(frozen=True)
class Accessor:
    """A step such as `.body("tip")`."""

    method: str
    argument: str | int | None


Step = str | Index | Accessor


class Origin(NamedTuple):
    """A signal's `from`, parsed. `path` holds keys (attributes, under `env`) and indices, in the order written."""

    root: str
    path: tuple[Step, ...]


def parse_origin(text: str) -> Origin:
    root = _ROOT.match(text)
    if not root:
        raise ExpressionError(f"cannot read `from: {text[:60]}`", help=_HELP)
    path: list[Step] = []
    at = root.end()
    while at < len(text):
        if root[0] == "env" and (call := _CALL.match(text, at)):
            path.append(Accessor(call[1], int(call[4]) if call[4] else call[2] or call[3] or ""))
            at = call.end()
            continue
        step = _STEP.match(text, at)
        try:
            if not step:
                raise ValueError
            path.append(_index(step[4]) if step[4] else step[1] or Key(step[2] or step[3] or ""))
        except (ValueError, TypeError):
            raise ExpressionError(f"cannot read `from: {text[:60]}`", (at, len(text)), _HELP) from None
        if root[0] == "env" and str(path[-1]).startswith("__"):
            raise ExpressionError("an attribute that starts with two underscores cannot be read", step.span())
        at = step.end()
    if root[0] in ("info", "env") and not (path and isinstance(path[0], str)):
        raise ExpressionError(f"`{root[0]}` needs a name after it", help=_HELP)
    return Origin(root[0], tuple(path))


def _index(text: str) -> Index:
    def part(piece: str) -> int | slice:
        if ":" not in piece:
            return int(piece)
        cut = slice(*(int(end) if end.strip() else None for end in piece.split(":")))
        cut.indices(1)  # refuses a step of zero
        return cut

    return tuple(map(part, text.split(",")))
