"""A spec's reward as a function of goals alone, which is what hindsight relabelling asks of an environment."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.compiler.scorer import Scorer
from rewardkg.compiler.state import STEP_INPUTS
from rewardkg.envs.signals import follow
from rewardkg.expr.nodes import Array
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.origins import parse_origin
from rewardkg.spec.resolved import resolve_whole
from rewardkg.spec.resolver import PROGRESS

_GOALS = ("achieved_goal", "desired_goal")


class GoalReward:
    """Raises RewardError if the reward needs more than the two goals and the simulator's own reward for them."""

    def __init__(self, spec: RewardSpec) -> None:
        resolved = resolve_whole(spec)
        total = resolved.total(resolved.payments)
        self._scorer = Scorer(resolved, [total])
        layout = self._scorer.layout
        self._origins = {}
        for name in layout.signals:
            origin = self._origins[name] = parse_origin(spec.environment.signals[name].from_ or "action")
            is_goal = origin.root == "obs" and origin.path[:1] in [(key,) for key in _GOALS]
            if not is_goal and origin.root != "reward":
                raise _refusal(f"the signal `{name}`")
        if layout.carried:
            raise _refusal("earlier steps, through `prev`, a potential or memory")
        if any(flag in total.inputs for flag in STEP_INPUTS if flag is not PROGRESS):
            raise _refusal("whether the episode ended")

    def __call__(self, achieved: Array, desired: Array, own_reward: Callable[[], Any], progress: float) -> Array:
        """The goals are [batch, ...]."""
        goals = dict(zip(_GOALS, (achieved, desired), strict=True))
        inputs = {flag: np.zeros(len(achieved), bool) for flag in STEP_INPUTS}
        inputs[PROGRESS] = np.full(len(achieved), progress, float)
        for name, node in self._scorer.layout.signals.items():
            origin = self._origins[name]
            values = own_reward() if origin.root == "reward" else follow(goals, origin.path, batched=True)
            inputs[node] = np.asarray(values, float).reshape(len(achieved), *node.shape)
        (rewards,) = self._scorer.on_inputs(inputs)
        if not np.isfinite(rewards).all():
            raise RewardError("the reward is not finite for a relabelled goal")
        return np.array(rewards)


def _refusal(needed: str) -> RewardError:
    return RewardError(
        f"hindsight relabelling gives `compute_reward` only the achieved and desired goals, but this reward also "
        f"reads {needed}; write it from obs.achieved_goal and obs.desired_goal alone, or train without relabelling"
    )
