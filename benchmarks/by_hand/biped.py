"""A biped: wide signals of 23 joints, two of them also read through `prev`."""

from pathlib import Path

import numpy as np

from by_hand.common import copy, f32, fused, outputs, total

SPEC, SCALES, DT = Path(__file__).with_name("biped.reward.yaml"), {}, 0.02
TERMS = ["track_xy", "track_yaw", "upright", "pose", "limits", "torques", "power", "joint_acc", "action_rate"]
REST = f32([-0.1, 0, 0, 0.3, -0.2, 0, -0.1, 0, 0, 0.3, -0.2, 0, 0, 0.2, 0.2, 0, 0.6, 0, 0.2, -0.2, 0, 0.6, 0])


class Arrays:
    def __init__(self, xp, signals):
        self.last_action, self.last_vel = xp.zeros_like(signals["action"]), xp.zeros_like(signals["joint_vel"])
        self.rest = xp.asarray(REST)

    def step(self, xp, signals):
        command, position, velocity = signals["command"], signals["joint_pos"], signals["joint_vel"]
        terms = {
            "track_xy": DT * xp.exp(xp.square(command[:, :2] - signals["lin_vel"][:, :2]).sum(1) / -0.25),
            "track_yaw": 0.5 * DT * xp.exp(xp.square(command[:, 2] - signals["ang_vel"][:, 2]) / -0.25),
            "upright": -DT * xp.square(signals["gravity"][:, :2]).sum(1),
            "pose": -0.1 * DT * xp.abs(position - self.rest).sum(1),
            "limits": -5 * DT * xp.clip(xp.abs(position) - 0.5, 0, None).sum(1),
            "torques": -1e-4 * DT * xp.square(signals["torques"]).sum(1),
            "power": -1e-3 * DT * xp.abs(signals["torques"] * velocity).sum(1),
            "joint_acc": -2.5e-7 * DT * xp.square((velocity - self.last_vel) / DT).sum(1),
            "action_rate": -0.01 * DT * xp.square(signals["action"] - self.last_action).sum(1),
        }
        self.last_action, self.last_vel = copy(signals["action"]), copy(velocity)
        return total(terms), terms


class Loop(Arrays):
    def step(self, xp, signals):
        reward, terms = outputs(TERMS, len(self.last_vel))
        names = "command", "lin_vel", "ang_vel", "gravity", "joint_pos", "joint_vel", "torques", "action"
        _loop(*(signals[name] for name in names), self.last_vel, self.last_action, reward, terms)
        return reward, dict(zip(TERMS, terms, strict=True))


@fused
def _loop(cmd, lin, ang, gravity, pos, vel, torques, action, last_vel, last_action, reward, terms):
    for e in range(len(reward)):
        pose = limits = effort = power = acceleration = rate = f32(0)
        for j in range(23):
            pose += abs(pos[e, j] - REST[j])
            limits += max(abs(pos[e, j]) - f32(0.5), f32(0))
            effort += torques[e, j] ** 2
            power += abs(torques[e, j] * vel[e, j])
            acceleration += (vel[e, j] - last_vel[e, j]) ** 2
            rate += (action[e, j] - last_action[e, j]) ** 2
            last_vel[e, j] = vel[e, j]
            last_action[e, j] = action[e, j]
        terms[0, e] = f32(DT) * np.exp(((cmd[e, 0] - lin[e, 0]) ** 2 + (cmd[e, 1] - lin[e, 1]) ** 2) * f32(-4))
        terms[1, e] = f32(0.5 * DT) * np.exp((cmd[e, 2] - ang[e, 2]) ** 2 * f32(-4))
        terms[2, e] = f32(-DT) * (gravity[e, 0] ** 2 + gravity[e, 1] ** 2)
        terms[3, e] = f32(-0.1 * DT) * pose
        terms[4, e] = f32(-5 * DT) * limits
        terms[5, e] = f32(-1e-4 * DT) * effort
        terms[6, e] = f32(-1e-3 * DT) * power
        terms[7, e] = f32(-2.5e-7 / DT) * acceleration
        terms[8, e] = f32(-0.01 * DT) * rate
        paid = f32(0)
        for t in range(9):
            paid += terms[t, e]
        reward[e] = paid
