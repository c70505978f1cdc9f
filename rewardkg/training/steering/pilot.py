"""When to move the weights.

Nothing moves while the targets are being approached. Where one has stalled, the terms that the policy has been
learning from are weakened until those that pay for the target lead. Then steering waits, and looks again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rewardkg.common.findings import RewardKGError
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.training.steering.balance import Balance
from rewardkg.training.steering.evidence import Evidence
from rewardkg.training.steering.goals import Goal, Play, Played, goals_of
from rewardkg.training.steering.moves import Mover, Strengths, halfway
from rewardkg.training.watching.alarms import Trends
from rewardkg.training.watching.periods import Period, merged
from rewardkg.verdicts.hacking import gap_to
from rewardkg.verdicts.training_records import Move, Steered

# Shares of one training.
_WAIT, _WAIT_AFTER_A_TRADE = 0.12, 0.2
_PATIENCE, _PATIENCE_AFTER_A_RESTART = 0.55, 0.4  # with a reward that raises no alarm, before its pace counts
_SPENT = 0.75  # of the actions' first spread
Values = Mapping[str, float]  # of the goals, by their figures


@dataclass
class _Stall:
    """A goal that was missed under some strengths, and the others that were met under them."""

    figure: str
    strengths: Strengths
    met: list[str]


@dataclass
class _State:
    strengths: Strengths
    path: list[Move]
    waits_until: float = 0
    since: int = 0
    restarts: int = 0
    stalls: list[_Stall] = field(default_factory=list)  # one for each move
    rates_at_first: dict[str, float] = field(default_factory=dict)  # what each term paid a step, before any move
    obstacle: str | None = None  # why the last stall could not be answered
    is_spent: bool = False  # whether this policy's exploration was gone at the last move


_AS_DATA = TypeAdapter(_State)


class Pilot:
    def __init__(self, resolved: ResolvedReward, trends: Trends, free: Sequence[str], say: Callable[[str], None]):
        self._trends, self._say, self._balance = trends, say, Balance(resolved, free)
        self._goals = {goal.figure: goal for goal in goals_of(resolved.spec, trends.bonuses)}
        if not trends.bonuses:
            raise RewardKGError(
                "steering needs a target; give a metric under `objective.metrics` an `at_least` or an `at_most`"
            )
        if not self._balance.free or len(self._balance.terms) < 2:
            raise RewardKGError("steering moves terms against each other, so it needs two terms, and one that is free")
        per_step = [figure for figure, goal in self._goals.items() if goal.metric.over == "mean"]
        self.evidence = Evidence(self._balance.terms, list(self._goals), per_step)
        self._mover = Mover(resolved, self._balance, self.evidence)
        own = {name: self._balance.own[name] for name in self._balance.free}
        self._state = _State(dict.fromkeys(self._balance.terms, 1.0), [Move(0, own, "the spec's own weights")])
        self._scales = {one.name: one.fixed_scale for one in resolved.payments}
        self.owns_trainer = False  # and so can restart it, or train for longer
        self.wants_restart = False

    @property
    def weights(self) -> dict[str, float]:
        return self._state.path[-1].weights

    def factors_of(self, weights: Mapping[str, float], terms: Collection[str]) -> list[float]:
        return [weights[name] / self._balance.own[name] if name in weights else 1.0 for name in terms]

    def restarted(self, step: int) -> None:
        state = self._state
        state.restarts, state.since, state.is_spent = state.restarts + 1, step, False
        self._say(f"at step {step:,}, steering starts a fresh policy under these weights")

    def consider(
        self, periods: Sequence[Period], since: int, total: int, varying: Collection[str], play: Play | None
    ) -> None:
        """After a period. `since` is the step at which the policy was started, and `total` the steps that it has."""
        state, now = self._state, periods[-1].end
        lately = [one for one in periods if one.end > state.path[-1].step]
        if now < state.waits_until or len(lately) < 2:
            return
        has_moved = state.path[-1].step > since
        patience = _PATIENCE_AFTER_A_RESTART if state.restarts else _PATIENCE
        is_alarmed = not has_moved and bool(self._trends.alarms(periods, since, total, varying))
        if not (has_moved or is_alarmed or now - since >= patience * total):
            return
        window = lately[-max(sum(one.end >= now - 2 * _WAIT * total for one in lately), 2) :]
        left = max(since + total - now, (0.6 if self.owns_trainer else 2 * _WAIT) * total)
        values: Values = merged(window[-max(len(window) // 3, 1) :]).means
        if not self._stalled(values, window, 0 if is_alarmed else left):
            return
        state.waits_until = now + _WAIT * total
        if play:
            values = self._values_in(play())
        if stalled := self._stalled(values, window, 0 if is_alarmed else left):
            self._answer(stalled, values, periods, total)

    def answer_the_end(self, played: Played, periods: Sequence[Period], total: int) -> bool:
        """Says whether more training may help."""
        values, self._state.obstacle = self._values_in(played), None
        if not periods or not any(goal.gap(values[figure]) for figure, goal in self._goals.items()):
            return False
        self._state.waits_until = periods[-1].end + _WAIT * total
        stalled = self._stalled(values, periods[-max(len(periods) // 4, 2) :], total)
        return not stalled or self._answer(stalled, values, periods, total)

    def _values_in(self, played: Played) -> Values:
        return {figure: goal.value_in(played) for figure, goal in self._goals.items()}

    def _stalled(self, values: Values, window: Sequence[Period], left: float) -> list[Goal]:
        """The goals that are missed, and at the pace of these periods still will be after the steps that are left."""
        part = max(len(window) // 3, 1)
        before, now = merged(window[:part]), merged(window[-part:])
        stalled = []
        for figure, goal in self._goals.items():
            closed = gap_to(goal.metric, before.means[figure]) - gap_to(goal.metric, now.means[figure])
            pace = closed / max(now.end - before.end, 1) if math.isfinite(closed) else 0.0
            if goal.gap(values[figure]) > max(pace * left, 0):
                stalled.append(goal)
        return stalled

    def _answer(self, stalled: list[Goal], values: Values, periods: Sequence[Period], total: int) -> bool:
        """Move for the first goal that a move can help. Says whether there is still hope."""
        state, proposals = self._state, []
        met = [figure for figure, goal in self._goals.items() if not goal.gap(values[figure])]
        # A limit that the first, aimless policy kept too has not been learnt, and cannot be lost by a large move.
        targets = (self._goals[figure].name for figure in met if not self._goals[figure].is_constraint)
        is_trade = any(self._trends.gap(name, periods[0], periods[0]) for name in targets)
        # What was met and is now lost comes first, and so a constraint is never the price of a move.
        for goal in sorted(stalled, key=lambda one: not self._rival_of(one)):
            if rival := self._rival_of(goal):
                proposals.append(halfway(goal, self._goals[rival.figure], state.strengths, rival.strengths))
            else:
                proposals.append(self._mover.towards(goal, values[goal.figure], state.strengths, periods, is_trade))
            if strengths := proposals[-1].strengths:
                state.obstacle = None
                state.stalls.append(_Stall(goal.figure, state.strengths, met))
                self._adopt(strengths, goal, values[goal.figure], periods, is_trade)
                state.waits_until = periods[-1].end + (_WAIT_AFTER_A_TRADE if is_trade else _WAIT) * total
                return True
            if rival:
                break
        state.obstacle = proposals[0].obstacle
        return not all(one.is_hopeless for one in proposals)

    def _rival_of(self, goal: Goal) -> _Stall | None:
        """An earlier stall of another goal, at which this one was met."""
        stalls = self._state.stalls
        if not (rivals := [stall for stall in stalls if goal.figure in stall.met]):
            return None
        # A policy lags behind its weights, so the goal may have been doomed already when it was last seen met.
        return rivals[-2:][0] if stalls[-1] is rivals[-1] else rivals[-1]

    def _adopt(self, strengths: Strengths, goal: Goal, value: float, periods: Sequence[Period], is_trade: bool) -> None:
        state, now = self._state, periods[-1]
        state.rates_at_first = state.rates_at_first or self._rates(periods)
        state.strengths, state.is_spent = strengths, now.spread < _SPENT * periods[0].spread
        offers = self._mover.offers(goal, value)
        sizes = {
            name: abs(now.means[f"terms/{name}"]) + deviation + offers.get(name, 0)
            for name, deviation in self.evidence.deviations.items()
        }
        weights = self._balance.weights(state.strengths, sizes)
        self._move(Move(now.end, weights, f"{goal} had stalled at {value:.3g}", is_trade))
        # A policy that has settled into the wrong habit seldom explores its way out, however much noise it has left.
        is_lost = self._rival_of(goal) is not None and not goal.is_constraint and goal.gap(value) > 0.5 * abs(value)
        self.wants_restart = not is_trade or is_lost
        if state.is_spent and not self.owns_trainer:
            self._say(self._restart_advice)

    def _move(self, move: Move) -> None:
        before = self.weights
        changes = [
            f"`{name}` from {before[name]:g} to {new:g}" for name, new in move.weights.items() if new != before[name]
        ]
        self._state.path.append(move)
        self._say(f"at step {move.step:,}, {move.reason}, so steering moves {', '.join(changes)}")

    def _rates(self, periods: Sequence[Period]) -> dict[str, float]:
        now = merged(periods[-2:])
        return {name: now.rate(f"terms/{name}") for name in self._balance.terms}

    @property
    def _restart_advice(self) -> str:
        weights = ", ".join(f"{name}={weight:g}" for name, weight in self.weights.items())
        return f"the policy had lost much of its exploration, so a restart would help, with {weights}"

    def record(self, periods: Sequence[Period]) -> Steered:
        state, notes = self._state, []
        rates = self._rates(periods) if periods else {}
        for name, before in state.rates_at_first.items():
            if self._trends.highest[name] <= 0 and state.strengths[name] < 0.8 and name in rates:
                then, now = (abs(rate / self._scales[name]) for rate in (before, rates[name]))
                notes.append(
                    f"the penalty `{name}` is {1 / state.strengths[name]:.3g} times weaker against the task, and "
                    f"what it charges for went from {then:.3g} to {now:.3g} a step"
                )
        obstacles = filter(None, [state.obstacle, self._restart_advice if state.is_spent else None])
        return Steered(
            self.weights, state.restarts, tuple(state.path), state.since, tuple(sorted(notes)), tuple(sorted(obstacles))
        )

    def state_dict(self) -> dict[str, Any]:
        evidence = {figure: sums.tolist() for figure, sums in self.evidence.sums.items()}
        return {"state": _AS_DATA.dump_python(self._state, mode="json"), "evidence": evidence}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        state = _AS_DATA.validate_python(saved["state"])
        if state.path[0].weights.keys() != self.weights.keys():
            raise RewardKGError(
                f"this training steered {', '.join(state.path[0].weights)}, and must go on with those free"
            )
        self._state = state
        self.evidence.sums = {figure: np.array(sums) for figure, sums in saved["evidence"].items()}
