"""A first spec for a Gymnasium task: its signals, clock and time limit, paying the task's own reward."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.expr import limits

_MOST_RANGES = 64  # a longer array gets one range for all its elements
_UNBOUNDED = 1e30  # some tasks write the largest float for "no bound"


def declared_by(env: Any) -> tuple[dict[str, Any], list[str]]:
    """The keys of its environment, and notes on what was left out. Each signal is under its `from`."""
    notes: list[str] = []
    signals = dict(_signals("obs", env.observation_space, notes)) | dict(_signals("action", env.action_space, notes))
    env.action_space.seed(0)
    at_reset = env.reset(seed=0)[1]
    for key, value in env.step(env.action_space.sample())[4].items():
        array = np.asarray(value) if isinstance(value, int | float | np.ndarray | np.generic) else np.empty(0)
        if array.dtype.kind in "biuf" and 0 < array.size <= limits.ELEMENTS:
            signals[_under("info", key)] = {"shape": array.shape, "initial": None if key in at_reset else 0}
    declared: dict[str, Any] = {"signals": signals}
    if isinstance(dt := getattr(env.unwrapped, "dt", getattr(env.unwrapped, "tau", None)), float):
        declared["dt"] = float(f"{dt:.12g}")
    if env.spec and env.spec.max_episode_steps:
        declared |= {"max_steps": env.spec.max_episode_steps, "time_limit": "truncate"}
    return declared, notes


def _under(origin: str, key: Any) -> str:
    return f"{origin}.{key}" if str(key).isidentifier() else f'{origin}["{key}"]'


def _signals(origin: str, space: spaces.Space[Any], notes: list[str]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _signals(_under(origin, key), part, notes)
    elif isinstance(space, spaces.Tuple):
        for position, part in enumerate(space):
            yield from _signals(f"{origin}[{position}]", part, notes)
    elif (ends := _ends(space)) and ends[0].size <= limits.ELEMENTS:
        yield origin, {"shape": ends[0].shape, "range": _range(*ends)}
    else:
        notes.append(f"`{origin}` has no signal, since it is a {type(space).__name__} of no numbers, or of too many")


def _ends(space: spaces.Space[Any]) -> tuple[Any, Any] | None:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.asarray(space.start), np.asarray(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    return (np.zeros(space.shape), np.ones(space.shape)) if isinstance(space, spaces.MultiBinary) else None


def _range(low: Any, high: Any) -> Any:
    if low.size > _MOST_RANGES or ((low == low.flat[0]).all() and (high == high.flat[0]).all()):
        low, high = low.min(), high.max()
    pairs = np.stack([low, high], -1)
    typed = (pairs.astype(str) if pairs.dtype.kind == "f" else pairs).astype(float)  # 0.6, and not 0.60000002
    is_open = np.abs(typed) > _UNBOUNDED
    return None if is_open.all() else np.where(is_open, np.array(None), typed).tolist()
