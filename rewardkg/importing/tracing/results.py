"""A function's results, each as a formula that was checked against it, or with the reason why it has none."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from rewardkg.importing import formulas
from rewardkg.importing.formulas import LEAF, Formula, Leaf, Untraceable
from rewardkg.importing.interpreter.run import Order
from rewardkg.importing.slots import Slot
from rewardkg.importing.terms import within_limits
from rewardkg.importing.tracing.sources import SignalSource
from rewardkg.importing.tracing.subjects import Subject
from rewardkg.importing.tracing.tracer import Place, Trace, Tracer
from rewardkg.importing.tracing.trials import Trials

# Sets the value at which a memory starts an episode, or raises Untraceable.
FindStart = Callable[[Slot, Leaf], None]


@dataclass
class Results:
    formulas: dict[Place, Formula]  # where one has an unknown part, only the memory that it reads was checked
    updates: dict[Leaf, Formula] = field(default_factory=dict)
    unused: dict[str, Formula] = field(default_factory=dict)

    @property
    def unknowns(self) -> int:
        return sum(bool(formula.cause) for formula in self.formulas.values())


def traced(
    subject: Subject,
    source: SignalSource,
    places: Collection[Place] = ((),),
    prefix: str = "",
    find_start: FindStart | None = None,
    unsure: Collection[str] = (),
) -> Results:
    best: tuple[Results, Trace] | None = None
    # A helper with a familiar name may put a quaternion's scalar last, or compute something else altogether.
    orders: tuple[Order | None, ...] = ("wxyz", "xyzw", None)
    for order in orders:
        tracer = Tracer(subject, source, prefix, order, unsure)
        try:
            trace = tracer.trace(places)
        except Untraceable as fault:
            return Results({place: formulas.unknown(str(fault)) for place in places})
        results = _checked(tracer, trace, find_start)
        # What has an unknown part cannot be checked, so there a helper's name is not to be trusted.
        if (
            best is None
            or results.unknowns < best[0].unknowns
            or (order is None and results.unknowns == best[0].unknowns and len(places) == 1)
        ):
            best = results, trace
        if not results.unknowns or not trace.run.has_met_a_helper:
            break
    assert best is not None
    source.names.take_in(best[1].run.names)
    source.pinned |= best[1].run.pinned
    return best[0]


def _checked(tracer: Tracer, trace: Trace, find_start: FindStart | None) -> Results:
    trials = Trials(tracer, trace)
    read = _memory_of(list(trace.results.values()), trace.updates)
    causes: dict[Leaf, str] = {}
    for slot, leaf in tracer.inputs.items():
        try:
            if leaf in read and (cause := within_limits(trace.updates[leaf]).cause):
                raise Untraceable(cause)
            if leaf in read and find_start:
                find_start(slot, leaf)
            if leaf in read:
                trials.hold({}, {leaf: trace.updates[leaf]})
            if leaf in read and leaf.value is None:
                raise Untraceable(f"`{leaf.names[0]}` differs between environments, so its first value is unknown")
        except Untraceable as fault:
            causes[leaf] = str(fault)
    for leaf in read:  # one that is updated from an unknown one is unknown too
        if spoilt := next((one for one in _memory_of([trace.updates[leaf]], trace.updates) if one in causes), None):
            causes.setdefault(leaf, causes[spoilt])

    def without_those(_: Formula, part: Formula) -> Formula:
        return (
            formulas.unknown(causes[part.detail], part.shape)
            if part.operator == LEAF and part.detail in causes
            else part
        )

    new = formulas.rewritten(trace.results.values(), without_those)
    trace.run.names.follow(new)
    found = {}
    for place, old in trace.results.items():
        found[place] = new[old]
        try:
            if not new[old].cause:
                trials.hold({place: new[old]}, {})
        except Untraceable as fault:
            found[place] = formulas.unknown(str(fault))
    updates = {leaf: within_limits(trace.updates[leaf]) for leaf in read if leaf not in causes}
    unused = {
        name: one for name, one in trace.run.unused.items() if set(_memory_of([one], trace.updates)) <= set(updates)
    }
    return Results(found, updates, unused)


def _memory_of(roots: list[Formula], updates: dict[Leaf, Formula]) -> list[Leaf]:
    """What they read, at once or through other memory."""
    found: list[Leaf] = []
    while unseen := [
        one
        for one in formulas.leaves([*roots, *map(updates.__getitem__, found)])
        if one in updates and one not in found
    ]:
        found += unseen
    return found
