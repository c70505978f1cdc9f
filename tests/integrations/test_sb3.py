"""Stable-Baselines3 itself trains, and each way of handing its policy over gives the same verdict."""

import csv
import json
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize
from support import spec
from toys import walker

import rewardkg
from rewardkg.integrations.sb3 import RewardCallback


@pytest.fixture(autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def wrapped(reward, count=2, **options):
    reward = rewardkg.load(reward) if isinstance(reward, str) else reward
    task = reward.environment.gymnasium
    return make_vec_env(
        lambda: rewardkg.wrap(gymnasium.make(task, **reward.environment.options), reward), count, seed=0, **options
    )


class Deterministic(torch.nn.Module):
    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observations):
        return self.policy(observations, deterministic=True)


def write_log(path, task, act):
    with Path(path).open("w") as file:
        rows = csv.writer(file)
        env = gymnasium.make(task)
        rows.writerow(["episode", *(f"obs_{i}" for i in range(env.observation_space.shape[0])), "done"])
        for episode in range(5):
            observation, _ = env.reset(seed=episode)
            ended = False
            rows.writerow([episode, *observation, ended])
            while not ended:
                observation, _, terminated, truncated, _ = env.step(act(observation))
                ended = terminated or truncated
                rows.writerow([episode, *observation, ended])


@pytest.mark.parametrize(("name", "verdict"), [("mountaincar-hack", "gamed"), ("cartpole-v1", "met")])
@pytest.mark.slow
def test_the_callback_the_zip_the_onnx_file_and_a_log_agree(cli, name, verdict):
    env = VecNormalize(wrapped(name, 16), norm_obs=False) if verdict == "gamed" else wrapped(name, 16)
    model = PPO("MlpPolicy", env, gamma=0.99, n_steps=64, batch_size=256, learning_rate=2e-3, seed=0)
    model.learn(40_000, callback := RewardCallback(episodes=5, verbose=0))
    assert (callback.result.verdict, callback.result.trainer) == (verdict, "stable-baselines3 PPO")

    model.save("model.zip")
    example = torch.zeros(1, *env.observation_space.shape)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Deterministic(model.policy), (example,), "model.onnx", dynamo=False)
    task = rewardkg.load(name).environment.gymnasium
    write_log("policy.csv", task, lambda observation: model.predict(observation, deterministic=True)[0])
    write_log("idle.csv", task, lambda _: np.zeros(env.action_space.shape, env.action_space.dtype)[()])
    zipped, exported, logged, simulated = (
        json.loads(cli("evaluate", name, *how, "--format", "json").out)
        for how in (
            ["--policy", "model.zip", "--episodes", 5],
            ["--policy", "model.onnx", "--episodes", 5, "--normalize", "none"],
            ["--log", "policy.csv", "--baseline", "idle=idle.csv"],
            ["--log", "policy.csv", "--simulate-baselines", "--episodes", 5],
        )
    )
    assert [one["verdict"] for one in (zipped, exported, logged, simulated)] == [verdict] * 4
    assert (zipped["paid"]["mean"], zipped["seed"], zipped["steps"]) == (callback.result.paid.mean, 0, 40_960)
    assert exported["paid"]["mean"] == pytest.approx(zipped["paid"]["mean"], rel=0.01)

    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)
    page = Path("report.html").read_text()
    assert all(run in page for run in (callback.result.run, zipped["run"], exported["run"], logged["run"]))


SCHEDULED = {"expr": 1, "weight": {"schedule": {0: 0, 1: 1}, "interpolate": "linear"}}


def test_schedules_follow_training_and_figures_go_through_the_logger(cli):
    reward = walker(SCHEDULED, constraints={"slow": {"require": "v < 2"}})
    model = PPO("MlpPolicy", wrapped(reward), gamma=0.9, n_steps=20, batch_size=40, n_epochs=1)
    model.set_logger(configure("logs", ["csv"]))
    model.learn(160, callback := RewardCallback(reward, episodes=2))
    *rows, last = csv.DictReader(Path("logs/progress.csv").read_text().splitlines())
    assert [float(row["terms/r"]) for row in rows] == [0, 0.25, 0.5, 0.75]
    assert [float(row["episode/paid"]) for row in rows] == [0, 5, 10, 15]
    assert all(0 < float(row["episode/metrics/speed"]) < 1 and float(row["violations/slow"]) == 0 for row in rows)
    assert float(last["held_out/speed"]) == callback.result.metrics["speed"].mean
    curve = json.loads(Path(f"reward-store/curves/{callback.result.run}.json").read_text())
    assert [(point["steps"], point["terms/r"]) for point in curve] == [(40, 0), (80, 0.25), (120, 0.5), (160, 0.75)]


