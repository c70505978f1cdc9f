"""Make the environments that a spec names."""

from __future__ import annotations

from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, VectorEnv

from rewardkg.envs.divergence import DivergenceGuard
from rewardkg.findings import MissingExtra, RewardKGError
from rewardkg.registration import QUADRUPED
from rewardkg.spec.models import Environment


def make_batch(declared: Environment, count: int, threads: int = 0) -> VectorEnv[Any, Any, Any]:
    """Environments that never reset by themselves, so that each episode's last state can be read."""
    if declared.gymnasium is None:
        raise RewardKGError("the spec's environment has no `gymnasium` id, so there is nothing to run")
    options: dict[str, Any] = {"max_episode_steps": declared.max_steps} if declared.max_steps else {}
    options |= declared.options
    manual: dict[str, Any] = {"autoreset_mode": AutoresetMode.DISABLED}
    try:
        if declared.gymnasium == QUADRUPED:
            options.setdefault("threads", threads)
            return DivergenceGuard(gymnasium.make_vec(QUADRUPED, count, **options | manual))
        return DivergenceGuard(gymnasium.make_vec(declared.gymnasium, count, "sync", manual, **options))
    except MissingExtra:
        raise
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError) as fault:
        raise RewardKGError(f"cannot make `{declared.gymnasium}`: {fault}") from fault
