"""A CSV, TSV or Parquet file as numbers, through DuckDB, which spills to disk when the file is large."""

from __future__ import annotations

import contextlib
import csv
import itertools
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError, SpecNotFound
from rewardkg.replay.columns import FLAGS, GROUPS, Header
from rewardkg.replay.quotes import refuse_open_quotes

_LINES_BEFORE_HEADER = 30
# Without the option, a folder named `x=7` would overwrite the column `x`. DuckDB 1.4 numbers only a subquery's columns.
_PARQUET = "(SELECT * FROM read_parquet($file, hive_partitioning = false))"
_NUMBER = "coalesce(try_cast({0} AS DOUBLE), CASE lower(trim({0})) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)"


@contextlib.contextmanager
def open_table(path: Path, header_of: Callable[[Sequence[str]], Header]) -> Iterator[Table]:
    """Any fault in the data, also one found later, is raised as a RewardError that starts with the file's name."""
    if not path.is_file():
        raise SpecNotFound(f"{path}: no such file")
    with tempfile.TemporaryDirectory(prefix="rewardkg-") as spill:
        settings: Any = {"temp_directory": spill, "memory_limit": "700MB", "autoinstall_known_extensions": False}
        try:
            with duckdb.connect(config=settings) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield Table(path, connection, header_of, Path(spill))
        except UnicodeDecodeError:
            raise RewardError(
                f"{path}: the file is not UTF-8 text; save it as CSV UTF-8, or name it *.parquet"
            ) from None
        except (duckdb.Error, csv.Error) as fault:
            cause = re.split(r"\n\s*\n|\nPossible", str(fault))[0].partition("Error: ")[2] or str(fault)
            raise RewardError(f"{path}: {' '.join(cause.split())[:400]}") from None
        except RewardError as fault:
            raise RewardError(f"{path}: {fault}") from None


def _as_parameter(path: Path) -> dict[str, str]:
    """DuckDB would take these characters as a pattern for many files."""
    return {"file": re.sub(r"[*?[]", r"[\g<0>]", str(path.resolve()))}


