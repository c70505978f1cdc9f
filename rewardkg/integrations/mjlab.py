"""mjlab: import a task's reward, run a spec beside it or in its place, and judge a policy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rewardkg.checking import api
from rewardkg.importing.managers import import_managers
from rewardkg.importing.tasks import announced
from rewardkg.integrations.attachment import Attachment
from rewardkg.integrations.managers import evaluate
from rewardkg.simulators.managers.attachment import Mode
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
    """Run a spec inside the environment's reward manager, and watch the training with the result's `monitor`.

    Args:
        mode: "shadow" leaves the reward as it is, and reports where the spec differs. "replace" pays the spec.
        steer: Move the weights where a target stalls. It needs "replace", and an on-policy trainer.
        total_steps: Of the whole training, over all environments and processes. Schedules need it, and so does steering
            under any trainer but rsl_rl.
        free: The terms that steering may move; by default, all that are not `fixed`.
        stop_on_alarm: At the first alarm, raise TrainingStopped from the environment's `step`.

    Raises:
        RewardError: If the spec's dt, or a signal's path, shape or labels, do not fit the environment.
    """
    return Attachment(
        env, spec, mode, "zero", total_steps, steer, free, stop_on_alarm
    )  # mjlab pays 0 for a term that is not finite
