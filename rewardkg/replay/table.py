"""A log's cells as numbers, whatever its format. A large log is kept on disk."""

from __future__ import annotations

import functools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.expr.nodes import Array
from rewardkg.replay.columns import Header, KnownNames
from rewardkg.spec.models import RewardSpec

Block = Array | list[Array]  # [columns, rows]
_CELLS_IN_MEMORY = 32_000_000


class NoKnownColumn(RewardError):
    """The file may be no log at all."""


@dataclass(frozen=True)
class HeaderOf:
    """Makes the header of a log, for one spec and the columns that the user named."""

    spec: RewardSpec
    renamed: Mapping[str, str]

    def __call__(self, names: Sequence[str]) -> Header:
        return Header(names, self.spec, self.renamed)

    @functools.cached_property
    def count_known(self) -> KnownNames:
        return KnownNames(self.spec, self.renamed)

    def line_among(self, lines: Sequence[str]) -> int:
        """The header is the line that names the most of what the spec knows. Above it there may be titles."""
        splits = [(re.split(r"[,;\t|]", line), line.split()) for line in lines]
        known = [max((self.count_known(names), -len(names)) for names in both) for both in splits]
        if not any(count for count, _ in known):
            raise self.none_known(lines)
        return known.index(max(known))

    def none_known(self, lines: Sequence[str]) -> NoKnownColumn:
        first = next((line.strip() for line in lines if line.strip()), None)
        if first is None:
            return NoKnownColumn("the file is empty")
        wanted = ", ".join(f"`{name}`" for name in list(self.spec.environment.signals)[:6]) or "`episode`"
        return NoKnownColumn(
            f"there is no column for any signal: no header names {wanted}, and the first line is `{first[:80]}`; "
            "`--column SIGNAL=COLUMN` names another"
        )


class Table(ABC):
    """Rows are counted from 0, in the order of the file. A cell that is empty, or is no number, is NaN."""

    header: Header
    task: str | None = None  # the Gymnasium id, which a dataset knows

    def __init__(self, header_of: HeaderOf, scratch: Path) -> None:
        self.header_of = header_of
        self._scratch = scratch
        self.labels: dict[int, list[str]] = {}
        """For a column of ids, the text that each of its numbers stands for."""
        self.parts: list[int] = []
        """The rows at which another file begins, in a log that is made of several."""

    @abstractmethod
    def blocks(self, columns: list[int]) -> Iterator[Block]:
        """Read these columns, some rows at a time. This fills `labels` and `parts`."""

    def load(self) -> None:
        """Read every column that the header knows."""
        self.header.check()
        if self.header.too_wide and not self.header.known:
            raise RewardError(self.header.missing(min(self.header.too_wide)))
        if not self.header.known:
            raise self.header_of.none_known([", ".join(self.header.names)])
        self._places = {column: place for place, column in enumerate(self.header.known)}
        self._blocks: list[Block | Path] = []
        self._starts = [0]
        for block in self.blocks(list(self._places)):
            self._starts.append(self._starts[-1] + len(block[0]))
            if self._starts[-1] * len(block) > _CELLS_IN_MEMORY:
                np.save(file := self._scratch / f"{len(self._blocks)}.npy", block)
                self._blocks.append(file)
            else:
                self._blocks.append(block)
        self.count = self._starts[-1]

    def _block(self, number: int) -> Block:
        block = self._blocks[number]
        return np.load(block, mmap_mode="r") if isinstance(block, Path) else block

    def column(self, column: int) -> Array:
        return np.concatenate([np.array(self._block(n)[self._places[column]], float) for n in range(len(self._blocks))])

    def cells(self, columns: Sequence[int], rows: Array) -> Array:
        """[columns, rows]."""
        found = np.empty((len(columns), len(rows)))
        if not len(columns) or not len(rows):
            return found
        if (np.diff(rows) < 0).any():
            by_row = np.argsort(rows)
            found[:, by_row] = self.cells(columns, rows[by_row])
            return found
        bounds = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(bounds)):
            block, inside = self._block(int(number)), slice(bounds[number], bounds[number + 1])
            local = rows[inside] - self._starts[number]
            for target, column in zip(found, columns, strict=True):
                np.take(block[self._places[column]], local, out=target[inside], mode="clip")  # "raise" would copy twice
        return found

    def row_number(self, row: int) -> int | None:
        """Number a row as a spreadsheet would."""
        return row + 1

    def place(self, row: int) -> str:
        return f"row {self.row_number(row)}"

    def bad_cell(self, row: int, column: int, expected: str = "a number") -> RewardError:
        return RewardError(
            f"{self.place(row)}, column `{self.header.names[column]}`: {self._fault(row, column, expected)}"
        )

    def _fault(self, row: int, column: int, expected: str) -> str:
        return f"the cell is empty, or is not {expected}"
