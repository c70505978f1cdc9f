"""`check --base` holds a change to the base, and to nothing that the change itself can edit."""

import json
import shutil
from pathlib import Path

import pytest
from stores import VERSIONS, build_comparison
from teams import CENTRE, FILE, LIMIT, REWARD, column, git

import rewardkg
from rewardkg import shapes


@pytest.fixture
def limited(team):
    """3.0.0 has a constraint, which 2.0.0 lacks."""
    team.edit("0.99", "0.98")
    team.release("A first revision.")
    team.edit(add=LIMIT)
    team.release("Add a limit.")
    return team


@pytest.mark.parametrize("allow", ["", "allow: {parent-unavailable: Trust me.}\n"])
@pytest.mark.parametrize("revises", ["2.0.0", "0.5.0", "null"])
@pytest.mark.slow
def test_no_choice_of_parent_hides_a_lost_constraint(limited, revises, allow):
    limited.edit(LIMIT, allow, "version: 3.0.0", "version: 4.0.0", "revises: 2.0.0", f"revises: {revises}")
    assert "constraint-dropped" in limited.gate("HEAD")
    assert limited.cli("check", FILE, "--base", "HEAD").code == 1


def test_the_query_shows_a_constraint_that_was_passed_over(limited):
    limited.edit(LIMIT, "", "version: 3.0.0", "version: 4.0.0")
    assert "warning[constraint-dropped]" in limited.cli("publish", FILE).err
    assert [tuple(row.values()) for row in rewardkg.query("dropped-constraints")] == [
        ("r", "4.0.0", "track", "abs(x) <= 2", None)
    ]


@pytest.mark.slow
def test_an_older_file_comes_back_only_on_purpose(limited):
    git("checkout", "HEAD~1", "--", FILE)
    assert limited.gate("HEAD") == ["constraint-dropped", "version-order"]
    limited.ok("revise", FILE, "--revert", "--reason", "The limit was wrong.")
    assert limited.gate("HEAD") == ["constraint-dropped"]
    limited.release("The limit was wrong.", "--drop", "track=The rail is longer now.")
    assert (limited.gate("HEAD~1"), "goes back to: 2.0.0" in limited.ok("log", "r")) == ([], True)


@pytest.mark.slow
def test_a_reason_counts_once_and_may_be_in_a_version_between(limited):
    base = git("rev-parse", "HEAD")
    limited.edit("<= 2", "<= 3")
    limited.release("Loosen it.", "--drop", "track=The rail is longer.")
    limited.edit("<= 3", "<= 9", "version: 4.0.0", "version: 5.0.0", "revises: 3.0.0", "revises: 4.0.0")
    assert limited.gate("HEAD") == ["constraint-dropped"]
    git("checkout", FILE)
    limited.edit(add=CENTRE)
    limited.release("Stay central.")
    assert limited.gate(base) == []


@pytest.mark.parametrize("harm", ["republish", "edit", "delete run", "delete file", "delete store", "move store"])
def test_the_store_may_only_grow(team, harm):
    run = team.train(verdict="gamed", exploited=("base", "alive"))
    base = team.commit()
    record = Path(f"reward-store/runs/{run}.ttl")
    if harm == "republish":
        Path("reward-store/versions/r/1.0.0.ttl").unlink()
        team.edit("0.99", "0.5")
        team.ok("publish", FILE)
    elif harm == "edit":
        record.write_text(record.read_text().replace('"gamed"', '"met"'))
    elif harm == "move store":
        Path("reward-store").rename("elsewhere")
    elif harm == "delete store":
        shutil.rmtree("reward-store")
    else:
        (record if harm == "delete run" else Path(f"reward-store/policies/{run}.npz")).unlink()
    assert "store-rewritten" in team.gate(base)
    team.commit()
    assert "store-rewritten" in team.gate(base)


def test_a_run_is_removed_on_the_record(team):
    run = team.train(verdict="gamed", exploited=("base", "alive"))
    team.ok("mark", run, "deployed")
    base = team.commit()
    assert "mark it withdrawn first" in team.cli("remove", run, "--reason", "The simulator was broken.").err
    team.ok("mark", run, "withdrawn")
    team.ok("remove", run, "--reason", "The simulator was broken.")
    assert (team.gate(base), column("run-metrics", "run"), list(Path().rglob(f"{run}*"))) == ([], [], [])
    assert column("status", "note", status="removed") == ["The simulator was broken. (it was gamed)"]
    assert f"run {run} removed by first" in team.ok("check", ".", "--base", base) and team.ok("log", "r")


@pytest.mark.slow
def test_a_comparison_goes_with_its_run(cli):
    build_comparison(None)
    assert cli("remove", "light0", "--reason", "A duplicate.", "--by", "me").code == 0
    assert (rewardkg.query("preferences"), cli("check", "reward-store").code, cli("report").code) == ([], 0, 0)


def test_what_main_has_gained_meanwhile_was_not_deleted(team):
    team.switch("side", "second", "-b")
    team.switch("main", "first")
    team.train()
    team.commit()
    team.switch("side", "second")
    assert team.gate("main") == []


@pytest.mark.slow
def test_a_change_cannot_drop_the_rule_that_it_breaks(team):
    Path("rules.ttl").write_text(shapes.team_rules())
    Path("pyproject.toml").write_text('[tool.rewardkg]\nshapes = ["rules.ttl"]\n')
    base = team.commit()
    Path("pyproject.toml").unlink()
    team.edit("0.99", "0.5")
    team.release("Look less far.")
    team.ok("mark", "r@2.0.0", "deployed")
    assert {"short-sighted", "unapproved-deployment"} <= set(team.gate(base))


def test_a_tracked_spec_is_checked_wherever_it_lies(team):
    Path("build").mkdir()
    Path("build/bad.reward.yaml").write_text(REWARD.replace("name: r", "name: s").replace("expr: 1,", "expr: nothing,"))
    assert team.cli("check", ".", "--strict").code == 0
    team.commit()
    assert team.cli("check", ".", "--strict").code == 1


def test_the_hook_finds_a_reward_whose_environment_has_moved(team):
    Path("a.env.yaml").write_text("rewardkg: 1\nsignals: {x: {range: [-5, 5]}}\n")
    team.edit("{signals: {x: {range: [-5, 5]}}}", "a.env.yaml")
    team.commit()
    git("mv", "a.env.yaml", "b.env.yaml")
    ran = team.cli("check", "--dependents", "b.env.yaml")
    assert (ran.code, "a.env.yaml: no such file" in ran.out) == (1, True)


def test_annotations_have_paths_from_the_root_of_the_repository(team, monkeypatch):
    Path("tasks").mkdir()
    Path("tasks/bad.reward.yaml").write_text(REWARD.replace("expr: 1,", "expr: nothing,"))
    monkeypatch.chdir("tasks")
    assert "file=tasks/bad.reward.yaml," in team.cli("check", ".", "--format", "github").out
    (run,) = json.loads(team.cli("check", ".", "--format", "sarif").out)["runs"]
    assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "tasks/bad.reward.yaml"


def test_evidence_must_be_in_the_store(cli):
    rewardkg.publish(VERSIONS[0])
    assert "unknown-evidence" in [finding.rule for finding in rewardkg.check(VERSIONS[1], "reward-store").warnings]
