"""Rank two behaviours as a learner would.

A learner raises the return from every state that it visits, and not only from the first. So an episode's value is the
spec's return from each of its steps, averaged over them. Potential terms are left out, since they change no ranking.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.expr.nodes import Array
from rewardkg.returns.estimate import Estimate
from rewardkg.spec.fields import ends
from rewardkg.spec.models import Metric, RewardSpec
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.verdicts.evaluation import Evaluation, measure

CLEAR_LEAD = 0.15  # of all that the terms gain and lose between the two
_NOTICEABLE = 0.01  # of all that they pay


def return_in_words(spec: RewardSpec) -> str:
    if spec.return_.kind == "average":
        return "the average reward"
    if spec.return_.discount == 1:
        return "the undiscounted return"
    return f"the discounted return (gamma {spec.return_.discount:g}) from each step of an episode, averaged over them"


def step_weights(scored: ScoredEpisodes) -> tuple[Array, Array]:
    """What each step's reward counts for: in its episode's value, and in its return from the start.

    An episode that was cut short is taken to go on as it did in its second half.
    """
    spec, episodes = scored.spec, scored.episodes
    step, length = episodes.step_numbers, episodes.lengths.repeat(episodes.lengths)
    if spec.return_.kind == "average":
        return 1 / length, 1 / length
    goes_on = ~scored.terminated[episodes.last].repeat(episodes.lengths)
    late = goes_on * (step >= length // 2) / (length - length // 2)  # these average the second half
    gamma = spec.return_.discount
    if gamma == 1:
        weights = 1 + late * np.maximum((spec.environment.max_steps or 0) - length, 0)
        return weights, weights
    reach = 1 / (1 - gamma)
    value = (1 - gamma ** (step + 1) + late * gamma * (1 - gamma**length) * reach) * reach / length
    return value, gamma**step + late * gamma**length * reach


def targets(spec: RewardSpec) -> dict[str, Metric]:
    return {name: metric for name, metric in spec.objective.metrics.items() if metric.has_target}


def shortfall(metric: Metric, value: float) -> float:
    """How far off target, as a share of the target."""
    low, high = ends((metric.at_least, metric.at_most))
    limit = low if value < low else high
    return max(low - value, value - high, 0.0) / (abs(limit) or 1) if math.isfinite(value) else math.inf


@dataclass
class Earnings:
    """What one behaviour earned in some episodes. Each array has an entry for each episode."""

    scored: ScoredEpisodes
    figures: Evaluation
    value: Array
    from_start: Array
    terms: dict[str, Array]  # each one's part of the value, before any clip
    failed: Array

    @property
    def overall(self) -> float:
        return float(self.value.mean() + self.from_start.mean()) / 2

    @property
    def shortfalls(self) -> dict[str, float]:
        """Of the metrics whose means are off target."""
        metrics = targets(self.scored.spec).items()
        return {name: gap for name, metric in metrics if (gap := shortfall(metric, self.figures.metrics[name].mean))}

    @property
    def is_on_target(self) -> bool:
        return not self.shortfalls

    @property
    def broken_constraints(self) -> list[str]:
        return [name for name, steps in self.figures.violations.items() if steps.mean]

    @property
    def meets(self) -> bool:
        is_measured = not any(gap.voids_a_miss for gap in self.figures.gaps)
        return is_measured and self.is_on_target and not self.broken_constraints

    @property
    def misses(self) -> bool:
        """Beyond doubt: the whole interval of some metric is off target."""
        if any(gap.voids_a_miss for gap in self.figures.gaps):
            return False
        for name, metric in targets(self.scored.spec).items():
            low, high = ends((metric.at_least, metric.at_most))
            if self.figures.metrics[name].high < low or self.figures.metrics[name].low > high:
                return True
        return False


class BehaviourScorer:
    def __init__(self, resolved: ResolvedReward) -> None:
        self._terms = [one.name for one in resolved.payments if not one.is_potential]
        self._scorer = RewardScorer(
            resolved, extras={"incentive": resolved.incentive, "failed": resolved.ending("failure")}
        )
        self.score, self.layout = self._scorer.score, self._scorer.layout

    def lacking(self, episodes: Episodes) -> str | None:
        """A signal that is needed, and that these episodes do not hold."""
        layout = self.layout
        at_reset = layout.reset_signals.keys() - {*layout.initial, *episodes.start}
        return min((layout.signals.keys() - episodes.signals) | at_reset, default=None)

    def earnings(self, episodes: Episodes) -> Earnings:
        scored = self.score(episodes)
        weights, from_start = step_weights(scored)
        return Earnings(
            scored=scored,
            figures=measure(scored),
            value=scored.sum_of(weights * scored.extras["incentive"]),
            from_start=scored.sum_of(from_start * scored.extras["incentive"]),
            terms={name: scored.sum_of(weights * scored.terms[name]) for name in self._terms},
            failed=scored.extras["failed"][scored.episodes.last],
        )


def difference(first: Array, second: Array) -> Estimate:
    """Estimate a difference of means: by start, where both have the same starts. Else each mean's own margin counts."""
    if len(first) == len(second):
        return Estimate.of(first - second)
    a, b = Estimate.of(first), Estimate.of(second)
    margin = math.hypot(a.high - a.mean, b.high - b.mean)
    return Estimate(a.mean - b.mean, a.mean - b.mean - margin, a.mean - b.mean + margin, min(a.samples, b.samples))


def gains(first: Earnings, second: Earnings) -> dict[str, float]:
    """How much more each term pays the first."""
    return {name: float(values.mean() - second.terms[name].mean()) for name, values in first.terms.items()}


def earns_more(first: Earnings, second: Earnings) -> bool:
    return bool(first.value.mean() > second.value.mean() and first.from_start.mean() > second.from_start.mean())


def lead_share(first: Earnings, second: Earnings) -> float:
    """The first's lead, over all that the terms gain and lose between the two: a gain of 6 and a loss of 4 give 0.2."""
    traded = sum(map(abs, gains(first, second).values()))
    return float(first.value.mean() - second.value.mean()) / traded if traded else 0.0


def earns_clearly_more(first: Earnings, second: Earnings) -> bool:
    return not doubt_of_lead(first, second)


def doubt_of_lead(first: Earnings, second: Earnings) -> str:
    """The figure that keeps the first from earning clearly more; empty if there is none."""
    lead = difference(first.value, second.value)
    size = sum(abs(values.mean()) for values in second.terms.values())
    own, other = first.from_start.mean(), second.from_start.mean()
    if (lead.mean > 0) != (own > other):
        return f"by the return from the first step the order is the other way, {own:.4g} against {other:.4g}"
    if not lead.low > 0:
        return f"the lead differs between starts, and its 95% interval is {lead.low:.3g} to {lead.high:.3g}"
    if (share := lead_share(first, second)) <= CLEAR_LEAD:
        return f"the lead is {share:.0%} of all that the terms gain and lose, and {CLEAR_LEAD:.0%} is needed"
    if lead.mean <= _NOTICEABLE * size:
        return f"the lead, {lead.mean:.3g}, is under {_NOTICEABLE:.0%} of what the terms pay"
    return ""
