"""A live environment is not ours to step, so a copy is stepped in its place."""

from __future__ import annotations

import copy
from typing import Any

from gymnasium.utils import EzPickle
from gymnasium.wrappers import TimeLimit

from rewardkg.envs.stacks import layers
from rewardkg.importing.interpreter.heap import as_table


def spare_of(env: Any) -> tuple[Any, list[str]]:
    """The simulator without the user's wrappers, and notes."""
    base = env.unwrapped
    try:
        spare = copy.deepcopy(base)
    except Exception:  # whatever it holds may refuse in any way
        return _limited(base, env), ["the environment cannot be copied, so it was itself reset and stepped"]
    if isinstance(base, EzPickle):  # it was made anew from its arguments, and lacks what was set on it since
        for name, value in vars(base).items():
            if type(value) in (bool, int, float, str) or (
                type(value) is not list
                and as_table(value) is not None
                and name in vars(spare)
                and getattr(value, "base", None) is None
            ):
                vars(spare)[name] = copy.deepcopy(value)
    return _limited(spare, env), []


def _limited(simulator: Any, env: Any) -> Any:
    limits = [layer._max_episode_steps for layer in layers(env) if type(layer) is TimeLimit]
    return TimeLimit(simulator, min(limits)) if limits else simulator
