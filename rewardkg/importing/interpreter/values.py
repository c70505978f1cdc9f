"""What a variable can hold while code is followed, besides plain constants and containers of these."""

from __future__ import annotations

import ast
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rewardkg.importing import formulas
from rewardkg.importing.arrays.batch_axis import Operand
from rewardkg.importing.arrays.libraries import is_numeric, is_writable
from rewardkg.importing.formulas import Formula
from rewardkg.importing.slots import ABSENT, Slot

CLOCK = itertools.count(1)  # tells what was made inside a branch from what was there before it
LOST = object()  # the key under which a dictionary whose contents are unknown holds the cause
RETURNED, BROKE, SKIPPED = "#returned", "#broke", "#skipped"  # variables that say how control has left a block


class View(NamedTuple):
    base: Traced
    take: Callable[[Operand], Operand]
    key: Any = NotImplemented  # the index that gives it, if one does


class Traced:
    """An array, or a number that is no constant. No code but the interpreter's ever gets one."""

    def __init__(self, now: Operand) -> None:
        self.own = now
        self.view: View | None = None
        self.born = next(CLOCK)
        self.aliases: list[Traced] = []  # arrays that may be this very one, depending on the data

    def look_through(self, view: View) -> Traced:
        self.view, self._seen = view, view.base.now
        return self

    @property
    def now(self) -> Operand:
        if self.view and (base := self.view.base.now) is not self._seen:
            self._seen, self.own = base, self.view.take(base)
        return self.own

    @property
    def root(self) -> Traced:
        return self.view.base.root if self.view else self

    @property
    def is_writable(self) -> bool:
        return is_writable(self.own.value)


class Unknown:
    """Any value at all. It may be, or hold, the arrays and containers in `holds`."""

    def __init__(self, cause: str, holds: Any = (), example: Any = ABSENT) -> None:
        self.cause, self.example, self.holds = cause, example, holds
        self.parts: dict[Any, Any] = {}  # the items and attributes that were asked for
        self.number: Traced | None = None  # the same value, once it has been used as a number

    def as_number(self, example: Any = np.float64(1)) -> Traced:  # noqa: B008
        if self.number is None:
            self.number = Traced(Operand(example, formulas.unknown(self.cause, tuple(np.shape(example)))))
            self.number.born = 0  # it is as old as the value itself
        return self.number


class Lost(Unknown):
    """The only item of a container whose contents are unknown."""


@dataclass(eq=False)
class Choice:
    """One of two values that cannot be merged into a number. An item that may be missing has ABSENT as one."""

    test: Formula
    then: Any
    otherwise: Any

    def options(self) -> Iterator[Any]:
        for side in (self.then, self.otherwise):
            yield from side.options() if type(side) is Choice else [side]


@dataclass(eq=False)
class Ref:
    """An object. One that the followed code made has no real object, and no slot."""

    real: Any
    cls: type
    slot: Slot | None
    moves: bool = False  # whether its slot holds other objects at other times


@dataclass(eq=False)
class Bound:
    function: Any
    owner: Any


@dataclass(eq=False)
class Method:
    """A method of an array, a container or an unknown value."""

    owner: Any
    name: str


@dataclass(eq=False)
class Intrinsic:
    """A function that the interpreter carries out itself."""

    work: Callable[..., Any]


class Indexed(Intrinsic):
    """One that is given its argument in brackets."""


@dataclass(eq=False)
class Super:
    after: type
    owner: Any


class Once(list[Any]):
    """What an iterator has left to give."""


class Scope(dict[str, Any]):
    """A call's variables."""


@dataclass(eq=False)
class Frame:
    function: Any  # the real function whose file, globals and closure are in force
    name: str
    variables: Scope
    own_names: frozenset[str]
    outer: Frame | None = None
    first: Any = None  # its first argument, for `super()`


@dataclass(eq=False)
class Closure:
    """A function that the followed code defined."""

    node: ast.FunctionDef | ast.Lambda
    frame: Frame
    defaults: dict[str, Any]


class Handle:
    """A source's own stand-in for an object, which is asked for its attributes and items directly."""

    __slots__ = ()


def is_a(value: Any, kind: Any) -> bool:
    """Test a value's real type. A Handle deceives `isinstance` on purpose."""
    return issubclass(type(value), kind)


def is_number(value: Any) -> bool:
    return type(value) is Traced or is_numeric(value)


def is_container(value: Any) -> bool:
    return is_a(value, list | tuple | dict | set | frozenset | deque)


def operand_of(value: Any) -> Operand:
    return value.now if type(value) is Traced else Operand(value)


def formula_of(value: Any) -> Formula:
    operand = operand_of(value)
    return operand.formula or formulas.constant(np.asarray(operand.value))


def within(value: Any, into_unknowns: bool = False) -> Iterator[Any]:
    """The value and all that it holds, short of objects."""
    pending, seen = [value], set()
    while pending:
        one = pending.pop()
        if id(one) in seen:
            continue
        seen.add(id(one))
        yield one
        if is_container(one):
            pending += reversed(list(one.values() if is_a(one, dict) else one))
        elif type(one) is Choice:
            pending += [one.otherwise, one.then]
        elif into_unknowns and is_a(one, Unknown):
            pending.append(one.holds)


def mutables_in(value: Any) -> list[Any]:
    return [
        one
        for one in within(value, into_unknowns=True)
        if (type(one) is Traced and one.is_writable)
        or (one is not value and is_a(one, list | dict | set | deque))
        or (type(one) is Ref and one.slot is None)
    ]


def cause_in(value: Any) -> str | None:
    for one in within(value):
        if cause := one.cause if is_a(one, Unknown) else one.now.cause if type(one) is Traced else None:
            return cause
    return None


def loss_of(value: Any) -> Lost | None:
    """Give the record of the loss of a container whose contents are unknown."""
    if is_a(value, dict):
        found = value.get(LOST)
        return next(one for one in within(found) if type(one) is Lost) if found else None
    if is_a(value, list | set | deque) and len(value) == 1 and type(only := next(iter(value))) is Lost:
        return only
    return None


def may_be_absent(value: Any) -> bool:
    return type(value) is Choice and any(one is ABSENT for one in value.options())
