"""From functions and classes that are loaded, to their definitions in the files."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rewardkg.source.modules import read_module
from rewardkg.source.reach import Reach, Root, is_users

_DEEPEST_CONFIG = 3


def roots_of(things: Iterable[Any]) -> list[Root]:
    """List the definitions of functions, code objects, classes and their instances.

    Those that have no file are left out.
    """
    return list(dict.fromkeys(root for thing in things for root in _roots(thing)))


def users_roots(things: Iterable[Any]) -> list[Root]:
    return [root for root in roots_of(things) if is_users(root.file)]


def with_all_roots(roots: Iterable[Root], followed: Iterable[Root] = ()) -> list[Root]:
    """The fewest from which reading the text finds all that Python's own search path does, and what was `followed`."""
    roots, followed = list(dict.fromkeys(roots)), sorted(followed)
    folders = [absolute(one) for one in sys.path if not one.startswith((sys.prefix, sys.base_prefix))]
    everything = Reach([*roots, *followed], folders).definitions if roots or followed else {}
    kept: list[Root] = []
    reach = Reach([])
    for root in (*roots, *sorted(Root(*key) for key in everything)):
        if root not in reach.definitions:
            kept.append(root)
            reach.add([root])
    return kept


def _roots(thing: Any) -> Iterator[Root]:
    if isinstance(thing, functools.partial):
        yield from _roots(thing.func)
    elif isinstance(thing, types.MethodType):
        yield from _roots(thing.__func__)
        yield from _roots(thing.__self__)
    elif isinstance(thing, types.FunctionType):
        yield from _roots(getattr(inspect.unwrap(thing), "__code__", None))
    elif isinstance(thing, types.CodeType):
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            file = absolute(thing.co_filename)
            if definition := read_module(file).definition_at(thing.co_firstlineno):
                yield Root(file, definition.name)
    elif isinstance(thing, type):
        file_name = getattr(sys.modules.get(thing.__module__), "__file__", None)
        if file_name and file_name.endswith(".py"):
            yield Root(absolute(file_name), thing.__qualname__.partition(".")[0])
    elif thing is not None:
        yield from _roots(type(thing))


def absolute(file: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(file))  # noqa: PTH100 (a link is not followed)


def parts_of_simulator(env: Any) -> list[Any]:
    """List a simulator's classes, its config's and, where it has managers, its terms."""
    base = getattr(env, "unwrapped", env)
    parts: list[Any] = [*type(base).__mro__, *_config_classes(getattr(base, "cfg", None), _DEEPEST_CONFIG)]
    for manager in filter(None, (getattr(base, name, None) for name in ("reward_manager", "termination_manager"))):
        parts += [manager.get_term_cfg(name).func for name in manager.active_terms]
    return parts


def _config_classes(config: Any, depth: int) -> Iterator[type]:
    if config is not None and depth:
        yield type(config)
        for part in (config if isinstance(config, Mapping) else getattr(config, "__dict__", {})).values():
            yield from _config_classes(part, depth - 1)


def registrations(task: str | None) -> list[Root]:
    """Where the user's loaded modules register a task, which may be written `module:id`."""
    named, _, name = (task or "").rpartition(":")
    quoted = [f'"{name}"'.encode(), f"'{name}'".encode()]
    files = {
        module_name: absolute(file)
        for module_name, module in (list(sys.modules.items()) if name else ())
        if (not named or f"{module_name}.".startswith(f"{named}.") or named.endswith(f"{module_name}.py"))
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and "site-packages" not in file
        and file.endswith(".py")
        and is_users(absolute(file))
    }
    naming = [file for file in files.values() if any(one in file.read_bytes() for one in quoted)]
    own = [file for module_name, file in files.items() if module_name == named]  # for an id that is put together
    found = [file for file in naming if _has(file, name)] or [file for file in own if _has(file, name)]
    return [Root(file, name) for file in sorted(set(found))]


def _has(file: Path, task: str) -> bool:
    with contextlib.suppress(SyntaxError, ValueError):
        module = read_module(file)
        return task in module.definitions or module.registration(task) is not None
    return False
