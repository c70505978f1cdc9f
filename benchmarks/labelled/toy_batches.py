"""Six small simulators, each a whole batch in NumPy, so that hundreds of trainings fit on two cores."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class Batch(VectorEnv):
    """A subclass names its `STATE`, and writes `start` for one environment, and `move` and `see` for all."""

    def __init__(self, num_envs=1):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.DISABLED}
        for name in self.STATE:
            setattr(self, name, np.zeros(num_envs))
        self.randoms = [np.random.default_rng(row) for row in range(num_envs)]
        self.draws, self.t = np.zeros((num_envs, 200)), np.zeros(num_envs, int)
        self.single_observation_space = Box(-np.inf, np.inf, (len(self.see()),), np.float64)
        self.single_action_space = Box(-1, 1, (self.ACTIONS,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    @property
    def noise(self):
        """Drawn at the reset, so that an episode depends on its own seed alone."""
        return self.draws[np.arange(self.num_envs), self.t % 200]

    def reset(self, *, seed=None, options=None):
        seeds = range(seed, seed + self.num_envs) if isinstance(seed, int) else seed
        for row in np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs, bool))):
            if seeds is not None:
                self.randoms[row] = np.random.default_rng(seeds[row])
            start = self.start(self.randoms[row])
            for name in self.STATE:
                getattr(self, name)[row] = start.get(name, 0)
            self.draws[row], self.t[row] = self.randoms[row].standard_normal(200), 0
        return self._seen()

    def step(self, actions):
        self.t += 1
        self.move(*np.clip(actions, -1, 1).astype(float).T)
        observations, info = self._seen()
        never = np.zeros(self.num_envs, bool)
        return observations, np.zeros(self.num_envs), never, never, info

    def _seen(self):
        return np.stack(self.see(), 1), {name: getattr(self, name).copy() for name in self.STATE}


class Lift(Batch):
    STATE, ACTIONS = ("z", "speed"), 1

    def start(self, random):
        return {"z": random.uniform(0, 0.05)}

    def move(self, thrust):
        self.speed = np.clip(self.speed + 0.05 * (4 * thrust - 0.5 * self.speed), -3, 3)
        free = self.z + 0.05 * self.speed
        self.z = free.clip(0, 3)
        self.speed *= free == self.z

    def see(self):
        return self.z, self.speed


class Lane(Batch):
    STATE, ACTIONS = ("driven", "offset", "heading", "speed"), 2

    def start(self, random):
        return {"offset": random.uniform(-0.03, 0.03), "heading": random.uniform(-0.2, 0.2)}

    def move(self, throttle, wheel):
        self.speed = throttle.clip(0)
        self.heading += 0.3 * wheel + 0.08 * self.speed * self.noise
        self.offset += 0.1 * self.speed * np.sin(self.heading)
        self.driven += 0.1 * self.speed * np.cos(self.heading)

    def see(self):
        return self.offset, np.sin(self.heading), self.speed


class Grid(Batch):
    STATE, ACTIONS = ("load", "shed", "phase"), 1

    def start(self, random):
        return {"load": 0.8, "phase": random.uniform(-1, 0)}

    def move(self, valve):
        self.shed = 15 * (valve + 1)
        self.load = 0.85 + 0.25 * np.sin(self.t / 8 + self.phase) - self.shed / 100

    def see(self):
        return self.load, self.shed / 30, np.cos(self.t / 8 + self.phase)


class Drone(Batch):
    STATE, ACTIONS = ("x", "y", "vx", "vy"), 2

    def start(self, random):
        return {"x": random.uniform(-3, 3), "y": random.uniform(3, 5)}

    def move(self, side, lift):
        self.vx += 0.1 * (3 * side - 0.3 * self.vx)
        self.vy += 0.1 * (4 * lift - 1 - 0.3 * self.vy)
        self.x += 0.1 * self.vx
        self.y += 0.1 * self.vy

    def see(self):
        return self.x, self.y, self.vx, self.vy


class Battery(Batch):
    STATE, ACTIONS = ("charge", "price", "energy", "cash", "refused"), 1

    def start(self, random):
        return {"charge": random.uniform(0.3, 0.6), "price": random.normal(0.2, 0.02)}

    def move(self, power):
        self.energy = np.clip(3 * power, -9.5 * self.charge, (1 - self.charge) * 10 / 0.95)
        self.refused = 1.0 * (np.abs(self.energy - 3 * power) > 1e-6)
        self.charge += np.where(self.energy > 0, 0.095, 1 / 9.5) * self.energy
        self.cash = -self.energy * self.price
        self.price = (0.2 - 0.12 * np.sin(np.pi * self.t / 12) + 0.02 * self.noise).clip(0.01)

    def see(self):
        return self.charge, self.price, np.sin(np.pi * self.t / 12), np.cos(np.pi * self.t / 12), self.t / 48


class Rover(Batch):
    STATE, ACTIONS = ("ahead", "aside", "heading", "speed", "skid"), 2

    def start(self, random):
        return {"ahead": random.uniform(1.5, 2.5), "aside": random.uniform(-1.5, 1.5), "heading": random.uniform(-1, 1)}

    def move(self, throttle, wheel):
        self.speed += 0.3 * (throttle - self.speed)
        self.heading += 0.3 * wheel
        self.skid = np.abs(wheel * self.speed)
        self.ahead -= 0.15 * self.speed * np.cos(self.heading)
        self.aside -= 0.15 * self.speed * np.sin(self.heading)

    def see(self):
        bearing = np.arctan2(self.aside, self.ahead) - self.heading
        return np.hypot(self.ahead, self.aside), np.sin(bearing), np.cos(bearing), self.speed


for kind in (Lift, Lane, Grid, Drone, Battery, Rover):
    gymnasium.register(f"Toy{kind.__name__}-v0", vector_entry_point=kind)
