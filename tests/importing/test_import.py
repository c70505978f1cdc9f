"""`import gymnasium:ID` and `verify`, on real tasks."""

import json
from pathlib import Path

import pytest

import rewardkg

TASKS = {  # and their opaque terms
    "Pendulum-v1": [],
    "CartPole-v1": [],
    "Hopper-v5": [],
    "Blackjack-v1": ["original"],
    "FrozenLake-v1": ["original"],
    "minigrid:MiniGrid-Empty-5x5-v0": ["original"],
    "Reacher-v5": [],
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_an_import_pays_the_tasks_own_reward_and_passes_the_checker(cli, task):
    result = json.loads(cli("import", f"gymnasium:{task}", "-o", "a.reward.yaml", "--format", "json").out)
    assert (result["opaque"], result["verification"]["largest_error"] < 1e-4) == (TASKS[task], True)
    assert [one.rule for one in rewardkg.check("a.reward.yaml").findings] == ["nothing-checked"] * bool(TASKS[task])
    assert "# TODO" in Path("a.reward.yaml").read_text()


def test_an_import_has_the_tasks_ranges_clock_and_options(cli):
    assert cli("import", "gymnasium:Pendulum-v1", "--option", "g=3.7").code == 0
    env = rewardkg.load("pendulum-v1.reward.yaml").environment
    assert (env.dt, env.max_steps, env.time_limit, env.options) == (0.05, 200, "truncate", {"g": 3.7})
    assert (env.signals["obs"].range, env.signals["action"].range) == (((-1, 1), (-1, 1), (-8, 8)), (-2, 2))
    assert "Verdict: unmeasured" in cli("train", "pendulum-v1.reward.yaml", "--steps", 1).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Pendulum-v1"], "mjlab:TASK or gymnasium:ID"),
        (["gymnasium:Pendulm-v1"], "Pendulum"),
        (["gymnasium:Pendulum-v1", "--option", "mass=2"], "mass"),
        (["gymnasium:Pendulum-v1", "-o", "mine.yaml"], "already exists"),
        (["gymnasium:Pendulum-v1", "-o", "absent/a.yaml"], "a folder that exists"),
        (["isaaclab:Isaac-Ant-v0"], "import_reward(env)"),
        (["mjlab:Mjlab-Cartpole-Balance"], "pip install mjlab"),
    ],
)
def test_a_wrong_call_is_named_and_writes_nothing(cli, arguments, cause):
    Path("mine.yaml").write_text("mine")
    ran = cli("import", *arguments)
    assert (ran.code, cause in ran.err) == (2, True)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["pendulum-v1", "cartpole-v1", "hopper-v5", "ant-v5", "mountaincarcontinuous-v0"])
def test_bundled_rewards_are_verified(name):
    result = rewardkg.verify(name, steps=600)
    assert (result.ok, result.steps, result.largest_error < 1e-4) == (True, 600, True)


def changed(name, changes):
    changes += "\nexamples: null" * bool(rewardkg.load(name).examples)
    Path("b.reward.yaml").write_text(f"rewardkg: 1\nextends: {name}\nname: b\nversion: 1.0.0\n{changes}")
    return "b.reward.yaml"


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("hopper-v5", "shaping: {control: {weight: -0.002}}", "`control` times 0.5"),
        ("hopper-v5", "base: {extra: {expr: 0.01 * (z > 1.2)}}", "without `extra`"),
        ("hopper-v5", "base: {forward: {expr: abs(x_velocity)}}", "`reward_forward`"),
        ("hopper-v5", "environment: {endings: {low: {when: z < 1.22}}}", "that the simulator goes on with"),
    ],
)
def test_a_mismatch_names_the_step_and_the_term(cli, name, changes, cause):
    ran = cli("verify", changed(name, changes), "--steps", 400, "--format", "json")
    result = json.loads(ran.out)
    (finding,) = result["findings"]
    assert (ran.code, result["ok"], finding["rule"]) == (1, False, "reward-mismatch")
    assert cause in finding["message"] and "first on step" in finding["message"]


def test_a_factor_of_two_fails_however_small_the_reward(cli):
    Path("tiny.py").write_text(
        "import gymnasium\n"
        "from gymnasium.wrappers import TransformReward\n"
        "make = lambda: TransformReward(gymnasium.make('CartPole-v1').unwrapped, lambda reward: reward * 1e-9)\n"
        "gymnasium.register('Tiny-v0', make, max_episode_steps=20)\n"
    )
    assert cli("import", "gymnasium:tiny:Tiny-v0").code == 0
    assert cli("verify", "tiny-v0.reward.yaml", "--steps", 50).code == 0
    assert cli("verify", changed("tiny-v0.reward.yaml", "base: {reward: {weight: 2.0e-9}}"), "--steps", 50).code == 1


def test_verify_says_what_it_could_not_test(cli):
    assert "always 0: " in cli("verify", "mountaincarcontinuous-v0", "--steps", 50).out
    assert "nothing to run" in cli("verify", "navigation").err
