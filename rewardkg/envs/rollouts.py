"""Roll out any policy on a batch of simulators, with seeds that training never uses."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg import api
from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.envs.making import make_batch
from rewardkg.envs.poses import PoseRecorder
from rewardkg.envs.vector_wrapper import VectorRewardWrapper

Act = Callable[[Any], Any]  # from a batch of observations to a batch of actions
TRAINING_SEEDS = 2**30  # training seeds its environments below this, and evaluation from here up
_LONGEST_EPISODE = 10_000  # for a task with no time limit of its own


class HeldOut:
    """One environment for each episode. Every policy meets the same ones."""

    def __init__(self, source: api.Source, episodes: int, threads: int = 0) -> None:
        reward = api.checked(source)
        self._max_steps = reward.spec.environment.max_steps or _LONGEST_EPISODE
        self._scorer = RewardScorer(reward.resolved)
        self.env = VectorRewardWrapper(make_batch(reward.spec.environment, episodes, threads), reward, metrics=True)

    def close(self) -> None:
        self.env.close()

    def play(self, act: Act, recorder: PoseRecorder | None = None) -> ScoredEpisodes:
        env = self.env
        lengths = np.zeros(env.num_envs, int)
        running = np.ones(env.num_envs, bool)
        observations, _ = env.reset(seed=TRAINING_SEEDS)
        start = env.reset_values
        steps = []
        for _ in range(self._max_steps):
            observations, _, terminated, truncated, _ = env.step(act(observations))
            steps.append(env.step_values)
            if recorder and running[0]:
                recorder.record()
            ended = terminated | truncated
            lengths += running
            running &= ~ended
            if not running.any():
                break
            if ended.any():
                observations, _ = env.reset(options={"reset_mask": ended})

        signals = {name: np.array([step[name] for step in steps]) for name in steps[0]}  # [steps, episodes, ...]
        flags = signals.pop("terminated").astype(bool), signals.pop("truncated").astype(bool)
        return self._scorer.score(Episodes.from_lengths(lengths, start, signals, *flags))

    def baselines(self) -> dict[str, ScoredEpisodes]:
        """Doing nothing (the action nearest to zero), and acting at random."""
        one: Any = self.env.single_action_space
        limits = (one.low, one.high) if isinstance(one, spaces.Box) else (one.start, one.start + one.n - 1)
        nothing = np.clip(np.zeros((self.env.num_envs, *one.shape)), *limits).astype(one.dtype)
        anything = copy.deepcopy(self.env.action_space)
        anything.seed(0)
        return {"idle": self.play(lambda _: nothing.copy()), "random": self.play(lambda _: anything.sample())}
