"""`clip-hides-term`."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.functions import ONE, sum_of
from rewardkg.expr.nodes import call, ordered, substitute
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import figure
from rewardkg.spec.resolver import PROGRESS, SIMULATOR_TERMINATED
from rewardkg.validators.analyses import analysis

_ROUNDING = 1e-9


@analysis()
def hidden_penalties(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    if resolved.spec.clip is None:
        return
    # A simulator's ending that the spec does not name is taken for a failure.
    failing = (resolved.ending("failure") | SIMULATOR_TERMINATED) & ~resolved.ending("success")
    endings = resolved.spec.environment.endings
    causes = {node for name, node in resolved.endings.items() if endings[name].outcome == "failure"}
    causes |= {SIMULATOR_TERMINATED, *resolved.fatal_violations}
    inside = [payment for payment in resolved.payments if payment.is_clipped]
    total = sum_of(payment.paid for payment in inside)
    for payment in inside:
        if causes.isdisjoint(ordered([payment.paid])):
            continue
        paid = payment.paid
        erased = resolved.clipped(total) - resolved.clipped(total - paid) - paid
        clipped = call("!=", resolved.clipped(total), total) | call("!=", resolved.clipped(total - paid), total - paid)
        erased, when = (
            substitute(node, {PROGRESS: ONE}) for node in (erased, failing & call("<", paid, 0.0) & clipped)
        )
        if witness := prover.witness(erased, _ROUNDING, when, best=True):
            yield warning(
                "clip-hides-term",
                f"on a failure, the clip can erase {figure(witness.value)} of the penalty `{payment.name}`",
                Place((payment.role, payment.name), on_key=True),
                "add `after_clip: true` to the term",
                witness.example,
            )
