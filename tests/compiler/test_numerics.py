"""Masks, special values, integers and gradients: where array libraries differ, every back end gives one answer."""

import itertools

import numpy as np
import pytest
import torch
from support import BACKENDS, converted, only_finding, spec, totals

import rewardkg

pytestmark = pytest.mark.usefixtures("jax_float64")
every_backend = pytest.mark.parametrize("backend", BACKENDS)
FEET = [True, False, False, True]


def terms(expressions, signals, backend, dtype=np.float64):
    declared = {name: {"shape": np.shape(values)[1:]} for name, values in signals.items()}
    base = {f"t{number}": {"expr": text} for number, text in enumerate(expressions)}
    reward = rewardkg.compile(spec(signals=declared, base=base), backend, guard=False)
    out = reward.score({}, converted(signals, backend, dtype))
    return dict(zip(expressions, (np.asarray(out.terms[name]) for name in base), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(v[feet])", 1001),
        ("sum(v[[True, False, False, True]])", 1001),
        ("sum(v[not feet])", 110),
        ("sum(v[ids > 1])", 1100),
        ("sum([v, 2 * v][:, feet])", 3003),
        ("sum([v, 2 * v][[feet, not feet]])", 1221),
        ("sum(v * feet)", 1001),
        ("sum(v[[1, 0, 0, 1]])", 22),
    ],
)
def test_a_list_of_booleans_is_a_mask(text, expected):
    masked = spec(text, {"v": {"shape": [4]}}, parameters={"feet": FEET, "ids": [0, 1, 2, 3]})
    assert totals(masked, {}, [{"v": [1, 10, 100, 1000]}]) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sum(v[:3][feet])", "the mask has shape [4]"),
        ("sum(v[v > 0] * feet)", "a mask must be a constant"),
        ("sum(v[feet * feet])", "could be a mask or the positions 0 and 1"),
    ],
)
def test_a_doubtful_mask_is_refused(text, message):
    assert message in only_finding(spec(text, {"v": {"shape": [4]}}, parameters={"feet": FEET})).message


def test_a_mask_and_the_same_digits_as_positions_are_different_rewards():
    mask, positions = (spec("sum(v[k])", {"v": {"shape": [4]}}, parameters={"k": k}) for k in (FEET, [1, 0, 0, 1]))
    assert rewardkg.diff(mask, positions).change == "objective"


@every_backend
def test_a_look_up_is_not_spoilt_by_the_entries_that_it_skips(backend):
    signals = {"v": [[1, -1], [5, np.nan], [5, np.nan], [-np.inf, np.inf]], "k": [0, 0, 1, 0]}
    found = terms(["log(v)[k]", "v[k]"], signals, backend)
    np.testing.assert_allclose(found["log(v)[k]"], [0, np.log(5), np.nan, np.nan])
    np.testing.assert_equal(found["v[k]"], [1, 5, np.nan, -np.inf])


SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 800.0, -800.0]
ON_SPECIAL_VALUES = [
    *(f"{name}(x)" for name in ("sign", "abs", "sqrt", "exp", "log", "tanh", "sin", "asin", "isfinite")),
    *(f"x {symbol} y" for symbol in ("+", "*", "/", "%", "**", "<", ">=", "==", "!=", "and", "or")),
    *("min(x, y)", "max(x, y)", "max([x, y, 0])", "min([1, x, y])", "clip(x, -1, 1)", "where(x, y, 2)", "not x"),
    *("(x > 0) * y", "norm([x, y])", "any([x, y])", "atan2(x, y)", "x ** 2", "x ** 1.5"),
]


@pytest.mark.parametrize("backend", ["torch", "numba", "jax"])
def test_special_values_give_what_numpy_gives(backend):
    x, y = zip(*itertools.product(SPECIAL, repeat=2), strict=True)
    got, expected = (terms(ON_SPECIAL_VALUES, {"x": x, "y": y}, one) for one in (backend, "numpy"))
    differing = [text for text in got if not np.allclose(got[text], expected[text], 1e-12, 1e-300, equal_nan=True)]
    assert differing == []


@pytest.mark.parametrize(("dtype", "widest"), [(np.float32, 88), (np.float64, 709)])
def test_the_fused_loops_own_exp_and_tanh_are_right_to_a_few_last_places(dtype, widest):
    small = np.geomspace(1e-30, 30, 5000)
    x = np.concatenate([np.linspace(1 - widest, widest, 10001), small, -small]).astype(dtype)
    found = terms(["exp(x)", "tanh(x)"], {"x": x}, "numba", dtype)
    for text, function in (("exp(x)", np.exp), ("tanh(x)", np.tanh)):
        np.testing.assert_allclose(found[text], function(x.astype(np.longdouble)), 4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("count", [1, 8, 13])
def test_the_fused_loop_reads_views_with_any_strides(count):
    block = np.random.default_rng(0).normal(size=(2 * count, 9, 4))
    signals = {"v": block[::2, 1:6, 0], "m": block[::-2, ::3, :2], "x": np.broadcast_to(2.0, count)}
    declared = {name: {"shape": values.shape[1:]} for name, values in signals.items()}
    strided = spec("dot(v, [1, 2, 3, 4, 5]) + sum(m * [1, 7]) * x + sum(prev(v) ** 2)", declared)
    fused, plain = (rewardkg.compile(strided, one).score(signals, signals).total for one in ("numba", "numpy"))
    np.testing.assert_allclose(fused, plain)


@every_backend
def test_integers_at_reset_do_not_round_a_float64_run(backend):
    declared = {"x": {}, "y": {"initial": 0.1}}
    reward = rewardkg.compile(
        spec("prev(x) + prev(y) + m", declared, memory={"m": {"initial": 0.1, "update": "m"}}), backend
    )
    reward.reset(converted({"x": [0]}, backend, np.int64))
    assert reward.step(converted({"x": [0], "y": [0]}, backend)).total.tolist() == [0.1 + 0.1]


@every_backend
def test_large_integers_are_told_apart(backend):
    reward = rewardkg.compile(spec("x - prev(x)"), backend)
    reward.reset(converted({"x": [2**24]}, backend, np.int64))
    assert reward.step(converted({"x": [2**24 + 1]}, backend, np.int64)).total.tolist() == [1]


@pytest.mark.parametrize("count", [256, 257])
@pytest.mark.parametrize("text", ["norm(x)", "sqrt(sum(x ** 2))", "norm(x) + sum(x ** 2)"])
def test_the_norm_has_a_gradient_of_zero_at_zero_in_a_batch_of_any_size(text, count):
    x = torch.zeros(count, 3, requires_grad=True)
    rewardkg.compile(spec(text, {"x": {"shape": [3]}}), "torch").score({}, {"x": x}).total.sum().backward()
    assert (x.grad == 0).all()


def test_step_cuts_the_gradient_at_the_past_and_apply_keeps_it():
    reward = rewardkg.compile(spec("x ** 2 - prev(x ** 2)"), "torch")
    start, first, second = (torch.tensor([value], requires_grad=True) for value in (1.0, 2.0, 3.0))
    reward.reset({"x": start})
    for x in (first, second):
        reward.step({"x": x}).total.sum().backward()
    assert (start.grad, first.grad.item(), second.grad.item()) == (None, 4, 6)

    _, out = reward.apply(reward.initial_state({"x": start}), {"x": first})
    assert torch.autograd.grad(out.total.sum(), start)[0].item() == -2
