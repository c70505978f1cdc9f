"""Whatever a log's layout, order, format, encoding and line ending: the clean figures, or a refusal with its cause."""

import loggers
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support import spec

import rewardkg

PAYS = {
    "x - prev(x) - sum(action ** 2)": lambda before, action, after: after - before - (action**2).sum(),
    "x - sum(action ** 2)": lambda before, action, after: after - (action**2).sum(),
    "1": lambda before, action, after: 1.0,
}


def reward(term):
    return spec(
        term,
        {"x": {}, "action": {"shape": [2]}},
        environment={"max_steps": loggers.MAX_STEPS, "time_limit": "truncate"},
        objective={"description": "Stay positive.", "metrics": {"far": {"expr": "x", "over": "last", "at_least": -9}}},
        constraints={"near": {"require": "x < 10 and all(abs(action) < 2)"}},
    )


def forms(test):
    choices = (
        PAYS,
        loggers.LAYOUTS,
        loggers.ORDERS,
        loggers.TEXT + loggers.BINARY,
        loggers.ENCODINGS,
        loggers.NEWLINES,
    )
    optional = st.sets(st.sampled_from(["step", "reward"]))
    return given(st.tuples(*(st.sampled_from(list(one)) for one in choices)), optional, st.integers(0, 10**6))(test)


def logged(form, left_out, seed, folder, spoil=None):
    term, layout, order, *file = form
    random = np.random.default_rng(seed)
    episodes = loggers.some_episodes(random, PAYS[term])
    rows = loggers.in_order([loggers.rows_of(episode, layout) for episode in episodes], order, random)
    left_out = left_out - {"step"} if order in ("newest first", "shuffled") else left_out
    rows = [{name: value for name, value in row.items() if name not in left_out} for row in rows]
    if spoil:
        spoil(rows, random)
    return episodes, loggers.written(rows, folder, *file)


def judged(term, log, layout=None):
    try:
        return rewardkg.evaluate(reward(term), log=log, record=False, layout=layout)
    except rewardkg.RewardError as refusal:
        return str(refusal)


@settings(max_examples=120)
@forms
@pytest.mark.slow
def test_every_form_gives_the_clean_figures_or_says_why_not(tmp_path_factory, form, left_out, seed):
    term, layout, order = form[:3]
    episodes, log = logged(form, left_out, seed, tmp_path_factory.mktemp("log"))
    result = judged(term, log)
    lacks_a_state = layout == "before" or (layout == "after" and "prev" in term)
    if isinstance(result, str):
        assert "--layout" in result, result
        is_in_doubt = layout in ("after", "before") or (order == "joined" and "step" in left_out)
        assert is_in_doubt, result
        rows = {"zeros on reset": "reset-row", "prev": "", "next": ""}.get(layout, layout)
        result = judged(term, log, rows + ",joined" * (order == "joined"))
    if lacks_a_state:
        assert ("add `" in result) if isinstance(result, str) else (result.verdict == "inconclusive"), result
        return
    assert not isinstance(result, str), result
    assert (result.verdict, result.paid.samples) == ("met", len(episodes)), result
    assert result.paid.mean == pytest.approx(np.mean([sum(rewards) for _, _, rewards in episodes]))
    assert result.metrics["far"].mean == pytest.approx(np.mean([x[-1] for x, _, _ in episodes]))


@settings(max_examples=80)
@forms
@pytest.mark.slow
def test_a_violation_on_any_row_is_never_safe(tmp_path_factory, form, left_out, seed):
    def spoil(rows, random):
        row = rows[random.integers(len(rows))]
        row[random.choice([name for name in row if name in ("x", "prev_x", "next_x", "action_1") and row[name]])] = 99.0

    _, log = logged(form, left_out, seed, tmp_path_factory.mktemp("log"), spoil)
    for layout in (None, "reset-row", "after", "before", "final-row"):
        result = judged(form[0], log, layout)
        assert isinstance(result, str) or result.verdict == "unsafe", (layout, result)
