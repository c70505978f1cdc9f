"""Run a policy on held-out seeds. What it was paid and what it did are measured apart."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewardkg.envs.making import make_batch
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.expr.nodes import Array
from rewardkg.returns import Estimate
from rewardkg.spec.models import RewardSpec
from rewardkg.training.ppo import TRAINING_SEEDS

_LONGEST_EPISODE = 10_000  # for a task with no time limit of its own
_OVER: dict[str, Callable[[Array], Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "min": np.min,
    "max": np.max,
    "last": lambda values: values[-1],
}


@dataclass(frozen=True)
class Evaluation:
    """For one episode. `paid` and `terms` are plain sums; `returns` are under the spec's own definition."""

    paid: Estimate
    returns: dict[str, Estimate]  # total, and base and shaping before any clip
    steps: Estimate
    terms: dict[str, Estimate]
    metrics: dict[str, Estimate]
    violations: dict[str, Estimate]  # steps on which each constraint was broken
    # For each episode, its values at reset and by step: the signals, the simulator's flags and the reward.
    episodes: list[tuple[dict[str, Array], dict[str, Array]]] = field(default_factory=list, repr=False)


def evaluate(spec: RewardSpec, act: Callable[[Any], Any], episodes: int = 10) -> Evaluation:
    """`act` maps a batch of observations to a batch of actions."""
    traces: dict[tuple[str, str], list[Array]] = defaultdict(list)
    lengths, running = np.zeros(episodes, int), np.ones(episodes, bool)
    with contextlib.closing(VectorRewardWrapper(make_batch(spec.environment, episodes), spec, metrics=True)) as env:
        observations, _ = env.reset(seed=TRAINING_SEEDS)
        start = env.reset_values
        for _ in range(spec.environment.max_steps or _LONGEST_EPISODE):
            observations, rewards, terminated, truncated, info = env.step(act(observations))
            traces["total", ""].append(rewards)
            for name, values in ({"reward": rewards} | env.step_values).items():
                traces["log", name].append(values)
            for role, terms in (("base", spec.base), ("shaping", spec.shaping)):
                traces[role, ""].append(sum((info["reward_terms"][name] for name in terms), np.zeros(episodes)))
            for group in ("terms", "metrics", "violations"):
                for name, values in info.get(f"reward_{group}", {}).items():
                    traces[group, name].append(values)
            lengths += running
            running &= ~(ended := terminated | truncated)
            if not running.any():
                break
            if ended.any():
                observations, _ = env.reset(options={"reset_mask": ended})

    def estimate(group: str, name: str, over: Callable[[Array], Any] = np.sum) -> Estimate:
        trace = np.array(traces[group, name])  # [steps, episodes]
        return Estimate.of([over(trace[:length, episode]) for episode, length in enumerate(lengths)])

    def discounted(rewards: Array) -> Any:
        return rewards @ spec.return_.discount ** np.arange(len(rewards))

    logged = {name: np.array(trace, float) for (group, name), trace in traces.items() if group == "log"}
    return Evaluation(
        episodes=[
            (
                {name: values[i] for name, values in start.items()},
                {name: values[:length, i] for name, values in logged.items()},
            )
            for i, length in enumerate(lengths)
        ],
        paid=estimate("total", ""),
        returns={
            part: estimate(part, "", np.mean if spec.return_.kind == "average" else discounted)
            for part in ("total", "base", "shaping")
        },
        steps=Estimate.of(lengths),
        terms={name: estimate("terms", name) for _, name, _ in spec.terms()},
        metrics={
            name: estimate("metrics", name, _OVER[metric.over]) for name, metric in spec.objective.metrics.items()
        },
        violations={name: estimate("violations", name) for name in spec.constraints},
    )
