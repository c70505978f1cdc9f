"""The JAX back end under JAX's own transformations, in its default float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import spec

import rewardkg
from rewardkg import RewardError

MOVING = spec("x - prev(x) + m", memory={"m": {"update": "m + 1"}}, clip=(None, 100))


@pytest.mark.slow
def test_go1_in_a_jitted_scan_with_restarts_agrees_with_numpy():
    random, steps, count = np.random.default_rng(0), 40, 16
    declared = rewardkg.load("go1").environment.signals

    def draw():
        drawn = {name: random.normal(0, 0.2, (steps, count, *signal.shape)) for name, signal in declared.items()}
        drawn["contact"] = drawn["contact"] > 0
        drawn["up"][..., 2] += 0.25
        return {name: np.float32(values) for name, values in drawn.items()}

    rollout, resets, timeouts = draw(), draw(), random.random((steps, count)) < 0.05
    first = {name: values[0] for name, values in draw().items()}

    def stepper(reward):
        def step(state, inputs):
            signals, at_reset, timeout = inputs
            state, out = reward.apply(state, signals, truncated=timeout)
            return reward.restart(state, at_reset, out.terminated | out.truncated), out

        return step

    traced = rewardkg.compile("go1", "jax", metrics=True)

    @jax.jit
    def run(first, inputs):
        return jax.lax.scan(stepper(traced), traced.initial_state(first), inputs)[1]

    outputs = run(first, (rollout, resets, timeouts))
    assert outputs.total.dtype == jnp.float32
    assert outputs.terminated.sum() > 20 and outputs.truncated.sum() > 10

    plain = rewardkg.compile("go1", metrics=True)
    state = plain.initial_state(first)
    for step in range(steps):
        inputs, got = jax.tree.map(lambda values, step=step: values[step], ((rollout, resets, timeouts), outputs))
        state, expected = stepper(plain)(state, inputs)
        jax.tree.map(lambda one, other: np.testing.assert_allclose(one, other, 1e-4, 1e-6), got, expected)


def test_one_environment_can_be_mapped_over():
    """MJX, Brax and Playground write the step of one environment, and `vmap` it."""
    reward = rewardkg.compile(MOVING, "jax")

    def two_steps(start, first, second):
        state = reward.initial_state({"x": start[None]})
        state, _ = reward.apply(state, {"x": first[None]})
        return reward.apply(state, {"x": second[None]}, terminated=second > 6)[1]

    out = jax.jit(jax.vmap(two_steps))(jnp.zeros(2), jnp.array([1.0, 2]), jnp.array([5.0, 9]))
    assert (out.total.tolist(), out.terminated.tolist()) == ([[5], [8]], [[False], [True]])
    reward.reset({"x": [0.0]})  # nothing of the trace was kept
    assert reward.step({"x": [2.0]}).total.tolist() == [2]


def test_traced_values_and_progress_trace_once():
    scheduled = {"expr": "x", "weight": {"schedule": {0: 0, 1: 100}, "interpolate": "linear"}}
    reward = rewardkg.compile(spec("x * k", parameters={"k": 1}, shaping={"s": scheduled}), "jax", live=["r", "k"])
    signals, traces = {"x": jnp.ones(1)}, []

    @jax.jit
    def pay(values, progress):
        traces.append(progress)
        return reward.apply(reward.initial_state(signals), signals, progress=progress, values=values)[1].total

    assert [pay({"r": 2.0, "k": 3.0}, 0.0).item(), pay({"r": 4.0, "k": 5.0}, 0.5).item()] == [6, 70]
    assert len(traces) == 1
    assert jax.grad(lambda weight: pay({"r": weight, "k": 3.0}, 0.0).sum())(1.0) == 3


def test_set_compiles_nothing(caplog):
    reward, signals = rewardkg.compile(MOVING, "jax", live=["r"]), {"x": jnp.ones(3)}
    with jax.log_compiles():
        reward.reset(signals)
        reward.step(signals)
        assert "Compiling" in caplog.text
        caplog.clear()
        reward.set({"r": 7})
        assert reward.step(signals).total.tolist() == [7] * 3
    assert "Compiling" not in caplog.text


def test_set_refuses_when_a_traced_function_would_keep_the_old_value():
    reward, signals = rewardkg.compile(MOVING, "jax", live=["r"]), {"x": jnp.ones(1)}
    jax.jit(reward.apply)(reward.initial_state(signals), signals)
    with pytest.raises(rewardkg.RewardKGError, match="would keep the old value of `r`"):
        reward.set({"r": 2})


def test_the_methods_that_keep_state_refuse_a_trace():
    reward = rewardkg.compile(MOVING, "jax")
    reward.reset({"x": jnp.ones(1)})
    with pytest.raises(RewardError, match="use `initial_state`, `apply` and `restart`"):
        jax.jit(reward.step)({"x": jnp.ones(1)})


def test_under_jit_the_guard_gives_nan_where_a_clip_would_hide_the_fault():
    reward, signals = rewardkg.compile(spec("1 / x", clip=(-1, 1)), "jax"), {"x": jnp.array([0.0, 2])}
    state = reward.initial_state(signals)
    np.testing.assert_equal(np.asarray(jax.jit(reward.apply)(state, signals)[1].total), [np.nan, 0.5])
    with pytest.raises(RewardError, match="term `r` is inf in environment 0"):
        reward.apply(state, signals)


def test_the_norm_has_a_gradient_of_zero_at_zero():
    reward = rewardkg.compile(spec("norm(x)", {"x": {"shape": [2]}}), "jax")
    slope = jax.grad(lambda x: reward.score({}, {"x": x}).total.sum())(jnp.array([[0.0, 0], [3, 4]]))
    np.testing.assert_allclose(slope, [[0, 0], [0.6, 0.8]], 1e-6)


def test_a_numpy_buffer_may_be_overwritten_as_soon_as_step_returns():
    reward = rewardkg.compile(spec("sum(sin(x) - prev(x))", {"x": {"shape": [64]}}), "jax", guard=False)
    raw = np.zeros(4096 * 64 + 16, np.float32)
    buffer = raw[-raw.ctypes.data % 64 // 4 :][: 4096 * 64].reshape(4096, 64)  # aligned, so JAX could share it
    reward.reset({"x": buffer})
    totals = []
    for step in range(1, 51):
        buffer[:] = step
        totals.append(reward.step({"x": buffer}).total)
        buffer[:] = -1000
    wanted = 64 * (np.sin(np.arange(1, 51)) - np.arange(50))
    np.testing.assert_allclose(np.array(totals), wanted[:, None].repeat(4096, 1), rtol=1e-4)


@pytest.mark.parametrize("value", [np.array([3_000_000_000]), np.array([2**63], np.uint64), [-3_000_000_000]])
def test_a_whole_number_past_32_bits_keeps_its_size(value):
    assert rewardkg.compile(spec("x"), "jax").score({}, {"x": value}).total[0] == pytest.approx(float(value[0]))


@pytest.mark.parametrize("text", ["norm(x, ord=3)", "norm(x, ord=1.5)", "sum(x ** 4) ** 0.25"])
def test_any_norm_has_a_gradient_of_zero_at_zero(text):
    import torch

    reward = spec(text, {"x": {"shape": [3]}})
    scored = rewardkg.compile(reward, "jax").score
    assert jax.grad(lambda x: scored({}, {"x": x}).total.sum())(jnp.zeros((2, 3))).tolist() == [[0, 0, 0]] * 2
    x = torch.zeros(2, 3, requires_grad=True)
    rewardkg.compile(reward, "torch").score({}, {"x": x}).total.sum().backward()
    assert (x.grad == 0).all()
