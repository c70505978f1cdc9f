"""A verdict on a log rests on all of its rows, and on whole episodes."""

from pathlib import Path

import pytest
from support import spec

import rewardkg
from rewardkg.replay import agreement, replay

LASTING = {"description": "Last.", "metrics": {"steps": {"expr": "1", "over": "sum", "at_least": 5}}}
TEN_STEPS = {"max_steps": 10, "time_limit": "truncate"}
GENTLE = {"gentle": {"require": "force < 10"}}
ARM = spec("1", {"force": {}}, environment=TEN_STEPS, objective=LASTING, constraints=GENTLE)
ENDLESS = spec("1", {"force": {}}, objective=LASTING, constraints=GENTLE)


@pytest.fixture
def log(cli):
    def written(header, rows):
        Path("log.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in [[header], *rows]))
        return "log.csv"

    return written


def judged(log, reward=ARM, **more):
    return rewardkg.evaluate(reward, log=log, record=False, **more)


def steps(episode, count):
    return [(episode, 1, 1, int(t == count - 1)) for t in range(count)]


def test_a_first_row_with_a_reward_or_a_flag_is_a_step(log):
    crashes = [(episode, 99, 1, 1) for episode in range(2, 10)]
    result = judged(log("episode,force,reward,terminated", steps(0, 8) + steps(1, 8) + crashes))
    assert (result.verdict, result.paid.samples, result.metrics["steps"].mean) == ("unsafe", 10, 2.4)
    assert result.violations["gentle"].mean == 0.8


@pytest.mark.parametrize("row", [0, 11])
def test_a_violation_counts_at_a_reset_and_beyond_the_time_limit(log, row):
    result = judged(log("episode,force", [(e, 99 if (e, t) == (1, row) else 1) for e in (0, 1) for t in range(12)]))
    assert (result.verdict, f"`gentle` is first broken at row {14 + row}" in result.notes) == ("unsafe", True)


def test_zeros_that_stand_in_on_every_reset_row_break_nothing(log):
    reward = spec("1", {"height": {}}, objective=LASTING, constraints={"up": {"require": "height > 0.2"}})
    assert judged(log("episode,height", [(e, min(t, 1)) for e in (0, 1) for t in range(7)]), reward).verdict == "met"


def test_rows_with_the_state_before_the_step_are_not_guessed_at(log):
    rows = [(e, x, 5, done) for e in range(40) for x, done in ((0, 0), (5, 1))]
    with pytest.raises(rewardkg.RewardError, match="`--layout before` if each row is a step, with the state before"):
        judged(log("episode,x,action,terminals", rows), "navigation")
    result = judged("log.csv", "navigation", layout="before")
    assert (result.verdict, "lacks the state after" in result.reason) == ("inconclusive", True)
    with pytest.raises(rewardkg.RewardKGError, match="--layout sideways: give one of"):
        judged("log.csv", layout="sideways")


def test_the_final_state_of_rlds_is_read(log):
    rows = [(*row, e >= 0) for e in range(40) for row in ((0, 5, 1, 0), (5, 5, 0, 0), (10, 0, 0, 1))]
    path = log("x,action,is_first,is_last,extra", rows)
    assert judged(path, "navigation").metrics["success"].mean == 1
    assert replay("navigation", path).episodes["paid"].tolist() == [1.5 + 21.5] * 40
    assert agreement("navigation", "navigation", path).episodes == 40


def test_joined_recordings_are_split(log):
    rows = [(e, t, 1) for _ in range(2) for e in range(3) for t in range(4)]
    results = [judged(log("episode,step,force", rows))]
    with pytest.raises(rewardkg.RewardError, match=r"row 2 comes back at row 14.*--layout joined"):
        judged(log("episode,force", [(e, force) for e, _, force in rows]))
    results.append(judged("log.csv", layout="joined"))
    once = Path(log("episode,force", [(e, force) for e, _, force in rows[:12]])).read_text()
    Path("log.csv").write_text(once + once)
    results.append(judged("log.csv"))
    assert [(one.verdict, one.paid.samples, one.paid.mean) for one in results] == [("missed", 6, 3)] * 3


@pytest.mark.parametrize(
    ("header", "numbers", "words"),
    [
        ("step", [0, 1, 3, 4], "from 1 to 3 at row 4, so rows are missing"),
        ("step", [0, 1, 1, 2], "from 1 to 1 at row 4, so a row is repeated"),
        ("time", [0.9, 0.7, 0.1, 0.05], "goes back at row 3; give `--column step=time`"),
    ],
)
def test_a_step_column_shows_what_is_wrong(log, header, numbers, words):
    path = log(f"{header},force", [(number, 1) for number in numbers])
    with pytest.raises(rewardkg.RewardError, match=words):
        replay(ARM, path)
    assert replay(ARM, path, columns={"step": ""}).episodes["steps"].tolist() == [3]


def test_rows_follow_dates_when_asked_and_never_a_temperature(log):
    rows = [(f"2026-01-01 12:00:{second:02}", second) for second in (31, 20, 2, 1)]
    assert replay(spec("x"), log("time,x", rows), columns={"step": "time"}).rewards.tolist() == [2, 20, 31]
    assert replay(spec("x"), log("t,x", [(20.3, 0), (20.1, 1), (20.9, 2), (20.2, 3), (21, 4)])).rewards.tolist() == [
        1,
        2,
        3,
        4,
    ]


@pytest.mark.parametrize(("force", "verdict"), [(1, "met"), (99, "unsafe")])
def test_episodes_that_the_log_cut_off_count_only_for_violations(log, force, verdict):
    result = judged(
        log("env,force,truncated", [(e, force if t == 12 else 1, int(t == 10)) for t in range(13) for e in range(4)])
    )
    assert (result.verdict, result.metrics["steps"].mean, result.paid.samples) == (verdict, 10, 4)


def test_an_episode_that_the_log_begins_in_is_left_out(log):
    rows = [(e, t, 1) for e in range(3) for t in range(11)]
    assert judged(log("episode,step,force", rows[7:])).metrics["steps"].mean == 10


def test_padding_that_keeps_the_flag_is_no_episode(log):
    rows = [(e, 1, 1, int(t >= 5)) for t in range(9) for e in range(3)]
    result = judged(log("episode,force,reward,done", rows))
    assert (result.paid.samples, result.paid.mean) == (3, 6)


def test_a_flag_that_marks_a_start_is_named(log):
    path = log("episode,force,dones", [(e, 1, int(t == 0)) for e in range(3) for t in range(11)])
    with pytest.raises(rewardkg.RewardError, match="--column first=dones --column done="):
        judged(path)
    assert judged(path, columns={"first": "dones", "done": ""}).verdict == "met"


@pytest.mark.parametrize(
    ("reward", "header", "rows", "words"),
    [
        (ARM, "episode,force", [(e, 1) for e in (0, 1) for _ in range(8)], "short of the spec's `max_steps`"),
        (ARM, "episode,force,truncated", [(e, 1, t // 7) for e in (0, 1) for t in range(8)], "short of the spec's"),
        (ARM, "episode,force", [(e, 1) for e in (0, 1) for _ in range(14)], "is for a sum over `max_steps` of 10"),
        (ENDLESS, "episode,force,reward,done", steps(0, 6) + steps(1, 6) + steps(2, 9)[:-1], "no fair sample"),
        (
            ENDLESS,
            "episode,force,reward,done",
            steps(0, 6) + steps(1, 6)[:-1] + steps(2, 6),
            "in the middle of the log",
        ),
        (ENDLESS, "episode,force", [(0, 1)] * 7 + [(1, 1)] + [(2, 1)] * 7, "have one row"),
    ],
)
def test_less_than_the_whole_is_neither_met_nor_safe(log, reward, header, rows, words):
    result = rewardkg.evaluate(reward, log=log(header, rows))
    assert (result.verdict, words in result.reason) == ("inconclusive", True), result
    assert rewardkg.query("SELECT ?claim WHERE { ?claim a rkg:Safe }") == []


def test_the_whole_is_claimed_safe(log):
    assert (
        rewardkg.evaluate(ARM, log=log("episode,force", [(e, 1) for e in (0, 1) for _ in range(11)])).verdict == "met"
    )
    assert len(rewardkg.query("SELECT ?claim WHERE { ?claim a rkg:Safe }")) == 1


def test_an_ending_that_needs_a_flag_gets_it_or_is_refused(log):
    endings = {"fell": {"when": "terminated", "outcome": "failure"}}
    objective = {"description": "Never fall.", "metrics": {"falls": {"expr": "fell", "over": "last", "at_most": 0}}}
    reward = spec("1 + 0 * x", environment={"endings": endings}, objective=objective)
    rows = [(e, 1, int(t == 3)) for e in range(5) for t in range(4)]
    assert judged(log("episode,x,is_terminated", rows), reward).metrics["falls"].mean == 1
    with pytest.raises(rewardkg.RewardError, match=r"`falls` needs the simulator's `terminated` flag.*--column"):
        judged(log("episode,x,over", rows), reward)
    assert judged("log.csv", reward, columns={"terminated": "over"}).verdict == "missed"


def walking(**keys):
    objective = {"description": "Walk.", "metrics": {"pace": {"expr": "speed", "over": "mean", "at_least": 0.8}}}
    signals = {"speed": {}, "torque": {}, "slip": {}, "height": {}}
    return spec("speed", signals, environment=TEN_STEPS, **{"objective": objective} | keys)


@pytest.mark.parametrize(("stalls_at", "pace", "verdict"), [(10, 0.2, "missed"), (50, 1.0, "met")])
def test_episodes_that_are_longer_than_the_simulators_are_judged_whole(log, stalls_at, pace, verdict):
    path = log("episode,speed", [(e, int(t <= stalls_at)) for e in range(3) for t in range(51)])
    result = judged(path, walking())
    assert (result.verdict, result.metrics["pace"].mean, result.paid.mean) == (verdict, pytest.approx(pace), 50 * pace)
    assert any("up to 50 steps were judged whole" in note for note in result.notes)


def test_a_short_episode_among_long_ones_is_still_a_gap(log):
    rows = [(e, 1) for e, count in enumerate([30, 4, 30]) for t in range(count + 1)]
    assert judged(log("episode,speed", rows), walking()).verdict == "inconclusive"


FROM_HARDWARE = {
    "shaping": {"effort": {"expr": "torque ** 2", "weight": -1}, "grip": {"expr": "slip - prev(slip)", "weight": -1}},
    "endings": {"fell": {"when": "height < 0.1", "outcome": "failure"}},
}


@pytest.mark.parametrize(("speed", "verdict"), [(1, "met"), (0, "missed")])
def test_a_log_without_the_terms_signals_gets_a_verdict_and_a_list(cli, log, speed, verdict):
    rewardkg.save(walking(**FROM_HARDWARE), "w.yaml")
    path = log("episode,speed", [(e, speed) for e in range(3) for _ in range(11)])
    result = rewardkg.evaluate("w.yaml", log=path)
    assert (result.verdict, result.terms["r"].mean, result.paid.samples) == (verdict, 10 * speed, 0)
    assert "the terms `effort`, `grip` were not measured: the log has no `slip`, `torque`" in result.notes
    assert "the ending `fell` was not measured: the log has no `height`" in result.notes
    assert "not measured" in cli("evaluate", "w.yaml", "--log", path).out
    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)


@pytest.mark.parametrize("speed", [1, 0])
@pytest.mark.parametrize("unmeasured", ["constraint", "metric"])
def test_what_a_log_cannot_measure_is_never_met_or_safe(cli, log, unmeasured, speed):
    metrics = walking().objective.model_dump()["metrics"] | {"load": {"expr": "torque", "over": "max", "at_most": 1}}
    more = {
        "constraint": {"constraints": {"calm": {"require": "speed < 9"}, "gentle": {"require": "torque < 1"}}},
        "metric": {"objective": {"description": "Walk.", "metrics": metrics}},
    }
    result = rewardkg.evaluate(
        walking(**more[unmeasured]), log=log("episode,speed", [(e, speed) for e in range(3) for _ in range(11)])
    )
    assert result.verdict == ("inconclusive" if speed else "missed")
    assert any(f"the {unmeasured} " in note and "no `torque`" in note for note in result.notes)
    assert rewardkg.query("SELECT ?claim WHERE { ?claim a rkg:Claim }") == []
    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)


def test_a_log_that_measures_nothing_is_refused_with_all_that_it_lacks(log):
    reward = walking(constraints={"gentle": {"require": "torque < 1 and slip < 1"}})
    with pytest.raises(rewardkg.RewardError, match=r"metric `pace`.*also lacks `slip`, `torque`"):
        judged(log("episode,height", [(e, 1) for e in range(3) for _ in range(11)]), reward)
