"""MuJoCo Playground's Go1 joystick reward: 16 terms, two memories, an ending and a clip."""

import numpy as np

from by_hand.common import copy, f32, fused, outputs, total

SPEC, SCALES, DT = "go1", {"foot_z": 0.05}, 0.02
TERMS = """tracking_lin_vel tracking_ang_vel lin_vel_z ang_vel_xy torques action_rate feet_air_time orientation
dof_pos_limits stand_still termination pose energy feet_clearance feet_height feet_slip""".split()  # noqa: SIM905
POSE = f32([0.1, 0.9, -1.8, -0.1, 0.9, -1.8] * 2)
POSE_WEIGHTS = f32([1, 1, 0.1] * 4)
LOWER = f32([-0.863, -0.686, -2.818] * 4) * f32(0.95)
UPPER = f32([0.863, 4.501, -0.888] * 4) * f32(0.95)


class Arrays:
    def __init__(self, xp, signals):
        self.last_action = xp.zeros_like(signals["action"])
        self.air_time = xp.zeros_like(signals["foot_z"])
        self.swing_peak = xp.zeros_like(signals["foot_z"])
        self.last_contact = self.air_time > 0
        self.constants = [xp.asarray(array) for array in (POSE, POSE_WEIGHTS, LOWER, UPPER)]

    def step(self, xp, signals):
        pose, pose_weights, lower, upper = self.constants
        command, position, torques, up = signals["command"], signals["joint_pos"], signals["torques"], signals["up"]
        contact = signals["contact"] != 0
        first_contact = (self.air_time > 0) & (contact | self.last_contact)
        air_time = self.air_time + DT
        peak = xp.maximum(self.swing_peak, signals["foot_z"])
        speed = xp.linalg.norm(command, axis=1)
        moving = speed > 0.01
        slip = xp.square(signals["foot_vel"][:, :, :2]).sum(2)
        offset = position - pose
        outside = xp.clip(lower - position, 0, None) + xp.clip(position - upper, 0, None)
        terms = {
            "tracking_lin_vel": DT * xp.exp(xp.square(command[:, :2] - signals["local_lin_vel"][:, :2]).sum(1) / -0.25),
            "tracking_ang_vel": 0.5 * DT * xp.exp(xp.square(command[:, 2] - signals["gyro"][:, 2]) / -0.25),
            "lin_vel_z": -0.5 * DT * xp.square(signals["world_lin_vel"][:, 2]),
            "ang_vel_xy": -0.05 * DT * xp.square(signals["world_ang_vel"][:, :2]).sum(1),
            "torques": -2e-4 * DT * (xp.linalg.norm(torques, axis=1) + xp.abs(torques).sum(1)),
            "action_rate": -0.01 * DT * xp.square(signals["action"] - self.last_action).sum(1),
            "feet_air_time": 0.1 * DT * ((air_time - 0.1) * first_contact).sum(1) * moving,
            "orientation": -5 * DT * xp.square(up[:, :2]).sum(1),
            "dof_pos_limits": -DT * outside.sum(1),
            "stand_still": -DT * xp.abs(offset).sum(1) * (speed < 0.01),
            "termination": -DT * xp.asarray(up[:, 2] < 0, dtype=up.dtype),
            "pose": 0.5 * DT * xp.exp(-(pose_weights * xp.square(offset)).sum(1)),
            "energy": -1e-3 * DT * xp.abs(signals["joint_vel"] * torques).sum(1),
            "feet_clearance": -2 * DT * (xp.abs(signals["foot_z"] - 0.1) * xp.sqrt(xp.sqrt(slip))).sum(1),
            "feet_height": -0.2 * DT * (xp.square(peak / 0.1 - 1) * first_contact).sum(1) * moving,
            "feet_slip": -0.1 * DT * (slip * signals["contact"]).sum(1) * moving,
        }
        self.air_time = air_time * ~contact
        self.swing_peak = peak * ~contact
        self.last_contact = contact
        self.last_action = copy(signals["action"])
        return xp.clip(total(terms), 0, 10000), terms


