"""What is known of a run, and of a comparison of runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from rewardkg.returns.estimate import Estimate

VerdictWord = Literal["unsafe", "met", "gamed", "missed", "inconclusive", "unmeasured"]


class KeptDesign(NamedTuple):
    """A published version or a draft, in a store."""

    iri: str
    file: str

    @property
    def reward(self) -> str:
        return self.file.split("/")[1]


@dataclass(frozen=True)
class Evaluation:
    """For one episode. `paid` and `terms` are plain sums; `returns` are under the spec's own definition."""

    paid: Estimate
    steps: Estimate
    returns: dict[str, Estimate] = field(default_factory=dict)  # total, and base and shaping before any clip
    terms: dict[str, Estimate] = field(default_factory=dict)
    metrics: dict[str, Estimate] = field(default_factory=dict)
    violations: dict[str, Estimate] = field(default_factory=dict)  # steps on which each constraint was broken
    shares: dict[str, float] = field(default_factory=dict)  # each term's, of all that was paid or charged
    by_episode: dict[str, list[float]] = field(default_factory=dict)  # each metric's values


@dataclass(frozen=True)
class Verdict:
    word: VerdictWord
    reason: str
    exploited: tuple[str, str] | None = None  # the role and name of the term that gained most
    remarks: tuple[str, ...] = ()  # what the baselines show of the reward itself


@dataclass(frozen=True)
class Run:
    id: str
    design: KeptDesign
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
