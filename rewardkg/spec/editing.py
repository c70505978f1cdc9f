"""Change a few values of a YAML file in place, and leave every other character as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from rewardkg.common.findings import KeyPath
from rewardkg.spec.sources import Document


def with_values(document: Document, values: Mapping[KeyPath, Any]) -> str:
    """The document's text with these keys set."""
    edits = [_edit(document, path, _as_yaml(value)) for path, value in _within_reach(document, values).items()]
    text = document.text
    for start, end, new in sorted(edits, key=lambda edit: edit[0])[::-1]:
        text = text[:start] + new + text[end:]
    return text


def _within_reach(document: Document, values: Mapping[KeyPath, Any]) -> dict[KeyPath, Any]:
    """Where the mapping that holds a key is not written, as under `extends`, that mapping is what is set."""
    filled = {path[:-1] for path in document.entries if path}
    reached: dict[KeyPath, Any] = {}
    for path, value in values.items():
        depth = max(depth for depth in range(len(path)) if path[:depth] in filled) + 1
        holder: dict[Any, Any] = reached
        steps = [path[:depth], *path[depth:]]
        for step in steps[:-1]:
            holder = holder.setdefault(step, {})
        holder[steps[-1]] = value
    return reached


def _as_yaml(value: Any) -> str:
    is_version = isinstance(value, str) and re.fullmatch(r"\d+\.\d+\.\d+", value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value) if is_version else json.dumps(value, ensure_ascii=False)
    # JSON's own escapes split an emoji in two, which YAML does not join again.
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)


def _end(document: Document, path: KeyPath) -> int:
    """Where a value's own text ends. YAML counts the comments and blank lines after a block as part of it."""
    (start, end), text = document.entries[path].value, document.text
    if document.entries[path].text == "" and start == end:
        return text.index(":", document.entries[path].key[1]) + 1
    inner = [other for other in document.entries if other[:-1] == path and other]
    if inner and text[start] not in "[{":
        return max(_end(document, other) for other in inner)
    return start + len(text[start:end].rstrip())


def _edit(document: Document, path: KeyPath, value: str) -> tuple[int, int, str]:
    entries, text = document.entries, document.text
    if path in entries:
        return entries[path].key[1], _end(document, path), f": {value}"
    last = max((other for other in entries if other and other[:-1] == path[:-1]), key=lambda other: entries[other].key)
    end = _end(document, last)
    if text[entries[path[:-1]].value[0]] == "{":
        return end, end, f", {path[-1]}: {value}"
    end = (text + "\n").index("\n", end)
    indent = entries[last].key[0] - text.rfind("\n", 0, entries[last].key[0]) - 1
    return end, end, f"\n{' ' * indent}{path[-1]}: {value}"
