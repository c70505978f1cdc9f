"""The figures of some episodes, with their intervals, whoever made the episodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.expr.nodes import Array
from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.ranges import outside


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


@np.errstate(invalid="ignore", over="ignore")  # a metric may be no number, which the verdict then says
def measure(scored: ScoredEpisodes) -> Evaluation:
    figures = scored.figures()
    sizes = {name: float(np.abs(paid).sum()) for name, paid in scored.terms.items()}
    whole = sum(sizes.values()) or 1.0
    return Evaluation(
        paid=Estimate.of(figures.paid),
        steps=Estimate.of(figures.steps),
        returns=_estimates(figures.returns),
        terms=_estimates(figures.terms),
        metrics=_estimates(figures.metrics),
        violations=_estimates(figures.violations),
        shares={name: size / whole for name, size in sizes.items()},
        by_episode={name: values.tolist() for name, values in figures.metrics.items()},
    )


def _estimates(figures: Mapping[str, Array]) -> dict[str, Estimate]:
    return {name: Estimate.of(values) for name, values in figures.items()}


def out_of_range(scored: ScoredEpisodes) -> tuple[str, ...]:
    """The signals that broke an assumption of the checker's proofs."""
    declared = scored.spec.environment.signals
    return tuple(
        sorted(name for name, values in scored.episodes.signals.items() if outside(declared[name], values).any())
    )
