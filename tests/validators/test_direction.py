"""Directions, duplicates and the other witnesses, each held to the compiled reward."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from strategies import SHAPES, expressions, signals
from support import only_finding, play, rules, spec

import rewardkg
from rewardkg.compiler.reward import CompiledReward
from rewardkg.semantics.dependence import elements_read
from rewardkg.semantics.direction import proved_slope
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import resolve

COUNT = 300


def drawn(reward_spec, random):
    steps = {}
    for name, signal in reward_spec.environment.signals.items():
        size = COUNT, *SHAPES[name]
        rough = random.choice([-30, -1, 0, 0.5, 1, 30], size)
        steps[name] = np.where(random.random(size) < 0.4, rough, random.normal(0, 2, size)).clip(*ends(signal.range))
    return steps


def terms_on(reward_spec, start, step):
    reward = CompiledReward(reward_spec, "numpy", guard=False, metrics=False)
    reward.reset(start)
    return reward.step(step).terms


def last_step(reward_spec, witness):
    reward = CompiledReward(reward_spec, "numpy", guard=False, metrics=True)
    rows = [{name: np.full((1, *SHAPES[name]), row[name], float) for name in SHAPES} for row in witness["steps"]]
    reward.reset({name: np.full((1, *SHAPES[name]), witness["start"][name], float) for name in SHAPES})
    return [reward.step(row) for row in rows][-1]


@settings(max_examples=400)
@given(expressions(depth=3, partial=True), signals, st.sampled_from(["x", "y", "v"]), st.sampled_from([None, "x > y"]))
@pytest.mark.slow
def test_a_proved_slope_holds_between_any_two_steps(text, declared, name, condition):
    reward_spec = spec(text, declared, define={"holds": condition or "True"})
    resolved, random = resolve(reward_spec), np.random.default_rng(0)
    slope = proved_slope(Prover(resolved), resolved.payments[0].paid, resolved.signals[name], resolved.named("holds"))
    if slope is not None:
        start, step, other = (drawn(reward_spec, random) for _ in range(3))
        higher = step | {name: np.maximum(step[name], other[name])}
        before, after = (terms_on(reward_spec, start, one)["r"] for one in (step, higher))
        counts = np.isfinite(before) & np.isfinite(after)
        if condition:
            counts &= (step["x"] > step["y"]) & (higher["x"] > higher["y"])
        change, slack = after[counts] - before[counts], 1e-9 * np.abs(before[counts])
        assert (np.abs(change) <= slack).all() if slope == 0 else (change * slope >= -slack).all()


@settings(max_examples=150)
@given(expressions(depth=3, extra=("gap", "gap", "gap")), signals, st.sampled_from(["rises_with", "falls_with"]))
@pytest.mark.slow
def test_the_two_witnesses_of_a_wrong_direction_are_real(text, declared, key):
    keys = {"define": {"gap": "abs(x - v[0])"}, "objective": {"description": "Go.", "metrics": {"m": {"expr": "gap"}}}}
    for finding in rewardkg.check(spec({"expr": text, key: "gap"}, declared, **keys)).findings:
        if finding.rule == "wrong-direction" and finding.witness:
            lower, higher = (
                last_step(spec(text, declared, **keys), w) for w in (finding.other_witness, finding.witness)
            )
            assert higher.metrics["m"] > lower.metrics["m"]
            assert (higher.total < lower.total) == (key == "rises_with") and higher.total != lower.total


@settings(max_examples=120)
@given(expressions(depth=2, extra=("gap", "gap")), signals, st.sampled_from(["{}", "exp(-gap * 300) + 0 * {}"]))
@pytest.mark.slow
def test_the_witnesses_of_the_rules_that_need_no_claim_are_real(text, declared, form):
    def reward(when):
        metrics = {"m": {"expr": "gap", "over": "mean", "at_most": 0.2}}
        base = {"r": {"expr": form.format(text)}, "end": {"expr": f"({text}) * crash"}}
        keys = {"define": {"gap": "abs(x - y)"}, "objective": {"description": "Go.", "metrics": metrics}}
        return spec(signals=declared, base=base, endings={"crash": {"when": when, "outcome": "failure"}}, **keys)

    whole = reward("v[0] > 0.75")
    for finding in rewardkg.check(whole).findings:
        if finding.witness is None:
            continue
        name, out = finding.place.path[1], last_step(whole, finding.witness)
        if finding.rule == "opposes-objective":
            nearer = last_step(whole, finding.other_witness)
            assert out.metrics["m"] > max(nearer.metrics["m"], 0.2) and out.terms[name] > nearer.terms[name]
        elif finding.rule == "pays-on-failure":
            gain = out.terms[name] - last_step(reward("False"), finding.witness).terms[name]
            assert out.terminated and gain.item() == pytest.approx(float(finding.message.split()[2]), rel=1e-4)
        elif finding.rule == "unbounded-bonus":
            assert out.terms[name].item() == pytest.approx(
                float(re.search(r"it pays (\S+)", finding.message)[1]), rel=1e-4
            )
        elif finding.rule == "flat-at-target":
            assert out.metrics["m"].item() == pytest.approx(
                float(re.search(r"`m` is (\S+);", finding.message)[1]), rel=1e-4
            )


_REWRITINGS = ["-2 * ({0} - {1})", "({1} - {0}) / 4", "abs({0} - {1})", "abs(2 * {1} - 2 * {0})", "({1} - {0}) ** 2"]
_REWRITINGS += [
    "{0} + {1}",
    "max({0}, {1})",
    "max({1}, {0})",
    "-max(-{0}, -{1})",
    "({0} > {1})",
    "({1} < {0})",
    "{0} * {1}",
]


@settings(max_examples=200)
@given(expressions(depth=2), expressions(depth=1), st.sampled_from(_REWRITINGS), st.sampled_from(_REWRITINGS))
@pytest.mark.slow
def test_a_duplicate_is_that_multiple_on_every_step(a, b, first, second):
    base = {name: {"expr": form.format(f"({a})", f"({b})")} for name, form in (("one", first), ("two", second))}
    reward_spec = spec(signals={name: {"shape": shape} for name, shape in SHAPES.items()}, base=base)
    for finding in rewardkg.check(reward_spec).findings:
        if finding.rule == "duplicate-term":
            random = np.random.default_rng(0)
            paid = terms_on(reward_spec, drawn(reward_spec, random), drawn(reward_spec, random))
            factor, is_finite = float(finding.message.split()[3]), np.isfinite(paid["one"] + paid["two"])
            assert paid["two"][is_finite] == pytest.approx(factor * paid["one"][is_finite], rel=1e-4, abs=1e-9)


@pytest.mark.parametrize(("first", "second"), [("-2 * (x - y)", "(y - x) / 4"), ("abs(x - y)", "abs(2 * y - 2 * x)")])
def test_a_duplicate_is_found_however_it_is_written(first, second):
    assert "duplicate-term" in rules(
        spec(signals={"x": {}, "y": {}}, base={"a": {"expr": first}, "b": {"expr": second}})
    )


@settings(max_examples=200)
@given(expressions(depth=3))
@pytest.mark.slow
def test_an_element_that_is_not_read_changes_nothing(text):
    reward_spec = spec(text, {name: {"shape": shape} for name, shape in SHAPES.items()})
    resolved, random = resolve(reward_spec), np.random.default_rng(0)
    read = elements_read(resolved, [resolved.payments[0].paid])
    start, step, other = (drawn(reward_spec, random) for _ in range(3))
    changed = [{name: np.where(read.get(name, False), row[name], other[name]) for name in row} for row in (start, step)]
    np.testing.assert_array_equal(terms_on(reward_spec, start, step)["r"], terms_on(reward_spec, *changed)["r"])


UNBOUNDED = {"x": {}, "y": {}, "v": {"shape": [3]}}


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ({"expr": "exp(-gap ** 2 / 0.25) * (y > 0)", "falls_with": "gap"}, []),
        ({"expr": "1 / (1 + gap) + tanh(x) - y", "falls_with": ["gap", "y"], "rises_with": "x"}, []),
        ({"expr": "prev(x)", "weight": -2, "falls_with": "x"}, []),
        ({"expr": "-x ** 2", "rises_with": {"x": "x < 0"}, "falls_with": {"x": "x >= 0"}}, []),
        ({"expr": "-x ** 2", "falls_with": "x"}, ["wrong-direction"]),
        ({"expr": "tanh(gap)", "falls_with": "gap"}, ["wrong-direction"]),
        ({"expr": "tanh(sum(v ** 2))", "falls_with": "gap"}, ["wrong-direction"]),
        ({"expr": "y", "rises_with": "gap"}, ["wrong-direction"]),
        ({"expr": "x + sin(x)", "rises_with": "x"}, ["unproven-claim"]),
        ({"expr": "x", "rises_with": "speed"}, ["unknown-name"]),
        ({"expr": "x", "rises_with": {"x": "z > 0"}}, ["unknown-name"]),
        ({"expr": "sum(v)", "rises_with": "v"}, ["shape-mismatch"]),
    ],
)
def test_claims_on_signals_with_no_range(term, expected):
    reward = spec(term, UNBOUNDED, define={"gap": "norm(v)"}, allow={"unused-definition": "Not in every case."})
    assert rules(reward) == expected


def test_a_claim_may_be_about_a_metric():
    objective = {"description": "Go.", "metrics": {"error": {"expr": "abs(x - y)"}}}
    finding = only_finding(spec({"expr": "tanh((x - y) ** 2)", "falls_with": "error"}, UNBOUNDED, objective=objective))
    assert finding.rule == "wrong-direction" and "at error = " in finding.message


def test_claims_and_frames_survive_a_round_trip_and_leave_the_meaning_alone(tmp_path):
    term = {"expr": "-x ** 2 + y", "rises_with": {"y": None, "x": "x < 0"}, "falls_with": []}
    claimed = spec(term, {"x": {"frame": "world"}, "y": {}})
    rewardkg.save(claimed, tmp_path / "a.reward.yaml")
    assert rewardkg.from_graph(rewardkg.to_graph(claimed)).model_dump() == claimed.model_dump()
    assert rewardkg.load(tmp_path / "a.reward.yaml").model_dump() == claimed.model_dump()
    assert rewardkg.diff(spec(term["expr"], {"x": {}, "y": {}}), claimed).change == "cosmetic"
    assert play(claimed, {"x": 0, "y": 0}, [{"x": 2, "y": 1}])[0].total == -3


def test_show_prints_the_directions_that_are_proved(cli):
    terms = {term["name"]: term for term in json.loads(cli("show", "navigation", "--format", "json").out)["terms"]}
    assert (terms["progress"]["falls_with"], terms["effort"]["falls_with"]) == (["gap"], [])
    assert re.search(r"rises with +falls with\n(.*\n)*forward +forward_vel", cli("show", "quadruped-shaped").out)
