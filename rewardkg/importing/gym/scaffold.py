"""What a Gymnasium task says of itself: its clock and time limit, and a signal for each part of what a step gives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from rewardkg.envs.stacks import layers
from rewardkg.expr import limits
from rewardkg.importing.formulas import Leaf
from rewardkg.importing.gym.recording import Recording
from rewardkg.importing.known_ranges import as_range


def clock_of(env: Any) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if isinstance(dt := getattr(env.unwrapped, "dt", getattr(env.unwrapped, "tau", None)), float) and dt > 0:
        keys["dt"] = float(f"{dt:.12g}")
    if steps := [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]:
        keys |= {"max_steps": min(steps), "time_limit": "truncate"}
    return keys


def signals_of(env: Any, recording: Recording, occasional: list[str]) -> tuple[dict[str, Leaf], list[str]]:
    """Propose signals, each under its `from`, and notes on what was left out.

    Some step may give the `occasional` info.
    """
    notes: list[str] = []
    found: dict[str, Mapping[str, Any]] = {"reward": {"shape": (), "kind": "reward"}}
    found |= dict(_signals("obs", env.observation_space, notes)) | dict(_signals("action", env.action_space, notes))
    steps = [recording.infos[state] for state in recording.after]
    for key in dict.fromkeys(key for info in steps for key in info):
        values = [info[key] for info in recording.infos if key in info]
        if isinstance(key, str) and len({one.shape for one in values}) == 1 and 0 < values[0].size <= limits.ELEMENTS:
            lack = "default" if any(key not in info for info in steps) else "initial"
            is_flag = all(one.dtype == bool for one in values)
            keys = {"shape": values[0].shape, "range": (0, 1) if is_flag else None}
            found[under("info", key)] = keys | ({lack: 0} if len(values) < len(recording.infos) else {})
    for key in occasional:
        found.setdefault(under("info", key), {"shape": (), "default": 0})
    return {origin: _leaf(origin, keys) for origin, keys in found.items()}, notes


def _leaf(origin: str, keys: Mapping[str, Any]) -> Leaf:
    words = re.findall(r"\w+", origin.replace("reward", "own_reward") if origin == "reward" else origin)
    is_keyed = len(words) > 1 and not words[1].isdigit()
    return Leaf("signal", ["_".join(words[is_keyed:]), "_".join(words)], keys["shape"], keys={"from": origin, **keys})


def under(origin: str, key: Any) -> str:
    return f"{origin}.{key}" if str(key).isidentifier() else f'{origin}["{key}"]'


def _signals(origin: str, space: spaces.Space[Any], notes: list[str]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _signals(under(origin, key), part, notes)
    elif isinstance(space, spaces.Tuple):
        for position, part in enumerate(space):
            yield from _signals(f"{origin}[{position}]", part, notes)
    elif (ends := _ends(space)) and ends[0].size <= limits.ELEMENTS:
        yield origin, {"shape": ends[0].shape, "range": as_range(*ends)}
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
