"""Python's operators, on any values."""

from __future__ import annotations

import functools
import operator
from collections import deque
from typing import Any

import numpy as np

from rewardkg.importing import formulas, logic
from rewardkg.importing.arrays.batch_axis import Operand
from rewardkg.importing.arrays.libraries import copied, is_array
from rewardkg.importing.interpreter import arrays, attributes, calls, containers, effects, heap, items
from rewardkg.importing.interpreter.branches import Test, merged, narrow, split
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import (
    Choice,
    Handle,
    Ref,
    Traced,
    Unknown,
    is_a,
    is_container,
    is_number,
    may_be_absent,
    operand_of,
    within,
)
from rewardkg.importing.slots import ABSENT


class Varies(Exception):
    """A value that had to be a constant is not."""


def concrete(run: Run, value: Any) -> Any:
    """The real value, if it does not depend on the data. The parameters in it can no longer be edited."""
    formulas_in: list[Any] = []

    def real(one: Any) -> Any:
        one = narrow(one, run.facts)
        if type(one) is Traced and not one.now.varies:
            formulas_in.append(one.now.formula)
            return copied(one.now.value)
        if is_a(one, dict):
            return {key: real(item) for key, item in one.items()}
        if type(one) is slice:
            return slice(real(one.start), real(one.stop), real(one.step))
        if heap.is_constant(one) and one is not ABSENT and not is_a(one, Handle):
            return one
        if is_container(one):
            return heap.with_items(one, list(map(real, one)))
        raise Varies

    result = real(value)
    for formula in formulas_in:
        run.pin(formula)
    return result


def as_value(test: Test) -> Any:
    if isinstance(test, bool) or test in (logic.TRUE, logic.FALSE):
        return test is True or test is logic.TRUE
    return Traced(Operand(True, test))


def as_formula(test: Test) -> formulas.Formula:
    return formulas.constant(test) if isinstance(test, bool) else test


def truth(run: Run, value: Any) -> Test:
    value = narrow(value, run.facts)
    if type(value) is Choice:
        return truth(run, split(run, [value], lambda one: as_value(truth(run, one))))
    if type(value) is Traced:
        return arrays.truth_of(run, value.now)
    if is_a(value, Unknown):
        if isinstance(value.example, bool | np.bool_):
            value.as_number(value.example)
        if value.number and not run.batch.size:
            return truth(run, value.number)
        return value.parts.setdefault("#truth", formulas.unknown(value.cause))  # type: ignore[no-any-return]
    if type(value) is Ref:
        for name in ("__bool__", "__len__"):
            if (answer := attributes.call_special(run, value, name)) is not ABSENT:
                return truth(run, answer)
            if hasattr(value.cls, name):
                return truth(run, run.unknown(f"it asks whether a {value.cls.__name__} is empty"))
        return True
    if is_container(value):
        return truth(run, items.length(run, value))
    return bool(value)


def negation(run: Run, value: Any) -> Any:
    test = truth(run, value)
    return not test if isinstance(test, bool) else as_value(logic.negated(test))


def unary(run: Run, name: str, operand: Any) -> Any:
    def work(value: Any) -> Any:
        if (answer := attributes.call_special(run, value, f"__{name}__")) is not ABSENT:
            return answer
        return arrays.operate(run, name, getattr(operator, name), (arrays.as_operand(value),))

    return split(run, [operand], work)


def binary(run: Run, name: str, left: Any, right: Any, in_place: bool = False) -> Any:
    """Follow a binary operator. `name` is as in the `operator` module, such as `add`."""
    return split(run, [left, right], functools.partial(_binary, run, name, in_place))


def _binary(run: Run, name: str, in_place: bool, a: Any, b: Any) -> Any:
    function = getattr(operator, f"__{name}__")
    if type(a) in (int, float, bool, str) and type(b) in (int, float, bool, str):
        return calls.on_constants(run, function, (a, b), {})
    specials = [(a, f"__i{name}__", b)] * in_place + [(a, f"__{name}__", b), (b, f"__r{name}__", a)]
    for owner, special, other in specials:
        if (answer := attributes.call_special(run, owner, special, other)) not in (ABSENT, NotImplemented):
            return answer
    has_array = any(is_number(one) and is_array(operand_of(one).value) for one in (a, b))
    if in_place and is_a(a, list | deque | set | dict) and name in ("add", "or"):
        containers.call_method(run, a, "update" if name == "or" else "extend", [b], {})
        return a
    if any(is_container(one) or is_a(one, str) for one in (a, b)) and (not has_array or is_a(a, str)):
        return _of_containers(run, name, function, a, b, in_place)
    if in_place and is_a(a, Unknown):
        effects.spoil(run, a, a.cause)
    if in_place and type(a) is Traced and a.is_writable:
        return arrays.operate(run, f"{name}_", getattr(operator, f"__i{name}__"), (a, arrays.as_operand(b)))
    return arrays.operate(run, name, function, (arrays.as_operand(a), arrays.as_operand(b)))


