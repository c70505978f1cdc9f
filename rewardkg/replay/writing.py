"""Episodes and their scores as CSV."""

from __future__ import annotations

import contextlib
import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardKGError
from rewardkg.replacing import output_file
from rewardkg.replay.columns import element_names
from rewardkg.spec.models import RewardSpec
from rewardkg.spreadsheets import inert


@contextlib.contextmanager
def steps_written_to(path: Path, spec: RewardSpec, log: str, force: bool) -> Iterator[_StepWriter]:
    """The file appears only once it is whole."""
    if path.suffix.lower() != ".csv":
        raise RewardKGError(f"{path}: the steps are written as CSV, so name the file *.csv")
    with (
        output_file(path, "replay", force, [log]) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        yield _StepWriter(file, spec)


class _StepWriter:
    def __init__(self, file: IO[str], spec: RewardSpec) -> None:
        self._rows = csv.writer(file, lineterminator="\n")
        terms = (f"term_{name}" for _, name, _ in spec.terms())
        self._rows.writerow(["episode", "step", "reward", "return", "return_truncated", "base", "shaping", *terms])

    def __call__(self, names: Sequence[str], scored: ScoredEpisodes) -> None:
        episodes = scored.episodes
        is_cut_short = ~scored.terminated[episodes.last]
        columns = [
            np.array(list(map(inert, names)), object).repeat(episodes.lengths),
            episodes.step_numbers + 1,
            scored.rewards,
            scored.returns,
            is_cut_short.repeat(episodes.lengths),
            scored.paid_by(scored.spec.base),
            scored.paid_by(scored.spec.shaping),
            *scored.terms.values(),
        ]
        self._rows.writerows(zip(*(column.tolist() for column in columns), strict=True))


def episodes_as_log(episodes: Episodes, rewards: Array | None = None) -> str:
    """Each episode is a row of its values at reset, then a row for each step."""
    columns = {} if rewards is None else {"reward": rewards}
    columns |= {**episodes.signals, "terminated": episodes.terminated, "truncated": episodes.truncated}
    table = np.hstack([values.reshape(episodes.steps, -1) for values in columns.values()], dtype=float)
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    header = ["episode"]
    for name, values in columns.items():
        header += element_names(name, values.shape[1:])
    rows.writerow(header)
    for number, steps in enumerate(np.split(table, episodes.first[1:])):
        at_reset: list[Any] = [number]
        for name, values in columns.items():
            at_reset += (
                np.ravel(episodes.start[name][number]).tolist() if name in episodes.start else [""] * values[0].size
            )
        rows.writerow(at_reset)
        rows.writerows([number, *row] for row in steps.tolist())
    return text.getvalue()
