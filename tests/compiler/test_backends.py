import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st
from reference import ReferenceReward
from strategies import SHAPES, rewards
from support import BACKENDS, converted, spec

import rewardkg

SIGNALS = {name: {"shape": shape} for name, shape in SHAPES.items()}
pytestmark = pytest.mark.usefixtures("jax_float64")


def agrees_with_the_reference(reward_spec, seed, backend):
    """Numba takes eight environments at once, or one where there are fewer; 11 leaves a part of a block over."""
    random, count = np.random.default_rng(seed), 5 if seed % 2 else 11

    def draw():
        return {name: random.uniform(-2, 2, (count, *shape)) for name, shape in SHAPES.items()}

    def row(signals, i):
        return {name: values[i] for name, values in signals.items()}

    reward = rewardkg.compile(reward_spec, backend, guard=False)
    references = [ReferenceReward(reward_spec) for _ in range(count)]
    mask = np.ones(count, bool)
    for _ in range(7):
        start = draw()
        reward.reset(converted(start, backend), mask)
        for i in np.flatnonzero(mask):
            references[i].reset(row(start, i))
        signals, flags = draw(), random.random(count) < 0.1
        out = reward.step(converted(signals, backend), flags)
        out = jax.device_get(out) if backend == "jax" else out
        for i, reference in enumerate(references):
            total, terms, terminated = reference.step(row(signals, i), flags[i])
            assert bool(out.terminated[i]) == terminated
            assert {name: float(values[i]) for name, values in out.terms.items()} == pytest.approx(
                terms, 1e-7, 1e-9, nan_ok=True
            )
            if np.isfinite(list(terms.values())).all():
                scale = 1e-7 * max(1, *map(abs, terms.values()))
                assert float(out.total[i]) == pytest.approx(total, abs=scale)
                assert float(out.base[i] + out.shaping[i] + out.clip_adjustment[i]) == pytest.approx(total, abs=scale)
        mask = np.asarray(out.terminated | out.truncated) | (random.random(count) < 0.2)


@pytest.mark.parametrize(("backend", "examples"), [("numpy", 60), ("torch", 40), ("numba", 10), ("jax", 12)])
@pytest.mark.slow
def test_random_rewards_agree_with_the_reference(backend, examples):
    test = given(rewards(), st.integers(0, 1000), st.just(backend))(agrees_with_the_reference)
    settings(max_examples=examples)(test)()


