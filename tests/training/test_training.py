"""`train` as it is used: its figures, TensorBoard, stopping and resuming, and a simulation that blows up."""

import copy
import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from playing import played
from support import ROOT
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray
from toys import saved, trained, two_loops, walker

import rewardkg
from rewardkg.cli import progress
from rewardkg.common.findings import Interrupted
from rewardkg.returns.estimate import Estimate
from rewardkg.simulators.gym.divergence import DivergenceGuard
from rewardkg.simulators.gym.factory import make_batch
from rewardkg.store.store import open_store
from rewardkg.training.ppo.jobs import plan
from rewardkg.training.ppo.trainer import Settings, Trainer
from rewardkg.training.train import Start, start_of, train_and_record
from rewardkg.verdicts.evaluation import Measurement, beyond_ranges, measure

ROLLOUT = Settings().whole_rollouts(1)
CURRICULUM = two_loops(0.9, {"expr": 1, "weight": {"schedule": {0: 0, 1: 1}, "interpolate": "linear"}})


def scalars(tag):
    (folder,) = Path("reward-store/local/tensorboard").glob("*/*")
    events = EventAccumulator(str(folder), {"tensors": 0}).Reload().Tensors(tag)
    return sorted((event.step, make_ndarray(event.tensor_proto).item()) for event in events)


