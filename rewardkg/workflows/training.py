"""Train a policy on a reward, and measure what it does."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from rewardkg.spec.models import RewardSpec
from rewardkg.training import ppo
from rewardkg.training.evaluation import Evaluation, evaluate
from rewardkg.training.policy import Policy


@dataclass(frozen=True)
class Result:
    spec: RewardSpec
    seed: int
    steps: int
    seconds: float
    policy: Policy
    evaluation: Evaluation


def train_and_evaluate(
    spec: RewardSpec,
    steps: int,
    seed: int,
    episodes: int = 10,
    on_progress: Callable[[ppo.Progress], None] | None = None,
) -> Result:
    started = time.perf_counter()
    policy, taken = ppo.train(spec, steps, seed, on_progress=on_progress)
    seconds = time.perf_counter() - started
    return Result(spec, seed, taken, seconds, policy, evaluate(spec, policy.act, episodes))
