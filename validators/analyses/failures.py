"""`pays-on-failure`."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.functions import sum_of
from rewardkg.expr.nodes import Node, call, ordered, substitute
from rewardkg.semantics.dependence import may_read_anything
from rewardkg.semantics.failures import failures, supposing
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import figure
from rewardkg.validators.analyses import analysis


@analysis()
def pays_on_failure(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    reported = set()
    for name, failure in failures(resolved).items():
        failed, spared = (supposing(resolved, failure, happens) for happens in (True, False))

        def gain(node: Node, failed: dict[Node, Node] = failed, spared: dict[Node, Node] = spared) -> Node:
            return substitute(node, failed) - substitute(node, spared)

        for payment in resolved.payments:
            if payment.is_potential or payment.name in reported or failed.keys().isdisjoint(ordered([payment.paid])):
                continue
            if may_read_anything(resolved, [payment.paid]):  # the simulator's own reward changes with the failure too
                continue
            own = gain(payment.paid)
            fails = failure & ~resolved.ending("success")
            # A cost that stops on the failing step is harmless if another term charges more for the failure.
            pays_in_all = fails & call(">", gain(resolved.incentive), 0.0)
            if prover.ranges.bounds.span(payment.paid)[1] <= 0:  # a dense bonus that stops too is beside the point
                costs = (one for one in resolved.payments if prover.ranges.bounds.span(one.paid)[1] <= 0)
                pays_in_all &= call(">", gain(sum_of(one.paid for one in costs)), 0.0)
            if prover.highest(own, fails, enough=0) <= 0 or not (witness := prover.witness(own, 0, pays_in_all)):
                continue
            # So is a term of either sign that merely stops there.
            if prover.highest(-own, fails, enough=0) > 0 and prover.witness(-own, 0, fails):
                continue
            reported.add(payment.name)
            yield warning(
                "pays-on-failure",
                f"`{payment.name}` pays {figure(witness.value)} more because the failure `{name}` happened",
                Place(payment.path),
                "check the sign of its weight, and of its condition",
                witness.example,
            )
