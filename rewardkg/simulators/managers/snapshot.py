"""Put a live environment back as it was, so that its training goes on as if it had never been judged."""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import inspect
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch

_FRAMEWORKS = ("mjlab", "mujoco_warp", "isaaclab")


@contextlib.contextmanager
def restored_afterwards(env: Any) -> Iterator[None]:
    """mjlab's physics is among its arrays. Isaac Lab's lives outside Python, and its scene can save and load it."""
    scene = env.scene
    has_outer_physics = hasattr(scene, "get_state")
    physics = scene.get_state() if has_outer_physics else None
    outside = [env.sim, scene, *(scene[name] for name in scene.keys())] if has_outer_physics else []  # noqa: SIM118
    restorers = list(_restorers(env, {id(one) for one in outside}))
    try:
        yield
    finally:
        if has_outer_physics:
            scene.reset_to(physics)
            env.sim.forward()
        with torch.inference_mode():  # the only mode in which every tensor can be written
            for restore in restorers:
                restore()


def _restorers(env: Any, seen: set[int]) -> Iterator[Callable[[], object]]:
    """One for each array and each container that the framework's objects, and the user's terms, hold."""
    pending = [env, vars(env)]
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, torch.Tensor):
            if value.numel() and not any(
                size > 1 and not step for size, step in zip(value.shape, value.stride(), strict=True)
            ):
                yield functools.partial(value.copy_, value.detach().to("cpu", copy=True))
        elif type(value).__module__.startswith("warp") and hasattr(value, "assign"):
            if value.size and value.is_contiguous:
                warp = sys.modules["warp"]
                yield functools.partial(warp.copy, value, warp.clone(value, device="cpu"))
        elif isinstance(value, dict | list | deque):
            yield functools.partial(_refill, value, copy.copy(value))
            pending += value.values() if isinstance(value, dict) else value
            term = value.get("func") if isinstance(value, dict) else None  # it may be of any class
            if hasattr(term, "__dict__") and not (inspect.isroutine(term) or inspect.isclass(term)):
                pending.append(vars(term))
        elif isinstance(value, tuple):
            pending += value
        elif _is_of_a_framework(value):
            pending.append(vars(value))


def _is_of_a_framework(value: Any) -> bool:
    is_known = any(kind.__module__.startswith(_FRAMEWORKS) for kind in type(value).__mro__)
    return (is_known and hasattr(value, "__dict__") and not isinstance(value, enum.Enum)) or type(
        value
    ) is types.SimpleNamespace


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)
