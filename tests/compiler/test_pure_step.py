"""`initial_state`, `apply` and `restart`, and what is written on top of them."""

import gymnasium
import numpy as np
import pytest
from support import BACKENDS, converted, spec

import rewardkg
from rewardkg import RewardError, RewardKGError

pytestmark = pytest.mark.usefixtures("jax_float64")
every_backend = pytest.mark.parametrize("backend", BACKENDS)
CARRYING = spec(
    "m + prev(x)", memory={"m": {"update": "m + 10 * x"}}, environment={"max_steps": 2, "time_limit": "truncate"}
)


def x(backend, *values):
    return converted({"x": values}, backend)


@every_backend
def test_a_state_can_be_stepped_twice_and_is_never_changed(backend):
    reward = rewardkg.compile(CARRYING, backend)
    start = reward.initial_state(x(backend, 1, 2))
    after_three, first = reward.apply(start, x(backend, 3, 3))
    after_five, again = reward.apply(start, x(backend, 5, 5))
    assert first.total.tolist() == again.total.tolist() == [1, 2]
    assert reward.apply(after_three, x(backend, 0, 0))[1].total.tolist() == [33, 33]
    assert reward.apply(after_five, x(backend, 0, 0))[1].total.tolist() == [55, 55]


@every_backend
def test_a_restart_begins_memory_the_past_and_the_count_of_steps_anew(backend):
    reward = rewardkg.compile(CARRYING, backend)
    state, _ = reward.apply(reward.initial_state(x(backend, 1, 2)), x(backend, 3, 4))
    restarted = reward.restart(state, x(backend, 7, 8), [True, False])
    _, out = reward.apply(restarted, x(backend, 0, 0))
    assert (out.total.tolist(), out.truncated.tolist()) == ([7, 44], [False, True])
    assert reward.apply(state, x(backend, 0, 0))[1].total.tolist() == [33, 44]


@every_backend
@pytest.mark.parametrize("ids", [[0, 2], np.array([2, 0, 2]), slice(0, None, 2), "own array"])
def test_reset_takes_ids(backend, ids):
    ids = converted({"ids": [0, 2]}, backend, np.int64)["ids"] if isinstance(ids, str) else ids
    reward = rewardkg.compile(CARRYING, backend)
    reward.reset(x(backend, 1, 1, 1))
    reward.reset(x(backend, 5, 6, 7), ids=ids)
    reward.reset(x(backend, 9, 9, 9), ids=[])
    assert reward.step(x(backend, 0, 0, 0)).total.tolist() == [5, 1, 7]


@every_backend
def test_ids_and_masks_are_never_taken_for_each_other(backend):
    reward, signals = rewardkg.compile(CARRYING, backend), x(backend, 1, 1)
    reward.reset(signals)
    for keys, message in (
        ({"ids": [True, False]}, "`ids` must be whole numbers below 2"),
        ({"ids": [2]}, "`ids` must be whole numbers below 2"),
        ({"ids": [0.5]}, "`ids` must be whole numbers below 2"),
        ({"mask": [1, 0]}, "`mask` must be boolean"),
        ({"mask": [True, False], "ids": [0]}, "not both"),
    ):
        with pytest.raises(RewardError, match=message):
            reward.reset(signals, **keys)


@every_backend
def test_the_state_of_another_reward_is_refused(backend):
    other = rewardkg.compile(spec("sum(prev(x))", {"x": {"shape": [3]}}), backend)
    foreign = other.initial_state(converted({"x": np.ones((2, 3))}, backend))
    reward = rewardkg.compile(spec("prev(x)"), backend)
    with pytest.raises(RewardError, match="belongs to another reward"):
        reward.apply(foreign, x(backend, 1, 1))
    with pytest.raises(RewardError, match="expected a state"):
        reward.apply(x(backend, 1, 1), x(backend, 1, 1))


@every_backend
def test_the_zero_guard_pays_the_other_terms_and_marks_the_bad_one(backend):
    base = {"log": {"expr": "log(x)", "group": "task"}, "one": {"expr": "x * 0 + 1"}, "off": {"expr": "x", "weight": 0}}
    reward = rewardkg.compile(spec(base=base, clip=(-5, 5)), backend, guard="zero")
    reward.reset(x(backend, 1, 1, 1))
    out = reward.step(x(backend, np.e, 0, -1))
    assert out.total.tolist() == pytest.approx([2, 1, 1])
    assert out.terms["log"].tolist() == out.groups["task"].tolist() == pytest.approx([1, 0, 0])
    marks = {name: values.tolist() for name, values in out.non_finite.items()}
    assert marks == {"log": [False, True, True], "one": [False] * 3, "off": [False] * 3}


def test_an_unknown_guard_is_refused():
    with pytest.raises(RewardKGError, match="not 'zeros'"):
        rewardkg.compile(CARRYING, guard="zeros")


GROUPED = {
    "base": {"a": {"expr": "x", "group": "task"}, "b": {"expr": "x", "weight": 10}},
    "shaping": {
        "c": {"expr": "x", "weight": 100, "group": "task"},
        "d": {"expr": "x", "weight": -1, "group": "style"},
        "e": {"expr": "x", "weight": 0, "group": "unused"},
    },
}


@every_backend
def test_a_group_is_the_sum_of_its_terms_before_the_clip(backend):
    reward = rewardkg.compile(spec(**GROUPED, clip=(None, 5)), backend)
    out = reward.score({}, x(backend, 1, 2))
    groups = {name: values.tolist() for name, values in out.groups.items()}
    assert (groups, out.total.tolist()) == ({"task": [101, 202], "style": [-1, -2], "unused": [0, 0]}, [5, 5])


def test_groups_survive_the_graph_and_change_no_meaning():
    grouped = spec(**GROUPED)
    assert rewardkg.from_graph(rewardkg.to_graph(grouped)) == grouped
    plain = {role: {name: term | {"group": None} for name, term in terms.items()} for role, terms in GROUPED.items()}
    assert rewardkg.diff(spec(**plain), grouped).change == "cosmetic"


def test_wrap_takes_overrides_and_reports_groups():
    grouped = spec(signals={"x": {"from": "obs[0]"}}, **GROUPED)
    env = rewardkg.wrap(gymnasium.make("CartPole-v1"), grouped, overrides={"c": 2})
    env.reset(seed=0)
    observation, paid, _, _, info = env.step(0)
    assert (paid, info["reward_groups"]["task"]) == pytest.approx((12 * observation[0], 3 * observation[0]))


def test_a_reward_is_resolved_once_and_validated_once(calls):
    loaded = rewardkg.load("go1")
    calls.clear()
    rewardkg.compile(loaded)
    assert calls == {"resolve": 1, "validate": 1}