@pytest.mark.slow
def test_environments_in_other_processes_and_an_off_policy_algorithm(cli):
    env = wrapped("cartpole-v1", vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "spawn"})
    model = DQN("MlpPolicy", env, gamma=0.99, learning_starts=50, buffer_size=1000, seed=3)
    model.learn(200, callback := RewardCallback(episodes=2))
    env.close()
    model.save("stamped.zip")
    assert rewardkg.evaluate("cartpole-v1", "stamped.zip", episodes=2).metrics == callback.result.metrics
    model.save("dqn.zip", exclude=["rewardkg_trained_on"])
    with pytest.raises(rewardkg.RewardKGError, match="does not show whether it was trained under VecNormalize"):
        rewardkg.evaluate("cartpole-v1", "dqn.zip", episodes=2)
    again = rewardkg.evaluate("cartpole-v1", "dqn.zip", episodes=2, normalize="none")
    assert (again.trainer, again.metrics) == ("stable-baselines3 DQN", callback.result.metrics)


def test_a_policy_is_judged_on_observations_as_normalised_as_it_saw_them(cli):
    env = VecNormalize(wrapped("pendulum-v1"))
    model = A2C("MlpPolicy", env, gamma=rewardkg.load("pendulum-v1").return_.gamma, use_sde=True).learn(200)
    model.save("model.zip")
    env.save("stats.pkl")

    def by_hand(observations):
        return model.predict(env.normalize_obs(observations), deterministic=True)[0]

    paid = [
        rewardkg.evaluate("pendulum-v1", policy, episodes=2, record=False, **options).paid
        for policy, options in (
            (by_hand, {}),
            (model, {}),
            ("model.zip", {"normalize": "stats.pkl"}),
            ("model.zip", {"normalize": "none"}),
        )
    ]
    assert paid[0] == paid[1] == paid[2] != paid[3]
    assert "trained under VecNormalize" in cli("evaluate", "pendulum-v1", "--policy", "model.zip").err
    assert "did you mean model.zip" in cli("evaluate", "pendulum-v1", "--policy", "model").err
    ran = cli("evaluate", "cartpole-v1", "--policy", "model.zip", "--normalize", "stats.pkl")
    assert "trained on the actions Box" in ran.err
    Path("model.zip").write_bytes(Path("model.zip").read_bytes()[:500])
    assert "not a model that Stable-Baselines3 can load" in cli("evaluate", "pendulum-v1", "--policy", "model.zip").err


def test_what_would_cost_the_verdict_is_raised_before_training(cli):
    def learn(env, callback, gamma=0.9):
        return A2C("MlpPolicy", env, gamma=gamma).learn(10, callback)

    reward = walker("v")
    with pytest.raises(rewardkg.RewardKGError, match="not paid by a spec"):
        learn(gymnasium.make("Pendulum-v1"), RewardCallback())
    with pytest.raises(rewardkg.RewardKGError, match="wrapped with another reward"):
        learn(wrapped(reward), RewardCallback(walker("2 * v")))
    stacked = {"wrapper_class": gymnasium.wrappers.FrameStackObservation, "wrapper_kwargs": {"stack_size": 2}}
    with pytest.raises(rewardkg.RewardKGError, match="trained behind FrameStackObservation"):
        learn(wrapped(reward, **stacked), RewardCallback())
    with pytest.warns(UserWarning, match="gamma is 0.5, but the spec's is 0.9"):
        learn(wrapped(reward), RewardCallback(episodes=0), gamma=0.5)
    assert not Path("reward-store").exists()


def test_a_fault_at_the_end_does_not_cost_the_model(cli):
    reward = walker("v", {"blows_up_at": 15})
    with pytest.warns(UserWarning, match="got no verdict: .*diverged"):
        model = A2C("MlpPolicy", wrapped(reward), gamma=0.9).learn(10, callback := RewardCallback())
    assert (model.num_timesteps, callback.result, cli("log", "example").out) == (10, None, "")


