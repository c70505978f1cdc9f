"""A spec in Pydantic models is checked, revised and published under the same rules as one in YAML."""

import json
import sys
from pathlib import Path

import pytest
from support import spec
from teams import column

import rewardkg

SOURCE = """\
from rewardkg import Constraint, Environment, Objective, Provenance, Return, RewardSpec, Signal, Term
from limits_of_the_rail import LIMITS
print("importing")
WALK = RewardSpec(
    name="walk",
    version="1.0.0",
    environment=Environment(signals={"x": Signal(range=(-5, 5))}),
    provenance=Provenance(author="me"),
    objective=Objective(description="Stay up."),
    return_=Return(kind="discounted", gamma=0.9),
    base={"alive": Term(expr="1 - abs(x) / 5")},
    constraints={name: Constraint(require=text) for name, text in LIMITS.items()},
)
"""


@pytest.fixture
def project(team, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path("walk.py").write_text(SOURCE)
    limit({"track": "abs(x) <= 2"})
    team.commit()
    return team


def limit(limits):
    sys.modules.pop("limits_of_the_rail", None)
    Path("limits_of_the_rail.py").write_text(f"LIMITS = {limits}\n")


def test_it_is_run_only_when_it_is_named(project):
    assert "importing" not in project.cli("check", ".").err
    assert json.loads(project.ok("check", "walk.py:WALK", "--format", "json"))["ok"]
    assert "did you mean `WALK`" in project.cli("check", "walk.py:WALKS").err
    Path("walk.py").write_text(SOURCE.replace('"1.0.0"', '"banana"'))
    (finding,) = json.loads(project.cli("check", "walk.py:WALK", "--format", "json").out)["findings"]
    assert (finding["rule"], finding["file"], finding["line"], "version" in finding["message"]) == (
        "invalid-spec",
        "walk.py",
        4,
        True,
    )


@pytest.mark.slow
def test_the_gate_sees_a_change_in_a_module_that_it_imports(project):
    assert "No reward changed" in project.ok("check", "walk.py:WALK", "--base", "HEAD", "--format", "markdown")
    limit({})
    ran = project.cli("check", "walk.py:WALK", "--base", "HEAD")
    assert (ran.code, "error[constraint-dropped]" in ran.out) == (1, True)


def test_it_is_revised_and_published(project):
    project.ok("publish", "walk.py:WALK")
    edited = rewardkg.load("walk.py:WALK").model_copy(update={"constraints": {}})
    with pytest.raises(rewardkg.InvalidReward, match="constraint-dropped"):
        rewardkg.publish(rewardkg.revise(edited, reason="No rail."))
    revised = rewardkg.revise(edited, reason="No rail.", drops={"track": "It is gone."})
    assert (rewardkg.publish(revised).version, column("lineage", "author", reward="walk")) == ("2.0.0", ["me", "first"])
    Path("walk.py").write_text(SOURCE.replace("0.9", "0.8"))
    assert "version='3.0.0'" in project.ok("revise", "walk.py:WALK", "--reason", "Nearer.")


@pytest.mark.parametrize(
    ("update", "path"),
    [
        ({"version": "banana"}, ("version",)),
        ({"base": {"r": {"expr": "x"}}}, ("base", "r")),
        ({"provenance": {}}, ("provenance",)),
    ],
)
def test_a_copy_that_no_file_could_hold_is_invalid(update, path):
    copy = spec("x").model_copy(update=update)
    assert [(finding.rule, finding.place.path) for finding in rewardkg.check(copy).findings] == [("invalid-spec", path)]
    with pytest.raises(rewardkg.InvalidReward):
        rewardkg.compile(copy)
