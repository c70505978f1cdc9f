"""The training of one job, under its monitor. A steered one may start afresh, or go on, within twice its steps."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from rewardkg.common.findings import TrainingStopped
from rewardkg.evaluation.held_out import for_steering
from rewardkg.simulators.policies.policy import Origin
from rewardkg.simulators.policies.stored import StoredPolicy
from rewardkg.store.store import Store
from rewardkg.training.ppo.job import Job, Progress
from rewardkg.training.ppo.trainer import Trainer
from rewardkg.training.watching.monitor import TrainingMonitor
from rewardkg.verdicts.evaluation import Evaluation

# In units of the job's steps.
_BUDGET, _KEPT_FOR_LOOKS = 2.0, 0.04
_SHORTEST_RESTART, _SHORTEST_EXTENSION = 0.7, 0.15


class Session:
    def __init__(self, job: Job, progress: Progress, threads: int = 0, store: Store | None = None) -> None:
        """With a store it is the user's own run, whose alarms are printed and whose spikes are saved."""
        self._job, self.progress, self._threads = job, progress, threads
        self.monitor = TrainingMonitor(
            job.reward,
            job.steps,
            job.steer,
            free=job.free,
            stop_on_alarm=job.stop_on_alarm,
            store=store,
            save_spikes=bool(store),
            verbose=bool(store),
        )
        if progress.monitor:
            self.monitor.load_state_dict(progress.monitor)
        self.monitor.skip_to(progress.done)
        self.monitor.play = self._play
        if self.monitor.pilot:
            self.monitor.pilot.owns_trainer = True
        progress.until = progress.until or job.steps
        self.on_step: Callable[[int], None] | None = None
        self.was_stopped = False
        self.trainer = self._new_trainer()

    def close(self) -> None:
        self.trainer.close()

    def policy(self) -> StoredPolicy:
        """A copy of the policy as it now is."""
        return StoredPolicy(self.trainer.policy.arrays(), Origin(""))

    def rollouts(self) -> Iterator[dict[str, float]]:
        """Train, and keep the progress up to date."""
        progress, pilot = self.progress, self.monitor.pilot
        origin = time.monotonic() - progress.seconds
        while progress.done < progress.until:
            self.trainer.on_step = self.on_step
            try:
                figures = self.trainer.learn(progress.since, progress.until, self._job.steps)
            except TrainingStopped:
                self.was_stopped = True
                return
            progress.done = self.trainer.done
            if pilot:
                self._steer()
            progress.seconds = time.monotonic() - origin
            yield figures

    def _steer(self) -> None:
        progress, pilot, steps = self.progress, self.monitor.pilot, self._job.steps
        assert pilot
        self.monitor.steer()
        has_ended = progress.done >= progress.until
        if has_ended and not (self._steps_left >= _SHORTEST_EXTENSION * steps and self.monitor.steer_at_the_end()):
            return
        left = self._steps_left
        if pilot.wants_restart and left >= _SHORTEST_RESTART * steps:
            progress.since, progress.until = progress.done, progress.done + min(left, steps)
            pilot.restarted(progress.done)
            self.monitor.start_policy()
            self.trainer.close()
            self.trainer = self._new_trainer()
        elif has_ended:
            progress.until += min(left, steps)
        pilot.wants_restart = False

    @property
    def _steps_left(self) -> int:
        """In whole rollouts."""
        left = (_BUDGET - _KEPT_FOR_LOOKS) * self._job.steps - self.progress.done - self.progress.played
        rollout = self._job.settings.whole_rollouts(1)
        return int(left // rollout) * rollout

    def _new_trainer(self) -> Trainer:
        job = self._job
        seed = (job.seed + self.progress.since) % 2**32
        return Trainer(job.reward, seed, job.settings, self.progress.done, self._threads, self.monitor)

    def _play(self) -> Evaluation:
        found = for_steering(self._job.reward, None, self._threads).measure(self.policy())
        self.progress.played += round(found.steps.mean * found.steps.samples)
        return found
