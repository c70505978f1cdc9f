"""What `show` says of a reward."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from rewardkg.expr.nodes import Node
from rewardkg.returns.horizon import discounted_steps
from rewardkg.semantics.classes import WORDS, derived_classes
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import ends
from rewardkg.spec.models import RewardSpec, Schedule
from rewardkg.spec.resolved import Payment, ResolvedReward, resolve_whole

Ends = tuple[float, float]


@dataclass(frozen=True)
class TermSummary:
    name: str
    role: str
    formula: str
    classes: list[str]
    bounds: Ends


@dataclass(frozen=True)
class Summary:
    """Bounds rest on the signals' declared ranges. They hold, but need not be reached."""

    name: str
    version: str
    objective: str
    formula: str
    terms: list[TermSummary]
    step_bounds: Ends
    return_kind: str
    gamma: float | None
    return_bounds: Ends
    horizon_steps: float  # 1 / (1 - gamma), or the true horizon if that is shorter
    horizon_seconds: float | None


def describe(spec: RewardSpec) -> Summary:
    resolved = resolve_whole(spec)
    prover = Prover(resolved)
    horizon = min(discounted_steps(spec.return_.discount), spec.environment.horizon or math.inf)
    terms = [
        TermSummary(
            p.name,
            p.role,
            _term_formula(resolved, p),
            [WORDS[name] for name in derived_classes(resolved, prover.ranges, p)],
            _span(prover, p.paid),
        )
        for p in resolved.payments
    ]
    return Summary(
        name=spec.name,
        version=spec.version,
        objective=spec.objective.description,
        formula=_formula(resolved),
        terms=terms,
        step_bounds=_span(prover, resolved.total(resolved.payments)),
        return_kind=spec.return_.kind,
        gamma=spec.return_.gamma,
        return_bounds=(0 - _highest_return(prover, -1), _highest_return(prover, 1)),
        horizon_steps=horizon,
        horizon_seconds=spec.environment.dt and horizon * spec.environment.dt,
    )


def _span(prover: Prover, node: Node) -> Ends:
    return 0 - prover.highest(-node), prover.highest(node) + 0.0


def _highest_return(prover: Prover, sign: int) -> float:
    """A bound on the return times `sign`. A truncated episode counts as going on, as it does for the learner."""
    resolved, spec = prover.resolved, prover.resolved.spec
    reward, gamma, horizon = resolved.incentive * sign, spec.return_.discount, spec.environment.horizon
    if spec.return_.kind == "average":
        return prover.highest(reward)
    step = prover.highest(reward, ~resolved.terminated)
    can_end = resolved.endings or resolved.fatal_violations or horizon
    last = prover.highest(reward, resolved.terminated) if can_end else -math.inf
    before_last = 0.0 if step == 0 or horizon == 1 else step * discounted_steps(gamma, horizon and horizon - 1)
    longest = before_last + (gamma ** (horizon - 1) * last if horizon and gamma else 0.0)
    shortest = last if resolved.endings or resolved.fatal_violations else -math.inf
    # Over a whole episode, a potential term adds up to minus its value at the start.
    potentials = (
        resolved.nodes[p.path] * p.scale * -sign for p in resolved.payments if p.is_potential and not p.is_off
    )
    return max(shortest, math.inf if math.isnan(longest) else longest) + sum(map(prover.highest, potentials))


def _formula(resolved: ResolvedReward) -> str:
    paying = [payment for payment in resolved.payments if not payment.is_off]
    inside = " + ".join(payment.name for payment in paying if payment.is_clipped) or "0"
    if resolved.spec.clip:
        inside = "clip({}, {:g}, {:g})".format(inside, *ends(resolved.spec.clip))
    return " + ".join([inside, *(payment.name for payment in paying if not payment.is_clipped)])


def _term_formula(resolved: ResolvedReward, payment: Payment) -> str:
    term = payment.term
    text = " ".join(str(term.expr or term.potential).split())
    if payment.is_potential:
        text = f"{resolved.spec.return_.discount:g} * P(s') - P(s), with P = {text}"
    factors = [_weight(term.weight)] * (term.weight != 1) + ["dt"] * (term.per == "second")
    return " * ".join(
        [*factors, f"({text})" if factors and not text.replace(".", "").replace("_", "").isalnum() else text]
    )


def _weight(weight: Any) -> str:
    if isinstance(weight, Schedule):
        points = ", ".join(f"{value:g} at {at:.0%}" for at, value in sorted(weight.schedule.items()))
        return f"{weight.interpolate}[{points}]"
    return f"{weight:g}"
