"""`extends`: a spec as changes to another."""

from __future__ import annotations

from typing import Any

from rewardkg.common.findings import KeyPath, Place, did_you_mean
from rewardkg.spec.sources import Document

_SECTIONS = ("signals", "endings", "metrics", "memory", "base", "shaping", "constraints")
# Merged key by key. Anything else, such as a schedule, a parameter or an example, is replaced whole.
_MAPPINGS = (
    *_SECTIONS,
    "environment",
    "objective",
    "provenance",
    "return",
    "parameters",
    "define",
    "examples",
    "allow",
)
_OWN_HISTORY = ("revises", "reason", "evidence", "drops")


def extended(parent: dict[str, Any], changes: dict[str, Any], document: Document) -> dict[str, Any]:
    """The parent's data with the changes that `document` holds. Its name, version and history are not passed on."""
    inherited = {key: value for key, value in parent.items() if key not in ("name", "version")}
    if isinstance(parent.get("provenance"), dict):
        inherited["provenance"] = {key: one for key, one in parent["provenance"].items() if key not in _OWN_HISTORY}
    if isinstance(changes.get("return"), dict) and changes["return"].get("kind") in ("undiscounted", "average"):
        inherited.pop("return", None)  # whose gamma would not fit
    return _merged(inherited, changes, (), document)


def _is_merged(path: KeyPath) -> bool:
    within = path[1:] if len(path) > 1 and path[0] in ("environment", "objective") else path
    if len(within) == 1:
        return within[0] in (*_MAPPINGS, "options")
    return len(within) == 2 and within[0] in _SECTIONS


def _merged(old: dict[str, Any], changes: dict[str, Any], path: KeyPath, document: Document) -> dict[str, Any]:
    result = dict(old)
    for key, value in changes.items():
        here = (*path, key)
        if value is None and document.entries[here].text == "":
            result.setdefault(key, None)  # nothing is written, as when the lines under it are commented out
        elif value is None and (key in result or (len(path) > 1 and path[-2] in _SECTIONS)):
            result.pop(key, None)  # a key of a term or a signal may be null in any spec
        elif value is None:
            span = document.span_of(Place(here, on_key=True))
            raise document.refusal(f"what this extends has no `{key}` here to remove", span, did_you_mean(key, old))
        elif isinstance(value, dict) and _is_merged(here):
            result[key] = _merged(old[key] if isinstance(old.get(key), dict) else {}, value, here, document)
        else:
            result[key] = value
    return result
