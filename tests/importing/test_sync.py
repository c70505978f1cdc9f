"""`sync`, on a Gymnasium class that its author goes on editing."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from projects import CART, OBJECTIVE, SPEC, edit, is_stale, start, synced, weights
from teams import git

import rewardkg


def agrees(file=SPEC):
    """In a new process, which has the code as it is now."""
    ran = subprocess.run([sys.executable, "-B", "-m", "rewardkg", "verify", file, "--steps", "400"], check=False)
    return ran.returncode == 0 and not is_stale(file)


@pytest.mark.slow
def test_a_week_of_one_project(cart):
    mine = ["  # Keeps the motor cool.\n", ", sign: penalty, description: Heat.}  # see the data sheet\n", OBJECTIVE]
    mine += ["{from: env.x, unit: m, range: [-3, 3]}", "shaping:\n"]
    line = "  effort: {expr: '(action ** 2)[0]', weight: -0.05"
    edit(
        SPEC,
        line + "}\n",
        "",
        "{from: env.x, range: [-10, 10]}",
        mine[3],
        "# What the code",
        f"shaping:\n{mine[0]}{line}{mine[1]}# What the code",
    )
    edit(SPEC, "weight: -10}", "weight: -10, description: The rail is short.}")

    def after(*replacements, file="cart.py"):
        edit(file, *replacements)
        assert is_stale()
        result = synced(cart)
        assert (result["code"], result["kept"], result["conflicts"], agrees()) == (0, [], [], True)
        assert [text for text in mine if text not in SPEC.read_text()] == []
        return result["changed"]

    before = SPEC.read_text()
    assert after("0.05 * effort", "0.07 * effort") == ["effort"]
    assert SPEC.read_text().partition("imported:")[0] == before.partition("imported:")[0].replace("-0.05", "-0.07")
    assert after(
        "        if fell:", "        lag = abs(self.v - 0.5)\n        reward -= 0.3 * lag\n        if fell:"
    ) == ["lag"]
    assert after("def get_effort", "def get_heat", "effort = get_effort", "heat = get_heat", "* effort", "* heat") == [
        "heat"
    ]
    assert list(rewardkg.load(SPEC).shaping) == ["heat"]
    assert after("        if fell:\n            reward -= 10.0\n", "") == ["fell"]
    assert "# fell: {expr: fell, weight: -10, description: The rail is short.}" in SPEC.read_text()
    Path("envs").mkdir()
    Path("cart.py").rename("envs/rail.py")
    assert after(file="envs/rail.py") == []
    assert rewardkg.load(SPEC).environment.gymnasium == "envs/rail.py:Cart"
    assert weights() == {"near": 2, "speed": -1, "centre": -1, "lag": -0.3, "heat": -0.07}


@pytest.mark.slow
def test_no_byte_changes_unless_the_code_has(cart):
    SPEC.write_bytes(b"\xef\xbb\xbf" + SPEC.read_bytes().replace(b"\n", b"\r\n"))
    before, changed_at = SPEC.read_bytes(), SPEC.stat().st_mtime_ns
    edit("cart.py", "import numpy as np\n", "import numpy as np  # arrays\n\n\n")
    assert (synced(cart)["in_step"], SPEC.stat().st_mtime_ns) == (True, changed_at)
    edit("cart.py", "2.0 * near", "3.0 * near")
    assert (synced(cart, "--check")["code"], SPEC.read_bytes()) == (1, before)
    assert synced(cart)["changed"] == ["near"]
    assert SPEC.read_bytes().partition(b"imported:")[0] == before.partition(b"imported:")[0].replace(
        b"weight: 2}", b"weight: 3}"
    )
    assert b"\n" not in SPEC.read_bytes().replace(b"\r\n", b"")


@pytest.mark.parametrize(("side", "weight"), [("code", -0.07), ("spec", -0.2)])
@pytest.mark.slow
def test_a_conflict_names_both_values_and_writes_nothing(cart, side, weight):
    edit(SPEC, "weight: -0.05", "weight: -0.2")
    edit("cart.py", "0.05 * effort", "0.07 * effort", "2.0 * near", "3.0 * near")
    before = SPEC.read_bytes()
    ran = cart("sync", SPEC)
    assert (ran.code, SPEC.read_bytes(), is_stale()) == (1, before, True)
    assert "`effort`, weight: the spec has -0.2, and the code has -0.07" in ran.out
    assert synced(cart, "--prefer", side)["kept"] == ["effort"] * (side == "spec")
    assert (weights()["effort"], weights()["near"], is_stale()) == (weight, 3, False)


@pytest.mark.slow
def test_the_patch_gives_the_code_the_specs_numbers(cart):
    edit(SPEC, "weight: -0.05", "weight: -0.125", "weight: -10", "weight: 4", "centre: 0.4", "centre: 0.1")
    edit(SPEC, "v ** 2, weight: -1", "v ** 2, weight: -3")  # the code has no number but the parameter's
    assert sorted(synced(cart)["kept"]) == ["centre", "effort", "fell", "speed"]
    git("init")
    subprocess.run(["git", "apply"], input=cart("sync", SPEC, "--format", "patch").out.encode(), check=True)
    expected = (
        CART.replace("0.05 *", "0.125 *")
        .replace("-= 10.0", "-= -4.0")
        .replace("0.4}", "0.1}")
        .replace("=0.02", "=0.06")
    )
    assert Path("cart.py").read_text() == expected
    result = synced(cart)
    assert (result["kept"], result["conflicts"], agrees()) == ([], [], True)


@pytest.mark.parametrize(
    "body",
    [
        "reward = 0.5 * (self.x + self.v**2) * 1",
        "k = 0.5\nreward = k * self.x - k * self.v**2",
        "reward = 0.5\nif self.x > 0:\n    reward += 2",
        "reward = self.x\nif self.x > 1:\n    reward -= 0.5\nelif self.v > 1:\n    reward -= 0.5",
        "reward = self.x * self.push",
        "reward = cost(self.x) + cost(self.v)",
        "reward = sum(0.5 * one**2 for one in (self.x, self.v))",
    ],
)
@pytest.mark.slow
def test_a_patch_is_offered_only_where_it_is_right(cli, own_modules, body):
    code = (
        CART[: CART.index("        near = ")]
        + textwrap.indent(f"{body}\n", " " * 8)
        + CART[CART.index("        return np.array([self.x, self.v], np.float32), reward") :]
    )
    code = (
        code.replace("0.1 * float", "self.push * float").replace("speed_cost", "push")
        + "\n\ndef cost(x):\n    return 0.5 * x**2\n"
    )
    Path("cart.py").write_text(code)
    assert cli("import", "cart.py:Cart", "-o", SPEC).code == 0
    name, weight = next(iter(weights().items())) if "elif" not in body else list(weights().items())[-1]
    spec = rewardkg.load(SPEC)
    term = spec.base[name].model_copy(update={"weight": 3 * weight})
    rewardkg.save(spec.model_copy(update={"base": {**spec.base, name: term}}), SPEC, force=True)
    result = synced(cli)
    assert result["kept"] == [name] and bool(result["patch"]) != bool(result["by_hand"])
    if result["patch"]:
        git("init")
        subprocess.run(["git", "apply"], input=result["patch"].encode(), check=True)
        assert "self.push * float" in Path("cart.py").read_text() and "push=0.02" in Path("cart.py").read_text()
        assert subprocess.run([sys.executable, "-B", "-m", "rewardkg", "verify", SPEC], check=False).returncode == 0


@pytest.mark.slow
def test_a_weight_in_the_spec_and_its_factor_in_the_code_conflict(cart):
    edit(SPEC, "v ** 2, weight: -1", "v ** 2, weight: -3")
    edit("cart.py", "speed_cost=0.02", "speed_cost=0.5")
    assert "the spec has -0.06, and the code has -0.5" in cart("sync", SPEC).out
    synced(cart, "--prefer", "spec")
    assert weights()["speed"] * rewardkg.load(SPEC).parameter("speed_cost").value == pytest.approx(-0.06)


@pytest.mark.slow
def test_the_objective_follows_an_attribute_that_is_renamed_and_no_other(cart):
    Path("cart.py").write_text(CART.replace("self.x", "self.position"))
    assert synced(cart)["conflicts"] == []
    assert "gap: {expr: abs(position - 1), over: last, at_most: 0.2}   # metres" in SPEC.read_text() and agrees()
    edit("cart.py", "self.v**2", "self.steps**2")
    synced(cart)
    spec = rewardkg.load(SPEC)
    assert (spec.constraints["slow"].require, spec.environment.signals["v"].from_, agrees()) == (
        "abs(v) < 9",
        "env.v",
        True,
    )


@pytest.mark.slow
def test_names_that_the_user_chose_stay(cart):
    edit(SPEC, "  effort: {", "  heat: {", "speed_cost: 0.02", "drag: 0.02", "speed_cost * v", "drag * v")
    edit("cart.py", "0.05 * effort", "0.07 * effort", "=0.02", "=0.03")
    result = synced(cart)
    assert (sorted(result["changed"]), result["kept"], weights()["heat"], agrees()) == (
        ["drag", "heat"],
        [],
        -0.07,
        True,
    )


@pytest.mark.slow
def test_a_term_that_was_tried_in_the_spec_is_not_paid_twice_once_the_code_has_it(cart):
    edit(SPEC, "base:\n", "base:\n  mine: {expr: abs(v), weight: -0.3}\n")
    assert synced(cart)["by_hand"] == ["add the term `mine`: {weight: -0.3, expr: abs(v)}"]
    edit("cart.py", "        if fell:", "        reward -= 0.3 * abs(self.v)\n        if fell:")
    assert (synced(cart)["kept"], len(weights()), agrees()) == ([], 6, True)


@pytest.mark.slow
def test_an_environment_in_a_file_of_its_own_and_a_spec_that_was_moved(cart, monkeypatch):
    git("init")
    text = SPEC.read_text()
    inline = text[text.index("environment:\n") : text.index("provenance:")]
    Path("specs").mkdir()
    Path("specs/cart.env.yaml").write_text(
        "rewardkg: 1\n" + "".join(line[2:] + "\n" for line in inline.splitlines()[1:])
    )
    Path("specs", SPEC).write_text(text.replace(inline, "environment: cart.env.yaml\n"))
    SPEC.unlink()
    edit("cart.py", "> 2\n", "> 3\n")
    monkeypatch.chdir("specs")
    assert (is_stale(), synced(cart)["changed"], agrees()) == (True, ["fell"], True)
    assert "abs(x) > 3" in Path("cart.env.yaml").read_text()


@pytest.mark.slow
def test_a_spec_with_no_record_takes_one_and_guesses_nothing(cart):
    SPEC.write_text(SPEC.read_text().partition("# What the code")[0])
    edit("cart.py", "0.05 * effort", "0.07 * effort", " - centre", "")
    assert sorted(synced(cart)["conflicts"]) == ["centre", "effort"]
    synced(cart, "--prefer", "code")
    assert (agrees(), OBJECTIVE in SPEC.read_text(), synced(cart)["in_step"]) == (True, True, True)


@pytest.mark.parametrize(
    ("replacements", "cause"),
    [
        (("def step(self, action):", "def step(self, action:"), "cart.py"),
        (("self.steps += 1", "self.steps += nothing"), "nothing"),
        (("class Cart", "class Wagon"), "--from"),
        (("self.steps += 1", "import os; os._exit(3)"), "died"),
    ],
)
def test_code_that_cannot_be_read_leaves_the_spec_alone(cart, replacements, cause):
    before = SPEC.read_bytes()
    edit("cart.py", *replacements)
    ran = cart("sync", SPEC)
    assert (ran.code > 0, cause in ran.err, SPEC.read_bytes(), is_stale()) == (True, True, before, True)


@pytest.mark.slow
def test_importing_again_erases_nothing(cart):
    before = SPEC.read_bytes()
    ran = cart("import", "cart.py:Cart", "-o", SPEC, "--force")
    assert (ran.code, "rewardkg sync" in ran.err, SPEC.read_bytes()) == (2, True, before)
    assert cart("import", "cart.py:Cart", "-o", "new.yaml").code == 0
    edit("cart.py", "0.05 * effort", "0.07 * effort")  # with the module loaded already
    assert (cart("import", "cart.py:Cart", "-o", "new.yaml", "--force").code, weights("new.yaml")["effort"]) == (
        0,
        -0.07,
    )


@pytest.mark.slow
def test_code_that_cannot_be_read_is_part_of_the_design(cli, own_modules):
    start(
        cli,
        CART.replace("return float(np.sum(np.square(action)))", "return float(np.linalg.svd(np.diag(action))[1][0])"),
    )
    Path("old.yaml").write_bytes(SPEC.read_bytes())
    edit("cart.py", "def get_effort", "# A comment.\n\ndef get_effort")
    assert synced(cli)["in_step"]
    edit("cart.py", "return float(np.linalg", "return -100 * float(np.linalg")
    synced(cli)
    assert json.loads(cli("diff", "old.yaml", SPEC, "--format", "json").out)["change"] == "objective"


def test_an_edit_that_leaves_the_reward_alone_is_no_change_of_design(cart):
    Path("old.yaml").write_bytes(SPEC.read_bytes())
    edit("cart.py", "uniform(-0.5, 0.5)", "uniform(-0.6, 0.6)")
    assert "its reward is the same" in cart("sync", SPEC).out
    assert rewardkg.diff("old.yaml", SPEC).changes == []


def test_a_traced_function_is_synced_from_a_new_trace(cli, own_modules):
    def traced():
        own_modules()
        return rewardkg.trace(__import__("pay").pay, {"speed": np.ones(5)})

    sys.path.append(str(Path.cwd()))
    Path("pay.py").write_text("def pay(speed):\n    return {'fast': 2 * speed, 'calm': -0.1 * speed**2}\n")
    rewardkg.save(outdated := traced(), SPEC)
    edit("pay.py", "-0.1", "-0.4")
    assert is_stale() and rewardkg.compile(outdated)
    with pytest.raises(rewardkg.RewardKGError, match="names no `gymnasium`"):
        rewardkg.sync(SPEC)
    rewardkg.sync(SPEC, rewardkg.trace(sys.modules["pay"].pay, {"speed": np.ones(5)}))  # as Python still has it
    assert is_stale()
    assert (rewardkg.sync(SPEC, traced()).changed, weights()["calm"], is_stale()) == (["calm"], -0.4, False)


@pytest.mark.slow
def test_tune_prints_the_patch_for_the_weights_that_it_finds(cart):
    edit("cart.py", "0.05 * effort", "40.0 * effort")
    synced(cart)
    ran = cart("tune", SPEC, "--free", "effort", "--steps", 60_000, "--write")
    assert f"+        reward = 2.0 * near - {-weights()['effort']:g} * effort - speed - centre" in ran.out, ran
    assert weights()["effort"] > -40 and not is_stale()


LEGGED = """\
import torch


