"""The bundled rewards against the real environments, and against their formulas written out by hand."""

import gymnasium
import numpy as np
import pytest

import rewardkg

TASKS = [
    "Ant-v5",
    "HalfCheetah-v5",
    "Hopper-v5",
    "Walker2d-v5",
    "Humanoid-v5",
    "Pendulum-v1",
    "MountainCarContinuous-v0",
    "CartPole-v1",
]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_a_gymnasium_spec_pays_what_the_environment_does(task):
    reward = rewardkg.load(task.lower())
    assert not any("reward" in signal.from_ for signal in reward.environment.signals.values())
    real, wrapped = gymnasium.make(task), rewardkg.wrap(gymnasium.make(task), reward)
    real.action_space.seed(0)
    for env in (real, wrapped):
        obs, _ = env.reset(seed=0)
    ends = []
    for _ in range(2000):
        action = real.action_space.sample()
        if task.startswith("Mountain"):
            action = 0.2 * action + np.sign(obs[1:])  # swing, so that the flag is reached
        elif task != "CartPole-v1":
            action *= 1.3  # past the bounds, where clipped and unclipped differ
        obs, expected, terminated, truncated, _ = real.step(action)
        assert wrapped.step(action)[1:4] == (pytest.approx(expected, abs=1e-5, rel=0), terminated, truncated)
        if terminated or truncated:
            ends.append(terminated)
            real.reset()
            wrapped.reset()
    assert len(ends) >= 2
    assert any(ends) == bool(reward.environment.endings)


DT = 0.02
norm = np.linalg.norm


def legged_gym(s, last, state, fell, p):
    contact = s["foot_forces"][:, 2] > 1
    touching = contact | (last["foot_forces"][:, 2] > 1)
    first, air = (state["air"] > 0) & touching, state["air"] + DT
    state["air"] = air * ~touching
    q, speed = s["dof_pos"], norm(s["command"][:2])
    return {
        "tracking_lin_vel": (1, np.exp(-(norm(s["command"][:2] - s["lin_vel"][:2]) ** 2) / 0.25)),
        "tracking_ang_vel": (0.5, np.exp(-((s["command"][2] - s["ang_vel"][2]) ** 2) / 0.25)),
        "lin_vel_z": (-2, s["lin_vel"][2] ** 2),
        "ang_vel_xy": (-0.05, norm(s["ang_vel"][:2]) ** 2),
        "torques": (-1e-5, s["torques"] @ s["torques"]),
        "dof_acc": (-2.5e-7, norm((last["dof_vel"] - s["dof_vel"]) / DT) ** 2),
        "action_rate": (-0.01, norm(s["action"] - last["action"]) ** 2),
        "collision": (-1, sum(norm(force) > 0.1 for force in s["body_forces"])),
        "feet_air_time": (1, (air[first] - 0.5).sum() if speed > 0.1 else 0),
        "orientation": (0, norm(s["gravity"][:2]) ** 2),
        "dof_pos_limits": (0, abs(q - q.clip(p["dof_lower"], p["dof_upper"])).sum()),
        "stand_still": (0, norm(q - p["default_pose"], 1) if speed < 0.1 else 0),
        "termination": (0, fell),
        "base_height": (0, (s["base_z"] - s["terrain"].mean() - p["height_target"]) ** 2),
        "dof_vel": (0, norm(s["dof_vel"]) ** 2),
        "dof_vel_limits": (0, (abs(s["dof_vel"]) - p["max_dof_vel"]).clip(0, 1).sum()),
        "torque_limits": (0, (abs(s["torques"]) - p["max_torque"]).clip(0).sum()),
        "feet_contact_forces": (0, sum(max(norm(force) - 100, 0) for force in s["foot_forces"])),
        "stumble": (0, any(norm(force[:2]) > 5 * abs(force[2]) for force in s["foot_forces"])),
    }


