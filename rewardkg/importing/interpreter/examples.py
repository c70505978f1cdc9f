"""One operation: call the library on examples, and give the result its formula, or else an unknown one."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from rewardkg.importing.arrays.batch_axis import Meaning, Operand
from rewardkg.importing.arrays.libraries import (
    as_numpy,
    copied,
    is_numeric,
    is_writable,
    like,
    shares_memory,
)
from rewardkg.importing.arrays.operations import CONVERSIONS, ELEMENTWISE, HANDLERS, Handler, Step
from rewardkg.importing.formulas import Untraceable
from rewardkg.importing.interpreter import heap
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import Unknown, is_a

_OPTION_NAMES = {"axis": "dim", "keepdims": "keepdim", "ord": "p", "a_min": "min", "a_max": "max", "correction": "ddof"}
JOINS = frozenset(["stack", "cat", "concat", "concatenate", "hstack", "vstack", "column_stack", "einsum"])
_RANDOM = ("rand", "normal_", "uniform", "bernoulli", "multinomial", "dropout", "poisson", "exponential", "gumbel")
_WRAPS = frozenset(
    [
        "add",
        "sub",
        "subtract",
        "mul",
        "multiply",
        "neg",
        "negative",
        "pow",
        "power",
        "square",
        "abs",
        "absolute",
        "matmul",
        "dot",
    ]
)
_CASTS = frozenset(
    [
        "sum",
        "mean",
        "prod",
        "full_like",
        "fill",
        "masked_fill",
        "stack",
        "concatenate",
        "add",
        "sub",
        "subtract",
        "mul",
        "multiply",
    ]
)
_CONVERSIONS = frozenset(CONVERSIONS.split())


def mapped(change: Callable[[Operand], Any], value: Any) -> Any:
    if type(value) is Operand:
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(change, item) for item in value)
    if type(value) is slice:
        return slice(*mapped(change, (value.start, value.stop, value.step)))
    return {key: mapped(change, item) for key, item in value.items()} if type(value) is dict else value


def operands_in(value: Any) -> list[Operand]:
    found: list[Operand] = []
    mapped(found.append, value)
    return found


def _real(value: Any) -> Any:
    return mapped(lambda operand: operand.value, value)


def derive(
    run: Run, name: str, function: Any, args: Any, options: Any, handler: Handler | None = None, touched: Any = None
) -> Any:
    """Work out the result of an operation on Operands.

    `touched` gains each that was changed in place, or that the result may be a view of.
    """
    operands = operands_in((args, options))
    varies = any(one.varies for one in operands)
    cause = next((one.cause for one in operands if one.cause), None)
    run.doubts += varies
    handler = handler or HANDLERS.get(name)
    named = {_OPTION_NAMES.get(key, key): one for key, one in options.items() if one is not None and key != "dtype"}
    if handler is None or not _takes(handler, len(args), tuple(named)):
        problem = "has no counterpart in a spec" if handler is None else "is given options that a spec has no form for"
        return _unhandled(run, name, function, args, options, cause or run.because(f"`{name}` {problem}"), touched)
    try:
        result = _example(name, function, args, options)
    except Exception as fault:  # the library may refuse the example in any way
        return Unknown(cause or run.because(f"`{name}` raised {type(fault).__name__}: {str(fault)[:100]}"))
    outputs = list(result) if is_a(result, tuple | list) else [result]
    if not all(map(is_numeric, outputs)):
        return (
            Unknown(cause or run.because(f"`{name}` gives no real number")) if varies else heap.adopt(run, None, result)
        )
    if not any(one.formula for one in operands):
        return _each(result, list(map(Operand, outputs)))
    try:
        step = Step(name, run.batch, result, lambda first: function(first, *_real(args[1:]), **_real(options)))
        _check_types(step, operands, outputs)
        found = handler(step, *args, **named)
        made = [Operand(one, *meaning) for one, meaning in zip(outputs, _listed(found), strict=True)]
        if any(one.formula and one.formula.shape != run.batch.own_shape(one.shape, one.axis) for one in made):
            raise Untraceable(f"`{name}` is used in a way that a spec has no form for")
    except Exception as fault:  # a handler knows the usual forms of a call, and fails on the others
        reason = str(fault) if type(fault) is Untraceable else f"`{name}` is used in a way that a spec has no form for"
        made = [_without_meaning(run, one, operands, cause or run.because(reason)) for one in outputs]
    if len(made) == 1:
        made[0] = Operand(made[0].value, made[0].formula, made[0].axis, _under_mask(run, name, function, args, options))
    return _each(result, made)


def _listed(found: Meaning | list[Meaning]) -> list[Meaning]:
    return found if isinstance(found, list) else [found]


def _each(result: Any, made: list[Operand]) -> Any:
    return heap.with_items(result, made) if is_a(result, tuple | list) else made[0]


@functools.cache
def _takes(handler: Handler, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(handler).bind(None, *range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _example(name: str, function: Any, args: Any, options: Any) -> Any:
    """On a path that the data did not take, an example may divide by zero or be no valid index."""
    try:
        return function(*_real(args), **_real(options))
    except (ArithmeticError, ValueError, IndexError):

        def harmless(operand: Operand) -> Any:
            is_index = name in ("getitem", "setitem") and operand.kind in "iu"
            return like(operand.value, np.full(operand.shape, not is_index)) if operand.varies else operand.value

        return function(*mapped(harmless, args), **mapped(harmless, options))


def _check_types(step: Step, operands: list[Operand], outputs: list[Any]) -> None:
    """A spec computes in floats, and so knows nothing of overflow or of a silent cast."""
    given = as_numpy(outputs[0]).dtype
    is_narrow = (given.kind == "u" or given.itemsize < 4) and given.kind != "b"
    is_converted = step.name in _CONVERSIONS and operands[0].kind != "b" and as_numpy(operands[0].value).dtype != given
    if is_narrow and (step.name in _WRAPS or is_converted):
        raise Untraceable(f"it computes in {given}, which may overflow")
    if step.name in _CASTS and given.kind != "f" and any(one.kind == "f" and one.formula for one in operands):
        raise Untraceable(f"`{step.name}` casts its result to {given}")
    if operands[0].cause and not operands[0].shape and step.name not in ELEMENTWISE | _CONVERSIONS | JOINS:
        raise Untraceable(operands[0].cause)  # it may be an array after all


def _without_meaning(run: Run, example: Any, operands: list[Operand], cause: str) -> Operand:
    if any(one.varies for one in operands):
        return run.unknown_operand(example, cause)
    for one in operands:  # of parameters alone, it is just a number
        run.pin(one.formula)
    return Operand(example)


def _unhandled(run: Run, name: str, function: Any, args: Any, options: Any, cause: str, touched: Any) -> Any:
    operands = operands_in((args, options))
    copies = {id(one): copied(one.value) for one in operands}
    is_random = any(word in name for word in _RANDOM) or name == "normal"
    try:
        with _own_torch_generator(is_random):
            result = function(
                *mapped(lambda one: copies[id(one)], args), **mapped(lambda one: copies[id(one)], options)
            )
    except Exception as fault:  # the library may refuse the example in any way
        has_cause = any(one.varies for one in operands)
        return Unknown(cause if has_cause else run.because(f"`{name}` raised {type(fault).__name__}"))
    outputs = list(result) if is_a(result, tuple | list) else [result]
    for one in operands if touched is not None else ():
        mine = copies[id(one)]
        is_result = any(output is mine for output in outputs) and name not in _CONVERSIONS
        if is_writable(mine) and ((result is None and one is operands[0]) or is_result or not _same(mine, one.value)):
            touched.append((one, None))
        elif any(shares_memory(output, mine) for output in outputs):
            touched.append((one, True))
    if is_random:
        run.doubts += 1
        return _each(result, [run.unknown_operand(one, run.because("it draws random numbers")) for one in outputs])
    if outputs and all(map(is_numeric, outputs)):
        return _each(result, [_without_meaning(run, one, operands, cause) for one in outputs])
    if any(one.varies for one in operands) and result is not None:
        return Unknown(cause)
    for one in operands:
        run.pin(one.formula)
    return heap.adopt(run, None, result)


def _own_torch_generator(is_random: bool) -> Any:
    torch = sys.modules.get("torch")
    return torch.random.fork_rng() if torch and is_random else contextlib.nullcontext()


def _same(a: Any, b: Any) -> bool:
    return np.array_equal(as_numpy(a), as_numpy(b), equal_nan=True)


def _under_mask(run: Run, name: str, function: Any, args: Any, options: Any) -> tuple[Operand, Operand] | None:
    """`x[mask] * 2` is `(x * 2)[mask]`, which `y[mask] = ...` can then take."""
    if name == "getitem" and type(mask := args[1]) is Operand and mask.varies and mask.kind == "b":
        return (args[0], mask) if type(args[0]) is Operand else None
    shaped = [one for one in operands_in((args, options)) if one.shape]
    pairs = [one.masked for one in shaped if one.masked]
    if name not in ELEMENTWISE or not pairs or len(pairs) < len(shaped) or len({one.formula for _, one in pairs}) > 1:
        return None

    def whole(operand: Operand) -> Operand:
        return operand.masked[0] if operand.masked else operand

    result = derive(run, name, function, mapped(whole, args), mapped(whole, options))
    return (result, pairs[0][1]) if type(result) is Operand else None
