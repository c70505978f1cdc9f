"""A callable with all that it holds: arguments, attributes, and the variables around it. Any can be replaced."""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from rewardkg.importing.tracing.arrays import is_array
from rewardkg.importing.tracing.values import Symbol

Slot = tuple[Any, ...]  # ARGUMENT or HELD, then the names that lead to a value
ARGUMENT, HELD = "argument", "held"
# Gives what to use in place of a value, or NotImplemented to look inside it.
Supply = Callable[[Slot, Any], Any]
_DEEPEST = 5
_LARGEST = 200  # entries of a list or a mapping that is looked into


@dataclass(frozen=True)
class Subject:
    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    first: tuple[Any, ...] = ()  # arguments by position

    def call(self, supply: Supply) -> tuple[Any, dict[Slot, Any], dict[Slot, Any]]:
        """Call a copy. Gives the result, and what the copy held before and after."""
        function, first, arguments = self.function, self.first, dict(self.arguments)
        while isinstance(function, functools.partial):
            first = (*function.args, *first)
            arguments = function.keywords | arguments
            function = function.func
        function = getattr(function, "_torchdynamo_inline", function)  # the source of a TorchScript function
        arguments = {**_defaults(function, len(first)), **arguments}
        given = _replaced(arguments, (ARGUMENT,), supply)
        first = tuple(_replaced(value, (ARGUMENT, place), supply) for place, value in enumerate(first))
        function, held = _copied(function, supply)
        before = _flattened(held())
        result = function(*first, **given)
        return result, before, _flattened(held())


def _defaults(function: Any, skipped: int) -> dict[str, Any]:
    try:
        parameters = list(inspect.signature(function).parameters.values())[skipped:]
    except (TypeError, ValueError):
        return {}
    by_name = [one for one in parameters if one.kind is not one.POSITIONAL_ONLY]
    return {one.name: one.default for one in by_name if type(one.default) is float}


def _copied(function: Any, supply: Supply) -> tuple[Any, Callable[[], dict[str, Any]]]:
    if isinstance(function, types.FunctionType):
        return _copied_function(function, supply)
    owner = function.__self__ if isinstance(function, types.MethodType) else function
    if not hasattr(owner, "__dict__") or isinstance(owner, type):
        return function, dict
    twin = copy.copy(owner)
    vars(twin).update(_replaced(vars(owner), (HELD,), supply))
    return (twin if owner is function else types.MethodType(function.__func__, twin)), lambda: vars(twin)


def _copied_function(function: types.FunctionType, supply: Supply) -> tuple[Any, Callable[[], dict[str, Any]]]:
    code = function.__code__
    read = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    scope = function.__globals__ | _replaced(read, (HELD,), supply)
    cells = {
        name: types.CellType(_replaced(cell.cell_contents, (HELD, name), supply))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)
    }
    twin = types.FunctionType(code, scope, function.__name__, function.__defaults__, tuple(cells.values()))
    twin.__kwdefaults__ = function.__kwdefaults__

    def held() -> dict[str, Any]:
        variables = {name: scope[name] for name in code.co_names if name in scope}
        return variables | {name: cell.cell_contents for name, cell in cells.items()}

    return twin, held


def _contents(value: Any, depth: int) -> dict[Any, Any] | None:
    """Of a container or a plain object."""
    if depth > _DEEPEST or issubclass(type(value), Symbol | types.ModuleType | enum.Enum) or is_array(value):
        return None
    if type(value) in (dict, list, tuple):
        return None if len(value) > _LARGEST else dict(value if type(value) is dict else enumerate(value))
    is_plain = not callable(value) and type(value).__module__.partition(".")[0] not in (
        "builtins",
        "logging",
        "rewardkg",
    )
    return dict(vars(value)) if is_plain and hasattr(value, "__dict__") else None


def _replaced(value: Any, slot: Slot, supply: Supply) -> Any:
    if len(slot) > 1 and (replacement := supply(slot, value)) is not NotImplemented:
        return replacement
    contents = dict(value) if len(slot) == 1 else _contents(value, len(slot))
    if contents is None:
        return value
    contents = {key: _replaced(item, (*slot, key), supply) for key, item in contents.items()}
    if type(value) in (list, tuple):
        return type(value)(contents.values())
    if type(value) is dict:
        return contents
    twin = copy.copy(value)
    vars(twin).update(contents)
    return twin


def _flattened(value: Any, slot: Slot = (HELD,)) -> dict[Slot, Any]:
    contents = dict(value) if len(slot) == 1 else _contents(value, len(slot))
    if contents is None:
        return {slot: value}
    return {found: one for key, item in contents.items() for found, one in _flattened(item, (*slot, key)).items()}
