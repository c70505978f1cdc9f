"""Follow a function, with signals, memory and parameters in place of the arrays and numbers that it reads."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.importing import formulas
from rewardkg.importing.arrays.batch_axis import Batch, Operand
from rewardkg.importing.arrays.libraries import as_numpy, is_numeric, rows_agree, shape_of
from rewardkg.importing.formulas import Formula, Leaf, Untraceable, reading
from rewardkg.importing.interpreter import arrays, heap
from rewardkg.importing.interpreter.branches import narrow, split
from rewardkg.importing.interpreter.run import Knowledge, Order, Run, Source, settled
from rewardkg.importing.interpreter.source_code import module_of
from rewardkg.importing.interpreter.values import Choice, Ref, Traced, Unknown, cause_in, is_a
from rewardkg.importing.interpreter.walking import value_at
from rewardkg.importing.slots import ABSENT, Slot, names_of
from rewardkg.importing.tracing.sources import SignalSource
from rewardkg.importing.tracing.subjects import Subject

Place = tuple[Any, ...]  # of a result within what the function returns: keys and positions
_LARGEST_PARAMETER = 10_000


@dataclass
class Trace:
    run: Run
    results: dict[Place, Formula]
    updates: dict[Leaf, Formula]


class Tracer(Source):
    """Traces functions into formulas.

    `prefix` goes before the names of parameters and memory. Other code changes the attributes in `unsure`.
    """

    def __init__(
        self,
        subject: Subject,
        source: SignalSource,
        prefix: str = "",
        quaternions: Order | None = "wxyz",
        unsure: Collection[str] = (),
    ) -> None:
        self.subject, self.source, self._prefix, self._unsure = subject, source, prefix, unsure
        self.batch, self.quaternions = Batch(source.size), quaternions
        owner = subject.owner
        self.packages = [module_of(owner if heap.is_constant(owner) else type(owner)).partition(".")[0]]
        self.parameters: dict[Slot, Leaf] = {}
        self.memory: dict[Slot, Leaf] = {}
        self.inputs: dict[Slot, Leaf] = {}  # the signals and the memory of the last pass
        self.watched: dict[Slot, Any] = {}  # the objects that the source stands in for
        self.values: dict[Leaf, Any] = {}  # the real value of each signal and memory

    def trace(self, places: Collection[Place]) -> Trace:
        """Raises Untraceable if no result can have a formula."""

        def follow(run: Run) -> Trace:
            self.inputs = {}
            result = self.subject.follow(run)
            cause = self.source.side_effect()
            results = {
                place: formulas.unknown(cause) if cause else self._result(run, result, place) for place in places
            }
            return Trace(run, results, self._updates(run))

        return settled(self, Knowledge(), follow)[1]  # type: ignore[no-any-return]

    def left_in(self, slot: Slot, shape: tuple[int, ...]) -> Formula | None:
        """What the function leaves in a slot, or None if it leaves it alone."""

        def follow(run: Run) -> Formula | None:
            self.subject.follow(run)
            self.source.side_effect()
            return self._formula(run, value_at(run, slot), shape) if slot in run.known.changed else None

        return settled(self, Knowledge(), follow)[1]  # type: ignore[no-any-return]

    def _result(self, run: Run, result: Any, place: Place) -> Formula:
        for step in place:
            result = split(run, [result], lambda whole, step=step: _part(whole, step))
        return self._formula(run, result, ())

    def _updates(self, run: Run) -> dict[Leaf, Formula]:
        left = {slot: value_at(run, slot) for slot, leaf in list(self.inputs.items()) if leaf.kind == "memory"}
        arrays_left = {slot: one.root for slot, one in left.items() if type(one) is Traced and one.is_writable}
        updates = {}
        for slot, value in left.items():
            twins = [other for other, root in arrays_left.items() if root is arrays_left.get(slot)]
            if len(twins) > 1 and any(other in run.known.in_place for other in twins):
                value = Unknown(f"it leaves one array under two names, `{twins[0][-1]}` and `{twins[1][-1]}`")
            updates[self.memory[slot]] = self._formula(run, value, self.memory[slot].shape)
        return updates

    def _formula(self, run: Run, value: Any, shape: tuple[int, ...]) -> Formula:
        """For one environment."""
        value = narrow(value, {})
        if type(value) is Choice:
            sides = (self._formula(run, side, shape) for side in (value.then, value.otherwise))
            return formulas.elementwise("where", value.test, *sides)
        operand = None if is_a(value, Unknown) else arrays.packed(run, value)
        if operand is None:
            return formulas.unknown(cause_in(value) or "it gives no number on some path", shape)
        rows = (self.batch.size,) if self.batch.size else ()
        whole = (*rows, *shape)
        try:
            if operand.shape not in (whole, (), (*whole, 1)):
                raise Untraceable(f"it gives shape {list(operand.shape)}, where {list(whole)} was expected")
            formula = self.batch.formula(operand, operand.shape or whole, 0 if rows else None)
        except Untraceable as fault:
            return formulas.unknown(operand.cause or str(fault), shape)
        return formulas.selected(formula, formulas.positions_in(shape) if operand.shape else np.zeros(shape, int))

    def _stand_in(self, leaf: Leaf, value: Any) -> Traced:
        if leaf.kind == "signal":
            self.values[leaf] = value
        return Traced(Operand(value, reading(leaf), None if leaf.shape == shape_of(value) else 0))

    def supply(self, run: Run, slot: Slot, value: Any) -> Any:
        if (found := self.source.supply(value, self._stand_in)) is not NotImplemented:
            self.watched[slot] = value
            return found
        name = names_of(slot)[0]
        if cause := run.known.unsure_names.get(slot[-1]):
            return Unknown(cause, example=value if is_numeric(value) else ABSENT)
        table = heap.as_table(value)
        is_given = slot[0] == self.subject.arguments and slot[1] in self.subject.given
        is_changed = any(slot[:end] in run.known.changed for end in range(2, len(slot) + 1)) and not is_given
        array = np.empty(0) if table is None else as_numpy(table)
        has_rows = array.size > 0 and (
            not self.batch.size or (table is value and array.shape[:1] == (self.batch.size,))
        )
        if has_rows and (leaf := self._input(slot, array, is_given, is_changed)):
            self.inputs[slot], self.values[leaf] = leaf, table
            return heap.as_read(run, slot, value, reading(leaf), 0 if self.batch.size else None)
        if (is_changed and (slot in run.known.changed or table is not None)) or (
            slot[-1] in self._unsure and table is not None
        ):
            rows = ", which is no array with a row for each environment" if self.batch.size else ""
            cause = (
                f"it keeps state in `{name}`{rows}" if is_changed else f"it reads `{name}`, which other code changes"
            )
            unknown = Traced(run.unknown_operand(value, cause)) if is_numeric(value) else Unknown(cause)
            return Choice(formulas.unknown(cause), unknown, ABSENT) if value is ABSENT else unknown
        return NotImplemented if table is None else self._parameter(run, slot, value, array, has_rows)

    def _input(self, slot: Slot, array: Any, is_given: bool, is_changed: bool) -> Leaf | None:
        shape = array.shape[1:] if self.batch.size else array.shape
        if is_changed:
            first = array if not self.batch.size else array[0] if rows_agree(array) else None
            names = [names_of(slot)[0], *(self._prefix + name for name in names_of(slot))]
            keys = {"range": (0, 1)} if array.dtype == bool else {}
            start = None if first is None else formulas.as_typed(np.asarray(first))
            return self.memory.setdefault(slot, Leaf("memory", names, shape, start, keys))
        # A vector among the globals is more likely to be a constant whose length happens to be the batch's.
        is_held = slot[0].holder is self.subject.owner or array.ndim > 1 or rows_agree(array.reshape(-1))
        if is_given or (self.batch.size and is_held):
            return self.source.signal_at(slot, shape, array.dtype == bool)
        return None

    def _parameter(self, run: Run, slot: Slot, value: Any, array: Any, has_rows: bool) -> Any:
        is_batch = bool(self.batch.size) and has_rows and rows_agree(array)
        is_nameable = array.dtype.kind != "b" and np.isfinite(array).all() and 0 < array.size <= _LARGEST_PARAMETER
        if not is_nameable or (array.dtype.kind != "f" and array.shape) or (is_batch and array.ndim == 1):
            return NotImplemented if is_numeric(value) else heap.as_read(run, slot, value, formulas.constant(array))
        own = formulas.as_typed(array[0] if is_batch else array)
        names = [self._prefix + name for name in names_of(slot)]
        leaf = self.parameters.setdefault(slot, Leaf("parameter", names, own.shape, own if own.shape else float(own)))
        return heap.as_read(run, slot, value, reading(leaf), 0 if is_batch else None)


def _part(whole: Any, step: Any) -> Any:
    if is_a(whole, dict):
        return whole.get(step, ABSENT)
    return (
        whole[step]
        if is_a(whole, tuple | list) and type(step) is int and step < len(whole)
        else whole
        if is_a(whole, Unknown | Ref)
        else ABSENT
    )
