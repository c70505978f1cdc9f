"""`stale-import`, findings on the user's own lines, and coverage. None of these runs the user's code."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from projects import CART, SPEC, edit, is_stale, start, synced
from support import ROOT, spec
from teams import git

import rewardkg

QUIET = {
    "a comment": ("        if fell:", "        # Off the rail.\n\n        if fell:  # once"),
    "layout": (
        "2.0 * near - 0.05 * effort",
        "(\n            2. * near\n            - 5e-2 * (effort)\n        )",
        '"centre"',
        "'centre'",
    ),
    "a docstring": ("Drive to", "Go to", "def get_effort(action):", 'def get_effort(action):\n    """Heat."""'),
    "types": ("def step(self, action):", "def step(self, action: np.ndarray) -> tuple:"),
    "a print": ("        if fell:", "        print(reward)\n        if fell:"),
    "drawing": (
        "        return None",
        "        return str(self.x)",
        "    action_space",
        "    metadata = {}\n    action_space",
    ),
    "another method": ("    def render", "    def describe(self):\n        return WEIGHTS\n\n    def render"),
    "other code": ("WEIGHTS = ", "import os\n\nRATE = 3\n\n\ndef plot():\n    os.getcwd()\n\n\nWEIGHTS = "),
    "a variable like a local one": ("class Cart", "reward = 3\nnear = 1\n\n\nclass Cart"),
    "another task": ("        return None\n", "        return None\n\n\ngym.register('Other-v0', Cart)\n"),
    "a script": ("        return None\n", "        return None\n\n\nif __name__ == '__main__':\n    WEIGHTS = {}\n"),
}
STALE = {
    "a weight": ("0.05", "0.06"),
    "a sign": ("- speed", "+ speed"),
    "a default": ("=0.02", "=0.2"),
    "a constant": ("0.4}", "0.5}"),
    "a helper": ("np.square", "np.abs"),
    "an indent": ("-= 10.0\n        return", "-= 10.0\n            return"),
    "a later assignment": ("class Cart", "WEIGHTS['centre'] = 1\n\n\nclass Cart"),
    "a later update": ("class Cart", "WEIGHTS.update(centre=1)\n\n\nclass Cart"),
    "a patch from outside": ("        return None\n", "        return None\n\n\nCart.step = None\n"),
    "a builtin that is now the user's": ("class Cart", "from numpy import sqrt as abs\n\n\nclass Cart"),
    "another library": ("import numpy as np", "import jax.numpy as np"),
    "a syntax error": ("def reset(", "def reset"),
}


@pytest.mark.parametrize("name", [*QUIET, *STALE])
def test_only_an_edit_that_may_change_the_reward_is_found(cart, name):
    edit("cart.py", *(QUIET | STALE)[name])
    assert is_stale() == (name in STALE)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("# coding: latin-1\n# é\n" + text).encode("latin-1"),
    ],
)
def test_how_the_file_is_saved_makes_no_difference(cart, saved):
    Path("cart.py").write_bytes(saved(CART))
    assert not is_stale()


@pytest.mark.slow
def test_edits_are_found_through_packages_base_classes_and_settings_files(cli, own_modules):
    files = {
        "lab/__init__.py": "from .tuning import *\n",
        "lab/tuning.py": "import json\nSIZES = json.load(open('sizes.json'))\nUNUSED = 1\n",
        "lab/rail.py": CART.replace('WEIGHTS = {"centre": 0.4}', "from lab import SIZES as WEIGHTS"),
        "sizes.json": '{"centre": 0.4}',
        "cart.py": "import lab.rail\n\n\nclass Cart(lab.rail.Cart):\n    level = 1\n",
    }
    Path("lab").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    start(cli, files["cart.py"])
    for name, old, new, expected in [
        ("lab/tuning.py", "UNUSED = 1", "UNUSED = 2", False),
        ("lab/tuning.py", "json'))", "json')) | {}", True),
        ("sizes.json", "0.4", "0.5", True),
        ("lab/rail.py", "0.05", "0.06", True),
        ("cart.py", "    level = 1\n", "    level = 1\n\n    def step(self, action):\n        pass\n", True),
    ]:
        edit(name, old, new)
        assert is_stale() == expected, (name, new)
        edit(name, new, old)
    assert not is_stale()


def test_checking_runs_none_of_the_code_and_needs_no_simulator(cart):
    edit("cart.py", "0.05", "0.06", "import numpy", "open('ran', 'w')\nimport numpy")
    program = "import sys; sys.modules['gymnasium'] = None; from rewardkg.cli import main; main()"
    ran = subprocess.run([sys.executable, "-c", program, "check", SPEC], capture_output=True, text=True, check=False)
    assert (ran.returncode, Path("ran").exists()) == (0, False)
    assert "`Cart.step` in cart.py was edited" in ran.stdout and f"rewardkg sync {SPEC}" in ran.stdout


def test_whatever_would_use_a_stale_spec_refuses_first(cart):
    git("init")
    git("add", ".")
    git("-c", "user.name=me", "-c", "user.email=me@example.org", "commit", "-m", "First")
    Path("child.reward.yaml").write_text(f"rewardkg: 1\nextends: {SPEC}\nname: child\nversion: 1.0.0\n")
    edit("cart.py", "0.05", "20")
    for file in (SPEC, "child.reward.yaml"):
        for command in (
            "train",
            "probe",
            "tune",
            "publish",
            "evaluate --policy no.zip",
            "replay no.csv",
            "compare navigation",
            "check --base HEAD",
        ):
            ran = cart(command.split()[0], file, *command.split()[1:])
            assert (ran.code, "error[stale-import]" in ran.out + ran.err) == (3 if "probe" in command else 1, True), ran
            assert f"rewardkg sync {SPEC}" in ran.out + ran.err
    for call in (rewardkg.compile, lambda one: rewardkg.wrap(gymnasium.make("Pendulum-v1"), one)):
        for source in (SPEC, rewardkg.load(SPEC)):
            with pytest.raises(rewardkg.InvalidReward, match="sync"):
                call(source)
    assert not Path("reward-store").exists() and cart("show", SPEC).code == 0
    assert "`effort`" in cart("verify", SPEC).out
    edit(SPEC, "return:", "allow: {stale-import: The spec is the source now.}\nreturn:")
    assert rewardkg.compile(SPEC) and not is_stale()


@pytest.mark.slow
def test_a_finding_is_on_the_line_that_its_author_typed(cart):
    edit("cart.py", "2.0 * near", "-2.0 * near")
    synced(cart)
    edit("cart.py", "import numpy", "# Two more\n# lines.\nimport numpy")
    lines = Path("cart.py").read_text().split("\n")
    line = next(number for number, text in enumerate(lines, 1) if "-2.0 * near" in text)

    def shown(format):
        return cart("check", SPEC, "--format", format).out

    assert f"cart.py:{line}:18\n{line} | {lines[line - 1]}\n   | {' ' * 17}{'^' * 11}\n" in shown("text")
    assert f"::warning file=cart.py,line={line},col=18,endColumn=29,title=opposes-objective" in shown("github")
    assert f"`opposes-objective` at `cart.py:{line}`" in shown("markdown")
    (finding,) = (one for one in json.loads(shown("json"))["findings"] if one["rule"] == "opposes-objective")
    assert (finding["file"], finding["python"]) == (str(SPEC), {"file": "cart.py", "line": line, "column": 18})
    (result,) = (
        one for one in json.loads(shown("sarif"))["runs"][0]["results"] if one["ruleId"] == "opposes-objective"
    )
    files = [result[key][0]["physicalLocation"]["artifactLocation"]["uri"] for key in ("locations", "relatedLocations")]
    assert (files, result["locations"][0]["physicalLocation"]["region"]["startLine"]) == (["cart.py", str(SPEC)], line)


def test_a_fault_that_was_typed_in_the_spec_is_not_laid_on_the_python(cart):
    edit(SPEC, "weight: 2}", "weight: -2}")
    assert [one.python for one in rewardkg.check(SPEC).findings if one.rule == "opposes-objective"] == [None]


def test_the_hook_checks_the_specs_of_the_python_that_is_committed(cart):
    git("init")
    Path("other.py").write_text("raise SystemExit")
    edit("cart.py", "0.05", "0.06")
    assert "py|" in (ROOT / ".pre-commit-hooks.yaml").read_text()
    assert [cart("check", "--dependents", "--strict", file).code for file in ("cart.py", "other.py")] == [1, 0]
    Path("cart.py").rename("moved.py")
    assert "cart.py is not there" in cart("check", "--dependents", "moved.py").out


def test_code_outside_a_sparse_checkout_is_said_not_to_be_checked(cart):
    git("init")
    git("add", ".")
    git("-c", "user.name=me", "-c", "user.email=me@example.org", "commit", "-m", "First")
    git("sparse-checkout", "set", "--no-cone", "*.yaml")
    assert not is_stale() and "not in this checkout" in rewardkg.check(SPEC).notes[-1]


def test_a_damaged_record_is_named(cart):
    edit(SPEC, "  roots: [", "  roots: 3\n  other: [")
    assert "`imported` is not as `rewardkg sync` wrote it" in cart("check", SPEC).out


def test_an_opaque_reward_is_not_said_to_be_checked(cli):
    signals = {"paid": {"from": "reward", "kind": "reward"}, "x": {"range": [0, 1]}}
    rewardkg.save(spec("paid", signals), "all.reward.yaml")
    rewardkg.save(spec(None, signals, base={"a": {"expr": "paid"}, "b": {"expr": "x"}}), "some.reward.yaml")
    assert [cli("check", file, "--strict").code for file in ("all.reward.yaml", "some.reward.yaml")] == [1, 0]
    for format in ("text", "github", "markdown", "sarif"):
        ran = cli("check", "some.reward.yaml", "--format", format)
        assert "Not checked: 1 of 2 terms" in ran.out + ran.err and "write a formula for `a`" in ran.out + ran.err
    coverage = json.loads(cli("check", ".", "--format", "json").out)["coverage"]
    assert (coverage["terms"], coverage["opaque"], "dying-pays" in coverage["skipped"]) == (3, 2, True)


@pytest.mark.parametrize(
    ("signal", "endings", "rule", "advice"),
    [
        ("{range: [0, 1]}", "", "stalling-pays", "under `endings`"),
        ("{}", ", endings: {up: {when: x > 0.9, outcome: success}}", "stalling-pays", "give `x` a `range`"),
        ("{range: [0, 1]}", ", endings: {up: {when: x > 0.9}}", "dying-pays", "has no `outcome`"),
        ("{range: [0, 1]}", ", endings: {}", None, "no findings"),
    ],
)
def test_a_rule_that_lacked_what_it_needs_is_named(save, signal, endings, rule, advice):
    text = "rewardkg: 1\nname: r\nversion: 1.0.0\nprovenance: {author: me}\nreturn: {kind: discounted, gamma: 0.99}\n"
    text += "objective: {description: Up., metrics: {height: {expr: x, over: last, at_least: 0.9}}}\n"
    report = rewardkg.check(
        save(f"{text}environment: {{signals: {{x: {signal}}}{endings}}}\nbase: {{r: {{expr: x}}}}\n", "r.yaml")
    )
    assert advice in str(report) and (rule in report.coverage.skipped if rule else not report.coverage.skipped)


@pytest.mark.parametrize("task", ["'Rail-v0'", "'Rail' + '-v0'"])
@pytest.mark.slow
def test_what_a_registration_passes_to_the_class_is_part_of_the_code(cli, own_modules, task):
    Path("cart.py").write_text(f"{CART}\n\ngym.register({task}, Cart, kwargs={{'speed_cost': 0.3}})\n")
    subprocess.run([sys.executable, "-B", "-m", "rewardkg", "import", "gymnasium:cart:Rail-v0", "-o", SPEC], check=True)
    edit("cart.py", "0.3}", "0.6}")
    assert (is_stale(), synced(cli)["changed"]) == (True, ["speed_cost"])
