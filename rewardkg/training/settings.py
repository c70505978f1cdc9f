"""The settings of the built-in PPO. They need no torch, so that the command line can list them."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

from rewardkg.common.findings import RewardKGError, did_you_mean

STEPS = 400_000


def _setting(default: float, low: float, high: float, meaning: str) -> Any:
    return dataclasses.field(default=default, metadata={"low": low, "high": high, "meaning": meaning})


@dataclasses.dataclass(frozen=True)
class Settings:
    environments: int = _setting(64, 1, 16_384, "Simulators that are stepped side by side.")
    rollout_steps: int = _setting(32, 1, 65_536, "Steps of each simulator between updates.")
    epochs: int = _setting(5, 1, 1000, "Passes over each rollout.")
    minibatches: int = _setting(4, 1, 65_536, "Gradient steps in each pass.")
    first_learning_rate: float = _setting(1e-3, 0, 1, "Adam's learning rate at the start.")
    last_learning_rate: float = _setting(1e-4, 0, 1, "The rate at the end; by default a tenth of the first.")
    first_log_std: float = _setting(-0.5, -10, 3, "Log deviation of Box actions at the start.")
    gae_lambda: float = _setting(0.95, 0, 1, "Lambda of generalised advantage estimation.")
    clip_ratio: float = _setting(0.2, 1e-6, 1, "How far the probability ratio may leave 1.")
    max_gradient_norm: float = _setting(0.5, 1e-6, 1e6, "Each network's gradient is clipped to this.")
    average_reward_rate: float = _setting(0.5, 0, 1, "How fast the average reward follows the TD errors.")

    @staticmethod
    def chosen(**given: Any) -> Settings:
        """The defaults with these in their place. Raises RewardKGError if PPO cannot run on them."""
        names = [field.name for field in dataclasses.fields(Settings)]
        for unknown in given.keys() - names:
            hint = did_you_mean(unknown, names) or f"they are {', '.join(names)}"
            raise RewardKGError(f"the built-in PPO has no setting `{unknown}`; {hint}")
        if "first_learning_rate" in given:
            given.setdefault("last_learning_rate", given["first_learning_rate"] / 10)
        settings = Settings(**given)
        for field in dataclasses.fields(settings):
            low, high = field.metadata["low"], field.metadata["high"]
            if not low <= getattr(settings, field.name) <= high:
                raise RewardKGError(f"{flag(field.name)} must be from {low:g} to {high:g}, not {given[field.name]:g}")
        size = settings.whole_rollouts(1)
        if size % settings.minibatches:
            raise RewardKGError(
                f"a rollout of {size:,} steps (--environments times --rollout-steps) does not split into "
                f"{settings.minibatches} equal --minibatches"
            )
        return settings

    def whole_rollouts(self, steps: int) -> int:
        size = self.environments * self.rollout_steps
        return math.ceil(steps / size) * size


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")
