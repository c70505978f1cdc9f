"""Observe a policy, and the baselines, in mjlab or Isaac Lab."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rewardkg.api import CheckedReward
from rewardkg.audit.evaluation import Measurement, measure
from rewardkg.findings import RewardKGError
from rewardkg.managers import mjlab_tasks
from rewardkg.policies.policy import Origin, file_hash
from rewardkg.replay.writing import episodes_as_log
from rewardkg.workflows.outcomes import Observed, package_versions

OnStep = Callable[[str, int], None]


def observe_task(
    reward: CheckedReward, policy: Any, episodes: int, seed: int, on_step: OnStep | None
) -> tuple[Observed, Origin]:
    """In a new batch of the spec's mjlab task."""
    declared = reward.spec.environment
    assert declared.mjlab
    _checkpoint(reward, policy)  # a wrong name is refused before the wait
    with mjlab_tasks.made(declared.mjlab, 3 * episodes, declared.options) as env:
        return observe_in(env, reward, policy, episodes, seed, on_step)


def observe_in(
    env: Any, reward: CheckedReward, policy: Any, episodes: int, seed: int, on_step: OnStep | None = None
) -> tuple[Observed, Origin]:
    from rewardkg.managers.rollouts import play

    if checkpoint := _checkpoint(reward, policy):
        env, policy = mjlab_tasks.with_checkpoint(env, str(reward.spec.environment.mjlab), checkpoint)
        origin = Origin("rsl_rl", checkpoint.name, file_hash(checkpoint))
    else:
        is_rsl_rl = type(getattr(policy, "__self__", policy)).__module__.startswith("rsl_rl")
        name = getattr(policy, "__name__", type(policy).__name__)
        origin = Origin("rsl_rl" if is_rsl_rl else "unknown (a Python function)", name)
    origin.packages = package_versions(("mjlab", "isaaclab", "rsl-rl-lib"))
    played = play(env, reward, policy, episodes, seed, on_step)
    own = played.pop("policy")
    measured = Measurement(reward.spec).take_in(own)
    baselines = {name: measure(scored) for name, scored in played.items()}
    attachments = {"episodes": episodes_as_log(own.episodes, own.rewards).encode()}
    return Observed(measured.evaluation(), baselines, measured.extents, [], attachments), origin


def _checkpoint(reward: CheckedReward, policy: Any) -> Path | None:
    if callable(policy):
        return None
    if isinstance(policy, str | os.PathLike) and re.search(r"\.pth?$", os.fspath(policy)):
        if not reward.spec.environment.mjlab:
            raise RewardKGError("a checkpoint needs the spec's `mjlab` task; or pass runner.get_inference_policy()")
        return Path(policy)
    raise RewardKGError(
        f"{policy!r:.60} is no policy for this simulator; give an rsl_rl checkpoint (*.pt), "
        "or in Python a function from its observations to actions"
    )
