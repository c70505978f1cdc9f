"""`import my_env.py:MyEnv`: scalar Python in `step`, held to the environment's own reward on every branch."""

import collections
import itertools
import json
import pickle
import runpy
import shutil
import textwrap
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import rewardkg

TESTS = Path(__file__).parents[1]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def imported(cli, source, *flags):
    ran = cli("import", source, "-o", "a.reward.yaml", "--format", "json", *flags)
    assert ran.code == 0, ran.err
    return json.loads(ran.out), rewardkg.load("a.reward.yaml")


def play(env, spec, policy, seeds=range(3), longest=200):
    """Gives on how many steps each term was paid. The spec must pay what the environment does, and end when it does."""
    wrapped, counts = rewardkg.wrap(env, spec), collections.Counter()
    for seed in seeds:
        wrapped.reset(seed=seed)
        for step in range(longest):
            _, paid, terminated, truncated, info = wrapped.step(policy(env.unwrapped, step))
            assert paid == pytest.approx(info["original_reward"], rel=1e-5, abs=1e-5)
            counts.update(name for name, value in info["reward_terms"].items() if value)
            if terminated or truncated:
                break
    return counts


def own_copy(file):
    """Under a new name, since Python keeps each module that it has imported."""
    return str(shutil.copy(TESTS / file, f"copy{next(NUMBERS)}.py"))


def steady(*action):
    return lambda env, step: np.array(action, np.float32)


def land(env, step):
    return np.clip([-0.6 * env.x - env.vx, 0.25 - env.vy - 0.5], -1, 1).astype(np.float32)


@pytest.mark.parametrize(
    ("file", "name", "policies"),
    [
        ("battery_env.py", "BatteryEnv", [steady(1), steady(-1), lambda env, step: np.float32([(-1) ** step * 0.2])]),
        ("drone_env.py", "DroneEnv", [land, steady(0, -1), steady(1, 0.25), steady(0, 1)]),
    ],
)
@pytest.mark.slow
def test_a_users_class_comes_in_whole(cli, file, name, policies):
    file = own_copy(file)
    result, spec = imported(cli, f"{file}:{name}")
    assert (result["opaque"], result["verification"]["ok"]) == ([], True)
    assert [one["rule"] for one in result["findings"]] == ["stalling-pays"] * (name == "DroneEnv")  # it pays to hover
    counts = sum((play(runpy.run_path(file)[name](), spec, policy) for policy in policies), collections.Counter())
    assert set(counts) == set(spec.base)


@pytest.mark.slow
def test_the_spec_reads_as_its_author_wrote(cli):
    _, spec = imported(cli, f"{own_copy('drone_env.py')[:-3]}:DroneEnv")
    assert {name: (term.weight, term.expr) for name, term in spec.base.items()} == {
        "dist_bonus": (1, "1 / (1 + dist)"),
        "dist_change": (2, "prev(dist) - dist"),
        "action_penalty": (-0.03, "sum(clip(action, -1, 1) ** 2)"),
        "landed": (10, "landed"),
        "crashed": (-10, "not landed and crashed"),
    }
    env = spec.environment
    assert {name: one.outcome for name, one in env.endings.items()} == {"landed": "success", "crashed": "failure"}
    assert (env.dt, env.max_steps, env.time_limit, list(spec.objective.metrics)) == (0.1, 150, "truncate", ["success"])


def test_constants_become_parameters_that_mean_what_they_did(cli):
    _, spec = imported(cli, f"{(file := own_copy('battery_env.py'))}:BatteryEnv", "--option", "wear_cost=0.2")
    assert {name: one.value for name, one in spec.parameters.items()} == {
        "max_power": 3,
        "capacity": 10,
        "efficiency": 0.95,
        "wear_cost": 0.2,
    }
    assert (spec.environment.max_steps, spec.environment.time_limit) == (48, "terminate")
    Path("a.reward.yaml").write_text(Path("a.reward.yaml").read_text().replace("efficiency: 0.95", "efficiency: 0.5"))
    play(runpy.run_path(file)["BatteryEnv"](efficiency=0.5, wear_cost=0.2), rewardkg.load("a.reward.yaml"), steady(1))


