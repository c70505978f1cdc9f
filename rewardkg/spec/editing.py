"""Change a few entries of a YAML file in place, and leave every other character as it was."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rewardkg.common.atomic_files import replacing
from rewardkg.common.findings import KeyPath, RewardKGError, Span
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Document
from rewardkg.spec.yaml_reader import read_yaml
from rewardkg.spec.yaml_writer import entry_as_yaml

_TOP_KEYS = [field.alias or name for name, field in RewardSpec.model_fields.items()]


class Editor:
    """Edits a YAML file, and keeps its layout.

    Each change is made to the text, which is then read again. Raises InvalidReward if one breaks the YAML.
    """

    def __init__(self, document: Document) -> None:
        self.original = document
        self._take(document.text)

    def _take(self, text: str) -> None:
        self.document = Document(self.original.file, text, self.original.encoding)
        self.data = read_yaml(self.document)

    @property
    def text(self) -> str:
        return self.document.text

    def replace(self, edits: Iterable[tuple[Span, str]]) -> None:
        text = self.text
        for (start, end), new in sorted(set(edits), reverse=True):
            text = text[:start] + new + text[end:]
        if text != self.text:
            self._take(text)

    def set(self, path: KeyPath, value: Any, comment: str = "") -> None:
        """Where the mapping that holds the key is not written, as under `extends`, that is made too."""
        while len(path) > 1 and not self._children(path[:-1]):
            path, value = path[:-1], {path[-1]: value}
        is_inline = self._is_inline(path[:-1])
        new = entry_as_yaml(path, value, is_inline)
        if path in self.document.entries:
            self._write_out_aliases(path)
            (start, _), end = self.document.entries[path].key, self._end(path)
            new = self._indented(new, start)
            self.replace([((start, end), new), *self._as_comment(self._comments(path, start, end), start)])
            return
        siblings = self._children(path[:-1])
        earlier = _TOP_KEYS[: _TOP_KEYS.index(path[0])] if path[0] in _TOP_KEYS and len(path) == 1 else ()
        last = ([one for one in siblings if one[0] in earlier] or siblings)[-1]
        end = self._end(last) if is_inline else self._line_end(self._end(last))
        new = f", {new}" if is_inline else f"\n# {comment}" * bool(comment) + f"\n{new}"
        self.replace([((end, end), self._indented(new, self.document.entries[last].key[0]))])

    def remove(self, path: KeyPath, heading: str, is_users: bool = False) -> None:
        """An entry that has a comment, or `is_users`, stays as a comment under this heading."""
        if path not in self.document.entries:
            return
        self._write_out_aliases(path)
        text, start, end = self.text, self.document.entries[path].key[0], self._end(path)
        if self._is_inline(path[:-1]):
            comma = re.compile(r"\s*, *").match(text, end)
            span = (start, comma.end()) if comma else (len(text[:start].rstrip(" ").removesuffix(",")), end)
        else:
            end = self._line_end(end)
            span = self._line_start(start), end + 1
        old = text[start:end].replace("\n" + self._indent(start), "\n").split("\n")
        kept = [heading, *old] if is_users or self._comments(path, start, end) else []
        self.replace([(span, ""), *self._as_comment(kept, start)])

    def _children(self, path: KeyPath) -> list[KeyPath]:
        entries = self.document.entries
        return sorted((one for one in entries if one and one[:-1] == path), key=lambda one: entries[one].key)

    def _is_inline(self, path: KeyPath) -> bool:
        return bool(re.compile(r"(&\S+\s+)?[{[]").match(self.text, self.document.entries[path].value[0]))

    def _end(self, path: KeyPath) -> int:
        """Where a value's own text ends. YAML counts the comments and blank lines after a block as part of it."""
        key, (start, end), scalar = self.document.entries[path]
        if alias := re.compile(r"\s*:\s+\*[^\s,\]}]+").match(self.text, key[1]):
            return alias.end()
        if scalar == "" and start == end:
            return self.text.index(":", key[1]) + 1
        if (inner := self._children(path)) and not self._is_inline(path):
            return max(map(self._end, inner))
        return start + len(self.text[start:end].rstrip())

    def _line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def _line_end(self, at: int) -> int:
        return (self.text + "\n").index("\n", at)

    def _indent(self, at: int) -> str:
        line = self.text[self._line_start(at) : at]
        return line[: len(line) - len(line.lstrip(" "))]

    def _indented(self, text: str, like: int) -> str:
        return text.replace("\n", "\n" + self._indent(like))

    def _as_comment(self, lines: list[str], above: int) -> list[tuple[Span, str]]:
        at = self._line_start(above)
        return [((at, at), "".join(f"{self._indent(above)}# {line}\n" for line in lines))] * bool(lines)

    def _comments(self, path: KeyPath, start: int, end: int) -> list[str]:
        """Those within an entry's text."""
        inner = (one for key, one in self.document.entries.items() if key[: len(path)] == path)
        scalars = [span for one in inner for span in (one.key, one.value)[: 1 + (one.text is not None)]]
        found = re.compile(r"(?<=\s)#").finditer(self.text, start, end)
        marks = [mark.start() for mark in found if not any(low <= mark.start() < high for low, high in scalars)]
        firsts = {self._line_start(at): at for at in marks[::-1]}
        return [self.text[at + 1 : self._line_end(at)].strip() for at in sorted(firsts.values())]

    def _write_out_aliases(self, path: KeyPath) -> None:
        """Of the anchors within an entry that is about to go."""
        start, end = self.document.entries[path].key[0], self._end(path)
        edits = []
        for key, (low, high), _ in self.document.entries.values():
            anchor = re.compile(r"&\S+\s+").match(self.text, low) if start <= low < end else None
            if anchor and (alias := re.compile(r"\s*:\s+(\*[^\s,\]}]+)").match(self.text, key[1])):
                edits.append((alias.span(1), self.text[anchor.end() : high]))
        self.replace(edits)

    @contextlib.contextmanager
    def saving(self) -> Iterator[Path]:
        """Gives the draft, which takes the file's place if nothing is raised. Its encoding and line ends are kept."""
        path, encoding = Path(self.original.file).resolve(), self.original.encoding
        if path.read_text(encoding) != self.original.text:
            raise RewardKGError(f"{path} has been edited meanwhile, so it is left alone")
        with replacing(path) as draft:
            draft.write_text(
                self.text, encoding, newline="\r\n" if "\r\n" in path.read_bytes().decode(encoding) else "\n"
            )
            yield draft


def with_values(document: Document, values: Mapping[KeyPath, Any]) -> Editor:
    editor = Editor(document)
    for path, value in values.items():
        editor.set(path, value)
    return editor
