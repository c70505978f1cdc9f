"""How far training has come, for whatever pays a reward inside a user's own loop."""

from __future__ import annotations

from rewardkg.common.findings import RewardKGError


class FollowsSchedules:
    """Gives a class its `progress`, from 0 to 1, which is counted from the steps, or else set by the user."""

    def _follow(self, is_scheduled: bool, total_steps: int | None, progress: float | None = None) -> None:
        if total_steps is not None and (total_steps < 1 or progress is not None):
            raise RewardKGError("give either `total_steps`, which is at least 1, or `progress`")
        self._total_steps = total_steps
        self.progress = self._counted = 1.0 if progress is None and not is_scheduled else progress

    def _progress_after(self, steps: int) -> float:
        if self.progress != self._counted:  # the user has set it, and so taken over
            self._total_steps = None
        if self._total_steps:
            self.progress = self._counted = min(steps / self._total_steps, 1.0)
        if self.progress is None:
            raise RewardKGError(
                "the reward has a schedule, and nothing says how far training has come; pass `total_steps=`, or set "
                '`progress` before the first step: through outer wrappers, with env.set_wrapper_attr("progress", 0.5)'
            )
        return self.progress
