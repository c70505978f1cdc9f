"""The functions of Python and its standard library that take values which depend on the data."""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import math
import operator
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from rewardkg.importing.arrays.libraries import copied
from rewardkg.importing.arrays.operations import HANDLERS
from rewardkg.importing.interpreter import arrays, attributes, calls, containers, heap, items, operators
from rewardkg.importing.interpreter.branches import branch, lose, split
from rewardkg.importing.interpreter.journal import WHOLE
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.source_code import is_followed
from rewardkg.importing.interpreter.values import (
    Bound,
    Closure,
    Intrinsic,
    Method,
    Once,
    Ref,
    Super,
    Traced,
    Unknown,
    is_a,
    is_container,
    is_number,
    may_be_absent,
    operand_of,
)
from rewardkg.importing.slots import ABSENT

# Each takes the run first. One that raises Varies, or a TypeError, gives an unknown value.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def _stands_for(*functions: Any) -> Callable[[Any], Any]:
    def register(work: Any) -> Any:
        FUNCTIONS.update(dict.fromkeys(functions, work))
        return work

    return register


def _items(run: Run, value: Any, may_have_gaps: bool = False) -> list[Any]:
    found = (items.iterate if may_have_gaps else items.listed)(run, value)
    if is_a(found, Unknown):
        raise operators.Varies(found)
    return found  # type: ignore[no-any-return]


def _iterator(run: Run, values: Any) -> Any:
    return run.journal.new(Once(values))


def _on_numbers(name: str, function: Any) -> Callable[..., Any]:
    def work(run: Run, *args: Any) -> Any:
        if all(map(heap.is_constant, args)):
            return calls.on_constants(run, function, args, {})
        if (answer := attributes.call_special(run, args[0], f"__{name}__", *args[1:])) is not ABSENT:
            return answer
        numbers = list(map(arrays.as_operand, args))
        return arrays.operate(run, name, function, numbers)

    return work


for _function in (float, int, abs, pow, round):
    FUNCTIONS[_function] = _on_numbers(_function.__name__, _function)
for _name in (name for name in dir(math) if name in HANDLERS and name not in ("prod", "isclose", "remainder")):
    FUNCTIONS[getattr(math, _name)] = _on_numbers(_name, getattr(math, _name))
for _name in ("add", "sub", "mul", "truediv"):
    FUNCTIONS[getattr(operator, _name)] = lambda run, a, b, name=_name: operators.binary(run, name, a, b)
FUNCTIONS |= {
    len: lambda run, value: items.length(run, value),
    bool: lambda run, value=False: operators.as_value(operators.truth(run, value)),
    any: lambda run, values: _of_an_array(run, "any", values) or operators.some(run, _items(run, values, True)),
    all: lambda run, values: _of_an_array(run, "all", values) or operators.every(run, _items(run, values, True)),
    divmod: lambda run, a, b: (operators.binary(run, "floordiv", a, b), operators.binary(run, "mod", a, b)),
    slice: lambda run, *ends: slice(*ends),
    list: lambda run, values=(): run.journal.new(_items(run, values, True)),
    tuple: lambda run, values=(): tuple(_items(run, values)),
    iter: lambda run, values: _iterator(run, _items(run, values, True)),
    reversed: lambda run, values: _iterator(run, _items(run, values, True)[::-1]),
    zip: lambda run, *lists, strict=False: _iterator(run, zip(*(_items(run, one) for one in lists), strict=False)),
    enumerate: lambda run, values, start=0: _iterator(
        run, enumerate(_items(run, values), operators.concrete(run, start))
    ),
    setattr: lambda run, owner, name, value: attributes.set_attribute(run, owner, operators.concrete(run, name), value),
    super: lambda run, after, owner: Super(after, owner),
    typing.cast: lambda run, kind, value: value,
    object.__init__: lambda run, owner: None,
    object.__setattr__: lambda run, owner, name, value: attributes.store(run, owner, name, value),
    collections.deque: lambda run, values=(), maxlen=None: run.journal.new(
        collections.deque(_items(run, values), operators.concrete(run, maxlen))
    ),
    collections.defaultdict: lambda run, factory: run.journal.new(
        collections.defaultdict(operators.concrete(run, factory))
    ),
    functools.partial: lambda run, function, *first, **fixed: Intrinsic(
        lambda *args, **options: calls.call(run, function, [*first, *args], fixed | options)
    ),
}


