"""Collect a Minari dataset through `wrap`, and read it as a log."""

import json
import math
import shutil
import warnings

import gymnasium
import minari
import numpy as np
import pytest
from support import spec

import rewardkg
from rewardkg.replay import agreement, replay


@pytest.fixture(autouse=True)
def _own_datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))


class OnlyRewardInfos(minari.StepDataCallback):
    """Minari needs the same keys at a reset as at a step, and those of MuJoCo's tasks differ."""

    def __call__(self, env, obs, info, **rest):
        kept = {key: info[key] for key in ("reward_signals", "reward_terms", "original_reward") if key in info}
        kept["x_velocity"] = info.get("x_velocity", math.nan)  # the spec reads it, and a reset has none
        return super().__call__(env, obs, kept, **rest)


def collect(env, name, act=None, episodes=3, record_infos=True):
    callback = OnlyRewardInfos if "Hopper" in env.spec.id else minari.StepDataCallback
    env = minari.DataCollector(env, step_data_callback=callback, record_infos=record_infos)
    env.action_space.seed(0)
    for episode in range(episodes):
        observation, _ = env.reset(seed=episode)
        ended = False
        while not ended:
            action = act(observation) if act else env.action_space.sample()
            observation, _, terminated, truncated, _ = env.step(action)
            ended = terminated or truncated
    with warnings.catch_warnings(action="ignore"):  # of each piece of metadata that is left out
        return env.create_dataset(name, algorithm_name="by rule" if act else None)


def rewards_in(dataset):
    return np.concatenate([episode.rewards for episode in dataset])


@pytest.mark.parametrize(("name", "task"), [("pendulum-v1", "Pendulum-v1"), ("hopper-v5", "Hopper-v5")])
def test_what_was_collected_through_wrap_replays_to_the_same(tmp_path, name, task):
    dataset = collect(rewardkg.wrap(gymnasium.make(task), name), "mine/random-v0")
    for log in (dataset, "mine/random-v0", tmp_path / "datasets/mine/random-v0"):
        result = replay(name, log)
        assert result.rewards == pytest.approx(rewards_in(dataset), abs=1e-9)
        assert "reward-mismatch" not in [finding.rule for finding in result.findings]
    assert agreement(name, name, dataset).kendall_tau == pytest.approx(1)
    again = dataset.recover_environment()
    again.reset(seed=0)
    assert again.step(dataset[0].actions[0])[1] == dataset[0].rewards[0]


def test_a_plain_dataset_is_held_to_the_simulators_reward(cli):
    dataset = collect(gymnasium.make("Pendulum-v1"), "plain-v0", record_infos=False)
    ran = json.loads(cli("replay", "pendulum-v1", "plain-v0", "--format", "json").out)
    assert np.concatenate([one["rewards"] for one in ran["episodes"]]) == pytest.approx(rewards_in(dataset), abs=1e-4)
    last = replay(spec("w", {"w": {"from": "obs[-1]"}}), dataset.filter_episodes(lambda episode: episode.id == 2))
    assert last.rewards == pytest.approx(dataset[2].observations[1:, -1])
    assert (last.episodes["episode"].tolist(), "reward-mismatch" in [f.rule for f in last.findings]) == (["2"], True)


def test_the_simulators_own_reward_is_never_taken_for_the_specs():
    doubled = spec("2 * own", {"own": {"from": "reward"}})
    with_infos = collect(rewardkg.wrap(gymnasium.make("CartPole-v1"), doubled), "a-v0")
    assert set(replay(doubled, with_infos).rewards) == {2}
    without = collect(rewardkg.wrap(gymnasium.make("CartPole-v1"), doubled), "b-v0", record_infos=False)
    with pytest.raises(rewardkg.RewardError, match=r"b-v0: .*record_infos=True"):
        replay(doubled, without)


def test_datasets_are_judged(cli, tmp_path):
    collect(gymnasium.make("CartPole-v1"), "good-v0", lambda o: int(o @ [0.1, 0.5, 10, 2] > 0), episodes=2)
    collect(gymnasium.make("CartPole-v1"), "random-v0")
    ran = cli("evaluate", "cartpole-v1", "--log", "good-v0", "--baseline", "random=random-v0")
    assert "trainer by rule, from good-v0" in ran.out and "Verdict: met" in ran.out

    collect(gymnasium.make("Acrobot-v1", max_episode_steps=5), "other-v0")
    ran = cli("evaluate", "cartpole-v1", "--log", "good-v0", "--baseline", "random=other-v0")
    assert (ran.code, "it is of Acrobot-v1, not of CartPole-v1" in ran.err) == (1, True)
    assert "no such dataset" in cli("replay", "cartpole-v1", "absent-v0").err
    shutil.copy(__file__, tmp_path / "datasets/good-v0/data/main_data.hdf5")
    assert "Minari cannot read" in cli("replay", "cartpole-v1", "good-v0").err


def test_a_dataset_runs_no_code_and_is_of_this_task_as_it_is(cli, tmp_path):
    collect(gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1")), "normalised-v0")
    collect(gymnasium.make("Acrobot-v1", max_episode_steps=5), "other-v0")
    collect(gymnasium.make("CartPole-v1"), "calling-v0")
    file = tmp_path / "datasets/calling-v0/data/metadata.json"
    metadata = json.loads(file.read_text())
    del metadata["observation_space"]
    task = json.loads(metadata["env_spec"]) | {"entry_point": "os:mkdir", "kwargs": {"path": "made"}}
    file.write_text(json.dumps(metadata | {"env_spec": json.dumps(task)}))
    for log, words in {
        "normalised-v0": "recorded behind NormalizeObservation",
        "other-v0": "it is of Acrobot-v1, not of CartPole-v1",
        "calling-v0": "would run the code that it names",
        file.parent.parent: "would run the code that it names",
    }.items():
        assert words in cli("replay", "cartpole-v1", log).err
        assert words in cli("evaluate", "cartpole-v1", "--log", log).err
    assert not (tmp_path / "made").exists()
