"""A small project of a user's: an environment in Python, and the spec that was imported from it."""

import json
from pathlib import Path

import rewardkg

SPEC = Path("cart.reward.yaml")
CART = '''\
import gymnasium as gym
import numpy as np

WEIGHTS = {"centre": 0.4}


def get_effort(action):
    return float(np.sum(np.square(action)))


class Cart(gym.Env):
    """Drive to the goal at x = 1, and do not leave the rail."""

    observation_space = gym.spaces.Box(-10.0, 10.0, (2,))
    action_space = gym.spaces.Box(-1.0, 1.0, (1,))

    def __init__(self, speed_cost=0.02):
        self.speed_cost = speed_cost

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.v, self.steps = self.np_random.uniform(-0.5, 0.5), 0.0, 0
        return np.array([self.x, self.v], np.float32), {}

    def step(self, action):
        self.v += 0.1 * float(action[0])
        self.x += 0.1 * self.v
        self.steps += 1
        fell = abs(self.x) > 2
        near = np.exp(-abs(self.x - 1))
        effort = get_effort(action)
        speed = self.speed_cost * self.v**2
        centre = WEIGHTS["centre"] * abs(self.x)
        reward = 2.0 * near - 0.05 * effort - speed - centre
        if fell:
            reward -= 10.0
        return np.array([self.x, self.v], np.float32), reward, fell, self.steps >= 40, {}

    def render(self):
        return None
'''
OBJECTIVE = """\
# Ours: the task as the customer put it.
objective:
  description: Reach the goal.
  metrics:
    gap: {expr: abs(x - 1), over: last, at_most: 0.2}   # metres
constraints:
  slow: {require: abs(v) < 9}
"""


def edit(file, *replacements):
    """Each text must be there, and only its first place is changed."""
    text = Path(file).read_bytes().decode()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text, text
        text = text.replace(old, new, 1)
    Path(file).write_bytes(text.encode())


def write_objective(file, objective=OBJECTIVE):
    text = Path(file).read_text()
    Path(file).write_text(text[: text.index("# TODO")] + objective + text[text.index("return:") :])


def start(cli, code=CART):
    Path("cart.py").write_text(code)
    ran = cli("import", "cart.py:Cart", "-o", SPEC)
    assert ran.code == 0, ran
    write_objective(SPEC)


def synced(cli, *flags, file=SPEC):
    ran = cli("sync", file, "--format", "json", *flags)
    assert ran.out, ran
    return json.loads(ran.out) | {"code": ran.code}


def weights(file=SPEC):
    return {name: term.weight for _, name, term in rewardkg.load(file).terms()}


def is_stale(file=SPEC):
    return "stale-import" in [finding.rule for finding in rewardkg.check(file).findings]
