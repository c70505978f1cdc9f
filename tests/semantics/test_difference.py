import json
from pathlib import Path

import pytest
from finite_mdps import corridor, random_tables, solved
from hypothesis import given, settings, strategies as st
from stores import SHAPING, record, walk

import rewardkg

EFFORT = SHAPING["effort"]
SIGNALS = walk().environment.model_dump()["signals"]
OLD = {"shaping": SHAPING, "clip": [-1, None]}


def scaled(factor, clip=None):
    return {
        "base": {"forward": {"expr": "speed", "weight": factor}},
        "shaping": {"effort": EFFORT | {"weight": -0.1 * factor}},
        "clip": [-(clip or abs(factor)), None],
    }


@pytest.mark.parametrize(
    ("keys", "change", "kinds"),
    [
        ({"description": "Prose.", "examples": {"e": {"steps": [{}]}}, "allow": {"dead-term": "No."}}, "cosmetic", ""),
        (
            {"base": {"ahead": {"expr": "( speed )", "range": [0, 1]}}, "shaping": dict(reversed(SHAPING.items()))},
            "cosmetic",
            "",
        ),
        ({"shaping": {"tall": EFFORT, "effort": SHAPING["tall"]}}, "cosmetic", ""),
        (
            {
                "shaping": SHAPING | {"effort": EFFORT | {"expr": "d"}},
                "define": {"d": "action ** k"},
                "parameters": {"k": 2},
            },
            "cosmetic",
            "",
        ),
        (
            {"shaping": {"effort": EFFORT, "p": {"potential": "m"}}, "memory": {"m": {"update": "x"}}},
            "policy-preserving",
            "shaping",
        ),
        (scaled(3), "policy-preserving", "reward shaping"),
        (scaled(3, clip=1), "objective", "reward shaping"),
        (scaled(-1), "objective", "reward shaping"),
        ({"shaping": SHAPING | {"effort": EFFORT | {"after_clip": True}}}, "shaping", "shaping"),
        ({"shaping": SHAPING | {"effort": EFFORT | {"weight": {"schedule": {0: -0.1, 1: 0}}}}}, "shaping", "shaping"),
        (
            {"base": {"forward": {"expr": "speed"}, "effort": EFFORT}, "shaping": {"tall": SHAPING["tall"]}},
            "objective",
            "reward shaping",
        ),
        ({"clip": None}, "objective", "reward"),
        ({"gamma": 0.9}, "objective", "discount"),
        ({"constraints": {}}, "objective", "constraint"),
        ({"objective": {"description": "Walk."}}, "objective", "objective"),
        ({"environment": {"dt": 0.1}}, "objective", "state"),
        ({"endings": {"fell": {"when": "height < 0"}}}, "objective", "state"),
        ({"signals": SIGNALS | {"action": {"initial": 1}}}, "objective", "action"),
    ],
)
def test_a_change_is_classed_by_meaning(keys, change, kinds):
    found = rewardkg.diff(walk(**OLD), walk(**OLD | keys))
    assert (found.change, found.kinds) == (change, kinds.split())


def test_a_change_behind_a_name_is_seen():
    def version(rate):
        return walk(
            base={"t": {"expr": "a"}},
            memory={"a": {"update": "b"}, "b": {"update": "k * b + x"}},
            parameters={"k": rate},
        )

    found = rewardkg.diff(version(0.5), version(0.9))
    assert (found.change, [(one.what, one.name) for one in found.changes]) == (
        "objective",
        [("base term", "t"), ("parameter", "k")],
    )


weights = st.sampled_from([1, 1, 2, 0.5, -1, 0])


@settings(max_examples=80)
@given(random_tables(), weights, st.lists(st.sampled_from([1] * 6 + [2, -1]), min_size=3, max_size=3), weights)
def test_whatever_is_called_policy_preserving_keeps_the_optimal_policy(table, factor, slips, potential_weight):
    rows, pay, potential = table

    def version(base, shaping, clip, potential_weight):
        return corridor(
            {"expr": "pay[prev(s), action, s]", "weight": base},
            shaping={
                "nudge": {"expr": "action", "weight": shaping},
                "p": {"potential": "phi[s]", "weight": potential_weight},
            },
            clip=[-abs(clip), None],
            environment={"dynamics": {"start": 0, "transitions": rows}},
            parameters={"pay": pay, "phi": potential},
        )

    old, new = version(1, 1, 1, 0), version(*(factor * slip for slip in slips), potential_weight)
    change = rewardkg.diff(old, new).change
    if slips == [1, 1, 1] and factor > 0:
        assert change in ("cosmetic", "policy-preserving")
    if change in ("cosmetic", "policy-preserving"):
        assert solved(old)[1].optimal.tolist() == solved(new)[1].optimal.tolist()


def test_the_command(cli):
    assert cli("diff", "quadruped-shaped", "quadruped-curriculum").out == (
        "~ weight forward: 1 -> step schedule {0: 0, 0.5: 1}\nChange: objective (reward). Least bump: MAJOR.\n"
    )
    assert json.loads(cli("diff", "navigation", "navigation", "--format", "json").out)["change"] == "cosmetic"


FILE = """\
# My reward.
rewardkg: 1
name: walk
version: 1.0.0   # bumped by revise
environment: {signals: {x: {}}}
PROVENANCE

# What is meant.
objective: {description: "Go", metrics: {distance: {expr: x}}}
return: {kind: discounted, gamma: 0.990}
base:
    forward:  {expr: x}  # ünï
shaping:
    calm: {expr: x ** 2, weight: -1}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "provenance",
    [
        "provenance: {author: me}  # kept",
        "provenance:\n    author: me  # kept",
        "provenance:  # kept\n  evidence:\n    - old\n    - older\n  reason:\n  author: >-\n    me",
    ],
)
@pytest.mark.slow
def test_revise_writes_the_right_bump_and_keeps_the_rest_of_the_file(cli, provenance, newline):
    path, reason = Path("r.yaml"), 'It shook: "badly" # {really}'
    path.write_text(FILE.replace("PROVENANCE", provenance), newline=newline)
    assert cli("revise", path, "--reason", "Early.").code == 2
    cli("publish", path)
    run = record("reward-store", rewardkg.load(path))
    path.write_bytes(path.read_bytes().replace(b"weight: -1", b"weight: -2"))
    before = path.read_text()
    assert "version-reused" in cli("check", path).out

    assert cli("revise", path, "--reason", reason).code == 0
    revised = rewardkg.load(path)
    assert (revised.version, revised.provenance) == (
        "1.1.0",
        rewardkg.Provenance(author="me", revises="1.0.0", reason=reason, evidence=[run.id]),
    )
    after = path.read_text()
    assert after.startswith(before.split("provenance")[0].replace("1.0.0", "1.1.0"))
    assert after.endswith(before[before.index("\n\n# What") :]) and "  # kept\n" in after
    assert path.read_bytes().count(newline.encode()) == after.count("\n")

    path.write_text(after.replace("0.990", "0.9"))
    assert "bump-too-small" in cli("check", path).out
    cli("revise", path, "--reason", "More.")
    assert cli("publish", path).out == "Published walk@2.0.0.\n"
    assert "there is no run `nope`" in cli("revise", path, "--reason", "Again.", "--evidence", "nope").err


def test_negating_every_weight_is_no_rescaling():
    def weighted(weight):
        return walk(base={"forward": {"expr": "speed", "weight": weight}}, shaping={})

    assert [rewardkg.diff(weighted(1), weighted(new)).change for new in (2, -2)] == ["policy-preserving", "objective"]
