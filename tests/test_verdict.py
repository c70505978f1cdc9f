import pytest
from stores import walk
from test_training import two_loops

from rewardkg.audit.verdict import judge
from rewardkg.returns import Estimate
from rewardkg.training.evaluation import Evaluation
from rewardkg.workflows.training import train_and_evaluate

REWARD = walk(shaping={"tall": {"expr": "height"}})


def measured(distance, forward=0.0, tall=100.0, broken=0.0):
    def about(mean):
        return Estimate(mean, mean - 0.1, mean + 0.1, 10)

    terms = {"forward": about(forward), "tall": about(tall)}
    return Evaluation(
        about(forward + tall), {}, about(500), terms, {"distance": about(distance)}, {"gentle": about(broken)}
    )


@pytest.mark.parametrize(
    ("trained", "word"),
    [
        (measured(5, tall=0), "met"),
        (measured(5, broken=0.1), "unsafe"),
        (measured(4.05), "inconclusive"),
        (measured(3.95), "inconclusive"),
        (measured(0, tall=101), "missed"),
        (measured(0.5, forward=25), "missed"),
        (measured(2, tall=150), "missed"),
        (measured(0.5, tall=150), "gamed"),
        (measured(0, forward=25), "gamed"),
    ],
)
def test_the_verdict_rests_on_behaviour(trained, word):
    assert judge(REWARD, trained, {"idle": measured(0), "random": measured(-1, tall=80)}).word == word


def test_without_a_target_nothing_is_claimed():
    assert judge(walk(objective={"description": "Walk."}), measured(9), {}).word == "unmeasured"


def test_a_real_exploit_is_found_with_the_term_that_paid_for_it():
    objective = {"description": "Take the first loop.", "metrics": {"laps": {"expr": "s == 3", "at_least": 9}}}
    reward = two_loops(0.95, "s == 3", objective=objective, shaping={"explore": {"expr": "s > 3"}})
    verdict = train_and_evaluate(reward, 12_000, seed=0).verdict
    assert (verdict.word, verdict.exploited) == ("gamed", ("shaping", "explore"))
