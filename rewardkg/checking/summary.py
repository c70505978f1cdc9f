"""What `show` says of a reward."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from rewardkg.expr.nodes import Node, ordered
from rewardkg.returns.horizon import discounted_steps
from rewardkg.semantics.classes import WORDS, derived_classes
from rewardkg.semantics.direction import FALLS, RISES, proved_slope
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.return_bounds import return_bounds
from rewardkg.spec.environment import Schedule
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import Payment, ResolvedReward

Ends = tuple[float, float]


@dataclass(frozen=True)
class TermSummary:
    name: str
    role: str
    formula: str
    classes: list[str]
    bounds: Ends
    rises_with: list[str] = field(default_factory=list)  # as proved; for an array, with each of its elements
    falls_with: list[str] = field(default_factory=list)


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


def describe(resolved: ResolvedReward) -> Summary:
    spec = resolved.spec
    prover = Prover(resolved)
    horizon = min(discounted_steps(spec.return_.discount), spec.environment.horizon or math.inf)
    terms = [
        TermSummary(
            p.name,
            p.role,
            term_formula(resolved, p),
            [WORDS[name] for name in derived_classes(resolved, prover.ranges, p)],
            _span(prover, p.paid),
            *_directions(prover, p),
        )
        for p in resolved.payments
    ]
    return Summary(
        name=spec.name,
        version=spec.version,
        objective=spec.objective.description,
        formula=reward_formula(resolved),
        terms=terms,
        step_bounds=_span(prover, resolved.total(resolved.payments)),
        return_kind=spec.return_.kind,
        gamma=spec.return_.gamma,
        return_bounds=return_bounds(prover),
        horizon_steps=horizon,
        horizon_seconds=spec.environment.dt and horizon * spec.environment.dt,
    )


def _directions(prover: Prover, payment: Payment) -> tuple[list[str], list[str]]:
    resolved, spec = prover.resolved, prover.resolved.spec
    inside = set(ordered([payment.paid]))
    slopes = {}
    for name in (*spec.environment.signals, *spec.define, *spec.objective.metrics):
        if (part := resolved.named(name)) and part.inputs and part in inside:
            slopes[name] = proved_slope(prover, payment.paid, part)
    return [name for name in slopes if slopes[name] == RISES], [name for name in slopes if slopes[name] == FALLS]


def _span(prover: Prover, node: Node) -> Ends:
    return 0 - prover.highest(-node), prover.highest(node) + 0.0


def reward_formula(resolved: ResolvedReward) -> str:
    paying = [payment for payment in resolved.payments if not payment.is_off]
    inside = " + ".join(payment.name for payment in paying if payment.is_clipped) or "0"
    if resolved.spec.clip:
        inside = "clip({}, {:g}, {:g})".format(inside, *ends(resolved.spec.clip))
    return " + ".join([inside, *(payment.name for payment in paying if not payment.is_clipped)])


def term_formula(resolved: ResolvedReward, payment: Payment) -> str:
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
