import json
from pathlib import Path

import duckdb
import numpy as np
import pytest
import strategies
from hypothesis import given, settings, strategies as st
from reference import ReferenceReward
from strategies import SHAPES
from support import spec

import rewardkg
from rewardkg.compiler.episodes import Episodes
from rewardkg.replay import agreement, replay, transitions
from rewardkg.store.episodes import episodes_as_log

CLEAN = """\
episode,x,action,terminated,reward
a,0,,false,
a,2.5,2.5,false,1.25
a,5,2.5,false,1.25
a,7.5,2.5,false,1.25
a,10,2.5,true,21.25
b,0,,false,
b,1.5,1.5,false,0.73
"""
PAID = [[1.25, 1.25, 1.25, 21.25], [0.73]]
LINES = CLEAN.splitlines()


@pytest.fixture
def log(save):
    return lambda text, name="log.csv": save(text, name)


def rewards(result):
    return [episode.round(9).tolist() for episode in result.by_episode(result.rewards)]


def test_the_worked_episode(cli, log):
    whole, cut = json.loads(cli("replay", "navigation", log(CLEAN), "--format", "json").out)["episodes"]
    assert whole["returns"] == pytest.approx([21.785, 21.616, 21.4375, 21.25], abs=1e-3)
    assert whole["base_return"] + whole["shaping_return"] == pytest.approx(whole["return"])
    assert (whole["terms"]["progress"], whole["metrics"], whole["truncated"], cut["truncated"]) == (
        10,
        {"success": 1},
        False,
        True,
    )
    assert "cut short" in cli("replay", "navigation", "log.csv", "--strict").out


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\nb", "\r\nb").replace("a,5,", "  \na,5,"),
        CLEAN.encode("utf-16"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Run of 3 May, x and action\n\n" + CLEAN,
        CLEAN.replace("b,0,", "\n,,,,\nb,0,") + "\n\n",
        CLEAN.replace(LINES[0], " Episode,X,ACTION,Terminated ,Reward"),
        CLEAN.replace("true", "TRUE").replace("false", "0"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in LINES),
        "\n".join(line + ",note" for line in LINES),
        "\n".join(line.partition(",")[2] for line in LINES),
        "\n".join(LINES[i] for i in (0, 1, 6, 2, 7, 3, 4, 5)),
        "prev_x,x,action,terminated\n0,2.5,2.5,0\n2.5,5,2.5,0\n5,7.5,2.5,0\n7.5,10,2.5,1\n0,1.5,1.5,0",
        "episode,x,action,next_x\n1,0,2.5,2.5\n1,2.5,2.5,5\n1,5,2.5,7.5\n1,7.5,2.5,10\n2,0,1.5,1.5",
    ],
)
def test_a_log_as_people_save_it_gives_the_same(log, saved):
    result = replay("navigation", log(saved, "run [1]'s.csv"))
    assert (rewards(result), result.findings) == (PAID, [])


def test_parquet_with_a_column_of_vectors(log, tmp_path):
    duckdb.execute(f"COPY (SELECT * FROM '{log(CLEAN)}') TO '{tmp_path}/a.parquet'")
    assert rewards(replay("navigation", tmp_path / "a.parquet")) == PAID
    duckdb.execute(f"COPY (SELECT [i, 2 * i] AS v FROM range(3) t(i)) TO '{tmp_path}/b.parquet'")
    assert rewards(replay(spec("sum(v)", {"v": {"shape": [2]}}), tmp_path / "b.parquet")) == [[3, 6]]


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (CLEAN.replace("a,5,", "\na,,"), "row 5, column `x`: the cell is empty"),
        ("Title\n" + CLEAN.replace("a,5,", "a,n/a,"), "row 5, column `x`: `n/a` is not a number"),
        (CLEAN.replace("a,5,", "a,NaN,"), "row 4, column `x`: `NaN` is not a number"),
        (CLEAN + "b,2,1,false", "row 9, column `reward`: the cell is empty"),
        (CLEAN.replace("b,0,", "b,,"), "row 7, column `x`"),
        (CLEAN.replace("a,5,", ",5,"), "row 4, column `episode`"),
        (CLEAN.replace("true", "2"), "row 6, column `terminated`: `2` is not true, false"),
        (CLEAN.replace("a,5,", "a,inf,"), "term `progress` is -inf at row 4"),
        (CLEAN.replace("a,5,", "a,5,5,"), "row 4 has more cells"),
        (CLEAN.replace("a,5,", 'a,"5,5",'), "both as 5,5 and as"),
        ('x,action\n0,0\n"1,250",1', "decimal comma or a thousands separator"),
        (CLEAN.replace("action", "actoin"), "no column `action`.*did you mean `actoin`"),
        (CLEAN.replace("reward", "x"), "`x` is given 2 times"),
        ("", "empty"),
        ("x,action\n0,0", "first row is its reset state"),
        ("x,action\n0,0\n10,10\n0,0\n1,1", "ends at row 3.*`episode` column"),
    ],
)
def test_a_bad_log_is_named_by_row_and_column(log, saved, words):
    with pytest.raises(rewardkg.RewardError, match=f"log.csv: .*{words}"):
        replay("navigation", log(saved))


