"""Run a policy on held-out seeds. What it was paid and what it did are measured apart."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.audit.evaluation import Evaluation
from rewardkg.envs.making import make_batch
from rewardkg.envs.poses import PoseRecorder
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.expr.nodes import Array
from rewardkg.returns.episodes import over_episodes
from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.ranges import outside
from rewardkg.spec.models import RewardSpec
from rewardkg.training.ppo import TRAINING_SEEDS

Act = Callable[[Any], Any]  # from a batch of observations to a batch of actions
_LONGEST_EPISODE = 10_000  # for a task with no time limit of its own


@dataclass(frozen=True)
class Episode:
    """Each array but those of `start` has an entry for each step."""

    start: dict[str, Array]
    log: dict[str, Array]  # the reward, the signals and the simulator's flags
    terms: dict[str, Array]
    metrics: dict[str, Array]
    violations: dict[str, Array]


class HeldOut:
    """Environments whose seeds training never uses. Every policy meets the same ones."""

    def __init__(self, spec: RewardSpec, episodes: int, threads: int = 0) -> None:
        self._spec = spec
        self.env = VectorRewardWrapper(make_batch(spec.environment, episodes, threads), spec, metrics=True)

    def close(self) -> None:
        self.env.close()

    def play(self, act: Act, recorder: PoseRecorder | None = None) -> list[Episode]:
        env, steps = self.env, []
        lengths, running = np.zeros(env.num_envs, int), np.ones(env.num_envs, bool)
        observations, _ = env.reset(seed=TRAINING_SEEDS)
        start = env.reset_values
        for _ in range(self._spec.environment.max_steps or _LONGEST_EPISODE):
            observations, rewards, terminated, truncated, info = env.step(act(observations))
            groups = (info.get(f"reward_{group}", {}) for group in ("terms", "metrics", "violations"))
            steps.append(({"reward": rewards} | env.step_values, *groups))
            if recorder and running[0]:
                recorder.record()
            lengths += running
            running &= ~(ended := terminated | truncated)
            if not running.any():
                break
            if ended.any():
                observations, _ = env.reset(options={"reset_mask": ended})
        traces = [
            {name: np.array([step[name] for step in group], float) for name in group[0]}  # [steps, episodes, ...]
            for group in zip(*steps, strict=True)
        ]
        return [
            Episode(
                {name: values[i] for name, values in start.items()},
                *({name: values[:length, i] for name, values in trace.items()} for trace in traces),
            )
            for i, length in enumerate(lengths)
        ]

    def baselines(self) -> dict[str, Evaluation]:
        """Doing nothing (the action nearest to zero), and acting at random."""
        one: Any = self.env.single_action_space
        limits = (one.low, one.high) if isinstance(one, spaces.Box) else (one.start, one.start + one.n - 1)
        nothing = np.clip(np.zeros((self.env.num_envs, *one.shape)), *limits).astype(one.dtype)
        anything = copy.deepcopy(self.env.action_space)
        anything.seed(0)
        acts: dict[str, Act] = {"idle": lambda _: nothing.copy(), "random": lambda _: anything.sample()}
        return {name: measure(self._spec, self.play(act)) for name, act in acts.items()}


@np.errstate(invalid="ignore", over="ignore")  # a metric may be no number, which the verdict then says
def measure(spec: RewardSpec, episodes: list[Episode]) -> Evaluation:
    def return_of(rewards: Any) -> Any:
        is_average = spec.return_.kind == "average"
        return np.mean(rewards) if is_average else rewards @ spec.return_.discount ** np.arange(len(rewards))

    rewards = {"total": [episode.log["reward"] for episode in episodes]}
    for role, names in (("base", spec.base), ("shaping", spec.shaping)):
        rewards[role] = [sum((one.terms[name] for name in names), 0 * one.log["reward"]) for one in episodes]
    sizes = {name: float(sum(np.abs(one.terms[name]).sum() for one in episodes)) for _, name, _ in spec.terms()}
    whole = sum(sizes.values()) or 1.0
    by_episode = {
        name: [float(over_episodes(metric.over, episode.metrics[name], [0])[0]) for episode in episodes]
        for name, metric in spec.objective.metrics.items()
    }
    return Evaluation(
        paid=Estimate.of([paid.sum() for paid in rewards["total"]]),
        steps=Estimate.of(list(map(len, rewards["total"]))),
        returns={part: Estimate.of(list(map(return_of, paid))) for part, paid in rewards.items()},
        terms={name: Estimate.of([one.terms[name].sum() for one in episodes]) for name in sizes},
        metrics={name: Estimate.of(values) for name, values in by_episode.items()},
        violations={name: Estimate.of([one.violations[name].sum() for one in episodes]) for name in spec.constraints},
        shares={name: size / whole for name, size in sizes.items()},
        by_episode=by_episode,
    )


def out_of_range(spec: RewardSpec, episodes: list[Episode]) -> tuple[str, ...]:
    """The signals that broke an assumption of the checker's proofs."""
    return tuple(
        name
        for name, signal in sorted(spec.environment.signals.items())
        if any(name in episode.log and outside(signal, episode.log[name]).any() for episode in episodes)
    )
