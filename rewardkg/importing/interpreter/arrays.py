"""Arrays that the followed code holds: operations on them, their views, and writes into them."""

from __future__ import annotations

import functools
import operator
import sys
from collections import deque
from typing import Any

import numpy as np

from rewardkg.importing import formulas
from rewardkg.importing.arrays import movement
from rewardkg.importing.arrays.batch_axis import MIXES, Operand
from rewardkg.importing.arrays.libraries import (
    as_numpy,
    copied,
    is_array,
    is_tensor,
    like,
    shares_memory,
)
from rewardkg.importing.arrays.operations import ELEMENTWISE, HANDLERS, Handler
from rewardkg.importing.interpreter import heap
from rewardkg.importing.interpreter.branches import narrow
from rewardkg.importing.interpreter.examples import JOINS, derive, mapped, operands_in
from rewardkg.importing.interpreter.journal import WHOLE
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import Ref, Traced, Unknown, View, is_a

_OF_SEVERAL = frozenset(
    [
        "matmul",
        "bmm",
        "mm",
        "mv",
        "dot",
        "inner",
        "cross",
        "linalg_cross",
        "einsum",
        "full_like",
        "fill",
        "append",
        "nan_to_num",
        "expand_as",
        "view_as",
    ]
)


class _NoNumbers(Exception):
    pass


def _snapshot(run: Run, value: Any) -> Any:
    """With an Operand for each stand-in."""
    value = narrow(value, run.facts)
    if type(value) is Traced:
        return value.now
    if is_a(value, list | tuple | deque) and not heap.is_constant(value):
        return (tuple if is_a(value, tuple) else list)(_snapshot(run, item) for item in value)
    if type(value) is slice:
        return slice(*_snapshot(run, (value.start, value.stop, value.step)))
    if is_a(value, Unknown) and (table := heap.as_table(value.example)) is not None:
        return value.as_number(table).now
    if is_a(value, Unknown) and value.number:
        return value.number.now
    if type(value) is Ref and value.slot and hasattr(value.real, "__len__") and not is_a(value.real, dict):
        table = _as_array(value.real)  # of a compiled vector, or a very long list
        whole = run.source.supply(run, value.slot, table)
        return Operand(table) if whole is NotImplemented else _snapshot(run, whole)
    if not heap.is_constant(value):
        raise _NoNumbers
    return value


def _as_array(sequence: Any) -> Any:
    try:
        if is_array(array := np.array(sequence)):
            return array
    except (TypeError, ValueError):
        pass
    raise _NoNumbers


def _packed(run: Run, value: Any) -> Any:
    """A list of numbers or arrays as one Operand."""
    if type(value) not in (list, tuple) or not (inner := operands_in(value)):
        return value
    items = [_packed(run, item) for item in value]

    def stack(real: Any) -> Any:
        if any(is_tensor(one.value) for one in inner):
            return sys.modules["torch"].stack([sys.modules["torch"].as_tensor(one) for one in real])
        return np.array(real)

    if type(result := derive(run, "stack", stack, (items,), {})) is not Operand:
        raise _NoNumbers
    return result


def as_operand(value: Any) -> Any:
    """An unknown value with no example is taken for one number."""
    return value.as_number() if is_a(value, Unknown) and heap.as_table(value.example) is None else value


def packed(run: Run, value: Any) -> Operand | None:
    """A number, an array or a regular list of them, as one Operand."""
    try:
        found = _packed(run, _snapshot(run, value))
    except _NoNumbers:
        return None
    return found if type(found) is Operand else None if (table := heap.as_table(found)) is None else Operand(table)


def _as_option(run: Run, value: Any) -> Any:
    """An axis, a size or an index. A parameter that is used so is fixed at its value."""

    def fixed(operand: Operand) -> Any:
        if operand.varies:
            return operand
        run.pin(operand.formula)
        return copied(operand.value)

    return mapped(fixed, value)


def _prepared(run: Run, name: str, args: Any, options: dict[str, Any], is_all_data: bool) -> tuple[Any, Any]:
    is_all_data |= name in ELEMENTWISE or name in _OF_SEVERAL or name == "broadcast_tensors"
    given = []
    for place, arg in enumerate(args):
        arg = _snapshot(run, arg)
        is_other_array = name in ("min", "max") and type(arg) is Operand and is_tensor(arg.value)
        if name in JOINS and type(arg) in (list, tuple) and (place == 0 or is_all_data):
            given.append([_packed(run, item) for item in arg])
        elif place == 0 or is_all_data or is_other_array or (name, place) == ("setitem", 2):
            given.append(_packed(run, arg))
        else:
            given.append(_as_option(run, arg))
    named = {key: _snapshot(run, one) for key, one in options.items()}
    return tuple(given), {key: _packed(run, one) if is_all_data else _as_option(run, one) for key, one in named.items()}