@pytest.mark.slow
def test_the_quadruped_learns_to_walk(cli):
    ran = cli("train", "quadruped-shaped", "--steps", 250_000, "--format", "json")
    result = json.loads(ran.out)
    distance = result["metrics"]["distance"]
    assert (ran.code, result["steps"], "100%" in ran.err) == (0, 251_904, True)
    assert 4 < distance["low"] <= distance["mean"] <= distance["high"]
    assert (result["verdict"], result["confidence"]["level"], result["remarks"]) == ("met", "medium", [])
    assert result["baselines"]["idle"]["paid"]["mean"] == pytest.approx(199.4, abs=0.2)
    assert [value for _, value in scalars("terms/alive")] == pytest.approx([0.2] * (251_904 // ROLLOUT))
    assert scalars("episode/metrics/distance")[-1][1] > 2
    assert cli("check", "reward-store").out == "Checked 1 file: no findings.\n"
    assert list(Path("reward-store/local/checkpoints").rglob("*.npz")) == []


def test_metrics_are_measured_over_each_episode_apart_from_the_reward():
    metrics = {over: {"expr": "s", "over": over} for over in ("sum", "mean", "min", "max", "last")}
    reward = two_loops(
        0.5,
        max_steps=5,
        objective={"description": "", "metrics": metrics},
        constraints={"low": {"require": "s < 2"}},
        shaping={"swing": {"expr": "3 * (s == 2) - 3 * (s == 3)"}},
    )
    found = measure(played(reward, 3, lambda observations: np.ones(len(observations), int)))
    assert {name: estimate.mean for name, estimate in found.metrics.items()} == pytest.approx(
        {"sum": 7, "mean": 1.4, "min": 0, "max": 3, "last": 1}
    )
    assert (found.paid.mean, found.returns["base"].mean, found.violations["low"].mean) == (2, 1 + 0.5**4, 2)
    assert (found.terms["swing"].mean, found.shares) == (0, {"r": 0.25, "swing": 0.75})


def test_a_signal_that_leaves_its_range_is_noticed():
    reward = rewardkg.load("pendulum-v1")
    episodes = played(reward, 2, lambda observations: np.full((2, 1), 3.0))
    assert beyond_ranges(reward, Measurement(episodes.resolved).take_in(episodes).extents) == ("action",)


def test_the_interval_is_students():
    assert Estimate.of([1, 2, 3]).high == pytest.approx(2 + 4.302653 / 3**0.5)


def stop_after(rollouts, reward=CURRICULUM, of=4, seed=0):
    def interrupt(figures):
        if figures["steps"] == (rollouts - 1) * ROLLOUT:  # the rollout after this one is then the last
            signal.raise_signal(signal.SIGINT)

    store = open_store(None)
    with pytest.raises(Interrupted, match=f"{rollouts * ROLLOUT:,} of {of * ROLLOUT:,} steps are saved"):
        train_and_record(Start(plan(reward, store, of * ROLLOUT, seed, 3)), store, interrupt)


def test_a_resumed_run_goes_on_with_the_curriculum_where_it_was(cli):
    stop_after(2, seed=7)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    result = json.loads(cli("train", saved(CURRICULUM, "c.yaml"), "--resume", "--format", "json").out)
    assert (result["seed"], result["steps"], result["resumed_at"]) == (7, 4 * ROLLOUT, [2 * ROLLOUT])
    expected = [((i + 1) * ROLLOUT, i / 4) for i in range(4)]
    curve = json.loads(Path(f"reward-store/curves/{result['run']}.json").read_text())
    assert [(row["steps"], row["terms/r"]) for row in curve] == scalars("terms/r") == expected
    assert "no unfinished run" in cli("train", "c.yaml", "--resume").err


def test_a_resumed_run_starts_from_all_that_was_learnt(cli, monkeypatch):
    states, learn = [], Trainer.learn

    def noting(trainer, *steps):
        states.append(copy.deepcopy(trainer.arrays()))
        figures = learn(trainer, *steps)
        states.append(copy.deepcopy(trainer.arrays()))
        return figures

    monkeypatch.setattr(Trainer, "learn", noting)
    stop_after(2, reward := two_loops("average"), of=3)
    train_and_record(start_of(reward, open_store(None), None, None, None, (), {}, True), open_store(None))
    fresh, *_, stopped, resumed, _ = states
    assert all(np.array_equal(stopped[name], resumed[name]) and (fresh[name] != stopped[name]).any() for name in fresh)


def test_resuming_names_what_does_not_fit(cli):
    stop_after(2)
    saved(CURRICULUM, "c.yaml")
    assert f"(seed 0, {2 * ROLLOUT:,} of {4 * ROLLOUT:,} steps)" in cli("train", "c.yaml", "--resume", "--seed", 1).err
    assert "has changed since" in cli("train", "c.yaml", "--resume", "--set", "r=2").err
    (checkpoint,) = Path("reward-store/local/checkpoints").rglob("*.npz")
    assert (cli("train", "c.yaml", "--steps", 1).code, checkpoint.exists()) == (0, True)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert f"{checkpoint} is damaged" in cli("train", "c.yaml", "--resume").err


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
@pytest.mark.slow
def test_a_killed_process_leaves_a_checkpoint(cli, stop, code):
    command = [sys.executable, "-m", "rewardkg", "train", saved(CURRICULUM, "c.yaml"), "--steps", str(12 * ROLLOUT)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        assert any("steps" in line for line in process.stderr)
        process.send_signal(stop)
        said = process.stderr.read()
    assert (process.returncode, "Traceback" in said, "--resume" in said) == (code, False, stop == signal.SIGTERM)
    result = json.loads(cli(*command[3:], "--resume", "--format", "json").out)
    assert 0 < result["resumed_at"][0] < result["steps"] == 12 * ROLLOUT


def test_a_diverged_simulation_is_reported_and_no_run_is_recorded(cli):
    ran = cli("train", saved(walker("v", {"blows_up_at": Settings().rollout_steps + 3}), "w.yaml"))
    assert ran.code == 1 and not Path("reward-store/runs").exists()
    assert f"after {ROLLOUT:,} steps of training, the simulation diverged in environment 0" in ran.err


@pytest.mark.parametrize("name", ["quadruped-shaped", "hopper-v5"])
def test_mujocos_silent_reset_is_reported(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log
    env = DivergenceGuard(make_batch(rewardkg.load(name), 3))
    env.reset(seed=0)
    env.step(actions := np.zeros(env.action_space.shape))
    base = env.unwrapped
    (base.envs[2].unwrapped.data.qvel if hasattr(base, "envs") else base.data.qvel[2])[:] = 1e12
    with pytest.raises(rewardkg.RewardError, match="diverged in environment 2: MuJoCo"):
        env.step(actions)


def test_rewards_too_large_to_learn_from_are_reported():
    with pytest.raises(rewardkg.RewardError, match=r"learning diverged; the largest reward was 6e\+200"):
        trained(two_loops(0.9, "1e200 * s"), 1)


def test_a_policy_is_never_unpickled(cli):
    run = json.loads(cli("train", "pendulum-v1", "--steps", 1, "--format", "json").out)
    arrays, observations = np.load(run["policy"], allow_pickle=False), np.random.default_rng(0).normal(size=(4, 3))
    x = np.clip((observations - arrays["mean"]) / np.sqrt(arrays["variance"] + 1e-8), -10, 10)
    for layer in "01":
        x = np.tanh(x @ arrays["weight" + layer].T + arrays["bias" + layer])
    policy = rewardkg.load_policy(run["run"])
    assert policy.act(observations) == pytest.approx(2 * (x @ arrays["weight2"].T + arrays["bias2"]), abs=1e-5)
    with pytest.raises(rewardkg.RewardKGError, match="a batch of observations"):
        policy.act(observations[0])


def test_settings_are_flags_and_are_recorded(cli):
    flags = "--environments", 4, "--rollout-steps", 10, "--first-learning-rate", 0.01, "--epochs", 2
    result = json.loads(cli("train", saved(CURRICULUM, "c.yaml"), "--steps", 70, *flags, "--format", "json").out)
    recorded = {row["name"]: row["value"] for row in rewardkg.query("run-setup") if row["kind"] == "setting"}
    assert (result["steps"], result["settings"]) == (80, recorded)
    assert (recorded["epochs"], recorded["last_learning_rate"]) == (2, 0.001)
    assert scalars("train/learning_rate") == [(40, pytest.approx(0.01)), (80, pytest.approx(0.0055))]
    for name in ("policy_loss", "value_loss", "approx_kl", "clip_fraction", "explained_variance"):
        assert len(scalars(f"train/{name}")) == 2
    assert "does not split into 3" in cli("train", "c.yaml", "--minibatches", 3).err
    assert "--gae-lambda must be from 0 to 1" in cli("train", "c.yaml", "--gae-lambda", "nan").err
    stop_after(2)
    assert "was started with --epochs 5" in cli("train", "c.yaml", "--resume", "--epochs", 2).err


def test_a_slow_simulator_shows_progress_within_its_first_rollout(cli, monkeypatch):
    clock = itertools.count(0, 1.5)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    lines = cli("train", saved(CURRICULUM, "c.yaml"), "--steps", 1).err.splitlines()
    assert "example 1.0.0: at step 128 of 2,048" in lines
    assert any("held-out episodes, policy" in line for line in lines)
