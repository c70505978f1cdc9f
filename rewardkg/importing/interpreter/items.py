"""Subscripts, lengths and iteration."""

from __future__ import annotations

import contextlib
import enum
import operator
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from rewardkg.importing.arrays.libraries import is_writable, shape_of
from rewardkg.importing.interpreter import arrays, attributes, calls, effects, heap, operators
from rewardkg.importing.interpreter.branches import lose, narrow, split
from rewardkg.importing.interpreter.journal import WHOLE
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import (
    Choice,
    Handle,
    Once,
    Ref,
    Traced,
    Unknown,
    is_a,
    is_container,
    may_be_absent,
)
from rewardkg.importing.slots import ABSENT, item_step

_MOST_ALTERNATIVES = 32  # of a container that the data picks from
_MOST_TURNS = 5000


def or_else(run: Run, value: Any, default: Any) -> Any:
    """Give a default for an item that may be absent."""
    if value is ABSENT or may_be_absent(value):
        return split(run, [value], lambda one: default if one is ABSENT else one)
    return value


def if_present(run: Run, value: Any, work: Callable[[Any], Any]) -> Any:
    if value is ABSENT or may_be_absent(value):
        return split(run, [value], lambda one: one if one is ABSENT else work(one))
    return work(value)


def present(run: Run, value: Any) -> Any:
    """Where it is absent the code raises, so there any value will do."""
    value = narrow(value, run.facts)
    if type(value) is not Choice or not may_be_absent(value):
        return value
    a, b = present(run, value.then), present(run, value.otherwise)
    run.doubts += 1
    return b if a is ABSENT else a if b is ABSENT else operators.select(run, value.test, a, b)


def length(run: Run, value: Any) -> Any:
    def work(one: Any) -> Any:
        if (answer := attributes.call_special(run, one, "__len__")) is not ABSENT:
            return answer
        if type(one) is Traced:
            return (
                run.unknown("", one, example=1) if one.now.cause else calls.on_constants(run, len, (one.now.value,), {})
            )
        if is_a(one, Unknown):
            return one.parts.setdefault(("#length", run.moment.now.formula), run.unknown("", one, example=1))
        if type(one) is Ref:
            found = heap.read(run, one, heap.LENGTH) if one.slot else ABSENT
            return run.unknown(f"it takes the length of a {one.cls.__name__}", example=1) if found is ABSENT else found
        if not is_container(one):
            return calls.on_constants(run, len, (one,), {})
        entries = list(one.values() if is_a(one, dict) else one)
        total = sum(not may_be_absent(entry) for entry in entries)
        for entry in filter(may_be_absent, entries):
            total = operators.binary(run, "add", total, split(run, [entry], lambda it: int(it is not ABSENT)))
        return total

    return split(run, [value], work)


def iterate(run: Run, value: Any, count: int | None = None) -> Any:
    """Give a value's items as a list, of which some may be absent, or else an Unknown.

    `count` is known when it is unpacked.
    """
    value = narrow(value, run.facts)
    if type(value) is Choice:
        parts = split(run, [value], lambda one: _as_tuple(iterate(run, one, count)))
        return list(parts) if type(parts) is tuple else run.unknown("it loops over a list that the data picks", parts)
    if is_a(value, dict):
        return [if_present(run, item, lambda _, key=key: key) for key, item in value.items()]  # type: ignore[misc]
    if is_container(value):
        found = [one for one in (narrow(item, run.facts) for item in value) if one is not ABSENT]
        if type(value) is Once:
            run.write(value, WHOLE, [])
        return found
    if is_a(value, Unknown):
        return value if count is None else [get_item(run, value, place) for place in range(count)]
    if type(value) is Traced:
        now = value.now
        if not now.shape or now.axis == 0 or (now.cause and count is None):
            return run.unknown("it loops over the environments" if now.shape else "it loops over a number", value)
        return [get_item(run, value, place) for place in range(now.shape[0])]
    if type(value) is Ref:
        if (answer := attributes.call_special(run, value, "__iter__")) is not ABSENT and answer is not value:
            return iterate(run, answer, count)
        if count is not None:
            return [get_item(run, value, place) for place in range(count)]
        if value.slot and hasattr(value.cls, "keys") and not value.moves:
            return list(value.real.keys())
        return run.unknown(f"it loops over a {value.cls.__name__}")
    if is_a(value, str | range | enum.EnumMeta | Handle) and len(value) <= _MOST_TURNS:
        return [heap.adopt(run, None, item) for item in value]
    return run.unknown(f"it loops over a long or unusual {type(value).__name__}")


def _as_tuple(found: Any) -> Any:
    return tuple(found) if type(found) is list else found


def listed(run: Run, value: Any, count: int | None = None) -> Any:
    """Give a value's items, as `iterate` does, where each must be there."""
    found = iterate(run, value, count)
    if type(found) is list and any(map(may_be_absent, found)):
        return run.unknown("the length of a list depends on the data", found)
    return found


def get_item(run: Run, container: Any, key: Any) -> Any:
    found = present(run, look_up(run, container, key))
    return run.unknown("it reads an item that is not there") if found is ABSENT else found


def look_up(run: Run, container: Any, key: Any) -> Any:
    return split(run, [container, key], lambda whole, at: _item(run, whole, at))


