"""legged_gym's nine default terms: 12 joints, small matrices of forces, memory and a clip."""

import numpy as np

from by_hand.common import copy, count, f32, fused, outputs, total

SPEC, SCALES, DT = "legged-gym", {"foot_forces": 2, "body_forces": 0.05}, 0.02
TERMS = "tracking_lin_vel tracking_ang_vel lin_vel_z ang_vel_xy torques dof_acc action_rate collision feet_air_time"
TERMS = TERMS.split()


class Arrays:
    """In the style of legged_gym's own reward functions."""

    def __init__(self, xp, signals):
        self.last_action, self.last_dof_vel = xp.zeros_like(signals["action"]), xp.zeros_like(signals["dof_vel"])
        self.air_time = xp.zeros_like(signals["foot_forces"][:, :, 2])
        self.last_contact = self.air_time > 0

    def step(self, xp, signals):
        command, lin_vel, ang_vel = signals["command"], signals["lin_vel"], signals["ang_vel"]
        contact = signals["foot_forces"][:, :, 2] > 1
        touching = contact | self.last_contact
        first_contact = (self.air_time > 0) & touching
        self.air_time += DT
        moving = xp.linalg.norm(command[:, :2], axis=1) > 0.1
        terms = {
            "tracking_lin_vel": DT * xp.exp(xp.square(command[:, :2] - lin_vel[:, :2]).sum(1) / -0.25),
            "tracking_ang_vel": 0.5 * DT * xp.exp(xp.square(command[:, 2] - ang_vel[:, 2]) / -0.25),
            "lin_vel_z": -2 * DT * xp.square(lin_vel[:, 2]),
            "ang_vel_xy": -0.05 * DT * xp.square(ang_vel[:, :2]).sum(1),
            "torques": -1e-5 * DT * xp.square(signals["torques"]).sum(1),
            "dof_acc": -2.5e-7 * DT * xp.square((self.last_dof_vel - signals["dof_vel"]) / DT).sum(1),
            "action_rate": -0.01 * DT * xp.square(signals["action"] - self.last_action).sum(1),
            "collision": -DT * count(xp.linalg.norm(signals["body_forces"], axis=2) > 0.1),
            "feet_air_time": DT * ((self.air_time - 0.5) * first_contact).sum(1) * moving,
        }
        self.air_time *= ~touching
        self.last_contact = contact
        self.last_action, self.last_dof_vel = copy(signals["action"]), copy(signals["dof_vel"])
        return xp.clip(total(terms), 0, None), terms


class Loop(Arrays):
    def step(self, xp, signals):
        reward, terms = outputs(TERMS, len(self.air_time))
        names = "command", "lin_vel", "ang_vel", "torques", "dof_vel", "action", "foot_forces", "body_forces"
        state = self.last_action, self.last_dof_vel, self.air_time, self.last_contact
        _loop(*(signals[name] for name in names), *state, reward, terms)
        return reward, dict(zip(TERMS, terms, strict=True))


@fused
def _loop(cmd, lin, ang, torques, vel, action, feet, bodies, last_action, last_vel, air, last_contact, reward, terms):
    dt = f32(DT)
    for e in range(len(reward)):
        effort = acceleration = rate = collisions = landing = f32(0)
        for j in range(12):
            effort += torques[e, j] ** 2
            acceleration += (last_vel[e, j] - vel[e, j]) ** 2
            rate += (action[e, j] - last_action[e, j]) ** 2
            last_vel[e, j] = vel[e, j]
            last_action[e, j] = action[e, j]
        for b in range(8):
            collisions += f32(bodies[e, b, 0] ** 2 + bodies[e, b, 1] ** 2 + bodies[e, b, 2] ** 2 > f32(0.01))
        for f in range(4):
            contact = feet[e, f, 2] > 1
            touching = contact | last_contact[e, f]
            landing += (air[e, f] + dt - f32(0.5)) * f32((air[e, f] > 0) & touching)
            air[e, f] = (air[e, f] + dt) * f32(not touching)
            last_contact[e, f] = contact
        terms[0, e] = dt * np.exp(((cmd[e, 0] - lin[e, 0]) ** 2 + (cmd[e, 1] - lin[e, 1]) ** 2) * f32(-4))
        terms[1, e] = f32(0.5 * DT) * np.exp((cmd[e, 2] - ang[e, 2]) ** 2 * f32(-4))
        terms[2, e] = f32(-2 * DT) * lin[e, 2] ** 2
        terms[3, e] = f32(-0.05 * DT) * (ang[e, 0] ** 2 + ang[e, 1] ** 2)
        terms[4, e] = f32(-1e-5 * DT) * effort
        terms[5, e] = f32(-2.5e-7 / DT) * acceleration
        terms[6, e] = f32(-0.01 * DT) * rate
        terms[7, e] = -dt * collisions
        terms[8, e] = dt * landing * f32(cmd[e, 0] ** 2 + cmd[e, 1] ** 2 > f32(0.01))
        paid = f32(0)
        for t in range(9):
            paid += terms[t, e]
        reward[e] = max(paid, f32(0))
