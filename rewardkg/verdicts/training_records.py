"""What is known of the training that led to a policy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

VerdictWord = Literal["unsafe", "met", "gamed", "missed", "inconclusive", "unmeasured"]


@dataclass(frozen=True)
class Alarm:
    """A sign that training is failing because of the reward.

    Attributes:
        rule: Which sign it is, such as `learning-to-quit`.
        step: The steps of training, over all environments, after which it was raised.
        term: The term at fault.
        message: What was seen, with the figures.
        help: What to try.
        environment: For `term-spike`, the place in the batch of the environment where it happened.
        log: For `term-spike`, a file with that environment's signals up to the spike, which `replay` reads.
    """

    rule: str
    step: int
    term: str
    message: str
    help: str
    environment: int | None = None
    log: str | None = None

    def __str__(self) -> str:
        return f"alarm[{self.rule}] at step {self.step:,}: {self.message}\n  help: {self.help}"


@dataclass(frozen=True)
class Move:
    """The weights of the steered terms from one step on."""

    step: int
    weights: dict[str, float]
    reason: str
    is_trade: bool = False  # whether it was made for one target while another was met


@dataclass(frozen=True)
class Steered:
    """What steering did to a run.

    Attributes:
        weights: Of each steered term, at the end.
        restarts: How often the policy was started afresh.
        path: The spec's weights at step 0, and then each move.
        since: The step at which the last policy was started.
        notes: What each weakened penalty now allows.
        obstacles: If the objective was missed, why no move could mend that, or that a restart would help.
    """

    weights: dict[str, float]
    restarts: int = 0
    path: tuple[Move, ...] = ()
    since: int = 0
    notes: tuple[str, ...] = ()
    obstacles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Checkpoint:
    """One file of a folder that was judged as one training."""

    name: str
    steps: int
    verdict: VerdictWord


@dataclass
class Watched:
    """What a monitor saw. It travels inside a trainer's checkpoint as plain data."""

    id: str  # the same for every checkpoint of one training
    steps: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    steered: Steered | None = None

    def as_data(self) -> dict[str, Any]:
        return dict(_WATCHED.dump_python(self, mode="json"))

    @staticmethod
    def from_data(data: Any) -> Watched:
        return _WATCHED.validate_python(data)


_WATCHED = TypeAdapter(Watched)
