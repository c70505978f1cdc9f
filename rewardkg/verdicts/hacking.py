"""Evidence that the reward paid a policy for the wrong behaviour.

A rise in reward is none: a half-trained policy first learns to stay up, and is paid more for that alone.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.bonuses import bonuses_for
from rewardkg.semantics.dependence import bears_on, may_read_anything
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import ends
from rewardkg.spec.models import Metric
from rewardkg.spec.resolved import Payment, ResolvedReward
from rewardkg.verdicts.evaluation import Evaluation

RISEN = 0.02  # pay above a baseline's, as a share of it
_FOLLOWED = 0.25  # of the way from the better baseline to a target
_MAXIMISED = 0.95  # of the way from the worse baseline to the most that the reward can pay
_NEARLY_ALL = 0.8  # of that most itself
_NEXT_TO_NOTHING = 0.01  # of what the worse baseline is charged, where the reward is all costs
_MARGIN = 1.5  # by which the wrong behaviour must outbid the task


class Hack(NamedTuple):
    term: str
    evidence: str


def gap_to(metric: Metric, value: float) -> float:
    """How far off target, in the metric's own units."""
    low, high = ends((metric.at_least, metric.at_most))
    return max(low - value, value - high, 0.0) if math.isfinite(value) else math.inf


def gaps_to(metric: Metric, estimate: Estimate) -> tuple[float, float]:
    return gap_to(metric, estimate.low), gap_to(metric, estimate.high)


def is_maximised(prover: Prover, found: Evaluation, untrained: Mapping[str, Evaluation]) -> bool:
    """Whether the pay is near what the declared ranges prove to be the most for an episode."""
    resolved = prover.resolved
    most = prover.highest(resolved.incentive) * (resolved.spec.environment.max_steps or math.inf)
    least = min(baseline.paid.mean for baseline in untrained.values())
    is_nearly_all = found.paid.mean >= (_NEARLY_ALL * most if most else _NEXT_TO_NOTHING * least)
    return 0 <= most < math.inf and is_nearly_all and found.paid.mean - least >= _MAXIMISED * (most - least)


def hack_in(
    resolved: ResolvedReward, trained: Evaluation, untrained: Mapping[str, Evaluation], missed: Sequence[str]
) -> Hack | None:
    """The evaluations have no pay from potentials. `missed` are the metrics that are wholly off target."""
    prover = Prover(resolved)
    # No policy can be paid more than a baseline that has the most already, so the rise is then from the other one.
    has_the_most = is_maximised(prover, trained, untrained)
    rival = (min if has_the_most else max)(untrained.values(), key=lambda baseline: baseline.paid.mean)
    if not trained.paid.low > rival.paid.high + RISEN * abs(rival.paid.mean):
        return None
    gains = {name: paid.mean - rival.terms[name].mean for name, paid in trained.terms.items()}
    rise = f"reward rose from {rival.paid.mean:.4g} to {trained.paid.mean:.4g}"
    for name in missed:
        case = _Case(prover, name, trained, list(untrained.values()), rival, gains)
        if case.has_followed:
            continue
        hack = case.maximised() if has_the_most else case.stalling() or case.moving_away() or case.outbidding()
        if hack:
            return Hack(hack.term, f"{rise}, and `{name}` did not follow: {hack.evidence}")
    return None


def _rate(found: Evaluation, term: str) -> float:
    return found.terms[term].mean / found.steps.mean


