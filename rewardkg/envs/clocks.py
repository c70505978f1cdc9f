"""Hold a simulator to the spec's clock: the length of a step, and of an episode."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from rewardkg.common.findings import RewardKGError
from rewardkg.envs.stacks import layers

_SUBSTEPS = ("frame_skip", "decimation", "action_repeat", "n_substeps", "substeps")


def check_dt(env: Any, declared: float | None) -> None:
    base = env.unwrapped
    own = getattr(base, "tau" if type(base).__name__.startswith("CartPole") else "dt", None)
    if not declared or not isinstance(own, numbers.Real):
        return
    # In MuJoCo's tasks `dt` is the whole step. In others it may be one of several that the physics takes.
    is_whole_step = type(base).__module__.startswith(("gymnasium", "rewardkg"))
    counts = [1, *(getattr(base, name, None) for name in _SUBSTEPS if not is_whole_step)]
    if not any(isinstance(n, int) and math.isclose(n * float(own), declared, rel_tol=1e-4) for n in counts):
        raise RewardKGError(
            f"the spec's dt is {declared:g} s, but the environment's is {float(own):g} s; correct the spec, or if a "
            f"step does last {declared:g} s, say so with rewardkg.as_simulator(env)"
        )


def time_limit(env: Any) -> int | None:
    """The steps after which the environment cuts an episode."""
    if isinstance(env, VectorEnv):
        return getattr(env.unwrapped, "max_episode_steps", None)
    return min((layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)), default=None)


def allow_steps(env: Any, max_steps: int) -> bool:
    """Raise the task's registered time limit to the spec's, and say if it did. One that the user chose stays."""
    registered = gymnasium.registry.get(env.unwrapped.spec.id) if env.unwrapped.spec else None
    is_raised = False
    for layer in layers(env):
        if (
            isinstance(layer, TimeLimit)
            and registered
            and registered.max_episode_steps == layer._max_episode_steps < max_steps
        ):
            layer._max_episode_steps, layer._cached_spec, is_raised = max_steps, None, True
    if (limit := time_limit(env)) and limit < max_steps:
        warnings.warn(
            f"the environment cuts episodes at {limit} steps, before the spec's `max_steps` of {max_steps}; "
            f"make it with max_episode_steps={max_steps}",
            stacklevel=6,
        )
    return is_raised
