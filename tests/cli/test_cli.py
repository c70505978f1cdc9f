import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML
from support import HEADER, ROOT

import rewardkg
from rewardkg.cli import app

WRONG = HEADER + "environment: {signals: {x: {range: [0, 1]}}}\nbase:\n  t: {expr: x, sign: penalty}\n"


@pytest.fixture
def specs(cli):
    Path("specs/deep").mkdir(parents=True)
    Path("specs/deep/a b,c.reward.yaml").write_text(WRONG)
    Path("specs/hack.reward.yaml").write_text(cli("library", "quadruped-hack").out)
    Path("specs/world.env.yaml").write_text(cli("library", "quadruped").out)
    Path("specs/other.yaml").write_text("not: a spec")


def test_a_finding_reads_like_a_compilers(cli):
    Path("r.yaml").write_text(WRONG)
    assert cli("check", "r.yaml").out == (
        "error[wrong-sign]: `t` is declared a penalty, but pays +1 when x = 1\n"
        " --> r.yaml:9:22\n"
        "9 |   t: {expr: x, sign: penalty}\n"
        "  |                      ^^^^^^^\n"
        "  = why: A penalty with the wrong sign pays the policy for the very thing it was to avoid.\n"
        "  = help: the claim is about the weighted value: fix the weight or the expression, or narrow the signals'\n"
        "          ranges\n"
        "\n"
        "Checked 1 file: 1 error, 0 warnings. For more on a rule: rewardkg explain wrong-sign\n"
        "Not checked: blind-to-objective, dying-pays, flat-at-target, objective-unpaid, opposes-objective, "
        "pays-on-failure, stalling-pays. To check more: declare how an episode can end, under `endings`, or write "
        "`endings: {}` if it cannot; give the objective a metric with a target.\n"
    )


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("check navigation --strict", 0),
        ("check quadruped-hack", 0),
        ("check quadruped-hack --strict", 1),
        ("check specs", 1),
        ("check nowhere.yaml", 2),
        ("check navigation --format xml", 2),
        ("check", 2),
        ("explain no-such-rule", 2),
        ("export specs/other.yaml", 1),
        ("export navigation -o no/such/folder.ttl", 2),
        ("show specs", 2),
        ("show specs/world.env.yaml", 1),
        ("train navigation", 2),
        ("train specs/other.yaml", 1),
        ("train quadruped-shaped --steps 0", 2),
    ],
)
def test_exit_codes(cli, specs, arguments, code):
    ran = cli(*arguments.split())
    assert (ran.code, bool(ran.out or ran.err)) == (code, True)
    assert code != 2 or not ran.out


def test_a_missing_spec_suggests_a_bundled_one(cli):
    assert "did you mean `quadruped-shaped`" in cli("check", "quadruped_shaped").err


def test_a_folder_without_specs_does_not_pass(cli):
    assert cli("check", ".").code == 2


def test_json(cli, specs):
    result = json.loads(cli("check", "specs", "--format", "json").out)
    assert result["ok"] is False
    assert [(f["rule"], f["severity"], f["file"], f["line"], f["column"]) for f in result["findings"]] == [
        ("wrong-sign", "error", "specs/deep/a b,c.reward.yaml", 9, 22),
        ("blind-to-objective", "warning", "specs/hack.reward.yaml", 11, 22),
    ]


@pytest.mark.slow
def test_a_large_folder_gives_the_same_in_several_processes(cli, specs, monkeypatch):
    alone = cli("check", "specs")
    monkeypatch.setattr("rewardkg.checking.files._FILES_A_WORKER", 1)
    assert cli("check", "specs") == alone


def test_sarif(cli, specs):
    log = json.loads(cli("check", Path("specs").resolve(), "--format", "sarif").out)
    (run,) = log["runs"]
    first = run["results"][0]
    assert (log["version"], first["level"], run["tool"]["driver"]["rules"][first["ruleIndex"]]["id"]) == (
        "2.1.0",
        "error",
        "wrong-sign",
    )
    assert first["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "specs/deep/a%20b%2Cc.reward.yaml"},
        "region": {"startLine": 9, "startColumn": 22, "endColumn": 29},
    }


def test_github_annotations_are_one_line_each(cli, specs):
    first, second = cli("check", "specs", "--format", "github").out.splitlines()
    assert first.startswith(
        "::error file=specs/deep/a b%2Cc.reward.yaml,line=9,col=22,endColumn=29,title=wrong-sign::`t` is"
    )
    assert second.startswith("::warning ")


def test_text_from_a_spec_cannot_drive_the_terminal(cli):
    Path("r.yaml").write_text(WRONG + '"\\e[2Jgone": 1\n')
    assert "unknown key `?[2Jgone`" in cli("check", "r.yaml").out


@pytest.mark.parametrize(
    ("target", "file"),
    [([], "my-reward.reward.yaml"), (["a/My Robot"], "a/My Robot.reward.yaml"), (["1.yaml"], "1.yaml")],
)
def test_init_writes_a_starter_that_passes_and_never_overwrites(cli, target, file):
    assert (cli("init", *target).code, cli("check", file, "--strict").code) == (0, 0)
    Path(file).write_text("mine")
    assert (cli("init", *target).code, Path(file).read_text()) == (2, "mine")


