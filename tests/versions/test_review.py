"""The documented workflow and the hook, in a real git repository."""

import dataclasses
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML
from stores import made_up
from support import ROOT

import rewardkg
from rewardkg.store.runs import add_run
from rewardkg.store.store import open_store

REWARD = """\
rewardkg: 1
name: walk
version: 1.0.0
provenance: {author: me}
environment: ../robot.env.yaml
objective: {description: Walk.}
return: {kind: discounted, gamma: 0.99}
base:
  forward: {expr: speed}
shaping:
  effort: {expr: action ** 2, weight: -0.1}
constraints: {gentle: {require: action < 2}}
"""
FILE, STORE = Path("tasks/walk.reward.yaml"), "training/records"
WORKFLOW = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1])


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True, stderr=subprocess.STDOUT)


def commit():
    git("add", ".")
    git("commit", "-m", "Change")


def edit(*replacements, file=FILE):
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def unpublished(cli):
    git("init")
    git("config", "user.name", "reviser")
    git("config", "user.email", "reviser@example.org")
    FILE.parent.mkdir()
    FILE.write_text(REWARD)
    Path("robot.env.yaml").write_text("rewardkg: 1\nsignals: {speed: {}, action: {}}\n")
    commit()
    return cli


@pytest.fixture
def project(unpublished):
    assert unpublished("publish", FILE, "--store", STORE).code == 0
    commit()
    return unpublished


def workflow(cli):
    """Each of its checks, with the last commit as the base."""
    commands = [
        step["run"] for step in WORKFLOW["jobs"]["check"]["steps"] if step.get("run", "").startswith("rewardkg")
    ]
    return [cli(*shlex.split(command.split(">>")[0].replace("$BASE", "HEAD"))[1:]) for command in commands]


def test_nothing_changed(project):
    annotated, summary = workflow(project)
    assert (annotated.code, summary.code, "No reward changed." in summary.out) == (0, 0, True)


@pytest.mark.parametrize("form", ["yaml", "ttl"])
@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        (("-0.1", "-0.2"), ["version-reused"]),
        (("-0.1", "-10", "1.0.0", "1.0.1", "constraints", "#"), ["bump-too-small", "constraint-dropped"]),
    ],
)
@pytest.mark.slow
def test_the_workflow_fails_a_change_that_hides(project, changes, rules, form):
    edit(*changes)
    if form == "ttl":
        project("export", FILE, "-o", FILE.with_suffix(".ttl"))
        FILE.unlink()
    annotated, summary = workflow(project)
    assert (annotated.code, summary.code, sorted(re.findall(r"title=([\w-]+)", annotated.out))) == (1, 1, rules)
    assert summary.out.startswith("## Rewards: failed") and "~ weight effort: -0.1 -> -" in summary.out
    assert re.search("version was not raised|PATCH bump is too small: this needs MAJOR", summary.out)
    assert ("it was held to 1.0.0" in summary.out) == (len(rules) == 2) and STORE in summary.out


def test_the_queries_show_a_version_that_was_raised_by_hand(project):
    edit("-0.1", "-10", "1.0.0", "1.0.1", "constraints", "#")
    assert "warning[constraint-dropped]" in project("publish", FILE, "--store", STORE).err
    rows = [rewardkg.query(name, STORE)[-1] for name in ("lineage", "weight-changes", "dropped-constraints")]
    assert (rows[0]["revises"], rows[0]["change"], rows[1]["after"]) == ("1.0.0", "objective", -10)
    assert (rows[2]["constraint"], rows[2]["reason"]) == ("gentle", None)
    assert "revises 1.0.0: objective" in project("log", "walk", "--store", STORE).out


def test_with_no_store_a_reward_is_held_to_its_base(unpublished):
    edit("-0.1", "-10", "constraints", "#")
    found = json.loads(unpublished("check", ".", "--base", "HEAD", "--format", "json").out)
    assert sorted(one["rule"] for one in found["findings"]) == ["bump-too-small", "constraint-dropped"]
    assert (found["ok"], found["changes"][0]["is_bump_enough"]) == (False, False)


