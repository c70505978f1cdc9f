"""`clip-hides-term`."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.expr.functions import ONE, sum_of
from rewardkg.expr.nodes import call, ordered, substitute
from rewardkg.findings import Finding, Place, warning
from rewardkg.spec.resolver import PROGRESS, SIMULATOR_TERMINATED
from rewardkg.validators.analyses import analysis
from rewardkg.validators.witness import figure
from rewardkg.validators.world import World

_ROUNDING = 1e-9


@analysis()
def hidden_penalties(world: World) -> Iterator[Finding]:
    design = world.design
    if design.spec.clip is None:
        return
    # A simulator's ending that the spec does not name is taken for a failure.
    failing = (design.ending("failure") | SIMULATOR_TERMINATED) & ~design.ending("success")
    endings = design.spec.environment.endings
    causes = {node for name, node in design.endings.items() if endings[name].outcome == "failure"}
    causes |= {SIMULATOR_TERMINATED, *design.fatal_violations}
    inside = [payment for payment in design.payments if payment.is_clipped]
    total = sum_of(payment.paid for payment in inside)
    for payment in inside:
        if causes.isdisjoint(ordered([payment.paid])):
            continue
        paid = payment.paid
        erased = design.clipped(total) - design.clipped(total - paid) - paid
        clipped = call("!=", design.clipped(total), total) | call("!=", design.clipped(total - paid), total - paid)
        erased, when = (
            substitute(node, {PROGRESS: ONE}) for node in (erased, failing & call("<", paid, 0.0) & clipped)
        )
        if witness := world.witness(erased, _ROUNDING, when, best=True):
            yield warning(
                "clip-hides-term",
                f"on a failure, the clip can erase {figure(witness.value)} of the penalty `{payment.name}`",
                Place((payment.role, payment.name), on_key=True),
                "add `after_clip: true` to the term",
                witness.example,
            )
