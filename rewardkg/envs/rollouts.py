"""Roll out any policy on a batch of simulators, with seeds that training never uses."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from rewardkg import api
from rewardkg.compiler.episodes import Episodes, steps_to_run
from rewardkg.compiler.scoring import RewardScorer, ScoredEpisodes
from rewardkg.envs.actions import checked_actions, idle_action
from rewardkg.envs.clocks import time_limit
from rewardkg.envs.making import EnvFactory, make_batch
from rewardkg.envs.poses import PoseRecorder
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.findings import RewardError, RewardKGError

Act = Callable[[Any], Any]  # from a batch of observations to a batch of actions
OnStep = Callable[[str, int], None]  # who is playing, and how many steps it has taken
TRAINING_SEEDS = 2**30  # training seeds its environments below this, and evaluation from here up
MOST_EPISODES = 1000


class HeldOut:
    """One environment for each episode. Every policy meets the same ones, and each `seed` has its own."""

    def __init__(
        self,
        source: api.Source,
        episodes: int,
        threads: int = 0,
        seed: int = 0,
        factory: EnvFactory | None = None,
        on_step: OnStep | None = None,
    ) -> None:
        reward = api.checked(source)
        declared = reward.spec.environment
        self._seed = seed
        self._on_step = on_step
        self._scorer = RewardScorer(reward.resolved)
        self.env = VectorRewardWrapper(make_batch(reward.spec, episodes, threads, factory), reward, metrics=True)
        batch = self.env.unwrapped
        limits = [time_limit(one) for one in getattr(batch, "envs", [batch])]
        self._max_steps = steps_to_run(declared.max_steps, max(filter(None, limits), default=None))
        self._idle = idle_action(self.env.single_action_space, declared.idle)

    def close(self) -> None:
        self.env.close()

    def play(self, act: Act, recorder: PoseRecorder | None = None, name: str = "policy") -> ScoredEpisodes:
        env = self.env
        lengths = np.zeros(env.num_envs, int)
        running = np.ones(env.num_envs, bool)
        observations, _ = env.reset(seed=TRAINING_SEEDS + MOST_EPISODES * self._seed)
        start = env.reset_values
        steps = []
        for number in range(1, self._max_steps + 1):
            observations, _, terminated, truncated, _ = env.step(self._actions(act, observations, number))
            steps.append(env.step_values)
            if recorder and running[0]:
                recorder.record()
            if self._on_step:
                self._on_step(name, number)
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

    def _actions(self, act: Act, observations: Any, step: int) -> Any:
        try:
            return checked_actions(act(observations), self.env.single_action_space, self.env.num_envs)
        except RewardKGError as fault:
            raise RewardError(f"at step {step}, {fault}") from fault
        except Exception as fault:  # the user's own code may raise anything
            raise RewardError(
                f"at step {step}, the policy raised {type(fault).__name__}: {fault} "
                f"(it was given a batch of {self.env.num_envs} observations)"
            ) from fault

    def baselines(self) -> dict[str, ScoredEpisodes]:
        """Doing nothing, where the action space has such a thing, and acting at random."""
        played = {}
        if self._idle is not None:
            nothing = np.stack([self._idle] * self.env.num_envs)
            played["idle"] = self.play(lambda _: nothing.copy(), name="idle")
        anything = copy.deepcopy(self.env.action_space)
        anything.seed(self._seed)
        played["random"] = self.play(lambda _: anything.sample(), name="random")
        return played
