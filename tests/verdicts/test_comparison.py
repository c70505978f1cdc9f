"""The statistics of a comparison."""

import itertools

import numpy as np
import pytest
from scipy.stats import norm
from stores import made_up, walk

from rewardkg import RewardKGError
from rewardkg.verdicts.comparison import compare, outcome
from rewardkg.verdicts.improvement import probability_of_improvement


def objective(**metrics):
    return {"description": "Walk.", "metrics": {name: {"expr": "x", **target} for name, target in metrics.items()}}


def compared(reward=None, verdict="met", **distances):
    reward = reward or walk()
    runs = {
        label: [
            made_up(reward, seed=seed, distance=float(one), base=-one or 1.0, verdict=verdict)
            for seed, one in enumerate(values)
        ]
        for label, values in distances.items()
    }
    return compare(dict.fromkeys(runs, reward), runs)


def test_a_clean_sweep_is_preferred_by_the_objective_whatever_it_was_paid():
    found = compared(short=[1, 2, 3, 4, 5], long=[6, 7, 8, 9, 10])
    (contest,), best = found.contests, found.standings[0]
    assert (found.preferences, contest.probability.mean, contest.p_value) == (
        [("long", "short")],
        1,
        pytest.approx(2 / 252),
    )
    assert (best.label, best.metrics["distance"].high) == ("long", pytest.approx(8 + 2.776445 * 0.5**0.5))
    assert best.cvar == {"distance": 6}  # the worst two of ten episodes: 5.75 and 6.25


@pytest.mark.parametrize(
    ("first", "second", "chance"),
    [([1, 3, 5, 7, 9], [2, 4, 6, 8, 10], 0.6), ([5] * 5, [5] * 5, 0.5), ([1, 2, 3], [7, 8, 9], 1)],
)
def test_it_says_when_it_cannot_tell(first, second, chance):
    found = compared(a=first, b=second)
    assert (found.preferences, found.contests[0].probability.mean) == ([], chance)
    assert "cannot tell" in outcome(found.contests[0])
    assert any("fewer than 4 seeds" in note for note in found.notes) == (len(first) < 4)


@pytest.mark.parametrize(
    ("target", "best", "tail"), [({"at_most": 9}, "low", 4.125), ({"at_least": 5, "at_most": 11}, "high", 5.875)]
)
def test_the_target_says_which_way_is_better(target, best, tail):
    found = compared(walk(objective=objective(distance=target)), low=[1, 2, 3, 4], high=[6, 7, 8, 9])
    # A fifth of eight episodes is the worst one, and 0.6 of the next.
    assert (found.preferences[0][0], found.standings[0].cvar["distance"]) == (best, pytest.approx(tail, abs=0.07))


def test_a_winner_that_is_unsafe_or_that_loses_on_another_metric_is_not_preferred():
    torn = walk(objective=objective(far={"at_least": 1}, near={"at_most": 1}))
    for found, words in (
        (compared(verdict="unsafe", a=[1, 2, 3, 4], b=[5, 6, 7, 8]), "broke a constraint"),
        (compared(torn, a=[1, 2, 3, 4], b=[5, 6, 7, 8]), "each win on some metric"),
    ):
        assert (found.preferences, [words in note for note in found.notes]) == ([], [True])


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"environment": {"gymnasium": "Other-v0"}}, "`gymnasium` differs"),
        ({"objective": objective(distance={"at_least": 5})}, "no metric with a target"),
        ({"signals": {"x": {"from": "obs[1]"}, "speed": {}, "action": {}}}, "the signal `x` differently"),
    ],
)
def test_all_else_must_be_equal(keys, words):
    with pytest.raises(RewardKGError, match=words):
        compare({"a": walk(), "b": walk(**keys)}, {})


def test_equal_designs_are_told_apart_at_most_one_time_in_twenty():
    splits = [(list(one), sorted(set(range(10)) - set(one))) for one in itertools.combinations(range(10), 5)]
    assert sum(probability_of_improvement(*split)[1] < 0.05 for split in splits) == 8  # of 252


@pytest.mark.parametrize("shift", [0, 1, 2.5])
def test_the_interval_covers_the_true_probability(shift):
    random, true = np.random.default_rng(0), norm.cdf(shift / 2**0.5)
    found = [probability_of_improvement(random.normal(shift, 1, 5), random.normal(0, 1, 5))[0] for _ in range(300)]
    assert 0.92 < np.mean([one.low <= true <= one.high for one in found]) < 1


def test_ties_count_in_the_p_value():
    """Of the 252 ways to split the ten, six give one side five of the six 500s."""
    _, p_value = probability_of_improvement([500] * 5, [500, 480, 300, 200, 100])
    assert p_value == pytest.approx(2 * 6 / 252)


def test_a_small_p_value_is_no_win_while_the_interval_includes_an_even_chance():
    found = compared(a=[6] * 12, b=[6] * 7 + [1] * 5)
    (contest,) = found.contests
    assert contest.p_value < 0.05 and contest.probability.low < 0.5
    assert (contest.is_clear, found.preferences) == (False, [])