class Table:
    def __init__(self, path: Path, connection: Any, header_of: Callable[[Sequence[str]], Header], spill: Path) -> None:
        self._path = path
        self._sql = connection
        self._spill = spill
        self._file = _as_parameter(path)
        self._is_text = path.suffix.lower() not in (".parquet", ".pq")
        self.header = self._text_header(header_of) if self._is_text else self._parquet_header(header_of)
        self.header.check_renames()

    def _text_header(self, header_of: Callable[[Sequence[str]], Header]) -> Header:
        """The header is the line, and the delimiter the one, that give the most columns which the spec knows."""
        with self._path.open(encoding="utf-8-sig") as file:
            lines = list(itertools.islice(file, _LINES_BEFORE_HEADER))
        tried = [
            (header_of(next(csv.reader([line], delimiter=mark, skipinitialspace=True))), at, mark)
            for at, line in enumerate(lines)
            for mark in ",;\t|"
            if mark in line or mark == ","
        ]
        if not tried:
            raise RewardError("the file is empty")
        header, self._header_line, self._delimiter = max(
            tried, key=lambda one: (one[0].recognised, -one[1], len(one[0].names))
        )
        self._cells = [f"c{position}" for position in range(len(header.names))]
        self._skipped = self._header_line + 1
        refuse_open_quotes(self._path, self._header_line, self._delimiter, len(header.names))
        if any('"' in line for line in lines[: self._header_line]):
            self._copy_without_titles()
        return header

    def _copy_without_titles(self) -> None:
        """DuckDB follows quotes even in the rows that it skips, and a title need not be valid CSV."""
        copy = self._spill / "rows.csv"
        with self._path.open(encoding="utf-8-sig") as source, copy.open("w", encoding="utf-8") as target:
            for _ in range(self._skipped):
                source.readline()
            shutil.copyfileobj(source, target)
        self._file = _as_parameter(copy)
        self._skipped = 0

    def _parquet_header(self, header_of: Callable[[Sequence[str]], Header]) -> Header:
        described = self._sql.execute(f"DESCRIBE SELECT * FROM {_PARQUET}", self._file).fetchall()
        cells: dict[str, str] = {}
        for position, (name, kind, *_) in enumerate(described):
            cell = f"#{position + 1}"
            if not kind.endswith("[]"):
                cells[name] = cell
                continue
            while (kind := kind.removesuffix("[]")).endswith("[]"):  # a matrix, row by row
                cell = f"flatten({cell})"
            (width,) = self._one(f"SELECT max(len({cell})) FROM {_PARQUET}")
            cells |= {f"{name}_{i}": f"{cell}[{i + 1}]" for i in range(width or 0)}
        self._cells = list(cells.values())
        return header_of(list(cells))

    def load(self, columns: Sequence[int]) -> int:
        """Read these columns as numbers, with the rows of each episode together. Gives the number of rows."""
        self._columns = sorted(set(columns))
        flags = [self.header.special.get(name) for name in FLAGS]
        try:
            self._fill(plain=[column for column in self._columns if column not in flags or not self._is_text])
        except (duckdb.ConversionException, duckdb.InvalidInputException):
            if not self._is_text:
                raise
            # Reading leniently, and every cell as text, takes several times as long.
            self._fill(plain=None, decimal_comma=self._has_decimal_commas())
            rows = f"SELECT row_number() OVER () - 1 AS row, extra FROM {self._source()}"
            if (too_long := self._one(f"SELECT min(row) FROM ({rows}) WHERE trim(extra) <> ''")[0]) is not None:
                raise RewardError(f"row {self.row_number(too_long)} has more cells than the header") from None
        self._order = "rowid"
        if groups := self._group_columns():
            (blank,) = self._one("SELECT min(rowid) FROM log WHERE episode IS NULL")
            if blank is not None:
                cells = self._written(blank)[1] if self._is_text else []
                empty = [column for column in groups if not "".join(cells[column : column + 1]).strip()]
                raise self.bad_cell(blank, empty[-1] if empty else groups[-1])
            spans = (
                "SELECT episode, min(rowid) AS start, "
                "max(rowid) - min(rowid) + 1 > count(*) AS broken FROM log GROUP BY 1"
            )
            if self._one(f"SELECT bool_or(broken) FROM ({spans})")[0]:  # parallel environments log in turns
                query = (
                    f"SELECT log.*, log.rowid AS written FROM log JOIN ({spans}) USING (episode) ORDER BY start, "
                    "written"
                )
                self._sql.execute(f"CREATE OR REPLACE TEMP TABLE log AS {query}")
                self._order = "written"
        return int(self._one("SELECT count(*) FROM log")[0])

    def _group_columns(self) -> list[int]:
        return [self.header.special[name] for name in GROUPS if name in self.header.special]

    def _one(self, query: str) -> Any:
        return self._sql.execute(query, self._file if "$file" in query else None).fetchone()

    def _source(self, plain: Sequence[int] | None = None) -> str:
        """The rows that are not blank. The `plain` columns are read as numbers, the others as text; None is lenient."""
        if not self._is_text:
            return _PARQUET
        types = {cell: "DOUBLE" if column in (plain or ()) else "VARCHAR" for column, cell in enumerate(self._cells)}
        quick, lenience = f"{self._cells[plain[0]]} IS NOT NULL" if plain else "trim(c0) <> ''", ""
        if plain is None:
            types["extra"], lenience = "VARCHAR", ", strict_mode = false, null_padding = true, parallel = false"
        return (
            f"read_csv($file, auto_detect = false, header = false, skip = {self._skipped}, "
            "hive_partitioning = false, "
            f"delim = '{self._delimiter}', quote = '\"', escape = '\"', columns = {types}{lenience}) "
            f"WHERE CASE WHEN {quick} THEN true ELSE trim(concat({', '.join(self._cells)})) <> '' END"
        )

    def _fill(self, plain: Sequence[int] | None, decimal_comma: bool = False) -> None:
        def number(column: int) -> str:
            cell = self._cells[column]
            if column in (plain or ()):
                return f"try_cast({cell} AS DOUBLE)"
            return _NUMBER.format(f"replace({cell}, ',', '.')" if decimal_comma else cell)

        names = [f"nullif(trim({self._cells[column]}::VARCHAR), '')" for column in self._group_columns()]
        parts = [f"{number(column)} AS n{column}" for column in self._columns]
        parts.append((" || '/' || ".join(names) or "''") + " AS episode")
        self._sql.execute(
            f"CREATE OR REPLACE TEMP TABLE log AS SELECT {', '.join(parts)} FROM {self._source(plain)}", self._file
        )

    def _has_decimal_commas(self) -> bool:
        """`1,234` alone, and a mix with decimal points, are refused as ambiguous."""
        cells = [self._cells[column] for column in self._columns]

        def example(pattern: str) -> Any:
            cases = (f"CASE WHEN regexp_full_match(trim({cell}), {pattern}) THEN {cell} END" for cell in cells)
            found = f"coalesce({', '.join(cases)})"
            return (
                self._one(
                    f"SELECT cell FROM (SELECT {found} AS cell FROM {self._source()}) WHERE cell IS NOT NULL LIMIT 1"
                )
                or [None]
            )[0]

        comma = example(r"'[-+]?\d*,\d+([eE].*)?'")
        if comma is None:
            return False
        if point := example(r"'[-+]?\d*\.\d+([eE].*)?'"):
            raise RewardError(
                f"numbers are written both as {comma} and as {point}; use one decimal mark, and no thousands separator"
            )
        if self._delimiter != ";" and not example(r"'[-+]?(0?,\d+|\d{4,},\d+|\d+,(\d\d?|\d{4,}))([eE].*)?'"):
            raise RewardError(
                f"{comma} could have a decimal comma or a thousands separator; write numbers with a decimal point"
            )
        return True

    def rows(self, start: int, stop: int) -> tuple[dict[int, Array], Array, Array]:
        """The loaded columns, with NaN for a bad cell; a hash of the episode; and each row's place in the file."""
        cells = "".join(f"coalesce(n{column}, 'nan') AS n{column}, " for column in self._columns)
        query = (
            f"SELECT {cells}hash(episode) AS episode, {self._order} AS written FROM log WHERE rowid >= ? AND rowid < ?"
        )
        found = self._sql.execute(query, [start, stop]).fetchnumpy()
        return {column: np.asarray(found[f"n{column}"]) for column in self._columns}, found["episode"], found["written"]

    def episode_names(self, rows: Array) -> list[str]:
        query = (
            "SELECT episode FROM log WHERE rowid BETWEEN $low AND $high AND rowid IN (SELECT "
            "unnest(string_split($rows, ',')::BIGINT[])) ORDER BY rowid"
        )
        bounds = {"low": int(rows[0]), "high": int(rows[-1]), "rows": ",".join(map(str, rows.tolist()))}
        return [name for (name,) in self._sql.execute(query, bounds).fetchall()]

    def _written(self, row: int) -> tuple[int, list[str]]:
        with self._path.open(encoding="utf-8-sig") as file:
            reader = csv.reader(itertools.islice(file, self._header_line + 1, None), delimiter=self._delimiter)
            cells = next(itertools.islice((cells for cells in reader if "".join(cells).strip()), row, None), [])
            return self._header_line + 1 + reader.line_num, cells

    def row_number(self, row: int) -> int:
        """As a spreadsheet would number it: in a text file, the line."""
        return self._written(row)[0] if self._is_text else row + 1

    def place(self, row: int) -> str:
        return f"row {self.row_number(row)}"

    def bad_cell(self, row: int, column: int, expected: str = "a number") -> RewardError:
        number, cells = self._written(row) if self._is_text else (row + 1, None)
        text = None if cells is None else "".join(cells[column : column + 1]).strip()
        cause = (
            f"the cell is empty, or is not {expected}"
            if text is None
            else f"`{text[:40]}` is not {expected}"
            if text
            else "the cell is empty"
        )
        return RewardError(f"row {number}, column `{self.header.names[column]}`: {cause}")
