"""Find a quote in a text log that swallows the rows after it."""

from __future__ import annotations

import csv
import itertools
from collections.abc import Iterator
from pathlib import Path

from rewardkg.findings import RewardError


def refuse_open_quotes(path: Path, header_line: int, delimiter: str, columns: int) -> None:
    """A quoted cell may hold line breaks, but must end, and must not hold what look like rows."""
    if not _has_a_quote(path):
        return
    with path.open(encoding="utf-8-sig") as file:
        lines = itertools.islice(enumerate(file, 1), header_line + 1, None)
        for number, line in lines:
            if line.count('"') % 2 == 0:
                continue
            taken: list[str] = []
            try:
                next(csv.reader(_noted(line, lines, taken), delimiter=delimiter, strict=True))
                is_closed = not any(one.count(delimiter) >= columns - 1 for one in taken)
            except csv.Error:
                is_closed = False
            if not is_closed:
                raise RewardError(f'row {number} opens a quote (") and does not close it')


def _has_a_quote(path: Path) -> bool:
    """A block at a time, since a log may be larger than memory."""
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            if b'"' in block:
                return True
    return False


def _noted(first: str, rest: Iterator[tuple[int, str]], taken: list[str]) -> Iterator[str]:
    yield first
    for _, line in rest:
        taken.append(line)
        yield line
