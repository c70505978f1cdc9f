"""`inverted-term`: a term that charges for what it aims at, or pays for what it is named against."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.nodes import Node, ordered
from rewardkg.semantics.dependence import elements_read, names_written
from rewardkg.semantics.direction import RISES, proved_slope
from rewardkg.semantics.growth import growth
from rewardkg.semantics.prover import Prover
from rewardkg.spec.resolved import Payment
from rewardkg.validators.analyses import analysis

# How the field's words begin.
_STAYING = ("alive", "healthy", "surviv")
_AIMS = ("track", "upright", "pose", "posture", "target", "goal", "command", "desired", "reference", "default")
_COSTS = ("penalt", "cost", "colli", "crash", "slip", "stumble", "impact", "undesired", "illegal", "effort", "torque")
_AVOIDED = ("obstacle", "avoid", "danger", "hazard")
_EFFORTS = ("force", "torque", "action", "power", "vel", "acc")
_MOST_SIGNALS = 6


def _has_word(names: Iterable[str], beginnings: tuple[str, ...]) -> bool:
    return any(word.startswith(beginnings) for name in names for word in re.findall("[a-z]+", name.lower()))


@analysis()
def inverted_terms(prover: Prover) -> Iterator[Finding]:
    for payment in prover.resolved.payments:
        if payment.is_off or payment.is_potential:
            continue
        if fault := _charges_for_its_aim(prover, payment) or _pays_for_a_cost(prover, payment):
            help = "check the sign of its weight, and which way its comparisons point"
            yield warning("inverted-term", f"`{payment.name}` {fault}", Place(payment.path), help)


def _charges_for_its_aim(prover: Prover, payment: Payment) -> str | None:
    resolved, bounds = prover.resolved, prover.ranges.bounds
    lowest, highest = bounds.span(payment.paid)
    if highest > 0 or lowest == 0:
        return None
    if not payment.paid.inputs and _has_word([payment.name], _STAYING) and not _has_word([payment.name], _COSTS):
        return "charges for each step alive"
    names = [payment.name, *names_written(resolved, payment.path)]
    if _has_word(names, _AIMS) and not _has_word(names, _COSTS + _AVOIDED) and _is_closeness(prover, payment.raw):
        return "charges most where its error is least"
    return None


def _is_closeness(prover: Prover, raw: Node) -> bool:
    """Whether it is built of kernels such as exp(-error), and falls with none of them."""
    kernels = [node for node in ordered([raw], folded=True) if node.op.name == "exp" and node.inputs]
    kernels = [node for node in kernels if prover.ranges.bounds.span(node)[1] <= 1]
    is_a_bonus = prover.ranges.bounds.span(raw)[0] >= 0
    return is_a_bonus and bool(kernels) and all(proved_slope(prover, raw, kernel) == RISES for kernel in kernels)


def _pays_for_a_cost(prover: Prover, payment: Payment) -> str | None:
    """One with no limit is an `unbounded-bonus`."""
    if not _has_word([payment.name], _COSTS):
        return None
    env = prover.resolved.spec.environment
    read = elements_read(prover.resolved, [payment.paid])
    efforts = [name for name in read if env.is_action(name) or _has_word([name], _EFFORTS)][:_MOST_SIGNALS]
    trials = prover.trials([payment.paid], experiments=len(efforts) + 1) if efforts else None
    for name in efforts:
        pushed = trials and growth(trials, payment.paid, name, read[name], throughout=False)
        if pushed and pushed.is_valley and not pushed.is_unlimited.any():
            return f"is named as a cost, but pays more when `{name}` is large"
    return None
