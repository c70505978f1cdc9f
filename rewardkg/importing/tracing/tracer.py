"""Run a function until it is known which of its terms have a formula, whatever the data."""

from __future__ import annotations

import dis
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewardkg.expr import limits
from rewardkg.importing import formulas
from rewardkg.importing.formulas import Formula, Leaf, Untraceable, reading
from rewardkg.importing.tracing.arrays import as_numpy, is_array, is_tensor, like, rows_agree
from rewardkg.importing.tracing.batch_axis import Batch, Meaning, Operand
from rewardkg.importing.tracing.hooks import recorded
from rewardkg.importing.tracing.recording import Distortion, Order, Recording
from rewardkg.importing.tracing.sources import SignalSource
from rewardkg.importing.tracing.subjects import ARGUMENT, Slot, Subject
from rewardkg.importing.tracing.values import Symbol, Traced, TracedNumber

ONLY = ""  # the name of the term of a function that gives one array
_MOST_PATHS = 128
_DISTORTIONS: list[Callable[[Any], Any]] = [
    lambda x: like(x, as_numpy(x) * 1.37 + 1.1),
    lambda x: like(x, as_numpy(x) * 0),
    lambda x: like(x, np.full(x.shape, 1e9)),
    lambda x: like(x, np.full(x.shape, -1e9)),
]
Outcome = Formula | str  # a formula, or why there is none


@dataclass
class Trace:
    terms: dict[str, Outcome] = field(default_factory=dict)
    updates: dict[Slot, Outcome] = field(default_factory=dict)  # of each array that the function changes on itself


