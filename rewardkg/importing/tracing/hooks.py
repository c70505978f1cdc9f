"""While a function is traced: the calls that never ask a stand-in what to do, and so must be caught on their way."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from rewardkg.importing.formulas import Formula, applied, positions_in, selected
from rewardkg.importing.tracing.arrays import is_array, like
from rewardkg.importing.tracing.batch_axis import Meaning
from rewardkg.importing.tracing.operations import HANDLERS, Step, on_last_axis
from rewardkg.importing.tracing.recording import ACTIVE, Recording, place
from rewardkg.importing.tracing.values import Symbol, Traced, operate, real, symbols_in

_BLANKS = ("zeros", "ones", "empty", "full")
_CONVERSIONS = ("array", "asarray", "tensor", "as_tensor", "from_numpy")
_DRAWS = ("rand", "randn", "randint", "random", "normal", "uniform")
# TorchScript helpers of mjlab and Isaac Lab, and the function of a spec that each is.
_PRIMITIVES = {
    "quat_apply": "quat_rotate",
    "quat_apply_inverse": "quat_rotate_inverse",
    "quat_error_magnitude": "quat_angle",
    **{name: name for name in ("quat_rotate", "quat_rotate_inverse", "quat_mul", "quat_conjugate", "yaw_quat")},
}


@contextlib.contextmanager
def recorded(recording: Recording) -> Iterator[None]:
    """Other threads meet the same replacements, which then only pass each call on."""
    torch = sys.modules.get("torch")
    with contextlib.ExitStack() as stack:

        def replace(owner: Any, name: str, by: Callable[..., Any]) -> None:
            if hasattr(owner, name):
                stack.enter_context(mock.patch.object(owner, name, _when_recording(getattr(owner, name), name, by)))

        for library in filter(None, (np, torch)):
            for name in _BLANKS:
                replace(library, name, _blank)
            for name in _CONVERSIONS:
                replace(library, name, _conversion)
        for library in filter(None, (np.random, torch)):
            for name in _DRAWS:
                replace(library, name, _drawn)
        if torch:
            replace(torch.jit.ScriptFunction, "__call__", _scripted)
        stack.enter_context(np.errstate(all="ignore"))
        stack.callback(ACTIVE.reset, ACTIVE.set(recording))
        yield


def _when_recording(original: Any, name: str, instead: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def call(*args: Any, **options: Any) -> Any:
        recording = ACTIVE.get()
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        if recording is None or recording.is_paused or caller.startswith(("rewardkg.", "numpy", "scipy", "torch.")):
            return original(*args, **options)
        return instead(recording, name, original, args, options)

    return call


def _blank(recording: Recording, name: str, function: Any, args: Any, options: Any) -> Any:
    """An array that the code may go on to write into."""
    blank = function(*real(args), **real(options))
    if not is_array(blank):
        return blank
    if name == "empty":
        blank[...] = 0
    filling = symbols_in((args[1:], options))
    if name == "full" and filling:
        return operate("add", operator.add, (Traced(like(blank, np.zeros(blank.shape))), filling[0]), {})
    return Traced(blank)


def _conversion(recording: Recording, name: str, function: Any, args: Any, options: Any) -> Any:
    if not args or not symbols_in(args[0]):
        made = function(*args, **options)
        return Traced(made) if is_array(made) else made
    if isinstance(args[0], Symbol):
        return operate(name, function, args, options)

    def whole(items: Any) -> Any:
        return function(items, *args[1:], **options)

    return operate(name, whole, args[:1], {}, HANDLERS["stack"])


def _drawn(recording: Recording, name: str, function: Any, args: Any, options: Any) -> Any:
    drawn = function(*real(args), **real(options))
    return Traced(drawn if is_array(drawn) else np.asarray(drawn), cause=f"it draws random numbers{place()}")


def _scripted(recording: Recording, _: str, call: Any, args: Any, options: Any) -> Any:
    script, *args = args
    compiled = functools.partial(call, script)
    if recording.quaternions and script.name in _PRIMITIVES and not options:
        recording.has_met_a_helper = True

        def primitive(step: Step, *operands: Any) -> Any:
            formula, axis = on_last_axis(step, _PRIMITIVES[script.name], *operands)
            assert formula
            return Meaning(_with_scalar_last(formula) if recording.quaternions == "xyzw" else formula, axis)

        return operate(script.name, compiled, args, {}, primitive)
    source = getattr(script, "_torchdynamo_inline", None)  # the Python function that it was made from
    return source(*args, **options) if source else operate(f"{script.name} (TorchScript)", compiled, args, options)


def _with_scalar_last(call: Formula) -> Formula:
    """A spec's quaternions have their scalar first."""

    def reordered(formula: Formula, order: list[int]) -> Formula:
        return selected(formula, positions_in(formula.shape)[..., order]) if formula.shape[-1:] == (4,) else formula

    result = applied(call.operator, call.shape, *(reordered(arg, [3, 0, 1, 2]) for arg in call.args))
    return result if call.operator == "quat_angle" else reordered(result, [1, 2, 3, 0])