@pytest.mark.slow
def test_the_summary_of_a_proper_change_fits_on_one_screen(project):
    # Fast and hard earns 3 - 0.4 before and 3 - 4 after; slow and gentle earns 1 throughout.
    log = b"episode,speed,action,terminated,truncated\n0,,,,\n0,3,2,0,1\n1,,,,\n1,1,0,0,1\n"
    store, reward = open_store(STORE), rewardkg.load(FILE)
    run = made_up(reward, shaping=-0.2)
    add_run(store, dataclasses.replace(run, version=store.keep_version(reward)), {"episodes": log})
    commit()
    edit("-0.1", "-1")
    assert project("revise", FILE, "--reason", "Too jerky.", "--store", STORE).code == 0
    assert project("publish", FILE, "--store", STORE).code == 0
    annotated, summary = workflow(project)
    assert (annotated.code, summary.code, len(summary.out.splitlines()) <= 24) == (0, 0, True)
    for line in ("Change: **shaping**", "The MINOR bump is enough.", "| `effort` | -0.2 | -2 |", "| Total | 1.8 | "):
        assert line in summary.out
    assert "1 of 1 pairs of stored episodes swap places, and another episode is now the best" in summary.out
    assert rewardkg.load(FILE).provenance.author == "reviser"
    assert git("check-attr", "linguist-generated", f"{STORE}/versions/walk/1.1.0.ttl").endswith(": set\n")
    project("revise", FILE, "--reason", "Again.", "--store", STORE, "--author", "a colleague")
    assert rewardkg.load(FILE).provenance.author == "a colleague"


def test_new_mended_moved_added_and_removed(unpublished):
    for name in ("gone", "moved"):
        Path(f"tasks/{name}.reward.yaml").write_text(REWARD.replace("walk", name))
    edit("base:", "define: {spare: speed}\nbase:")
    commit()
    Path("tasks/gone.reward.yaml").unlink()
    Path("tasks/moved.reward.yaml").rename("tasks/here.reward.yaml")
    Path("tasks/new.reward.yaml").write_text(REWARD.replace("walk", "new"))
    edit("define: {spare: speed}\n", "", "-0.1", "0.1", "1.0.0", "1.1.0")
    changes = json.loads(unpublished("check", ".", "--base", "HEAD", "--format", "json").out)["changes"]
    assert {one["name"]: one["status"] for one in changes} == {"gone": "removed", "new": "added", "walk": "changed"}
    found = [[finding["rule"] for finding in changes[1][key]] for key in ("new_findings", "fixed_findings")]
    assert found == [["unbounded-bonus"], ["unused-definition"]]
    assert "Fixed: unused-definition" in unpublished("check", ".", "--base", "HEAD").out


def test_a_specs_text_stays_text_in_the_summary(unpublished):
    hostile = "`` <img src=x> [a](http://b) | **c** ```"
    edit("effort:", f"'{hostile}':", "-0.1", "0.1", "author: me", f"author: me, reason: '{hostile}'")
    html = MarkdownIt("commonmark").enable("table").render(workflow(unpublished)[1].out)
    assert "&lt;img" in html and not re.search("<img|<a |<strong>c", html)


@pytest.mark.parametrize("revision", ["nowhere", "--output=x"])
def test_an_unknown_revision_is_named(unpublished, revision):
    ran = unpublished("check", ".", f"--base={revision}")
    assert (ran.code, f"no revision `{revision}`" in ran.err) == (2, True)


def test_each_spec_is_held_to_the_store_nearest_to_it(project):
    other = Path("team/deep/walk.reward.yaml")
    other.parent.mkdir(parents=True)
    other.write_text(REWARD.replace("-0.1", "-0.5").replace("../", "../../"))
    project("publish", other, "--store", "team/deep/reward-store")
    assert project("check", ".").code == project("check", FILE, other).code == 0
    Path("pyproject.toml").write_text('[tool.rewardkg]\nstore = "team/deep/reward-store"\n')
    assert "version-reused" in project("check", FILE).out and "walk 1.0.0" in project("log", "walk").out
    Path("pyproject.toml").write_text('[tool.rewardkg]\nstores = "x"\n')
    assert "did you mean `store`" in project("check", FILE).err


@pytest.mark.parametrize("in_git", [True, False])
def test_the_hook_checks_the_rewards_that_use_a_file(unpublished, in_git):
    (hook,) = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    assert all(re.search(hook["files"], name) for name in ("a.reward.ttl", "a.env.yaml", "a.reward.yml"))
    if not in_git:
        shutil.rmtree(".git")
    Path("tasks/fast.reward.yaml").write_text(
        "rewardkg: 1\nextends: walk.reward.yaml\nname: fast\nversion: 1.0.0\nshaping: {effort: {weight: -1}}\n"
    )
    edit("speed", "velocity", file=Path("robot.env.yaml"))
    ran = unpublished(*hook["entry"].split()[1:], "robot.env.yaml")
    assert ran.code == 1 and "`speed` is not declared" in ran.out and "Checked 3 files" in ran.out
    assert "Checked 2 files" in unpublished(*hook["entry"].split()[1:], FILE).out
