"""Places in a user's objects: a root, and the attributes and items that lead on from it."""

from __future__ import annotations

import enum
import types
from dataclasses import dataclass, field
from typing import Any

from rewardkg.spec.origins import Accessor, Key

Slot = tuple[Any, ...]  # a Root, then steps. A plain `str` is an attribute; a Key, or anything else, an item


class _Absent(enum.Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT  # stands for a variable, an attribute or an item that is not there


@dataclass(frozen=True)
class Root:
    identity: int
    label: str = field(compare=False)  # the first word in the names of what it holds, if any
    holder: Any = field(compare=False, repr=False)

    @staticmethod
    def of(holder: Any, label: str = "") -> Root:
        return Root(id(holder), label, holder)


def item_step(key: Any) -> Any:
    return Key(key) if type(key) is str else key


def stepped(holder: Any, step: Any) -> Any:
    if type(step) is Accessor:
        return len(holder) if step.argument is None else getattr(holder, step.method)(step.argument)
    if type(step) is str:
        return getattr(holder, step)
    return ABSENT if isinstance(holder, dict) and step not in holder else holder[step]  # a defaultdict would grow


def fetch(slot: Slot) -> Any:
    """What is there now, or ABSENT."""
    value = slot[0].holder
    try:
        for step in slot[1:]:
            value = ABSENT if value is ABSENT else stepped(value, step)
    except Exception:  # a property may raise anything
        return ABSENT
    return value


def put(slot: Slot, value: Any) -> None:
    holder, step = fetch(slot[:-1]), slot[-1]
    if isinstance(holder, tuple):
        items = list(holder)
        items[getattr(holder, "_fields", ()).index(step) if type(step) is str else step] = value
        put(slot[:-1], tuple.__new__(type(holder), items))
    elif type(step) is not str:
        holder[step] = value
    elif isinstance(holder, type | types.CellType) or step not in getattr(holder, "__dict__", (step,)):
        setattr(holder, step, value)
    else:
        object.__setattr__(holder, step, value)  # which a frozen dataclass allows


def words_of(slot: Slot) -> list[str]:
    steps = slot[3:] if slot[1:2] in (("__defaults__",), ("__kwdefaults__",)) else slot[1:]  # the label names those
    steps = tuple(step.argument or "length" if type(step) is Accessor else step for step in steps)
    steps = tuple(step for step in steps if step not in ("cell_contents", "__self__"))
    words = [str(step).strip("_") for step in [slot[0].label, *steps] if step != ""]
    return [word.lower() if word.isupper() else word for word in words]


def names_of(slot: Slot) -> list[str]:
    """The last name on the way to it, and then more and more of them."""
    words = words_of(slot) or ["value"]
    last = max((place for place, word in enumerate(words) if not word.isdigit()), default=0)
    return ["_".join(words[first:]) for first in range(last, -1, -1) if not first or not words[first].isdigit()]