def operate(run: Run, name: str, function: Any, args: Any, options: Any = None, handler: Handler | None = None) -> Any:
    """Follow one operation on arrays. `name` says what the function means, and `function` computes examples."""
    options = dict(options or {})
    target = options.pop("out", None)
    target = target[0] if type(target) is tuple else target
    if name.endswith("_") and args and type(args[0]) is Traced:
        target, function = args[0], functools.partial(_on_a_copy, function)
        name = name if name == "normal_" else name[:-1]
    if name in ELEMENTWISE or name in ("float", "int", "bool"):
        args = list(map(as_operand, args))
    run.work += 1
    touched: list[Any] = []
    try:
        given, named = _prepared(run, name, args, options, handler is not None)
        result = derive(run, name, function, given, named, handler, touched)
    except _NoNumbers:
        result = run.unknown(f"`{name}` is given something that is no array", args, options)
        touched = [] if name in HANDLERS else [(one.now, None) for one in args[:1] if type(one) is Traced]
    result = _wrapped(result)
    for operand, alias in touched:
        for arg in (one for one in (*args, *options.values()) if type(one) is Traced and one.now is operand):
            _note_touched(run, name, arg, alias, result)
    if target is not None:
        return _stored_in(run, target, result)
    if args and type(args[0]) is Traced and name in HANDLERS and not handler and not is_a(result, Unknown):
        return _linked(run, name, function, args[0], given, named, result)
    return result


def _note_touched(run: Run, name: str, arg: Traced, alias: Any, result: Any) -> None:
    if alias is None:
        overwrite(run, arg, run.unknown_operand(arg.now.value, run.because(f"`{name}` changes an array in place")))
    for one in result if type(result) in (list, tuple) else [result]:
        if alias is not None and type(one) is Traced:
            one.aliases.append(arg.root)
            arg.root.aliases.append(one)


def _stored_in(run: Run, target: Any, result: Any) -> Any:
    if type(target) is not Traced:
        return result
    if type(result) is not Traced or result.now.shape != target.now.shape:
        result = run.unknown(
            "it changes an array in place in a way that is not followed", result, example=target.now.value
        )
    elif result.now.kind != target.now.kind:
        result = operate(run, "astype", lambda x: like(target.now.value, as_numpy(x)), (result,))
    overwrite(run, target, result.now)
    return target


def _on_a_copy(function: Any, first: Any, *args: Any, **options: Any) -> Any:
    return function(copied(first), *args, **options)


def _wrapped(result: Any) -> Any:
    if type(result) is Operand:
        is_plain = result.formula is None and isinstance(result.value, int | float | np.generic)
        return result.value if is_plain else Traced(result)
    return heap.with_items(result, list(map(_wrapped, result))) if is_a(result, list | tuple) else result


def _linked(run: Run, name: str, function: Any, base: Traced, given: Any, named: Any, result: Any) -> Any:
    """A result that shares the memory of the first argument is a view of it."""
    if type(result) is Traced and result.now.value is base.now.value and base.is_writable:
        return base
    is_several = is_a(result, list | tuple)

    def take(number: int, example: Any, now: Operand) -> Operand:
        again = derive(run, name, function, (now, *given[1:]), named)
        again = again[number] if is_several and is_a(again, list | tuple) else again
        return again if type(again) is Operand else run.unknown_operand(example, now.cause or again.cause)

    for number, view in enumerate(result if is_several else [result]):
        if type(view) is Traced and shares_memory(view.now.value, base.now.value):
            is_whole = name in ("detach", "contiguous")
            key = _wrapped(given[1]) if name == "getitem" else ... if is_whole else NotImplemented
            view.look_through(View(base, functools.partial(take, number, view.now.value), key))
    return result


def get_item(run: Run, array: Traced, key: Any) -> Any:
    return operate(run, "getitem", operator.getitem, (array, key))


def with_item(run: Run, array: Traced, key: Any, new: Any) -> Operand:
    """What the array would be after `array[key] = new`."""
    masked = new.now.masked if type(new) is Traced else None
    if masked and type(key) is Traced and masked[1].formula is key.now.formula and masked[0].shape == array.now.shape:
        whole = operate(
            run, "where", lambda *_: array.now.value, (key, Traced(masked[0]), array), {}, movement.where_masked
        )
    else:
        new = as_operand(new)
        whole = operate(run, "setitem", movement.with_item, (array, key, new))
    return whole.now if type(whole) is Traced else run.unknown_operand(array.now.value, whole.cause)


def overwrite(run: Run, array: Traced, new: Operand) -> None:
    """A change shows in what this is a view of, and makes unknown each array that may be the same one."""
    if array.view is not None:
        base, _, key = array.view
        if base is run.moment:
            return run.source.note_write(run, array)
        if key is NotImplemented:
            cause = new.cause or run.because("it changes an array through a reshaped view of it")
            return overwrite(run, base, run.unknown_operand(base.now.value, cause))
        return overwrite(run, base, with_item(run, base, key, Traced(new)))
    run.write(array, WHOLE, new)
    others = list(array.aliases)
    for other in others:
        others += [one for one in other.aliases if one is not array and one not in others]
        cause = run.because("it changes an array that may be another one too")
        run.write(other, WHOLE, run.unknown_operand(other.now.value, cause))
    return None


def truth_of(run: Run, operand: Operand) -> formulas.Formula | bool:
    if not operand.varies:
        run.pin(operand.formula)
        return bool(as_numpy(operand.value).all()) and 0 not in operand.shape
    assert operand.formula is not None
    if operand.axis is not None or np.prod(operand.shape) != 1 or (run.batch.size and operand.cause):
        why = f", and before that {operand.cause}" if operand.cause and not operand.cause.startswith(MIXES) else ""
        return formulas.unknown(run.because("it branches on the data") + why)
    formula = formulas.selected(operand.formula, 0)
    return formula if operand.kind == "b" else formulas.elementwise("!=", formula, formulas.constant(0))
