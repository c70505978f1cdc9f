"""mjlab's reward manager against `attach(mode="replace")`, the rollout, and a cold import. It runs in `build/mjlab`."""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import asdict

import torch
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from targets import figure, finish

import rewardkg
from rewardkg.checking.api import checked
from rewardkg.integrations.mjlab import attach, import_reward
from rewardkg.simulators.managers.attachment import AttachedSpec
from rewardkg.simulators.managers.mjlab_tasks import agent_of, made
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.rollout import Rollout

TASKS = ["Mjlab-Velocity-Flat-Unitree-Go1", "Mjlab-Velocity-Flat-Unitree-G1", "Mjlab-Lift-Cube-Yam"]
TASKS += ["Mjlab-Cartpole-Swingup"]
ROUNDS, CALLS = 31, 20


def seconds_a_step(env):
    """Of the manager's `compute`, with its `reset` for one environment in 50, as in training."""
    manager = env.reward_manager
    ids = torch.arange(0, env.num_envs, 50)
    action = env.action_manager.action.clone()
    started = time.perf_counter()
    for _ in range(CALLS):
        env.action_manager.process_action(action)
        manager.compute(env.step_dt)
        manager.reset(ids)
    return (time.perf_counter() - started) / CALLS


@torch.inference_mode()
def replace_against_manager(task, count):
    with made(task, count, {}) as env, warnings.catch_warnings(action="ignore"):
        env.step(torch.randn_like(env.action_manager.action))
        spec = import_reward(env)
        rounds = []
        for _ in range(ROUNDS):
            own = seconds_a_step(env)
            attachment = AttachedSpec(env, spec, "replace", "zero")  # the reward alone; the monitor has its own figure
            seconds_a_step(env)  # the first step compiles
            rounds.append(seconds_a_step(env) / own)
            attachment.detach()
    return statistics.median(rounds)


def rollout_against_bare_stepping(task, count, steps=30):
    with made(task, count, {}) as env, warnings.catch_warnings(action="ignore"):
        reward = checked(import_reward(env))
        seen = env.reset()[0]["actor"]
        network = torch.nn.Linear(seen.shape[1], env.action_manager.action.shape[1]).requires_grad_(False)

        def policy(observations):
            return 0.01 * network(observations["actor"])

        def bare():
            observations = env.reset()[0]
            for _ in range(steps):
                observations = env.step(policy(observations))[0]

        with open_simulator(reward, env, count) as simulator:
            rollout = Rollout(simulator, reward.resolved)
            return statistics.median(
                seconds(lambda: rollout.play(lambda _: policy, range(count), steps)) / seconds(bare) for _ in range(9)
            )


def monitor_under_rsl_rl(task, count, metric, iterations):
    """The share of `learn` that is spent in the monitor. Two whole runs differ by more than that."""
    with made(task, count, {}) as env, tempfile.TemporaryDirectory() as logs, warnings.catch_warnings(action="ignore"):
        data = import_reward(env, task).model_dump()
        data["objective"]["metrics"] = {"meant": {"expr": metric, "over": "mean", "at_most": 0.01}}
        wrapped, spent = RslRlVecEnvWrapper(env), []
        attachment = attach(wrapped, rewardkg.RewardSpec.model_validate(data), "replace")

        def timed(function):
            def call(*arguments):
                started = time.perf_counter()
                result = function(*arguments)
                spent.append(time.perf_counter() - started)
                return result

            return call

        attachment._on_step, attachment._figures = timed(attachment._on_step), timed(attachment._figures)
        with contextlib.redirect_stdout(io.StringIO()):
            settings = asdict(agent_of(task)) | {"logger": "tensorboard", "upload_model": False}
            runner = MjlabOnPolicyRunner(wrapped, settings, logs, "cpu")
            whole = seconds(lambda: runner.learn(iterations, init_at_random_ep_len=True))
        return 100 * sum(spent) / (whole - sum(spent))


def monitor():
    error = "norm(command[:2] - root_link_lin_vel_b[:2])"
    for task, count, metric, iterations in (
        (TASKS[-1], 64, "abs(cartpole_joint_pos['slider'])", 20),
        (TASKS[-1], 2048, "abs(cartpole_joint_pos['slider'])", 2),
        (TASKS[0], 64, error, 4),
    ):
        figure(
            f"{task}, {count} environments: the monitor, in % of training",
            monitor_under_rsl_rl(task, count, metric, iterations),
            at_most=3,
        )


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def cold_import():
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "rewardkg", "import", f"mjlab:{TASKS[0]}"]
        started = time.perf_counter()
        subprocess.run(
            command, cwd=scratch, env=os.environ | {"WARP_CACHE_PATH": scratch}, check=True, capture_output=True
        )
        return time.perf_counter() - started


def main():
    monitor()
    if sys.argv[1:] == ["monitor"]:
        finish()
    for task in (TASKS[0], TASKS[-1]):
        figure(
            f"{task}, 64 environments: rollout / bare stepping", rollout_against_bare_stepping(task, 64), at_most=1.3
        )
    for task in TASKS:
        for count in (64, 4096):
            figure(f"{task}, {count} environments: replace / manager", replace_against_manager(task, count), at_most=1)
    figure("seconds to import Go1, with no kernel compiled yet", cold_import(), at_most=120)
    finish()


if __name__ == "__main__":
    main()
