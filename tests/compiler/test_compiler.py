import math

import numpy as np
import pytest
from support import play, spec, totals

import rewardkg
from rewardkg.compiler.live import LiveValues
from rewardkg.compiler.lowering import LoweredReward
from rewardkg.graph.vocabulary import RKG, double
from rewardkg.spec.resolved import resolve

FALL = {"fell": {"when": "x < 0", "outcome": "failure"}}


def xs(*values):
    return [{"x": value} for value in values]


def test_per_second_is_multiplied_by_dt_once_however_often_it_is_compiled():
    alive = spec({"expr": 1, "per": "second"}, environment={"dt": 0.02})
    assert [sum(totals(alive, {}, xs(*[0] * 500))) for _ in range(2)] == pytest.approx([10, 10])


def test_the_step_of_a_fall_is_not_paid_as_alive():
    outs = play(spec("not fell", endings=FALL), {}, xs(*[1] * 9, -1))
    assert sum(out.total.item() for out in outs) == 9
    assert [out.terminated.item() for out in outs] == [False] * 9 + [True]


def test_the_caller_may_reuse_one_array():
    reward, x, paid = rewardkg.compile(spec("x - prev(x)")), np.zeros(1), []
    reward.reset({"x": x})
    for x[0] in (1, 2, 2):
        paid.append(reward.step({"x": x}).total.item())
    assert paid == [1, 1, 0]


@pytest.mark.parametrize(
    ("interpolate", "expected"), [("step", {0: 1, 0.25: 1, 0.5: 0, 1: 0}), ("linear", {0: 1, 0.25: 0.5, 0.5: 0, 1: 0})]
)
def test_a_scheduled_weight_is_logged_as_paid(interpolate, expected):
    fading = {"expr": "x", "weight": {"schedule": {0.5: 0, 0: 2}, "interpolate": interpolate}}
    for progress, paid in expected.items():
        (out,) = play(spec("3", shaping={"fading": fading}), {}, xs(0.5), progress)
        assert (out.terms["fading"].item(), out.total.item()) == (paid, 3 + paid)


def test_a_scheduled_parameter_holds_its_first_value_before_its_first_point():
    moving = spec("sum(goal) - x", parameters={"goal": {"schedule": {0.5: [1, 2], 1: [3, 6]}, "interpolate": "linear"}})
    assert [totals(moving, {}, xs(0), progress)[0] for progress in (0, 0.75, 1)] == [3, 6, 9]
    with pytest.raises(rewardkg.RewardError, match="from 0 to 1"):
        totals(moving, {}, xs(0), 5000)


@pytest.mark.parametrize("length", [1, 10])
def test_a_constant_potential_adds_up_to_minus_itself(length):
    outs = play(spec("0", gamma=0.9, endings=FALL, shaping={"p": {"potential": 10}}), {}, xs(*[1] * (length - 1), -1))
    assert sum(0.9**t * out.shaping.item() for t, out in enumerate(outs)) == pytest.approx(-10)


@pytest.mark.parametrize(
    ("kind", "flags", "paid"), [("truncate", (False, True), 0.9 * 4 - 2), ("terminate", (True, False), -2)]
)
def test_a_potential_is_zero_after_termination_but_not_truncation(kind, flags, paid):
    limited = spec("0", gamma=0.9, environment={"max_steps": 2, "time_limit": kind}, shaping={"p": {"potential": "x"}})
    first, last = play(limited, {"x": 1}, xs(2, 4))
    assert not first.terminated and not first.truncated
    assert (last.terminated.item(), last.truncated.item(), last.total.item()) == (*flags, pytest.approx(paid))


def test_termination_wins_over_truncation():
    (out,) = play(spec("truncated", endings=FALL), {}, [{"x": -1, "truncated": True}])
    assert (out.terminated.item(), out.truncated.item(), out.total.item()) == (True, False, 0)


def test_the_clip_leaves_out_potentials_and_after_clip_terms():
    shaping = {"late": {"expr": -1, "after_clip": True}, "p": {"potential": "x"}}
    outs = play(spec("x", gamma=0.5, clip=[0, None], shaping=shaping), {"x": 0}, xs(-0.5, -1.7))
    assert [out.clip_adjustment.item() for out in outs] == [0.5, 1.7]
    assert [out.total.item() for out in outs] == pytest.approx([-1.25, -1.35])


def test_constraints_are_reported_or_end_the_episode_and_are_never_paid():
    limits = {
        "soft": {"require": "x < 1", "on_violation": "report"},
        "hard": {"require": "x < 2", "on_violation": "terminate"},
    }
    outs = play(spec("1", constraints=limits), {}, xs(0, 1, 2))
    seen = [
        (o.violations["soft"].item(), o.violations["hard"].item(), o.terminated.item(), o.total.item()) for o in outs
    ]
    assert seen == [(False, False, False, 1), (True, False, False, 1), (True, True, True, 1)]


