"""A metric's `when`, and `--by`."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import spec
from toys import walker

import rewardkg
from rewardkg.semantics.fingerprint import meaning_of


def commanded(**metric):
    metrics = {"error": {"expr": "abs(speed - command)", "over": "mean", "at_most": 0.1} | metric}
    signals = {"speed": {}, "command": {}, "terrain": {}}
    return spec("-abs(speed - command)", signals, objective={"description": "Follow.", "metrics": metrics})


@pytest.fixture
def log(cli):
    """It stands for two steps, perfectly; then it is told 1 for two steps, and makes 0.5. Episode 3 never stands."""
    rows = ["episode,command,speed,terrain,done"]
    for episode in range(4):
        commands = [0, 0, 0, 1, 1] if episode < 3 else [1] * 5
        rows += [f"{episode},{one},{one / 2},{episode * 5 + t},{int(t == 4)}" for t, one in enumerate(commands)]
    Path("log.csv").write_text("\n".join(rows) + "\n")
    return "log.csv"


@pytest.mark.parametrize(
    ("metric", "verdict", "mean", "episodes"),
    [
        ({}, "missed", 0.3125, 4),
        ({"when": "command == 0"}, "met", 0, 3),
        ({"when": "command == 1"}, "missed", 0.5, 4),
        ({"when": "command == 0", "over": "last"}, "met", 0, 3),
        ({"when": "command == 0", "over": "sum"}, "met", 0, 4),
    ],
)
def test_a_metric_is_measured_on_the_steps_of_its_when(log, metric, verdict, mean, episodes):
    result = rewardkg.evaluate(commanded(**metric), log=log)
    assert (result.verdict, result.metrics["error"].mean, result.metrics["error"].samples) == (verdict, mean, episodes)


def test_a_when_that_never_holds_is_no_pass(cli, log):
    result = rewardkg.evaluate(commanded(when="command > 5"), log=log)
    assert (result.verdict, "held in 0 of 4 episodes" in result.reason) == ("inconclusive", True)
    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)


def test_when_and_fixed_survive_the_graph_and_only_when_changes_the_meaning():
    reward = commanded(when="command == 0")
    fixed = rewardkg.RewardSpec.model_validate(
        reward.model_dump() | {"base": {"r": {"expr": "-abs(speed - command)", "fixed": True}}}
    )
    assert rewardkg.from_graph(rewardkg.to_graph(fixed)) == fixed
    assert meaning_of(fixed) == meaning_of(reward) != meaning_of(commanded())
    assert [one.rule for one in rewardkg.check(commanded(when="comand == 0")).errors] == ["unknown-name"]


def test_a_term_that_pays_for_speed_does_not_oppose_a_limit_while_standing():
    metrics = {"drift": {"expr": "speed", "over": "mean", "at_most": 0.1, "when": "command == 0"}}
    reward = spec(
        "speed * command",
        {"speed": {"range": [0, 2]}, "command": {"range": [0, 1]}},
        objective={"description": "", "metrics": metrics},
    )
    assert rewardkg.check(reward).findings == []


def test_by_gives_the_figures_of_each_value(cli, log):
    rewardkg.save(commanded(), "c.yaml")
    result = json.loads(cli("evaluate", "c.yaml", "--log", log, "--by", "command", "--format", "json").out)
    found = [
        (one["label"], one["metrics"]["error"]["mean"], one["terms"]["r"], one["steps"]) for one in result["slices"]
    ]
    assert (found, list(result["metrics"])) == ([("0", 0, 0, 6), ("1", 0.5, -0.5, 10)], ["error"])
    assert "true" in cli("evaluate", "c.yaml", "--log", log, "--by", "command > 0").out
    quarters = rewardkg.evaluate("c.yaml", log=log, by="terrain").slices
    assert ([one.steps for one in quarters], quarters[0].label) == ([4, 4, 3, 5], "1 to 6")
    assert "did you mean `command`" in cli("evaluate", "c.yaml", "--log", log, "--by", "comand").err


def test_by_reads_a_signal_that_nothing_else_does():
    result = rewardkg.evaluate(walker("v"), lambda seen: np.ones((len(seen), 1)), by="e", record=False)
    assert [(one.label, one.metrics["speed"].mean) for one in result.slices] == [("1", 1)]
