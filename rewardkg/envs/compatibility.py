"""Make sure that a reward can be paid rightly on an environment, whether single or a batch."""

from __future__ import annotations

import contextlib
from typing import Any

from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import TimeLimit

from rewardkg.compiler.reward import CompiledReward
from rewardkg.envs.clocks import allow_steps, check_dt
from rewardkg.envs.inner_wrappers import check_inner_wrappers, refuse_inner_recorders
from rewardkg.envs.stacks import is_marked, layers, members
from rewardkg.envs.taps import tap_of
from rewardkg.spec.environment import Environment


def fit(env: Any, reward: CompiledReward, is_for_a_trainer: bool) -> None:
    """Raises RewardKGError if a wrapper or the clock is at odds with the spec. Raises a registered time limit."""
    with members(env) as singles:
        for one in (env,) if any(map(is_marked, layers(env))) else (env, *singles):
            check_inner_wrappers(one if is_for_a_trainer else tap_of(one) or one, reward)
            if is_for_a_trainer:
                refuse_inner_recorders(one)
        _fit_clocks(env, singles, reward.spec.environment)


def fit_clocks(env: Any, declared: Environment, undo: contextlib.ExitStack) -> None:
    """Fit the environment's time limits to the spec's, until `undo` puts them back."""
    with members(env) as singles:
        for layer in (layer for one in singles for layer in layers(one) if isinstance(layer, TimeLimit)):
            undo.callback(setattr, layer, "_max_episode_steps", layer._max_episode_steps)
        _fit_clocks(env, singles, declared)


def _fit_clocks(env: Any, singles: list[Any], declared: Environment) -> None:
    is_vouched_for = any(map(is_marked, layers(env)))
    for one in (env, *singles):
        if declared.max_steps and allow_steps(one, declared.max_steps) and isinstance(env.unwrapped, AsyncVectorEnv):
            env.unwrapped.set_attr("_max_episode_steps", declared.max_steps)
        if not is_vouched_for and not any(map(is_marked, layers(one))):
            check_dt(one, declared.dt)
