"""What `show` says of a return holds for every episode."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from strategies import SHAPES, expressions, signals
from support import spec

from rewardkg.checking.summary import describe
from rewardkg.compiler.reward import CompiledReward
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import resolve


def bounds(reward):
    return describe(resolve(reward)).return_bounds


def test_a_potential_on_memory_counts_its_initial_value():
    reward = spec(
        "won",
        {"x": {"range": [0, 1]}},
        endings={"won": {"when": "x < 0.1", "outcome": "success"}},
        memory={"best": {"initial": 100, "update": "min(best, x)"}},
        shaping={"closer": {"potential": "-best"}},
    )
    assert bounds(reward) == (100, 101)


def test_the_simulator_may_end_an_episode_that_has_no_named_ending():
    assert bounds(spec("1 - 100 * terminated", gamma=0.9)) == pytest.approx((-99, 10))


def test_the_first_step_counts_in_full_at_gamma_zero():
    assert bounds(spec("3", gamma=0, environment={"max_steps": 1, "time_limit": "terminate"})) == (3, 3)


@st.composite
def episodic_specs(draw):
    small = expressions(depth=2, extra=("count", "terminated", "won"))
    return spec(
        f"clip({draw(small)}, -9, 9) + {draw(st.sampled_from(['-2', '0', '1']))}",
        draw(signals),
        gamma=draw(st.sampled_from([0, 0.5, 0.9, "undiscounted", "average"])),
        environment=draw(st.sampled_from([{}, *({"max_steps": n, "time_limit": "terminate"} for n in (1, 2, 6))])),
        endings={"won": {"when": f"{draw(expressions(depth=1))} > 0.9"}},
        memory={"count": {"initial": 7, "update": draw(expressions(depth=2, extra=("count",)))}},
        shaping={"p": {"potential": draw(expressions(depth=2, state_only=True, extra=("count",))), "weight": -2}},
        clip=draw(st.sampled_from([None, (-1.5, 3)])),
    )


@settings(max_examples=250)
@given(episodic_specs())
@pytest.mark.slow
def test_every_episode_that_ends_has_a_return_within_the_bounds(reward_spec):
    random, count, longest = np.random.default_rng(0), 200, 8

    def draw():
        declared = reward_spec.environment.signals
        values = [-30, -1, 0, 0.5, 1, 30]
        return {n: np.clip(random.choice(values, (count, *SHAPES[n])), *ends(declared[n].range)) for n in declared}

    reward = CompiledReward(reward_spec, "numpy", guard=False, metrics=False)
    reward.reset(draw())
    returns, sizes, lengths = np.zeros((3, count))
    running = np.ones(count, bool)
    for step in range(longest):
        out = reward.step(draw(), terminated=(random.random(count) < 0.2) | (step == longest - 1))
        paid = np.where(running, out.total, 0)
        returns += reward_spec.return_.discount**step * paid
        sizes += np.abs(paid)
        lengths += running
        running &= ~out.terminated
    if reward_spec.return_.kind == "average":
        returns /= lengths

    low, high = bounds(reward_spec)
    is_finite = np.isfinite(sizes)
    slack = 1e-9 * (1 + sizes[is_finite])
    assert (returns[is_finite] >= low - slack).all()
    assert (returns[is_finite] <= high + slack).all()
