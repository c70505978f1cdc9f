"""A log in delimited text. Its header and its rows are picked out here, and DuckDB reads the cells."""

from __future__ import annotations

import contextlib
import csv
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rewardkg.common.findings import RewardError, import_extra
from rewardkg.replay.sql import SqlTable, connect, literally
from rewardkg.replay.table import HeaderOf, Table

_LINES_LOOKED_AT = 60
_AS_GIVEN = "auto_detect = false, header = false, hive_partitioning = false, quote = '\"', escape = '\"'"
_BLANK = ' \t\n"\ufeff,;|'
_LIST = re.compile(r"\s*([\w.]+\(|\[|\(.*,[ )])")  # as Python, NumPy and torch print one
_ELEMENTS = r"regexp_extract_all(regexp_replace({0}, '\w+=[^,)]*|[\w.]+\(', '', 'g'), '[^][(),\s]+') AS {0}"
_DATA = re.compile(r"(?i)(?<![\w^[])(\d|true|false|nan)")
_COMMA, _POINT, _NO_THOUSANDS = r"\d*,\d+", r"\d*\.\d+", r"0?,\d+|\d{4,},\d+|\d+,(?:\d\d?|\d{4,})"


def open_text(path: Path, errors: str = "backslashreplace") -> IO[str]:
    """Bytes of an old code page are kept as escapes: they can be in a name, but never in a number."""
    xopen = import_extra("xopen", "logs").xopen
    with xopen(path, "rb", threads=0) as file:
        encoding = json.detect_encoding(file.read(4))  # UTF-8, 16 or 32
    text: IO[str] = xopen(path, "rt", threads=0, encoding=encoding, errors=errors)
    return text