@pytest.mark.slow
def test_the_starter_trains(cli):
    cli("init")
    assert "time_upright" in cli("train", "my-reward.reward.yaml", "--steps", 1).out


def test_an_unknown_gymnasium_id_is_named(cli):
    Path("r.yaml").write_text(cli("library", "cartpole-v1").out.replace("gymnasium: CartPole", "gymnasium: CartPool"))
    ran = cli("train", "r.yaml")
    assert (ran.code, "cannot make `CartPool-v1`" in ran.err) == (2, True)


def test_show(cli):
    shown = json.loads(cli("show", "quadruped-shaped", "--format", "json").out)
    assert shown["terms"][2]["bounds"] == [-5 * 0.75**2, 0]
    assert (shown["return_bounds"][1], shown["horizon_steps"], shown["horizon_seconds"]) == pytest.approx((140, 100, 2))
    assert json.loads(cli("show", "corridor", "--format", "json").out)["return_bounds"] == pytest.approx([-10, 10])
    assert "reward = clip(tracking_lin_vel + " in cli("show", "legged-gym").out


def test_explain(cli):
    assert "## Instead" in cli("explain", "dying-pays").out
    assert "reward-loop" in cli("explain").out


@pytest.mark.slow
def test_the_demo_finds_the_exploit_and_both_ways_out_walk(cli):
    ran = cli("demo", "--store", "s")
    story = ["no findings", "Result: exploit", "is met", "Repaired", "walk is now 2.0.0", "The report: "]
    assert sorted(story, key=ran.out.index) == story and "steering moves" in ran.err
    *_, steered, repaired, _, last = ran.out.splitlines()
    assert steered.split()[-1] == repaired.split()[-1] == "met"
    summary = Path(last.removeprefix("The report: ")).read_text().partition("<section")[0]
    assert all(words in summary for words in ("exploit found", "no exploit found", "weight effort: -1 -&gt;", "Next:"))


def test_help_has_every_command_whole_and_the_everyday_ones_first(cli):
    out = cli("--help").out
    listed = re.findall(r"(?m)^  ([a-z]+)  +[A-Z].*\.$", out)
    assert listed[:5] == ["import", "check", "probe", "evaluate", "sync"] and "..." not in out.partition("\n")[2]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


@pytest.mark.slow
def test_the_base_install_needs_no_simulator_and_names_the_missing_extra():
    program = """
import sys
sys.modules.update(dict.fromkeys(["torch", "mujoco", "gymnasium", "numba"]))
import rewardkg, rewardkg.cli
assert rewardkg.check("quadruped-shaped").ok and rewardkg.compile("corridor")
assert rewardkg.replay.replay and rewardkg.returns.gae and rewardkg.query and rewardkg.publish
rewardkg.cli.main(["train", "quadruped-shaped"])
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (ran.returncode, 'pip install ".[train]"' in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)


def test_every_public_name_exists():
    assert all(getattr(rewardkg, name).__name__.endswith(name) for name in rewardkg.__all__)


def test_the_pre_commit_hook_checks_the_files_that_it_matches(cli, specs):
    (hook,) = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    matched = [path for path in Path().rglob("*.yaml") if re.search(hook["files"], str(path))]
    assert "Checked 3 files: 1 error, 1 warning" in cli(*hook["entry"].split()[1:], *matched).out


def test_a_finding_on_a_stored_version_names_it(cli):
    cli("publish", "corridor-loop")
    assert "--> corridor-loop@1.0.0, base." in cli("check", "corridor-loop@1.0.0").out


@pytest.mark.parametrize(
    ("name", "start"), [("x.jsonld", "{"), ("x.nt", "<urn:"), ("x.ttl", "@prefix"), ("x.YAML", "rewardkg")]
)
def test_export_goes_by_the_suffix(cli, name, start):
    cli("export", "navigation", "-o", name)
    assert Path(name).read_text().startswith(start) and rewardkg.load(name) == rewardkg.load("navigation")


def test_a_pipe_that_cannot_take_a_letter_and_a_brace_in_sarif(cli):
    Path("r.yaml").write_text(
        HEADER + "environment: {signals: {x: {}}}\nbase: {'θ{0}': {expr: 0 * x}}", encoding="utf-8"
    )
    command = [sys.executable, "-m", "rewardkg", "check", "r.yaml"]
    piped = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert b"`\\u03b8{0}` is always zero" in piped.stdout
    (result,) = json.loads(cli("check", "r.yaml", "--format", "sarif").out)["runs"][0]["results"]
    assert result["message"]["text"].startswith("`θ{{0}}`")


def test_python_started_in_a_clone_finds_every_subpackage():
    """With -S nothing that an editable install set up is in force, as after a plain `pip install .`."""
    code = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r})"
    code += "; import rewardkg; rewardkg.compile('navigation')"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=ROOT, check=True)
