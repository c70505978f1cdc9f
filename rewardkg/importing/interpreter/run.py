"""The state of one pass over the code, and what earlier passes have learnt."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from rewardkg.importing import formulas
from rewardkg.importing.arrays.batch_axis import Batch, Operand
from rewardkg.importing.arrays.libraries import is_numeric, shape_of
from rewardkg.importing.formulas import Formula, Leaf, Untraceable
from rewardkg.importing.interpreter.journal import WHOLE, Journal
from rewardkg.importing.interpreter.values import LOST, Ref, Traced, Unknown, cause_in, formula_of
from rewardkg.importing.names import Names, Spot, is_of_a_reward, is_of_a_total, joined
from rewardkg.importing.slots import ABSENT, Slot, fetch, item_step

Order = Literal["wxyz", "xyzw"]
_MOST_PASSES = 12


class Raised(Exception):
    """The followed code raises here, so it gives no reward on this path."""


class Unfollowable(Exception):
    """The function in hand cannot be followed. Its message is the cause."""


@dataclass
class Knowledge:
    """A value counts as a constant only once a whole pass has found nothing that may change it."""

    changed: dict[Slot, None] = field(default_factory=dict)  # assigned to, or changed in place
    in_place: dict[Slot, Any] = field(default_factory=dict)  # with the real array or container
    assigned: dict[tuple[int, str], Ref] = field(default_factory=dict)  # by the object's id and the attribute
    unsure_names: dict[str, str] = field(default_factory=dict)  # that code which is not followed may change, and why
    irregular: dict[Slot, str] = field(default_factory=dict)  # whose type or size may change, and why
    too_long: set[Any] = field(default_factory=set)  # loops and functions

    def for_new_objects(self) -> Knowledge:
        """After a reset, the same slots hold other objects."""
        refs = [
            (dataclasses.replace(ref, real=fetch(ref.slot or ())), step) for (_, step), ref in self.assigned.items()
        ]
        assigned = {(id(ref.real), step): ref for ref, step in refs}
        in_place = {slot: fetch(slot) for slot in self.in_place}
        return Knowledge(self.changed, in_place, assigned, self.unsure_names, {}, self.too_long)

    def size(self) -> int:
        return sum(map(len, vars(self).values()))


class Reading(NamedTuple):
    """A reading of a property, which a signal could read too."""

    slot: Slot
    getter: Any
    value: Any
    moment: Formula | None
    changes: int  # how many came before it


class Source:
    """Says which values are signals, state or parameters."""

    batch = Batch(0)
    quaternions: Order | None = None  # how to take TorchScript helpers that are known by name; None follows them
    is_simulator = False  # whether its compiled code may be asked for examples, and keeps state that signals read
    packages: Sequence[str] = ()  # where to look for the methods of an object whose class is unknown

    def supply(self, run: Run, slot: Slot, value: Any) -> Any:
        """What stands for a real value, or NotImplemented for a constant, or for a look inside it."""
        raise NotImplementedError

    def is_live(self, run: Run, slot: Slot) -> bool:
        """Whether it may differ after a call that is not followed."""
        return False

    def note_write(self, run: Run, array: Traced) -> None:
        """The code writes into an array that `is_live`."""

    def moves(self, run: Run, slot: Slot) -> bool:
        """Whether it holds different objects from one call to the next."""
        return slot in run.known.changed


class Run:
    def __init__(self, source: Source, known: Knowledge) -> None:
        self.source, self.known, self.batch = source, known, source.batch
        self.journal = Journal()
        self.facts: dict[Formula, bool] = {}
        self.names = Names()
        self.pinned: set[Leaf] = set()  # parameters that also decided something, and so cannot be edited
        self.unused: dict[str, Formula] = {}  # variables that nothing reads
        self.first_moment = formulas.unknown("the simulator has moved on")
        self.moment = Traced(Operand(np.float64(0), self.first_moment))  # changes with each call that may move it
        self.adopted: dict[Slot, Any] = {}
        self.by_identity: dict[int, tuple[Any, Any]] = {}  # each real container or object, and what stands for it
        self.origins: dict[int, tuple[Slot, Any]] = {}  # of each of those stand-ins: its slot and the real one
        self.shadows: dict[int, Any] = {}
        self.answers: dict[Any, Any] = {}  # of calls that were not followed
        self.numbers: set[float] = set()  # that stand in the code
        self.changes: list[Slot] = []  # in their order, on every path
        self.properties: list[Reading] = []  # that gave an unknown value
        self.file, self.line = "", 0
        self.depth = 0
        self.work = 0.0  # in operations on arrays, or the like
        self.most_work = float("inf")  # for the call in hand
        self.doubts = 0  # operations so far that might raise, for all that we know
        self.catching = 0  # `try` blocks that we are in
        self.has_met_a_helper = False

    def because(self, cause: str) -> str:
        return f"{cause} ({Path(self.file).name}, line {self.line})" if self.file else cause

    def unknown(self, cause: str, *inputs: Any, example: Any = ABSENT) -> Any:
        """A value with no formula. If it comes of unknown inputs, it has their cause."""
        self.doubts += 1
        cause = cause_in(inputs) or self.because(cause)
        return Traced(self.unknown_operand(example, cause)) if is_numeric(example) else Unknown(cause, inputs, example)

    def unknown_operand(self, example: Any, cause: str) -> Operand:
        shape = shape_of(example)
        if self.batch.size and shape[:1] == (self.batch.size,):
            return Operand(example, formulas.unknown(cause, shape[1:]), 0)
        return Operand(example, formulas.unknown(cause, shape))

    def note_name(self, value: Any, name: Any) -> None:
        if type(value) is Traced and value.now.formula is not None and isinstance(name, str):
            self.names.note(value.now.formula, name)

    def note_addend(self, value: Any, name: str) -> None:
        if (type(value) in (int, float) or (type(value) is Traced and value.now.formula)) and not is_of_a_total(name):
            self.names.as_added.setdefault(formula_of(value), name.strip("_"))

    def placed(self, node: ast.expr, value: Any) -> Any:
        """Note where a value is computed, and give it back. A call may only pass on what was computed elsewhere."""
        formula = value.now.formula if type(value) is Traced else None
        is_noted = formula is not None and formula.args and "site-packages" not in self.file
        if formula is not None and is_noted and (isinstance(node, ast.BinOp) or formula not in self.names.spots):
            self.names.spots[formula] = joined(self.names.spots.get(formula, ()), (Spot.of(self.file, node),))
        return value

    def note_number(self, node: ast.expr, value: Any, name: str) -> None:
        """A plain number that is given to a reward's variable, or that a reward's function returns."""
        if type(value) in (int, float) and abs(value) < 1e300 and (is_of_a_total(name) or is_of_a_reward(name)):
            formula = formulas.constant(value)
            self.names.spots[formula] = joined(self.names.spots.get(formula, ()), (Spot.of(self.file, node),))

    def note_sum(self, result: Any, operands: Sequence[tuple[ast.expr | None, Any]]) -> None:
        formula = result.now.formula if type(result) is Traced else None
        for position, (node, value) in enumerate(operands):
            if formula is None and type(value) in (int, float) and value and abs(value) < 1e300:
                self.names.spots.pop(formulas.constant(value), None)  # it is now part of another number too
            elif formula is not None and node and not is_of_a_total(getattr(node, "id", "")):
                known = self.names.operands.get((formula, position), ())
                self.names.operands[formula, position] = joined(known, (Spot.of(self.file, node),))

    def pin(self, formula: Formula | None) -> None:
        if formula is not None:
            self.pinned.update(leaf for leaf in formulas.leaves([formula]) if leaf.kind == "parameter")

    def note_change(self, slot: Slot) -> None:
        self.known.changed[slot] = None
        self.changes.append(slot)

    def write(self, holder: Any, key: Any, value: Any) -> None:
        if id(holder) in self.origins:
            slot, real = self.origins[id(holder)]
            if key is WHOLE or key is LOST:
                self.note_change(slot)
                self.known.in_place[slot] = real
            else:
                self.note_change((*slot, item_step(key)))
        self.journal.write(holder, key, value)


def settled(source: Source, known: Knowledge, follow: Callable[[Run], Any]) -> tuple[Run, Any]:
    """Follow the code until a pass learns nothing new."""
    for _ in range(_MOST_PASSES):
        before, run = known.size(), Run(source, known)
        try:
            with np.errstate(all="ignore"):
                result = follow(run)
        except Raised:
            raise Untraceable(run.because("it raises on every path")) from None
        if known.size() == before:
            return run, result
    raise Untraceable("what it changes could not be worked out")
