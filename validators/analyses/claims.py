"""`wrong-sign`, `out-of-range` and `unproven-claim`: what a term says of itself is proved or refuted."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rewardkg.common.findings import Finding, Place, error, warning
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import figure
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import Payment
from rewardkg.validators.analyses import analysis

_SIGNS = {"bonus": (0.0, math.inf), "penalty": (-math.inf, 0.0)}
_ROUNDING = 1e-12


@analysis(finds_errors=True, needs_whole_reward=False)
def false_claims(prover: Prover) -> Iterator[Finding]:
    for payment in prover.resolved.payments:
        term = payment.term
        if term.sign and not payment.is_off:
            yield from _judge(prover, payment, "sign", f"a {term.sign}", _SIGNS[term.sign])
        if term.range and not payment.is_off:
            lo, hi = ends(term.range)
            yield from _judge(prover, payment, "range", f"within [{figure(lo)}, {figure(hi)}]", (lo, hi))


def _judge(prover: Prover, payment: Payment, key: str, claim: str, limits: tuple[float, float]) -> Iterator[Finding]:
    place, paid = Place((payment.role, payment.name, key)), payment.paid
    span = prover.ranges.bounds.span(paid)
    allowance = _ROUNDING * min(max((abs(end) for end in span if math.isfinite(end)), default=0), 1e3)
    doubt = None
    for side, node, limit in ((1, paid, limits[1]), (-1, -paid, -limits[0])):
        limit += allowance
        if limit == math.inf or (bound := prover.highest(node, enough=limit)) <= limit:
            continue
        if witness := prover.witness(node, above=limit):
            when = witness.clause(prover.resolved.spec.environment, prover.resolved.inputs([paid]))
            message = (
                f"`{payment.name}` is declared {claim}, but pays {figure(side * witness.value, signed=True)}{when}"
            )
            help = (
                "the claim is about the weighted value: fix the weight or the expression, or narrow the signals' ranges"
            )
            yield error("wrong-sign" if key == "sign" else "out-of-range", message, place, help, witness.example)
            return
        doubt = side * bound
    if doubt is not None and not prover.resolved.unresolved:
        message = (
            f"`{payment.name}` is declared {claim}; no step was found that breaks this, "
            f"but the proof stops at {figure(doubt)}"
        )
        yield warning(
            "unproven-claim",
            message,
            place,
            "give the signals a `range`, or bound the term with `clip`, `abs` or a square",
        )
