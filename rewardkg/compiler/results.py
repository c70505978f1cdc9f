"""What a step takes along and gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class RewardState(NamedTuple):
    """What a batch of environments carries between steps. Pass it on as it is: its arrays belong to the back end."""

    carried: tuple[Any, ...]  # memory, and the past values behind `prev`
    steps: Any  # into each episode; None until something says how many environments there are


@dataclass(slots=True)
class RewardOutput:
    """One step's result. Every array has one entry for each environment.

    `base + shaping + clip_adjustment` is `total`. `terms` are weighted, and before the clip; one that is switched
    off is a read-only zero. `groups` has the sum of each group of terms. `violations` is true where a constraint is
    broken. `metrics` is empty unless they were asked for; for one with a `when`, `measured` is true where that
    holds. Under `guard="zero"`, `non_finite` is true where a term was replaced by zero.
    """

    total: Any
    base: Any
    shaping: Any
    clip_adjustment: Any
    terminated: Any
    truncated: Any
    terms: dict[str, Any]
    violations: dict[str, Any]
    metrics: dict[str, Any]
    groups: dict[str, Any] = field(default_factory=dict)
    non_finite: dict[str, Any] = field(default_factory=dict)
    measured: dict[str, Any] = field(default_factory=dict)

    def columns(self) -> list[Any]:
        """The total, the two flags, and each term, violation, metric and `measured`, in that order."""
        sections = self.terms, self.violations, self.metrics, self.measured
        return [self.total, self.terminated, self.truncated, *(one for part in sections for one in part.values())]