class Config:
    class scales:
        speed = 1.0
        effort = -0.01


class Robot:
    def __init__(self, cfg):
        self.cfg, self.dt, self.rew_buf = cfg, 0.02, torch.zeros(6)
        self.velocity, self.actions = torch.randn(6, 3), torch.randn(6, 4)
        self.reward_scales = {name: one * self.dt for name, one in vars(cfg.scales).items() if name[0] != "_"}

    def compute_reward(self):
        self.rew_buf[:] = 0.0
        for name, scale in self.reward_scales.items():
            self.rew_buf += getattr(self, "_reward_" + name)() * scale

    def _reward_speed(self):
        return self.velocity[:, 0].clip(max=1.0)

    def _reward_effort(self):
        return self.actions.square().sum(dim=1)
"""


@pytest.mark.filterwarnings("ignore")
def test_a_live_environment_in_legged_gyms_style(cli, own_modules):
    def made():
        own_modules()
        module = __import__("legged")
        return module.Robot(module.Config())

    sys.path.append(str(Path.cwd()))
    Path("legged.py").write_text(LEGGED)
    rewardkg.save(rewardkg.import_reward(made(), gamma=0.9), SPEC)
    edit("legged.py", "speed = 1.0", "speed = 2.0")
    edit(SPEC, "weight: -0.0002", "weight: -0.001")
    assert is_stale()
    result = rewardkg.sync(SPEC, made())
    assert (result.changed, result.kept, rewardkg.load(SPEC).return_.gamma) == (["speed"], ["effort"], 0.9)
    assert "+        effort = -0.05\n" in result.patch
