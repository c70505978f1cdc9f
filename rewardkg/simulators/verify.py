"""`verify`: step a simulator with random actions, and compare the spec with its own reward."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.rollout import Act, Player, Rollout
from rewardkg.verdicts.verification import Verification

STEPS = 2000
_ENVIRONMENTS, _MOST_AT_ONCE = 4, 16
_HOLDS = (1, 1, 5, 25)  # steps for which an environment keeps an action; holding one reaches further states
_LONGEST = 0.8  # of the steps, so that every environment also starts a second episode


def verify(
    spec: api.Source,
    steps: int = STEPS,
    seed: int = 0,
    *,
    env: Any = None,
    tolerance: float | None = None,
    skip: Collection[str] = (),
) -> Verification:
    """Step a simulator with random actions, and compare the spec with the simulator's own reward.

    Args:
        spec: Anything that `check` takes.
        steps: Of all the environments together.
        env: The simulator, as for `evaluate`. By default, the one that the spec names.
        tolerance: The relative error to allow: by default 1e-4 of the reward, or in a reward manager 1e-5 of each term.
        skip: In a reward manager, terms that are known to differ.

    Raises:
        RewardKGError: If the simulator cannot be made, or lacks a signal.
    """
    reward = api.checked(spec, may_be_stale=True)
    if steps < 1 or (tolerance is not None and not 0 <= tolerance < 0.5):
        raise RewardKGError("`steps` must be 1 or more, and `tolerance` from 0 to below 0.5")
    if unknown := set(skip) - {name for _, name, _ in reward.spec.terms()}:
        raise RewardKGError(f"there is no term `{min(unknown)}` to skip")
    with (
        open_simulator(reward, env, _ENVIRONMENTS) as simulator,
        simulator.reward_check(reward, tolerance, skip) as check,
    ):
        rollout = Rollout(simulator, reward.resolved, keeps_own_reward=True)
        player = _explorer(rollout, seed)
        count = min(simulator.num_envs, _MOST_AT_ONCE)
        longest = min(rollout.horizon, max(int(_LONGEST * steps / count), 1))
        while (left := steps - rollout.steps) > 0:
            seeds = [seed + rollout.steps + number for number in range(min(count, left))]
            check.take_in(rollout.play(player, seeds, min(longest, left // len(seeds))))
        return check.verification()


def _explorer(rollout: Rollout, seed: int) -> Player:
    """Random actions. Where they have no bounds, they range from gentle to violent."""
    simulator, space = rollout.simulator, rollout.actions
    sample = space.sampler(simulator.num_envs, seed)
    by_row = (-1, *[1] * len(space.space.shape or ()))
    holds = np.resize(_HOLDS, simulator.num_envs).reshape(by_row)
    vigour = np.logspace(-0.8, 0.9, simulator.num_envs).reshape(by_row)

    def start(_: object) -> Act:
        held: Any = None
        steps = itertools.count()

        def act(_: object) -> Any:
            nonlocal held
            fresh = sample(masks := simulator.action_masks())
            if space.idle is None or masks is not None:
                return fresh
            if space.is_continuous and not space.is_bounded:
                fresh = np.clip(vigour * fresh, space.space.low, space.space.high)
            held = np.where(next(steps) % holds == 0, fresh, fresh if held is None else held)
            return held

        return act

    return start