def test_memory_updates_all_read_the_carried_values():
    swapping = spec("a", memory={"a": {"initial": 1, "update": "b"}, "b": {"initial": 2, "update": "a"}})
    assert totals(swapping, {}, xs(0, 0, 0)) == [1, 2, 1]


def test_a_masked_reset_clears_air_time_for_that_environment_alone():
    flying = spec("air + dt", environment={"dt": 0.1}, memory={"air": {"update": "(air + dt) * x"}})
    reward, signals = rewardkg.compile(flying), {"x": np.ones(2)}
    reward.reset(signals)
    for _ in range(8):
        out = reward.step(signals)
    assert out.total == pytest.approx([0.8, 0.8])
    reward.reset(signals, mask=np.array([True, False]))
    assert reward.step(signals).total == pytest.approx([0.1, 0.9])


def test_initial_wins_over_the_reset_and_nested_prev_stops_there():
    assert totals(spec("prev(prev(x))", {"x": {"initial": 7}}), {"x": 100}, xs(1, 2, 3)) == [7, 7, 1]


def test_action_rate_starts_from_zero():
    steps = [{"action": value} for value in (0, 0, 1)]
    assert totals(spec("(action - prev(action)) ** 2", {"action": {}}), {"action": 5}, steps) == [0, 0, 1]


def test_a_term_that_is_switched_off_needs_no_signals():
    (out,) = play(spec("x", {"x": {}, "y": {}}, shaping={"off": {"expr": "log(prev(y))", "weight": 0}}), {}, xs(1))
    assert (out.terms["off"].item(), out.total.item()) == (0, 1)


def test_a_reward_that_reads_nothing_takes_its_batch_from_what_it_is_given():
    reward = rewardkg.compile(spec("1"))
    reward.reset({})
    assert reward.step({}, terminated=np.zeros(3, bool)).total.tolist() == [1, 1, 1]
    reward.reset({"x": np.zeros(2)})
    assert reward.step({}).total.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ({"x": np.zeros((8, 1))}, r"`x` has shape \(8, 1\), but must have \(8,\)"),
        ({"x": np.zeros(1)}, r"`x` has shape \(1,\)"),
        ({"x": 1.0}, r"`x` has shape \(\)"),
        ({"X": np.zeros(8)}, "`x` is missing .there is a `X`"),
        ({"x": ["a"] * 8}, "`x` is not an array of numbers"),
    ],
)
def test_bad_signals_are_named(signals, message):
    reward = rewardkg.compile(spec("x - prev(x)"))
    reward.reset({"x": np.zeros(8)})
    reward.step({"x": np.zeros(8)})
    with pytest.raises(rewardkg.RewardError, match=message):
        reward.step(signals)


def test_bad_calls_are_named():
    reward, signals = rewardkg.compile(spec("x - prev(x)")), {"x": np.zeros(2)}
    with pytest.raises(rewardkg.RewardError, match="call `reset`"):
        reward.step(signals)
    with pytest.raises(rewardkg.RewardError, match=r"`x` is missing.*at reset"):
        reward.reset({})
    reward.reset(signals)
    with pytest.raises(rewardkg.RewardError, match="not a list of ids"):
        reward.reset(signals, mask=[0, 1])
    with pytest.raises(rewardkg.RewardError, match="`terminated` has shape"):
        reward.step(signals, terminated=np.zeros((2, 1), bool))
    with pytest.raises(rewardkg.RewardKGError, match="no back end 'cupy'"):
        rewardkg.compile(spec(), "cupy")


@pytest.mark.parametrize("backend", ["numpy", "torch", "numba"])
@pytest.mark.parametrize("bad", [math.inf, math.nan])
def test_a_term_that_is_not_finite_is_named_even_under_a_clip(backend, bad):
    clipped = spec("1", shaping={"height": {"expr": "x ** 2", "weight": -1}}, clip=[0, None])
    guarded, unguarded = (rewardkg.compile(clipped, backend, guard=guard) for guard in (True, False))
    signals = {"x": np.array([0, 0, bad])}
    for reward in (guarded, unguarded):
        reward.reset(signals)
    with pytest.raises(rewardkg.RewardError, match=r"term `height` is .* in environment 2"):
        guarded.step(signals)
    assert unguarded.step(signals).total[0] == 1


def test_score_relabels_a_goal_and_leaves_the_state_alone():
    reward = rewardkg.compile("goal-reaching")
    achieved = np.array([[0, 0, 0], [1.0, 0, 0]])
    assert reward.score({}, {"achieved": achieved, "desired": achieved[[1, 1]]}).total.tolist() == [-1, 0]

    reward = rewardkg.compile(spec("x - prev(x)", gamma=0.5, shaping={"p": {"potential": "x"}}))
    reward.reset({"x": [10.0]})
    assert reward.score({"x": [1, 1]}, {"x": [4, 4]}, terminated=[False, True]).total.tolist() == [4, 2]
    assert reward.step({"x": [12.0]}).base.item() == 2


