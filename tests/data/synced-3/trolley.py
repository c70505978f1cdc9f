"""A trolley on a rail, which should drive to the dock and stop there."""

import gymnasium
import numpy as np


class Trolley(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-5, 5, (2,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gap = self.np_random.uniform(1, 2)  # to the dock
        self.speed, self.steps = 0.0, 0
        return np.array([self.gap, self.speed]), {}

    def step(self, action):
        self.speed = 0.8 * self.speed + 0.2 * float(action[0])
        self.gap = float(np.clip(self.gap - 0.1 * self.speed, -5, 5))
        self.steps += 1

        far = abs(self.gap)
        effort = np.sum(np.square(action))
        reward = -0.4 * far - 3.0 * effort
        return np.array([self.gap, self.speed]), float(reward), False, self.steps >= 50, {}
