"""A spec inside a reward manager, with a monitor riding in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError
from rewardkg.compiler.results import RewardOutput
from rewardkg.compiler.reward import Guard
from rewardkg.integrations.rsl_rl import follow, follow_new_runners
from rewardkg.semantics.dependence import names_written
from rewardkg.simulators.managers.attachment import AttachedSpec, Mode
from rewardkg.spec.environment import Schedule
from rewardkg.spec.overrides import as_settings
from rewardkg.training.watching.monitor import TrainingMonitor

_STEPS_BETWEEN_LOGS = 24


class Attachment(AttachedSpec):
    """A spec that runs inside a reward manager. `progress`, from 0 to 1, drives its schedules.

    Attributes:
        monitor: The `TrainingMonitor` that sees each step.
    """

    def __init__(
        self,
        env: Any,
        spec: api.Source,
        mode: Mode,
        guard: Guard,
        total_steps: int | None,
        steer: bool,
        free: Sequence[str],
        stop_on_alarm: bool,
    ) -> None:
        if steer and mode == "shadow":
            raise RewardKGError(
                'a spec in "shadow" mode pays nothing, so steering it would do nothing; use mode="replace"'
            )
        self.reward = api.checked(spec, may_be_stale=mode == "shadow")
        self.monitor = TrainingMonitor(self.reward, total_steps, steer, free=free, stop_on_alarm=stop_on_alarm)
        self._steered: dict[str, float] = {}  # the monitor's weights, as they were last set
        self._followed: dict[str, float] = {}  # what the task's curricula have set
        self._logged: dict[str, torch.Tensor] = {}
        self._logged_at = 0
        super().__init__(env, self.reward, mode, guard, total_steps, live=as_settings(self.monitor.weights))
        follow_new_runners()

    def follow(self, runner: Any) -> None:
        """Keep the monitor's state in an rsl_rl runner's checkpoints. One that is made after `attach` needs no call."""
        follow(runner, self)

    def _live_values(self) -> Mapping[str, float]:
        """A curriculum and steering each move a weight by their own factor."""
        changes, monitor = dict(super()._live_values()), self.monitor
        if changes:
            self._followed |= changes
            self._tell_monitor(changes)
        if monitor.weights and (changes or monitor.weights is not self._steered):
            self._steered, terms = monitor.weights, {**self.spec.base, **self.spec.shaping}
            for (name, steered), setting in zip(monitor.weights.items(), as_settings(monitor.weights), strict=True):
                own = terms[name].weight
                assert isinstance(own, float)
                changes[setting] = self._followed.get(setting, own) * steered / own
        return changes

    def _tell_monitor(self, changes: Mapping[str, float]) -> None:
        weights = {key.removesuffix(".weight"): value for key, value in changes.items() if key.endswith(".weight")}
        parameters = {key.removesuffix(".value") for key in changes if key.endswith(".value")}
        resolved = self.reward.resolved
        readers = [one.name for one in resolved.payments if parameters & names_written(resolved, one.path)]
        self.monitor.weights_were_set(weights, [*weights, *readers])

    def _on_step(self, out: RewardOutput, signals: Mapping[str, torch.Tensor], progress: float) -> None:
        self.monitor.progress = progress
        self.monitor.update(out, self._env.action_manager.action, signals)

    def _figures(self) -> Mapping[str, torch.Tensor]:
        """The manager logs each term already, and rsl_rl prints every key, so only what it lacks is added."""
        if self._steps >= self._logged_at + _STEPS_BETWEEN_LOGS:
            self._logged_at = self._steps
            scheduled = (name for _, name, term in self.spec.terms() if isinstance(term.weight, Schedule))
            moving = {f"weights/{name}" for name in (*self.monitor.weights, *scheduled)}
            self._logged = {
                name: torch.tensor(value)
                for name, value in self.monitor.scalars().items()
                if name.startswith(("episode/metrics/", "step/metrics/", "violations/")) or name in moving
            }
        return self._logged
