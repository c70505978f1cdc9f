"""`wrap` among other wrappers, and the `wrappers` and `idle` of a spec."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from playing import played
from support import spec
from toys import saved, walker

import rewardkg


def swinging(term="w", max_steps=3, **world):
    world = {"gymnasium": "Pendulum-v1", "max_steps": max_steps, "time_limit": "truncate"} | world
    return spec(term, {"w": {"from": "obs[2]"}}, environment=world)


def episode(env):
    env.reset(seed=0)
    steps = [env.step(np.ones(1, np.float32))]
    while not steps[-1][3]:
        steps.append(env.step(np.ones(1, np.float32)))
    return steps


def test_a_recorder_just_inside_logs_the_specs_reward():
    env = rewardkg.wrap(wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1")), swinging("7"))
    assert episode(env)[-1][4]["episode"]["r"] == 21
    with pytest.raises(
        rewardkg.RewardKGError, match="RecordEpisodeStatistics is inside `wrap`, so it would log the sim"
    ):
        rewardkg.wrap(wrappers.ClipAction(wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1"))), swinging())


@pytest.mark.parametrize(
    "make",
    [
        lambda: wrappers.NormalizeObservation(gymnasium.make("Pendulum-v1")),
        lambda: wrappers.Autoreset(gymnasium.make("Pendulum-v1")),
        lambda: wrappers.vector.NormalizeObservation(gymnasium.make_vec("Pendulum-v1", 2)),
        lambda: wrappers.vector.DictInfoToList(gymnasium.make_vec("Pendulum-v1", 2)),
        lambda: gymnasium.make_vec("Pendulum-v1", 2, wrappers=[wrappers.NormalizeObservation]),
    ],
)
def test_a_wrapper_that_would_change_the_pay_is_told_where_to_go(make):
    with pytest.raises(rewardkg.RewardKGError, match=r"is inside `wrap`.*wrap first, as in \w+\(rewardkg.wrap"):
        rewardkg.wrap(make(), swinging())


def test_the_specs_time_limit_holds_beyond_the_registered_one():
    reward = swinging(max_steps=300)
    assert len(episode(rewardkg.wrap(gymnasium.make("Pendulum-v1"), reward))) == 300
    batch = rewardkg.wrap(gymnasium.make_vec("Pendulum-v1", 2), reward)
    batch.reset(seed=0)
    assert [batch.step(np.zeros((2, 1)))[3].all() for _ in range(300)].index(True) == 299
    with pytest.warns(UserWarning, match="cuts episodes at 50 steps"):
        assert len(episode(rewardkg.wrap(gymnasium.make("Pendulum-v1", max_episode_steps=50), reward))) == 50


def test_a_wrapped_environment_is_made_again_from_its_json_and_keeps_its_own_reward():
    env = rewardkg.wrap(gymnasium.make("Pendulum-v1"), swinging("2 * w", wrappers=["gymnasium.wrappers:ClipAction"]))
    steps = episode(env)
    assert [step[1] for step in episode(gymnasium.make(EnvSpec.from_json(env.spec.to_json())))] == [s[1] for s in steps]
    plain = episode(gymnasium.make("Pendulum-v1", max_episode_steps=3))
    assert [step[4]["original_reward"] for step in steps] == [step[1] for step in plain]


@pytest.mark.parametrize("is_batch", [False, True])
def test_the_quadrupeds_derived_data_is_of_its_present_state(is_batch):
    signals = {
        "z": {"from": "env.data.xpos[1][2]"},
        "push": {"from": "env.data.cfrc_ext[:, 5]"},
        "tick": {"from": "env.dt"},
    }
    model = gymnasium.make("rewardkg/Quadruped-v0").unwrapped.model
    signals["push"]["shape"] = [model.nbody]
    terms = {"rise": {"expr": "z - prev(z)"}, "force": {"expr": "sum(push)"}, "step": {"expr": "tick"}}
    make = (lambda task: gymnasium.make_vec(task, 2)) if is_batch else gymnasium.make
    env = rewardkg.wrap(make("rewardkg/Quadruped-v0"), spec(signals=signals, base=terms))
    env.reset(seed=0)
    first, *_, last = (env.step(np.zeros(env.action_space.shape))[4]["reward_terms"] for _ in range(100))
    assert (first["rise"], first["step"]) == (pytest.approx(0, abs=0.01), pytest.approx(0.02))
    assert last["force"] == pytest.approx(9.81 * model.body_mass.sum(), rel=0.02)  # the floor carries its weight


def test_without_mujocos_batch_the_quadruped_gives_the_same(monkeypatch):
    def paid():
        return played("quadruped-shaped", 2, lambda observations: np.sin(9 * observations[:, :8])).rewards

    native = paid()
    monkeypatch.setitem(sys.modules, "mujoco.batch", None)
    assert type(gymnasium.make_vec("rewardkg/Quadruped-v0", 2)).__name__ == "SyncVectorEnv"
    assert paid().tolist() == native.tolist()


@pytest.mark.slow
def test_a_missing_package_never_brings_another_mujoco():
    program = (
        "import sys; sys.modules['torch'] = None; import rewardkg.cli; rewardkg.cli.main(['train', 'cartpole-v1'])"
    )
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr
    assert "pip install torch (" in said and said.count("pip install") == 1


def test_signals_read_the_raw_observation_and_the_policy_the_wrapped_one():
    stack = {"class": "gymnasium.wrappers:FrameStackObservation", "options": {"stack_size": 4}}
    reward = swinging("w - prev(w)", wrappers=["gymnasium.wrappers:NormalizeObservation", stack])
    assert rewardkg.from_graph(rewardkg.to_graph(reward)) == reward
    plain = [step[1] for step in episode(rewardkg.wrap(gymnasium.make("Pendulum-v1"), swinging("w - prev(w)")))]
    steps = episode(rewardkg.wrap(gymnasium.make("Pendulum-v1"), reward))
    assert ([step[1] for step in steps], steps[0][0].shape) == (plain, (4, 3))

    def push(observations):
        return np.ones((len(observations), 1))

    stacked = swinging("w - prev(w)", wrappers=["gymnasium.wrappers:TimeAwareObservation", stack])
    found = [rewardkg.evaluate(one, push, record=False).paid for one in (stacked, swinging("w - prev(w)"))]
    for judge in (lambda: rewardkg.evaluate(reward, push), lambda: rewardkg.train(reward)):
        with pytest.raises(rewardkg.RewardKGError, match="NormalizeObservation has no statistics"):
            judge()
    assert found[0] == found[1]
    assert "FrameStackObservation" in str(rewardkg.diff(swinging("w - prev(w)"), reward).changes[0])


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("os:system", "not a subclass of gymnasium.Wrapper"),
        ("gymnasium.wrappers:Nothing", "cannot import"),
        ("gymnasium.wrappers:FrameStackObservation", "cannot apply .*stack_size"),
        ("gymnasium.wrappers:MaxAndSkipObservation", "skips or repeats steps"),
    ],
)
def test_a_wrong_wrapper_is_named_only_when_the_environment_is_run(wrapper, words):
    reward = swinging(wrappers=[wrapper], max_steps=20)
    assert rewardkg.check(reward).ok
    with pytest.raises(rewardkg.RewardKGError, match=words):
        rewardkg.evaluate(reward, lambda observations: np.zeros((len(observations), 1)), record=False)


def test_idle_is_the_action_of_the_idle_baseline():
    def idle_speed(idle):
        reward = walker("v")
        reward = reward.model_copy(update={"environment": reward.environment.model_copy(update={"idle": idle})})
        return played(reward, 2, "idle").rewards.mean()

    assert (idle_speed(None), idle_speed(0.25)) == (0, 0.25)
    with pytest.raises(rewardkg.RewardKGError, match=r"`idle`, 3.0, is not an action in Box"):
        idle_speed(3)


def gridworld(**world):
    world = {"gymnasium": "minigrid:MiniGrid-Empty-5x5-v0", "max_steps": 100, "time_limit": "truncate"} | world
    signals = {"own": {"from": "reward"}, "facing": {"from": "obs.direction"}}
    metrics = {"success": {"expr": "own > 0", "over": "last", "at_least": 0.7}}
    objective = {"description": "Reach the goal.", "metrics": metrics}
    return spec("own - 0.001 * (facing == 2)", signals, gamma=0.9, environment=world, objective=objective)


@pytest.mark.slow
def test_minigrid_trains_through_its_wrapper_and_asks_for_one(cli):
    ran = cli("train", saved(gridworld(), "a.yaml"))
    assert (ran.code, "`wrappers`" in ran.err, Path("reward-store").exists()) == (2, True, False)
    saved(gridworld(wrappers=["minigrid.wrappers:ImgObsWrapper"], idle=6), "a.yaml")
    run = json.loads(cli("train", "a.yaml", "--steps", 20_000, "--format", "json").out)
    assert (run["verdict"], run["baselines"]["idle"]["paid"]["mean"]) == ("met", 0)


def test_highway_env_trains_and_is_judged(cli):
    options = {"config": {"vehicles_count": 3}}
    world = {"gymnasium": "highway_env:highway-fast-v0", "options": options, "idle": 1}
    signals = {"speed": {"from": "info.speed"}, "crashed": {"from": "info.crashed"}}
    objective = {"description": "Drive.", "metrics": {"speed": {"expr": "speed", "over": "mean", "at_least": 28}}}
    reward = spec(
        "speed / 30 - crashed",
        signals,
        environment=world | {"max_steps": 4, "time_limit": "truncate"},
        objective=objective,
    )
    flags = "--steps", 32, "--environments", 2, "--rollout-steps", 8, "--episodes", 2
    run = json.loads(cli("train", saved(reward, "h.yaml"), *flags, "--format", "json").out)
    assert (run["steps"], run["baselines"]["idle"]["metrics"]["speed"]["mean"]) == (32, pytest.approx(25, abs=1))


@pytest.mark.slow
def test_a_module_beside_the_spec_is_found_by_train_and_by_workers(tmp_path):
    (tmp_path / "task").mkdir()
    source = "import gymnasium\ngymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:PendulumEnv')\n"
    (tmp_path / "task/myenv.py").write_text(source)
    objective = {"description": "", "metrics": {"w": {"expr": "w", "at_least": 0}}}
    reward = swinging(gymnasium="myenv:Mine-v0").model_copy(update={"objective": rewardkg.Objective(**objective)})
    saved(reward, tmp_path / "task/r.yaml")
    command = [
        sys.executable,
        "-m",
        "rewardkg",
        "compare",
        "task/r.yaml",
        "--steps",
        "1",
        "--seeds",
        "2",
        "--workers",
        "1",
    ]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
