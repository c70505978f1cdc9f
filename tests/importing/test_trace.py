"""`trace`, held to the very functions that it traces."""

import math
import warnings

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import rewardkg

SHAPES = {"x": (), "v": (3,), "m": (4, 3), "q": (4,)}
SIGMA = 0.25
GENERATOR = np.random.default_rng(0)
POSE = np.array([0.1, -0.2, 0.3])


def batch(library=np, size=5, seed=0):
    random = np.random.default_rng(seed)
    arrays = {name: random.normal(size=(size, *shape)) for name, shape in SHAPES.items()}
    arrays["k"] = random.integers(3, size=size)
    return {name: library.asarray(array) for name, array in arrays.items()}


def traced(function, example):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        spec = rewardkg.trace(function, example)
    opaque = {name: term.description for name, term in spec.base.items() if term.description}
    assert sum("is opaque" in str(one.message) for one in said) == len(opaque)
    return spec, opaque


def assigned(np, v, x, **_):
    out = np.zeros((len(x), 3))
    out[:, 1] = x
    out[:, ::2] += v[:, :2]
    return (out * np.asarray([1.0, 2.0, 4.0])).sum(1)


def masked(np, x, v, **_):
    reward = np.zeros(len(x))
    reward[x > 0] = 2.0
    reward[v[:, 0] < 0] -= 10
    reward[x < -1] = reward[x < -1] * 3
    return reward


def through_a_view(np, v, **_):
    v = v * 1
    first = v[:, 0]
    first += 5
    rest = v[:, 1:]
    v *= 2
    return first + rest.sum(1) + v[:, 0]


def summed_up(np, x, v, **_):
    total, count = np.zeros_like(x), np.ones(len(x))
    for column in range(3):
        total += v[:, column] * x
        count *= 2
    return total / count


def unpacked(np, v, **_):
    a, b, c = v.T
    return np.stack([a * b, c, abs(a)]).sum(0)


BOTH = [
    assigned,
    masked,
    through_a_view,
    summed_up,
    unpacked,
    lambda np, x, v, **_: np.exp(-np.sum(np.square(v[:, :2] - x[:, None]), 1) / SIGMA),
    lambda np, m, **_: np.linalg.norm(m[:, [3, 0], :2], axis=-1).mean(-1),
    lambda np, m, **_: m.reshape(-1, 3).sum(-1).reshape(-1, 4)[:, 1],
    lambda np, m, **_: m.reshape(len(m), -1)[:, 7] + m.swapaxes(1, 2)[:, 0].sum(1),
    lambda np, m, **_: (m[:, :, [2, 0, 1]] * m)[:, [3, 1, 2]].sum((1, 2)),
    lambda np, m, v, **_: (m @ v[:, :, None]).sum((1, 2)) + np.einsum("bij,bj->b", m, v),
    lambda np, v, **_: v @ np.asarray(POSE) + v.std(1) + v.var(1),
    lambda np, v, k, **_: v[np.arange(len(k)), k] + np.asarray([1.0, 5.0, 9.0])[k] + v.argmax(1),
    lambda np, x, v, **_: np.where((x > 0) & ~(v[:, 0] > 1) | (x < -1), x % 0.3, -(x**3)) + x // 0.5,
    lambda np, x, v, **_: np.clip(x, -0.5, None) + np.maximum(x, v[:, 2]) + np.arctan2(x, v[:, 0]),
    lambda np, x, v, **_: 1.0 * ((x > 0) + (v[:, 0] > 0)) + (v > 0).sum(1) + (v > 0).any(1),
    lambda np, m, v, **_: (np.concatenate([m[:, 0, :2], v], 1) ** 2)[:, 1:4].prod(1),
    lambda np, m, **_: (m - m.mean(1, keepdims=True))[:, 0, 0] + np.roll(m, 1, 1)[:, 0, 1],
    lambda np, x, **_: np.ones_like(x) + np.full_like(x, 2.0) * np.log1p(abs(x)),
]


