"""Open a log of any kind: a file, or a Minari dataset."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError, RewardKGError
from rewardkg.replay.columns import Header
from rewardkg.replay.datasets import DatasetTable, is_dataset, open_dataset
from rewardkg.replay.table import open_table
from rewardkg.spec.models import RewardSpec

if TYPE_CHECKING:
    from minari import MinariDataset

Log: TypeAlias = "str | os.PathLike[str] | MinariDataset"


class Rows(Protocol):
    """A log as numbered rows. `Table` documents the methods."""

    header: Header

    def load(self, columns: Sequence[int]) -> int: ...
    def rows(self, start: int, stop: int) -> tuple[dict[int, Array], Array, Array]: ...
    def episode_names(self, rows: Array) -> list[str]: ...
    def row_number(self, row: int) -> int | None: ...
    def place(self, row: int) -> str: ...
    def bad_cell(self, row: int, column: int, expected: str = ...) -> RewardError: ...


def log_name(log: Log) -> str:
    return os.fspath(log) if isinstance(log, str | os.PathLike) else str(log.id)


@contextlib.contextmanager
def open_log(log: Log, spec: RewardSpec, columns: Mapping[str, str]) -> Iterator[Rows]:
    """Any fault in the data, also one found later, is raised as a RewardError that starts with the log's name."""
    if is_dataset(log):
        try:
            yield DatasetTable(open_dataset(log), spec, columns)
        except RewardError as fault:
            raise RewardError(f"{log_name(log)}: {fault}") from None
    elif isinstance(log, str | os.PathLike):
        with open_table(Path(log), functools.partial(Header, spec=spec, renamed=columns)) as table:
            yield table
    else:
        raise RewardKGError(f"a log is a CSV, TSV or Parquet file, or a Minari dataset, not a {type(log).__name__}")
