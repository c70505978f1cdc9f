"""What steering aims at: each target, and each constraint."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from rewardkg.returns.estimate import Estimate
from rewardkg.spec.models import Metric, RewardSpec
from rewardkg.verdicts.hacking import gap_to
from rewardkg.verdicts.ranking import targets

_ROOM = 0.05  # of a limit, by which it is to be kept, so that a verdict can show it


class Played(Protocol):
    """The figures of a policy without its exploration."""

    @property
    def metrics(self) -> dict[str, Estimate]: ...
    @property
    def violations(self) -> dict[str, Estimate]: ...


Play = Callable[[], Played]


@dataclass(frozen=True)
class Goal:
    name: str
    metric: Metric
    is_constraint: bool = False
    bonuses: Mapping[str, float] = field(default_factory=dict)  # what terms pay for it by their formulas

    def __str__(self) -> str:
        return f"the constraint `{self.name}`" if self.is_constraint else f"`{self.name}`"

    @property
    def figure(self) -> str:
        return f"{'violations' if self.is_constraint else 'metrics'}/{self.name}"

    def gap(self, value: float) -> float:
        metric = self.metric
        if not math.isfinite(value):
            return 0.0  # what was not measured cannot be steered by
        if metric.at_least == 1 or (metric.at_least is not None and metric.at_most is not None):
            return gap_to(metric, value)  # "always" leaves no room, and a band may not
        return max(gap_to(metric, value * (1 + room)) for room in (-_ROOM, _ROOM))

    def direction(self, value: float) -> int:
        """Give the direction in which the figure must go."""
        at_least = self.metric.at_least
        return -1 if at_least is None or (self.metric.at_most is not None and value > at_least) else 1

    def value_in(self, played: Played) -> float:
        """A little worse than the mean, by how unsure that is."""
        found = (played.violations if self.is_constraint else played.metrics)[self.name]
        if self.is_constraint or found.mean in (found.low, found.high) or not math.isfinite(found.low):
            return found.mean
        doubted = [(found.mean + end) / 2 for end in (found.low, found.high)]
        return max([found.mean, *doubted], key=self.gap)


def goals_of(spec: RewardSpec, bonuses: Mapping[str, Mapping[str, float]]) -> list[Goal]:
    """The constraints come first, since no target is worth breaking one."""
    goals = [Goal(name, Metric(expr="0", at_most=0), is_constraint=True) for name in spec.constraints]
    return goals + [Goal(name, metric, bonuses=bonuses[name]) for name, metric in targets(spec).items()]
