"""A function's terms, each with a formula that was checked against it, or with the reason why it has none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rewardkg.importing import formulas
from rewardkg.importing.formulas import Formula, Leaf, Untraceable
from rewardkg.importing.self_check import disagreement
from rewardkg.importing.tracing.recording import Order
from rewardkg.importing.tracing.sources import SignalSource
from rewardkg.importing.tracing.subjects import Slot, Subject
from rewardkg.importing.tracing.tracer import Trace, Tracer

# Sets the value at which a memory starts an episode, or raises Untraceable.
FindStart = Callable[[Tracer, Slot, Leaf], None]


@dataclass
class TracedTerm:
    formula: Formula | None = None
    updates: dict[Leaf, Formula] = field(default_factory=dict)  # of the memory that it reads
    cause: str | None = None


def traced_terms(
    subject: Subject, source: SignalSource, names: Sequence[str], prefix: str = "", find_start: FindStart | None = None
) -> dict[str, TracedTerm]:
    """`names` are those of the function's terms."""
    terms = _attempt(tracer := Tracer(subject, source, prefix), names, find_start)
    # A helper with a familiar name may put a quaternion's scalar last, or compute something else altogether.
    orders: tuple[Order | None, ...] = ("xyzw", None) if tracer.has_met_a_helper else ()
    for order in orders:
        if any(term.cause for term in terms.values()):
            again = _attempt(Tracer(subject, source, prefix, order), names, find_start)
            if sum(bool(term.formula) for term in again.values()) > sum(bool(term.formula) for term in terms.values()):
                terms = again
    return terms


def _attempt(tracer: Tracer, names: Sequence[str], find_start: FindStart | None) -> dict[str, TracedTerm]:
    try:
        trace = tracer.trace()
    except Untraceable as fault:
        return {name: TracedTerm(cause=str(fault)) for name in names}
    terms = {}
    for name in names:
        try:
            terms[name] = _checked(tracer, trace, name, find_start)
        except Untraceable as fault:
            terms[name] = TracedTerm(cause=str(fault))
    return terms


def _checked(tracer: Tracer, trace: Trace, name: str, find_start: FindStart | None) -> TracedTerm:
    formula = trace.terms.get(name, "it is not given on every call")
    if isinstance(formula, str):
        raise Untraceable(formula)
    slots = {leaf: slot for slot, leaf in tracer.memory.items()}
    updates: dict[Leaf, Formula] = {}
    while unseen := [
        one for one in formulas.leaves([formula, *updates.values()]) if one in slots and one not in updates
    ]:
        for leaf in unseen:
            update = trace.updates.get(slots[leaf], formulas.reading(leaf))
            if isinstance(update, str):
                raise Untraceable(update)
            if find_start:
                find_start(tracer, slots[leaf], leaf)
            if leaf.value is None:
                raise Untraceable(f"`{slots[leaf][-1]}` differs between environments, so its first value is unknown")
            updates[leaf] = update
    if cause := disagreement(tracer, name, formula, updates):
        raise Untraceable(cause)
    return TracedTerm(formula, updates)
