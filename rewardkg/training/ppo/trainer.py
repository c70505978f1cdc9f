"""Proximal policy optimisation (Schulman et al., 2017). Gamma comes from the spec, and from nowhere else."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rewardkg.checking import api
from rewardkg.common.findings import RewardError
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.expr.nodes import Array
from rewardkg.returns import gae
from rewardkg.simulators.gym.divergence import DivergenceGuard
from rewardkg.simulators.gym.factory import make_batch
from rewardkg.simulators.rollout import TRAINING_SEEDS
from rewardkg.training.ppo.network import Network, one_thread
from rewardkg.training.ppo.policy import Policy
from rewardkg.training.ppo.scaling import ReturnScale, RunningMoments
from rewardkg.training.ppo.update import Optimiser, actor_gradient, critic_gradient, diagnostics, minibatches
from rewardkg.training.settings import Settings
from rewardkg.training.watching.monitor import TrainingMonitor


@dataclass
class Rollout:
    """The steps between two updates. Each is [steps, environments, ...]."""

    features: Array
    next_features: Array  # at an episode's end, of its final observation
    outputs: Array
    choices: Array
    rewards: Array
    terminated: Array
    truncated: Array


class Trainer:
    """One policy's training.

    `done` is the steps that a checkpoint has behind it. `threads` is for the physics; 0 means every core.
    """

    def __init__(
        self,
        source: api.Source,
        seed: int,
        settings: Settings,
        done: int = 0,
        threads: int = 0,
        monitor: TrainingMonitor | None = None,
    ) -> None:
        reward = api.checked(source)
        spec = reward.spec
        self.settings, self.gamma, self.done = settings, spec.return_.discount, done
        self.monitor = monitor or TrainingMonitor(reward, save_spikes=False, verbose=False)
        self.monitor.steers_by_itself = False
        batch = DivergenceGuard(make_batch(spec, settings.environments, threads))
        self.env = VectorRewardWrapper(batch, reward, monitor=self.monitor)
        self.policy = Policy(self.env.single_observation_space, self.env.single_action_space)
        self.critic = Network(self.policy.inputs, 1)
        generator = torch.Generator().manual_seed(seed)
        self.policy.actor.initialise(0.01, generator)
        self.policy.actor.extra.fill_(settings.first_log_std)
        self.critic.initialise(1.0, generator)
        self._actor_optimiser = Optimiser(self.policy.actor, settings.max_gradient_norm)
        self._critic_optimiser = Optimiser(self.critic, settings.max_gradient_norm)
        self.scale = ReturnScale(settings.environments, self.gamma)
        self._is_average, self.average_reward = spec.return_.kind == "average", np.zeros(())
        self.on_step: Callable[[int], None] | None = None  # is told the steps so far, within a rollout too
        self._critic_thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,))

        self._random = np.random.default_rng([seed, done])
        first_seed = int(self._random.integers(TRAINING_SEEDS - settings.environments))
        self._observations = self.policy.flatten(self.env.reset(seed=first_seed)[0])
        self.policy.moments.update(self._observations)

    def close(self) -> None:
        self._critic_thread.shutdown()
        self.env.close()

    def arrays(self) -> dict[str, Array]:
        """All that a checkpoint keeps, as live views. The simulators' states are not among them."""
        owners: dict[str, Optimiser | RunningMoments] = {
            "actor": self._actor_optimiser,
            "critic": self._critic_optimiser,
            "observations": self.policy.moments,
            "returns": self.scale.moments,
        }
        arrays = {f"{owner}.{name}": array for owner, part in owners.items() for name, array in part.arrays().items()}
        return arrays | {"average_reward": self.average_reward}

    def run(self, total: int) -> Iterator[dict[str, float]]:
        """Train until `total` steps are done, and give the figures of each rollout."""
        while self.done < total:
            yield self.learn(0, total, total)

    def learn(self, since: int, until: int, scheduled_over: int) -> dict[str, float]:
        """One rollout and its update. The learning rate falls from step `since` to `until`."""
        age = self.done - since
        try:
            with one_thread():
                rollout = self.collect(min(age / scheduled_over, 1.0))
                diagnostics = self.update(rollout, *self.estimate(rollout), age / (until - since))
        except RewardError as fault:
            raise RewardError(f"after {self.done:,} steps of training, {fault}") from fault
        self.done += rollout.rewards.size
        return {"steps": self.done, **self.monitor.scalars(), **diagnostics}

    def collect(self, progress: float) -> Rollout:
        policy, distribution, rows = self.policy, self.policy.distribution, []
        self.env.progress = progress
        shape = self.settings.rollout_steps, self.settings.environments, policy.outputs
        for noise in distribution.noise(self._random, shape):
            features = policy.features(self._observations)
            output = policy.actor(features)
            choices = distribution.choose(output + noise)
            observations, rewards, terminated, truncated, _ = self.env.step(distribution.to_actions(choices))
            self._observations = policy.flatten(observations)
            rows.append((features, self._observations, output, choices, rewards, terminated, truncated))
            if self.on_step:
                self.on_step(self.done + len(rows) * self.settings.environments)
            if np.count_nonzero(ended := terminated | truncated):
                self._observations = policy.flatten(self.env.reset(options={"reset_mask": ended})[0])
        seen, reached, outputs, chosen, paid, terminated, truncated = map(np.array, zip(*rows, strict=True))
        rollout = Rollout(seen, policy.features(reached), outputs, chosen, paid, terminated, truncated)
        policy.moments.update(reached.reshape(-1, policy.inputs))
        return rollout

    def value(self, features: Array) -> Array:
        rows = torch.from_numpy(features.reshape(-1, self.policy.inputs))
        return self.critic.forward(rows.T)[-1].numpy().reshape(features.shape[:-1])

    @np.errstate(over="ignore", invalid="ignore")
    def estimate(self, rollout: Rollout) -> tuple[Array, Array]:
        """Advantages, and the targets for the critic."""
        later = self._critic_thread.submit(self.value, rollout.next_features)
        values, next_values = self.value(rollout.features), later.result()
        # Under the average-reward criterion, values are of the reward in excess of the average.
        rewards = rollout.rewards - self.average_reward
        deviation = self.scale.update(rewards, rollout.terminated | rollout.truncated)
        steps = rewards / deviation, values, next_values, rollout.terminated, rollout.truncated
        if self._is_average:
            self.average_reward += self.settings.average_reward_rate * deviation * gae(*steps, self.gamma, 0.0).mean()
        advantages = gae(*steps, self.gamma, self.settings.gae_lambda)
        if not np.isfinite(advantages.sum() + deviation):
            raise RewardError(f"learning diverged; the largest reward was {np.abs(rollout.rewards).max():.3g}")
        return advantages, advantages + values

    @torch.inference_mode()
    def update(self, rollout: Rollout, advantages: Array, targets: Array, progress: float) -> dict[str, float]:
        settings, policy = self.settings, self.policy
        rate = float(np.interp(progress, (0, 1), (settings.first_learning_rate, settings.last_learning_rate)))
        gains = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        features, outputs, choices = (
            array.reshape(gains.size, -1) for array in (rollout.features, rollout.outputs, rollout.choices)
        )
        gain, target = (array.astype(np.float32).ravel() for array in (gains, targets))
        old = policy.distribution.log_probability(torch.from_numpy(outputs.T), torch.from_numpy(choices.T))[0].numpy()
        orders = [self._random.permutation(len(features)) for _ in range(settings.epochs)]
        picks = np.reshape(orders, (settings.epochs * settings.minibatches, -1))

        @torch.inference_mode()
        def fit_critic() -> list[Tensor]:
            slopes = []
            for batch in minibatches(picks, features, target):
                slopes.append(critic_gradient(self.critic, *batch))
                self._critic_optimiser.step(rate)
            return slopes

        # The networks share nothing, so each can have a core.
        fitting = self._critic_thread.submit(fit_critic)
        ratios = []
        for batch in minibatches(picks, features, choices, gain, old):
            ratios.append(actor_gradient(policy, settings.clip_ratio, *batch))
            self._actor_optimiser.step(rate)

        last_epoch = slice(-settings.minibatches, None)
        ratio = torch.cat(ratios[last_epoch]).numpy()
        error = torch.cat(fitting.result()[last_epoch], 1).numpy()[0] * picks.shape[1]
        found = diagnostics(ratio, gain[orders[-1]], error, advantages, targets, settings.clip_ratio)
        return found | {"train/learning_rate": rate}