def test_monitor_logs_the_specs_reward_and_endings_wherever_it_is(tmp_path):
    reward = spec("7", {}, environment={"max_steps": 3, "time_limit": "truncate"})
    options = {"wrapper_class": rewardkg.wrap, "wrapper_kwargs": {"spec": reward}, "monitor_dir": str(tmp_path)}
    env = make_vec_env("Pendulum-v1", **options)
    env.reset()
    for _ in range(6):
        _, paid, _, (info,) = env.step(np.zeros((1, 1)))
    assert (paid, info["episode"]["r"], info["episode"]["l"]) == (7, 21, 3)
    assert [line[:7] for line in (tmp_path / "0.monitor.csv").read_text().splitlines()[2:]] == ["21.0,3,"] * 2


class Reach(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (3,))
    observation_space = spaces.Dict(
        {key: spaces.Box(-9, 9, (3,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )

    def observe(self):
        return {"observation": self.at.copy(), "achieved_goal": self.at.copy(), "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.goal = np.zeros(3, np.float32), self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.observe(), {}

    def step(self, action):
        self.at += 0.1 * action
        return self.observe(), 100.0, False, False, {}

    def compute_reward(self, achieved, desired, info):
        return np.full(np.shape(achieved)[:-1], 100.0)


def test_hindsight_relabelling_is_paid_by_the_spec():
    env = rewardkg.wrap(Reach(), "goal-reaching")
    model = SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, learning_starts=200, buffer_size=500)
    sample = model.learn(150).replay_buffer.sample(500)
    gaps = (sample.next_observations["achieved_goal"] - sample.next_observations["desired_goal"]).norm(dim=1)
    assert sample.rewards[:, 0].tolist() == (-(gaps > 0.05).float()).tolist()
    assert 0 < (sample.rewards == 0).sum() < 500
    assert env.compute_reward(np.zeros(3), np.ones(3), {}) == -1


@pytest.mark.parametrize(("term", "words"), [("sum(action)", "the signal `action`"), ("sum(prev(a))", "earlier steps")])
def test_relabelling_is_refused_where_the_reward_needs_more_than_goals(term, words):
    reward = spec(term, {"a": {"from": "obs.achieved_goal", "shape": [3]}, "action": {"shape": [3]}})
    with pytest.raises(rewardkg.RewardError, match=words):
        rewardkg.wrap(Reach(), reward).compute_reward(np.zeros((2, 3)), np.ones((2, 3)), [{}, {}])


def walking_with(effort):
    return walker("v", shaping={"effort": {"expr": "v ** 2", "weight": effort}})


def small_ppo(reward, **options):
    return PPO(
        "MlpPolicy",
        wrapped(reward, 4, **options),
        gamma=0.9,
        n_steps=64,
        batch_size=256,
        n_epochs=5,
        learning_rate=3e-3,
        seed=0,
    )


@pytest.mark.slow
def test_an_alarm_is_printed_once_ends_a_lost_run_and_is_recorded(cli, capsys):
    model = small_ppo(walking_with(-10))
    model.learn(12_000, callback := RewardCallback(stop_on_alarm=True))
    (alarm,) = callback.monitor.alarms
    assert (alarm.term, model.num_timesteps < 6000, callback.result.alarms) == ("effort", True, [alarm])
    assert capsys.readouterr().err.count("alarm[") == 1
    assert [(row["rule"], row["term"]) for row in rewardkg.query("alarms")] == [(alarm.rule, "effort")]


@pytest.mark.slow
def test_steering_finds_the_weights_and_a_saved_model_goes_on_with_them(cli):
    reward = walking_with(-10)
    model = small_ppo(reward)
    model.learn(10_000, first := RewardCallback(steer=True, total_steps=24_000, verbose=0))
    assert first.result is None and first.monitor.weights != {"r": 1, "effort": -10}
    model.save("model.zip")

    again = PPO.load("model.zip", wrapped(reward, 4))
    with pytest.raises(rewardkg.RewardKGError, match="was steered"):
        again.learn(64, RewardCallback(), reset_num_timesteps=False)
    again.learn(14_000, second := RewardCallback(steer=True, verbose=0), reset_num_timesteps=False)
    steered = second.result.steered
    assert (second.result.verdict, steered.path[:2]) == ("met", first.monitor.record().steered.path[:2])
    info = again.get_env().step(np.ones((4, 1)))[3][0]
    assert info["reward_terms"] == pytest.approx(steered.weights)

    assert rewardkg.evaluate(reward, "model.zip").steered.weights == first.monitor.weights
    assert {row["version"] for row in rewardkg.query("policy-version")} == {None}


def test_steering_refuses_an_algorithm_that_keeps_old_rewards(cli):
    with pytest.raises(rewardkg.RewardKGError, match="SAC learns from a buffer of old rewards"):
        SAC("MlpPolicy", wrapped(walking_with(-1), 1), gamma=0.9, buffer_size=100).learn(10, RewardCallback(steer=True))


@pytest.mark.parametrize("total", [1024, None])
def test_progress_never_goes_back_over_several_calls_of_learn(cli, total):
    reward = walker({"expr": "1", "weight": {"schedule": {0: 0, 1: 1}, "interpolate": "linear"}})
    model, callback = small_ppo(reward), RewardCallback(total_steps=total, episodes=0)
    for _ in range(4):
        model.learn(256, callback, reset_num_timesteps=False)
    paid = [row["terms/r"] for row in callback.monitor.record().curve]
    assert paid == ([0, 0.25, 0.5, 0.75] if total else [0, 1, 1, 1])
    assert model.get_env().get_attr("progress") == [1] * 4


@pytest.mark.slow
def test_a_miss_cites_the_exploit_that_the_store_knows(cli):
    reward = walking_with(-10)
    found = rewardkg.probe(reward, 20_000)
    small_ppo(reward).learn(256, callback := RewardCallback(verbose=0))
    assert (found.result, callback.result.verdict) == ("exploit", "missed")
    assert any(f"probe {found.probe}" in note for note in callback.result.notes)


@pytest.mark.slow
def test_a_spike_in_another_process_names_the_environment_and_can_be_replayed(cli):
    reward = walker("v", {"leaps_at": 300}, shaping={"error": {"expr": "e", "weight": -0.01}})
    model = small_ppo(reward, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    model.learn(1400, callback := RewardCallback(episodes=0, verbose=0))
    model.get_env().close()
    (alarm,) = [one for one in callback.monitor.alarms if one.rule == "term-spike"]
    assert (alarm.term, alarm.step, alarm.environment) == ("error", 1200, 0)
    assert rewardkg.replay.replay(reward, alarm.log).rewards[-1] < -9000


@pytest.mark.slow
def test_a_folder_of_checkpoints_is_one_training(cli):
    reward, steps = walker("v"), []
    rewardkg.save(reward, "w.yaml")
    model = PPO("MlpPolicy", VecNormalize(wrapped(reward, 4)), gamma=0.9, n_steps=64, learning_rate=1e-3, seed=0)
    model.learn(2048, CheckpointCallback(64, "saved", save_vecnormalize=True))
    result = json.loads(cli("evaluate", "w.yaml", "--policy", "saved", "--format", "json").out)
    assert [one["steps"] for one in result["checkpoints"]] == list(range(256, 2049, 256))
    assert (result["checkpoints"][0]["verdict"], result["best"]["verdict"], result["verdict"]) == (
        "missed",
        "met",
        "met",
    )
    assert "best" in cli("evaluate", "w.yaml", "--policy", "saved", "--no-record").out
    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)
    assert "model_256_steps.zip" in Path("report.html").read_text()

    def counting():
        env = gymnasium.make("toys:Walker-v0")
        steps.append(env.unwrapped)
        return env

    rewardkg.evaluate(reward, "saved", counting, record=False)
    assert sum(one.steps for one in steps) == (8 + 2 + 1) * 10 * 20  # the checkpoints, the baselines, the best again

    for at in (256, 512):
        rewardkg.evaluate(
            reward, f"saved/rl_model_{at}_steps.zip", normalize=f"saved/rl_model_vecnormalize_{at}_steps.pkl"
        )
    assert [row["runs"] for row in rewardkg.query("best-design")] == [1]

    PPO("MlpPolicy", wrapped(reward, 1), seed=5, n_steps=64, gamma=0.9).learn(64, RewardCallback(episodes=0)).save(
        "saved/other_9_steps.zip"
    )
    assert "different trainings" in cli("evaluate", "w.yaml", "--policy", "saved").err
