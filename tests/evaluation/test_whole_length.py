"""In a simulator too, `met` needs every target and constraint measured over the task's whole length."""

import gymnasium
import numpy as np
import pytest
from support import spec

import rewardkg


class Heater(gymnasium.Env):
    """It warms by 0.001 a step, whatever is done. Its gauge gives no number."""

    observation_space = gymnasium.spaces.Box(0, 100, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros(1), {"gauge": np.nan}

    def step(self, action):
        self.steps += 1
        return np.array([self.steps / 1000]), 0.0, False, False, {"gauge": np.nan}


def judged(require, limit, **world):
    reward = spec(
        "1",
        {"heat": {"from": "obs[0]"}, "gauge": {"from": "info.gauge"}},
        environment=world,
        objective={"description": "Last.", "metrics": {"steps": {"expr": "1", "at_least": 5}}},
        constraints={"cool": {"require": require}},
    )

    def make():
        return gymnasium.wrappers.TimeLimit(Heater(), limit) if limit else Heater()

    return rewardkg.evaluate(reward, lambda obs: np.zeros(len(obs), int), make, episodes=2, record=False)


@pytest.mark.slow
def test_a_task_is_run_to_its_own_time_limit():
    result = judged("heat < 10.2", 10_500)
    assert (result.verdict, result.metrics["steps"].mean) == ("unsafe", 10_500)


@pytest.mark.slow
def test_a_task_with_no_end_needs_max_steps():
    result = judged("heat < 11", None)
    assert (result.verdict, "still going after 10,000 steps" in result.reason) == ("inconclusive", True)
    assert judged("heat < 11", None, max_steps=20, time_limit="truncate").verdict == "met"


def test_an_environment_that_stops_early_shows_too_little():
    with pytest.warns(UserWarning, match="cuts episodes at 8 steps"):
        result = judged("heat < 11", 8, max_steps=20, time_limit="truncate")
    assert (result.verdict, "short of the spec's `max_steps`" in result.reason) == ("inconclusive", True)


def test_a_signal_that_is_no_number_measures_nothing():
    result = judged("not (gauge > 11)", 8)
    assert (result.verdict, "reads `gauge`, which is not a number" in result.reason) == ("inconclusive", True)
    assert judged("not isfinite(gauge) or gauge < 11", 8).verdict == "met"