class Tracer:
    """`prefix` goes before the names of parameters and memory."""

    def __init__(
        self, subject: Subject, source: SignalSource, prefix: str = "", quaternions: Order | None = "wxyz"
    ) -> None:
        self.subject, self.source = subject, source
        self._prefix = prefix
        self._quaternions = quaternions
        self.has_met_a_helper = False
        self._batch = Batch(source.size)
        self.parameters: dict[Slot, Leaf] = {}
        self.memory: dict[Slot, Leaf] = {}
        self.values: dict[Leaf, Any] = {}  # the real value of each signal and memory
        self._state: set[Slot] | None = None  # until it is known, every batch that is held may be state
        self._named_types: tuple[type, ...] = (float, int)
        self._unnamed: set[Slot] = set()

    def trace(self) -> Trace:
        """Raises Untraceable if no term can have a formula."""
        self._state = set(self._first_that_runs().updates)
        found = self._explored()
        roots = [one for one in (*found.terms.values(), *found.updates.values()) if isinstance(one, Formula)]
        used = formulas.leaves(roots)
        # A parameter that also went into a plain number would not work when it is edited.
        plain = self._run()[0]
        named = [slot for slot, leaf in self.parameters.items() if leaf in used]
        self._unnamed = {slot for slot in named if self._moves_numbers(slot, plain)}
        return self._explored() if self._unnamed else found

    def effect_of(self, subject: Subject) -> dict[Slot, Outcome]:
        """What another method of the same object, such as `reset`, does to its state."""
        self.subject, own = subject, self.subject
        try:
            return self._explored().updates
        finally:
            self.subject = own

    def _first_that_runs(self) -> Trace:
        """A whole number may be an index, and some code asks for exactly a float."""
        for self._named_types in ((float, int), (float,)):
            try:
                return self._explored()
            except Untraceable:
                continue
        self._named_types = ()
        return self._explored()

    def _moves_numbers(self, slot: Slot, plain: Trace) -> bool:
        try:
            return self._run(nudged=slot)[0] != plain
        except Exception:  # the user's code may refuse the other value in any way
            return True

    def _explored(self) -> Trace:
        """Each question about the data is answered both ways. A term that is not always the same has no formula."""
        result: Trace | None = None
        pending: list[tuple[list[bool], Any, str]] = [([], None, "")]
        escapes: set[str] = set()
        for _ in range(_MOST_PATHS):
            forced, distortion, cause = pending.pop()
            try:
                found, recording = self._run(forced, distortion)
            except Exception as fault:  # the user's code may raise anything
                if result is None:
                    raise Untraceable(f"under tracing it raised {type(fault).__name__}: {str(fault)[:200]}") from fault
                if not _is_deliberate(fault):
                    raise Untraceable(cause) from fault
            else:
                result = found if result is None else _common(result, found, cause)
                answers = [answer for answer, _ in recording.decisions]
                for asked, (answer, where) in list(enumerate(recording.decisions))[len(forced) :]:
                    pending.append(([*answers[:asked], not answer], distortion, f"it branches on the data{where}"))
                for escape in recording.escapes.keys() - escapes:
                    pending += [(forced, Distortion(escape, change), escape) for change in _DISTORTIONS]
                escapes.update(recording.escapes)
            if not pending:
                assert result is not None
                return result
        raise Untraceable(pending[0][2])

    def _run(
        self, forced: Sequence[bool] = (), distortion: Distortion | None = None, nudged: Slot | None = None
    ) -> tuple[Trace, Recording]:
        recording = Recording(self._batch, self.source.variables, forced, distortion, self._quaternions)
        given: dict[Slot, tuple[Meaning, Any]] = {}

        def supply(slot: Slot, value: Any) -> Any:
            with recording.paused():
                found = self.source.supply(slot, value, self._stand_in)
                if found is NotImplemented:
                    found = self._held(slot, value, slot == nudged)
            if type(found) is Traced:
                given[slot] = found.meaning, found.value
            return found

        with recorded(recording):
            result, before, after = self.subject.call(supply)
        self.has_met_a_helper |= recording.has_met_a_helper
        cause = recording.cause or self.source.side_effect()
        found = Trace()
        for slot in before.keys() | after.keys():
            old, new = before.get(slot, NotImplemented), after.get(slot, NotImplemented)
            if slot in self.memory and type(old) is Traced and is_array(getattr(new, "value", new)):
                if new is not old or new.value is not given[slot][1]:
                    found.updates[slot] = self._outcome(new, self.memory[slot].shape)
            elif not _is_unchanged(old, new, given.get(slot)):
                cause = cause or f"it keeps state in `{slot[-1]}`, which is no array with a row for each environment"
        for name, value in (result if isinstance(result, Mapping) else {ONLY: result}).items():
            found.terms[name] = cause or self._outcome(value, ())
        return found, recording

    def _stand_in(self, leaf: Leaf, value: Any) -> Symbol:
        self.values[leaf] = value
        if leaf.kind == "parameter":
            return TracedNumber(value, reading(leaf))
        return Traced(value, Meaning(reading(leaf), 0))

    def _held(self, slot: Slot, value: Any, is_nudged: bool) -> Any:
        """A stand-in for a value that is no signal."""
        is_number = type(value) in self._named_types and (type(value) is float or slot[0] == ARGUMENT)
        if is_number and slot not in self._unnamed and np.isfinite(value):
            leaf = self.parameters.setdefault(slot, Leaf("parameter", self._names(slot), (), float(value)))
            return TracedNumber(float(value * 1.01 + 0.001 if is_nudged else value), reading(leaf))
        if not is_array(value):
            return NotImplemented
        array = as_numpy(value)
        has_rows = array.shape[:1] == (self._batch.size,)
        if has_rows and slot[0] != ARGUMENT and (self._state is None or slot in self._state):
            names = [self._names(slot)[0].removeprefix(self._prefix), self._names(slot)[0]]
            start = formulas.as_typed(array[0]) if rows_agree(array) else None
            leaf = self.memory.setdefault(slot, Leaf("memory", names, array.shape[1:], start))
            return self._stand_in(leaf, value)
        if has_rows and is_tensor(value) and value._base is not None:
            return Traced(value, cause=f"`{slot[-1]}` is a view of another array, which may change")
        is_batch = has_rows and rows_agree(array)
        is_nameable = array.dtype.kind == "f" and np.isfinite(array).all() and array.size > 0
        if not is_nameable or slot in self._unnamed or (is_batch and array.ndim == 1):
            return Traced(value)
        own = formulas.as_typed(array[0] if is_batch else array)
        leaf = self.parameters.setdefault(slot, Leaf("parameter", self._names(slot), own.shape, own))
        return Traced(value * 1.01 + 0.001 if is_nudged else value, Meaning(reading(leaf), 0 if is_batch else None))

    def _names(self, slot: Slot) -> list[str]:
        """The last name on the way to it, and then all of them."""
        words = [str(word).strip("_") for word in slot[1:]]
        words = [word.lower() if word.isupper() else word for word in words]
        last = max((place for place, word in enumerate(slot[1:]) if isinstance(word, str)), default=0)
        return [self._prefix + "_".join(words[last:]), self._prefix + "_".join(words)]

    def _outcome(self, value: Any, shape: tuple[int, ...]) -> Outcome:
        if isinstance(value, Symbol) and value.cause:
            return value.cause
        if value is None:
            return "it gives nothing"
        operand = Operand(value.value, *value.meaning) if isinstance(value, Symbol) else Operand(value)
        whole = (self._batch.size, *shape)
        if operand.shape not in (whole, (), (*whole, 1)):
            return f"it gives shape {list(operand.shape)}, where {list(whole)} was expected"
        try:
            formula = self._batch.formula(operand, operand.shape or whole, 0)
        except Untraceable as fault:
            return str(fault)
        if formula.size > limits.EXPRESSION_CHARACTERS:
            return f"written out, it passes the limit of {limits.EXPRESSION_CHARACTERS:,} characters"
        return formulas.selected(formula, formulas.positions_in(shape)) if operand.shape else formula


def _is_unchanged(old: Any, new: Any, given: tuple[Meaning, Any] | None) -> bool:
    if type(old) is Traced:
        return new is old and given is not None and new.value is given[1]
    return new is old or (type(new) in (int, float, bool, str) and type(old) is type(new) and new == old)


def _common(first: Trace, other: Trace, cause: str) -> Trace:
    def merged(a: Mapping[Any, Outcome], b: Mapping[Any, Outcome]) -> dict[Any, Outcome]:
        return {
            key: a[key] if key in a and (a[key] is b.get(key) or isinstance(a[key], str)) else cause
            for key in {**a, **b}
        }

    return Trace(merged(first.terms, other.terms), merged(first.updates, other.updates))


def _is_deliberate(fault: Exception) -> bool:
    """Whether it came from a `raise` or an `assert` of the traced code, so that no reward is given on that path."""
    step = fault.__traceback__
    while step is not None and step.tb_next is not None:
        step = step.tb_next
    if step is None or str(step.tb_frame.f_globals.get("__name__")).startswith(("numpy", "torch.", "rewardkg.")):
        return False
    return dis.opname[step.tb_frame.f_code.co_code[step.tb_lasti]] == "RAISE_VARARGS"