def _of_containers(run: Run, name: str, function: Any, a: Any, b: Any, in_place: bool) -> Any:
    try:
        if name == "mul":
            sequence, count = (a, b) if is_container(a) or is_a(a, str) else (b, a)
            result = sequence * concrete(run, count)
        elif is_container(a) and is_container(b) and name in ("add", "or") and not is_a(a, set):
            result = function(a, b)
        else:
            result = function(concrete(run, a), concrete(run, b))
    except (Varies, TypeError, ValueError):
        result = run.unknown("it builds a list or a text from the data", a, b)
    if in_place and is_a(a, list | deque | set | dict):
        effects.spoil(run, a, run.because("it changes a container in place"))
    return run.journal.new(result)


def compare(run: Run, name: str, left: Any, right: Any) -> Any:
    return split(run, [left, right], functools.partial(_compare, run, name))


def _compare(run: Run, name: str, a: Any, b: Any) -> Any:
    function = getattr(operator, name)
    if heap.is_constant(a) and heap.is_constant(b):
        return calls.on_constants(run, function, (a, b), {}) if not is_a(a, Handle) else function(a, b)
    if (answer := attributes.call_special(run, a, f"__{name}__", b)) not in (ABSENT, NotImplemented):
        return answer
    has_array = any(is_number(one) and operand_of(one).shape for one in (a, b))
    may_be_numbers = all(is_number(one) or is_a(one, Unknown) for one in (a, b))
    if has_array or (may_be_numbers and (is_number(a) or is_number(b) or name not in ("eq", "ne"))):
        return arrays.operate(run, name, function, (arrays.as_operand(a), arrays.as_operand(b)))
    if name == "ne":
        return negation(run, _compare(run, "eq", a, b))
    if name != "eq" or is_a(a, Unknown) or is_a(b, Unknown):
        try:
            return calls.on_constants(run, function, concrete(run, (a, b)), {})
        except Varies:
            return run.unknown("it compares objects that depend on the data", a, b, example=True)
    if is_container(a) and is_container(b):
        return _equal_items(run, a, b)
    if any(type(one) is Ref and any("__eq__" in vars(base) for base in one.cls.__mro__[:-1]) for one in (a, b)):
        return run.unknown("it compares compiled objects", example=True)
    return identical(run, a, b)


def _equal_items(run: Run, a: Any, b: Any) -> Any:
    if is_a(a, list | tuple) and is_a(b, list | tuple) and not any(map(may_be_absent, (*a, *b))):
        if is_a(a, tuple) != is_a(b, tuple) or len(a) != len(b):
            return False
        return every(run, [compare(run, "eq", one, other) for one, other in zip(a, b, strict=True)])
    try:
        return bool(concrete(run, a) == concrete(run, b))
    except (Varies, ValueError):
        return run.unknown("it compares containers that depend on the data", a, b, example=True)


def identical(run: Run, left: Any, right: Any) -> Any:
    def work(a: Any, b: Any) -> Any:
        if a is b:
            return True
        unknown, other = (a, b) if is_a(a, Unknown) else (b, a)
        if is_a(unknown, Unknown):
            return unknown.parts.setdefault(("#is", id(other)), run.unknown("", unknown, example=True))
        if type(a) is Ref and type(b) is Ref and (a.moves or b.moves):
            return run.unknown("it asks which object it holds, and that changes", example=True)
        traced, other = (a, b) if type(a) is Traced else (b, a)
        if type(traced) is Traced and type(other) is bool and type(traced.now.value) is bool:
            return traced if other else negation(run, traced)
        if type(traced) is Traced and is_number(other) and (traced.aliases or not traced.is_writable):
            return run.unknown("it asks whether two numbers are one object", example=True)
        return False

    return split(run, [left, right], work)


def contains(run: Run, container: Any, item: Any) -> Any:
    def work(whole: Any, one: Any) -> Any:
        if (answer := attributes.call_special(run, whole, "__contains__", one)) is not ABSENT:
            return as_value(truth(run, answer))
        if is_a(whole, dict):
            if heap.is_constant(one):
                return (
                    negation(run, identical(run, whole.get(one, ABSENT), ABSENT))
                    if may_be_absent(whole.get(one))
                    else one in whole
                )
            whole = items.iterate(run, whole)
        if is_a(whole, str | Handle) or (type(whole) is Ref and hasattr(whole.cls, "keys")):
            try:
                return concrete(run, one) in (whole.real if type(whole) is Ref else whole)
            except (Varies, TypeError):
                return run.unknown("it searches by the data", one, example=True)
        if type(whole) is Traced:
            return arrays.operate(run, "any", lambda x: x.any(), (compare(run, "eq", whole, one),))
        if is_a(found := items.iterate(run, whole), Unknown):
            return run.unknown("", found, example=True)
        return some(run, [items.if_present(run, other, lambda it: compare(run, "eq", one, it)) for other in found])

    return split(run, [container, item], work)


def some(run: Run, values: list[Any]) -> Any:
    tests = [truth(run, items.or_else(run, one, False)) for one in values]
    return as_value(functools.reduce(logic.either, map(as_formula, tests), logic.FALSE))


def every(run: Run, values: list[Any]) -> Any:
    tests = [truth(run, items.or_else(run, one, True)) for one in values]
    return as_value(functools.reduce(logic.both, map(as_formula, tests), logic.TRUE))


def select(run: Run, test: Test, a: Any, b: Any) -> Any:
    if isinstance(test, bool):
        return a if test else b
    return merged(run, test, a, b)


def depends_on_data(value: Any) -> bool:
    return any(is_a(one, Unknown | Choice | Ref) or (type(one) is Traced and one.now.varies) for one in within(value))
