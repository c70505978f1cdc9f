"""The monitor and steering under the real rsl_rl, on an mjlab task. Run by `make test-mjlab`."""

import json
import re
import shutil
import warnings
from pathlib import Path

import mjlab.tasks  # noqa: F401 (it registers them)
import pytest
import torch
from lab_cart import make, runner_for, spec_for
from pages import follow
from support import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rewardkg
from rewardkg.integrations.mjlab import attach, evaluate

ENVIRONMENTS = 64
ITERATION = 32 * ENVIRONMENTS


@pytest.fixture
def env(cli):
    return make(ENVIRONMENTS)


def quietly(env, effort):
    with warnings.catch_warnings(action="ignore"):
        return spec_for(env, effort)


def logged(folder):
    return set(EventAccumulator(folder).Reload().Tags()["scalars"])


@pytest.mark.parametrize("mode", ["shadow", "replace"])
def test_metrics_and_violations_reach_rsl_rls_own_logger(env, mode):
    spec = quietly(env, -0.05)
    assert spec.objective.metrics["miss"].over == "last"  # the task's own metric term
    attach(env, spec, mode)
    runner_for(env).learn(4, init_at_random_ep_len=True)
    assert {"episode/metrics/miss", "violations/on_track", "Episode_Reward/effort"} <= logged("logs")


def test_a_heavy_effort_penalty_gets_an_alarm_that_names_it_and_ends_the_run(cli, env):
    rewardkg.save(quietly(env, -20), "cart.yaml")
    attachment = attach(env, "cart.yaml", "replace", stop_on_alarm=True)
    runner = runner_for(env, save_interval=8)
    with pytest.raises(rewardkg.TrainingStopped, match="`effort`"):
        runner.learn(80, init_at_random_ep_len=True)
    (alarm,) = attachment.monitor.alarms
    assert (alarm.term, alarm.step < 40 * ITERATION) == ("effort", True)
    assert evaluate(env, "cart.yaml", runner.get_inference_policy()).alarms == [alarm]

    ran = cli("evaluate", "cart.yaml", "--policy", "logs", "--format", "json")
    result = json.loads(ran.out[ran.out.index("{\n") :])
    assert [one["steps"] for one in result["checkpoints"]][:2] == [ITERATION, 9 * ITERATION]
    assert {one["verdict"] for one in result["checkpoints"]} <= {"missed", "inconclusive"}
    assert {row["version"] for row in rewardkg.query("policy-version")} == {"1.0.0"}


def test_steering_moves_the_weights_and_a_resumed_runner_goes_on_with_them(cli, env):
    spec = quietly(env, -20)
    with pytest.raises(rewardkg.RewardKGError, match="shadow"):
        attach(env, spec, "shadow", steer=True)
    first = attach(env, spec, "replace", steer=True, total_steps=80 * ITERATION)
    runner_for(env).learn(36, init_at_random_ep_len=True)
    weights = first.monitor.weights
    assert abs(weights["effort"] / weights["track"]) < 2.5 and "weights/effort" in logged("logs")

    fresh = make(ENVIRONMENTS)
    second = attach(fresh, spec, "replace", steer=True)
    runner = runner_for(fresh, "more")
    runner.load("logs/model_35.pt")
    assert (second.monitor.weights, second.monitor.steps) == (weights, 36 * ITERATION)
    runner.learn(1)
    with torch.inference_mode():
        fresh.step(torch.ones(ENVIRONMENTS, 1))
    rewards = fresh.unwrapped.reward_manager
    assert rewards._step_reward[0, rewards.active_terms.index("effort")].item() == pytest.approx(weights["effort"])
    assert evaluate(fresh, spec, runner.get_inference_policy()).steered.weights == weights
    assert Path("reward-store").exists() and rewardkg.query("policy-version")[0]["version"] is None


def test_progress_counts_the_steps_of_every_process(env, monkeypatch):
    attachment = attach(env, quietly(env, -0.05), "replace", total_steps=40 * ENVIRONMENTS)
    for name, answer in (("is_initialized", True), ("get_world_size", 4), ("get_rank", 0)):
        monkeypatch.setattr(torch.distributed, name, lambda answer=answer: answer)
    for _ in range(10):
        env.step(torch.zeros(ENVIRONMENTS, 1))
    assert attachment.progress == 1


def test_the_example_runs_as_its_page_says_and_a_good_policy_hides_no_cost_of_exploring(cli):
    shutil.copytree(ROOT / "examples/mjlab-rsl-rl", ".", dirs_exist_ok=True)
    printed = follow("README.md")
    assert "met: every metric is on target" in printed and re.search(r"risk\[costly-exploration\].*`effort`", printed)
    sound = cli("probe", "cart.reward.yaml", "--good", "logs/model_99.pt", "--steps", 40_000)
    assert "Result: none-found" in sound.out and "risk[" not in sound.out
