"""The figures of some episodes, with their intervals, whoever made the episodes."""

from __future__ import annotations

from dataclasses import dataclass, field

from rewardkg.returns.estimate import Estimate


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
