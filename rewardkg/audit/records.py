"""What is known of a run, and of a comparison of runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from rewardkg.audit.evaluation import Evaluation
from rewardkg.audit.verdict import Verdict
from rewardkg.returns.estimate import Estimate


class StoredVersion(NamedTuple):
    """A published version or a draft, in a store."""

    iri: str
    file: str

    @property
    def reward(self) -> str:
        return self.file.split("/")[1]


@dataclass(frozen=True)
class Run:
    id: str
    version: StoredVersion
    seed: int
    steps: int
    started: datetime
    ended: datetime
    seconds: float  # of training alone
    verdict: Verdict
    trained: Evaluation
    baselines: dict[str, Evaluation] = field(default_factory=dict)
    out_of_range: tuple[str, ...] = ()  # the signals that left their declared range in a held-out episode
    resumed_at: tuple[int, ...] = ()
    settings: dict[str, float] = field(default_factory=dict)
    overrides: tuple[str, ...] = ()
    packages: dict[str, str] = field(default_factory=dict)
    git: tuple[str, bool] | None = None  # the commit, and whether tracked files differed from it
    hashes: dict[str, str] = field(default_factory=dict)  # of the files that come with it, by kind


@dataclass(frozen=True)
class Standing:
    """One design in a comparison. Its estimates are over seeds."""

    label: str
    runs: list[Run]
    metrics: dict[str, Estimate]
    cvar: dict[str, float]


@dataclass(frozen=True)
class Contest:
    """Two designs on one metric. `probability` is that a run of the first beats a run of the second."""

    first: str
    second: str
    metric: str
    probability: Estimate
    p_value: float
    is_clear: bool  # if so, the first is the better


@dataclass(frozen=True)
class Comparison:
    standings: list[Standing]
    contests: list[Contest]
    preferences: list[tuple[str, str]]  # the better and the worse
    notes: list[str]
