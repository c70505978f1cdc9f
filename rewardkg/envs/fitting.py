"""Make sure that a reward can be paid rightly on an environment, whether single or a batch."""

from __future__ import annotations

from typing import Any

from gymnasium.vector import AsyncVectorEnv

from rewardkg.compiler.reward import CompiledReward
from rewardkg.envs.clocks import allow_steps, check_dt
from rewardkg.envs.inner_wrappers import check_inner_wrappers, refuse_inner_recorders
from rewardkg.envs.stacks import is_marked, layers, members
from rewardkg.envs.taps import tap_of


def fit(env: Any, reward: CompiledReward, is_for_a_trainer: bool) -> None:
    """Raises RewardKGError if a wrapper or the clock is at odds with the spec. Raises a registered time limit."""
    declared = reward.spec.environment
    is_vouched_for = any(map(is_marked, layers(env)))
    with members(env) as singles:
        for one in (env, *singles):
            if (
                declared.max_steps
                and allow_steps(one, declared.max_steps)
                and isinstance(env.unwrapped, AsyncVectorEnv)
            ):
                env.unwrapped.set_attr("_max_episode_steps", declared.max_steps)
            if one is env or not is_vouched_for:
                check_inner_wrappers(one if is_for_a_trainer else tap_of(one) or one, reward)
                if is_for_a_trainer:
                    refuse_inner_recorders(one)
            if not any(map(is_marked, layers(one))) and not is_vouched_for:
                check_dt(one, declared.dt)
