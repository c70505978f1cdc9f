"""The findings on a log, from counts that are gathered as it streams past."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.compiler.culprits import Culprits
from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.expr.nodes import Array
from rewardkg.replay.incentives import ConstantTerms, LivingCosts
from rewardkg.replay.table import Table
from rewardkg.replay.transitions import LoggedEpisodes
from rewardkg.replay.violations import Violations
from rewardkg.semantics.classes import is_event, is_terminal
from rewardkg.semantics.ranges import Ranges, extent_is_outside, outside
from rewardkg.semantics.words import MISHAPS, has_word
from rewardkg.spec.fields import ends, is_by_element
from rewardkg.spec.resolved import Payment, ResolvedReward

_MOSTLY, _DOMINANT = 0.5, 0.95
_FEWEST_STEPS = 50
_LAG_FITS = 0.1  # the misfits left by a shift, as a share of those without it


@dataclass
class Extent:
    """The range and the mean of all the elements of a signal or a term."""

    low: float = math.inf
    high: float = -math.inf
    mean: float = 0.0
    count: int = 0

    def take_in(self, values: Array) -> None:
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        self.count += values.size
        with np.errstate(all="ignore"):
            self.mean += (float(values.mean()) - self.mean) * values.size / self.count


class Evidence:
    def __init__(self, resolved: ResolvedReward, table: Table, tolerance: float) -> None:
        self._resolved, self._table, self._tolerance = resolved, table, tolerance
        ranges = Ranges(resolved)
        self._terminal = [p.name for p in resolved.payments if is_terminal(resolved, ranges, p.paid)]
        self.signals: dict[str, Extent] = {}
        self.terms: dict[str, Extent] = {}
        self._ranges = ranges
        self._events = [p.name for p in resolved.payments if not p.is_off and is_event(p.raw)]
        self._steps = self._successes = 0
        self._sizes = dict.fromkeys((payment.name for payment in resolved.payments), 0.0)
        self._culprits = Culprits()
        self._living_costs = LivingCosts(resolved)
        self._constant_terms = ConstantTerms(resolved)
        self._counts = Counter[tuple[str, str]]()
        self._firsts: dict[tuple[str, str], tuple[int, list[float]]] = {}

    @property
    def clipped_share(self) -> float:
        return self._counts["clipped", ""] / self._steps

    @property
    def event_shares(self) -> dict[str, float]:
        """Give, for each term that is zero unless something happens, the share of the steps on which it is not."""
        return {name: self._counts["fired", name] / self._steps for name in self._events}

    def notes(self) -> list[str]:
        """A poor policy never reaches the goal, and a good one never crashes, so these alone are no faults."""
        payments = (one for one in self._resolved.payments if not one.is_off and not self._is_overdue(one))
        silent = [f"`{one.name}`" for one in payments if not self._sizes[one.name]]
        constant = [f"`{name}`" for name, share in self.event_shares.items() if share == 1 and self._steps > 1]
        return [
            f"{', '.join(names)} fired on {how} step, so this log does not test {'them' if names[1:] else 'it'}"
            for names, how in ((silent, "no"), (constant, "every"))
            if names
        ]

    def _is_overdue(self, payment: Payment) -> bool:
        """A bonus that even a success does not earn."""
        return self._successes > 0 and self._ranges.bounds.span(payment.paid)[1] > 0 and not payment.is_potential

    def _is_a_mishap(self, payment: Payment) -> bool:
        is_named_so = payment.name in self._events and has_word([payment.name], MISHAPS)
        return is_named_so and self._steps >= _FEWEST_STEPS and self.terms[payment.name].high < 0

    def _count(self, key: tuple[str, str], where: Any, logged: LoggedEpisodes, *shown: Array) -> None:
        if found := int(np.count_nonzero(where)):
            self._counts[key] += found
            at = where.argmax()
            self._firsts.setdefault(key, (int(logged.rows[at]), [float(values[at]) for values in shown]))

    def take_in(self, logged: LoggedEpisodes, scored: ScoredEpisodes) -> None:
        resolved, env = self._resolved, self._resolved.spec.environment
        self._steps += len(scored.rewards)
        for name, values in scored.episodes.signals.items():
            (extent := self.signals.setdefault(name, Extent())).take_in(values)
            if is_by_element(env.signals[name].range) or extent_is_outside(env.signals[name], extent.low, extent.high):
                self._count(
                    ("outside", name), outside(env.signals[name], values).reshape(len(values), -1).any(1), logged
                )
        for name, paid in scored.terms.items():
            self.terms.setdefault(name, Extent()).take_in(paid)
            self._sizes[name] += float(np.abs(paid).sum())
            self._count(("fired", name), paid != 0, logged)
        self._successes += int(np.count_nonzero(scored.extras["success"]))
        if resolved.spec.clip:
            inside = sum(
                (scored.terms[p.name] for p in resolved.payments if p.is_clipped), np.zeros(len(scored.rewards))
            )
            self._count(("clipped", ""), inside != np.clip(inside, *ends(resolved.spec.clip)), logged)
        if env.time_limit == "truncate":
            at_limit = scored.episodes.step_numbers + 1 == env.max_steps
            self._count(("timeout", ""), at_limit & scored.episodes.terminated & ~scored.extras["own_ending"], logged)
        cut_short = scored.episodes.truncated & ~scored.episodes.terminated
        self._count(("ending", ""), cut_short & scored.extras["own_ending"], logged)
        self._living_costs.take_in(scored)
        self._constant_terms.take_in(scored)
        if logged.rewards is not None:
            self._compare(logged, logged.rewards, scored)
        for name, values in logged.terms.items():
            paid = scored.terms[name]
            self._count(("term", name), self._differ(values, paid), logged, values, paid)

    def _differ(self, logged: Array, expected: Array | float) -> Array:
        return np.asarray(np.abs(logged - expected) > self._tolerance * np.maximum(1, np.abs(expected)))

    def _compare(self, logged: LoggedEpisodes, logged_rewards: Array, scored: ScoredEpisodes) -> None:
        def differs(expected: Array | float) -> Array:
            return self._differ(logged_rewards, expected)

        rewards, wrong, has_earlier = scored.rewards, differs(scored.rewards), scored.episodes.step_numbers > 0
        without_terminal = rewards - sum(scored.terms[name] for name in self._terminal)
        dropped = wrong & scored.terminated & ~(differs(0.0) & differs(without_terminal))
        self._count(("dropped", ""), dropped, logged, logged_rewards, rewards)
        self._count(("wrong", ""), wrong & ~dropped, logged, logged_rewards, rewards)
        self._culprits.take_in(logged_rewards, rewards, scored.terms, wrong & ~dropped, differs)
        for way, shift, comparable in (("late", 1, has_earlier), ("early", -1, np.roll(has_earlier, -1))):
            self._count(("unshifted", way), wrong & comparable, logged)
            self._count(("shifted", way), differs(np.roll(rewards, shift)) & comparable, logged)

    def findings(self, file: str, violations: Violations) -> list[Finding]:
        found = (*self._on_the_log(), *self._on_constraints(violations), *self._on_the_reward())
        return [dataclasses.replace(f, file=file) for f in found if not self._resolved.spec.allow.get(f.rule)]

    def _at_first(self, key: tuple[str, str], finding: Finding) -> Finding:
        return dataclasses.replace(finding, line=self._table.row_number(self._firsts[key][0]))

    def _share(self, key: tuple[str, str]) -> str:
        return f"{self._counts[key]:,} of {self._steps:,} steps"

    def _on_the_log(self) -> Iterator[Finding]:
        counts, env = self._counts, self._resolved.spec.environment
        fits = [way for way in ("late", "early") if counts["shifted", way] < _LAG_FITS * counts["unshifted", way]]
        if fits and counts["wrong", ""]:
            help = (
                "check on which row the logger writes the reward, "
                "and whether the old code scored the state before the step"
            )
            yield warning("reward-lag", f"the logged reward fits the spec's one step {fits[0]}", Place(), help)
        else:
            if counts[key := ("wrong", "")]:
                logged, paid = self._firsts[key][1]
                message = f"the logged reward differs on {self._share(key)}; first it is {logged:.7g}, not {paid:.7g}"
                if explanation := self._culprits.explanation():
                    message += f"; {explanation}"
                yield self._at_first(
                    key,
                    warning("reward-mismatch", message, Place(), "if the log is merely rounded, raise `--tolerance`"),
                )
            if counts[key := ("dropped", "")]:
                logged, paid = self._firsts[key][1]
                message = f"{counts[key]:,} episode(s) lack their last reward; first it is {logged:.7g}, not {paid:.7g}"
                yield self._at_first(
                    key, warning("terminal-reward-dropped", message, Place(), "score the last step before the reset")
                )
        if counts[key := ("timeout", "")]:
            message = (
                f"{counts[key]:,} episode(s) are marked `terminated` at step {env.max_steps}, "
                "where only the time limit ends them"
            )
            yield self._at_first(
                key, warning("timeout-as-termination", message, Place(), "log a time limit as `truncated`")
            )
        if counts[key := ("ending", "")] and "truncated" in self._table.header.special:
            message = (
                f"{counts[key]:,} episode(s) are marked `truncated` on a step where one of the spec's endings holds"
            )
            help = "mark them `terminated`, or the learner goes on counting reward after the ending"
            yield self._at_first(key, warning("ending-as-timeout", message, Place(), help))
        for key in counts:
            kind, name = key
            if kind == "outside":
                extent, declared = self.signals[name], "[{:g}, {:g}]".format(*ends(env.signals[name].range))
                if is_by_element(env.signals[name].range):
                    declared = "for some element"
                message = (
                    f"`{name}` leaves its range {declared} on {self._share(key)}; it spans [{extent.low:.7g}, "
                    f"{extent.high:.7g}]"
                )
                place = Place(("environment", "signals", name, "range"))
                yield self._at_first(
                    key, warning("signal-out-of-range", message, place, "widen the range, and check the spec again")
                )
            elif kind == "term":
                logged, paid = self._firsts[key][1]
                column = self._table.header.names[self._table.header.terms[name]]
                message = (
                    f"the column `{column}` differs from the term `{name}` on {self._share(key)}; "
                    f"first it is {logged:.7g}, not {paid:.7g}"
                )
                help = "a term is compared as it is paid, with its weight"
                yield self._at_first(key, warning("reward-mismatch", message, Place(), help))

    def _on_constraints(self, violations: Violations) -> Iterator[Finding]:
        for name, row in violations.first_row.items():
            message = f"`{name}` is broken on {violations.by_episode[name].sum():,.0f} of {self._table.count:,} rows"
            finding = warning("constraint-violated", message, Place(("constraints", name)))
            yield dataclasses.replace(finding, line=self._table.row_number(row))

    def _on_the_reward(self) -> Iterator[Finding]:
        if self.clipped_share > _MOSTLY:
            message = f"the clip changes the reward on {self.clipped_share:.0%} of the steps"
            yield warning(
                "mostly-clipped", message, Place(("clip",)), "soften the penalties, or bring them in with a schedule"
            )
        yield from self._living_costs.findings()
        whole = sum(self._sizes.values())
        for payment in self._resolved.payments:
            size, place = self._sizes[payment.name], Place((payment.role, payment.name))
            extent = self.terms[payment.name]
            if constant := self._constant_terms.finding(payment, extent.low, extent.high, self._steps):
                yield constant
            elif self._counts["fired", payment.name] == self._steps and self._is_a_mishap(payment):
                message = f"`{payment.name}` charges on all {self._steps:,} steps"
                yield warning("constant-term", message, place, "check its threshold, and what it counts as one")
            elif size == 0 and self._is_overdue(payment):
                yield warning(
                    "never-fires",
                    f"`{payment.name}` is zero on all {self._steps:,} steps, "
                    f"although {self._successes:,} episode(s) succeed",
                    place,
                    "check its threshold, and the signal that it reads",
                )
            elif _DOMINANT * whole < size < whole:
                message = f"`{payment.name}` makes up {size / whole:.1%} of all that is paid or charged"
                yield warning("dominant-term", message, place, "lower its weight, or raise the others")