EVERY_OPERATOR = [
    "x + y - x * y / (abs(y) + 1) + x % 0.7 + y % -0.7 + abs(x) ** y + -x",
    "(x < y) + 2 * (x <= 0) + 4 * (x > y) + 8 * (y >= 1) + 16 * (x == x) + 32 * (x != y) + 64 * (-1 < x < 1)",
    "(x > 0 and y) + 2 * (x > 0 or y > 0) + 4 * (not x > 0) + (x if y > 0 else 3) + isfinite(1 / (x - x))",
    "sign(x) + sqrt(abs(x)) + exp(x) + log(abs(x)) + tanh(x) + sin(x) + cos(y) + asin(x / 2) + acos(y / 2)",
    "atan2(x, y) + wrap_angle(5 * x) + clip(x, -1, y + 2) + min(x, y) + max(x, 0) + sum(where(v > 0, m, x))",
    "sum(m) + mean(m) + prod(m) + var(m) + norm(m) + any(m > 1.5) + all(m > -1.5) + min(m) + max(m)",
    "sum(var(m, axis=0) * v) + max(prod(m, axis=-1)) + sum(dot(m, v)) + sum(dot([[x, 1], [2, y]], m))",
    "m[1, 2] + dot(v[::-1], m[0]) + dot(v[[2, 0]], m[:, 1]) + sum(m[None, :, 1:] * v[:2]) + [x, 1, y][2]",
    "quat_angle([x, y, 1, v[0]], [v[1], 2, x, y]) + sum(quat_rotate_inverse([x, y, 1, 2] / norm([x, y, 1, 2]), m) * v)",
    "prev(x) + 2 * prev(prev(x)) + sum(prev(action) * prev(v + prev(action)))",
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_every_operator_agrees_with_the_reference(backend):
    base = {f"t{i}": {"expr": text} for i, text in enumerate(EVERY_OPERATOR)}
    agrees_with_the_reference(spec(signals=SIGNALS, base=base), 0, backend)


def locomotion_signals(count, seed=0):
    random, declared = np.random.default_rng(seed), rewardkg.load("legged-gym").environment.signals
    return {name: random.normal(size=(count, *signal.shape)) for name, signal in declared.items()}


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_float_type_follows_the_inputs(backend):
    reward = rewardkg.compile(spec("x - prev(x) + (x > 0)"), backend)
    reward.reset({"x": [0, 1]})
    for dtype in (np.float32, np.float64):
        signals = converted({"x": np.array([0.5, 1.5])}, backend, dtype)
        out = reward.step(signals)
        assert {array.dtype for array in (out.total, out.shaping, out.terms["r"])} == {signals["x"].dtype}
    assert out.total.tolist() == [1, 1]


@pytest.mark.parametrize("backend", ["numpy", "torch", "numba"])  # JAX's arrays cannot be overwritten
def test_outputs_share_no_memory_with_inputs_state_or_each_other(backend):
    reward = rewardkg.compile(spec("m", memory={"m": {"update": "x"}}), backend)
    signals, flags = converted({"x": np.array([1.0])}, backend), np.array([True])
    reward.reset(signals)
    first = reward.step(signals, flags)
    signals["x"][0], flags[0] = 2, False
    first.total[0] = 99
    assert (first.base.item(), first.terms["r"].item(), first.terminated.item()) == (0, 0, True)
    assert reward.step(signals).total.item() == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_pickled_reward_goes_on_where_it_was(backend):
    reward = rewardkg.compile(spec("m + prev(x)", memory={"m": {"update": "m + x"}}), backend)
    reward.reset(converted({"x": np.zeros(2)}, backend))
    reward.step(converted({"x": np.array([1, 2])}, backend))
    assert pickle.loads(pickle.dumps(reward)).step(converted({"x": np.zeros(2)}, backend)).total.tolist() == [2, 4]


@pytest.mark.parametrize("backend", BACKENDS)
def test_names_and_text_never_become_code(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("REWARDKG_CACHE", str(tmp_path))
    hostile = "'\"); raise SystemExit('boom') #\\"
    names = dict.fromkeys(["n", "e", "x0", "number", "kernel", "exp", "__import__"], {})  # noqa: RUF024
    reward = rewardkg.compile(
        spec(signals=names, base={hostile: {"expr": f"exp({' + '.join(names)})", "description": hostile}}), backend
    )
    reward.reset({})
    assert reward.step(converted(dict.fromkeys(names, np.zeros(1)), backend)).terms[hostile].tolist() == [1]
    assert all(
        "boom" not in path.read_text() and "__import__" not in path.read_text() for path in tmp_path.glob("*.py")
    )


@pytest.mark.slow
def test_torch_stays_on_the_device_and_reads_nothing_back():
    """A tensor on the meta device has no data, so any read-back or any mix with the CPU raises."""
    signals = {
        name: values.to("meta") for name, values in converted(locomotion_signals(8), "torch", np.float32).items()
    }
    flags = torch.zeros(8, dtype=torch.bool, device="meta")
    reward = rewardkg.compile("legged-gym", "torch", guard=False)
    reward.reset(signals)
    reward.reset(signals, mask=reward.step(signals, flags, flags).terminated)
    out = reward.step(signals)
    assert {(value.device.type, value.dtype) for value in (out.total, *out.terms.values())} == {("meta", torch.float32)}
    guarded = rewardkg.compile("legged-gym", "torch")
    guarded.reset(signals)
    with pytest.raises(RuntimeError, match="meta"):
        guarded.step(signals)


@pytest.mark.parametrize("name", ["legged-gym", "quadruped-curriculum"])
@pytest.mark.slow
def test_torch_compile_takes_a_step_whole(name):
    random, declared = np.random.default_rng(0), rewardkg.load(name).environment.signals
    batches = [
        converted({n: random.normal(size=(8, *s.shape)) for n, s in declared.items()}, "torch", np.float32)
        for _ in range(5)
    ]
    eager, traced = (rewardkg.compile(name, "torch", guard=False) for _ in range(2))
    step = torch.compile(traced.step, fullgraph=True, backend="aot_eager")
    for reward in (eager, traced):
        reward.reset(batches[0])
    for signals, progress in zip(batches[1:], [0.1, 0.3, 0.6, 0.9], strict=True):
        torch.testing.assert_close(step(signals, progress=progress).terms, eager.step(signals, progress=progress).terms)
        for reward in (eager, traced):
            reward.reset(signals, torch.arange(8) < 2)


@pytest.mark.slow
def test_a_second_process_loads_the_numba_kernel_from_disk(tmp_path):
    program = (
        "import sys, rewardkg; r = rewardkg.compile('navigation', 'numba'); r.reset({'x': [0.]});"
        "assert r.step({'x': [2.5], 'action': [2.5]}).total[0] == 1.25; r.reset({'x': [0.]}, [True]);"
        "ms = [m for n, m in sys.modules.items() if n.startswith('rewardkg_kernel')]; "
        "print([len(m.loop.stats.cache_hits) for m in ms])"
    )
    env = os.environ | {"REWARDKG_CACHE": str(tmp_path)}
    assert [subprocess.check_output([sys.executable, "-c", program], env=env, text=True) for _ in range(2)] == [
        "[0, 0, 0]\n",
        "[1, 1, 1]\n",
    ]
