"""Isaac Lab: import a manager-based task's reward, run a spec beside it or in its place, and judge a policy."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import Any

from rewardkg.checking import api
from rewardkg.importing.tasks import announced, import_live
from rewardkg.integrations.attachment import Attachment
from rewardkg.integrations.managers import evaluate
from rewardkg.simulators.managers.attachment import Mode
from rewardkg.spec.models import RewardSpec

__all__ = ["Attachment", "attach", "evaluate", "import_reward"]


def import_reward(env: Any, task: str | None = None, *, gamma: float | None = None) -> RewardSpec:
    """The environment's reward and endings as a spec, with each term traced and checked on fresh inputs.

    The environment is not stepped or changed. Warnings name the terms that are opaque, and all that was assumed.

    Args:
        env: Manager-based or direct, with two environments or more.
        task: What to name the spec after; by default, the id that the environment was made with.
        gamma: The discount that you train with; by default, that of the task's rsl_rl config.
    """
    registered = getattr(getattr(env, "unwrapped", env), "spec", None)
    if gamma is None and registered and (agent := registered.kwargs.get("rsl_rl_cfg_entry_point")):
        gamma = (pkgutil.resolve_name(agent) if isinstance(agent, str) else agent)().algorithm.gamma
    return announced(import_live(env, task or getattr(registered, "id", "isaaclab-task"), gamma))


def attach(
    env: Any,
    spec: api.Source,
    mode: Mode = "shadow",
    steer: bool = False,
    *,
    total_steps: int | None = None,
    free: Sequence[str] = (),
    stop_on_alarm: bool = False,
) -> Attachment:
    """Run a spec inside the environment's reward manager. It is as `rewardkg.integrations.mjlab.attach`."""
    return Attachment(env, spec, mode, False, total_steps, steer, free, stop_on_alarm)  # Isaac Lab passes a NaN on
