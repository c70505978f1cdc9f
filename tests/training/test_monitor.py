"""The monitor's figures, alarms and state, on made-up steps and on real trainings."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from rewards import CASES
from support import BACKENDS, ROOT, converted, spec
from toys import audited, walker

import rewardkg
from rewardkg.store.runs import load_run
from rewardkg.store.store import open_store
from rewardkg.training.watching.blocks import Columns
from rewardkg.training.watching.periods import EpisodeTally

OVERS = {"sum": sum, "mean": np.mean, "min": min, "max": max, "last": lambda values: values[-1]}
METRICS = {over: {"expr": "x", "over": over} for over in OVERS}
METRICS |= {f"{over}_when": {"expr": "x", "over": over, "when": "y > 0"} for over in OVERS}
MEASURED = spec("x", {"x": {}, "y": {}}, objective={"description": "", "metrics": METRICS})
TEN_STEPS = {"max_steps": 10, "time_limit": "truncate"}


def costly(**keys):
    objective = {"description": "", "metrics": {"height": {"expr": "x", "over": "mean", "at_least": 0.5}}}
    keys = {"objective": objective, "shaping": {"cost": {"expr": "y ** 2", "weight": -1}}} | keys
    return spec("x", {"x": {}, "y": {}}, environment=TEN_STEPS, **keys)


def feed(monitor, signals_at, steps, backend="numpy", count=32, first=0):
    """`signals_at` gives x and y for a step and a generator."""
    reward, random = rewardkg.compile(monitor.spec, backend, guard=False, metrics=True), np.random.default_rng(0)
    reward.reset(converted({"x": np.zeros(count)}, backend, np.float32))
    for step in range(first, first + steps):
        x, y = signals_at(step, random)
        signals = converted({"x": np.broadcast_to(x, count), "y": np.broadcast_to(y, count)}, backend, np.float32)
        out = reward.step(signals, progress=step / (first + steps))
        monitor.update(out, signals["y"], signals)
        reward.reset(signals, out.truncated)
    monitor.flush()
    return monitor


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 9), min_size=1, max_size=8), st.booleans())
def test_episodes_are_the_same_however_they_fall_into_blocks(seed, lengths, are_fresh):
    random, columns, steps = np.random.default_rng(seed), Columns(MEASURED), sum(lengths)
    x, holds, ends = random.normal(size=(steps, 3)), random.random((steps, 3)) < 0.4, random.random((steps, 3)) < 0.25
    values = np.stack([x, ends, 0 * x, x, *[x] * 10, *[holds] * 5], 1)
    tally = EpisodeTally(MEASURED, columns, 3, are_fresh)
    found = [tally.add(block, None) for block in np.split(values, np.cumsum(lengths)[:-1])]
    for row in range(3):
        expected = []
        for steps_of in np.split(np.arange(steps), np.flatnonzero(ends[:, row]) + 1)[0 if are_fresh else 1 : -1]:
            own, kept = x[steps_of, row], x[steps_of, row][holds[steps_of, row]]
            partly = [fold(kept) if len(kept) or over == "sum" else np.nan for over, fold in OVERS.items()]
            expected.append([len(own), own.sum(), 1, own.sum(), *(fold(own) for fold in OVERS.values()), *partly])
        got = np.hstack([episodes[:, owners == row] for episodes, owners in found]).T
        np.testing.assert_allclose(got, np.reshape(expected, got.shape), atol=1e-9)


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_back_end_gives_the_same_figures(backend):
    reward = costly(constraints={"low": {"require": "y < 2.5"}})
    monitor = feed(rewardkg.TrainingMonitor(reward), lambda step, _: (0.25, 3.0 * (step % 2)), 40, backend)
    assert monitor.scalars() == pytest.approx(
        {"step/paid": -4.25, "terms/r": 0.25, "terms/cost": -4.5, "violations/low": 0.5, "step/metrics/height": 0.25}
        | {"episode/steps": 10, "episode/paid": -42.5, "episode/metrics/height": 0.25}
        | {"actions/spread": 3 / 2**0.5, "weights/r": 1, "weights/cost": -1}
    )


def test_a_step_of_another_reward_or_without_metrics_is_refused():
    for compiled, words in (
        (rewardkg.compile(costly()), "metrics=True"),
        (rewardkg.compile(MEASURED, metrics=True), "another spec"),
    ):
        compiled.reset({"x": np.zeros(2)})
        with pytest.raises(rewardkg.RewardKGError, match=words):
            rewardkg.TrainingMonitor(costly()).update(compiled.step({"x": np.zeros(2), "y": np.zeros(2)}))


def test_a_metric_that_is_no_number_is_reported_once_and_left_out(capsys):
    objective = {"description": "", "metrics": {"root": {"expr": "y", "over": "mean", "at_least": 9}}}
    monitor = rewardkg.TrainingMonitor(costly(objective=objective, shaping={}), 6400)
    feed(monitor, lambda *_: (1, np.where(np.arange(32) == 3, np.nan, 2)), 200)
    assert capsys.readouterr().err.count("`root` is not a finite number") == 1
    assert (monitor.scalars()["episode/metrics/root"], monitor.scalars()["step/metrics/root"]) == (2, 2)
    assert "on 200 steps" in monitor.record().notes[0]


def retreating(step, random):
    """The actions die away, which saves their cost, and nothing is achieved."""
    return 0.0, random.normal(0, np.exp(-step / 150), 32)


def test_a_resumed_monitor_goes_on_and_repeats_no_alarm(capsys):
    first = feed(rewardkg.TrainingMonitor(costly(), 64_000), retreating, 400)
    assert [(one.rule, one.term) for one in first.alarms] == [("exploration-collapsed", "cost")]
    second = rewardkg.TrainingMonitor(costly(), 64_000)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    feed(second, retreating, 400, first=400)
    assert [one.rule for one in second.alarms] == ["exploration-collapsed", "reward-up-objective-flat"]
    assert (second.steps, capsys.readouterr().err.count("alarm[")) == (25_600, 2)
    with pytest.raises(rewardkg.RewardKGError, match="another reward"):
        rewardkg.TrainingMonitor(MEASURED).load_state_dict(first.state_dict())


def test_a_curriculum_fakes_no_rise():
    easing = {"cost": {"expr": "y ** 2", "weight": {"schedule": {0: -1, 0.3: -0.1}, "interpolate": "linear"}}}
    monitor = rewardkg.TrainingMonitor(costly(shaping=easing), 32_000)
    assert feed(monitor, lambda _, random: (0.0, random.normal(0, 1, 32)), 1000).alarms == []


def test_a_metric_that_falls_back_while_the_reward_rises_is_an_alarm():
    reward = costly(shaping={"lure": {"expr": "y"}})
    course = lambda step, random: (random.normal(np.interp(step, [0, 200, 600], [0, 0.7, 0.1]), 0.1, 32), step / 100)  # noqa: E731
    (alarm, *_) = feed(rewardkg.TrainingMonitor(reward, 32_000), course, 600).alarms
    assert (alarm.rule, alarm.term) == ("objective-falling", "lure")


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_spike_names_its_term_and_environment_and_keeps_the_steps_before(cli, backend):
    def blowing_up(step, random):
        y = random.normal(0, 1, 32)
        y[7] = {303: 5, 304: 9, 305: 4000}.get(step, y[7])
        return 0.6, y

    rewardkg.save(costly(), "c.yaml")
    (alarm,) = feed(rewardkg.TrainingMonitor("c.yaml"), blowing_up, 400, backend).alarms
    assert (alarm.rule, alarm.term, alarm.environment, alarm.step) == ("term-spike", "cost", 7, 306 * 32)
    assert rewardkg.replay.replay("c.yaml", alarm.log).rewards[-3:] == pytest.approx([-24.4, -80.4, -16e6])
    assert cli("replay", "c.yaml", alarm.log).code == 0

    unsaved = rewardkg.TrainingMonitor("c.yaml", store="other-store", save_spikes=False)
    assert [one.log for one in feed(unsaved, blowing_up, 400, backend).alarms] == [None]
    assert not Path("other-store").exists()


@pytest.mark.parametrize(
    "term",
    [
        {"expr": "1e-3 * y + 100 * (x > 5)"},
        {"expr": "exp(-abs(x - 9))", "weight": 1e4},
        {"expr": "abs(y)", "weight": {"schedule": {0: -0.01, 0.5: -50}}},
    ],
)
def test_a_bonus_a_bounded_term_and_a_schedule_are_no_spikes(term):
    monitor = rewardkg.TrainingMonitor(costly(base={"r": term}, shaping={"idle": {"expr": "0.01"}}))
    feed(monitor, lambda step, random: (9.0 * (step == 350), random.normal(0, 1, 32)), 400)
    assert [one for one in monitor.alarms if one.rule == "term-spike"] == []


@pytest.mark.slow
def test_memory_does_not_grow_with_the_steps():
    monitor, sizes = rewardkg.TrainingMonitor(costly(), verbose=False), []
    reward = rewardkg.compile(costly(), metrics=True)
    signals = {"x": np.zeros(128), "y": np.ones(128)}
    reward.reset(signals)
    out = reward.step(signals, truncated=np.ones(128, bool))
    tracemalloc.start()
    for steps in (8000, 16_000):
        for _ in range(steps):
            monitor.update(out, signals["y"], signals)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.3 * sizes[0] and len(monitor.record().curve) <= 400


@pytest.mark.parametrize("mode", list(gymnasium.vector.AutoresetMode)[:2])
def test_a_wrapped_batch_feeds_the_monitor_and_a_reset_is_no_step(mode):
    monitor = rewardkg.TrainingMonitor(reward := walker("v"))
    batch = gymnasium.make_vec("toys:Walker-v0", 2, "sync", {"autoreset_mode": mode})
    env = rewardkg.wrap(batch, reward, monitor=monitor)
    env.reset(seed=0)
    for _ in range(50):
        env.step(np.full((2, 1), 0.5))
    figures = monitor.scalars()
    assert [figures[key] for key in ("episode/steps", "episode/metrics/speed", "terms/r")] == [20, 0.5, 0.5]


@pytest.mark.slow
def test_it_needs_neither_torch_nor_gymnasium():
    program = (
        "import sys, rewardkg; rewardkg.TrainingMonitor('pendulum-v1'); print({'torch', 'gymnasium'} & {*sys.modules})"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "set()\n"
    )


@pytest.mark.parametrize(
    ("name", "rule", "term"),
    [
        ("lane-hurried", "learning-to-quit", "time"),
        ("lift-calm", "exploration-collapsed", "calm"),
        ("lift-high", "reward-up-objective-flat", "high"),
        ("lane-careful", None, None),
        ("drone-sparse", None, None),
    ],
)
@pytest.mark.slow
def test_ppo_raises_the_alarm_that_fits_and_a_slow_start_raises_none(name, rule, term):
    run = audited(CASES[name].spec, CASES[name].steps)
    raised = [(one.rule, one.term) for one in run.alarms]
    assert (rule, term) in raised if rule else (raised, run.verdict.word) == ([], "met")


def test_train_stops_at_an_alarm_records_it_and_draws_it(cli):
    rewardkg.save(CASES["lane-hurried"].spec, "lane.yaml")
    ran = cli("train", "lane.yaml", "--steps", 100_000, "--stop-on-alarm", "--format", "json")
    result = json.loads(ran.out)
    (alarm,) = result["alarms"]
    assert (alarm["rule"], result["steps"] < 40_000, ran.err.count("alarm[")) == ("learning-to-quit", True, 1)
    assert load_run(open_store(None), result["run"]).alarms == (rewardkg.Alarm(**alarm),)
    assert [(row["step"], row["term"]) for row in rewardkg.query("alarms")] == [(alarm["step"], "time")]
    assert (cli("report").code, cli("check", "reward-store").out) == (0, "Checked 1 file: no findings.\n")
    assert "learning-to-quit" in Path("report.html").read_text()


@pytest.mark.slow
def test_several_processes_count_all_steps_and_pay_the_same_weights(tmp_path):
    command = [sys.executable, ROOT / "tests" / "training" / "two_ranks.py", tmp_path / "meeting"]
    settings = os.environ | {
        "PYTHONPATH": f"{ROOT / 'tests'}:{ROOT / 'benchmarks' / 'labelled'}",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ranks = [subprocess.Popen([*command, rank], env=settings, stdout=subprocess.PIPE, text=True) for rank in "01"]
    first, second = (json.loads(one.communicate(timeout=120)[0].splitlines()[-1]) for one in ranks)
    assert first == second and first["steps"] == 2 * 32 * 1024 and len(first["changes"]) > 1


def test_an_alarm_stops_a_loop_that_logs_before_any_block_is_full():
    monitor = rewardkg.TrainingMonitor(costly(), 64_000, stop_on_alarm=True, verbose=False)
    with pytest.raises(rewardkg.TrainingStopped, match="exploration-collapsed"):
        feed(monitor, lambda step, random: (step % 4 or monitor.scalars()) and retreating(step, random), 400)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_metrics_when_is_followed_on_every_back_end(backend):
    monitor = feed(rewardkg.TrainingMonitor(MEASURED), lambda step, _: (step, step % 2), 4, backend)
    assert [monitor.scalars()[f"step/metrics/{name}"] for name in ("mean", "mean_when")] == [1.5, 2]