def _item(run: Run, whole: Any, key: Any) -> Any:
    if type(whole) is Traced:
        return arrays.get_item(run, whole, key)
    if (answer := attributes.call_special(run, whole, "__getitem__", key)) is not ABSENT:
        return answer
    if is_a(whole, Unknown) and whole.number and whole.number.now.shape:
        return arrays.get_item(run, whole.number, key)
    if is_a(whole, list | tuple | deque) and any(map(may_be_absent, whole)):
        whole = listed(run, whole)
    try:
        fixed = operators.concrete(run, key)
        hash(fixed if type(fixed) is not slice else 0)
    except (operators.Varies, TypeError):
        return _picked(run, whole, key)
    if is_a(whole, Unknown):
        return _part_of(run, whole, fixed)
    if type(whole) is Ref:
        return _picked(run, whole, fixed) if type(fixed) is slice else heap.read(run, whole, item_step(fixed))
    if is_a(whole, dict):
        if fixed not in whole and type(whole) is defaultdict and whole.default_factory:
            run.write(whole, fixed, calls.call(run, heap.adopt(run, None, whole.default_factory), [], {}))
        return whole.get(fixed, 0 if type(whole).__name__ == "Counter" else ABSENT)
    try:
        found = whole[fixed]
    except (LookupError, TypeError):
        return ABSENT
    return (
        run.journal.new(found)
        if type(fixed) is slice and is_container(whole)
        else found
        if is_container(whole)
        else heap.adopt(run, None, found)
    )


def _part_of(run: Run, whole: Unknown, key: Any) -> Any:
    if shape_of(table := heap.as_table(whole.example)):
        return arrays.get_item(run, whole.as_number(table), key)
    example = ABSENT
    with contextlib.suppress(Exception):
        example = whole.example[key]
    return whole.parts.setdefault(("#item", repr(key)), run.unknown("", whole, example=example))


def _picked(run: Run, whole: Any, key: Any) -> Any:
    """By a key that depends on the data."""
    run.doubts += 1
    is_position = type(key) is Traced and not key.now.shape and key.now.kind in "iub"
    if type(whole) is Ref:
        return arrays.operate(run, "getitem", operator.getitem, (whole, key))
    if is_a(whole, list | tuple | deque | range) and is_position and whole:
        entries = list(whole)
        if not any(type(one) is Traced and one.is_writable for one in entries) and (
            table := arrays.packed(run, entries)
        ):
            position = arrays.operate(run, "int", int, (key,))
            return _shaped_like(run, entries[0], arrays.get_item(run, Traced(table), position), whole)
        alternatives = [*enumerate(entries), *((place - len(entries), one) for place, one in enumerate(entries))]
    elif is_a(whole, dict) and not is_a(key, Unknown):
        alternatives = list(whole.items())
    else:
        return run.unknown("it picks an item by the data", whole, key)
    if len(alternatives) > _MOST_ALTERNATIVES or getattr(whole, "default_factory", None):
        return run.unknown("it picks one of many items by the data", whole, key)
    result = ABSENT
    for at, entry in reversed(alternatives):
        result = operators.select(run, operators.truth(run, operators.compare(run, "eq", key, at)), entry, result)
    return result


def _shaped_like(run: Run, example: Any, array: Any, whole: Any) -> Any:
    """A row of a list of lists is a list."""
    if not is_container(example) or type(array) is not Traced:
        return array
    parts = [_shaped_like(run, one, arrays.get_item(run, array, place), whole) for place, one in enumerate(example)]
    row = heap.with_items(example, parts)
    run.answers["table of", id(row)] = whole, row
    return row


def before_change(run: Run, container: Any) -> None:
    """A row that the data picked is a copy, so a change to it leaves its table unknown."""
    if found := run.answers.get(("table of", id(container))):
        effects.spoil(run, found[0], run.because("it changes a row that the data picks"))


def set_item(run: Run, container: Any, key: Any, value: Any) -> None:
    """ABSENT deletes it."""
    split(run, [container, key], lambda whole, at: _set_item(run, whole, at, value))


def _set_item(run: Run, whole: Any, key: Any, value: Any) -> None:
    if is_a(whole, Unknown) and is_writable(whole.example):
        effects.spoil(run, whole, whole.cause)
        whole = whole.as_number(whole.example)  # so that what is read from it later is another value
    if type(whole) is Traced:
        return split(run, [value], lambda new: arrays.overwrite(run, whole, arrays.with_item(run, whole, key, new)))  # type: ignore[no-any-return]
    special = ("__delitem__", key) if value is ABSENT else ("__setitem__", key, value)
    if attributes.call_special(run, whole, *special) is not ABSENT:
        return None
    cause = run.because("it assigns to an item that is not known beforehand")
    if not is_a(whole, list | dict | deque):
        if type(whole) is Ref and whole.slot:
            run.known.irregular.setdefault(whole.slot, cause)
        if is_a(whole, Handle):
            whole.changed = True
        effects.spoil(run, whole, cause)
        effects.advance(run)
        return None
    before_change(run, whole)
    try:
        fixed = operators.concrete(run, key)
        if is_a(whole, dict):
            run.note_name(value, fixed)
            return run.write(whole, fixed, value)
        changed, new = listed(run, whole), listed(run, value) if type(fixed) is slice else value
        if value is ABSENT:
            del changed[fixed]
        else:
            changed[fixed] = new
        return run.write(whole, WHOLE, changed)
    except (operators.Varies, TypeError, LookupError, ValueError):
        return lose(run, whole, cause)
