"""Steering with the built-in PPO, its limits, and its record."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from rewards import CASES
from support import spec

import rewardkg
from rewardkg.common.findings import Interrupted
from rewardkg.spec.resolved import resolve
from rewardkg.store.runs import load_run
from rewardkg.store.store import open_store
from rewardkg.training.steering.balance import Balance
from rewardkg.training.train import start_of, train_and_record, watched


def case(name, **sections):
    data = CASES[name].spec.model_dump()
    return rewardkg.RewardSpec.model_validate(data | {key: data[key] | more for key, more in sections.items()})


def steered(name, reward=None, **options):
    return rewardkg.train(reward or case(name), CASES[name].steps, episodes=20, steer=True, **options)


@pytest.mark.slow
def test_one_run_finds_weights_that_teach_a_fresh_one_and_they_are_written_as_a_revision(cli):
    rewardkg.save(case("lane-hurried"), "lane.yaml")
    Path("lane.yaml").write_text(Path("lane.yaml").read_text() + "# mine\n")
    assert cli("publish", "lane.yaml").code == 0
    run = json.loads(cli("train", "lane.yaml", "--steps", 100_000, "--steer", "--format", "json").out)
    weights = run["steered"]["weights"]
    assert (run["verdict"], run["steered"]["restarts"], run["steps"] <= 200_000) == ("met", 1, True)
    assert 0 < -weights["time"] < weights["forward"] and "`time` is" in run["steered"]["notes"][0]

    # It is no run of the version that it started from.
    assert run["confidence"]["reasons"][2]["text"] == "it has not been trained"
    assert [row["version"] for row in rewardkg.query("untrained-versions")] == ["1.0.0"]
    assert (rewardkg.query("best-design"), rewardkg.query("policy-version")[0]["version"]) == ([], None)
    assert "was steered" in cli("compare", run["run"]).err
    assert {row["term"]: row["weight"] for row in rewardkg.query("steered-weights")} == weights
    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)
    assert "Steered weights, above the metric distance" in Path("report.html").read_text()
    assert rewardkg.evaluate("lane.yaml", run["run"]).steered == load_run(open_store(None), run["run"]).steered

    assert "as version 2.0.0" in cli("tune", "lane.yaml", "--run", run["run"], "--write").out
    written = rewardkg.load("lane.yaml")
    assert ({name: term.weight for name, term in written.base.items()}, written.provenance.evidence) == (
        weights,
        (run["run"],),
    )
    assert "# mine" in Path("lane.yaml").read_text() and cli("publish", "lane.yaml").code == 0
    assert rewardkg.train("lane.yaml", 100_000, seed=7).verdict == "met"
    assert "has changed since" in cli("tune", "lane.yaml", "--run", run["run"]).err


@pytest.mark.parametrize("name", ["lane-careful", "grid-plain"])
@pytest.mark.slow
def test_a_reward_that_works_is_left_as_it_is(cli, name):
    result = steered(name)
    assert (result.verdict, len(result.steered.path), result.steered.restarts) == ("met", 1, 0)
    assert rewardkg.tune(case(name), run=result.run).changed == {}


def test_two_targets_are_met_and_the_penalty_is_written_as_a_schedule(cli):
    rewardkg.save(case("grid-lavish"), "grid.yaml")
    result = steered("grid-lavish", "grid.yaml")
    assert result.verdict == "met"
    tuned = rewardkg.tune("grid.yaml", write=True, run=result.run)
    first, last = rewardkg.load("grid.yaml").base["bill"].weight.schedule.values()
    assert (last, abs(first) < abs(last) / 10, list(tuned.schedules)) == (
        result.steered.weights["bill"],
        True,
        ["bill"],
    )


def test_a_limit_on_effort_is_judged_without_the_noise_of_exploration(cli):
    """Standing still takes no effort, though exploring around it takes far more than the limit."""
    metrics = {"exertion": {"expr": "sum(action ** 2)", "over": "mean", "at_most": 0.05}}
    reward = case("lift-effort", objective={"metrics": metrics})
    result = rewardkg.train(reward, 30_000, steer=True)
    curve = json.loads(Path(f"reward-store/curves/{result.run}.json").read_text())
    assert (result.verdict, len(result.steered.path), curve[-1]["episode/metrics/exertion"] > 0.15) == ("met", 1, True)


@pytest.mark.slow
def test_targets_that_pull_against_each_other_are_named(cli):
    metrics = case("grid-lavish").objective.model_dump()["metrics"]
    metrics["shedding"]["at_most"] = 0.5
    result = steered("grid-lavish", case("grid-lavish", objective={"metrics": metrics}))
    assert result.verdict == "missed"
    assert all(words in result.reason for words in ("`failed`", "`shedding`", "pull against each other"))
    assert not rewardkg.tune(case("grid-lavish", objective={"metrics": metrics}), run=result.run).repaired


def test_a_formula_that_no_weights_can_mend_is_named(cli):
    data = case("battery-hoarding").model_dump() | {"base": {"sales": {"expr": "-cash"}, "on": {"expr": "1"}}}
    result = rewardkg.train(rewardkg.RewardSpec.model_validate(data), 40_000, steer=True)
    assert (result.verdict, len(result.steered.path)) == ("missed", 1)
    assert "no term was seen to pay for `earned`" in result.reason


@pytest.mark.slow
def test_fixed_terms_potentials_and_terms_that_are_not_free_stay(cli):
    reward = case(
        "lane-hurried", base={"time": {"expr": 1, "weight": -3, "fixed": True}}, shaping={"on": {"potential": "driven"}}
    )
    result = steered("lane-hurried", reward, free=["forward"])
    assert (result.verdict, list(result.steered.weights), result.steered.weights["forward"] > 3) == (
        "met",
        ["forward"],
        True,
    )
    with pytest.raises(rewardkg.RewardKGError, match="`time` cannot be tuned: it is `fixed`"):
        steered("lane-hurried", reward, free=["time"])


@pytest.mark.slow
def test_a_constraint_is_not_the_price_of_a_target(cli):
    """Without its penalty the battery earns most by running flat and full."""
    band = {"expr": "max(abs(charge - 0.5) - 0.3, 0)", "weight": -10}
    reward = case("battery-wear", base={"band": band}, constraints={"charged": {"require": "charge > 0.02"}})
    weights = steered("battery-wear", reward).steered.weights
    assert abs(weights["wear"] / weights["sales"]) < 0.1 and weights["band"] / weights["sales"] <= -9.5


GUARDED = spec(
    "x",
    {"x": {}, "y": {}, "z": {}},
    shaping={
        "cost": {"expr": "y ** 2", "weight": -2},
        "alive": {"expr": "1", "weight": 0.5},
        "hit": {"expr": "z > 1", "weight": -3},
    },
)
TERMS = ["r", "cost", "alive", "hit"]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(TERMS), st.dictionaries(st.sampled_from(TERMS), st.floats(1, 30))), max_size=12),
    st.lists(st.sampled_from(TERMS[:3]), unique=True),
    st.lists(st.floats(0, 1e3), min_size=4, max_size=4),
)
def test_no_moves_flip_a_sign_run_away_or_weaken_a_safety_penalty(moves, free, sizes):
    balance, strengths = Balance(resolve(GUARDED), free), dict.fromkeys(TERMS, 1.0)
    for task, by in moves:
        strengths = balance.weakened(strengths, by, [task])
    weights = balance.own | balance.weights(strengths, dict(zip(TERMS, sizes, strict=True)))
    factors = np.array([weights[name] / balance.own[name] for name in TERMS])
    assert (factors > 0.9e-3).all() and (factors < 1.1e3).all() and factors[3] > 0.9 * factors.max()
    assert all(weights[name] == balance.own[name] for name in TERMS if free and name not in free)


@pytest.mark.slow
def test_a_resumed_run_goes_on_with_its_weights(cli):
    reward, store = case("lane-hurried"), open_store(None)

    def interrupt(figures):
        if figures["weights/time"] != -3:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted):
        train_and_record(
            watched(start_of(reward, store, 100_000, 0, None, (), {}, False), True, (), False), store, interrupt
        )
    result = rewardkg.train(reward, resume=True)
    run = load_run(store, result.run)
    curve = json.loads(Path(f"reward-store/curves/{result.run}.json").read_text())
    after = next(row for row in curve if row["steps"] > run.resumed_at[0])
    assert (result.verdict, after["terms/time"]) == ("met", pytest.approx(result.steered.path[1].weights["time"]))


@pytest.mark.parametrize(
    ("reward", "options", "words"),
    [
        (GUARDED, {"steer": True}, "needs a target"),
        (case("lane-plain"), {"free": ["forward"]}, "goes with `steer`"),
        (case("cartpole-alive"), {"steer": True}, "needs two terms"),
        (case("lane-plain"), {"steer": True, "free": ["forwrad"]}, "did you mean `forward`"),
    ],
)
def test_what_cannot_be_steered_is_refused_at_once(reward, options, words):
    with pytest.raises(rewardkg.RewardKGError, match=words):
        rewardkg.TrainingMonitor(reward, 1000, **options)