@torch.jit.script
def quat_apply(q: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """It has the name of mjlab's helper, but takes (x, y, z, w)."""
    t = 2 * torch.linalg.cross(q[:, :3], v)
    return v + q[:, 3:] * t + torch.linalg.cross(q[:, :3], t)


ONLY_TORCH = [
    lambda np, v, **_: v.float() @ torch.tensor([SIGMA, 1.0, 2.0]),
    lambda np, v, m, **_: torch.mul(*torch.broadcast_tensors(v[:, None], m)).sum((1, 2)),
    lambda np, m, **_: torch.max(m.norm(dim=-1), dim=1)[0] + m.min(dim=2).values[:, 0] + m[:, 0].max(1).indices,
    lambda np, x, v, **_: torch.max(x, v[:, 0]).clamp_(max=0.5).float() + (3 * x).long() + x.clamp_min(0),
    lambda np, v, k, **_: v.gather(1, k[:, None]).squeeze(1) + torch.norm(v, p=1, dim=1) + v.var(1, unbiased=False),
    lambda np, v, x, **_: (torch.nn.functional.normalize(v) * x.unsqueeze(1).expand(-1, 3)).sum(-1),
    lambda np, q, v, **_: quat_apply(q, v)[:, 0],
    lambda np, v, **_: sum(torch.sigmoid(part) for part in v.unbind(-1)),
]
ONLY_NUMPY = [
    lambda np, x, v, **_: np.array([x, v[:, 0]]).max(axis=0) + np.column_stack([x, x * x]).sum(axis=1),
    lambda np, v, m, **_: np.cross(v, m[:, 0])[:, 2] + (v > 0).astype(np.float32).mean(axis=1),
]
CASES = [(np, one) for one in BOTH + ONLY_NUMPY] + [(torch, one) for one in BOTH + ONLY_TORCH]


@pytest.mark.parametrize(("library", "formula"), CASES)
@pytest.mark.parametrize("size", [3, 5])
def test_the_spec_pays_what_the_function_does(library, formula, size):
    spec, opaque = traced(lambda **signals: formula(library, **signals), batch(library, size))
    assert opaque == {}
    fresh = batch(library, 200, seed=1)
    paid = rewardkg.compile(spec).score({}, {name: np.asarray(array) for name, array in fresh.items()}).total
    assert paid == pytest.approx(np.asarray(formula(library, **fresh)), rel=1e-5, abs=1e-6)


def test_the_spec_is_one_to_keep():
    def walk(velocity, command, torque, cap, effort=-0.01):
        error = np.sum((command - velocity[:, :2]) ** 2, axis=1)
        return {
            "track": np.exp(-error / SIGMA),
            "miss": -0.5 * np.minimum(error, cap),
            "effort": effort * np.abs(torque - POSE).sum(axis=1),
        }

    example = {"velocity": np.ones((1, 3)), "command": np.ones((1, 2)), "torque": np.ones((1, 3)), "cap": 4}
    spec, _ = traced(walk, example)
    assert spec.define == {"error": "sum((command - velocity[:2]) ** 2)"}
    assert {name: (term.weight, term.expr) for name, term in spec.base.items()} == {
        "track": (1, "exp(-error / sigma)"),
        "miss": (-0.5, "min(error, cap)"),
        "effort": (1, "effort * sum(abs(torque - pose))"),
    }
    values = {name: parameter.value for name, parameter in spec.parameters.items()}
    assert values == {"sigma": 0.25, "cap": 4, "effort": -0.01, "pose": (0.1, -0.2, 0.3)}
    assert (spec.name, rewardkg.check(spec).findings, spec.objective.description[:4]) == ("walk", [], "TODO")


def test_a_parameter_may_be_spread_over_the_batch():
    spec, _ = traced(
        lambda x, gain: torch.where(x > 0, torch.ones_like(x) * gain, x), {"x": torch.ones(4), "gain": 3.0}
    )
    assert spec.base["reward"].expr == "where(x > 0, gain, x)"


def test_a_parameter_that_also_became_a_plain_number_is_not_offered():
    spec, _ = traced(
        lambda x, width, gain: gain * x / width + math.gamma(width), {"x": np.ones(2), "width": 2.0, "gain": 3.0}
    )
    assert list(spec.parameters) == ["gain"]


class Progress:
    def __init__(self, library, size):
        self.best = library.zeros(size, dtype=library.float64) - 1
        self.last = library.zeros((size, 3), dtype=library.float64)
        self.decay = 0.9

    def __call__(self, x, v, **_):
        gain = (x - self.best).clip(min=0)
        self.best = self.decay * (self.best + gain)
        change = ((v - self.last) ** 2).sum(1)
        self.last[:] = v
        return {"gain": gain, "change": change}


@pytest.mark.parametrize("library", [np, torch])
def test_state_becomes_memory(library):
    original = Progress(library, 5)
    spec, opaque = traced(original, batch(library))
    assert (opaque, {name: one.initial for name, one in spec.memory.items()}) == ({}, {"best": -1, "last": 0})
    reward = rewardkg.compile(spec)
    reward.reset()
    for seed in range(6):  # from the state that it had, which tracing left alone
        signals = batch(library, seed=seed)
        out = reward.step({name: np.asarray(array) for name, array in signals.items()})
        assert out.total == pytest.approx(np.asarray(sum(original(**signals).values())))


def rare_branch(x, **_):
    early, late = x * 2, x * 3
    return early if (x > 1e6).any() else late


def counted(x, calls=[], **_):  # noqa: B006
    calls.append(1)
    return x * len(calls)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (rare_branch, "branches on the data (test_trace.py, line"),
        (lambda x, **_: x * 2 if float(x.max()) > 1e6 else x, "branches on the data"),
        (lambda x, k, **_: x + (100 if k[0].item() == 37 else 0), "branches on the data"),
        (lambda x, **_: x / abs(x).max().item(), "different environments"),
        (lambda x, **_: -(x**2) + 0.01 * GENERATOR.normal(size=len(x)), "random"),
        (lambda x, **_: x - x.mean(), "different environments"),
        (lambda x, **_: x[::-1], "different environments"),
        (lambda v, **_: np.sort(v, axis=1)[:, 1], "`sort` has no counterpart"),
        (lambda x, **_: x + np.arange(len(x)), "differs between environments"),
        (lambda x, **_: x + np.random.normal(size=len(x)), "random"),
        (lambda q, **_: Rotation.from_quat(np.ascontiguousarray(q) + 0.5).magnitude(), "`from_quat`, which cannot be"),
    ],
)
def test_what_has_no_formula_is_opaque_and_spares_the_other_terms(term, cause):
    def reward(x, v, q, k, **_):
        assert np.isfinite(x).all()
        print(f"mean {float(x.mean()):.2f}")
        return {"before": x * x, "odd": term(x=x, v=v, q=q, k=k), "after": v[:, 0]}

    spec, opaque = traced(reward, batch())
    assert list(opaque) == ["odd"] and cause in opaque["odd"]
    signals = {"x": [2.0], "v": [[1.0, 0, 0]], "odd": [10.0]}
    assert rewardkg.compile(spec).score({}, signals).total.tolist() == [15]


class Counting:
    steps = 0

    def __call__(self, x, **_):
        self.steps += 1
        return x * (self.steps > 10**6)


@pytest.mark.parametrize("function", [Counting(), counted])
def test_state_that_is_no_batch_is_opaque(function):
    assert list(traced(function, batch())[1]) == ["reward"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda v, **_: {"a": v}, r"a has shape \[5, 3\]"),
        (lambda x, **_: "x", "not a str"),
        (lambda y: y, "raised TypeError"),
    ],
)
def test_bad_functions_are_named(function, cause):
    with pytest.raises(rewardkg.RewardError, match=cause):
        rewardkg.trace(function, batch())


def test_the_example_is_left_as_it_was():
    example = batch(torch)
    traced(lambda x, **_: x.clamp_(min=0) + torch.zeros(5), example)
    assert torch.equal(example["x"], batch(torch)["x"])
