"""Logs as other people's loggers write them. The reward pays `x - prev(x)` unless a test says otherwise."""

import json

import duckdb
import numpy as np
import pytest
from support import spec

import rewardkg
from rewardkg.replay import replay

PROGRESS = spec("x - prev(x)")
VECTOR = spec("sum(v)", {"v": {"shape": [2]}})


def paid(reward, path, **options):
    result = replay(reward, path, **options)
    return [episode.tolist() for episode in result.by_episode(result.rewards)]


def parquet(path, query):
    duckdb.execute(f"COPY ({query}) TO '{path}'")
    return path


@pytest.mark.parametrize("folder", ["x=7", "episode=7", "reward=sparse", "c0=7"])
def test_a_folders_name_is_no_column(tmp_path, save, folder):
    (tmp_path / folder).mkdir()
    text = save("episode,x,reward\n0,0,0\n0,5,5\n1,100,0\n1,102,2\n", f"{folder}/log.csv")
    table = parquet(tmp_path / folder / "log.parquet", f"FROM read_csv('{text}', hive_partitioning = false)")
    assert paid(PROGRESS, text) == paid(PROGRESS, table) == [[5], [2]]


@pytest.mark.parametrize("header", ["prev_x,pos", "prev_pos,pos", "pos,next_x", "pos,pos_next"])
def test_a_renamed_signal_keeps_its_other_columns(save, header):
    assert paid(PROGRESS, save(f"{header}\n0,5\n5,6\n6,7\n", "a.csv"), columns={"x": "pos"}) == [[5, 1, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "x,done\n0,0\n5,1\n100,0\n105,1",
        "x,Dones\n0,False\n5,True\n100,False\n105,True",
        "x,terminals,timeouts\n0,0,0\n5,1,0\n100,0,0\n105,0,1",
        "x,episode_id\n0,0\n5,0\n100,1\n105,1",
        "env_id,x\n0,0\n1,100\n0,5\n1,105",
        "env_id,episode,x\n0,0,0\n1,0,100\n0,0,5\n1,0,105",
        "x,x_next,done\n0,5,1\n100,105,1",
        "x_prev,x,done\n0,5,1\n100,105,1",
    ],
)
def test_the_usual_names_tell_episodes_and_steps_apart(save, text):
    assert paid(PROGRESS, save(text, "a.csv")) == [[5], [5]]


def test_the_names_of_offline_datasets_are_known(save):
    reward = spec("x - prev(x) + u", {"x": {"from": "obs[1]"}, "u": {"from": "action[0]"}})
    text = "observations_0,observations_1,actions_0,next_observations_0,next_observations_1\n9,0,10,9,5\n"
    assert paid(reward, save(text, "a.csv")) == [[15]]


def test_a_signal_called_x_next_is_not_the_next_x(save):
    assert paid(spec("x + x_next", {"x": {}, "x_next": {}}), save("x,x_next\n0,0\n1,10\n", "a.csv")) == [[11]]


@pytest.mark.parametrize(
    ("text", "cut_short"),
    [
        ("x,done\n0,0\n1,1\n0,0\n1,0\n2,1", [False, True]),
        ("x,done,truncated\n0,0,0\n1,1,1\n0,0,0\n1,1,0", [True, False]),
        ("x,done,terminated\n0,0,0\n1,1,0\n0,0,0\n1,1,1", [True, False]),
    ],
)
def test_done_is_a_termination_unless_something_says_otherwise(save, text, cut_short):
    reward = spec("x", environment={"max_steps": 2, "time_limit": "truncate"})
    assert replay(reward, save(text, "a.csv")).episodes["truncated"].tolist() == cut_short


@pytest.mark.parametrize("later", ["c", '5"', '"c'])
def test_an_unclosed_quote_is_named(save, later):
    with pytest.raises(rewardkg.RewardError, match="row 3 opens a quote"):
        replay(PROGRESS, save(f'x,note\n0,a\n1,"b\n2,c\n3,{later}\n4,d\n', "a.csv"))


def test_quotes_that_hide_no_row_are_read(save):
    assert paid(PROGRESS, save('x,note\n0,"two\nlines"\n1,a 5" wheel\n3,"a, ""b"""\n', "a.csv")) == [[1, 2]]


