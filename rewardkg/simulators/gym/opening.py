"""A spec's Gymnasium task, or what a user gives of Gymnasium's or Stable-Baselines3's, as a `Simulator`."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from rewardkg.common.findings import RewardKGError
from rewardkg.compiler.state import SignalNames
from rewardkg.envs.stacks import layers
from rewardkg.simulators.gym.factory import SideBySide, creator_of, find_task, make_batch
from rewardkg.simulators.gym.simulator import GymnasiumSimulator
from rewardkg.simulators.gym.unwrapping import for_judging, tap_members
from rewardkg.simulators.gym.vec_env import VecEnvSimulator
from rewardkg.simulators.protocol import Simulator
from rewardkg.simulators.setups import freeze_normalisers, options_of, vec_layers


def named_by_spec(needs: SignalNames, width: int, threads: int, undo: contextlib.ExitStack) -> Simulator:
    batch = make_batch(needs.spec, width, threads, is_for_training=False)
    undo.callback(batch.close)
    simulator = GymnasiumSimulator(batch, needs, undo)
    task, options = find_task(needs.spec), needs.spec.environment.options
    if isinstance(task, EnvSpec):
        maker = creator_of(task)
        known: Any = {"task": task.id, "options": options_of(maker, task.kwargs | dict(options))}
    else:
        maker = task
        known = {"options": options_of(maker, options)}
    simulator.setup = dataclasses.replace(simulator.setup, **known)
    simulator.makers = [maker]
    simulator.uses_one_core = isinstance(batch, SideBySide)
    return simulator


def given_by_user(
    env: Any, make: Callable[[], Any] | None, needs: SignalNames, width: int, undo: contextlib.ExitStack
) -> Simulator:
    """Open the user's own environment as a simulator. `make` is the function that gave `env`, if one did."""
    declared = needs.spec.environment
    if make is None and hasattr(env, "reset"):
        undo.callback(_start_afresh, env)
    if hasattr(env, "step_wait") and hasattr(env, "env_is_wrapped"):
        return VecEnvSimulator(env, needs, undo)
    if isinstance(env, VectorEnv):
        tap_members(env.unwrapped, needs, undo)
        return GymnasiumSimulator(env, needs, undo)
    if not isinstance(env, gymnasium.Env) or hasattr(env.unwrapped, "num_envs"):
        raise RewardKGError(
            f"`env` is, or makes, a {type(env).__name__}. It can be a Gymnasium Env or VectorEnv, a Stable-Baselines3 "
            "VecEnv, a manager-based mjlab or Isaac Lab environment, or a subclass of rewardkg.Simulator"
        )
    others = [make() for _ in range(width - 1)] if make else []
    for other in others:
        undo.callback(other.close)
    return GymnasiumSimulator(SideBySide([for_judging(one, declared, undo) for one in (env, *others)]), needs, undo)


def _start_afresh(env: Any) -> None:
    """An episode that was under way cannot be put back, and the wrappers that were taken out have not seen it end."""
    stack = [*layers(env), *vec_layers(env)]
    stack += [layer for one in getattr(getattr(env, "unwrapped", env), "envs", ()) for layer in layers(one)]
    with contextlib.ExitStack() as undo:
        freeze_normalisers(stack, undo)
        env.reset()
