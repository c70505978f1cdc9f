import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

from rewardkg import returns


@st.composite
def rollouts(draw):
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    shape = (draw(st.integers(1, 40)), *draw(st.sampled_from([(), (3,), (2, 2)])))
    values, finals, rewards = random.normal(size=(3, *shape))
    terminated, truncated = random.random((2, *shape)) < draw(st.sampled_from([0, 0.1, 0.5]))
    next_values = np.where(terminated | truncated, finals, np.roll(values, -1, axis=0))
    return rewards, values, next_values, terminated, truncated


shares = st.sampled_from([0, 0.5, 0.9, 1])


def test_worked_figures():
    assert returns.discounted_returns([-0.2, 0.4, 2, -1], 0.9) == pytest.approx([1.051, 1.39, 1.1, -1])
    assert returns.discounted_returns([1, 2, 4], 1, terminated=[0, 1, 0]).tolist() == [3, 2, 4]
    assert returns.discounted_returns(np.arange(10_001) == 10_000, 0.999)[0] == pytest.approx(4.5e-5, rel=0.01)
    assert returns.n_step_returns([1, 2, 4], [10, 20, 40], False, False, 0.5, 2).tolist() == [7, 14, 24]
    assert (returns.average_reward([1, 3]), returns.differential_returns([1, 3]).tolist()) == (2, [0, 1])


def test_truncation_bootstraps_from_the_final_observation_and_nothing_crosses_an_end():
    steps = {"rewards": [1, math.inf], "values": [0, 10], "next_values": [50, 0], "gamma": 0.9, "lam": 0.95}
    assert returns.gae(terminated=[0, 0], truncated=[1, 0], **steps)[0] == 46
    assert returns.gae(terminated=[1, 0], truncated=[1, 0], **steps)[0] == 1


@given(rollouts(), shares, shares)
def test_gae_is_its_recursion_and_the_lambda_return_less_the_value(rollout, gamma, lam):
    rewards, values, next_values, terminated, truncated = rollout
    expected, later = np.empty_like(rewards), 0
    for t in reversed(range(len(rewards))):
        later = gamma * lam * later * ~(terminated[t] | truncated[t])
        expected[t] = later = later + rewards[t] + gamma * next_values[t] * ~terminated[t] - values[t]
    assert returns.gae(*rollout, gamma, lam) == pytest.approx(expected)
    assert returns.lambda_returns(rewards, next_values, terminated, truncated, gamma, lam) - values == pytest.approx(
        expected
    )


@given(rollouts(), shares)
def test_one_step_is_the_td_target_and_all_steps_are_monte_carlo(rollout, gamma):
    rewards, values, next_values, terminated, truncated = rollout
    steps = rewards, next_values, terminated, truncated, gamma
    target = returns.td_errors(rewards, values, next_values, terminated, gamma) + values
    assert returns.n_step_returns(*steps, 1) == pytest.approx(target)
    assert returns.lambda_returns(*steps, 0) == pytest.approx(target)
    assert returns.n_step_returns(*steps, 1000) == pytest.approx(
        returns.discounted_returns(rewards, gamma, terminated, truncated, next_values)
    )


@given(rollouts(), shares)
def test_potential_shaping_telescopes(rollout, gamma):
    _, potentials, next_potentials, terminated, truncated = rollout
    shaping = gamma * next_potentials * ~terminated - potentials
    assert returns.discounted_returns(shaping, gamma, terminated, truncated, -next_potentials) == pytest.approx(
        -potentials
    )


def test_risk():
    outcomes = np.array([[10, 1], [0, 1], [4, 1], [2, 1]])
    assert [returns.cvar(outcomes, alpha)[0] for alpha in (0.1, 0.375, 0.5, 1)] == pytest.approx([0, 1 / 1.5, 1, 4])
    assert returns.mean_variance(outcomes, 0.5).tolist() == [4 - 7, 1]
    assert returns.exponential_utility([0, math.log(3)], 1) == pytest.approx(math.log(1.5))
    assert returns.exponential_utility(outcomes * 1000, 5) == pytest.approx([math.log(4) / 5, 1000])


def test_hindsight_goals_come_from_later_in_the_same_episode():
    achieved, ended = np.arange(10).reshape(5, 2), np.array([0, 1, 0, 0, 0], bool)
    assert returns.hindsight_goals(achieved, ended)[:, 0].tolist() == [2, 2, 8, 8, 8]
    assert returns.hindsight_goals(achieved, np.stack([ended, ~ended], axis=1))[:, 1].tolist() == [1, 5, 5, 7, 9]
    random = np.random.default_rng(0)
    drawn = np.array([returns.hindsight_goals(achieved, ended, random)[:, 0] for _ in range(60)])
    assert [set(column) for column in drawn.T] == [{0, 2}, {2}, {4, 6, 8}, {6, 8}, {8}]
