"""The functions on arrays and rotations, on every back end, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special
from scipy.spatial.transform import Rotation
from support import BACKENDS, converted, only_finding, rules, spec, totals

import rewardkg
from rewardkg.semantics.ranges import Ranges
from rewardkg.spec.resolved import resolve

SHAPES = {"x": (), "v": (3,), "m": (2, 3), "t": (2, 3, 2), "p": (4,), "q": (2, 4)}
SIGNALS = {name: {"shape": shape, "range": [-1, 1]} for name, shape in SHAPES.items()}


def turn(q):
    return Rotation.from_quat(q, scalar_first=True)


def heading(q):
    yaw = turn(q).as_euler("ZYX")[:, :1]
    return Rotation.from_euler("z", yaw).as_quat(scalar_first=True)


CASES = {
    "quat_mul(p, q)": lambda p, q, **_: (turn(p) * turn(q)).as_quat(scalar_first=True),
    "quat_conjugate(q)": lambda q, **_: q * [1, -1, -1, -1],
    "quat_rotate(q, v)": lambda q, v, **_: turn(q).apply(v),
    "quat_rotate(p, m)": lambda p, m, **_: turn(p).apply(m),
    "yaw_quat(q)": lambda q, **_: heading(q),
    "cross(m, v)": lambda m, v, **_: np.cross(m, v),
    "std(t, axis=[0, 2], ddof=1)": lambda t, **_: t.std((0, 2), ddof=1),
    "var(m, ddof=1)": lambda m, **_: m.var(ddof=1),
    "norm(m, axis=1, ord=1)": lambda m, **_: np.linalg.norm(m, 1, axis=1),
    "norm(v, ord=3)": lambda v, **_: np.linalg.norm(v, 3),
    "norm(v, ord='inf')": lambda v, **_: np.linalg.norm(v, np.inf),
    "floor(3 * m)": lambda m, **_: np.floor(3 * m),
    "erf(m)": lambda m, **_: special.erf(m),
    "argmax(t)": lambda t, **_: t.argmax(),
    "argmin(t, axis=1)": lambda t, **_: t.argmin(1),
    "argmax(v > 0)": lambda v, **_: (v > 0).argmax(),
    "v[argmin(m[0])]": lambda v, m, **_: v[m[0].argmin()],
    "concat([v, x, p])": lambda v, x, p, **_: np.hstack([v, x, p]),
    "concat([m, q], axis=-1)": lambda m, q, **_: np.concatenate([m, q], -1),
    "stack([v, m[1]], axis=1)": lambda v, m, **_: np.stack([v, m[1]], 1),
    "reshape(t, [3, -1])": lambda t, **_: t.reshape(3, -1),
    "transpose(t, [1, 2, 0])": lambda t, **_: t.transpose(1, 2, 0),
    "m @ t": lambda m, t, **_: m @ t,
    "v @ t": lambda v, t, **_: v @ t,
    "m @ v": lambda m, v, **_: m @ v,
    "tolerance(v, [0.2, None])": lambda v, **_: v >= 0.2,
    "tolerance(v, [None, x], margin=2)": lambda v, x, **_: 0.1 ** ((np.maximum(v - x, 0) / 2) ** 2),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_values_and_bounds(backend):
    random = np.random.default_rng(0)
    signals = {name: random.uniform(-1, 1, (11, *shape)) for name, shape in SHAPES.items()}
    for name in "pq":
        signals[name] /= np.linalg.norm(signals[name], axis=-1, keepdims=True)
    rows = [{name: values[i] for name, values in signals.items()} for i in range(11)]
    expected, terms = {}, {}
    for text, reference in CASES.items():
        values = np.array([reference(**row) for row in rows], float)
        mix = random.uniform(1, 2, values.shape[1:]).round(3)  # so that every element and its place counts
        expected[text] = (values * mix).reshape(11, -1).sum(1)
        terms[text] = {"expr": f"sum(({text}) * {mix.tolist()})"}
    reward = spec(signals=SIGNALS, base=terms)
    assert rewardkg.from_graph(rewardkg.to_graph(reward)) == reward
    out = rewardkg.compile(reward, backend).score({}, converted(signals, backend))
    resolved = resolve(reward)
    for payment in resolved.payments:
        paid = np.asarray(out.terms[payment.name])
        assert paid == pytest.approx(expected[payment.name], abs=1e-5), payment.name
        low, high = Ranges(resolved).bounds.span(payment.paid)
        assert -np.inf < low <= paid.min() + 1e-5 and paid.max() - 1e-5 <= high < np.inf, payment.name


def test_the_position_of_nan_is_nan():
    assert np.isnan(totals(spec("argmax(v)", SIGNALS), {}, [{"v": [1, np.nan, 0]}], guard=False))


@pytest.mark.parametrize(
    "text",
    [
        "std(a) + t",
        "norm(a, ord=1) + t",
        "sum(cross(a, a) + a)",
        "a @ a + t",
        "floor(a[0]) + t",
        "sum(concat([a, a])) + t",
        "sum(reshape(stack([a, a], axis=1), [-1])) + t",
        "elapsed + a[0]",
    ],
)
def test_units_pass_through(text):
    signals = {"a": {"shape": 3, "unit": "m"}, "t": {"unit": "s"}}
    assert "unit-mismatch" in rules(spec(text, signals, environment={"dt": 0.1}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("var(v, ddof=3)", "below 3"),
        ("norm(v, ord=0)", "above 0"),
        ("sum(concat([v, m]))", "cannot join shapes [3] and [2, 3]"),
        ("sum(concat(v))", "a list of values"),
        ("sum(reshape(v, [2, -1]))", "cannot become"),
        ("sum(v @ m)", "cannot combine"),
        ("tolerance(x, [None, None])", "not both"),
        ("argmax(m, axis=[0, 1])", "one axis"),
    ],
)
def test_misuse_is_named(text, cause):
    assert cause in only_finding(spec(text, SIGNALS)).message


@pytest.mark.parametrize("backend", BACKENDS)
def test_elapsed_counts_from_each_reset(backend):
    terms = {"now": {"expr": "elapsed + 0 * x"}, "before": {"expr": "prev(prev(elapsed))"}}
    reward = spec(base=terms, environment={"dt": 0.5}, endings={"late": {"when": "elapsed > 1.2"}})
    assert rewardkg.from_graph(rewardkg.to_graph(reward)) == reward
    compiled, signals = rewardkg.compile(reward, backend), converted({"x": [0, 0]}, backend)
    compiled.reset(signals)
    compiled.step(signals)
    compiled.reset(signals, ids=[1])
    out = [compiled.step(signals) for _ in range(2)][-1]
    assert [out.terms["now"].tolist(), out.terms["before"].tolist()] == [[1.5, 1], [0.5, 0]]
    assert out.terminated.tolist() == [True, False]


def test_elapsed_is_bounded_by_the_time_limit_and_is_no_reserved_name():
    limited = {"dt": 0.5, "max_steps": 4, "time_limit": "truncate"}
    assert rules(spec({"expr": "elapsed", "range": [0.5, 2]}, environment=limited)) == []
    assert rules(spec({"expr": "elapsed", "range": [0.5, 1.9]}, environment=limited)) != []
    own = spec("elapsed", {"elapsed": {}})
    assert (totals(own, {}, [{"elapsed": 7}]), rewardkg.from_graph(rewardkg.to_graph(own))) == ([7], own)
    assert "no `dt`" in only_finding(spec("elapsed")).message
