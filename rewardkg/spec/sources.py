"""From a place in a spec to a line and column of the file that it was read from."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rewardkg.common.findings import Finding, InvalidReward, KeyPath, Place, Span, SpecNotFound, invalid
from rewardkg.spec.import_record import ImportRecord


class Offsets(NamedTuple):
    """Offsets in a file of a key and its value. `text` is a scalar's content, without quotes or folding."""

    key: Span
    value: Span
    text: str | None = None


@dataclass
class Document:
    file: str
    text: str
    encoding: str = "utf-8"
    entries: dict[KeyPath, Offsets] = field(default_factory=dict)

    @staticmethod
    def read(path: Path, most_bytes: int) -> Document:
        """A file's text. Raises SpecNotFound if it cannot be opened, and InvalidReward if it is no text."""
        try:
            if not path.is_file():
                raise SpecNotFound(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
            if path.stat().st_size > most_bytes:
                raise Document(str(path), "").refusal(f"the file passes the limit of {most_bytes / 1e6:g} MB", (0, 0))
            encoding = json.detect_encoding(path.read_bytes())  # YAML's rule too: UTF-8, 16 or 32
            return Document(str(path), path.read_text(encoding), encoding)
        except UnicodeDecodeError as fault:
            readable = Document(str(path), fault.object[: fault.start].decode(fault.encoding))
            end = len(readable.text)
            raise readable.refusal("the file is not UTF-8 or UTF-16 text", (end, end), "save it as UTF-8") from None
        except SpecNotFound:
            raise
        except OSError as fault:
            raise SpecNotFound(f"{path}: {fault.strerror}") from None

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def refusal(self, message: str, span: Span, help: str | None = None) -> InvalidReward:
        return InvalidReward([self.pin(invalid(message, Place(), help), span)])

    def pin(self, finding: Finding, span: Span) -> Finding:
        line = bisect.bisect_right(self._line_starts, span[0])
        start = self._line_starts[line - 1]
        end = self._line_starts[line] - 1 if line < len(self._line_starts) else len(self.text)
        return dataclasses.replace(
            finding,
            file=self.file,
            line=line,
            column=span[0] - start + 1,
            width=max(1, min(span[1], end) - span[0]),
            source_line=self.text[start:end],
        )

    def span_of(self, place: Place) -> Span:
        """Where a place is. For one that is not written, that is the nearest key above it."""
        path = place.path
        while path and path not in self.entries:
            path = path[:-1]
        entry = self.entries.get(path, Offsets((0, 0), (0, 0)))
        several_lines = entry.text is None and "\n" in self.text[slice(*entry.value)]
        if path != place.path or place.on_key or several_lines or entry.text == "":
            return entry.key
        return entry.value if entry.text is None else self._within(entry, place.span or (0, len(entry.text)))

    def _within(self, entry: Offsets, span: Span) -> Span:
        """Find part of a scalar in the file, past the quotes, indents and line breaks that YAML took out."""
        at, end = entry.value
        if self.text[at] in "|>":
            at = self.text.find("\n", at)
        found = []
        for offset, character in enumerate((entry.text or "")[: span[1]]):
            if not character.isspace():
                at = self.text.find(character, at, end) + 1
                if not at:
                    return entry.value
                if offset >= span[0]:
                    found.append(at - 1)
        return (found[0], found[-1] + 1) if found else entry.value


@dataclass(eq=False)
class Sources:
    """The files of a spec. They are no part of its value, so any two compare equal."""

    reward: Document | None = None
    environment: Document | None = None
    parent: Sources | None = None  # of the reward that this one extends
    imported: ImportRecord | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sources)

    def __hash__(self) -> int:
        return 0

    def of_the_import(self) -> Sources | None:
        """Give these sources, or those of the reward that this one extends, if they hold the record of an import."""
        return self if self.imported else self.parent and self.parent.of_the_import()

    def has(self, path: KeyPath) -> bool:
        return self.reward is not None and self._written(Place(path))[0] == len(path)

    def locate(self, finding: Finding) -> Finding:
        _, document, place = self._written(finding.place)
        return finding if document is None or finding.file else document.pin(finding, document.span_of(place))

    def _written(self, place: Place) -> tuple[int, Document | None, Place]:
        """How many of the place's keys are written, in the file that has the most of them."""
        document, within = self.reward, place
        if self.environment and place.path[:1] == ("environment",):
            document, within = self.environment, dataclasses.replace(place, path=place.path[1:])
        missing = 0
        while (
            document
            and missing < len(within.path)
            and within.path[: len(within.path) - missing] not in document.entries
        ):
            missing += 1
        own = len(place.path) - missing, document, within
        if self.parent is None or document is not self.reward or place.path in (("name",), ("version",)):
            return own
        return max(own, self.parent._written(place), key=lambda found: found[0])