class TextTable(SqlTable):
    def __init__(self, path: Path, header_of: HeaderOf, scratch: Path) -> None:
        Table.__init__(self, header_of, scratch)
        self._path, self._copy, self._sql = path, scratch / "rows.csv", connect(scratch)
        self._has_commas = self._is_copied = False
        self._find_header()
        sample = [self._split(line) for _, line in itertools.islice(self._rows(), _LINES_LOOKED_AT)]
        cells = [(at, cell) for row in sample for at, cell in enumerate(row)]
        self._lists = {at for at, cell in cells if _LIST.match(cell)}
        words = {at for at, cell in cells if re.search(r"[^-+.\deE\s]", cell)}
        if self._lists:
            self._read_a_tidy_copy()
        else:
            ids = header_of(self._names).ids
            self._read(path, self._titles + 1, numbers=set(range(len(self._names))) - words - set(ids))

    def _find_header(self) -> None:
        with open_text(self._path) as file:
            lines = list(itertools.islice(file, _LINES_LOOKED_AT))
        self._titles = self.header_of.line_among(lines)
        top, count_known = lines[self._titles].lstrip("#% "), self.header_of.count_known
        self._copy.write_text("".join([top, *lines[self._titles + 1 :]]), "utf-8")
        query = "SELECT Delimiter FROM sniff_csv(?, header = true, skip = 0, all_varchar = true, ignore_errors = true)"
        self._delimiter: str = self._sql.execute(query, [literally(self._copy)]).fetchone()[0]
        if self._delimiter not in top and count_known(top.split()) > count_known([top]):
            self._delimiter = " "  # which DuckDB does not try
        self._names = self._split(top.strip("\n "))

    def _read(self, file: Path, skip: int, numbers: set[int]) -> None:
        types = {f"c{at}": "DOUBLE" if at in numbers else "VARCHAR" for at in range(len(self._names))}
        cells = ", ".join(_ELEMENTS.format(cell) if at in self._lists else cell for at, cell in enumerate(types))
        options = f"skip = {skip}, delim = '{self._delimiter}', columns = {types}, null_padding = {self._is_copied}"
        self._describe(f"(SELECT {cells} FROM read_csv($files, {_AS_GIVEN}, {options}))", [file], self._names)

    def _fill(self, columns: list[int]) -> int:
        """The file itself is read if DuckDB's strict reader finds numbers in it, and one row on each line."""
        if not self._is_copied:
            with contextlib.suppress(import_extra("duckdb", "logs").Error), open_text(self._path) as file:
                numbers = ", ".join(f"n{one}" for one in columns if self._columns[one][2] == "DOUBLE")
                if numbers and not self._has_commas:
                    count = super()._fill(columns)
                    (filled,) = self._sql.execute(f"SELECT count(coalesce({numbers})) FROM log").fetchone()
                    if count == filled == sum(1 for _ in file) - self._titles - 1:
                        return count
            self._read_a_tidy_copy()
        return super()._fill(columns)

    def _read_a_tidy_copy(self) -> None:
        self._is_copied, self.parts = True, []
        with self._copy.open("w", encoding="utf-8", newline="") as file:
            file.writelines(line for _, line in self._rows())
        self._read(self._copy, 0, numbers=set())
        if self._has_commas:
            self._refuse_doubtful_commas()

    def _split(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))

    def _rows(self) -> Iterator[tuple[int, str]]:
        """Each row as one line, with its number. Blank lines, comments, units and repeated headers are not rows."""
        delimiter, width, count = self._delimiter, len(self._names), 0
        with open_text(self._path) as file:
            lines = itertools.islice(enumerate(file, 1), self._titles, None)
            top = next(lines)[1]
            for number, line in lines:
                if not (start := line.lstrip(_BLANK)[:1]) or (
                    start == "#" and line.count(delimiter) != width - 1 and line != top
                ):
                    continue
                if (line == top or not _DATA.search(line)) and self._is_heading(number, line, count):
                    continue
                if delimiter == " ":
                    line = " ".join(line.split()) + "\n"
                self._has_commas |= ('"' if delimiter == "," else ",") in line
                count += 1
                yield (
                    number,
                    self._tidied(number, line, lines) if '"' in line or line.count(delimiter) >= width else line,
                )

    def _is_heading(self, number: int, line: str, rows_before: int) -> bool:
        """The header again, where two files were joined, or the units beneath it."""
        names = self._split(line.lstrip("\ufeff#% ").strip("\n "))
        if names == self._names:
            self.parts.append(rows_before)
            return True
        if self.header_of.count_known(names) >= self.header_of.count_known(self._names):
            raise RewardError(f"row {number} is another header, with other columns; make it a log of its own")
        return rows_before in (0, *self.parts[-1:]) and 2 * sum(map(bool, names)) > len(self._names)

    def _tidied(self, number: int, line: str, later: Iterator[tuple[int, str]]) -> str:
        """A quoted cell may hold line breaks, but must end, and must not hold what look like rows."""
        width = len(self._names)
        lines = itertools.chain([line], (text for _, text in later), [self._delimiter * width])
        try:
            cells = next(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True))
        except csv.Error:
            cells = ["\n" + self._delimiter * width]
        hidden = (one for cell in cells if not _LIST.match(cell) or '"' in cell for one in cell.split("\n")[1:])
        if any(one.count(self._delimiter) >= width - 1 for one in hidden):
            raise RewardError(f'row {number} opens a quote (") and does not close it')
        if "".join(cells[width:]).strip():
            raise RewardError(f"row {number} has more cells than the header")
        return (
            self._delimiter.join('"{}"'.format(" ".join(cell.split()).replace('"', '""')) for cell in cells[:width])
            + "\n"
        )

    def _refuse_doubtful_commas(self) -> None:
        """`1,234` alone, and a mix with decimal points, are ambiguous."""
        numeric = (self._columns[one][1] for one in self.header.known if one not in self.header.ids)
        row = f"concat_ws('|', '', {''.join(f'{cell}, ' for cell in numeric if cell[-1] != ']')}'')"
        patterns = (rf"'\| *([-+]?(?:{one})(?:[eE][-+]?\d+)?) *\|'" for one in (_COMMA, _POINT, _NO_THOUSANDS))
        found = ", ".join(f"max(regexp_extract(row, {pattern}, 1))" for pattern in patterns)
        comma, point, is_decimal = self._query(f"SELECT {found} FROM (SELECT {row} AS row FROM {{}})").fetchone()
        if comma and point:
            raise RewardError(f"numbers are written both as {comma} and as {point}; use one decimal mark, and no other")
        if comma and self._delimiter != ";" and not is_decimal:
            raise RewardError(f"{comma} could have a decimal comma or a thousands separator; write a decimal point")

    def row_number(self, row: int) -> int:
        return next(itertools.islice(self._rows(), row, None))[0]

    def _fault(self, row: int, column: int, expected: str) -> str:
        cells = self._split(next(itertools.islice(self._rows(), row, None))[1])
        text = "".join(cells[self._columns[column][3] :][:1]).strip()
        return f"`{text[:40]}` is not {expected}" if text else "the cell is empty"