def go1(s, last, state, fell, p):
    contact, q, command = s["contact"] > 0, s["joint_pos"], norm(s["command"])
    first = (state["air"] > 0) & (contact | (last["contact"] > 0))
    air, peak = state["air"] + DT, np.maximum(state["peak"], s["foot_z"])
    state.update(air=air * ~contact, peak=peak * ~contact)
    sliding = norm(s["foot_vel"][:, :2], axis=1)
    return {
        "tracking_lin_vel": (1, np.exp(-(norm(s["command"][:2] - s["local_lin_vel"][:2]) ** 2) / 0.25)),
        "tracking_ang_vel": (0.5, np.exp(-((s["command"][2] - s["gyro"][2]) ** 2) / 0.25)),
        "lin_vel_z": (-0.5, s["world_lin_vel"][2] ** 2),
        "ang_vel_xy": (-0.05, norm(s["world_ang_vel"][:2]) ** 2),
        "torques": (-2e-4, norm(s["torques"]) + norm(s["torques"], 1)),
        "action_rate": (-0.01, norm(s["action"] - last["action"]) ** 2),
        "feet_air_time": (0.1, (air[first] - 0.1).sum() * (command > 0.01)),
        "orientation": (-5, norm(s["up"][:2]) ** 2),
        "dof_pos_limits": (-1, abs(q - q.clip(0.95 * p["joint_lower"], 0.95 * p["joint_upper"])).sum()),
        "stand_still": (-1, norm(q - p["default_pose"], 1) * (command < 0.01)),
        "termination": (-1, fell or s["up"][2] < 0),
        "pose": (0.5, np.exp(-np.tile([1, 1, 0.1], 4) @ (q - p["default_pose"]) ** 2)),
        "energy": (-1e-3, abs(s["joint_vel"] * s["torques"]).sum()),
        "feet_clearance": (-2, abs(s["foot_z"] - 0.1) @ sliding**0.5),
        "feet_height": (-0.2, ((peak[first] / 0.1 - 1) ** 2).sum() * (command > 0.01)),
        "feet_slip": (-0.1, (sliding[contact] ** 2).sum() * (command > 0.01)),
    }


def switched_on(reward):
    """legged_gym with a weight on the terms that are off by default, so that all 19 are computed."""
    shaping = {name: term.model_copy(update={"weight": term.weight or -0.003}) for name, term in reward.shaping.items()}
    return reward.model_copy(update={"shaping": shaping, "examples": {}})


@pytest.mark.parametrize("backend", ["numpy", "torch", "numba"])
@pytest.mark.parametrize(("name", "formulas", "count"), [("legged-gym", legged_gym, 19), ("go1", go1, 16)])
@pytest.mark.slow
def test_a_locomotion_spec_matches_its_formulas_over_episodes(name, formulas, count, backend):
    reward_spec, random, robots = switched_on(rewardkg.load(name)), np.random.default_rng(0), 6
    parameters = {key: np.array(parameter.value) for key, parameter in reward_spec.parameters.items()}
    scales = {
        "foot_forces": 60,
        "body_forces": 0.03,
        "dof_vel": 10,
        "torques": 40,
        "dof_pos": 1,
        "joint_pos": 1,
        "foot_z": 0.05,
    }

    def draw():
        signals = {
            key: random.normal(0, scales.get(key, 0.2), (robots, *signal.shape))
            for key, signal in reward_spec.environment.signals.items()
        }
        signals["command"][:2] *= 0.01
        return signals | {
            "contact": 1.0 * (random.random((robots, 4)) < 0.3),
            "up": random.normal([0, 0, 0.9], [0.1, 0.1, 0.5], (robots, 3)),
        }

    reward, mask = rewardkg.compile(reward_spec, backend), np.ones(robots, bool)
    states, lasts, seen = [None] * robots, [None] * robots, set()
    for _ in range(80):
        reward.reset(draw(), mask)
        signals, fell = draw(), random.random(robots) < 0.05
        out = reward.step(signals, fell)
        for i in range(robots):
            now = {key: values[i] for key, values in signals.items()}
            if mask[i]:
                states[i], lasts[i] = (
                    {"air": np.zeros(4), "peak": np.zeros(4)},
                    {key: 0 * value for key, value in now.items()},
                )
            terms = {
                key: (weight or -0.003) * raw * DT
                for key, (weight, raw) in formulas(now, lasts[i], states[i], fell[i], parameters).items()
            }
            late = terms["termination"] if name == "legged-gym" else 0
            assert {key: float(values[i]) for key, values in out.terms.items()} == pytest.approx(terms)
            assert float(out.total[i]) == pytest.approx(max(sum(terms.values()) - late, 0) + late)
            lasts[i] = now
            seen |= {key for key, value in terms.items() if value}
        mask = np.asarray(out.terminated)
    assert len(seen) == count
