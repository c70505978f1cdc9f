"""Run a policy on held-out seeds. What it was paid and what it did are measured apart."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.envs.making import make_batch
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.expr.nodes import Array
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
class Estimate:
    """A mean over episodes, with its 95% interval by Student's t."""

    mean: float
    low: float
    high: float
    samples: int

    @staticmethod
    def of(values: Any) -> Estimate:
        from scipy.special import stdtrit

        count, mean = len(values), float(np.mean(values))
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
        return Estimate(mean, mean - margin, mean + margin, count)


@dataclass(frozen=True)
class Evaluation:
    """Each figure is for one episode. `paid` and `terms` are plain sums; `return_` is the spec's own return."""

    paid: Estimate
    return_: Estimate
    steps: Estimate
    terms: dict[str, Estimate]
    metrics: dict[str, Estimate]
    violations: dict[str, Estimate]  # steps on which each constraint was broken


def evaluate(spec: RewardSpec, act: Callable[[Any], Any], episodes: int = 10) -> Evaluation:
    """`act` maps a batch of observations to a batch of actions."""
    traces: dict[tuple[str, str], list[Array]] = defaultdict(list)
    lengths, running = np.zeros(episodes, int), np.ones(episodes, bool)
    with contextlib.closing(VectorRewardWrapper(make_batch(spec.environment, episodes), spec, metrics=True)) as env:
        observations, _ = env.reset(seed=TRAINING_SEEDS)
        for _ in range(spec.environment.max_steps or _LONGEST_EPISODE):
            observations, rewards, terminated, truncated, info = env.step(act(observations))
            traces["total", ""].append(rewards)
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

    return Evaluation(
        paid=estimate("total", ""),
        return_=estimate("total", "", np.mean if spec.return_.kind == "average" else discounted),
        steps=Estimate.of(lengths),
        terms={name: estimate("terms", name) for _, name, _ in spec.terms()},
        metrics={
            name: estimate("metrics", name, _OVER[metric.over]) for name, metric in spec.objective.metrics.items()
        },
        violations={name: estimate("violations", name) for name in spec.constraints},
    )
