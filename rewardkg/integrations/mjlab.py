"""mjlab: import a task's reward, run a spec beside it or in its place, and judge a policy."""

from __future__ import annotations

from typing import Any

from rewardkg.checking import api
from rewardkg.importing.managers import import_managers
from rewardkg.importing.tasks import announced
from rewardkg.integrations.managers import evaluate
from rewardkg.simulators.managers.attachment import Attachment, Mode
from rewardkg.simulators.managers.mjlab_tasks import gamma_of
from rewardkg.spec.models import RewardSpec

__all__ = ["Attachment", "attach", "evaluate", "import_reward"]


def import_reward(env: Any, task: str | None = None, *, gamma: float | None = None) -> RewardSpec:
    """The environment's reward and endings as a spec, with each term traced and checked on fresh inputs.

    The environment is not stepped or changed. Warnings name the terms that are opaque, and all that was assumed.

    Args:
        env: With two environments or more.
        task: Its id in mjlab's registry. With it, gamma is the agent config's, and commands can make the simulator.
        gamma: The discount that you train with.
    """
    if gamma is None and task:
        gamma = gamma_of(task)
    return announced(import_managers(env, (task or "mjlab-task").rpartition(":")[2], gamma, {"mjlab": task}))


def attach(env: Any, spec: api.Source, mode: Mode = "shadow", *, total_steps: int | None = None) -> Attachment:
    """Run a spec inside the environment's reward manager, following the weights that a curriculum changes.

    Args:
        mode: "shadow" leaves the reward as it is, and reports where the spec differs. "replace" pays the spec.
        total_steps: Of the whole training and all environments, if the spec has schedules.

    Raises:
        RewardError: If the spec's dt, or a signal's path, shape or labels, do not fit the environment.
    """
    return Attachment(env, spec, mode, "zero", total_steps)  # mjlab pays 0 for a term that is not finite
