"""The type that signals arrive in changes no verdict and stops no clock."""

import operator

import gymnasium
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support import spec

import rewardkg

TESTS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


@pytest.mark.parametrize("backend", ["numpy", "torch", "numba", "jax"])
def test_a_float32_on_a_bound_is_on_it_in_float64_too(backend, jax_float64):
    bounds = [0.4, 0.7, np.pi, 0.5]  # as float32: above, below, above, and the same
    cases = [(bound, symbol) for bound in bounds for symbol in TESTS]
    terms = {f"t{i}": {"expr": f"x {symbol} {bound}"} for i, (bound, symbol) in enumerate(cases)}
    terms |= {f"u{i}": {"expr": f"{bound} {symbol} x"} for i, (bound, symbol) in enumerate(cases)}
    reward = rewardkg.compile(spec(signals={"x": {}}, base=terms), backend)
    narrow = np.float32(bounds)
    narrow = np.concatenate([narrow, np.nextafter(narrow, np.float32(9)), np.nextafter(narrow, np.float32(0))])
    signals = {"x": narrow.astype(float)}
    out = reward.apply(reward.initial_state(signals), signals)[1]
    for i, (bound, symbol) in enumerate(cases):
        assert out.terms[f"t{i}"].tolist() == TESTS[symbol](narrow, np.float32(bound)).tolist()
        assert out.terms[f"u{i}"].tolist() == TESTS[symbol](np.float32(bound), narrow).tolist()


def test_no_other_number_moves_onto_a_bound():
    terms = {"a": {"expr": "x <= 0.4"}, "b": {"expr": "x >= 1.00000001"}, "c": {"expr": "x == 123456789"}}
    reward = rewardkg.compile(spec(signals={"x": {}}, base=terms))
    out = reward.score({}, {"x": np.array([0.4 + 1e-12, 1.0, 123456792.0])})
    assert [out.terms[name].tolist() for name in "abc"] == [[0, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_an_action_on_its_bound_breaks_nothing_anywhere(save):
    world = {"gymnasium": "InvertedPendulum-v5", "max_steps": 3, "time_limit": "truncate"}
    reward = spec(
        "count",
        {"action": {"from": "action", "shape": [1]}},
        environment=world,
        memory={"count": {"update": "count + (action[0] + 0 * count > 0.4)"}},
        constraints={"gentle": {"require": "all(abs(action) <= 0.4)"}},
    )
    action = np.float32([0.4])
    env = rewardkg.wrap(gymnasium.make("InvertedPendulum-v5"), reward)
    env.reset(seed=0)
    assert env.step(action)[4]["reward_violations"] == {"gentle": False}
    log = save("episode,action\n" + "".join(f"{e},0\n" + f"{e},{action.item()}\n" * 3 for e in "ab"), "log.csv")
    for player in ({"policy": lambda obs: np.tile(action, (len(obs), 1))}, {"log": log}):
        result = rewardkg.evaluate(reward, record=False, **player)
        assert (result.verdict, result.paid.mean) == ("unmeasured", 0)


@pytest.mark.parametrize(
    ("backend", "x"),
    [
        ("numpy", np.ones(1, np.float16)),
        ("numba", np.ones(1, np.float16)),
        ("torch", torch.ones(1, dtype=torch.float16)),
        ("torch", torch.ones(1, dtype=torch.bfloat16)),
        ("jax", jnp.ones(1, jnp.float16)),
        ("jax", jnp.ones(1, jnp.bfloat16)),
    ],
)
def test_clocks_and_counters_run_on_half_precision_signals(backend, x):
    terms = {"count": {"expr": "held + 0 * x"}, "clock": {"expr": "elapsed"}}
    made = spec(signals={"x": {}}, base=terms, memory={"held": {"update": "held + 1"}}, environment={"dt": 0.002})
    reward = rewardkg.compile(made, backend)
    reward.reset({"x": x})
    for _ in range(4000):
        out = reward.step({"x": x})
    assert (out.terms["count"].item(), out.terms["clock"].item()) == (3999, pytest.approx(8, rel=1e-3))


def test_a_live_value_may_not_break_a_sign():
    terms = {"cost": {"expr": "k * x**2", "weight": -1, "sign": "penalty"}, "free": {"expr": "x"}}
    reward = rewardkg.compile(spec(signals={"x": {}}, base=terms, parameters={"k": 2}), live=["cost", "free", "k"])
    signals = {"x": np.ones(1)}
    for values in ({"cost": 5}, {"k": -1.0}):
        with pytest.raises(rewardkg.RewardError, match="`cost` is declared a penalty, but pays"):
            reward.set(values)
        with pytest.raises(rewardkg.RewardError, match="declared a penalty"):
            reward.apply(reward.initial_state(signals), signals, values=values)
    assert reward.score({}, signals).total.tolist() == [-1]
    reward.set({"cost": 3, "k": -1, "free": -1})
    assert reward.score({}, signals).total.tolist() == [-4]
