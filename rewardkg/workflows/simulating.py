"""Observe a policy, and the baselines, on held-out episodes."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass

from rewardkg.api import CheckedReward
from rewardkg.audit.evaluation import Evaluation, Measurement, measure
from rewardkg.envs.making import EnvFactory
from rewardkg.envs.poses import PoseRecorder
from rewardkg.envs.rollouts import HeldOut, OnStep
from rewardkg.findings import RewardError
from rewardkg.policies.policy import AnyPolicy
from rewardkg.replay.writing import episodes_as_log
from rewardkg.workflows.outcomes import Observed


@dataclass(frozen=True)
class Simulation:
    reward: CheckedReward
    episodes: int
    seed: int = 0
    factory: EnvFactory | None = None
    threads: int = 0
    on_step: OnStep | None = None

    def observe(self, policy: AnyPolicy) -> Observed:
        spec = self.reward.spec
        with self._held_out() as held_out:
            act = policy.acting_in(held_out.env.single_observation_space, held_out.env.single_action_space)
            recorder = PoseRecorder(held_out.env)
            with _placing_faults():
                scored = held_out.play(act, recorder)
            baselines = _baselines(held_out)
            poses = recorder.poses()
        attachments = {"episodes": episodes_as_log(scored.episodes, scored.rewards).encode()}
        if poses:
            attachments["poses"] = json.dumps(poses, separators=(",", ":")).encode()
        measured = Measurement(spec).take_in(scored)
        return Observed(measured.evaluation(), baselines, measured.extents, list(policy.notes), attachments)

    def baselines(self) -> dict[str, Evaluation]:
        with self._held_out() as held_out:
            return _baselines(held_out)

    def try_out(self, policy: AnyPolicy) -> None:
        """Raise now whatever would keep this policy from being observed for its spaces."""
        with contextlib.closing(HeldOut(self.reward, 1, factory=self.factory)) as held_out:
            policy.acting_in(held_out.env.single_observation_space, held_out.env.single_action_space)

    def _held_out(self) -> contextlib.closing[HeldOut]:
        return contextlib.closing(
            HeldOut(self.reward, self.episodes, self.threads, self.seed, self.factory, self.on_step)
        )


def _baselines(held_out: HeldOut) -> dict[str, Evaluation]:
    with _placing_faults():
        return {name: measure(episodes) for name, episodes in held_out.baselines().items()}


@contextlib.contextmanager
def _placing_faults() -> Iterator[None]:
    try:
        yield
    except RewardError as fault:
        raise RewardError(f"on the held-out episodes, {fault}") from fault