WALKER = """
import collections, dataclasses, enum, math, random, zlib
import gymnasium
import numpy as np

@dataclasses.dataclass
class Post:
    x: float
    lane: int

WALLS = {{(150, 2), (152, 2)}}
Gait = enum.Enum("Gait", "WALK RUN")

class Walker(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    bonus = 5.0

    @property
    def code(self):
        return np.median([self.x, self._tick, 5])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self._tick, self.last, self.mode, self.seen, self.__best = 0.0, 0, None, "walk", set(), 0.0
        self.posts = [Post(self.np_random.uniform(140, 150), lane) for lane in range(3)]
        self.was_near = False
        self.gait, self.visits = Gait.WALK, np.zeros((5, 2))
        self.recent = collections.deque([0.0] * 3, maxlen=3)
        return np.float32([self.x]), {{}}

    def step(self, action):
        before = self.x
        self.x += (-1.0, 0.0, 1.0)[action]
        self._tick += 1
        info, reward = {{}}, -0.01 * abs(self.x)
{body}
        return np.float32([self.x]), reward, self.x > 160, False, info
"""
NUMBERS = itertools.count()
# No random walk gets as far as 140, so only the code can tell what is paid there.
EXACT = [
    "reward -= (self.x, action) in WALLS",
    "reward += self.was_near\nself.was_near = self.posts[0].x - self.x < 140.1",
    "reward += self.gait == Gait.RUN\nif self.x > 150:\n    self.gait = Gait.RUN if action == 2 else Gait.WALK",
    "cell = int(self.x // 40)\nreward -= 0.01 * self.visits[cell, 0]\n"
    "self.visits[cell, :] += [1, action]\nreward += self.visits[-1, 1]",
    "if self.x == 150:\n    reward += self.bonus",
    "reward += sum(abs(post.x - self.x) for post in self.posts if post.lane == action and post.x < self.x)",
    "for post in self.posts:\n    if abs(post.x - self.x) < 1:\n        reward = -7\n        break",
    "if self.x > 155:\n    return np.float32([self.x]), 100.0, True, False, info",
    "if self.last is not None:\n    reward -= abs(action - self.last)\nself.last = action",
    "reward += max(0, self.x - self.__best)\nself.__best = max(self.__best, self.x)",
    "reward += (self.x - before) * (self._tick % 170 > 145)",
    "self.recent.append(self.x)\nreward += np.mean(self.recent)",
    "reward += {0: -1, 1: 0.5}.get(action, 2) * math.floor(self.x / 145)",
    "match action:\n    case 2 if self.x > 150:\n        reward += 1\n    case 0 | 1:\n        reward -= 2",
    "parts = {'far': 3 * (self.x > 150), 'near': -1}\ninfo.update(parts)\nreward += sum(parts.values())",
    "info['gust'] = gust = self.np_random.normal()\nreward += gust * (self.x > 150)",
    "self.hash = zlib.crc32(bytes([action]))\nreward += self.hash % 7 * (self.x > 150)",
    "reward += self.code % 7 * (self.x > 150)",
]
OPAQUE = [
    ("reward += self.code % 7\nif self.x == 150:\n    self._tick = 0", "`median`"),
    ("if self.x > 150 and random.random() < 0.5:\n    reward += 1", "random numbers"),
    ("if self.mode == 'run':\n    reward += 1\nif self.x > 150:\n    self.mode = 'run'", "`mode`"),
    ("if self.x > 150:\n    self.posts.pop() if self.posts else None\nreward += len(self.posts)", "`posts`"),
    ("if self.x > 150:\n    self.seen.add(self.x)\nreward += len(self.seen)", "`seen`"),
    ("left = self.x\nwhile left > 150:\n    left -= 3\n    reward += 1", "number of turns"),
    ("try:\n    reward += 0 / (self.x - 150)\nexcept ZeroDivisionError:\n    reward += 9", "catches an exception"),
    ("Walker.bonus += self.x > 150\nreward += self.bonus", "`bonus`"),
]


def walker(body):
    file = Path(f"walker{next(NUMBERS)}.py")
    file.write_text(WALKER.format(body=textwrap.indent(body, " " * 8)))
    return file


def onward(env, step):
    return 0 if step % 23 == 5 else 1 if step % 19 == 3 else 2


@pytest.mark.parametrize("body", EXACT)
@pytest.mark.slow
def test_what_no_rollout_reaches_is_read_from_the_code(cli, body):
    result, spec = imported(cli, f"{(file := walker(body))}:Walker")
    assert result["opaque"] == []
    play(runpy.run_path(str(file))["Walker"](), spec, onward, longest=400)


@pytest.mark.parametrize(("body", "cause"), OPAQUE)
@pytest.mark.slow
def test_what_cannot_be_read_is_opaque_and_spares_the_rest(cli, body, cause):
    result, spec = imported(cli, f"{(file := walker(body))}:Walker")
    (found,) = result["causes"].values()
    assert cause in found and spec.base["x_penalty"].expr == "abs(x)"
    play(runpy.run_path(str(file))["Walker"](), spec, onward, longest=400)


