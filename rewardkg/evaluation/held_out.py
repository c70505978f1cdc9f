"""Observe a policy, and the baselines, on episodes that training never saw."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import RewardError
from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.evaluation.runs import Observed
from rewardkg.expr.nodes import Array
from rewardkg.simulators.baselines import baselines
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.policies.policy import Policy
from rewardkg.simulators.poses import PoseRecorder
from rewardkg.simulators.rollout import TRAINING_SEEDS, Player, Rollout
from rewardkg.store.episodes import episodes_as_log
from rewardkg.verdicts.evaluation import Evaluation, Measurement

OnPlayerStep = Callable[[str, int], None]  # who is playing, and at which step
MOST_EPISODES = 1000
_WIDEST = 64  # environments
_STEERING_SEED = 500_000


@dataclass(frozen=True)
class HeldOut:
    """Every player meets the same episodes, and each `seed` has its own."""

    reward: CheckedReward
    episodes: int
    seed: int = 0
    env: Any = None
    threads: int = 0
    on_step: OnPlayerStep | None = None

    def observe(self, policy: Policy, keeps_episodes: bool = True) -> Observed:
        (observed,) = self.observe_each([policy], keeps_episodes)
        return observed

    def observe_each(self, policies: Iterable[Policy], keeps_episodes: bool = True) -> Iterator[Observed]:
        """Play each policy in one simulator, with the baselines played once."""
        with self._rollout() as rollout:
            others = None
            for policy in policies:
                measured, attachments = self._measured(rollout, policy, keeps_episodes)
                others = self._baselines(rollout) if others is None else others
                code = rollout.simulator.setup.code
                yield Observed(measured.evaluation(), others, measured.extents, list(policy.notes), attachments, code)

    def measure(self, policy: Policy) -> Evaluation:
        with self._rollout() as rollout:
            return self._measured(rollout, policy, False)[0].evaluation()

    def _measured(self, rollout: Rollout, policy: Policy, keeps_episodes: bool) -> tuple[Measurement, dict[str, bytes]]:
        recorder = PoseRecorder(rollout.simulator.robot() if keeps_episodes else None)
        measured, logs = Measurement(self.reward.resolved), list[str]()
        for scored in self._scored(rollout, "policy", lambda _: policy.start(rollout.simulator), recorder):
            if keeps_episodes:
                logs.append(episodes_as_log(scored.episodes, scored.rewards, after=measured.episodes))
            measured.take_in(scored)
        attachments = {"episodes": "".join(logs).encode()} if logs else {}
        if poses := recorder.poses():
            attachments["poses"] = json.dumps(poses, separators=(",", ":")).encode()
        return measured, attachments

    def baselines(self) -> dict[str, Evaluation]:
        with self._rollout() as rollout:
            return self._baselines(rollout)

    def try_out(self, policy: Policy) -> None:
        """Raise now whatever would keep this policy from being observed for the way that it sees the simulator."""
        with open_simulator(self.reward, self.env, 1) as simulator:
            Rollout(simulator, self.reward.resolved)
            policy.start(simulator)

    @contextlib.contextmanager
    def _rollout(self) -> Iterator[Rollout]:
        batches = -(-self.episodes // _WIDEST)
        with open_simulator(self.reward, self.env, -(-self.episodes // batches), self.threads) as simulator:
            yield Rollout(simulator, self.reward.resolved)

    def _baselines(self, rollout: Rollout) -> dict[str, Evaluation]:
        found = {}
        for name, player in baselines(rollout, self.seed).items():
            measured = Measurement(self.reward.resolved)
            for scored in self._scored(rollout, name, player, PoseRecorder(None)):
                measured.take_in(scored)
            found[name] = measured.evaluation()
        return found

    def _scored(self, rollout: Rollout, name: str, player: Player, recorder: PoseRecorder) -> Iterator[ScoredEpisodes]:
        def on_step(step: int, episodes: Array) -> None:
            recorder.on_step(step, episodes)
            if self.on_step:
                self.on_step(name, step)

        def checked(episodes: Episodes) -> ScoredEpisodes:
            scored = scorer.score(episodes)
            scored.refuse_non_finite()
            return scored

        scorer = RewardScorer(self.reward.resolved)
        first = TRAINING_SEEDS + MOST_EPISODES * self.seed
        try:
            yield from map(
                checked, rollout.batches(player, range(first, first + self.episodes), rollout.horizon, on_step)
            )
        except RewardError as fault:
            raise RewardError(f"on the held-out episodes, {fault}") from fault


def for_steering(reward: CheckedReward, env: Any, threads: int = 0) -> HeldOut:
    """A few episodes, and others than a verdict is given on, since the weights are chosen by them."""
    is_short = (reward.spec.environment.max_steps or 1000) <= 100
    return HeldOut(reward, 16 if is_short else 8, _STEERING_SEED, env, threads)
