"""`duplicate-term` and `mixed-timebase`: a term that does not fit among the others."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.syntax import Call, Name, Tree
from rewardkg.expr.units import seconds_of_a_price
from rewardkg.semantics.classes import is_sparse
from rewardkg.semantics.dependence import linked_signals, signals_read
from rewardkg.semantics.proportion import Forms
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import figure
from rewardkg.spec.resolved import Payment
from rewardkg.validators.analyses import analysis

_OUTNUMBERED = 4  # to one, for several terms to be the odd ones


@analysis()
def duplicate_terms(prover: Prover) -> Iterator[Finding]:
    forms = Forms()
    first_of: dict[object, tuple[Payment, float]] = {}
    has_duplicate = False
    for payment in prover.resolved.payments:
        # A schedule, a critic of its own or a place outside the clip is a reason to repeat a formula.
        if payment.is_off or payment.is_scheduled or not payment.raw.inputs:
            continue
        factor, form = forms.of(payment.paid)
        if not factor or not math.isfinite(factor):
            continue
        key = form, payment.term.group, payment.is_clipped
        first, first_factor = first_of.setdefault(key, (payment, factor))
        if first is not payment:
            has_duplicate = True
            yield warning(
                "duplicate-term",
                f"`{payment.name}` is always {figure(factor / first_factor)} times `{first.name}`",
                Place(payment.path),
                "if it was pasted, give it its own expression; if not, add the two weights",
            )
    if has_duplicate:
        _note_unread_signals(prover)


def _note_unread_signals(prover: Prover) -> None:
    resolved, env = prover.resolved, prover.resolved.spec.environment
    read = linked_signals(env, signals_read(resolved, resolved.nodes.values()))
    if unread := [f"`{name}`" for name in env.signals if name not in read]:
        prover.note(f"{', '.join(unread[:5])} is never read, and may be what the repeated term was meant to read")


@analysis()
def mixed_timebase(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    terms = [payment for payment in resolved.payments if not payment.is_off and not payment.is_potential]
    by_second = [one for one in terms if one.term.per == "second" or _has_dt_as_factor(resolved.trees.parsed[one.path])]
    if not by_second or len(by_second) == len(terms) or resolved.spec.environment.dt == 1:
        return
    names = {payment.name for payment in by_second}
    dense = [payment for payment in terms if _is_a_rate(prover, payment)]
    sides = {
        "second": [payment for payment in dense if payment.name in names],
        "step": [payment for payment in dense if payment.name not in names],
    }
    few, many = sorted(sides, key=lambda per: len(sides[per]))
    if len(sides[many]) < (2 if len(sides[few]) == 1 else _OUTNUMBERED * len(sides[few])):
        return
    dt = resolved.spec.environment.dt or 1
    for payment in sides[few]:
        yield warning(
            "mixed-timebase",
            f"`{payment.name}` is paid by the {few}, among {len(sides[many])} dense terms that are paid by the {many}; "
            f"that makes it {figure(1 / dt if few == 'step' else dt)} times as heavy as its weight suggests",
            Place((payment.role, payment.name), on_key=True),
            "add `per: second`" if few == "step" else "pay all of them `per: second`, or none",
        )


@analysis()
def rate_with_no_dt(prover: Prover) -> Iterator[Finding]:
    """Speeds and powers are commonly paid by the step, for a weight to scale. Money has a scale of its own."""
    dt = prover.resolved.spec.environment.dt
    for payment in prover.resolved.payments if dt else ():
        unit = prover.units.get(payment.raw) if payment.term.per == "step" and not payment.is_off else None
        if not dt or not unit or not (seconds := seconds_of_a_price(unit)):
            continue
        left_over = math.log10(abs(payment.fixed_scale) * seconds / dt)
        if not math.isclose(seconds, dt) and abs(left_over - round(left_over)) > 0.005:  # else the weight holds dt
            yield warning(
                "mixed-timebase",
                f"`{payment.name}` is money for every {figure(seconds)} s ({unit}), and is paid whole on each step of "
                f"{figure(dt)} s; that makes it {figure(seconds / dt)} times the true amount",
                Place(payment.path),
                f"multiply it by the length of a step, which is {figure(dt / seconds)} in that unit of time",
            )


def _has_dt_as_factor(tree: Tree) -> bool:
    if isinstance(tree, Call) and tree.operator in ("*", "/", "-x"):
        return any(map(_has_dt_as_factor, tree.args[:1] if tree.operator == "/" else tree.args))
    return tree == Name("dt")


def _is_a_rate(prover: Prover, payment: Payment) -> bool:
    """An event is rightly paid by the step, and so is progress such as `x - prev(x)`, which has dt in it already."""
    looks_back = any(leaf.detail.lag for leaf in payment.raw.inputs)
    is_progress = looks_back and prover.ranges.bounds.span(payment.paid)[1] > 0
    return not is_progress and not is_sparse(prover.resolved, prover.ranges, payment)