@pytest.mark.parametrize("stateful", [spec("prev(prev(x))"), spec("m", memory={"m": {"update": "x"}})])
def test_score_refuses_what_one_transition_cannot_tell(stateful):
    with pytest.raises(rewardkg.RewardError, match="memory or a nested `prev`"):
        rewardkg.compile(stateful).score({"x": [0]}, {"x": [1]})


def test_the_compiler_reads_the_tree_and_not_its_text():
    graph = rewardkg.to_graph(spec("x + 1"))
    graph.set((graph.value(predicate=RKG.value, object=double(1)), RKG.value, double(5)))
    assert totals(graph, {}, xs(1)) == [6]


def test_an_invalid_graph_does_not_compile():
    graph = rewardkg.to_graph(spec())
    graph.set((next(graph.subjects(RKG.gamma)), RKG.gamma, double(1.5)))
    with pytest.raises(rewardkg.InvalidReward, match="invalid-discount"):
        rewardkg.compile(graph)


def test_shared_parts_are_computed_once_and_constants_are_folded():
    twice = spec("exp(x) * (2 * pi + sqrt(k))", parameters={"k": 4}, shaping={"again": {"expr": "exp(x) + 1"}})
    step = LoweredReward(resolve(twice), LiveValues(resolve(twice))).step
    computed = [node.op.name for node in step.nodes if node.value is None]
    assert (computed.count("exp"), computed.count("sqrt")) == (1, 0)


def value_of(text, **signals):
    declared = {name: {"shape": np.shape(value)} for name, value in signals.items()}
    return totals(spec(text, declared, parameters={"feet": [2, 0], "table": [[1, 2], [3, 4], [5, 6]]}), {}, [signals])[
        0
    ]


ROOT_HALF = math.sqrt(0.5)


@pytest.mark.parametrize(
    ("text", "signals", "expected"),
    [
        ("wrap_angle(x)", {"x": -4}, 2.2831853),
        ("quat_angle([1, 0, 0, 0], q)", {"q": [ROOT_HALF, 0, 0, ROOT_HALF]}, math.pi / 2),
        ("quat_angle(q, -q)", {"q": [0.5] * 4}, 0),
        ("quat_rotate_inverse(q, [1, 0, 0])[1]", {"q": [ROOT_HALF, 0, 0, ROOT_HALF]}, -1),
        ("dot(v[feet], [1, 10])", {"v": [1, 2, 3]}, 13),
        ("table[s, a] + table[-s][0]", {"s": 2, "a": 1}, 9),
        ("var(v)", {"v": [1, 3]}, 1),
        ("(x > 0) + (x > 1) - (x > 5)", {"x": 2}, 2),
        ("clip(x, None, 1)", {"x": 2}, 1),
        ("sum + sum([sum, 1])", {"sum": 2}, 5),
        ("tolerance(x, [0, 1])", {"x": 1.01}, 0),
        ("tolerance(x, (0, 1), margin=m)", {"x": 3, "m": 2}, 0.1),
        ("tolerance(x, (0, 1), margin=m)", {"x": 3, "m": 0}, 0),
    ],
)
def test_worked_values(text, signals, expected):
    assert value_of(text, **signals) == pytest.approx(expected, abs=1e-7)


def test_an_index_that_is_out_of_range_at_run_time_is_an_error():
    with pytest.raises(rewardkg.RewardError, match="nan"):
        value_of("table[s, 0]", s=3)


SIGMOIDS = {
    "gaussian": lambda d, p: p ** (d * d),
    "hyperbolic": lambda d, p: 1 / math.cosh(d * math.acosh(1 / p)),
    "long_tail": lambda d, p: 1 / (1 + d * d * (1 / p - 1)),
    "reciprocal": lambda d, p: 1 / (1 + d * (1 / p - 1)),
    "cosine": lambda d, p: (1 + math.cos(y)) / 2 if (y := d * math.acos(2 * p - 1)) < math.pi else 0,
    "linear": lambda d, p: max(1 - d * (1 - p), 0),
    "quadratic": lambda d, p: max(1 - d * d * (1 - p), 0),
    "tanh_squared": lambda d, p: 1 - math.tanh(d * math.atanh(math.sqrt(1 - p))) ** 2,
}


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
def test_tolerance(sigmoid):
    soft = spec({"expr": f"tolerance(x, [1, 2], 2, '{sigmoid}', value_at_margin=0.2)", "range": [0, 1]})
    expected = [1, 1, 0.2, 0.2, SIGMOIDS[sigmoid](0.5, 0.2), SIGMOIDS[sigmoid](3, 0.2)]
    assert totals(soft, {}, xs(1, 1.5, 4, -1, 3, -5)) == pytest.approx(expected)
    assert not rewardkg.check(soft).findings
