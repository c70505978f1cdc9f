"""Calls to what is not followed: the array libraries, the standard library, and a simulator's compiled code."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any

import numpy as np

from rewardkg.importing.arrays.libraries import copied, is_jax, is_numeric, is_tensor
from rewardkg.importing.arrays.operations import CONVERSIONS
from rewardkg.importing.interpreter import arrays, containers, effects, heap, items, operators, standard
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.source_code import PURE_LIBRARIES, is_under, module_of
from rewardkg.importing.interpreter.values import (
    Bound,
    Handle,
    Intrinsic,
    Method,
    Ref,
    Traced,
    Unknown,
    is_a,
    is_container,
    is_number,
    mutables_in,
    operand_of,
    within,
)
from rewardkg.importing.slots import ABSENT
from rewardkg.spec.origins import ACCESSORS, Accessor

_ARRAY_LIBRARIES = ("numpy", "torch", "jax", "jaxlib")
_SILENT = ("logging", "warnings", "gymnasium.logger", "loguru", "wandb", "torch.utils.tensorboard", "pprint")
_RANDOM = ("numpy.random", "random", "_random", "jax._src.random", "secrets")
# These give the same for the same constants, and change nothing.
_ON_CONSTANTS = ("math", "cmath", "operator", "_operator", "itertools", "re", "string", "statistics", "enum", "inspect")
_BUILT_INS = (range, str, repr, format, set, frozenset, sorted, ord, chr, bin, complex, issubclass)
_ASKS = re.compile(r"_*(mj_)?(get|is|has|find|read|name2id|id2name|compute|calc|query|contains)", re.IGNORECASE)
_CONVERSIONS = CONVERSIONS.split()


def call(run: Run, function: Any, args: list[Any], options: dict[str, Any], is_statement: bool) -> Any:
    if type(function) is Method:
        return _array_method(run, function.owner, function.name, args, options)
    name = str(getattr(function, "__name__", type(function).__name__))
    module = "" if is_a(function, Handle | Intrinsic) else module_of(function)
    try:
        if is_a(function, Intrinsic):
            return function.work(*args, **options)
        if heap.is_constant(function) and function in standard.FUNCTIONS:
            return standard.FUNCTIONS[function](run, *args, **options)
        if module.startswith("rewardkg.importing."):  # a Handle's own
            return heap.adopt(run, None, function(*operators.concrete(run, args), **operators.concrete(run, options)))
        is_of_text = isinstance(getattr(function, "__self__", None), str)
        if is_under(module, _ON_CONSTANTS) or is_of_text or any(function is one for one in _BUILT_INS):
            return _on_constants(run, function, args, options)
    except (operators.Varies, TypeError, ValueError, LookupError) as fault:
        return run.unknown(f"`{name}` is given values that depend on the data", fault.args, args, options)
    if function is print or is_under(module, _SILENT):
        return run.unknown(f"it reads what `{name}` gives")
    owner = args[0] if args and type(args[0]) is Ref else None
    if owner and hasattr(owner.cls, "keys") and name in ("get", "items", "keys", "values") and owner.slot:
        return containers.call_method(run, dict(containers.entries_of(run, owner)), name, args[1:], options)
    is_accessor = name in ACCESSORS and module.startswith("mujoco") and len(args) == 2
    if owner and is_accessor and not operators.depends_on_data(args[1]):
        return heap.read(run, owner, Accessor(name, operators.concrete(run, args[1])))
    is_arithmetic = (module.startswith("scipy.") and name in ("erf", "expit")) or isinstance(function, np.ufunc)
    if (is_under(module, _ARRAY_LIBRARIES) or is_arithmetic) and not is_under(module, _RANDOM) and owner is None:
        return _array_function(run, function, name, args, options)
    if is_under(module, ("numpy", "torch")) and owner and not hasattr(owner.cls, name):
        return _array_function(run, function, name, args, options)
    return _unknown_call(run, function, name, module, args, options, is_statement)


def _on_constants(run: Run, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
    result = function(*operators.concrete(run, args), **operators.concrete(run, options))
    if hasattr(result, "__next__"):
        result = [one for one, _ in zip(result, range(1001), strict=False)]
        if len(result) > 1000:
            raise operators.Varies
    return heap.adopt(run, None, result)


def _array_function(run: Run, function: Any, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    first: Any = args[0] if args else None
    if is_a(getattr(function, "__self__", None), np.ufunc):
        name = f"{function.__self__.__name__}.{name}"
    if is_a(function, type) and hasattr(function, "dtype") and args:  # such as np.float32
        name = "astype"
    if name in _CONVERSIONS and is_a(first, Unknown) and not first.number and heap.as_table(first.example) is None:
        return first
    if name in ("shape", "size", "ndim", "isscalar", "is_tensor", "numel") and is_number(first):
        return run.unknown("", first) if operand_of(first).cause else function(operand_of(first).value, *args[1:])
    if name in ("tensor", "as_tensor") and is_container(first):
        function = functools.partial(_from_a_list, function)
    if name in ("empty", "empty_like"):
        name = name.replace("empty", "zeros")
        function = getattr(sys.modules[module_of(function).partition(".")[0]], name, function)
    if name == "full" and len(args) > 1 and type(args[1]) is Traced:
        blank = arrays.operate(run, name, function, [args[0], 0.0, *args[2:]], options)
        return operators.binary(run, "add", blank, args[1])
    if name == "allclose":
        close = arrays.operate(
            run,
            "isclose",
            getattr(sys.modules[module_of(function).partition(".")[0]], "isclose", np.isclose),
            args,
            options,
        )
        return arrays.operate(run, "all", lambda x: bool(x.all()), (close,))
    if name == "array_equal" and all(pair := [arrays.packed(run, one) for one in args]):
        same = [Traced(one) for one in pair if one]
        if same[0].now.shape == same[1].now.shape:
            return arrays.operate(run, "all", lambda x: bool(np.all(x)), (operators.compare(run, "eq", *same),))
    _note_callbacks(run, (args, options), name)
    return arrays.operate(run, name, function, args, options)


def _from_a_list(function: Any, items: Any, *args: Any, **options: Any) -> Any:
    """torch makes float32 of Python's numbers, and float64 of the array that they were packed into."""
    return function(items.tolist() if isinstance(items, np.ndarray) else items, *args, **options)


