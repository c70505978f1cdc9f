"""`dead-term` and `unused-definition`."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.nodes import ordered
from rewardkg.semantics.dependence import names_written
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.ranges import Ranges
from rewardkg.spec.resolved import Payment, ResolvedReward, resolve_with_live
from rewardkg.validators.analyses import analysis


@analysis(needs_whole_reward=False)
def dead_terms(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    for payment in resolved.payments:
        if payment.is_off:
            continue
        paid, finite = payment.paid, prover.finite
        if prover.ranges.bounds.span(paid) == (0, 0) or (
            finite and finite.covers([paid]) and not finite.values(paid).any()
        ):
            if payment.role == "shaping" and _is_switched_off(resolved, payment):
                continue
            help = "check its thresholds against the signals' ranges; to switch a term off, write `weight: 0`"
            yield warning("dead-term", f"`{payment.name}` is always zero", Place(payment.path), help)


@analysis(needs_whole_reward=False)
def self_differences(prover: Prover) -> Iterator[Finding]:
    resolved, span = prover.resolved, prover.ranges.bounds.span
    for node in ordered(payment.paid for payment in resolved.payments if span(payment.paid) != (0, 0)):
        if node.op.name == "-" and node.inputs and node.args[0] is node.args[1]:
            for place in resolved.sites.get(node, ()):
                yield warning(
                    "dead-term",
                    "this takes a value from itself, so it is always zero",
                    place,
                    "one side was meant to be another signal, or a `prev`",
                )


def _is_switched_off(resolved: ResolvedReward, payment: Payment) -> bool:
    """Whether it would pay something, were it not for parameters that are 0 or false."""
    spec = resolved.spec
    parameters = names_written(resolved, payment.path) & {*spec.parameters, *spec.environment.parameters}
    switches = {name for name in parameters if spec.parameter(name).value == 0}
    if not switches:
        return False
    with_switches = resolve_with_live(spec, switches)
    twins = [one for one in with_switches.payments if one.path == payment.path]
    return any(Ranges(with_switches).bounds.span(twin.paid) != (0, 0) for twin in twins)


@analysis(needs_whole_reward=False)
def unused_definitions(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if resolved.unresolved:  # a misspelt name may be the reader
        return
    trees = resolved.trees
    read = {name.name for path in trees.parsed for name, _ in trees.names(path) if path[:2] != ("memory", name.name)}
    read |= {name for _, _, term in resolved.spec.terms() for _, name, _ in term.directions()}
    for section, what in (("parameters", "parameter"), ("define", "define"), ("memory", "memory")):
        for name in getattr(resolved.spec, section):
            if name not in read:
                place = Place((section, name), on_key=True)
                yield warning("unused-definition", f"nothing reads the {what} `{name}`", place, "use it, or remove it")
