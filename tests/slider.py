"""A cart on a rail: a simulator that is quick enough to probe many times. It counts its own steps."""

import gymnasium
import numpy as np
from support import spec

ID = "slider:Slider-v0"


class Slider(gymnasium.Env):
    steps = 0

    def __init__(self, actions="box"):
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = {
            "box": gymnasium.spaces.Box(-1, 1, (1,)),
            "discrete": gymnasium.spaces.Discrete(3, start=-1),
            "several": gymnasium.spaces.MultiDiscrete([2, 2]),
        }[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.1, 0.1)
        return np.array([self.x]), {}

    def step(self, action):
        Slider.steps += 1
        self.x += 0.1 * float(np.sum(action))
        return np.array([self.x]), 0.0, False, False, {}


gymnasium.register("Slider-v0", Slider)


def sliding(effort=-10, target=1.0, actions="box", **keys):
    """Going at speed `a` pays `a + effort * a ** 2` a step, and the target needs an `a` of a half."""
    signals = {
        "x": {"from": "obs[0]"},
        "action": {"from": "action", "shape": [1] * (actions == "box"), "range": [-1, 1]},
    }
    world = {"gymnasium": ID, "options": {"actions": actions}, "max_steps": 20, "time_limit": "truncate"}
    terms = {"forward": {"expr": "x - prev(x)", "weight": 10}, "effort": {"expr": "sum(action ** 2)", "weight": effort}}
    objective = {"description": "Go.", "metrics": {"distance": {"expr": "x - prev(x)", "at_least": target}}}
    return spec(
        **{"signals": signals, "gamma": 0.9, "environment": world, "base": terms, "objective": objective} | keys
    )