def test_columns_are_named_by_signal_by_from_or_by_hand(log):
    signals = {
        "h": {"from": "obs[16]"},
        "v": {"from": "obs[2:4]", "shape": [2]},
        "x": {"from": "info.x"},
        "u": {"from": "action", "shape": [2]},
    }
    reward = spec("h + 10 * dot(v, [1, 2]) + 100 * prev(x) + 1000 * dot(u, [1, 2])", signals)
    for header, columns in [
        ("h,v_0,v_1,x,u[0],u[1]", {}),
        ("obs_16,obs_2,obs_3,info.x,action_0,action_1", {}),
        ("z,v_0,v_1,x,a_0,a_1", {"h": "z", "u": "a"}),
    ]:
        assert rewards(replay(reward, log(f"{header}\n,,,3,,\n1,0,1,0,4,0"), columns=columns)) == [[4321]]
    with pytest.raises(rewardkg.RewardKGError, match="no column `zz`"):
        replay(reward, log("h\n1"), columns={"h": "zz"})


@pytest.mark.slow
def test_a_plain_column_beside_next_columns_is_not_guessed_at(log):
    reward, path = spec("x + y", {"x": {}, "y": {}}), log("x,next_x,y\n0,1,5\n1,2,6")
    with pytest.raises(rewardkg.RewardError, match="none for `y`"):
        replay(reward, path)
    assert rewards(replay(reward, path, columns={"next_y": "y"})) == [[6, 8]]


def test_set_relabels_a_goal_and_ends_the_episode_there(log):
    result = replay("navigation", log(CLEAN), overrides={"goal": 5})
    assert (rewards(result)[0], result.episodes["truncated"][0], "2 rows" in result.notes[0]) == (
        [1.25, 21.25],
        False,
        True,
    )
    reaching = log("achieved_0,achieved_1,achieved_2\n0,0,0\n0,0,1\n0,2,1")
    assert rewards(replay("goal-reaching", reaching, overrides={"desired": np.array([0, 2, 1])})) == [[-1, 0]]


def test_the_clipped_share_is_reported(log):
    result = replay(spec("x", clip=[0, None]), log("x\n0\n-0.5\n-1.7"))
    assert (rewards(result), result.clipped_share, result.findings[0].rule) == ([[0, 0]], 1, "mostly-clipped")


@pytest.mark.parametrize(("shift", "way"), [(1, "late"), (-1, "early")])
def test_a_lag_is_named(log, shift, way):
    x = np.random.default_rng(0).normal(size=30)
    rows = "".join(f"{i // 10},{x[i]},{np.roll(x, shift)[i]}\n" for i in range(30))
    (finding,) = replay(spec("x"), log(f"episode,x,reward\n{rows}"), layout="reset-row").findings
    assert finding.message.endswith(f"one step {way}")


def end_to_end(episodes):
    """Each is its signals at reset, and its signals by step."""
    start = {name: np.array([first[name] for first, _ in episodes]) for name in SHAPES}
    signals = {name: np.concatenate([steps[name] for _, steps in episodes]) for name in SHAPES}
    lengths = np.array([len(steps["x"]) for _, steps in episodes])
    never = np.zeros(lengths.sum(), bool)
    return Episodes(np.cumsum(lengths) - lengths, start, signals, never, never)


@settings(max_examples=15)
@given(strategies.rewards(), st.integers(0, 1000))
@pytest.mark.slow
def test_random_rewards_replay_as_the_reference_scores_them(tmp_path_factory, reward, seed):
    random, episodes, expected = np.random.default_rng(seed), [], []
    for length in random.integers(1, 5, 6):
        rows = {name: random.uniform(-2, 1.5, (length + 1, *shape)) for name, shape in SHAPES.items()}
        episodes.append(
            ({name: values[0] for name, values in rows.items()}, {name: values[1:] for name, values in rows.items()})
        )
        (reference := ReferenceReward(reward)).reset(episodes[-1][0])
        expected += [
            reference.step({name: values[t] for name, values in rows.items()}, False) for t in range(1, length + 1)
        ]
    (path := tmp_path_factory.getbasetemp() / "random.csv").write_text(episodes_as_log(end_to_end(episodes)))
    if np.isfinite([list(terms.values()) for _, terms, _ in expected]).all():
        assert replay(reward, path).rewards == pytest.approx([total for total, _, _ in expected], abs=1e-7)
    else:
        with pytest.raises(rewardkg.RewardError, match="at row"):
            replay(reward, path)


