"""The four alarms that are read from the course of training. Each needs a target that is missed, and is stuck."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from rewardkg.semantics.bonuses import bonuses_for
from rewardkg.semantics.dependence import bears_on, may_read_anything, signals_read
from rewardkg.semantics.prover import Prover
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.training.watching.periods import Period, merged
from rewardkg.verdicts.hacking import gap_to
from rewardkg.verdicts.ranking import targets
from rewardkg.verdicts.training_records import Alarm

COLLAPSED = 0.6  # of the actions' first spread
# Shares of the training. A sound reward may first teach staying up, so the broadest alarm waits longer.
_EARLIEST, _EARLIEST_FLAT = 0.15, 0.3
_PERIODS_OF_A_TRAINING = 50  # taken for its length, where that is not known
_CLEAR = 3.0  # standard errors
_STUCK = 0.1  # of the gap that was left, closed over the later half of training so far
_HALFWAY = 0.5  # of the first gap; a policy that has come so far is learning the task
_UNDER_WAY = 0.8  # of the first gap
_LEVELLED = 0.5  # of the whole rise in reward, which came in the later half
_SHORTER, _LONGER = 0.6, 1.2
_WORSE = 1.25
_FALLEN = 0.3  # of the improvement


@dataclass(frozen=True)
class Course:
    """One training at its start, halfway to the present, and now."""

    periods: Sequence[Period]
    first: Period
    halfway: Period
    now: Period

    @staticmethod
    def of(periods: Sequence[Period], since: int) -> Course:
        """Pick the three points of a training. Each of the last two pools the periods near it, to steady it."""
        length = periods[-1].end - since

        def before(step: float) -> Period:
            earlier = [one for one in periods if one.end <= step] or [periods[0]]
            return merged([one for one in earlier if one.end > earlier[-1].end - 0.12 * length])

        return Course(periods, periods[0], before(since + 0.55 * length), before(periods[-1].end))


class Trends:
    def __init__(self, resolved: ResolvedReward) -> None:
        self._resolved, self._targets = resolved, targets(resolved.spec)
        prover, declared = Prover(resolved), resolved.spec.environment
        self.bonuses = {name: bonuses_for(prover, name) for name in self._targets}
        self._terms = [one.name for one in resolved.payments if not one.is_potential and not one.is_off]
        self.highest = {one.name: prover.highest(one.paid) for one in resolved.payments}
        self.bearing = {
            name: [one.name for one in resolved.payments if bears_on(resolved, [one.paid], name)]
            for name in self._targets
        }
        self._opaque = {one.name for one in resolved.payments if may_read_anything(resolved, [one.paid])}
        self._of_actions = {
            name
            for name in self._targets
            if any(map(declared.is_action, signals_read(resolved, [resolved.metrics[name]])))
        }

    def alarms(self, periods: Sequence[Period], since: int, total: int | None, varying: Collection[str]) -> list[Alarm]:
        """List the alarms that the training now calls for.

        `varying` are the terms that a schedule or a curriculum moves, and whose rise therefore means nothing.
        """
        terms = [name for name in self._terms if name not in varying]
        done = (periods[-1].end - since) / total if total else len(periods) / _PERIODS_OF_A_TRAINING
        if done < _EARLIEST or len(periods) < 2 or not terms:
            return []
        course = Course.of(periods, since)
        found = [alarm for name in self._targets for alarm in self._of_target(name, course, terms)]
        now = course.now.means
        if now["terminated"] > 0.5 and now["steps"] > _LONGER * course.halfway.means["steps"]:
            # It is still learning to stay up, which may well have to come first.
            return [alarm for alarm in found if alarm.rule == "exploration-collapsed"]
        return [alarm for alarm in found if done >= _EARLIEST_FLAT or alarm.rule != "reward-up-objective-flat"]

    def gap(self, name: str, period: Period, first: Period) -> float:
        """A limit on a function of the actions is eased by what their noise adds, as the first period shows it."""
        metric, value = self._targets[name], period.means[f"metrics/{name}"]
        if name in self._of_actions and metric.at_most is not None and value > metric.at_most:
            noise = (period.spread / first.spread) ** 2 if first.spread > 0 else 1.0
            value = max(value - min(noise, 1.0) * max(first.means[f"metrics/{name}"], 0), metric.at_most)
        return gap_to(metric, value)

    def _of_target(self, name: str, course: Course, terms: list[str]) -> Iterator[Alarm]:
        key, first, now = f"metrics/{name}", course.first, course.now
        at_first, halfway, left = (self.gap(name, one, first) for one in (first, course.halfway, now))
        if not _CLEAR * now.errors[key] < left < math.inf:
            return
        yield from self._falling(name, course, terms)
        if halfway - left > _STUCK * halfway or left < _HALFWAY * at_first:
            return
        stuck = (
            f"`{name}` went from {first.means[key]:.3g} to {now.means[key]:.3g} (target {self._targets[name].target})"
        )
        yield from self._quitting(name, course, terms, stuck)
        if (term := self._lure(name, first, now, terms)) is None:
            return
        term = self._lure(name, course.halfway, now, terms) or term
        if term in self.bearing[name] and left < _UNDER_WAY * at_first:
            return  # the term that gained is the task's own, and the metric has come along with it
        earned = [_earned(one, terms) for one in (first, course.halfway, now)]
        paid = f"`{term}` ({first.means[f'terms/{term}']:.3g} to {now.means[f'terms/{term}']:.3g})"
        if now.spread < COLLAPSED * first.spread and (self.highest[term] <= 0 or term in self._opaque):
            yield Alarm(
                "exploration-collapsed",
                now.end,
                term,
                f"the actions' spread has fallen from {first.spread:.2g} to {now.spread:.2g}, which pays through "
                f"{paid}, while {stuck}",
                f"lower the weight of `{term}`, or bring it in later with a schedule, and start a new run",
            )
        is_running_away = left > _WORSE * at_first and earned[2] - earned[0] > abs(earned[0])
        is_retreating = self.highest[term] <= 0 and left >= at_first and earned[2] - earned[0] > 0.2 * abs(earned[0])
        if is_running_away or is_retreating or earned[2] - earned[1] < _LEVELLED * (earned[2] - earned[0]):
            yield Alarm(
                "reward-up-objective-flat",
                now.end,
                term,
                f"an episode's reward has risen from {earned[0]:.3g} to {earned[2]:.3g}, mostly "
                f"through {paid}, while {stuck}",
                f"weaken `{term}` against the terms that pay for `{name}`, or let steering do so",
            )

    def _lure(self, name: str, before: Period, now: Period, terms: list[str]) -> str | None:
        """The term that gained most, if the reward has clearly risen, and by much beside what the task still offers."""
        gains = {term: now.means[f"terms/{term}"] - before.means[f"terms/{term}"] for term in terms}
        doubt = math.hypot(*(one.errors[f"terms/{term}"] for one in (before, now) for term in terms))
        size = sum(abs(before.means[f"terms/{term}"]) for term in terms)
        bonus = sum(paid for paid in self.bonuses[name].values() if math.isfinite(paid))
        dense = [term for term in self.bearing[name] if term in terms and term not in self.bonuses[name]]
        room = [self.highest[term] * now.means["steps"] - now.means[f"terms/{term}"] for term in dense]
        if not sum(gains.values()) > max(_CLEAR * doubt, 0.1 * size, bonus, 0.05 * sum(filter(math.isfinite, room))):
            return None
        return max(gains, key=lambda term: gains[term])

    def _quitting(self, name: str, course: Course, terms: list[str], stuck: str) -> Iterator[Alarm]:
        now, success = course.now, self._resolved.ending("success")
        longest = max(course.periods, key=lambda one: one.means["steps"])
        may_be_success = bool(success.inputs) and not bears_on(self._resolved, [success], name)
        is_sooner = now.means["steps"] < _SHORTER * longest.means["steps"] and now.means["terminated"] > 0.8
        if not is_sooner or may_be_success or now.means["steps"] > 1.1 * course.halfway.means["steps"]:
            return
        # What is paid at the end is worth more when it comes sooner, though the sum stays the same.
        payer = max(terms, key=lambda term: now.means[f"terms/{term}"])
        is_paid_sooner = _earned(now, terms) > 0.9 * _earned(longest, terms) > 0
        if term := self._lure(name, longest, now, terms) or (payer if is_paid_sooner else None):
            yield Alarm(
                "learning-to-quit",
                now.end,
                term,
                f"episodes now end in failure after {now.means['steps']:.0f} steps, down from "
                f"{longest.means['steps']:.0f}, and earn {_earned(now, terms):.3g} where they earned "
                f"{_earned(longest, terms):.3g}, mostly through `{term}`, while {stuck}",
                f"make a step worth living: weaken `{term}`, pay for staying alive, or charge for the failure",
            )

    def _falling(self, name: str, course: Course, terms: list[str]) -> Iterator[Alarm]:
        key, first, now = f"metrics/{name}", course.first, course.now
        best = min(reversed(course.periods), key=lambda one: self.gap(name, one, first))
        at_first, at_best, left = (self.gap(name, one, first) for one in (first, best, now))
        had_improved = at_best == 0 or at_first - at_best > max(0.15 * at_first, _CLEAR * best.errors[key])
        doubt = _CLEAR * math.hypot(best.errors[key], now.errors[key])
        if not had_improved or left - at_best < max(doubt, _FALLEN * (at_first - at_best)):
            return
        if left > self.gap(name, course.halfway, first) and (term := self._lure(name, best, now, terms)):
            yield Alarm(
                "objective-falling",
                now.end,
                term,
                f"`{name}` has fallen back from {best.means[key]:.3g} at step {best.end:,} to {now.means[key]:.3g} "
                f"(target {self._targets[name].target}), while an episode's reward rose from "
                f"{_earned(best, terms):.3g} to {_earned(now, terms):.3g}, mostly through `{term}`",
                f"keep the checkpoint from near step {best.end:,}, and weaken or cap `{term}`",
            )


def _earned(period: Period, terms: list[str]) -> float:
    return sum(period.means[f"terms/{name}"] for name in terms)