def test_a_term_that_is_never_added_is_a_finding(cli):
    result, _ = imported(cli, f"{walker('effort_cost = 0.1 * action**2')}:Walker")
    assert [(one["rule"], "effort_cost" in one["message"]) for one in result["findings"]] == [
        ("unused-definition", True)
    ]


def test_parts_in_info_become_terms_when_the_code_cannot_be_read(cli):
    body = """
        info = eval("{'speed': x - b, 'effort': a * a, 'x': x}", {"x": self.x, "b": before, "a": action})
        return np.float32([self.x]), 2 * info["speed"] - 0.25 * info["effort"], abs(self.x) > 3, False, info"""
    result, spec = imported(cli, f"{walker(textwrap.dedent(body))}:Walker")
    assert result["opaque"] == ["speed", "effort"] == result["terms"]
    assert [term.weight for term in spec.base.values()] == [2, -0.25]


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        ("import gymnasium\nimport absent_package", "Mine", ["absent_package", "line 2"]),
        ("class Mine(\n", "Mine", ["never closed", "line 1"]),
        (WALKER.format(body=""), "Wlaker", ["has no `Wlaker`", "are: Walker"]),
        (WALKER.format(body="") + "    def __init__(self, size): ...", "Walker", ["'size'", "--option KEY=VALUE"]),
        (WALKER.format(body="        1 / (self._tick - 3)"), "Walker", ["crashed in `step`", "by zero", "line 37"]),
        (WALKER.format(body="        return self.x, reward, False, info"), "Walker", ["terminated, truncated"]),
        ("class Mine: ...", "Mine", ["no Gymnasium Env", "rewardkg.trace"]),
    ],
)
def test_a_fault_of_the_users_is_named_and_writes_nothing(cli, text, name, said):
    (file := Path(f"mine{next(NUMBERS)}.py")).write_text(text)
    ran = cli("import", f"{file}:{name}")
    assert ran.code == 2 and all(words in ran.err for words in said), ran.err
    assert not list(Path().glob("*.yaml"))


def test_a_file_in_a_folder_imports_what_is_beside_it(cli):
    Path("envs").mkdir()
    Path("envs/costs_beside.py").write_text("def cost(x):\n    return 0.5 * x * x")
    Path("envs/in_a_folder.py").write_text(
        "import costs_beside" + WALKER.format(body="        reward -= costs_beside.cost(self.x)")
    )
    result, spec = imported(cli, f"{Path('envs/in_a_folder.py').resolve()}:Walker")
    assert (result["terms"], spec.environment.gymnasium) == (["x_penalty", "cost"], "envs/in_a_folder.py:Walker")
    assert cli("verify", "a.reward.yaml", "--steps", 50).code == 0


@pytest.mark.slow
def test_a_live_environment_is_left_as_it_was():
    env = gymnasium.make("Hopper-v5")
    env.reset(seed=3)
    env.unwrapped._ctrl_cost_weight = 0.25
    before = pickle.dumps((env.unwrapped.state_vector(), env.unwrapped.np_random, env.action_space))
    spec = rewardkg.import_reward(env)
    assert pickle.dumps((env.unwrapped.state_vector(), env.unwrapped.np_random, env.action_space)) == before
    assert (spec.parameters["ctrl_cost_weight"].value, spec.environment.max_steps) == (0.25, 1000)


def test_the_goal_of_mountain_car_is_found_though_no_rollout_reaches_it():
    spec = rewardkg.import_reward("gymnasium:MountainCarContinuous-v0")
    counts = play(
        gymnasium.make("MountainCarContinuous-v0"), spec, lambda env, _: np.float32([np.sign(env.state[1] + 1e-9)])
    )
    assert [counts[name] for name, term in spec.base.items() if term.weight == 100] == [3]


@pytest.mark.slow
def test_check_finds_the_flipped_sign_of_adroit_hand_door(cli):
    """In gymnasium-robotics 1.4.2, the palm's distance from the handle is paid for, where it should cost."""
    result, spec = imported(cli, "gymnasium:gymnasium_robotics:AdroitHandDoor-v1")
    name, distance = next((name, term.expr) for name, term in spec.base.items() if "norm(" in term.expr)
    objective = f"    reach: {{expr: '{distance}', over: mean, at_most: 0.1}}\nreturn:"
    Path("a.reward.yaml").write_text(Path("a.reward.yaml").read_text().replace("\nreturn:", f"\n{objective}"))
    findings = json.loads(cli("check", "a.reward.yaml", "--format", "json").out)["findings"]
    assert result["opaque"] == []
    assert [one["rule"] for one in findings if f"`{name}`" in one["message"]] == ["opposes-objective"]
