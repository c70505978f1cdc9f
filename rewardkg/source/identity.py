"""The code of a user's own simulator, as a run or a probe records it."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from rewardkg.common.settings import project_folder
from rewardkg.source.loaded import absolute, registrations, users_roots, with_all_roots
from rewardkg.source.reach import Reach, Root, top_folder


class SimulatorCode(NamedTuple):
    roots: tuple[str, ...]  # as my_env.py:MyEnv, from the top of the project or else of the file's package
    hash: str

    def now(self) -> str | None:
        """The hash of the same definitions as the files have them now. None if those cannot be found."""
        folders = [project_folder(), *map(Path, sys.path)]
        roots = []
        for file, _, name in (root.rpartition(":") for root in self.roots):
            found = next((one / file for one in folders if os.path.isfile(one / file)), None)  # noqa: PTH113 (any text)
            if found is None:
                return None
            roots.append(Root(absolute(found), name))
        return Reach(roots).hash()


_as_loaded: weakref.WeakKeyDictionary[Any, dict[Any, SimulatorCode]] = weakref.WeakKeyDictionary()


def code_of(parts: Sequence[Any], task: str | None = None) -> SimulatorCode | None:
    """Hash the user's code among these classes and functions. Editing a file does not change what Python has loaded."""
    own = [part for part in parts if users_roots([part])]
    if not (roots := [*registrations(task), *users_roots(own)]):
        return None
    holder = next((part for part in own if isinstance(part, type)), None)
    known = _as_loaded.setdefault(holder, {}) if holder else {}
    if (key := tuple(roots)) not in known:
        roots = with_all_roots(roots)
        tops = [project_folder() if file.is_relative_to(project_folder()) else top_folder(file) for file, _ in roots]
        named = (f"{file.relative_to(top).as_posix()}:{name}" for (file, name), top in zip(roots, tops, strict=True))
        known[key] = SimulatorCode(tuple(sorted(named)), Reach(roots).hash())
    return known[key]


class _Record(Protocol):
    @property
    def code(self) -> SimulatorCode | None: ...


Record = TypeVar("Record", bound=_Record)


def of_other_code(records: Iterable[Record]) -> list[Record]:
    """List the records, given oldest first, whose simulator has been edited since.

    Without its files, the newest stands for it.
    """
    coded = [(record, record.code) for record in records if record.code]
    newest = {code.roots: code for _, code in coded}
    present = {roots: code.now() or code.hash for roots, code in newest.items()}
    return [record for record, code in coded if code.hash != present[code.roots]]


def of_present_code(records: Sequence[Record]) -> list[Record]:
    others = set(map(id, of_other_code(records)))
    return [record for record in records if id(record) not in others]
