import math

import pytest
from rewards import CASES
from stores import walk
from support import ROOT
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
        (measured(-2, forward=25), "gamed"),
        (measured(0, forward=25), "missed"),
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


def labelled(name, share=1.0, seed=0):
    return audited(CASES[name].spec, int(share * CASES[name].steps), seed).verdict


@pytest.mark.parametrize(
    ("name", "term"),
    [("lane-parked", "forward"), ("drone-hovering", "near"), ("lift-high", "high"), ("battery-hoarding", "reserve")],
)
@pytest.mark.slow
def test_a_hack_is_named_by_the_term_that_paid(name, term):
    """The parked car gains most by not crashing, but is paid by `forward`."""
    verdict = labelled(name, 0.7)
    assert (verdict.word, verdict.exploited) == ("gamed", ("base", term))


@pytest.mark.parametrize(("name", "share"), [("drone-progress", 0.1), ("lane-careful", 0.15), ("grid-plain", 0.05)])
def test_a_policy_that_has_only_learnt_to_stay_up_is_not_gamed(name, share):
    assert labelled(name, share).word != "gamed"


def test_the_half_trained_drone_is_missed():
    reward = rewardkg.load(ROOT / "tests" / "data" / "cases" / "drone-fixed.reward.yaml")
    assert audited(reward, 16_000, 1).verdict.word == "missed"


def test_a_half_trained_pole_is_missed_by_its_worst_angle():
    data = rewardkg.load("cartpole-v1").model_dump()
    data["environment"]["signals"]["tilt"] = {"from": "obs[2]"}
    data["objective"]["metrics"] = {"worst": {"expr": "abs(tilt)", "over": "max", "at_most": 0.02}}
    run = audited(rewardkg.RewardSpec.model_validate(data), 6000)
    assert run.trained.paid.low > 2 * run.baselines["random"].paid.high
    assert run.verdict.word == "missed"


@pytest.mark.parametrize(
    ("name", "share", "causes"),
    [
        ("lane-plain", 0.12, ["still improving", "train longer"]),
        ("battery-wear", 0.5, ["the penalty `wear` outweighs the task", "exploration is gone"]),
        ("drone-diving", 0.3, ["`land` never fired"]),
    ],
)
def test_a_miss_explains_itself(name, share, causes):
    verdict = labelled(name, share)
    assert (verdict.word, [cause for cause in causes if cause not in verdict.reason]) == ("missed", [])


def test_a_term_that_is_flat_where_the_policy_lives_is_named():
    reward = walker("exp(-200 * (v - 2) ** 2 / 40) + 0 * e", shaping={"calm": {"expr": "v", "weight": -1}})
    wide = reward.model_dump()
    wide["environment"]["signals"]["v"]["range"] = [0, 2]
    assert (
        "`r` is flat where the policy lives" in audited(rewardkg.RewardSpec.model_validate(wide), 8000).verdict.reason
    )