def test_episodes_are_whole_across_chunks(log, monkeypatch):
    monkeypatch.setattr(transitions, "_CELLS_A_CHUNK", 1)
    lengths = [700, 2500, 1, 299, 700]
    rows = "".join(f"{episode},1\n" * (length + 1) for episode, length in enumerate(lengths))
    result = replay(spec("m + x", memory={"m": {"update": "m + x"}}), log(f"episode,x\n{rows}"))
    assert (result.episodes["episode"].tolist(), result.episodes["paid"].tolist()) == (
        list("01234"),
        [n * (n + 1) / 2 for n in lengths],
    )


def test_written_steps_keep_names_as_text_and_never_replace_the_log(cli, log):
    Path("r.yaml").write_text(cli("library", "navigation").out.replace("effort:", "=cmd():"))
    assert cli("replay", "r.yaml", log(CLEAN.replace("b,", "=1+1,")), "-o", "out.csv").code == 0
    header, *_, last = Path("out.csv").read_text().splitlines()
    assert (
        header
        == "episode,step,reward,return,return_truncated,base,shaping,term_arrival,term_time,term_=cmd(),term_progress"
    )
    assert last.startswith("'=1+1,1,0.73,0.73,True,-0.77,1.5,")
    assert cli("replay", "r.yaml", "log.csv", "-o", "log.csv").code == 2


def test_against_compares_ranges(cli, log):
    out = cli("replay", "navigation", log(CLEAN), "--against", log("x,action\n0,0\n1,9", "robot.csv")).out
    assert "signal action  [1.5, 2.5], mean 2.3" in out and "no overlap" in out


@pytest.mark.parametrize("name", ["quadruped-shaped", "cartpole-v1"])
def test_replaying_a_runs_episodes_gives_its_own_figures(cli, name):
    run = json.loads(cli("train", name, "--steps", 1, "--episodes", 3, "--format", "json").out)
    result = replay(name, run["episodes"])
    assert result.episodes["return"].mean() == pytest.approx(run["returns"]["total"]["mean"], rel=1e-12)
    assert result.episodes["shaping_return"].mean() == pytest.approx(run["returns"]["shaping"]["mean"], rel=1e-12)
    for group in ("terms", "metrics"):
        assert {key: values.mean() for key, values in getattr(result, group).items()} == pytest.approx(
            {key: one["mean"] for key, one in run[group].items()}
        )
    assert not {"reward-mismatch", "reward-lag", "timeout-as-termination"} & {
        finding.rule for finding in result.findings
    }


@pytest.fixture
def wandering(log):
    random = np.random.default_rng(0)
    return log(
        "episode,x,y,action\n"
        + "".join(f"{i // 20},{x},{y},{a}\n" for i, (x, y, a) in enumerate(random.normal(size=(1000, 3))))
    )


def paying(term, **keys):
    return spec(term, {"x": {}, "y": {}, "action": {}}, gamma=0.9, **keys)


@pytest.mark.parametrize(
    ("other", "epic"),
    [
        (paying("3 * (x * prev(y) - action ** 2)"), 0),
        (paying("x * prev(y) - action ** 2", shaping={"p": {"potential": "9 * sin(x)"}}), 0),
        (paying("x * prev(y) - action ** 2 + 0.9 * exp(y) - prev(exp(y)) + 7"), 0),
        (paying("action ** 2 - x * prev(y)"), 1),
        (paying("y"), pytest.approx(0.5**0.5, abs=0.04)),
        (paying("m", memory={"m": {"update": "x"}}), pytest.approx(0.5**0.5, abs=0.04)),
        (paying("x * last_y - action ** 2", memory={"last_y": {"update": "y"}}), pytest.approx(0, abs=0.15)),
        (paying("1"), None),
    ],
)
def test_epic(wandering, other, epic):
    assert agreement(paying("x * prev(y) - action ** 2"), other, wandering).epic == (
        pytest.approx(epic, abs=1e-9) if epic in (0, 1) else epic
    )


def test_epic_of_rewards_with_memory(wandering):
    memory = {"peak": {"shape": [2], "update": "max(0.5 * peak, [x, y])"}}
    term = "sum(peak) * x - (action - prev(prev(action))) ** 2"
    others = {f"2 * ({term}) + 0.9 * sin(x) - prev(sin(x))": 0, f"-({term})": 1}
    for other, epic in others.items():
        found = agreement(paying(term, memory=memory), paying(other, memory=memory), wandering)
        assert found.epic == pytest.approx(epic, abs=1e-9)


def test_kendalls_tau_b_allows_for_ties(log, cli):
    path = log("episode,prev_x,x,y,action\n1,0,1,1,0\n2,0,2,1,0\n3,0,3,2,0")
    assert agreement(paying("x"), paying("y"), path).kendall_tau == pytest.approx(2 / 6**0.5)
    assert "tau-b over 2 episodes: 1.000" in cli("diff", "navigation", "navigation", "--log", log(CLEAN)).out
