"""Open a log of any kind, and find its episodes and its layout."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.replay.columns import FLAGS, GROUPS
from rewardkg.replay.datasets import DatasetTable, is_dataset, open_dataset
from rewardkg.replay.files import loaded_table
from rewardkg.replay.layouts import MEANINGS, layout_of, reads_states
from rewardkg.replay.ordering import order_of
from rewardkg.replay.table import HeaderOf, Table
from rewardkg.replay.transitions import Layout, LoggedRows
from rewardkg.spec.resolved import ResolvedReward

if TYPE_CHECKING:
    from minari import MinariDataset

Log: TypeAlias = "str | os.PathLike[str] | MinariDataset"
_REPEATED_IDS = ("joined", "interleaved")
_MOST_LISTED = 12


@dataclass(frozen=True)
class Hints:
    """What the user says of a log: `--column` and `--layout`."""

    columns: Mapping[str, str] = field(default_factory=dict)
    layout: str | None = None

    def __post_init__(self) -> None:
        if len(self._words) != bool(self.rows) + bool(self.repeated_ids):
            raise RewardKGError(
                f"--layout {self.layout}: give one of {', '.join(MEANINGS)}; "
                f"or {' or '.join(_REPEATED_IDS)}; or one of each, with a comma"
            )

    @property
    def _words(self) -> list[str]:
        return (self.layout or "").replace(",", " ").split()

    @property
    def rows(self) -> Layout | None:
        return next((word for word in MEANINGS if word in self._words), None)

    @property
    def repeated_ids(self) -> str | None:
        return next((word for word in _REPEATED_IDS if word in self._words), None)


def log_name(log: Log) -> str:
    return os.fspath(log) if isinstance(log, str | os.PathLike) else str(log.id)


@contextlib.contextmanager
def open_log(
    log: Log, resolved: ResolvedReward, hints: Hints, fixed: Mapping[str, Any] | None = None
) -> Iterator[LoggedRows]:
    """Any fault in the data, also one found later, is raised as a RewardError that starts with the log's name."""
    if not is_dataset(log) and not isinstance(log, str | os.PathLike):
        raise RewardKGError(f"a log is a file, a folder or a Minari dataset, not a {type(log).__name__}")
    with tempfile.TemporaryDirectory(prefix="rewardkg-") as scratch:
        try:
            table = _table(log, HeaderOf(resolved.spec, hints.columns), Path(scratch))
            if not table.count:
                raise RewardError("the log holds no transition")
            order = order_of(table, hints.repeated_ids)
            rows = LoggedRows(table, order, "reset-row", resolved.spec.environment, fixed or {})
            if isinstance(table, DatasetTable):
                yield rows
            else:
                yield dataclasses.replace(rows, layout=_layout(rows, resolved, hints))
        except RewardError as fault:
            raise RewardError(f"{log_name(log)}: {fault}") from None


def _table(log: Log, header_of: HeaderOf, scratch: Path) -> Table:
    if not is_dataset(log):
        return loaded_table(Path(log), header_of, scratch)
    table = DatasetTable(open_dataset(log), header_of, scratch)
    table.load()
    return table


def _layout(rows: LoggedRows, resolved: ResolvedReward, hints: Hints) -> Layout:
    if hints.rows is None or rows.table.header.has_pairs:
        return layout_of(rows, resolved)
    return "after" if hints.rows == "before" and not reads_states(rows, resolved) else hints.rows


def reading(log: LoggedRows, signal_columns: Collection[int]) -> str:
    """How the log is taken, in one line: where steps and episodes are, and which columns are not used."""
    header = log.table.header
    roles = {role: column for role, column in header.special.items() if role != "step" or log.order.uses_steps}
    if header.has_next:
        parts = ["each row is a step, with the state after it in the `next` columns"]
    elif header.has_pairs:
        parts = ["each row is a step, with the state before it in the `prev` columns"]
    else:
        parts = [MEANINGS[log.layout]]
    marks = [header.quoted(role) for role in (*GROUPS, "first", *FLAGS) if role in roles]
    if len(log.order.first) > 1 and not marks:
        marks = [header.quoted("step") if "step" in roles else "the files that were joined"]
    parts.append(f"episodes are told apart by {', '.join(marks)}" if marks else "it is all one episode")
    if "step" in roles:
        parts.append(f"rows are in the order of {header.quoted('step')}")
    if "done" in roles and "terminated" not in roles and "truncated" not in roles:
        limit = f", except at step {log.env.max_steps}" if log.env.max_steps else ""
        parts.append(f"{header.quoted('done')} is taken as a termination{limit}")
    used = {*signal_columns, *roles.values(), *header.terms.values()}
    ignored = _in_brief([name for column, name in enumerate(header.names) if column not in used])
    parts.append(f"ignored columns: {ignored}" if ignored else "no column is ignored")
    return "; ".join(parts)


def _in_brief(columns: list[str]) -> str:
    """Three or more elements of one vector are given by their stem."""
    by_stem: dict[str, list[str]] = {}
    for column in filter(None, map(str.strip, columns)):
        by_stem.setdefault(re.sub(r"([\W_]+\d+\]?)+$", "", column), []).append(column)
    names = []
    for stem, elements in by_stem.items():
        names += [f"{len(elements)} of {stem}_*"] if len(elements) > 2 else [one[:40] for one in elements]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
