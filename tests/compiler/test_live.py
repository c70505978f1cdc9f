"""Overrides, and weights and parameters that change after compiling."""

import pickle

import numpy as np
import pytest
import torch
from support import BACKENDS, converted, spec, totals

import rewardkg
from rewardkg import InvalidReward, RewardError, RewardKGError
from rewardkg.compiler.backend import load_backend

pytestmark = pytest.mark.usefixtures("jax_float64")
every_backend = pytest.mark.parametrize("backend", BACKENDS)
TUNED = spec(
    signals={"x": {}, "v": {"shape": [2]}},
    environment={"dt": 0.5},
    parameters={"height": 1, "rest": [0, 0]},
    memory={"above": {"update": "above + (x > height)"}},
    base={"tall": {"expr": "x - height + above + prev(x * height)"}},
    shaping={
        "ctrl": {"expr": "sum(abs(v - rest))", "weight": -1, "per": "second", "sign": "penalty"},
        "off": {"expr": "x", "weight": 0},
        "closer": {"potential": "x * height"},
    },
    clip=(-20, 20),
)
NEW = {"ctrl": -3.0, "off": 2, "closer": 0.5, "height": 0.25, "rest": [1, -1]}


def batches(backend):
    random = np.random.default_rng(0)
    return [converted({"x": random.normal(size=9), "v": random.normal(size=(9, 2))}, backend) for _ in range(4)]


def paid(reward, backend):
    start, *steps = batches(backend)
    reward.reset(start)
    return np.array([reward.step(signals).total.tolist() for signals in steps])


def test_overrides_replace_weights_and_parameters():
    step = {"x": 2, "v": [3, 3]}
    overrides = {"ctrl": -2, "closer": 0, "height": 0.5, "rest": np.array([1, 2])}
    assert totals(TUNED, {"x": 4}, [step], overrides=overrides) == [1.5 + 2 - 2 * 0.5 * 3]


def test_an_override_is_checked():
    with pytest.raises(InvalidReward, match="wrong-sign"):
        rewardkg.compile(TUNED, overrides={"ctrl": 1})
    with pytest.raises(RewardKGError, match="no parameter or term `ctl`; did you mean `ctrl`"):
        rewardkg.compile(TUNED, overrides={"ctl": 1})


@every_backend
def test_set_pays_as_compiling_with_those_values_would_and_compiles_nothing(backend, monkeypatch):
    expected = [paid(rewardkg.compile(TUNED, overrides=values), "numpy") for values in (None, NEW)]
    reward = rewardkg.compile(TUNED, backend, live=NEW)
    assert paid(reward, backend) == pytest.approx(expected[0])
    monkeypatch.setattr(type(load_backend(backend)), "kernel", None)
    reward.set(NEW)
    assert paid(reward, backend) == pytest.approx(expected[1])


@every_backend
def test_values_hold_for_one_call(backend):
    reward = rewardkg.compile(TUNED, backend, live=["ctrl", "rest"])
    signals = converted({"x": [0], "v": [[3, 3]]}, backend)
    state = reward.initial_state(signals)
    for values in ({"ctrl": -4, "rest": [1, 2]}, converted({"ctrl": -4, "rest": [1, 2]}, backend)):
        assert reward.apply(state, signals, values=values)[1].terms["ctrl"].tolist() == [-6]
    assert reward.apply(state, signals)[1].terms["ctrl"].tolist() == [-3]


@every_backend
def test_a_parameter_that_changes_midway_is_read_anew_under_prev(backend):
    """Otherwise a potential would pay for the change itself."""
    reward = rewardkg.compile(spec("x * k - prev(x * k)", parameters={"k": 1}), backend, live=["k"])
    reward.reset(converted({"x": [1]}, backend))
    reward.step(converted({"x": [2]}, backend))
    reward.set({"k": 10})
    assert reward.step(converted({"x": [3]}, backend)).total.tolist() == [10]


def test_set_values_survive_pickling():
    reward = rewardkg.compile(TUNED, live=NEW)
    reward.set(NEW)
    assert paid(pickle.loads(pickle.dumps(reward)), "numpy") == pytest.approx(paid(reward, "numpy"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"tall": 2}, r"`tall` is not live; compile the reward with live=\['tall'\]"),
        ({"height": float("nan")}, "finite numbers"),
        ({"height": "2"}, "finite numbers"),
        ({"height": [1, 2]}, "one number for the whole batch"),
        ({"rest": [1, 2, 3]}, r"has shape \[2\], but was given shape \[3\]"),
        ({"rest": [[1], 2]}, "one array of numbers"),
    ],
)
def test_a_bad_value_changes_nothing(values, message):
    reward = rewardkg.compile(TUNED, live=NEW)
    before = paid(reward, "numpy")
    with pytest.raises((RewardError, RewardKGError), match=message):
        reward.set({"ctrl": -9} | values)
    assert (paid(reward, "numpy") == before).all()


@pytest.mark.parametrize(
    ("reward", "name", "message"),
    [
        (
            spec("sum(v[feet])", {"v": {"shape": [3]}}, parameters={"feet": [0, 2]}),
            "feet",
            "a live parameter is read in",
        ),
        (spec({"expr": "x", "weight": {"schedule": {0: 1, 1: 2}}}), "r", "follows a schedule"),
        (spec("x * r", parameters={"r": 2}), "r", "write r.value or r.weight"),
    ],
)
def test_what_cannot_be_live_is_named(reward, name, message):
    with pytest.raises(RewardKGError, match=message):
        rewardkg.compile(reward, live=[name])


def test_a_gradient_reaches_a_live_value_under_torch():
    reward = rewardkg.compile(TUNED, "torch", live=["ctrl"])
    signals = converted({"x": [0], "v": [[3, 3]]}, "torch")
    weight = torch.tensor(-1.0, requires_grad=True)
    reward.apply(reward.initial_state(signals), signals, values={"ctrl": weight})[1].total.sum().backward()
    assert weight.grad == 3
