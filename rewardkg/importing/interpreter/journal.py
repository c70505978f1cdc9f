"""Every change that the followed code makes, so that a branch can be undone."""

from __future__ import annotations

from typing import Any, NamedTuple

from rewardkg.importing.interpreter.values import CLOCK, Traced
from rewardkg.importing.slots import ABSENT

WHOLE = object()  # in place of a key: all of an array, a list or a set


class Mark(NamedTuple):
    length: int
    time: int


class Change(NamedTuple):
    holder: Any
    key: Any
    old: Any
    new: Any


def content(holder: Any, key: Any) -> Any:
    if key is not WHOLE:
        return dict.get(holder, key, ABSENT)
    return holder.own if type(holder) is Traced else list(holder)


def _set(holder: Any, key: Any, value: Any) -> None:
    if key is not WHOLE and value is ABSENT:
        holder.pop(key, None)
    elif key is not WHOLE:
        holder[key] = value
    elif type(holder) is Traced:
        holder.own = value
    else:
        holder.clear()
        (holder.update if isinstance(holder, set) else holder.extend)(value)


class Journal:
    def __init__(self) -> None:
        self._entries: list[tuple[Any, Any, Any]] = []
        self._births: dict[int, tuple[int, Any]] = {}

    def new(self, container: Any) -> Any:
        """Note that the followed code has just made it."""
        self._births[id(container)] = next(CLOCK), container
        return container

    def is_new(self, container: Any) -> bool:
        return id(container) in self._births

    def write(self, holder: Any, key: Any, value: Any) -> None:
        self._entries.append((holder, key, content(holder, key)))
        _set(holder, key, value)

    def mark(self) -> Mark:
        return Mark(len(self._entries), next(CLOCK))

    def undo(self, mark: Mark) -> dict[tuple[int, Any], Change]:
        """Gives the changes. What was made since the mark stays as it is."""
        changes: dict[tuple[int, Any], Change] = {}
        for holder, key, old in self._entries[mark.length :]:
            born = holder.born if type(holder) is Traced else self._births.get(id(holder), (0,))[0]
            if born < mark.time and (id(holder), key) not in changes:
                changes[id(holder), key] = Change(holder, key, old, content(holder, key))
        del self._entries[mark.length :]
        for change in changes.values():
            _set(change.holder, change.key, change.old)
        return changes
