"""The cart of `slider.py` as batches that rewardkg has never seen: a `Simulator`, and a user's own `VectorEnv`."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from slider import Slider

import rewardkg


class Rails(rewardkg.Simulator):
    num_envs, action_space, max_steps = 16, Box(-1, 1, (1,)), 20

    def reset(self, seeds):
        self.x = np.array([np.random.default_rng(seed).uniform(-0.1, 0.1) for seed in seeds])
        return self.x[:, None], {"x": self.x}

    def step(self, actions, running):
        self.x += 0.1 * actions[:, 0]
        never = np.zeros(self.num_envs, bool)
        return self.x[:, None], actions[:, 0] - 10 * actions[:, 0] ** 2, never, never, {"x": self.x}


class VectorRails(VectorEnv):
    """It has one generator for all, knows no `reset_mask`, and ends an episode past x = 1.5."""

    made = 0

    def __init__(self, num_envs=5, autoreset_mode=AutoresetMode.NEXT_STEP):
        VectorRails.made += 1
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": autoreset_mode}
        self.single_observation_space, self.single_action_space = Slider().observation_space, Slider().action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.ended = self.np_random.uniform(-0.1, 0.1, self.num_envs), np.zeros(self.num_envs, bool)
        return self.x[:, None].copy(), {}

    def step(self, actions):
        mode, speed, info = self.metadata["autoreset_mode"], np.asarray(actions, float)[:, 0], {}
        self.x = np.where(self.ended & (mode is AutoresetMode.NEXT_STEP), 0, self.x + 0.1 * speed)
        self.ended = self.x > 1.5
        if mode is AutoresetMode.SAME_STEP and self.ended.any():
            info = {"final_obs": self.x[:, None].copy(), "_final_obs": self.ended}
            self.x = np.where(self.ended, 0, self.x)
        return self.x[:, None].copy(), speed - 10 * speed**2, self.ended, np.zeros(self.num_envs, bool), info


class SeededRails(VectorRails):
    def reset(self, *, seed=None, options=None):
        super().reset()
        self.x = np.array([np.random.default_rng(one).uniform(-0.1, 0.1) for one in seed])
        return self.x[:, None].copy(), {}


class PaidSlider(Slider):
    """It pays as `sliding()` does, and ends by itself after `length` steps."""

    def __init__(self, actions="box", length=None):
        super().__init__(actions)
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.age += 1
        speed = float(action[0])
        return super().step(action)[0], speed - 10 * speed**2, self.age == self.length, False, {}


gymnasium.register(
    "SeededRails-v0", lambda **_: PaidSlider(), vector_entry_point=lambda num_envs, **_: SeededRails(num_envs)
)
gymnasium.register(
    "OneSeedRails-v0", lambda **_: PaidSlider(), vector_entry_point=lambda num_envs, **_: VectorRails(num_envs)
)
