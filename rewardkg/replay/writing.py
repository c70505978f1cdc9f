"""CSV that rewardkg writes. Text in it stays text in a spreadsheet."""

from __future__ import annotations

import contextlib
import csv
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardKGError
from rewardkg.replacing import replacing
from rewardkg.replay.columns import element_names
from rewardkg.replay.evidence import Scored
from rewardkg.spec.models import RewardSpec


def inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def refuse_overwriting(output: str | os.PathLike[str] | None, source: str | os.PathLike[str] | None) -> None:
    if output and source and Path(output).exists() and Path(source).exists() and Path(output).samefile(source):
        raise RewardKGError(f"{output} is an input, and would be overwritten")


@contextlib.contextmanager
def steps_written_to(path: Path, spec: RewardSpec) -> Iterator[Callable[[Scored], None]]:
    """The file appears only once it is whole."""
    if path.suffix.lower() != ".csv":
        raise RewardKGError(f"{path}: the steps are written as CSV, so name the file *.csv")
    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield _StepWriter(file, {"base": list(spec.base), "shaping": list(spec.shaping)})


class _StepWriter:
    def __init__(self, file: IO[str], roles: Mapping[str, Sequence[str]]) -> None:
        self._rows, self._roles = csv.writer(file, lineterminator="\n"), roles
        terms = (f"term_{name}" for names in roles.values() for name in names)
        self._rows.writerow(["episode", "step", "reward", "return", "return_truncated", *roles, *terms])

    def __call__(self, scored: Scored) -> None:
        lengths = np.diff(scored.first, append=len(scored.rewards))
        names, truncated = (
            np.array(list(map(inert, scored.names)), object),
            ~scored.terminated[scored.first + lengths - 1],
        )
        sums = (
            sum((scored.terms[name] for name in terms), np.zeros(len(scored.rewards))) for terms in self._roles.values()
        )
        columns = [
            names.repeat(lengths),
            scored.place + 1,
            scored.rewards,
            scored.returns,
            truncated.repeat(lengths),
            *sums,
        ]
        self._rows.writerows(zip(*(column.tolist() for column in (*columns, *scored.terms.values())), strict=True))


def episodes_as_log(episodes: Iterable[tuple[Mapping[str, Array], Mapping[str, Array]]]) -> str:
    """Each episode is its values at reset, and its values by step: the signals, the flags and `reward`."""
    rows = csv.writer(text := io.StringIO(), lineterminator="\n")
    for number, (start, steps) in enumerate(episodes):
        if number == 0:
            rows.writerow(
                ["episode", *(one for name, values in steps.items() for one in element_names(name, values.shape[1:]))]
            )
        blanks = {name: np.full(values.shape[1:], "") for name, values in steps.items()}
        rows.writerow([number, *(cell for name in steps for cell in np.ravel(start.get(name, blanks[name])).tolist())])
        table = np.hstack([values.reshape(len(values), -1) for values in steps.values()])
        rows.writerows([number, *row] for row in table.tolist())
    return text.getvalue()
