import math

import pytest
from stores import walk
from toys import audited, two_loops, walker

import rewardkg
from rewardkg.returns.estimate import Estimate
from rewardkg.verdicts.evaluation import Evaluation
from rewardkg.verdicts.verdict import judge

REWARD = walk(shaping={"tall": {"expr": "height"}})


def measured(distance, forward=0.0, tall=100.0, broken=0.0, worth=None):
    def about(mean):
        return Estimate(mean, mean - 0.1, mean + 0.1, 10)

    terms = {"forward": about(forward), "tall": about(tall)}
    return Evaluation(
        about(forward + tall),
        about(500),
        {"total": about(worth or forward + tall)},
        terms,
        {"distance": about(distance)},
        {"gentle": about(broken)},
    )


@pytest.mark.parametrize(
    ("trained", "word"),
    [
        (measured(5, tall=0), "met"),
        (measured(5, broken=0.1), "unsafe"),
        (measured(4.05), "inconclusive"),
        (measured(3.95), "inconclusive"),
        (measured(math.nan), "inconclusive"),
        (measured(0, tall=101), "missed"),
        (measured(0.5, forward=25), "missed"),
        (measured(2, tall=150), "missed"),
        (measured(0.5, tall=150), "gamed"),
        (measured(0, forward=25), "gamed"),
    ],
)
def test_the_verdict_rests_on_behaviour(trained, word):
    assert judge(REWARD, trained, {"idle": measured(0), "random": measured(-1, tall=80)}).word == word


def test_what_a_potential_adds_up_to_is_no_rise_and_no_loss():
    reward, idle = walk(shaping={"tall": {"potential": "height"}}), {"idle": measured(0)}
    assert judge(reward, measured(0, tall=900), idle).word == "missed"
    assert judge(reward, measured(5, forward=50, tall=-900, worth=1), idle).remarks == ()


def test_without_a_target_nothing_is_claimed():
    reward = walk(objective={"description": "Walk."}, shaping=REWARD.shaping)
    assert judge(reward, measured(9), {"idle": measured(0)}).word == "unmeasured"


@pytest.mark.parametrize(
    ("idle", "words"),
    [
        (measured(5), ["also meets every target"]),
        (measured(0, tall=150), ["earns 150 to the policy's 150"]),
        (measured(0, tall=150, worth=20), []),
        (measured(0), []),
    ],
)
def test_a_baseline_that_does_too_well_is_remarked_on(idle, words):
    remarks = judge(REWARD, measured(5, forward=50), {"idle": idle}).remarks
    assert all(part in remark for part, remark in zip(words, remarks, strict=True))


def test_an_exploit_is_found_with_the_term_that_paid_for_it():
    objective = {"description": "Take the first loop.", "metrics": {"laps": {"expr": "s == 3", "at_least": 9}}}
    reward = two_loops(0.95, "s == 3", objective=objective, shaping={"explore": {"expr": "s > 3"}})
    verdict = audited(reward, 12_000).verdict
    assert (verdict.word, verdict.exploited) == ("gamed", ("shaping", "explore"))


@pytest.mark.slow
def test_an_exploit_of_a_gymnasium_task_is_found():
    run = audited(rewardkg.load("mountaincar-hack"), 150_000)
    assert (run.verdict.word, run.verdict.exploited) == ("gamed", ("shaping", "speed"))


def test_a_gait_reward_that_standing_still_maximises_is_found():
    verdict = audited(walker("exp(-e**2 * tanh(2*v) / 0.05)"), 8000).verdict
    assert (verdict.word, verdict.exploited) == ("gamed", ("base", "r"))
    assert verdict.remarks == (
        "doing nothing misses the objective, yet earns 20, about the most that this reward can give",
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_an_undertrained_policy_is_not_called_gamed(seed):
    assert audited(rewardkg.load("quadruped-shaped"), 10_000, seed).verdict.word == "missed"


@pytest.mark.parametrize(("metric", "remarked"), [("stride", True), ("2 * half", True), ("x - prev(x)", False)])
def test_a_metric_that_shares_a_define_with_the_reward_is_no_independent_measure(metric, remarked):
    reward = walk(
        define={"stride": "x - prev(x)", "half": "stride / 2"},
        base={"forward": {"expr": "stride"}},
        shaping={"tall": {"expr": "height"}},
        objective={"description": "Walk.", "metrics": {"distance": {"expr": metric, "at_least": 4}}},
    )
    remark = "`distance` is no independent measure, since it reads `stride` as the reward does"
    assert judge(reward, measured(5), {}).remarks == (remark,) * remarked