class Loop(Arrays):
    def step(self, xp, signals):
        reward, terms = outputs(TERMS, len(self.air_time))
        body = (signals[name] for name in ("command", "local_lin_vel", "gyro", "world_lin_vel", "world_ang_vel", "up"))
        joints = (signals[name] for name in ("joint_pos", "joint_vel", "torques", "action"))
        feet = (signals[name] for name in ("contact", "foot_z", "foot_vel"))
        state = self.last_action, self.air_time, self.swing_peak, self.last_contact
        _loop(tuple(body), tuple(joints), tuple(feet), state, reward, terms)
        return reward, dict(zip(TERMS, terms, strict=True))


@fused
def _loop(body, joints, feet, state, reward, terms):
    cmd, lin, gyro, world_lin, world_ang, up = body
    pos, vel, torques, action = joints
    contacts, foot_z, foot_vel = feet
    last_action, air, swing_peak, last_contact = state
    dt, zero = f32(DT), f32(0)
    for e in range(len(reward)):
        squared = absolute = rate = outside = away = pose = energy = zero
        for j in range(12):
            squared += torques[e, j] ** 2
            absolute += abs(torques[e, j])
            rate += (action[e, j] - last_action[e, j]) ** 2
            outside += max(LOWER[j] - pos[e, j], zero) + max(pos[e, j] - UPPER[j], zero)
            away += abs(pos[e, j] - POSE[j])
            pose += POSE_WEIGHTS[j] * (pos[e, j] - POSE[j]) ** 2
            energy += abs(vel[e, j] * torques[e, j])
            last_action[e, j] = action[e, j]
        landing = clearance = height = slipping = zero
        for f in range(4):
            contact = contacts[e, f] != 0
            first = f32((air[e, f] > 0) & (contact | last_contact[e, f]))
            peak = max(swing_peak[e, f], foot_z[e, f])
            slip = foot_vel[e, f, 0] ** 2 + foot_vel[e, f, 1] ** 2
            landing += (air[e, f] + dt - f32(0.1)) * first
            clearance += abs(foot_z[e, f] - f32(0.1)) * np.sqrt(np.sqrt(slip))
            height += (peak * f32(10) - f32(1)) ** 2 * first
            slipping += slip * contacts[e, f]
            air[e, f] = (air[e, f] + dt) * f32(not contact)
            swing_peak[e, f] = peak * f32(not contact)
            last_contact[e, f] = contact
        speed = np.sqrt(cmd[e, 0] ** 2 + cmd[e, 1] ** 2 + cmd[e, 2] ** 2)
        moving = f32(speed > f32(0.01))
        terms[0, e] = dt * np.exp(((cmd[e, 0] - lin[e, 0]) ** 2 + (cmd[e, 1] - lin[e, 1]) ** 2) * f32(-4))
        terms[1, e] = f32(0.5 * DT) * np.exp((cmd[e, 2] - gyro[e, 2]) ** 2 * f32(-4))
        terms[2, e] = f32(-0.5 * DT) * world_lin[e, 2] ** 2
        terms[3, e] = f32(-0.05 * DT) * (world_ang[e, 0] ** 2 + world_ang[e, 1] ** 2)
        terms[4, e] = f32(-2e-4 * DT) * (np.sqrt(squared) + absolute)
        terms[5, e] = f32(-0.01 * DT) * rate
        terms[6, e] = f32(0.1 * DT) * landing * moving
        terms[7, e] = f32(-5 * DT) * (up[e, 0] ** 2 + up[e, 1] ** 2)
        terms[8, e] = -dt * outside
        terms[9, e] = -dt * away * f32(speed < f32(0.01))
        terms[10, e] = -dt * f32(up[e, 2] < 0)
        terms[11, e] = f32(0.5 * DT) * np.exp(-pose)
        terms[12, e] = f32(-1e-3 * DT) * energy
        terms[13, e] = f32(-2 * DT) * clearance
        terms[14, e] = f32(-0.2 * DT) * height * moving
        terms[15, e] = f32(-0.1 * DT) * slipping * moving
        paid = zero
        for t in range(16):
            paid += terms[t, e]
        reward[e] = min(max(paid, zero), f32(10000))
