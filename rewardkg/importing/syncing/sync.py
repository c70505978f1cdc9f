"""`sync`: read the code again, and merge what it now says into the spec's file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError
from rewardkg.importing.syncing.applying import SpecFiles
from rewardkg.importing.syncing.merge import Edit, Merged, Side, merge, shown
from rewardkg.importing.syncing.reading import read_again
from rewardkg.importing.syncing.way_back import CodeEdits, code_edits
from rewardkg.importing.tasks import import_live
from rewardkg.source.reach import Reach
from rewardkg.spec.models import RewardSpec, sources_of


@dataclass(frozen=True)
class SyncResult:
    """The result of `sync`. `changed`, `kept` and `conflicts` are names: of terms, parameters, signals and so on."""

    file: str
    changed: list[str]  # that the code has changed, added, renamed or removed
    kept: list[str]  # that only the spec has changed
    conflicts: list[str]  # that both have changed; if there are any, nothing is written
    in_step: bool  # whether the file needed no change
    written: bool
    details: list[str]  # of the changes and the conflicts, with their values
    patch: str  # a unified diff that gives the code the spec's numbers
    by_hand: list[str]  # the other edits that would bring the code in line
    notes: list[str]

    def __str__(self) -> str:
        if self.conflicts:
            title = f"Both the code and {self.file} have changed these, so nothing was written:"
        elif self.in_step:
            title = f"{self.file} is in step with the code."
        else:
            title = f"Updated {self.file}" if self.written else f"{self.file} lags behind the code"
            title += ":" if self.details else ". The code was edited, and its reward is the same."
        lines = [title, *(f"  {line}" for line in self.details), *(f"note: {note}" for note in self.notes)]
        if self.kept:
            lines += ["", f"Kept the spec's own {', '.join(f'`{name}`' for name in self.kept)}."]
            lines += str(CodeEdits(self.kept, self.patch, self.by_hand)).split("\n")
        return "\n".join(lines)


def sync(
    spec: str | os.PathLike[str], source: Any = None, *, check: bool = False, prefer: Side | None = None
) -> SyncResult:
    """Import a spec's code again, and merge it with what you have written in the file. This runs the code.

    Args:
        spec: A YAML file that `import` or `save` wrote.
        source: The code, if it is not the task that the spec names: anything that `import_reward` takes, or a spec
            that `import_reward` or `trace` has just given.
        check: Write nothing.
        prefer: "code" or "spec": the side that wins where both have changed one thing.

    Raises:
        RewardKGError: If the code cannot be imported, or the file cannot be edited. It is then as it was.
    """
    if prefer not in (None, "code", "spec"):
        raise RewardKGError(f'`prefer` is "code" or "spec", not {prefer!r}')
    present = _syncable(spec)
    fresh, notes = _fresh(present, source)
    old, new = sources_of(present).imported, sources_of(fresh).imported
    assert new is not None
    reach = Reach(new.roots)

    def is_gone(attribute: str) -> bool:
        """Only where the user's own class is the whole simulator must its code name every attribute."""
        return reach.is_whole and attribute.isidentifier() and attribute not in reach.words

    merged = merge(old.wrote if old else None, present, fresh, prefer, is_gone)
    files, edits = SpecFiles(present), CodeEdits()
    if not merged.conflicts:
        notes += _follow_the_task(files, present, fresh)
        edits = code_edits(files.take_in(merged, fresh), fresh)
    is_written = files.is_changed and not check
    if is_written:
        files.save()
    shown_edits = merged.conflicts or merged.changed
    return SyncResult(
        file=os.fspath(spec),
        changed=_names(merged.changed),
        kept=edits.names,
        conflicts=_names(merged.conflicts),
        in_step=not files.is_changed and not merged.conflicts,
        written=is_written,
        details=list(map(_as_conflict if merged.conflicts else _as_change, shown_edits)),
        patch=edits.patch,
        by_hand=edits.by_hand,
        notes=[*notes, *_on_what_is_left(merged, is_gone)] if files.is_changed else [],
    )


def _syncable(file: str | os.PathLike[str]) -> RewardSpec:
    if not isinstance(file, str | os.PathLike) or Path(file).suffix.lower() not in (".yaml", ".yml"):
        raise RewardKGError(f"`sync` edits a YAML file of yours, and `{file}` is none")
    spec = api.as_spec(file)
    if sources_of(spec).parent:
        holder = sources_of(spec).of_the_import()
        advice = (
            f"sync {holder.reward.file}"
            if holder and holder.reward and holder is not sources_of(spec)
            else "write it out whole"
        )
        raise RewardKGError(f"{file} extends another spec, so {advice}")
    return spec


def _fresh(present: RewardSpec, source: Any) -> tuple[RewardSpec, list[str]]:
    """Also what its user should know of the terms that have become opaque."""
    if isinstance(source, RewardSpec):
        if not sources_of(source).imported or sources_of(source).reward:
            raise RewardKGError("a spec that is given as `source` must come straight from `import_reward` or `trace`")
        return source, []
    is_named = source is None or isinstance(source, str)
    imported = read_again(present, source) if is_named else import_live(source, None, None)
    known = {term.description for _, _, term in present.terms()}
    fresh = [name for name in imported.opaque if imported.spec.base[name].description not in known]
    notes = [f"`{name}` is opaque, because {imported.opaque[name]}" for name in fresh]
    return imported.spec, notes + [
        one.message for one in (imported.verification.findings if imported.verification else ())
    ]


def _follow_the_task(files: SpecFiles, present: RewardSpec, fresh: RewardSpec) -> list[str]:
    notes = []
    for key, other in (("gymnasium", "mjlab"), ("mjlab", "gymnasium")):
        if (task := getattr(fresh.environment, key)) and task != getattr(present.environment, key):
            files.set(("environment", key), task)
            files.remove(("environment", other))
            notes.append(f"the task is now `{task}`")
    return notes


def _on_what_is_left(merged: Merged, is_gone: Callable[[str], bool]) -> Iterator[str]:
    for section, name in merged.left:
        lost = [word for word in merged.entries[section, name].get("from", "").split(".")[1:2] if is_gone(word)]
        warning = f", but the code has no `{lost[0]}` any more, so correct its `from`" if lost else ""
        yield f"the code's reward no longer has `{name}`; it stays, since your own parts of the spec read it{warning}"


def _names(edits: list[Edit]) -> list[str]:
    return list(dict.fromkeys(edit.name for edit in edits if edit.key != "description"))


def _as_change(edit: Edit) -> str:
    if edit.key is None:
        entry = edit.code or edit.spec or {}
        return f"{'-' if edit.code is None else '+'} {edit.subject}: {shown(entry.get('value', entry))}"
    return f"~ {edit.subject}: {shown(edit.spec)} -> {shown(edit.code)}"


def _as_conflict(edit: Edit) -> str:
    spec, code = ("none" if value is None else shown(value) for value in (edit.spec, edit.code))
    return f"{edit.subject}: the spec has {spec}, and the code has {code}"
