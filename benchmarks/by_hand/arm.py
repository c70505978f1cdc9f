"""An arm that lifts a cube: short vectors, and much of the time in `tanh` and square roots."""

from pathlib import Path

import numpy as np

from by_hand.common import copy, f32, fused, outputs, total

SPEC, SCALES = Path(__file__).with_name("arm.reward.yaml"), {}
TERMS = ["carry", "place", "reach", "grasp", "lift", "action_rate", "joint_vel"]


class Arrays:
    def __init__(self, xp, signals):
        self.last_action = xp.zeros_like(signals["action"])

    def step(self, xp, signals):
        cube = signals["cube"]
        lifted = xp.asarray(cube[:, 2] > 0.04, dtype=cube.dtype)
        to_goal = xp.linalg.norm(cube - signals["goal"], axis=1)
        terms = {
            "carry": 16 * lifted * (1 - xp.tanh(to_goal / 0.3)),
            "place": 5 * lifted * (1 - xp.tanh(to_goal / 0.05)),
            "reach": 1 - xp.tanh(xp.linalg.norm(signals["hand"] - cube, axis=1) / 0.1),
            "grasp": -0.5 * xp.linalg.norm(signals["fingertips"] - cube[:, None], axis=2).mean(1),
            "lift": 15 * lifted,
            "action_rate": -1e-2 * xp.square(signals["action"] - self.last_action).sum(1),
            "joint_vel": -1e-2 * xp.square(signals["joint_vel"]).sum(1),
        }
        self.last_action = copy(signals["action"])
        return total(terms), terms


class Loop(Arrays):
    def step(self, xp, signals):
        reward, terms = outputs(TERMS, len(self.last_action))
        names = "hand", "cube", "goal", "fingertips", "joint_vel", "action"
        _loop(*(signals[name] for name in names), self.last_action, reward, terms)
        return reward, dict(zip(TERMS, terms, strict=True))


@fused
def _loop(hand, cube, goal, tips, vel, action, last_action, reward, terms):
    one = f32(1)
    for e in range(len(reward)):
        to_goal = to_cube = left = right = rate = speed = f32(0)
        for i in range(3):
            to_goal += (cube[e, i] - goal[e, i]) ** 2
            to_cube += (hand[e, i] - cube[e, i]) ** 2
            left += (tips[e, 0, i] - cube[e, i]) ** 2
            right += (tips[e, 1, i] - cube[e, i]) ** 2
        for j in range(8):
            rate += (action[e, j] - last_action[e, j]) ** 2
            last_action[e, j] = action[e, j]
        for j in range(7):
            speed += vel[e, j] ** 2
        lifted = f32(cube[e, 2] > f32(0.04))
        terms[0, e] = f32(16) * lifted * (one - np.tanh(np.sqrt(to_goal) / f32(0.3)))
        terms[1, e] = f32(5) * lifted * (one - np.tanh(np.sqrt(to_goal) / f32(0.05)))
        terms[2, e] = one - np.tanh(np.sqrt(to_cube) / f32(0.1))
        terms[3, e] = f32(-0.25) * (np.sqrt(left) + np.sqrt(right))
        terms[4, e] = f32(15) * lifted
        terms[5, e] = f32(-1e-2) * rate
        terms[6, e] = f32(-1e-2) * speed
        paid = f32(0)
        for t in range(7):
            paid += terms[t, e]
        reward[e] = paid
