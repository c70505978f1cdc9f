"""Whatever a reward does, its spec is exact or opaque, and the reward's own objects are left alone."""

import collections
import copy
import functools
import inspect
import pickle
import random
import runpy
import warnings

import numpy as np
import pytest
import strained_rewards
import torch
from hypothesis import Phase, given, settings, strategies as st
from random_programs import Program

import rewardkg
from rewardkg.importing.arrays import operations
from rewardkg.importing.formulas import constant, elementwise
from rewardkg.importing.tracing.trials import Trials

pytestmark = pytest.mark.filterwarnings("ignore:the term")


@pytest.fixture
def first_guard_alone(monkeypatch):
    monkeypatch.setattr(Trials, "hold", lambda *_: None)


def is_opaque(spec):
    return any(term.description for term in spec.base.values())


def assert_pays_the_same(spec, function, inputs):
    reward = rewardkg.compile(spec)
    reward.reset()
    for given_ in inputs:
        expected = np.array(function(**copy.deepcopy(given_)), float)
        given_ = given_ | {name: getattr(function, name) for name in spec.environment.signals.keys() - given_.keys()}
        signals = {
            name: np.asarray(one, float).reshape(expected.size, *np.shape(one)[expected.ndim :])
            for name, one in given_.items()
        }
        assert np.broadcast_to(reward.step(signals).total, expected.size) == pytest.approx(
            expected.ravel(), rel=1e-4, abs=1e-4
        )


@pytest.mark.parametrize(("rows", "has_source"), [(0, True), (4, True), (0, False), (4, False)])
@pytest.mark.slow
def test_a_random_program_is_exact_or_opaque(first_guard_alone, tmp_path, rows, has_source):
    outcomes = collections.Counter()

    @settings(max_examples=60 if has_source else 25, derandomize=True, deadline=None, phases=[Phase.generate])
    @given(st.integers(0, 2**32))
    def check(seed):
        text = Program(random.Random(seed), rows).text()
        (file := tmp_path / f"program{seed}.py").write_text(text)
        scope = {"__name__": "program"}
        exec(compile(text, str(file) if has_source else "<prompt>", "exec"), scope)
        draw, shape = np.random.default_rng(seed), (rows,) * bool(rows)
        inputs = [
            {"x": scale * draw.normal(size=shape), "v": scale * draw.normal(size=(*shape, 3))}
            for scale in draw.choice([1, 4, 1000], 41)
        ]
        spec = rewardkg.trace(function := scope["Reward"](), inputs.pop())
        assert pickle.dumps(vars(function)) == pickle.dumps(vars(scope["Reward"]())), text
        outcomes[is_opaque(spec)] += 1
        if not is_opaque(spec):
            try:
                assert_pays_the_same(spec, function, inputs)
            except AssertionError as fault:
                raise AssertionError(text) from fault

    check()
    assert outcomes[False] / outcomes.total() > (0.3 if rows else 0.7)  # for a batch, a branch on the data is opaque


EXACT = "int_zeros_like floordiv defaultdict_log sub_callable slots bound_methods_list backref_env"
EXACT += " isinstance_branch data_assign"


@functools.cache
def cases_without_source():
    scope = {"__name__": "typed"}
    exec(inspect.getsource(strained_rewards), scope)
    return scope["CASES"]


def described(value):
    """All that it holds, as text."""
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if type(value).__module__ in ("strained_rewards", "typed"):
        held = {name: getattr(value, name) for name in dir(value) if name[0] != "_" and name != "env"}
        return repr({name: described(one) for name, one in held.items() if not inspect.ismethod(one)})
    return repr(value) if not isinstance(value, list) else str(len(value))


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("name", strained_rewards.CASES)
def test_a_reward_that_strains_a_tracer(first_guard_alone, name, has_source):
    function, example, *telling = (strained_rewards.CASES if has_source else cases_without_source())[name]()
    before, drawn = described(function), random.getstate()
    spec = rewardkg.trace(function, example)
    assert (described(function), random.getstate()) == (before, drawn)
    assert is_opaque(spec) == (name not in EXACT.split())
    if not is_opaque(spec):
        inputs = [example, *(one() for one in telling)]
        inputs += [
            {key: one * scale if one.dtype != int else one for key, one in example.items()} for scale in (-3, 2000)
        ]

        def total(**signals):
            result = function(**signals)
            return sum(result.values()) if isinstance(result, dict) else result

        assert_pays_the_same(spec, total, inputs)


def test_a_term_with_state_that_cannot_be_read_spares_the_others():
    class Reward:
        best = 0.0

        def __call__(self, x):
            self.best = np.maximum(self.best, x)
            return {"record": self.best, "size": -(x**2)}

    spec = rewardkg.trace(Reward(), {"x": np.ones(4)})
    assert {name: bool(term.description) for name, term in spec.base.items()} == {"record": True, "size": False}


def test_an_array_that_is_held_for_each_environment_is_a_signal():
    class Reward:
        last_actions = torch.zeros(4, 3)

        def pay(self, actions):
            return -((actions - self.last_actions) ** 2).sum(1)

    spec = rewardkg.trace(Reward().pay, {"actions": torch.ones(4, 3)})
    assert (list(spec.environment.signals), dict(spec.parameters)) == (["actions", "last_actions"], {})


def test_a_file_that_was_edited_since_its_import_is_not_believed(first_guard_alone, tmp_path):
    (file := tmp_path / "mine.py").write_text("def pay(x):\n    return x * 2\n")
    pay = runpy.run_path(str(file))["pay"]
    file.write_text("def pay(x):\n    return x * 3\n")
    assert rewardkg.trace(pay, {"x": np.ones(4)}).base["reward"].weight == 2


@pytest.mark.parametrize(
    ("function", "mistake"),
    [
        (lambda x: np.tanh(x), lambda x: elementwise("*", elementwise("tanh", x), constant(1.001))),
        (
            lambda x: np.tanh(x),
            lambda x: elementwise("where", elementwise(">", x, constant(1.5)), constant(0), elementwise("tanh", x)),
        ),
        (lambda x: np.tanh(x) * (x > 5000), lambda x: constant(0)),
    ],
)
def test_the_second_guard_catches_a_wrong_formula(monkeypatch, function, mistake):
    monkeypatch.setitem(operations.HANDLERS, "tanh", lambda step, x: operations.Meaning(mistake(x.formula), x.axis))
    with warnings.catch_warnings(action="ignore"):
        assert "on fresh inputs" in rewardkg.trace(function, {"x": np.ones(5)}).base["reward"].description
