"""JAX's own ways to branch, map and update, and TorchScript."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from rewardkg.importing.arrays.batch_axis import Meaning, Operand
from rewardkg.importing.arrays.libraries import as_numpy, beside
from rewardkg.importing.arrays.operations import Step, on_last_axis
from rewardkg.importing.formulas import Formula, applied, positions_in, selected
from rewardkg.importing.interpreter import arrays, calls, heap, items, operators
from rewardkg.importing.interpreter.branches import branch
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.source_code import module_of
from rewardkg.importing.interpreter.values import (
    Indexed,
    Intrinsic,
    Ref,
    Traced,
    is_a,
    is_container,
    is_number,
    operand_of,
)

# TorchScript helpers of mjlab and Isaac Lab, and the function of a spec that each is.
_PRIMITIVES = {
    "quat_apply": "quat_rotate",
    "quat_apply_inverse": "quat_rotate_inverse",
    "quat_error_magnitude": "quat_angle",
    **{name: name for name in ("quat_rotate", "quat_rotate_inverse", "quat_mul", "quat_conjugate", "yaw_quat")},
}


def in_place_of(run: Run, function: Any) -> Any:
    """What to call for a library's transform, or for what a transform made. None for any other function."""
    module, kind, name = module_of(function), type(function).__name__, getattr(function, "__name__", "")
    if kind == "ScriptFunction":
        return _scripted(run, function)
    if hasattr(function, "py_func") and type(function).__module__.startswith("numba"):
        return function.py_func
    inner = getattr(function, "__wrapped__", None)
    if (kind == "PjitFunction" and not module.startswith("jax")) or module == "torch.utils._contextlib":
        return inner
    if kind == "_lru_cache_wrapper":
        return inner
    if not module.startswith("jax"):
        return None
    while type(function) is types.FunctionType and (held := inspect.getclosurevars(function).nonlocals).get("fun"):
        if function.__code__.co_name == "vmap_f":
            return _vmap(run, heap.adopt(run, None, held["fun"]), held["in_axes"], held["out_axes"])
        function = held["fun"]  # JAX wraps what it gives, to shorten tracebacks
        if not module_of(function).startswith("jax"):
            return None
    work = {"jit": lambda run, inner, **_: inner, "vmap": _vmap, "cond": _cond, "select": _select}.get(name)
    is_lax = name != "select" or "lax" in module
    return Intrinsic(lambda *args, **options: work(run, *args, **options)) if work and is_lax else None  # type: ignore[operator]


def _cond(run: Run, test: Any, then: Any, otherwise: Any, *args: Any, **options: Any) -> Any:
    given = [*args, *options.values()]
    sides = [lambda side=side: calls.call(run, side, given, {}) for side in (then, otherwise)]
    return branch(run, operators.truth(run, test), *sides)


def _select(run: Run, test: Any, a: Any, b: Any) -> Any:
    return arrays.operate(
        run, "where", lambda *real: beside(real[0], np.where(real[0], real[1], real[2])), (test, a, b)
    )


def updates_of(run: Run, array: Traced) -> Any:
    """Stand in for JAX's `array.at`."""

    def method(key: Any, operator: str | None) -> Intrinsic:
        def update(new: Any) -> Traced:
            if operator:
                new = operators.binary(run, operator, arrays.get_item(run, array, key), new)
            return Traced(arrays.with_item(run, array, key, new))

        return Intrinsic(update)

    def at(key: Any) -> Ref:
        is_repeatable = any(
            is_container(one) or operand_of(one).shape
            for one in (key if type(key) is tuple else [key])
            if is_number(one) or is_container(one)
        )
        methods = {"set": None} if is_repeatable else {"set": None, "add": "add", "multiply": "mul"}
        updates = Ref(None, object, None)
        heap.shadow_of(run, updates).update({name: method(key, operator) for name, operator in methods.items()})
        return updates

    return Indexed(at)


def _vmap(run: Run, function: Any, in_axes: Any = 0, out_axes: Any = 0) -> Intrinsic:
    def mapped(*args: Any, **options: Any) -> Any:
        axes = operators.concrete(run, in_axes)
        axes = list(axes) if is_container(axes) else [axes] * len(args)
        if out_axes != 0 or any(axis not in (0, None) for axis in axes):
            raise operators.Varies
        leaves: list[Operand] = []

        def on_each(change: Callable[[Traced], Any]) -> Any:
            given = [one if axis is None else _tree(run, change, one) for one, axis in zip(args, axes, strict=True)]
            return given, _tree(run, change, options)

        on_each(lambda one: leaves.append(one.now))
        if run.batch.size and leaves and all(one.axis == 0 for one in leaves):
            result = calls.call(run, function, *on_each(lambda one: Traced(Operand(one.now.value[0], one.now.formula))))
            return _tree(run, lambda one: _for_the_batch(run, one, leaves[0]), result)
        rows = range(leaves[0].shape[0])
        results = [calls.call(run, function, *on_each(functools.partial(items.get_item, run, key=row))) for row in rows]
        return arrays.operate(run, "stack", lambda real: beside(leaves[0].value, np.stack(real)), (results,))

    return Intrinsic(mapped)


def _for_the_batch(run: Run, one: Any, example: Operand) -> Any:
    now = operand_of(one)
    if now.axis is not None:
        raise operators.Varies
    value = np.broadcast_to(as_numpy(now.value), (run.batch.size, *now.shape))
    return Traced(Operand(beside(example.value, value), now.formula, 0 if now.formula else None))


def _tree(run: Run, change: Callable[[Any], Any], value: Any) -> Any:
    if is_a(value, dict):
        return {key: _tree(run, change, item) for key, item in value.items()}
    if is_container(value):
        return heap.with_items(value, [_tree(run, change, item) for item in value])
    if type(value) is Ref and hasattr(value.cls, "__dataclass_fields__"):
        twin = Ref(None, value.cls, None)
        fields = {name: _tree(run, change, heap.read(run, value, name)) for name in value.cls.__dataclass_fields__}
        heap.shadow_of(run, twin).update(fields)
        return twin
    return change(value) if type(value) is Traced else value


def _scripted(run: Run, script: Any) -> Any:
    source = getattr(script, "_torchdynamo_inline", None)  # the Python function that it was made from
    if not run.source.quaternions or script.name not in _PRIMITIVES:
        return source

    def primitive(step: Step, *operands: Any) -> Meaning:
        formula, axis = on_last_axis(step, _PRIMITIVES[script.name], *operands)
        assert formula
        return Meaning(_with_scalar_last(formula) if run.source.quaternions == "xyzw" else formula, axis)

    def work(*args: Any, **options: Any) -> Any:
        if options:
            return calls.call(run, source, list(args), options)
        run.has_met_a_helper = True
        return arrays.operate(run, script.name, script, args, {}, primitive)

    return Intrinsic(work)


def _with_scalar_last(call: Formula) -> Formula:
    """A spec's quaternions have their scalar first."""

    def reordered(formula: Formula, order: list[int]) -> Formula:
        return selected(formula, positions_in(formula.shape)[..., order]) if formula.shape[-1:] == (4,) else formula

    result = applied(call.operator, call.shape, *(reordered(arg, [3, 0, 1, 2]) for arg in call.args))
    return result if call.operator == "quat_angle" else reordered(result, [1, 2, 3, 0])