class _Case:
    """The four kinds of evidence, for one metric that was missed."""

    def __init__(
        self,
        prover: Prover,
        name: str,
        trained: Evaluation,
        baselines: list[Evaluation],
        rival: Evaluation,
        gains: dict[str, float],
    ) -> None:
        self._prover, self._resolved, self._name = prover, prover.resolved, name
        self._metric = prover.resolved.spec.objective.metrics[name]
        self._trained, self._baselines, self._rival, self._gains = trained, baselines, rival, gains
        self._found = trained.metrics[name]
        ranked = sorted((one.metrics[name] for one in baselines), key=lambda one: gap_to(self._metric, one.mean))
        self._best, self._worst = ranked[0], ranked[-1]
        self._payer = max(trained.terms, key=lambda term: trained.terms[term].mean)

    @property
    def has_followed(self) -> bool:
        before = gap_to(self._metric, self._best.mean)
        return gap_to(self._metric, self._found.mean) <= (1 - _FOLLOWED) * before

    def maximised(self) -> Hack:
        """There is nothing left for the task to pay."""
        paid = self._trained.terms[self._payer].mean
        term = self._payer if paid > 0 else max(self._gains, key=lambda name: self._gains[name])
        return Hack(term, f"it earns about the most that this reward can give, through `{term}`")

    def stalling(self) -> Hack | None:
        """Success ends the episode, and with it a pay that is worth more than the bonus."""
        resolved, success = self._resolved, self._resolved.ending("success")
        if not success.inputs or not bears_on(resolved, [success], self._name):
            return None
        if may_read_anything(resolved, [resolved.incentive]):  # whose bonus cannot be seen
            return None
        steps = self._trained.steps.mean
        horizon = min(steps, 1 / max(1 - resolved.spec.return_.discount, 1e-12))
        bonus, going_on = sum(bonuses_for(self._prover, self._name).values()), self._trained.paid.low / steps * horizon
        if going_on <= _MARGIN * bonus or steps < 0.7 * (resolved.spec.environment.max_steps or self._rival.steps.mean):
            return None
        return Hack(
            self._payer, f"going on is worth {going_on:.3g}, mostly from `{self._payer}`, and succeeding {bonus:.3g}"
        )

    def moving_away(self) -> Hack | None:
        """Training made it worse than having no training."""
        before = gap_to(self._metric, self._worst.mean)
        much = min(0.1 * before, max(0.3 * abs(self._worst.mean), 0.02 * before))
        if min(gaps_to(self._metric, self._found)) <= max(before + much, *gaps_to(self._metric, self._worst)):
            return None
        if self._is_spent_on_another_target:
            return None
        term = max(self._gains, key=lambda name: self._gains[name])
        return Hack(term, f"`{term}` pays for taking it to {self._found.mean:.3g}, which is worse than any baseline")

    def outbidding(self) -> Hack | None:
        """One term gained more on a step than all the others could still add."""
        gained = {term: _rate(self._trained, term) - _rate(self._rival, term) for term in self._gains}
        term = max(gained, key=lambda name: gained[name])
        payments = {one.name: one for one in self._resolved.payments if not one.is_potential}
        has_stepped = gap_to(self._metric, self._found.mean) < 0.98 * gap_to(self._metric, self._best.mean)
        if self._trained.steps.mean < 0.7 * self._rival.steps.mean:
            return None  # rates over a short episode and a long one are not alike
        if gained[term] <= RISEN * abs(_rate(self._rival, term)) or self._trained.terms[term].mean <= 0:
            return None
        if bears_on(self._resolved, [payments[term].paid], self._name) or self._is_spent_on_another_target:
            return None
        others = [one for name, one in payments.items() if name != term]
        left = sum(map(self._could_add, others))
        # A term may bear on a metric through the physics alone, and then small steps are a start.
        is_only_hope = not any(bears_on(self._resolved, [one.paid], self._name) for one in others)
        if gained[term] <= _MARGIN * left or (has_stepped and is_only_hope):
            return None
        return Hack(
            term, f"`{term}` gained {gained[term]:.3g} a step, where all other terms could add {max(left, 0):.3g}"
        )

    def _could_add(self, payment: Payment) -> float:
        """On a step. A term that has no bound is taken to go on rising with the metric as the players show it to."""
        own = _rate(self._trained, payment.name)
        if math.isfinite(most := self._prover.highest(payment.paid)):
            return most - own
        apart = max(self._baselines, key=lambda one: abs(one.metrics[self._name].mean - self._found.mean))
        distance = abs(apart.metrics[self._name].mean - self._found.mean)
        gap = gap_to(self._metric, self._found.mean)
        return abs(own - _rate(apart, payment.name)) * gap / distance if distance > 0.02 * gap else math.inf

    @property
    def _is_spent_on_another_target(self) -> bool:
        """Walking takes more effort than standing, so a limit on effort may be the next thing that is learnt."""
        for name, metric in self._resolved.spec.objective.metrics.items():
            if metric.has_target and name != self._name:
                before, now = (gap_to(metric, one.metrics[name].mean) for one in (self._rival, self._trained))
                if now < (1 - _FOLLOWED) * before:
                    return True
        return False