def _of_an_array(run: Run, name: str, value: Any) -> Any:
    """A built-in that goes over a vector is the array's own reduction."""
    is_vector = type(value) is Traced and len(value.now.shape) == 1 and value.now.varies
    return arrays.operate(run, name, lambda x: getattr(x, name)(), (value,)) if is_vector else None


@_stands_for(dict, collections.OrderedDict)
def _dictionary(run: Run, *args: Any, **options: Any) -> Any:
    result = run.journal.new({})
    for key, value in [*(entry for one in args for entry in containers.entries_of(run, one)), *options.items()]:
        items.set_item(run, result, key, value)
    return result


@_stands_for(sum, math.fsum)
def _sum(run: Run, values: Any, start: Any = 0) -> Any:
    for one in [total] if (total := _of_an_array(run, "sum", values)) else _items(run, values, True):
        start = operators.binary(run, "add", start, items.or_else(run, one, 0))
    return start


@_stands_for(math.prod)
def _product(run: Run, values: Any, start: Any = 1) -> Any:
    return functools.reduce(functools.partial(operators.binary, run, "mul"), _items(run, values), start)


@_stands_for(functools.reduce)
def _reduce(run: Run, function: Any, values: Any, *start: Any) -> Any:
    return functools.reduce(lambda a, b: calls.call(run, function, [a, b], {}), _items(run, values), *start)


def _extreme(name: str, run: Run, *args: Any, key: Any = None, default: Any = ABSENT) -> Any:
    if len(args) == 1 and key is None and (found := _of_an_array(run, name, args[0])):
        return found
    values = _items(run, args[0]) if len(args) == 1 else list(args)
    if not values:
        return run.unknown(f"it takes the {name} of nothing") if default is ABSENT else default

    def better(a: Any, b: Any) -> Any:
        if all(map(heap.is_constant, (a, b))):
            return calls.on_constants(run, {"min": min, "max": max}[name], (a, b), {})
        if any(is_container(one) or (is_number(one) and np.prod(operand_of(one).shape) != 1) for one in (a, b)):
            return run.unknown(f"it takes the built-in {name} of arrays", a, b)

        def example(x: Any, y: Any) -> Any:  # of the wider type, since either may win
            return max(x, y, key=lambda one: "buif".index(operand_of(one).kind))

        return arrays.operate(run, f"{name}imum", example, (a, b))

    if key is None:
        return functools.reduce(lambda a, b: split(run, [a, b], better), values)
    best, score = values[0], calls.call(run, key, [values[0]], {})
    for one in values[1:]:
        own = calls.call(run, key, [one], {})
        wins = operators.truth(run, operators.compare(run, "lt" if name == "min" else "gt", own, score))
        best, score = operators.select(run, wins, one, best), split(run, [score, own], better)
    return best


FUNCTIONS |= {min: functools.partial(_extreme, "min"), max: functools.partial(_extreme, "max")}


@_stands_for(math.hypot)
def _hypotenuse(run: Run, *sides: Any) -> Any:
    if all(map(heap.is_constant, sides)):
        return calls.on_constants(run, math.hypot, sides, {})
    return arrays.operate(run, "norm", lambda x: math.hypot(*x), (list(sides),))


@_stands_for(math.dist)
def _distance(run: Run, a: Any, b: Any) -> Any:
    return arrays.operate(
        run, "norm", lambda x: math.hypot(*x), (arrays.operate(run, "subtract", np.subtract, (a, b)),)
    )


@_stands_for(map)
def _map(run: Run, function: Any, *lists: Any) -> Any:
    rows = zip(*(_items(run, one) for one in lists), strict=False)
    return _iterator(run, [calls.call(run, function, list(row), {}) for row in rows])


