"""Labels and patterns, and a range for each element."""

import numpy as np
import pytest
from support import only_finding, rules, spec, totals

import rewardkg
from rewardkg.replay import replay
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.verdicts.evaluation import beyond_ranges

LEGS = ["FL_hip", "FL_knee", "FR_hip", "FR_knee"]
STEP = {"q": [1, 10, 100, 1000]}
STIFFNESS = {"k": {"like": "q", "values": {"FL_hip": 3, "*_hip": 2, "*": 1}}}


def legs(text, labels=LEGS, **keys):
    return spec(text, {"q": {"shape": 4, "labels": labels}}, **keys)


@pytest.mark.parametrize(
    ("text", "paid"),
    [
        ('sum(q["*_hip"])', 101),
        ('q["FR_knee"]', 1000),
        ('q[["FR_*", "*_hip"]] @ [1, 2, 3]', 2103),
        ('sum((q - prev(q))["F?_knee"])', 1010),
        ('twice["FL_knee"]', 20),
        ("sum(k * q)", 1213),
        ('k["FR_hip"] * q[0]', 2),
    ],
)
def test_selection(text, paid):
    reward = legs(text, define={"twice": "2 * abs(q)"}, parameters=STIFFNESS)
    assert totals(reward, {"q": 0}, [STEP]) == [paid]
    again = rewardkg.from_graph(rewardkg.to_graph(reward))
    assert again == reward and list(again.parameters["k"].value.values) == ["FL_hip", "*_hip", "*"]


@pytest.mark.parametrize(
    ("reward", "cause"),
    [
        (legs('sum(q["*_ankle"])'), "`*_ankle` matches no label"),
        (legs('sum(q[".*_hip"])'), "write `*` for `.*`"),
        (legs('sum(q[::-1]["FL_hip"])'), "no labels"),
        (legs("q[0]", LEGS[:3]), "3 labels"),
        (legs("q[0]", ["a", "b", "a", "c"]), "`a` is given twice"),
        (legs("k @ q", parameters={"k": {"like": "q", "values": {"*_hip": 1}}}), "the label `FL_knee`"),
        (legs("k @ q", parameters={"k": {"like": "q", "values": {"*": 1, "toe": 2}}}), "`toe` matches no label"),
        (legs("k @ q", parameters={"k": {"like": "qq", "values": {"*": 1}}}), "did you mean `q`"),
    ],
)
def test_faults_are_named(reward, cause):
    assert cause in str(only_finding(reward))


def test_a_label_means_its_position():
    def fingerprint(*args, **keys):
        return meaning_of(legs(*args, **keys)).fingerprint

    assert fingerprint('sum(q["*_hip"])') == fingerprint("sum(q[[0, 2]])", [])
    assert fingerprint('sum(q["*_hip"])') != fingerprint('sum(q["*_hip"])', LEGS[::-1])
    assert fingerprint("k @ q", parameters=STIFFNESS) == fingerprint("[3, 1, 2, 1] @ q")


def test_values_by_label_can_be_live():
    reward = rewardkg.compile(legs("k @ q", parameters=STIFFNESS), live=["k"])
    assert reward.score({}, {"q": np.ones((1, 4))}).total.tolist() == [7]


def ranged(term):
    return spec(term, {"v": {"shape": 2, "range": [[0, 1], [-5, None]]}})


def test_each_element_has_its_own_range():
    assert rules(ranged({"expr": "v[0]", "range": [0, 1]})) == []
    witness = only_finding(ranged({"expr": "v[0] + v[1]", "sign": "bonus"})).witness
    first, second = witness["steps"][-1]["v"]
    assert 0 <= first <= 1 and -5 <= second < -first
    assert rewardkg.from_graph(rewardkg.to_graph(ranged("v[0]"))) == ranged("v[0]")
    assert "ranges for shape [2]" in only_finding(spec("v[0]", {"v": {"shape": 3, "range": [[0, 1]] * 2}})).message
    with pytest.raises(ValueError, match="for each element"):
        spec("v[0]", {"v": {"shape": 3, "range": [[0, 0, 0], [1, 1, 1]]}})


@pytest.mark.parametrize(("value", "strays"), [(0.5, False), (-1, True)])
def test_a_log_is_held_to_each_elements_range(tmp_path, value, strays):
    (tmp_path / "log.csv").write_text(f"episode,v_0,v_1\n1,0,0\n1,{value},-4\n2,0,0\n2,1,9\n")
    found = [finding.rule for finding in replay(ranged("sum(v)"), tmp_path / "log.csv").findings]
    assert ("signal-out-of-range" in found) == strays
    extents = {"v": (-4, 9), "v[0]": (value, 1), "v[1]": (-4, 9)}
    assert beyond_ranges(ranged("sum(v)"), extents) == (("v",) if strays else ())
