"""The slips of real projects are caught, and correct rewards in their usual spellings get no warning."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, only_finding, rules, spec, totals, underlined

import rewardkg
from rewardkg.replay import replay

sys.path.insert(0, str(ROOT / "benchmarks" / "corpus"))
from correct import held_out, imported, tuned_on
from spellings import GAP, PROGRESS

CASES = ROOT / "tests" / "data" / "cases"


def aiming(expr, **target):
    return {"description": "", "metrics": {"m": {"expr": expr, "over": "last", **target}}}


@pytest.mark.parametrize("reward", [*tuned_on(), *held_out()], ids=lambda reward: reward.name)
def test_a_correct_reward_gets_no_warning(reward):
    assert rules(reward) == []


def test_the_real_faults_that_turned_up_are_found():
    found = {reward.name: rules(reward) for reward in imported("faulty")}
    assert found == {
        "adroithanddoor-v1": ["opposes-objective"],
        "adroithandhammer-v1": ["opposes-objective"],
        "gym_pusht-pusht-v0": ["stalling-pays"],
    }


@pytest.mark.parametrize("spelling", PROGRESS)
def test_progress_with_its_sign_flipped_opposes_the_objective(spelling):
    signals = {"pos": {"shape": [3]}, "goal": {"shape": [3]}}
    term = {"expr": PROGRESS[spelling].replace("gap", GAP), "weight": -1}
    flipped = spec(term, signals, environment={"dt": 0.05}, objective=aiming(GAP, at_most=0.05))
    (finding,) = (one for one in rewardkg.check(flipped).findings if one.rule == "opposes-objective")
    nearer, further = (totals(flipped, **one)[-1] for one in (finding.other_witness, finding.witness))
    assert further > nearer and finding.witness["start"] == finding.other_witness["start"]


@pytest.mark.parametrize(
    ("term", "target", "expected"),
    [
        ("min(v, 30)", {"at_most": 32}, []),
        ("min(v, 36)", {"at_most": 32}, ["opposes-objective"]),
        ({"expr": "exp(-v)", "weight": -1}, {"at_least": 1}, []),
        ({"expr": "max(v - prev(v), 0)", "weight": -1}, {"at_least": 30}, []),
        ({"expr": "abs(v - prev(v))", "weight": -1}, {"at_most": 3}, []),
    ],
)
def test_a_limit_or_a_cost_of_changing_opposes_nothing(term, target, expected):
    term = term if isinstance(term, dict) else {"expr": term}
    assert (
        rules(spec(None, {"v": {"range": [0, 40]}}, base={"target": term}, objective=aiming("v", **target))) == expected
    )


def case(name):
    return CASES / f"{name}.reward.yaml"


@pytest.mark.parametrize(
    ("name", "rule", "term"),
    [
        ("drone", "stalling-pays", "near"),
        ("ratchet", "pays-round-trips", "turn"),
        ("megawatts", "mixed-timebase", "bill"),
    ],
)
def test_the_faulty_twin_is_told_from_the_fixed_one_at_its_term(name, rule, term):
    finding = rewardkg.check(case(f"{name}-faulty")).findings[0]
    assert (finding.rule, finding.place.path[1], rules(case(f"{name}-fixed"))) == (rule, term, [])


def test_a_metric_that_the_simulator_works_out_gets_a_note_at_most():
    for name in ("cruise-faulty", "cruise-fixed", "arbitrage-fixed"):
        report = rewardkg.check(case(name))
        assert (report.findings, "which no term or ending reads" in report.notes[0]) == ([], True)


JOINTS = {
    "q": {"shape": [3], "labels": ["hip", "knee", "toe"]},
    "same": {"shape": [3], "labels": ["hip", "knee", "toe"]},
    "other": {"shape": [3], "labels": ["knee", "hip", "toe"]},
    "limits": {"shape": [3, 2], "labels": ["knee", "hip", "toe"]},
    "feet": {"shape": [3], "labels": ["a", "b", "c"]},
}


@pytest.mark.parametrize(
    ("difference", "fires"),
    [
        ("q - other", True),
        ("q - prev(other)", True),
        ("q - where(other > 0, 2 * other, 0)", True),
        ("q[:2] - other[:2]", True),
        ("q - limits[:, 0]", True),
        ("q - norm(limits, axis=1)", True),
        ("q - like_other", True),
        ("q - held", True),
        ("q - same", False),
        ("q - same[[1, 0, 2]]", False),
        ("q - feet", False),
        ("q - other[labels(q)]", False),
        ("(q - other[labels(q)])['knee']", False),
        ("q - like_other[labels(q)]", False),
        ("q - other[[1, 0, 2]]", False),
        ("q - other['knee']", False),
        ("q - mean(other)", False),
        ("q[:, None] - other[None, :]", False),
        ("q - uniform", False),
    ],
)
def test_labels_are_followed_to_where_two_arrays_meet(save, difference, fires):
    parameters = {
        "like_other": {"like": "other", "values": {"hip": 1, "*": 2}},
        "uniform": {"like": "other", "values": {"*": 2}},
    }
    term = {"expr": f"sum(abs({difference}))", "weight": -1}
    reward = spec(
        term,
        JOINTS,
        parameters=parameters,
        memory={"held": {"shape": [3], "update": "max(held, other)"}},
        allow={"unused-definition": "Shared."},
    )
    rewardkg.save(reward, file := save("", "r.yaml"))
    assert rules(file) == ["label-mismatch"] * fires
    assert not fires or (
        underlined(only_finding(file)) == difference and "`hip` with `knee`" in only_finding(file).message
    )


def test_aligned_arrays_pay_by_label_and_the_order_is_part_of_the_meaning():
    aligned = spec("sum((q - other[labels(q)]) * [1, 10, 100])", JOINTS)
    assert totals(aligned, {}, [{"q": 0, "other": [1, 2, 3]}]) == [-312]
    assert rewardkg.from_graph(rewardkg.to_graph(aligned)) == aligned
    assert rewardkg.diff(aligned, spec("sum((q - other[[1, 0, 2]]) * [1, 10, 100])", JOINTS)).changes == []
    assert "no `hip` among the labels" in only_finding(spec("sum(q - feet[labels(q)])", JOINTS)).message
    assert "only as a first index" in only_finding(spec("sum(labels(q))", JOINTS)).message


@pytest.mark.parametrize(
    ("term", "fires"),
    [
        ("max(prev(x) - x, 0)", True),
        ("x < prev(x)", True),
        ("where(x < prev(x), 1, 0.2) * (prev(x) - x)", True),
        ("clip(prev(x) - x, -0.001, 1)", True),
        ("prev(x) - x", False),
        ("sign(prev(x) - x)", False),
        ("clip(prev(x) - x, -0.1, 0.1)", False),
        ("max(score - prev(score), 0)", False),
        ("held and not prev(held)", False),
        ("max(best - x, 0)", False),
    ],
)
def test_a_round_trip_that_pays_has_a_witness_that_shows_it(term, fires):
    signals = {"x": {"range": [0, 10]}, "score": {"range": [0, 10]}, "held": {"range": [0, 1]}}
    reward = spec(term, signals, memory={"best": {"initial": 10, "update": "min(best, x)"}} if "best" in term else {})
    assert rules(reward) == ["pays-round-trips"] * fires
    if fires:
        witness = only_finding(reward).witness
        assert witness["steps"][-1] == witness["start"] and sum(totals(reward, **witness)) > 0


@pytest.mark.parametrize(
    ("term", "gamma", "endings", "fires"),
    [
        ("1", "average", "{fell: {when: x > 1, outcome: failure}}", True),
        ("2 + 0 * (x > 0)", "average", "{}", True),
        ("1", "discounted, gamma: 0.9", "{}", True),
        ("1", "discounted, gamma: 0.9", "{fell: {when: x > 1, outcome: failure}}", False),
        ("1", "discounted, gamma: 0.9", None, False),
        ("not fell", "average", "{fell: {when: x > 1, outcome: failure}}", False),
    ],
)
def test_a_reward_that_no_policy_can_change(save, term, gamma, endings, fires):
    text = "rewardkg: 1\nname: r\nversion: 1.0.0\nprovenance: {author: me}\n"
    text += f"objective: {{description: Up.}}\nreturn: {{kind: {gamma}}}\n"
    text += (
        f"base: {{r: {{expr: '{term}'}}}}\nenvironment:\n  signals: {{x: {{}}}}\n"
        + f"  endings: {endings}\n" * bool(endings)
    )
    assert rules(file := save(text, "r.yaml")) == ["constant-reward"] * fires
    assert not fires or totals(rewardkg.load(file), **only_finding(file).witness)[0] > 0


@pytest.mark.parametrize(
    ("term", "dt", "fires"),
    [
        ({"expr": "price * power", "weight": -1}, 900, True),
        ({"expr": "price * power", "weight": -1}, 3600, False),
        ({"expr": "price * power", "weight": -0.25}, 900, False),
        ({"expr": "price * power * dt", "weight": -1}, 900, False),
        ({"expr": "price * power", "weight": -1, "per": "second"}, 900, False),
        ({"expr": "power", "weight": -1}, 900, False),
    ],
)
def test_money_by_the_hour_needs_the_length_of_a_step(term, dt, fires):
    signals = {"price": {"unit": "EUR/kWh", "range": [0, 1]}, "power": {"unit": "kW", "range": [0, 9]}}
    assert rules(spec(term, signals, environment={"dt": dt})) == ["mixed-timebase"] * fires


@pytest.mark.parametrize(
    ("name", "term", "expected"),
    [
        ("foot_slip", {"expr": "v[0] ** 2 * (norm(command) < 0.1)", "weight": -1}, ["inverted-term"]),
        ("foot_slip", {"expr": "v[0] ** 2 * (norm(command) > 0.1)", "weight": -1}, []),
        ("slip_standing", {"expr": "v[0] ** 2 * (norm(command) < 0.1)", "weight": -1}, []),
        ("stand_still", {"expr": "v[0] ** 2 * (norm(command) < 0.1)", "weight": -1}, []),
        ("track", {"expr": "exp(-sum((command[1:3] - v[:2]) ** 2))"}, ["label-mismatch"]),
        ("track", {"expr": "exp(-sum((command[:2] - v[:2]) ** 2) - sum(v[1:] ** 2))"}, []),
        ("track", {"expr": "exp(-sum((v[:2] - v[:2]) ** 2) - v[2] ** 2)"}, ["dead-term"]),
    ],
)
def test_the_slips_of_a_walking_reward(name, term, expected):
    signals = {"command": {"shape": [3]}, "v": {"shape": [3], "frame": "body"}}
    assert rules(spec(None, signals, base={name: term})) == expected


def test_a_log_says_how_often_each_event_fires(cli):
    terms = {
        "win": {"expr": "won", "weight": 10},
        "bump": {"expr": "x <= 0.25", "weight": -1},
        "far": {"expr": "x < 2", "weight": -1},
    }
    reward = spec(None, {"x": {}}, base=terms, endings={"won": {"when": "x > 3", "outcome": "success"}})
    Path("log.csv").write_text("x,terminated\n" + "".join(f"{x},0\n" for x in np.arange(101) / 100))
    result = replay(reward, "log.csv")
    assert ([one.rule for one in result.findings], result.event_shares) == ([], {"win": 0, "bump": 0.25, "far": 1})
    assert ["`win` fired on no step" in str(result.notes), "`far` fired on every step" in str(result.notes)] == [
        True
    ] * 2
    rewardkg.save(reward, "r.yaml")
    assert "25% of steps" in cli("replay", "r.yaml", "log.csv", "--strict").out
    always = spec(None, {"x": {}}, base={"collision": terms["far"], "on": {"expr": "x"}})
    assert [one.rule for one in replay(always, "log.csv").findings] == ["constant-term"]


@pytest.mark.slow
def test_a_spec_fresh_from_import_has_ranges_and_findings(cli):
    out = cli("import", "drone_env:DroneEnv", "-o", "drone.yaml").out
    assert "warning[stalling-pays]" in out and "reward = 1.0 / (1.0 + dist)" in out
    car = rewardkg.import_reward("gymnasium:MountainCarContinuous-v0", gamma=0.99).environment.signals
    assert (car["position"].range, car["velocity"].range) == ((-1.2, 0.6), (-0.07, 0.07))
    hopper = rewardkg.import_reward("gymnasium:Hopper-v5", gamma=0.99).environment.signals
    assert hopper["qpos"].range[::5] == ((None, None), (-1.18, 1.18))  # the foot turns 45 degrees each way


@pytest.mark.parametrize(("target", "expected"), [(0.5, ["inverted-term"]), ({"schedule": {0: 0.5, 1: 2}}, [])])
def test_a_bonus_for_a_squared_error(target, expected):
    assert rules(spec("min((x - target) ** 2, 1)", parameters={"target": target})) == expected
