"""A log that DuckDB reads: Parquet, JSON, or text once it is tidy."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.common.findings import import_extra
from rewardkg.replay.columns import FLAGS
from rewardkg.replay.table import Block, HeaderOf, Table

# As spreadsheets write them in English, German, French, Spanish, Italian, Portuguese and Dutch.
_TRUE = ["true", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"]
_FALSE = ["false", "no", "falsch", "faux", "falso", "onwaar"]
# A cast that fails is slow, so a flag is first looked at for its usual words. 8722 is the minus sign.
_MACROS = f"""
CREATE MACRO truth(word) AS CASE WHEN word IN {tuple(_FALSE)} THEN 0 WHEN word IN {tuple(_TRUE)} THEN 1 END;
CREATE MACRO unusual(cell) AS coalesce(truth(lower(trim(cell))), try_cast(replace(cell, chr(8722), '-') AS DOUBLE));
CREATE MACRO number(cell) AS coalesce(try_cast(replace(cell, ',', '.') AS DOUBLE), unusual(cell));
CREATE MACRO flag(cell) AS CASE WHEN cell IN ('false', 'False', '0') THEN 0 ELSE number(cell) END;
CREATE MACRO clock(cell) AS coalesce(number(cell), epoch(try_cast(cell AS TIMESTAMP)));
"""
_MOST_ELEMENTS, _CELLS_A_BLOCK = 100_000, 8_000_000
_MEGABYTES = 600  # beyond which DuckDB spills to disk


def connect(scratch: Path) -> Any:
    settings: Any = {"temp_directory": str(scratch), "autoinstall_known_extensions": False}
    connection = import_extra("duckdb", "logs").connect(config=settings)
    connection.execute("SET enable_progress_bar = false")
    connection.execute("SET disabled_optimizers = 'common_subexpressions'")  # its time is the square of the columns
    return connection.execute(_MACROS)


def literally(path: Path) -> str:
    """DuckDB would take these characters as a pattern for many files."""
    return re.sub(r"[*?[]", r"[\g<0>]", str(path.resolve()))


class SqlTable(Table):
    """A table that DuckDB reads.

    `source` reads `$files`. A list gives a column for each element, and a record one for each field.
    """

    def __init__(self, source: str, files: list[Path], header_of: HeaderOf, scratch: Path) -> None:
        super().__init__(header_of, scratch)
        self._sql = connect(scratch)
        self._describe(source, files)

    def _describe(self, source: str, files: list[Path], names: Sequence[str] = ()) -> None:
        self._source, self._files = source, [literally(file) for file in files]
        described = self._query("SELECT * FROM {} LIMIT 0").description
        self._sql.execute(f"SET memory_limit = '{_MEGABYTES + len(described)}MB'")  # each column has its buffers
        self._columns = [
            (*column, place)
            for place, (field, kind, *_) in enumerate(described)
            for column in self._flat(names[place] if names else field, _quoted(field), kind)
        ]
        """Each is its name, its SQL, its type and the field that it is part of."""
        self.header = self.header_of([name for name, *_ in self._columns])

    def _query(self, query: str, files: list[str] | None = None) -> Any:
        before, _, after = query.rpartition("{}")
        return self._sql.execute(before + self._source + after, {"files": files or self._files})

    def _flat(self, name: str, cell: str, kind: Any) -> Iterator[tuple[str, str, str]]:
        if kind.id == "struct":
            for field, inner in kind.children:
                yield from self._flat(f"{name}.{field}", f"({cell}).{_quoted(field)}", inner)
        elif kind.id in ("list", "array"):
            while (kind := kind.children[0][1]).id in ("list", "array"):  # a matrix, row by row
                cell = f"flatten({cell})"
            (width,) = self._query(f"SELECT max(len({cell})) FROM {{}}").fetchone()
            yield from ((f"{name}_{i}", f"{cell}[{i + 1}]", str(kind)) for i in range(min(width or 0, _MOST_ELEMENTS)))
        else:
            yield name, cell, str(kind)

    def blocks(self, columns: list[int]) -> Iterator[Block]:
        with self._sql as sql:
            count = self._fill(columns)
            sizes = [self._query("SELECT count(*) FROM {}", [file]).fetchone()[0] for file in self._files[:-1]]
            self.parts += np.cumsum(sizes).tolist()
            cells = {column: f"n{column}" for column in columns}
            for column in self.header.ids:
                sql.execute(f"CREATE TYPE id{column} AS ENUM (SELECT n{column} FROM log UNION SELECT '')")
                self.labels[column] = sql.execute(f"SELECT enum_range(NULL::id{column})").fetchone()[0]
                cells[column] = f"enum_code(n{column}::id{column})::DOUBLE"
            query = f"SELECT {', '.join(cells.values())} FROM log WHERE rowid >= ? AND rowid < ?"
            size = max(_CELLS_A_BLOCK // len(columns), 2048)
            for start in range(0, count, size):
                found = sql.execute(query, [start, start + size]).fetchnumpy()
                yield [np.ma.filled(values, np.nan) for values in found.values()]

    def _fill(self, columns: list[int]) -> int:
        cells = {column: self._as_loaded(column) for column in columns}
        # One conversion of a list is several times quicker than one of each of many columns.
        texts = {column: cell.removeprefix("number") for column, cell in cells.items() if cell.startswith("number(")}
        cells |= {column: f"_numbers[{place}]" for place, column in enumerate(texts, 1)}
        numbers = f"list_transform([{', '.join(texts.values())}]::VARCHAR[], lambda cell: number(cell)) AS _numbers"
        listed = ", ".join(f"{cell} AS n{column}" for column, cell in cells.items())
        query = f"CREATE OR REPLACE TEMP TABLE log AS SELECT {listed} FROM (SELECT *, {numbers} FROM {{}})"
        return int(self._query(query).fetchone()[0])

    def _as_loaded(self, column: int) -> str:
        _, cell, kind, _ = self._columns[column]
        text = f"({cell} ->> '$')" if kind == "JSON" else f"{cell}::VARCHAR"
        if column in self.header.ids:
            return f"coalesce({text}, '')"
        if kind not in ("VARCHAR", "JSON") and not kind.startswith(("TIMESTAMP", "DATE")):
            return f"try_cast({cell} AS DOUBLE)"
        role = next((role for role, one in self.header.special.items() if one == column), None)
        return f"{'clock' if role == 'step' else 'flag' if role in FLAGS else 'number'}({text})"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
