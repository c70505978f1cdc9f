"""Proximal policy optimisation (Schulman et al., 2017). Gamma comes from the spec, and from nowhere else."""

from __future__ import annotations

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rewardkg.envs.making import make_batch
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.expr.nodes import Array
from rewardkg.returns import gae
from rewardkg.spec.models import RewardSpec
from rewardkg.training.policy import Policy
from rewardkg.training.scaling import ReturnScale

TRAINING_SEEDS = 2**30  # environments are seeded below this; evaluation takes its seeds from above


@dataclass(frozen=True)
class Settings:
    environments: int = 64
    rollout_steps: int = 32
    epochs: int = 5
    minibatches: int = 4
    first_learning_rate: float = 1e-3
    last_learning_rate: float = 1e-4
    gae_lambda: float = 0.95
    clip_ratio: float = 0.2
    value_weight: float = 0.5
    max_gradient_norm: float = 0.5
    average_reward_rate: float = 0.5  # how fast the estimate of the average reward follows the TD errors


@dataclass(frozen=True)
class Progress:
    steps: int
    total_steps: int
    episode_reward: float | None  # the mean undiscounted sum over the last episodes, with exploration noise


@dataclass
class Rollout:
    """Each is [steps, environments, ...]."""

    features: Tensor
    next_features: Tensor  # at an episode's end, of its final observation
    choices: Tensor
    rewards: Array
    terminated: Array
    truncated: Array


def train(
    spec: RewardSpec,
    steps: int,
    seed: int,
    settings: Settings | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> tuple[Policy, int]:
    """The trained policy, and the steps that it took: `steps`, rounded up to whole rollouts."""
    settings = settings or Settings()
    size = settings.environments * settings.rollout_steps
    total = math.ceil(steps / size) * size
    with _reproducible(seed), contextlib.closing(Trainer(spec, seed, settings)) as trainer:
        for done in range(0, total, size):
            rollout = trainer.collect(progress=done / total)
            advantages, targets = trainer.estimate(rollout)
            trainer.update(rollout, advantages, targets, progress=done / total)
            if on_progress:
                on_progress(
                    Progress(
                        done + size,
                        total,
                        float(np.mean(trainer.recent)) if trainer.recent else None,
                    )
                )
    return trainer.policy, total


@contextlib.contextmanager
def _reproducible(seed: int) -> Iterator[None]:
    """One thread is fastest for networks this small, and gives the same sums on any number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


class Trainer:
    def __init__(self, spec: RewardSpec, seed: int, settings: Settings) -> None:
        self.settings, self.gamma = settings, spec.return_.discount
        self.env = VectorRewardWrapper(make_batch(spec.environment, settings.environments), spec)
        self.policy = Policy(self.env.single_observation_space, self.env.single_action_space)
        self.optimizer = torch.optim.Adam(self.policy.parameters(), eps=1e-5, fused=True)
        self.scale = ReturnScale(settings.environments, self.gamma)
        self.average_reward = 0.0 if spec.return_.kind == "average" else None
        first_seed = int(np.random.default_rng(seed).integers(TRAINING_SEEDS - settings.environments))
        self.observations = self.policy.flatten(self.env.reset(seed=first_seed)[0])
        self.policy.moments.update(self.observations)
        self.episode_rewards = np.zeros(settings.environments)
        self.recent = deque[float](maxlen=settings.environments)

    def close(self) -> None:
        self.env.close()

    @torch.no_grad()
    def collect(self, progress: float) -> Rollout:
        policy, rows = self.policy, []
        self.env.progress = progress
        for _ in range(self.settings.rollout_steps):
            features = policy.features(self.observations)
            choices = policy.choose(features, explore=True)
            observations, rewards, terminated, truncated, _ = self.env.step(policy.to_actions(choices))
            self.observations = policy.flatten(observations)
            rows.append((features, self.observations, choices, rewards, terminated, truncated))
            self.episode_rewards += rewards
            if (ended := terminated | truncated).any():
                self.recent.extend(self.episode_rewards[ended])
                self.episode_rewards[ended] = 0
                self.observations = policy.flatten(self.env.reset(options={"reset_mask": ended})[0])
        seen, reached, chosen, *outcomes = (np.stack(column) for column in zip(*rows, strict=True))
        rollout = Rollout(torch.from_numpy(seen), policy.features(reached), torch.from_numpy(chosen), *outcomes)
        policy.moments.update(reached.reshape(-1, reached.shape[-1]))
        return rollout

    @torch.no_grad()
    def estimate(self, rollout: Rollout) -> tuple[Array, Array]:
        """Advantages, and the targets for the critic."""
        values, next_values = (self.policy.value(f).numpy() for f in (rollout.features, rollout.next_features))
        # Under the average-reward criterion, values are of the reward in excess of the average.
        rewards = rollout.rewards - (self.average_reward or 0.0)
        deviation = self.scale.update(rewards, rollout.terminated | rollout.truncated)
        steps = rewards / deviation, values, next_values, rollout.terminated, rollout.truncated
        if self.average_reward is not None:
            td_errors = gae(*steps, self.gamma, lam=0.0)
            self.average_reward += self.settings.average_reward_rate * deviation * float(td_errors.mean())
        advantages = gae(*steps, self.gamma, self.settings.gae_lambda)
        return advantages, advantages + values

    def update(self, rollout: Rollout, advantages: Array, targets: Array, progress: float) -> None:
        settings, policy = self.settings, self.policy
        rates = settings.first_learning_rate, settings.last_learning_rate
        self.optimizer.param_groups[0]["lr"] = float(np.interp(progress, (0, 1), rates))
        features, choices = rollout.features.flatten(0, 1), rollout.choices.flatten(0, 1)
        advantage = torch.from_numpy((advantages - advantages.mean()) / (advantages.std() + 1e-8)).float().flatten()
        target = torch.from_numpy(targets).float().flatten()
        with torch.no_grad():
            old_log_probability = policy.log_probability(features, choices)
        networks = [policy.log_std, *policy.actor.parameters()], list(policy.critic.parameters())
        for _ in range(settings.epochs):
            for batch in torch.randperm(len(features)).chunk(settings.minibatches):
                seen, gain = features[batch], advantage[batch]
                ratio = (policy.log_probability(seen, choices[batch]) - old_log_probability[batch]).exp()
                clipped = ratio.clamp(1 - settings.clip_ratio, 1 + settings.clip_ratio)
                policy_loss = -torch.minimum(ratio * gain, clipped * gain).mean()
                value_loss = torch.nn.functional.mse_loss(policy.value(seen), target[batch])
                self.optimizer.zero_grad()
                (policy_loss + settings.value_weight * value_loss).backward()
                # Apart, so that a large error of the critic does not shrink the actor's step.
                for network in networks:
                    torch.nn.utils.clip_grad_norm_(network, settings.max_gradient_norm, foreach=True)
                self.optimizer.step()
