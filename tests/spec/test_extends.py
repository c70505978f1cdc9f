import re
from pathlib import Path

import pytest
from support import ROOT, underlined

import rewardkg
from rewardkg.library import bundled

PARENT = """\
rewardkg: 1
name: parent
version: 2.0.0
environment: ../world.env.yaml
provenance: {author: me, revises: 1.0.0, reason: Better.}
objective: {description: Go., metrics: {far: {expr: x, at_least: 1}}}
return: {kind: discounted, gamma: 0.9}
base:
  go: {expr: x, weight: {schedule: {0: 1, 0.5: 2}}}
shaping:
  calm: {expr: abs(x), weight: -0.1, sign: penalty}
  extra: {expr: 1}
"""


@pytest.fixture
def child(cli):
    Path("shared").mkdir()
    Path("shared/parent.reward.yaml").write_text(PARENT)
    Path("world.env.yaml").write_text("rewardkg: 1\ndt: 0.1\nsignals:\n  x: {unit: m}\n")

    def write(changes, parent="shared/parent.reward.yaml"):
        Path("child.reward.yaml").write_text(f"rewardkg: 1\nextends: {parent}\nname: child\nversion: 1.0.0\n{changes}")
        return "child.reward.yaml"

    return write


def test_entries_merge_by_name_and_null_removes(child):
    changes = """\
environment: {signals: {x: {range: [0, 1]}, y: {}}}
return: {gamma: 0.5}
base:
  go: {weight: {schedule: {0.2: 3}}}
shaping:
  calm: {weight: -0.2, sign: null}
  extra: null
  new: {expr: y}
"""
    merged = rewardkg.load(child(changes))
    assert merged.shaping == {"calm": rewardkg.Term(expr="abs(x)", weight=-0.2), "new": rewardkg.Term(expr="y")}
    assert merged.base["go"].weight.schedule == {0.2: 3}
    assert merged.environment.signals["x"] == rewardkg.Signal(unit="m", range=(0, 1))
    assert (merged.return_.gamma, merged.provenance) == (0.5, rewardkg.Provenance(author="me"))


def test_a_section_left_empty_changes_nothing(child):
    assert len(rewardkg.load(child("shaping:\n#  extra: null\n")).shaping) == 2
    assert rewardkg.load(child("shaping: null\nreturn: {kind: average}\n")).shaping == {}


@pytest.mark.parametrize("name", bundled("reward"))
def test_no_change_is_the_parent(child, name):
    parent = rewardkg.load(name)
    assert rewardkg.load(child("", name)).model_copy(update={"name": name, "version": parent.version}) == parent


def test_a_finding_points_into_the_file_that_has_the_fault(child):
    (own,) = rewardkg.check(child("shaping: {extra: {expr: nothing}}")).findings
    assert (own.file, underlined(own)) == ("child.reward.yaml", "nothing")
    inherited = rewardkg.check(child("environment: {signals: {x: null}}")).findings[0]
    assert (inherited.file, underlined(inherited)) == ("shared/parent.reward.yaml", "x")


@pytest.mark.parametrize(
    ("changes", "parent", "cause"),
    [
        ("shaping: {extre: null}", "shared/parent.reward.yaml", "did you mean `extra`"),
        ("", "child.reward.yaml", "circle"),
        ("", "absent.reward.yaml", "no such file"),
        ("", "[a, b]", "one path"),
        ("", "world.env.yaml", "this is an environment"),
    ],
)
def test_faults_are_named(child, changes, parent, cause):
    assert cause in str(rewardkg.check(child(changes, parent)))


def test_a_stored_version_stands_alone_and_can_be_revised(cli, child):
    first = rewardkg.load(child("shaping: {calm: {weight: -0.2}}\n"))
    assert cli("publish", "child.reward.yaml").code == 0
    assert cli("revise", child("shaping: {calm: {weight: -0.3}}\n"), "--reason", "Calmer.").code == 0
    assert rewardkg.load("child.reward.yaml").provenance.revises == "1.0.0"
    Path("shared/parent.reward.yaml").unlink()
    assert rewardkg.load("child@1.0.0") == first


def test_the_manuals_example(cli):
    _, text = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "format.md").read_text(), re.DOTALL)
    Path("calm.reward.yaml").write_text(text)
    assert rewardkg.check("calm.reward.yaml").ok and list(rewardkg.load("calm.reward.yaml").shaping) == ["control"]
