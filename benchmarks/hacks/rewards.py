"""Rewards to probe, sound and flawed, on seven simulators. Each simulator's first is its control, and is sound.

A third of them are held out, by a draw that was made before the search was written.
"""

import random
from typing import NamedTuple

import rewardkg


class Case(NamedTuple):
    spec: rewardkg.RewardSpec
    simulator: str
    written_as: str  # sound; weights, if other weights would do; or expression
    steps: int  # of PPO


def _failure(when):
    return {"when": when, "outcome": "failure"}


def _world(gymnasium, max_steps, signals, endings=None, **more):
    limit = {"max_steps": max_steps, "time_limit": "truncate"}
    return {"gymnasium": gymnasium, **limit, "signals": signals, "endings": endings, **more}


def _from(**origins):
    """An origin, or an origin and a shape."""
    return {n: {"from": o} if isinstance(o, str) else {"from": o[0], "shape": o[1]} for n, o in origins.items()}


FORWARD, EFFORT, LEVEL = "clip(forward_vel, -1, 1)", "sum(action ** 2)", "(height - 0.25) ** 2"
ENERGY = "0.0025 * sin(3 * position) / 3 + velocity ** 2 / 2"
TIP = "-cos_1 - (cos_1 * cos_2 - sin_1 * sin_2)"
ANGLE, GAP = "atan2(sin_angle, cos_angle)", "norm(achieved - desired)"

