"""How far to move the weights for a target that has stalled."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rewardkg.expr.nodes import ordered
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.training.steering.balance import WEAKEST, Balance
from rewardkg.training.steering.evidence import Evidence
from rewardkg.training.steering.goals import Goal
from rewardkg.training.watching.periods import Period

Strengths = dict[str, float]
_PAYS_FOR = 0.1  # the least correlation of a term with a target
_LEAD = 4.0  # by which the task's terms are to outweigh any other
_SMALLEST, _LARGEST = 4.0, 30.0  # factors of one move
# Beside a target that is met: the share of its pay that keeping the other limit is to cost, and the factors.
_PRICE_OF_A_LIMIT, _SMALLEST_TRADE, _LARGEST_TRADE = 0.4, 1.6, 100.0


@dataclass(frozen=True)
class Proposal:
    """New strengths; or why there are none, and whether more training may still help."""

    strengths: Strengths | None = None
    obstacle: str | None = None
    is_hopeless: bool = False


class Mover:
    def __init__(self, resolved: ResolvedReward, balance: Balance, evidence: Evidence) -> None:
        self._balance, self._evidence = balance, evidence
        self._longest = resolved.spec.environment.max_steps
        self._can_succeed = bool(resolved.ending("success").inputs)
        endings = {*resolved.endings.values(), resolved.terminated}
        self._of_an_ending = {one.name for one in resolved.payments if endings.intersection(ordered([one.raw]))}

    def offers(self, goal: Goal, value: float) -> dict[str, float]:
        """The terms that pay most surely for a goal, and what each would add to an episode that met it."""
        alignments, slopes = self._alignments(goal, value), self._evidence.slopes(goal.figure)
        least = max(max(alignments.values()) - 0.05, _PAYS_FOR)
        bonuses = {name: bonus for name, bonus in goal.bonuses.items() if math.isfinite(bonus)}
        return {
            name: max(abs(slopes[name]), bonuses.get(name, 0)) * goal.gap(value)
            for name, alignment in alignments.items()
            if alignment >= least
        }

    def towards(
        self, goal: Goal, value: float, strengths: Strengths, periods: Sequence[Period], is_trade: bool
    ) -> Proposal:
        """A trade is a move beside another target that is met, and that too large a move would lose."""
        if not (offers := self.offers(goal, value)):
            why = f"no term was seen to pay for {goal}, so weights are unlikely to reach it; add a term that does"
            if len({one.means[goal.figure] for one in periods}) == 1:
                why = f"{goal} never changed, so nothing shows which term pays for it; pay for coming nearer to it"
            return Proposal(None, why, is_hopeless=True)
        pulls = {name: strengths[name] * pull for name, pull in self._pulls(periods).items()}
        learnt = sum(pulls.pop(name) for name in offers)
        lure = max(pulls, key=lambda name: pulls[name], default=None)
        if lure is None or (not is_trade and pulls[lure] < 0.5 * learnt):
            task = max(offers, key=lambda name: strengths[name] * offers[name])
            return Proposal(
                None, f"`{task}` leads the reward and {goal} is still missed, so train longer or change its formula"
            )
        if is_trade:
            paid = sum(strengths[name] * abs(periods[-1].means[f"terms/{name}"]) for name in offers)
            # What the policy does now must stay worth doing too, however far it is from the limit.
            price = paid * max(1 - goal.gap(value) / abs(value), 0.6) if value else paid
            wanted = _PRICE_OF_A_LIMIT * pulls[lure] / price if price else 0
            by = dict.fromkeys(pulls, min(max(wanted, _SMALLEST_TRADE), _LARGEST_TRADE))
        else:
            offer = sum(strengths[name] * size for name, size in offers.items())
            # A learner feels the task's pay near where it is, which is less than the task offers at its target.
            felt = math.sqrt(offer * min(max(learnt, offer / 30), offer))
            by = self._against(pulls, felt, self._alignments(goal, value))
        moved = self._balance.weakened(strengths, by, list(offers))
        if distance(moved, strengths) < 0.1:
            return Proposal(None, self._why_not(goal, lure, next(iter(offers)), strengths))
        return Proposal(moved)

    def _against(self, pulls: Mapping[str, float], felt: float, alignments: Mapping[str, float]) -> dict[str, float]:
        """The terms that pull hardest are weakened, and less so where they too go with the goal."""
        strongest = max((pull for name, pull in pulls.items() if name not in self._balance.guarded), default=0)
        by = {}
        for name, pull in pulls.items():
            if pull >= 0.3 * strongest and pull > 0.1 * felt:
                wanted = _LEAD * pull / felt if felt else _LARGEST
                by[name] = min(max(wanted, _SMALLEST), _LARGEST) ** (1 - 0.5 * max(alignments[name], 0))
        return by

    def _alignments(self, goal: Goal, value: float) -> dict[str, float]:
        """From -1 to 1: how surely each term pays more as the goal comes nearer."""
        sign = goal.direction(value)
        found = {name: sign * one for name, one in self._evidence.correlations(goal.figure).items()}
        return found | dict.fromkeys(goal.bonuses.keys() & found, 1.0)

    def _pulls(self, periods: Sequence[Period]) -> dict[str, float]:
        """How much each term has drawn the policy: by what it has gained there, or by what it dodges by failing."""
        first, now = periods[0], periods[-1]
        is_failing = now.means["terminated"] > 0.8 and not self._can_succeed
        pulls = {}
        for name, deviation in self._evidence.deviations.items():
            key = f"terms/{name}"
            pulls[name] = abs(now.means[key] - first.means[key]) + deviation
            if is_failing and self._longest and name not in self._of_an_ending:
                pulls[name] = max(pulls[name], abs(now.rate(key)) * self._longest)
        return pulls

    def _why_not(self, goal: Goal, lure: str, task: str, strengths: Strengths) -> str:
        balance = self._balance
        if strengths[lure] <= WEAKEST:
            return f"{goal} is missed even with `{lure}` {1 / WEAKEST:,.0f} times weaker, so a formula must change"
        if guards := [name for name in balance.guarded if name == lure or name in balance.held]:
            return f"the safety penalty `{guards[0]}` may stand in the way of {goal}; to weaken it, name it as free"
        if lure in balance.held:
            return f"`{lure}` stands in the way of {goal}, and neither it nor `{task}` is free to move"
        return f"no term stands in the way of {goal}, so train longer or change the formula of `{task}`"


def halfway(goal: Goal, rival: Goal, strengths: Strengths, where_it_was_met: Strengths) -> Proposal:
    if distance(where_it_was_met, strengths) < 0.2:
        why = f"{goal} and {rival} pull against each other: each was met only under weights that missed the other"
        return Proposal(None, why, is_hopeless=True)
    return Proposal({name: math.sqrt(where_it_was_met[name] * one) for name, one in strengths.items()})


def distance(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    """The largest change of a ratio between two terms, as a logarithm."""
    changes = [math.log(first[name] / second[name]) for name in first]
    return max(changes) - min(changes)
