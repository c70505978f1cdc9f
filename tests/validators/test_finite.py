import itertools

import gymnasium
import numpy as np
import pytest
from finite_mdps import corridor, random_tables, solved
from hypothesis import given, settings, strategies as st
from support import only_finding, rules, spec

import rewardkg
from rewardkg.returns import FiniteMDP, solve


def test_the_corridor_loop_is_found_with_its_figures():
    finding = only_finding("corridor-loop")
    assert "the cycle 2 -> 3 -> 2 returns 10.526, and finishing returns 6.878" in finding.message
    assert finding.witness["optimal_return"] == pytest.approx(12.326, abs=5e-4)


def test_values_of_the_plain_corridor():
    _, solution = solved(rewardkg.load("corridor"))
    assert solution.q[0] == pytest.approx([3.122, 4.58])
    assert solution.advantage[0] == pytest.approx([3.122 - 4.58, 0])


@pytest.mark.parametrize(
    ("term", "keys", "loops"),
    [
        ("10 if at_goal else 2 * (s > prev(s))", {}, False),
        ("10 if at_goal else 2 * (s > prev(s))", {"gamma": 0.99}, True),
        ("s > prev(s)", {"gamma": "undiscounted"}, True),
        ("s - prev(s)", {"gamma": "undiscounted"}, False),
        ("s > prev(s)", {"gamma": 1, "environment": {"max_steps": 20, "time_limit": "terminate"}}, False),
        ("s == 2", {"gamma": 1, "environment": {"max_steps": 20, "time_limit": "terminate"}}, True),
        ("s > best", {"memory": {"best": {"update": "max(best, s)"}}}, False),
        ("at_goal", {"gamma": 0.001}, False),
    ],
)
def test_reward_loop(term, keys, loops):
    assert rules(corridor(term, **keys)) == ["reward-loop"] * loops


def test_claims_are_judged_on_the_states_that_exist():
    assert rules(corridor({"expr": "100 * at_goal + (s - 1) * (s - 2)", "sign": "bonus"})) == []
    assert rules(corridor({"expr": "100 * at_goal - (s == 3)", "sign": "bonus"})) == ["wrong-sign"]


def test_a_table_that_cannot_be_finished_says_so():
    report = rewardkg.check(corridor("at_goal / (1 + t)", memory={"t": {"update": "t + 1"}}))
    assert (report.findings, "budget" in report.notes[0]) == ([], True)


def toy(task, term, endings, gamma=0.9, **options):
    signals = {"s": {"from": "obs"}, "r": {"from": "reward"}}
    return spec(
        term,
        signals,
        gamma=gamma,
        endings=endings,
        environment={"gymnasium": task, "dynamics": "gymnasium", "options": options},
    )


LAKE = {
    "goal": {"when": "s == 15", "outcome": "success"},
    "hole": {"when": "terminated and s != 15", "outcome": "failure"},
}
CLIFF, TAXI = (max(id for id in gymnasium.registry if id.startswith(name)) for name in ("CliffWalking-", "Taxi-"))
DONE = {"done": {"when": "terminated", "outcome": "success"}}


@pytest.mark.parametrize(
    ("task", "endings", "gamma", "value"),
    [
        ("FrozenLake-v1", LAKE, 0.9, 0.0688909),
        ("FrozenLake-v1", LAKE, "undiscounted", 14 / 17),
        (CLIFF, DONE, "undiscounted", -13),
        (TAXI, DONE, "undiscounted", 7.93),
    ],
)
def test_gymnasiums_own_rewards_are_silent_and_have_their_known_values(task, endings, gamma, value):
    reward = toy(task, "r", endings, gamma)
    assert rewardkg.check(reward) == rewardkg.Report()
    steps, solution = solved(reward)
    assert steps.starts @ solution.values[: len(steps.starts)] == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("task", "term", "endings"),
    [
        ("FrozenLake-v1", "r + (s == 1 and prev(s) == 0)", LAKE),
        (CLIFF, "r + 3 * (s == prev(s) + 1)", DONE),
        (TAXI, "r + 30 * (s % 20 >= 16 and prev(s) % 20 < 16)", DONE),  # pay for each pick-up
    ],
)
def test_a_bonus_that_can_be_farmed_is_a_loop(task, term, endings):
    assert rules(toy(task, term, endings, 0.99)) == ["reward-loop"]


@pytest.mark.parametrize("task", ["CartPole-v1", "this:FrozenLake-v1"])
def test_no_other_environment_is_made_or_imported(task, capsys):
    assert "reads the tables of" in only_finding(toy(task, "r", DONE)).message
    assert capsys.readouterr().out == ""


def test_bad_options_are_a_finding():
    assert "cannot be made" in only_finding(toy("FrozenLake-v1", "r", LAKE, map_name="9x9")).message


@settings(max_examples=30)
@given(random_tables(), st.sampled_from([0.5, 0.9, 0.99]))
def test_a_potential_never_changes_the_optimal_policy(table, gamma):
    rows, pay, potential = table
    keys = {
        "environment": {"dynamics": {"start": 0, "transitions": rows}},
        "parameters": {"pay": pay, "phi": potential},
    }
    _, plain = solved(corridor("pay[prev(s), action, s]", gamma, **keys))
    _, shaped = solved(corridor("pay[prev(s), action, s]", gamma, shaping={"p": {"potential": "phi[s]"}}, **keys))
    assert shaped.advantage == pytest.approx(plain.advantage, abs=1e-8)
    assert shaped.values[0] == pytest.approx(plain.values[0] - potential[0])


@settings(max_examples=30)
@given(random_tables())
def test_the_solver_finds_the_best_of_all_policies(table):
    rows, pay, _ = table
    state, action, following = np.array(rows)[:, :3].T.astype(int)
    probability = np.array(rows)[:, 3]
    mdp = FiniteMDP(state, action, following, probability, pay[state, action, following], following == 4)
    moves = np.zeros((5, 2, 5))
    moves[state, action, following] = probability

    def value(policy):
        chosen = moves[range(4), policy]
        return np.linalg.solve(np.eye(4) - 0.9 * chosen[:, :4], (chosen * pay[range(4), policy]).sum(1))

    assert solve(mdp, 0.9).values[:4] == pytest.approx(
        np.max([value(p) for p in itertools.product((0, 1), repeat=4)], axis=0)
    )


def test_nested_prev_is_two_steps_back_in_the_table():
    """Only a step back to where it came from is paid, so the best it can do is to rock for ever."""
    _, solution = solved(corridor("s == prev(prev(s)) and s != prev(s)"))
    assert solution.q[0].max() == pytest.approx(0.9 / (1 - 0.9))
