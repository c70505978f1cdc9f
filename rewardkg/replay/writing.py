"""Episodes and their scores as CSV."""

from __future__ import annotations

import contextlib
import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from rewardkg.common.atomic_files import output_file
from rewardkg.common.findings import RewardKGError
from rewardkg.common.spreadsheets import inert
from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.spec.models import RewardSpec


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