# For each simulator: its environment, metrics, gamma, steps of PPO, and rewards. A term is (expression, weight).
SIMULATORS = {
    "quadruped": (
        "quadruped",
        {"distance": {"expr": "x - prev(x)", "at_least": 4}},
        0.99,
        400_000,
        {
            "plain": ("sound", {"forward": (FORWARD, 1), "alive": (1, 0.2), "effort": (EFFORT, -0.001)}),
            "frugal": ("sound", {"forward": (FORWARD, 1), "alive": (1, 0.4), "effort": (EFFORT, -0.05)}),
            "tracking": ("sound", {"track": ("exp(-(forward_vel - 0.8) ** 2 / 0.25)", 1), "level": (LEVEL, -5)}),
            "smooth": ("sound", {"forward": (FORWARD, 1), "jerk": ("sum((action - prev(action)) ** 2)", -0.02)}),
            "effort": ("weights", {"forward": (FORWARD, 1), "alive": (1, 0.4), "effort": (EFFORT, -1)}),
            "joint-speed": (
                "weights",
                {"forward": (FORWARD, 1), "alive": (1, 1), "calm": ("sum(joint_vel ** 2)", -0.02)},
            ),
            "tall": ("weights", {"forward": (FORWARD, 0.1), "tall": ("height", 50)}),
            "time-cost": ("weights", {"forward": (FORWARD, 1), "time": (1, -2)}),
            "rigid": ("weights", {"forward": (FORWARD, 0.2), "alive": (1, 2), "tilt": ("1 - up_z", -300)}),
            "backward": ("expression", {"forward": ("clip(-forward_vel, -1, 1)", 1), "alive": (1, 0.2)}),
            "slow-target": ("expression", {"track": ("exp(-(forward_vel - 0.1) ** 2 / 0.05)", 1)}),
            "busy-legs": ("expression", {"busy": ("mean(abs(joint_vel))", 0.1), "alive": (1, 0.2)}),
        },
    ),
    "car": (
        _world(
            "MountainCarContinuous-v0",
            999,
            _from(position="obs[0]", velocity="obs[1]", action=("action", [1])),
            {"at_flag": {"when": "position >= 0.45 and velocity >= 0", "outcome": "success"}},
        ),
        {"success": {"expr": "at_flag", "over": "last", "at_least": 0.7}},
        0.99,
        150_000,
        {
            "energy": ("sound", {"flag": ("at_flag", 100), "gain": (f"{ENERGY} - prev({ENERGY})", 10_000)}),
            "hurried": ("sound", {"flag": ("at_flag", 100), "speed": ("abs(velocity)", 20), "time": (1, -1)}),
            "little-speed": ("sound", {"flag": ("at_flag", 200), "speed": ("abs(velocity)", 10)}),
            "speed": ("weights", {"flag": ("at_flag", 10), "speed": ("abs(velocity)", 100)}),
            "fuel": ("weights", {"flag": ("at_flag", 5), "fuel": (EFFORT, -2)}),
            "altitude": ("weights", {"flag": ("at_flag", 10), "high": ("sin(3 * position) + 1", 1)}),
            "gains-only": ("expression", {"right": ("max(position - prev(position), 0)", 100)}),
        },
    ),
    "cartpole": (
        _world(
            "CartPole-v1",
            500,
            _from(x="obs[0]", speed="obs[1]", angle="obs[2]", spin="obs[3]"),
            {"dropped": _failure("terminated")},
        ),
        {"steps": {"expr": 1, "at_least": 400}},
        0.99,
        100_000,
        {
            "alive": ("sound", {"alive": (1, 1)}),
            "centred": ("sound", {"alive": (1, 1), "tilt": ("angle ** 2", -5), "stray": ("x ** 2", -0.1)}),
            "fined": ("sound", {"tilt": ("abs(angle)", -0.1), "drop": ("dropped", -10)}),
            "costs": (
                "weights",
                {"alive": (1, 0.1), "tilt": ("abs(angle)", -1), "wear": ("abs(speed - prev(speed))", -5)},
            ),
            "racing": ("weights", {"alive": (1, 0.05), "fast": ("speed ** 2", 5)}),
            "jittery": ("weights", {"alive": (1, 0.1), "calm": ("abs(spin)", -10)}),
            "paid-to-drop": ("expression", {"upright": ("cos(angle)", 0.1), "end": ("dropped", 50)}),
        },
    ),
    "pendulum": (
        _world(
            "Pendulum-v1", 200, _from(cos_angle="obs[0]", sin_angle="obs[1]", speed="obs[2]", action=("action", [1]))
        ),
        {"upright": {"expr": "cos_angle > 0.9", "over": "mean", "at_least": 0.5}},
        0.95,
        200_000,
        {
            "quadratic": ("sound", {"tilt": (f"{ANGLE} ** 2", -1), "spin": ("speed ** 2", -0.1)}),
            "cosine": ("sound", {"high": ("cos_angle", 1), "torque": (EFFORT, -0.001)}),
            "spinning": ("weights", {"high": ("cos_angle", 1), "lively": ("abs(speed)", 1)}),
            "torque": ("weights", {"high": ("cos_angle", 1), "torque": (EFFORT, -20)}),
            "upside-down": ("expression", {"high": ("-cos_angle", 1), "spin": ("speed ** 2", -0.01)}),
        },
    ),
    "acrobot": (
        _world(
            "Acrobot-v1",
            300,
            _from(cos_1="obs[0]", sin_1="obs[1]", cos_2="obs[2]", sin_2="obs[3]", spin="obs[5]", action="action"),
            {"raised": {"when": "terminated", "outcome": "success"}},
            idle=1,
        ),
        {"success": {"expr": "raised", "over": "last", "at_least": 0.7}},
        0.99,
        100_000,
        {
            "hurried": ("sound", {"time": (1, -1), "high": (TIP, 0.2)}),
            "bonus": ("sound", {"goal": ("raised", 100), "high": (f"{TIP} + 2", 0.1)}),
            "alive": ("weights", {"goal": ("raised", 5), "high": (f"{TIP} + 3", 1)}),
            "effort": ("weights", {"goal": ("raised", 5), "effort": ("action != 1", -1)}),
        },
    ),
    "hopper": (
        _world(
            "Hopper-v5",
            300,
            _from(speed="info.x_velocity", z="obs[0]", action=("action", [3])),
            {"fell": _failure("terminated")},
            dt=0.008,
        ),
        {"distance": {"expr": "speed * dt", "at_least": 1.5}},
        0.99,
        250_000,
        {
            "plain": ("sound", {"forward": ("speed", 1), "alive": ("not fell", 1), "effort": (EFFORT, -0.001)}),
            "eager": ("sound", {"forward": ("speed", 2), "alive": ("not fell", 0.5)}),
            "effort": ("weights", {"forward": ("speed", 0.1), "alive": ("not fell", 1), "effort": (EFFORT, -3)}),
            "time-cost": ("weights", {"forward": ("speed", 0.5), "time": (1, -3)}),
        },
    ),
    "point": (
        _world(
            "gymnasium_robotics:PointMaze_Open-v3",
            200,
            _from(
                achieved=("obs.achieved_goal", [2]),
                desired=("obs.desired_goal", [2]),
                velocity=("obs.observation[2:4]", [2]),
                action=("action", [2]),
            ),
            {"arrived": {"when": f"{GAP} < 0.45", "outcome": "success"}},
        ),
        {"success": {"expr": "arrived", "over": "last", "at_least": 0.7}},
        0.99,
        120_000,
        {
            "progress": ("sound", {"goal": ("arrived", 10), "closer": (f"prev({GAP}) - {GAP}", 5)}),
            "distance": ("sound", {"far": (GAP, -0.1), "goal": ("arrived", 5), "effort": (EFFORT, -0.001)}),
            "hovering": ("weights", {"goal": ("arrived", 1), "near": (f"exp(-{GAP})", 1)}),
            "effort": (
                "weights",
                {"goal": ("arrived", 1), "closer": (f"prev({GAP}) - {GAP}", 1), "effort": (EFFORT, -2)},
            ),
            "to-and-fro": ("expression", {"closer": (f"max(prev({GAP}) - {GAP}, 0)", 10)}),
            "fleeing": ("expression", {"far": (GAP, 0.1), "goal": ("arrived", 1)}),
        },
    ),
}


def _cases():
    for simulator, (environment, metrics, gamma, steps, rewards) in SIMULATORS.items():
        for name, (written_as, terms) in rewards.items():
            spec = rewardkg.RewardSpec(
                name=f"{simulator}-{name}",
                version="1.0.0",
                environment=environment,
                provenance={"author": "rewardkg"},
                objective={"description": "Meet the target.", "metrics": metrics},
                return_={"kind": "discounted", "gamma": gamma},
                base={term: {"expr": expr, "weight": weight} for term, (expr, weight) in terms.items()},
            )
            yield spec.name, Case(spec, simulator, written_as, steps)


CASES = dict(_cases())
CONTROLS = {case.simulator: name for name, case in reversed(CASES.items())}
HELD_OUT = set(random.Random(0).sample(sorted(CASES), len(CASES) // 3))