def test_more_elements_than_the_signal_has_are_refused(tmp_path, save):
    for log in (
        parquet(tmp_path / "a.parquet", "SELECT [i, i, i] AS v FROM range(3) t(i)"),
        parquet(tmp_path / "b.parquet", "SELECT range(2 + (i = 2)::INT) AS v FROM range(3) t(i)"),
        save("v_0,v_1,v_2\n0,0,0\n1,1,1", "a.csv"),
        save("v_0,v_1,next_v_0,next_v_1,next_v_2\n0,0,1,1,1", "b.csv"),
    ):
        with pytest.raises(rewardkg.RewardError, match=r"`v` has shape \[2\], but the log holds more .*v_2`"):
            replay(VECTOR, log)
    with pytest.raises(rewardkg.RewardError, match="such as `x_1`"):
        replay(PROGRESS, save("x_0,x_1\n0,0\n1,1", "a.csv"))


def test_lists_may_be_null_on_the_reset_row_and_nested(tmp_path):
    lists = parquet(tmp_path / "a.parquet", "SELECT CASE WHEN i > 0 THEN [i, 2 * i] END AS v FROM range(3) t(i)")
    assert paid(VECTOR, lists) == [[3, 6]]
    nested = parquet(tmp_path / "b.parquet", "SELECT [[1, 2], [3 * i, 4]] AS m FROM range(2) t(i)")
    assert paid(spec("m[1, 0]", {"m": {"shape": [2, 2]}}), nested) == [[3]]


@pytest.mark.parametrize("title", ['run, "fast" gait', '#{"t_start": 1, "env_id": "a"}', '"unclosed', 'a 5" wheel'])
def test_a_title_with_quotes_is_skipped(save, title):
    assert paid(PROGRESS, save(f"{title}\nx,note\n0,a\n5,b\n", "a.csv")) == [[5]]
    with pytest.raises(rewardkg.RewardError, match="row 4, column `x`"):
        replay(PROGRESS, save(f"{title}\nx,note\n0,a\n?,b\n", "a.csv"))


def test_one_line_says_how_the_log_was_read(cli, save):
    save("x,x_next,action,done,Time,q_0,q_1,q_2\n0,1,1,1,0,0,0,0\n", "a.csv")
    reading = (
        "each row is a step, with the state after it in the `next` columns; episodes are told apart by `done`; "
        "`done` is taken as a termination; ignored columns: Time, 3 of q_*"
    )
    assert cli("replay", "navigation", "a.csv").out.startswith(f"Read a.csv: {reading}.\n")
    assert json.loads(cli("replay", "navigation", "a.csv", "--format", "json").out)["reading"] == reading


def mismatches(save, reward_of, extra=None):
    reward = spec(signals={"x": {}, "y": {}}, base={"gain": {"expr": "x"}, "move_cost": {"expr": 1, "weight": -0.2}})
    rows = [f"{x},{x % 2},{reward_of(x)}" + (f",{extra(x)}" if extra else "") for x in range(8)]
    log = save("\n".join(["x,y,reward" + (",reward/gain" if extra else ""), *rows]), "a.csv")
    return [
        finding.message
        for finding in replay(reward, log, layout="reset-row").findings
        if finding.rule == "reward-mismatch"
    ]


def test_a_mismatch_names_the_term_that_explains_it(save):
    assert mismatches(save, lambda x: x - 0.2 * (x % 2))[0].endswith("the spec's without `move_cost`")
    assert mismatches(save, lambda x: 3 * x - 0.2)[0].endswith("with `gain` times 3")
    assert mismatches(save, lambda x: x * x)[0].endswith("first it is 1, not 0.8")
    assert mismatches(save, lambda x: x - 0.2, extra=lambda x: x) == []
    assert mismatches(save, lambda x: x - 0.2, extra=lambda x: min(x, 5)) == [
        "the column `reward/gain` differs from the term `gain` on 2 of 7 steps; first it is 5, not 6"
    ]


def test_one_long_episode_with_memory_is_paid_as_step_by_step(save):
    memory = {
        "mean": {"update": "where(n > 0, mean + (x - mean) / n, x)"},
        "n": {"update": "n + 1"},
        "seen": {"update": "max(0.9 * seen, [x, -x])", "initial": [0, 0]},
    }
    reward = spec("mean + sum(seen)", memory=memory)
    x = np.random.default_rng(0).normal(size=17_000)
    result = replay(reward, save("x\n" + "\n".join(map(repr, x.tolist())), "a.csv"))
    compiled = rewardkg.compile(reward)
    compiled.reset({"x": x[:1]})
    assert result.rewards == pytest.approx([compiled.step({"x": [value]}).total.item() for value in x[1:]])
