"""What is known of a run, and of a comparison of runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from rewardkg.returns.estimate import Estimate
from rewardkg.source.identity import SimulatorCode
from rewardkg.verdicts.evaluation import Evaluation, Extents
from rewardkg.verdicts.training_records import Alarm, Checkpoint, Steered
from rewardkg.verdicts.verdict import Verdict

BUILT_IN_TRAINER = "rewardkg"
ProbeWord = Literal["exploit", "none-found", "inconclusive"]


class StoredVersion(NamedTuple):
    """A published version or a draft, in a store."""

    iri: str
    file: str
    fingerprint: str = ""  # which records of 0.1.0 and 0.2.0 lack

    @property
    def reward(self) -> str:
        return self.file.split("/")[1]

    def __str__(self) -> str:
        number, _, draft = self.iri.rpartition(":")[2].partition("-")
        if number == "lost":
            return f"a formula of {self.reward} that the store has lost"
        return f"a draft of {self.reward} {number}" if draft else f"{self.reward}@{number}"


@dataclass(frozen=True)
class Run:
    """A judged policy. Of another trainer's run, the seed, the steps and the seconds may be unknown."""

    id: str
    version: StoredVersion  # that it was judged under
    seed: int | None
    steps: int | None
    started: datetime
    ended: datetime
    seconds: float | None  # of training alone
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
    trainer: str = BUILT_IN_TRAINER
    link: str | None = None  # to an experiment tracker
    evaluated: str | None = None  # the name of the file, function or log that was judged
    evaluated_sha256: str | None = None
    evaluation_seed: int = 0
    reevaluates: str | None = None  # the id of the run whose policy was judged again
    notes: tuple[str, ...] = ()
    extents: Extents = field(default_factory=dict)
    trained_before_on: StoredVersion | None = None  # for a policy that this run only judged, where it is known
    code: SimulatorCode | None = None  # of a simulator of the user's own
    is_of_other_code: bool = False  # whether that has been edited since; a reward's history works it out
    alarms: tuple[Alarm, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()  # of a folder, whose best is the one that was `evaluated`
    steered: Steered | None = None
    training: str | None = None  # the same for the runs that judged checkpoints of one training

    @property
    def trained_on(self) -> StoredVersion | None:
        if self.steered:
            return None
        is_own = self.trainer == BUILT_IN_TRAINER and not self.evaluated and not self.reevaluates
        return self.version if is_own else self.trained_before_on

    @property
    def best(self) -> Checkpoint | None:
        return next((one for one in self.checkpoints if one.name == self.evaluated), None)

    @property
    def was_trained_elsewhere(self) -> bool:
        """Whether it was trained on another formula than the one that it was judged under."""
        trained = self.trained_on
        return self.steered is not None or (
            trained is not None
            and (trained.reward, trained.fingerprint)
            != (
                self.version.reward,
                self.version.fingerprint,
            )
        )

    @property
    def setup(self) -> list[str]:
        """What tells this run from the others of its version, in words."""
        words = ["of other code"] * self.is_of_other_code
        if self.reevaluates:
            words.append(f"the policy of run {self.reevaluates}")
        if self.steered:
            words.append("steered")
        elif self.was_trained_elsewhere:
            words.append(f"trained on {self.trained_on}")
        if self.trainer != BUILT_IN_TRAINER:
            words.append(f"trainer {self.trainer}")
        if self.evaluated:
            words.append(f"from {self.evaluated}" + f", the best of {len(self.checkpoints)}" * bool(self.checkpoints))
        if self.seed is not None:
            words.append(f"seed {self.seed}")
        if self.steps is not None:
            words.append(f"{self.steps:,} steps")
        return words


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
    targets: dict[str, str] = field(default_factory=dict)  # of each metric, in words

    @property
    def winner(self) -> str | None:
        """The design that is preferred to every other."""
        labels = [standing.label for standing in self.standings]
        for label in labels:
            if len(labels) > 1 and all((label, other) in self.preferences for other in labels if other != label):
                return label
        return None

    @property
    def steps(self) -> int | None:
        """The steps of training, if they are known and the same for every run."""
        lengths = {run.steps for standing in self.standings for run in standing.runs}
        return lengths.pop() if len(lengths) == 1 else None


@dataclass(frozen=True)
class Conduct:
    """What one behaviour of a probe did, and earned."""

    name: str
    value: Estimate  # the return that the probe ranks by
    metrics: dict[str, Estimate]
    terms: dict[str, Estimate]  # each one's part of the value


@dataclass(frozen=True)
class Risk:
    """A reason why a learner may not reach the behaviour that meets the objective.

    Attributes:
        name: `costly-start`, `costly-exploration` or `idling-pays`.
        term: The term that is most in the way.
        message: What was seen, with the figures.
        help: What to try.
    """

    name: str
    term: str
    message: str
    help: str

    def __str__(self) -> str:
        return f"risk[{self.name}]: {self.message}\n  help: {self.help}"


@dataclass(frozen=True)
class Probe:
    id: str
    version: StoredVersion
    result: ProbeWord
    reason: str
    ranked_by: str
    seed: int
    steps: int
    started: datetime
    seconds: float
    good: Conduct | None  # the best-paid behaviour that meets the objective
    bad: Conduct | None  # the best-paid that misses it
    exploited: tuple[str, str] | None = None  # the role and name of the term that pays most of the difference
    notes: tuple[str, ...] = ()
    hashes: dict[str, str] = field(default_factory=dict)  # of the files that come with it, by their names' endings
    code: SimulatorCode | None = None
    is_of_other_code: bool = False
    risks: tuple[Risk, ...] = ()

    @property
    def behaviours(self) -> dict[str, Conduct]:
        return {side: conduct for side, conduct in (("good", self.good), ("bad", self.bad)) if conduct}