@_stands_for(filter)
def _filter(run: Run, function: Any, values: Any) -> Any:
    def kept(one: Any) -> Any:
        test = operators.truth(run, one if function is None else calls.call(run, function, [one], {}))
        return branch(run, test, lambda: one, lambda: ABSENT)

    found = [items.if_present(run, one, kept) for one in _items(run, values, True)]
    return _iterator(run, [one for one in found if one is not ABSENT])


@_stands_for(next)
def _next(run: Run, iterator: Any, default: Any = ABSENT) -> Any:
    if type(iterator) is not Once:
        if type(iterator) is Ref and iterator.slot:
            run.known.irregular.setdefault(iterator.slot, run.because("it draws from an iterator"))
        raise operators.Varies
    result = default
    for one in reversed(iterator):
        result = items.or_else(run, one, result)
    has_gaps = any(map(may_be_absent, iterator))
    lose(run, iterator, run.because("it draws from an iterator")) if has_gaps else run.write(
        iterator, WHOLE, iterator[1:]
    )
    return items.get_item(run, [result], 0)


@_stands_for(isinstance)
def _is_instance(run: Run, value: Any, kinds: Any) -> Any:
    if is_a(value, Unknown) or (type(value) is Ref and value.moves):
        return run.unknown("it asks for the type of an object that changes", value, example=True)
    kinds = kinds.real if type(kinds) is Ref else kinds  # as `int | float` is
    if type(value) is Ref and value.slot:
        return isinstance(value.real, kinds)
    if type(value) is Traced:
        return isinstance(value.now.value, kinds)
    return issubclass(attributes.class_of(value), kinds)


@_stands_for(type)
def _type(run: Run, value: Any) -> Any:
    return run.unknown("", value) if is_a(value, Unknown) else attributes.class_of(value)


@_stands_for(callable)
def _is_callable(run: Run, value: Any) -> Any:
    if is_a(value, Unknown):
        raise operators.Varies
    return is_a(value, Bound | Closure | Intrinsic | Method) or any(
        "__call__" in vars(one) for one in attributes.class_of(value).__mro__
    )


@_stands_for(getattr)
def _get(run: Run, owner: Any, name: Any, default: Any = ABSENT) -> Any:
    if default is ABSENT:
        return attributes.get_attribute(run, owner, operators.concrete(run, name))
    return items.or_else(run, attributes.look_up(run, owner, operators.concrete(run, name)), default)


@_stands_for(hasattr)
def _has(run: Run, owner: Any, name: Any) -> Any:
    if is_a(owner, Unknown):
        raise operators.Varies
    return split(run, [attributes.look_up(run, owner, operators.concrete(run, name))], lambda one: one is not ABSENT)


@_stands_for(copy.copy)
def _copy(run: Run, value: Any, change: Callable[[Any], Any] = lambda one: one) -> Any:
    if type(value) is Traced:
        return arrays.operate(run, "copy", copied, (value,))
    if is_a(value, dict):
        return run.journal.new({key: change(item) for key, item in value.items()})
    if is_container(value):
        return run.journal.new(heap.with_items(value, list(map(change, value))))
    if type(value) is not Ref:
        return value
    is_plain = is_followed(value.cls) and not hasattr(value.cls, "__deepcopy__") and not hasattr(value.cls, "__copy__")
    names = [*getattr(value.real, "__dict__", ()), *getattr(value.cls, "__slots__", ()), *heap.shadow_of(run, value)]
    if not is_plain or len(names) > 50 or run.depth > 20:
        raise operators.Varies
    twin = Ref(None, value.cls, None)
    run.depth += 1
    try:
        run.journal.new(heap.shadow_of(run, twin)).update({name: change(heap.read(run, value, name)) for name in names})
    finally:
        run.depth -= 1
    return twin


@_stands_for(copy.deepcopy)
def _deep_copy(run: Run, value: Any) -> Any:
    return split(run, [value], lambda one: _copy(run, one, functools.partial(_deep_copy, run)))


@_stands_for(dataclasses.replace)
def _replace(run: Run, value: Any, **changes: Any) -> Any:
    if type(twin := _copy(run, value)) is not Ref or hasattr(twin.cls, "__post_init__"):
        raise operators.Varies
    heap.shadow_of(run, twin).update(changes)
    return twin
