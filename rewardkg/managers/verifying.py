"""Hold a spec to a reward manager on a rollout of random actions, with resets."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch

from rewardkg.api import CheckedReward
from rewardkg.audit.verification import Verification
from rewardkg.compiler.reward import Guard
from rewardkg.managers.attachment import Attachment
from rewardkg.managers.rollouts import stepping
from rewardkg.spec.resolver import STEPS_TAKEN


def verify_managers(
    env: Any, reward: CheckedReward, steps: int, seed: int, tolerance: float, skip: Collection[str], guard: Guard
) -> Verification:
    """`steps` are of all the environments together."""
    rounds = -(-steps // env.num_envs)
    with stepping(env, seed):
        env.reset()
        attachment = Attachment(env, reward, "shadow", guard, tolerance=tolerance, warns=False)
        if STEPS_TAKEN not in reward.resolved.memory.values():
            # Each first episode is near its time limit, so that a short rollout has resets.
            env.episode_length_buf += (
                env.max_episode_length - torch.randint_like(env.episode_length_buf, rounds)
            ).clamp(min=0)
        last = env.action_manager.action
        vigour = torch.logspace(-1, 0.7, env.num_envs, device=last.device)[:, None]  # from gentle to violent
        try:
            for _ in range(rounds):
                env.step(vigour * torch.randn_like(last))
            return attachment.report(skip)
        finally:
            attachment.detach()
