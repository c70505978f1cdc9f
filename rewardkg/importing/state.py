"""Put back whatever the user's code changes when it is really run."""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import random
import sys
import types
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

import numpy as np

from rewardkg.importing.arrays.libraries import copied, is_tensor, is_writable
from rewardkg.importing.interpreter.effects import fetch_cell
from rewardkg.importing.interpreter.source_code import inner_code, is_followed, is_library, module_of
from rewardkg.importing.slots import ABSENT

_MOST_OBJECTS = 100_000
_ATOMS = (type(None), bool, int, float, str, bytes, np.generic)


class Snapshot:
    """A copy, to put back later, of all that these values lead to: attributes, items, arrays, generators of random
    numbers, globals and closures.

    It does not go into the objects whose ids are in `apart`.
    """

    def __init__(self, roots: Iterable[Any], apart: Container[int] = ()) -> None:
        roots = list(roots)
        self._packages = {module_of(getattr(one, "__func__", one)).partition(".")[0] for one in roots}
        self._undo: list[Callable[[], Any]] = []
        torch = sys.modules.get("torch")
        pending = collections.deque([*roots, random._inst, np.random.mtrand._rand])
        pending += [torch.default_generator, *torch.cuda.default_generators] if torch else []
        seen: dict[int, Any] = {}
        while pending and len(seen) < _MOST_OBJECTS:
            value = pending.popleft()
            if id(value) not in seen and id(value) not in apart and not issubclass(type(value), _ATOMS):
                seen[id(value)] = value
                pending += self._keep(value)

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def _is_users(self, thing: Any) -> bool:
        """Of the installed packages, only the function's own keeps state that is its."""
        module = module_of(thing)
        is_installed = "-packages" in (getattr(sys.modules.get(module), "__file__", None) or "") or module.startswith(
            "rewardkg."
        )
        return is_followed(thing) and (not is_installed or module.partition(".")[0] in self._packages)

    def _keep(self, value: Any) -> Iterator[Any]:
        """Gives what it holds."""
        kind, keep = type(value), self._undo.append
        if is_writable(value):
            keep(functools.partial(_refill_array, value, copied(value)))
        elif kind is types.FunctionType:
            yield from self._of_a_function(value) if self._is_users(value) else [getattr(value, "__wrapped__", None)]
        elif kind in (types.MethodType, types.BuiltinMethodType, staticmethod, classmethod, property):
            yield from (getattr(value, name, None) for name in ("__self__", "__func__", "fget"))
        elif kind is functools.partial:
            yield from (value.func, value.args, value.keywords)
        elif kind is types.CellType:
            keep(functools.partial(setattr, value, "cell_contents", fetch_cell(value)))
            yield fetch_cell(value)
        elif issubclass(kind, type):
            if self._is_users(value):
                keep(functools.partial(_reset_class, value, dict(vars(value))))
                yield from (*vars(value).values(), *value.__bases__)
        elif issubclass(kind, dict | list | set | collections.deque):
            keep(functools.partial(_refill, value, list(value.items() if issubclass(kind, dict) else value)))
            yield from list(value.values() if issubclass(kind, dict) else value)
        elif issubclass(kind, tuple | frozenset):
            yield from value
        elif not self._of_a_generator(value) and kind is not types.ModuleType:
            yield from self._of_an_object(value)

    def _of_a_generator(self, value: Any) -> bool:
        if issubclass(type(value), np.random.Generator):
            self._undo.append(functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state))
        elif issubclass(type(value), np.random.RandomState) or type(value).__name__ == "Generator":
            self._undo.append(functools.partial(value.set_state, value.get_state()))
        elif type(value) is random.Random:
            self._undo.append(functools.partial(value.setstate, value.getstate()))
        else:
            return False
        return True

    def _of_an_object(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if not (
            self._is_users(kind)
            or kind.__module__.startswith(("types", "argparse", "queue", "torch.nn", "ml_collections"))
        ):
            yield inspect.getattr_static(value, "__wrapped__", None)
            return
        slots = [
            one
            for cls in kind.__mro__
            if "__slots__" in vars(cls)
            for one in vars(cls).values()
            if type(one) is types.MemberDescriptorType
        ]
        for slot in (one for one in slots if one.__name__ not in ("__dict__", "__weakref__")):
            try:
                yield (held := slot.__get__(value))
            except AttributeError:
                continue
            self._undo.append(functools.partial(slot.__set__, value, held))
        yield from (kind, vars(value) if kind.__dictoffset__ else None)

    def _of_a_function(self, function: Any) -> Iterator[Any]:
        names = {name for code in inner_code(function.__code__) for name in code.co_names}
        modules = [one for name in names if type(one := function.__globals__.get(name)) is types.ModuleType]
        for scope in (function.__globals__, *(vars(one) for one in modules if not is_library(one.__name__))):
            found = {name: scope.get(name, ABSENT) for name in names}
            self._undo.append(functools.partial(_reset_globals, scope, found))
            yield from found.values()
        yield from itertools.chain(
            function.__closure__ or (), [function.__defaults__, function.__kwdefaults__, vars(function)]
        )


def _refill_array(array: Any, saved: Any) -> None:
    if is_tensor(array):
        if array.shape != saved.shape or not array.equal(saved):
            array.data.copy_(saved) if array.shape == saved.shape else setattr(array, "data", saved.clone())
    elif array.flags.writeable and array.tobytes() != saved.tobytes():
        array[...] = saved


def _refill(container: Any, saved: list[Any]) -> None:
    if isinstance(container, dict):
        now, then = (list(itertools.chain.from_iterable(one)) for one in (container.items(), saved))
    else:
        now, then = list(container), saved
    if len(now) != len(then) or any(a is not b for a, b in zip(now, then, strict=True)):
        container.clear()
        if isinstance(container, dict):
            for key, item in saved:
                container[key] = item
        else:
            (container.update if isinstance(container, set) else container.extend)(saved)


def _reset_class(cls: type, saved: dict[str, Any]) -> None:
    for name in vars(cls).keys() - saved.keys():
        delattr(cls, name)
    for name, value in saved.items():
        if vars(cls).get(name, ABSENT) is not value:
            setattr(cls, name, value)


def _reset_globals(scope: dict[str, Any], saved: dict[str, Any]) -> None:
    for name, value in saved.items():
        if value is ABSENT:
            scope.pop(name, None)
        else:
            scope[name] = value