def _array_method(run: Run, array: Any, name: str, args: list[Any], options: dict[str, Any]) -> Any:
    value = operand_of(array).value
    if name == "where":
        return arrays.operate(run, name, lambda test, x, y: x.where(test, y), (args[0], array, *args[1:]))
    if name in ("copy_", "fill_", "zero_") or (name == "fill" and not is_tensor(value)):
        items.set_item(run, array, ..., args[0] if args else 0)
        return array
    if name == "tolist":
        return _as_list(run, array)
    if name == "view" and not is_tensor(value) and not is_jax(value):
        name = "view of another type"
    method = name.partition(" ")[0]
    return arrays.operate(
        run, name, lambda x, *rest, **named: getattr(x, method)(*rest, **named), (array, *args), options
    )


def _as_list(run: Run, array: Any) -> Any:
    if type(array) is not Traced or not array.now.shape:
        return arrays.operate(run, "item", lambda x: x.item(), (array,))
    found = items.iterate(run, array)
    return found if is_a(found, Unknown) else run.journal.new([_as_list(run, one) for one in found])


def _note_callbacks(run: Run, arguments: Any, name: str) -> None:
    """A library may call a function that it is given."""
    functions = [one.function if type(one) is Bound else one for one in within(arguments)]
    found = effects.effects_of(functions, tuple(run.source.packages))
    effects.spoil_attributes(run, found.attributes, run.because(f"`{name}` calls a function that changes it"))


def _unknown_call(
    run: Run, function: Any, name: str, module: str, args: list[Any], options: dict[str, Any], is_statement: bool
) -> Any:
    is_random = is_under(module, _RANDOM) or name in ("sample", "rvs")
    cause = "it draws random numbers" if is_random else f"it calls `{name}`, which cannot be followed"
    is_pure = (is_under(module, PURE_LIBRARIES) or is_random) and name not in ("shuffle", *effects.MUTATORS)
    is_question = not is_statement and (is_pure or bool(_ASKS.match(name)))
    _note_callbacks(run, (args, options), name)
    if not is_pure:
        _may_change(run, name, module, (args, options), run.because(cause))
    if not is_question and not is_pure:
        effects.advance(run)
    if is_statement or not run.source.is_simulator:
        return run.unknown(cause, args, options) if not is_random else run.unknown(cause)
    try:
        key, (real_args, real_options) = _real(run, (args, options))
    except operators.Varies:
        return run.unknown(cause, args, options)
    key = (getattr(function, "__func__", function), key, run.moment.now.formula)
    if is_question and not is_random and key in run.answers:
        return _fresh(run.answers[key])
    example = ABSENT
    if is_question or not run.facts:  # what else is called on a path that the data did not take could do harm
        try:
            example = function(*real_args, **real_options)
        except Exception:  # it may refuse the examples in any way
            example = ABSENT
    if name in ("mj_name2id", "mj_id2name") and not operators.depends_on_data(args[1:]):
        return example
    run.answers[key] = result = run.unknown(cause, example=copied(example))
    return _fresh(result)


def _fresh(answer: Any) -> Any:
    return Traced(answer.now) if type(answer) is Traced else answer


def _may_change(run: Run, name: str, module: str, arguments: Any, cause: str) -> None:
    """A simulator's compiled code is taken to write only into blank buffers, and into what the environment keeps."""
    is_of_the_simulator = run.source.is_simulator and module.partition(".")[0] not in sys.stdlib_module_names
    for one in mutables_in((arguments[0], *arguments[1].values())):
        if one is arguments[0]:
            continue
        if not is_of_the_simulator or (type(one) is Traced and one.now.formula is None):
            effects.spoil(run, one, cause)
    for one in within(arguments):
        if type(one) is Ref and one.slot and (not run.source.is_simulator or name in effects.MUTATORS):
            run.known.irregular.setdefault(one.slot, cause)


def _real(run: Run, value: Any) -> tuple[Any, Any]:
    """Something that says which value it is, and a real example of it. Raises Varies."""
    if type(value) is Traced:
        return value.now.formula or id(value), copied(value.now.value)
    if is_a(value, dict):
        keys, found = _real(run, list(value.values()))
        return (tuple(value), keys), dict(zip(value, found, strict=True))
    if is_container(value):
        pairs = [_real(run, one) for one in value]
        return tuple(key for key, _ in pairs), heap.with_items(value, [real for _, real in pairs])
    if type(value) is Ref and value.slot:
        return id(value.real), value.real
    if is_a(value, Unknown) and value.example is not ABSENT:
        return id(value), value.example
    if heap.is_constant(value) and value is not ABSENT:
        return value if is_numeric(value) or is_a(value, str) else id(value), value
    raise operators.Varies
