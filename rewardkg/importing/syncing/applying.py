"""Put the result of a merge into the user's own files."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rewardkg.common.findings import InvalidReward, KeyPath, Place, RewardKGError, Span
from rewardkg.importing.syncing.matching import names_in, renames
from rewardkg.importing.syncing.merge import Edit, Merged
from rewardkg.library import bundled
from rewardkg.source.reach import without_bytes
from rewardkg.spec import import_record
from rewardkg.spec.editing import Editor
from rewardkg.spec.entries import SETTINGS, Key, entries_of, tokens
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec, sources_of, with_sources
from rewardkg.spec.sources import Sources
from rewardkg.spec.trees import expressions, parse_all

_GONE = "No longer in the code:"


class SpecFiles:
    """A spec's file, and its environment's if that has its own, as drafts."""

    def __init__(self, spec: RewardSpec) -> None:
        sources = sources_of(spec)
        assert sources.reward is not None
        self._spec, self._reward = spec, Editor(sources.reward)
        self._environment = sources.environment and Editor(sources.environment)

    def _at(self, path: KeyPath) -> tuple[Editor, KeyPath]:
        return (self._environment, path[1:]) if self._environment and path[0] == "environment" else (self._reward, path)

    def set(self, path: KeyPath, value: Any, comment: str = "") -> None:
        editor, path = self._at(path)
        editor.set(path, value, comment)

    def remove(self, path: KeyPath, is_users: bool = False) -> None:
        editor, path = self._at(path)
        editor.remove(path, _GONE, is_users)

    def has(self, path: KeyPath) -> bool:
        editor, path = self._at(path)
        return path in editor.document.entries

    def _value(self, path: KeyPath) -> Any:
        editor, path = self._at(path)
        value = editor.data
        for key in path:
            value = value[key]
        return value

    def take_in(self, merged: Merged, fresh: RewardSpec) -> RewardSpec:
        """Gives the spec that the drafts then hold. Raises RewardKGError unless that is just what was merged."""
        try:
            self._rename(merged)
            for edit in merged.changed:
                self._apply(edit, merged)
            self._move_what_endings_read(merged)
            self._keep_record(fresh)
            data = {key: value for key, value in self._reward.data.items() if key != import_record.KEY}
            data |= {"environment": self._environment.data} if self._environment else {}
            spec = validate(RewardSpec, data, Sources())
            faults = [str(one) for one in parse_all(spec).findings]
            now = entries_of(spec)
            faults += [
                f"`{key[1]}`" for key, keys in merged.entries.items() if tokens(now.get(key, {})) != tokens(keys)
            ]
            faults += [f"`{key[1]}`" for key in now if key not in merged.entries]
        except InvalidReward as fault:
            faults = [fault.findings[0].message]
        if faults:
            raise RewardKGError(
                f"cannot edit {self._reward.original.file} safely ({faults[0]}), so it is unchanged; write out any "
                "YAML alias there, or make the edits that `sync --check` lists by hand"
            )
        return with_sources(spec, Sources(self._reward.document, imported=sources_of(fresh).imported))

    def _path(self, key: Key) -> KeyPath:
        """Where an entry is, or would go."""
        section, name = key
        by_section: dict[str, list[KeyPath]] = {
            "terms": [("shaping",), ("base",)],
            "parameters": [("environment", "parameters"), ("parameters",)],
            "signals": [("environment", "signals")],
            "endings": [("environment", "endings")],
        }
        holders = by_section.get(section, [(section,)])
        paths: list[KeyPath] = [SETTINGS[name]] if section == "settings" else [(*holder, name) for holder in holders]
        return next(filter(self.has, paths), paths[-1])

    def _apply(self, edit: Edit, merged: Merged) -> None:
        key = edit.section, edit.name
        path = self._path(key)
        if edit.key == "name":
            return
        if key not in merged.entries:
            self.remove(path, key in merged.users)
            for example in self._spec.examples if edit.section == "terms" else ():
                self.remove(("examples", example, "expect", "terms", edit.name), True)
        elif edit.key is None or edit.section in ("define", "settings") or self._is_short(path):
            self.set(path, _as_written(edit.section, merged.entries[key]))
        elif edit.code is None:
            self.remove((*path, edit.key))
        else:
            self.set((*path, edit.key), edit.code)

    def _is_short(self, path: KeyPath) -> bool:
        """A parameter that is written as its value alone."""
        value = self._value(path)
        return path[-2] == "parameters" and not (isinstance(value, dict) and "value" in value)

    def _move_what_endings_read(self, merged: Merged) -> None:
        """An ending can read only the environment's parameters."""
        endings = (keys for (section, _), keys in merged.entries.items() if section == "endings")
        for name in dict.fromkeys(part.name for keys in endings for part in names_in(keys["when"])):
            if self.has(path := ("parameters", name)):
                self.set(("environment", *path), self._value(path))
                self._reward.remove(path, "Moved to the environment:")

    def _keep_record(self, fresh: RewardSpec) -> None:
        record = sources_of(fresh).imported
        assert record is not None
        data = record.as_data(Path(self._reward.original.file).parent)
        if self.is_changed or _but_for_bytes(data) != _but_for_bytes(self._reward.data.get(import_record.KEY) or {}):
            self.set((import_record.KEY,), data, import_record.COMMENT)

    def _rename(self, merged: Merged) -> None:
        edits: dict[Editor, list[tuple[Span, str]]] = {}
        for place, name in self._mentions(merged):
            editor, path = self._at(place.path)
            if path in editor.document.entries:
                span = editor.document.span_of(Place(path, place.span, place.on_key))
                edits.setdefault(editor, []).append((span, name if name.isidentifier() else json.dumps(name)))
        for editor, own in edits.items():
            editor.replace(own)

    def _mentions(self, merged: Merged) -> Iterator[tuple[Place, str]]:
        """Each place that has a name which is to change, and the new one."""
        spec, names = self._spec, renames(merged.matches, "spec", "name")
        for one in merged.matches:
            if one.spec not in (None, one.name):
                yield Place(self._path((one.section, one.spec)), on_key=True), one.name
                for example in spec.examples if one.section == "terms" else ():
                    yield Place(("examples", example, "expect", "terms", one.spec), on_key=True), one.name
        for path, text in expressions(spec):
            yield from ((Place(path, part.span), names[part.name]) for part in names_in(text) if part.name in names)
        for editor, start in ((self._reward, ()), (self._environment, ("environment",))):
            for path, entry in editor.document.entries.items() if editor else ():
                if (found := _mention_at((*start, *path), entry.text)) and found[1] in names:
                    yield Place((*start, *path), on_key=found[0]), names[found[1]]

    def save(self) -> None:
        """Write the spec's files. Both drafts are written before either takes its place."""
        with contextlib.ExitStack() as stack:
            for editor in (one for one in (self._reward, self._environment) if one and one.text != one.original.text):
                if Path(editor.original.file) in bundled("env").values():
                    raise RewardKGError("`sync` cannot edit a bundled environment; put a copy of it beside the spec")
                stack.enter_context(editor.saving())

    @property
    def is_changed(self) -> bool:
        return any(one and one.text != one.original.text for one in (self._reward, self._environment))


def _but_for_bytes(record: dict[str, Any]) -> dict[str, Any]:
    """A new comment in the code is no reason to write the spec."""
    return record | {"code": {file: without_bytes(hashes) for file, hashes in record.get("code", {}).items()}}


def _mention_at(path: KeyPath, text: str | None) -> tuple[bool, Any] | None:
    """Outside expressions: whether a signal or a define is named there by the key or by the value, and that name."""
    match path:
        case ("base" | "shaping", _, "rises_with" | "falls_with" | "maps", str(name)):
            return True, name
        case ("examples", _, "start", name) | ("examples", _, "steps", _, name):
            return True, name
        case ("base" | "shaping", _, "rises_with" | "falls_with", *_) | (*_, "like" | "rate_of"):
            return False, text
    return None


def _as_written(section: str, keys: dict[str, Any]) -> Any:
    if section in ("define", "settings", "parameters") and len(keys) == 1:
        return next(iter(keys.values()))
    written = {key: keys[key] for key in ("expr",) if key in keys} | keys
    return {key: value for key, value in written.items() if (key, value) != ("weight", 1)}
