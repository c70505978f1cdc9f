"""Calls: Python is followed, and a library's function is known by its name or else gives an unknown value."""

from __future__ import annotations

import enum
import functools
import types
from typing import Any

from rewardkg.importing import names
from rewardkg.importing.interpreter import (
    attributes,
    containers,
    effects,
    foreign,
    heap,
    operators,
    sourceless,
    statements,
    transforms,
)
from rewardkg.importing.interpreter.branches import narrow, split
from rewardkg.importing.interpreter.run import Raised, Run, Unfollowable
from rewardkg.importing.interpreter.source_code import is_followed, module_of, tree_of
from rewardkg.importing.interpreter.values import (
    Bound,
    Choice,
    Closure,
    Handle,
    Method,
    Ref,
    Unknown,
    is_a,
    is_container,
)
from rewardkg.importing.slots import ABSENT

_DEEPEST = 30  # calls within calls
# Operations that one call may take. After the last figure, only what is named like a reward is followed in a step.
_FOR_A_REWARD, _FOR_A_HELPER, _IN_A_STEP = 30_000, 5000, 8000


def call(run: Run, function: Any, args: list[Any], options: dict[str, Any], is_statement: bool = False) -> Any:
    """Follow a call. `is_statement` says that the result is thrown away, so that the call is made for its effects."""
    function = narrow(function, run.facts)
    if type(function) is Choice:
        return split(run, [function], lambda one: call(run, one, args, options, is_statement))
    if type(function) is Bound:
        return call(run, function.function, [function.owner, *args], options, is_statement)
    if type(function) is Closure:
        return statements.run_closure(run, function, args, options)
    if type(function) is Ref:
        return _call_object(run, function, args, options, is_statement)
    if type(function) is types.FunctionType and function.__globals__.get(sourceless.MARK):
        return sourceless.call_back(run, function, args, options)
    is_python = type(function) is types.FunctionType and not module_of(function).startswith("rewardkg.importing.")
    if is_python and (is_followed(function) or function.__code__.co_filename == "<string>"):  # as a dataclass's
        return _follow(run, function, args, options, is_statement)
    if is_a(function, Unknown):
        return _call_unknown(run, function, args, options, is_statement)
    is_real = heap.is_constant(function) and not is_a(function, Handle)
    if is_real and (other := transforms.in_place_of(run, function)) is not None:
        return call(run, heap.adopt(run, None, other) if callable(other) else other, args, options, is_statement)
    if is_a(function, type) and is_followed(function):
        return _instance(run, function, args, options)

    def each(*values: Any) -> Any:
        given, named = list(values[: len(args)]), dict(zip(options, values[len(args) :], strict=True))
        if type(function) is Method and is_container(function.owner):
            return containers.call_method(run, function.owner, function.name, given, named)
        return foreign.call(run, function, given, named, is_statement)

    keeps_its_argument = type(function) is Method and function.name in ("append", "update")
    return each(*args, *options.values()) if keeps_its_argument else split(run, [*args, *options.values()], each)


def on_constants(run: Run, function: Any, args: Any, options: Any) -> Any:
    """A function that is known to change nothing."""
    try:
        return heap.adopt(run, None, function(*args, **options))
    except Exception as fault:  # it may refuse them in any way
        return run.unknown(f"`{getattr(function, '__name__', 'it')}` raised {type(fault).__name__}")


def _follow(run: Run, function: Any, args: list[Any], options: dict[str, Any], is_statement: bool) -> Any:
    mark, place, outer_limit, began = run.journal.mark(), (run.file, run.line, run.depth), run.most_work, run.work
    is_central = not run.depth or names.is_of_a_reward(function.__name__) or function.__name__ == "step"
    run.most_work = began + (_FOR_A_REWARD if is_central else _FOR_A_HELPER)
    try:
        is_late = not is_central and began > (_IN_A_STEP if run.source.is_simulator else _FOR_A_REWARD)
        if run.depth > _DEEPEST or is_late or function in run.known.too_long:
            raise Unfollowable(
                run.because(f"`{function.__name__}` does too much, or comes after too much, to be followed")
            )
        run.depth += 1
        run.names.functions.add(function.__code__)
        if tree := tree_of(function):
            result = statements.run_function(run, function, tree, args, options)
        else:
            result = sourceless.run_function(run, function, args, options)
    except Raised:
        raise
    except Exception as fault:  # Python is large, and what the interpreter fails on is opaque too
        run.journal.undo(mark)
        run.known.too_long.update([function] if run.work > run.most_work else [])
        outer_limit += run.work - began
        cause = (
            str(fault)
            if type(fault) is Unfollowable
            else run.because(f"following it failed with {type(fault).__name__}")
        )
        result = effects.skip(run, [function], (args, options), cause, is_statement)
    finally:
        (run.file, run.line, run.depth), run.most_work = place, outer_limit
    run.note_name(result, function.__name__)
    return result


def _call_object(run: Run, ref: Ref, args: list[Any], options: dict[str, Any], is_statement: bool) -> Any:
    if (other := transforms.in_place_of(run, ref.real)) is not None:
        return call(run, other, args, options, is_statement)
    if issubclass(ref.cls, functools.partial):
        inner, first, fixed = (attributes.get_attribute(run, ref, name) for name in ("func", "args", "keywords"))
        return call(run, inner, [*first, *args], fixed | options, is_statement)
    is_module = hasattr(ref.real, "_forward_hooks") and not (ref.real._forward_hooks or ref.real._forward_pre_hooks)
    method = getattr(ref.cls, "forward" if is_module else "__call__", None)
    if is_followed(method):
        return call(run, method, [ref, *args], options, is_statement)
    return foreign.call(run, ref.real, args, options, is_statement)


def _call_unknown(run: Run, function: Unknown, args: list[Any], options: dict[str, Any], is_statement: bool) -> Any:
    method = function.parts.get("#method")
    if method is None:
        effects.advance(run)
        effects.spoil(run, (args, options), function.cause)
        return run.unknown("", function, args, options)
    if method.name in ("copy", "clone", "detach", "cpu", "numpy", "item", "tolist"):
        return method.owner
    if method.name in effects.MUTATORS or method.name.endswith("_"):
        effects.spoil(run, method.owner, function.cause)
    candidates = effects.functions_named(method.name, run.source.packages)
    return effects.skip(run, candidates, (args, options), function.cause, is_statement)


def _instance(run: Run, cls: type, args: list[Any], options: dict[str, Any]) -> Any:
    if issubclass(cls, enum.Enum):
        result: Any = ABSENT
        for member in reversed(list(cls)):
            is_it = operators.truth(run, operators.compare(run, "eq", args[0], member.value))
            result = member if result is ABSENT else operators.select(run, is_it, member, result)
        return args[0] if issubclass(cls, int) and not heap.is_constant(args[0]) else result
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        try:
            return cls(*args, **options)
        except TypeError:
            return run.unknown(f"`{cls.__name__}` is given the wrong arguments")
    has_compiled_base = any(
        not is_followed(one) and one.__module__ not in ("builtins", "abc", "typing") for one in cls.__mro__
    )
    if cls.__new__ is not object.__new__ or has_compiled_base or is_a(cls, Handle):
        return effects.skip(run, [], (args, options), run.because(f"it makes a {cls.__name__}"), False)
    made = Ref(None, cls, None)
    run.journal.new(heap.shadow_of(run, made))
    if type(cls.__init__) is types.FunctionType:
        call(run, cls.__init__, [made, *args], options)
    return made
