"""`wrong-direction`: a term's `rises_with` and `falls_with` are proved or refuted."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.common.findings import Finding, Place, error, warning
from rewardkg.expr.functions import TRUE
from rewardkg.expr.nodes import Node, as_boolean, ordered
from rewardkg.semantics.dependence import signals_read
from rewardkg.semantics.direction import FALLS, FLAT, RISES, as_read, counterexample, proved_slope
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import figure
from rewardkg.spec.resolved import Payment
from rewardkg.validators.analyses import analysis


@analysis(finds_errors=True, needs_whole_reward=False)
def false_directions(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    for payment in resolved.payments:
        for key, name, condition in payment.term.directions():
            path = payment.role, payment.name, key
            part = resolved.named(name)
            if part is None or (*path, name) in resolved.unresolved:
                continue
            if part.shape:
                message = f"`{name}` has shape {list(part.shape)}, and a direction is claimed of a single number"
                yield error("shape-mismatch", message, Place(path), "`define` its norm, or one element, and name that")
            elif not payment.is_off:
                when = TRUE if condition is None else as_boolean(resolved.nodes[(*path, name)])
                yield from _judge(prover, payment, key, name, as_read(payment.paid, part), when)


def _judge(prover: Prover, payment: Payment, key: str, name: str, part: Node, when: Node) -> Iterator[Finding]:
    resolved, paid = prover.resolved, payment.paid
    place = Place((payment.role, payment.name, key))
    slope, verb = (RISES, "rise") if key == "rises_with" else (FALLS, "fall")
    claim = f"`{payment.name}` is declared to {verb} with `{name}`"
    if part in ordered([paid]):
        if proved_slope(prover, paid, part, when) in (slope, FLAT):
            return
    elif signals_read(resolved, [paid]).isdisjoint(signals_read(resolved, [part])):
        yield error("wrong-direction", f"{claim}, but does not read it", place, "correct the name or the expression")
        return
    if pair := counterexample(prover, paid, part, slope, when):
        low, high = map(figure, pair.parts)
        message = (
            f"{claim}, but pays {figure(pair.lower.value, signed=True)} at {name} = {low} "
            f"and {figure(pair.higher.value, signed=True)} at {name} = {high}"
        )
        help = f"look for a lost minus; if it holds only in part, write `{key}: {{{name}: CONDITION}}`"
        yield error("wrong-direction", message, place, help, pair.higher.example, pair.lower.example)
    elif not resolved.unresolved:
        yield warning(
            "unproven-claim",
            f"{claim}; no two steps were found that contradict this, but it could not be proved",
            place,
            "give the signals a `range`, or `define` the part that the term reads, and name that",
        )
