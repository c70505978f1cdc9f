"""Whole episodes, scored at once, against the reference that takes one step at a time."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from reference import ReferenceReward
from strategies import SHAPES, rewards
from support import spec

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.recurrence import Recurrence
from rewardkg.compiler.scoring import RewardScorer
from rewardkg.spec.resolved import resolve


def episodes_of(lengths, start, signals):
    never = np.zeros(sum(lengths), bool)
    return Episodes(np.cumsum(lengths) - lengths, start, signals, never, never)


@settings(max_examples=140)
@given(rewards(), st.lists(st.integers(1, 6), min_size=1, max_size=4), st.booleans())
@pytest.mark.slow
def test_episodes_of_any_lengths_agree_with_the_reference(reward_spec, lengths, one_by_one):
    random = np.random.default_rng(0)
    start, signals = (
        {name: random.uniform(-2, 2, (count, *shape)) for name, shape in SHAPES.items()}
        for count in (len(lengths), sum(lengths))
    )
    episodes = episodes_of(lengths, start, signals)
    with mock.patch.object(Recurrence, "_is_quicker_one_by_one", return_value=one_by_one):
        scored = RewardScorer(resolve(reward_spec)).score(episodes)

    expected = []
    for episode, first in enumerate(episodes.first):
        reference = ReferenceReward(reward_spec)
        reference.reset({name: values[episode] for name, values in start.items()})
        for row in range(first, first + min(lengths[episode], reward_spec.environment.max_steps)):
            _, terms, terminated = reference.step({name: values[row] for name, values in signals.items()}, False)
            expected.append(terms)
            if terminated:
                break
    for name, paid in scored.terms.items():
        assert paid.tolist() == pytest.approx([terms[name] for terms in expected], 1e-7, 1e-9, nan_ok=True)


def test_nested_prev_stops_at_each_episodes_own_reset():
    episodes = episodes_of([3, 2], {"x": np.array([1.0, 5])}, {"x": np.array([2.0, 3, 4, 6, 7])})
    scored = RewardScorer(resolve(spec("10 * prev(prev(x)) + prev(x)", gamma=0.5))).score(episodes)
    assert scored.rewards.tolist() == [11, 12, 23, 55, 56]
    assert scored.figures().returns["total"].tolist() == [11 + 6 + 5.75, 55 + 28]
