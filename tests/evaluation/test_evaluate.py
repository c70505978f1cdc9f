"""`evaluate` on functions, recorded runs, ONNX files and logs, and what its runs are good for afterwards."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.stats import binomtest
from support import spec
from toys import Walker, saved, walker

import rewardkg
from rewardkg.returns.estimate import Estimate
from rewardkg.store.runs import load_run
from rewardkg.store.store import open_store


def balance(observations):
    return (observations @ [0.1, 0.5, 10, 2] > 0).astype(int)


def going(speed):
    return lambda observations: np.full((len(observations), 1), speed)


def as_json(ran):
    assert ran.code == 0, ran.err
    return json.loads(ran.out)


def test_a_function_gets_the_figures_of_a_plain_gymnasium_loop(cli):
    def lean(observations):
        return (observations[:, 2] > 0).astype(int)

    lengths = []
    for episode in range(5):
        env = gymnasium.make("CartPole-v1")
        observation, _ = env.reset(seed=2**30 + 3000 + episode)
        lengths.append(0)
        ended = False
        while not ended:
            observation, _, ended, _, _ = env.step(lean(observation[None])[0])
            lengths[-1] += 1
    result = rewardkg.evaluate("cartpole-v1", lean, episodes=5, seed=3, record=False)
    assert (result.metrics["steps"], result.run) == (Estimate.of(lengths), None)
    assert not Path("reward-store").exists()


@pytest.mark.slow
def test_a_run_with_no_policy_file_or_curve_is_whole(cli):
    Path("pole.reward.yaml").write_text(cli("library", "cartpole-v1").out)
    cli("publish", "pole.reward.yaml")
    about = {"trainer": "<b>LQR</b>", "link": "https://tracker.example/run?a=1&b=2"}
    result = rewardkg.evaluate("pole.reward.yaml", balance, episodes=3, **about)
    assert (result.verdict, sorted(result.baselines)) == ("met", ["idle", "random"])
    assert str(result).startswith("met: every metric is on target")

    assert (
        f"run {result.run} " in (said := cli("log", "cartpole-v1").out) and "trainer <b>LQR</b>, from balance" in said
    )
    assert "confidence: medium (met on 1 seed, and 3 are needed)" in said
    for question in (
        "run-metrics",
        "comparable-runs",
        "policy-version",
        "run-setup",
        "term-shares",
        "base-and-shaping",
    ):
        assert result.run in cli("query", question).out, question
    assert [row["mean"] for row in rewardkg.query("best-design") if row["metric"] == "steps"] == [500]
    assert rewardkg.query("untrained-versions") == []
    assert cli("report").code == 0
    page = Path("report.html").read_text()
    assert "trainer &lt;b&gt;LQR" in page and 'href="https://tracker.example/run?a=1&amp;b=2"' in page
    assert cli("check", "reward-store").out == "Checked 1 file: no findings.\n"
    Path("pole.reward.yaml").write_text(Path("pole.reward.yaml").read_text().replace("expr: 1, sign", "expr: 2, sign"))
    assert f"citing {result.run}" in cli("revise", "pole.reward.yaml", "--reason", "More.").out
    with pytest.raises(rewardkg.RewardKGError, match=r"no policy for run .* it was judged from balance"):
        rewardkg.load_policy(result.run)


@pytest.mark.parametrize("name", ["quadruped-shaped", "cartpole-v1"])
@pytest.mark.slow
def test_a_run_of_train_gets_its_own_figures_again(cli, name):
    trained = as_json(cli("train", name, "--steps", 4096, "--seed", 5, "--episodes", 3, "--format", "json"))
    again = as_json(cli("evaluate", name, "--policy", trained["run"], "--format", "json"))
    own = {"run", "seconds", "settings", "policy", "episodes", "tensorboard"}
    assert again.keys() == trained.keys()
    assert {key for key in trained if again[key] != trained[key]} == own
    assert {row["runs"] for row in rewardkg.query("best-design")} == {1}
    assert rewardkg.load_policy(again["run"]).spec.name == name


def test_a_policy_of_another_reward_is_judged_but_is_no_evidence_for_this_one(cli):
    trained = as_json(cli("train", saved(walker("v"), "a.yaml"), "--steps", 8000, "--format", "json"))
    other = as_json(cli("evaluate", saved(walker("-v"), "b.yaml"), "--policy", trained["run"], "--format", "json"))
    assert (other["verdict"], other["paid"]["mean"]) == ("met", -trained["paid"]["mean"])
    assert "trained on another reward" in other["notes"][0]
    assert "it has not been trained" in [reason["text"] for reason in other["confidence"]["reasons"]]
    assert "spaces have changed" in cli("evaluate", "pendulum-v1", "--policy", trained["run"]).err


def test_train_and_evaluate_resolve_and_validate_the_spec_once(cli, calls):
    cli("train", "pendulum-v1", "--steps", 1, "--episodes", 2)
    assert calls == {"resolve": 1, "validate": 1}
    calls.clear()
    rewardkg.evaluate("pendulum-v1", going(0.0), episodes=2, store="other")
    assert calls == {"resolve": 1, "validate": 1}


def test_a_simulator_that_the_spec_cannot_name_comes_from_a_function(cli):
    named = walker("v")
    reward = named.model_copy(update={"environment": named.environment.model_copy(update={"gymnasium": None})})
    for factory in (Walker, Walker(), lambda: rewardkg.wrap(Walker(), reward)):
        assert rewardkg.evaluate(reward, going(0.75), env=factory, record=False).paid.mean == 15


@pytest.mark.slow
def test_a_module_beside_the_spec_gives_the_policy_and_no_torch_is_needed(cli):
    Path("task").mkdir()
    Path("task/pole.reward.yaml").write_text(cli("library", "cartpole-v1").out)
    Path("task/mine.py").write_text("def act(o):\n    print('chatter')\n    return o @ [0.1, 0.5, 10, 2] > 0\n")
    program = "import sys; sys.modules['torch'] = None; import rewardkg.cli; rewardkg.cli.main(sys.argv[1:])"
    command = ["evaluate", "task/pole.reward.yaml", "--policy", "mine:act", "--episodes", "2", "--format", "json"]
    ran = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True, check=True)
    assert json.loads(ran.stdout)["verdict"] == "met"


@pytest.mark.parametrize(
    ("name", "policy", "words"),
    [
        ("pendulum-v1", lambda o: np.zeros(len(o)), r"shape \(3,\), but .* need shape \(3, 1\)"),
        ("pendulum-v1", lambda o: np.zeros((1, 1)), r"shape \(1, 1\)"),
        ("pendulum-v1", lambda o: np.array([[0], [np.nan], [0]]), "at step 1, .* is NaN, in episode 1"),
        ("pendulum-v1", lambda o: None, "gave NoneType"),
        ("pendulum-v1", lambda o: (np.zeros((3, 1)), None), "gave a pair"),
        ("pendulum-v1", lambda o: o[7], "the policy raised IndexError"),
        ("cartpole-v1", lambda o: np.full(3, 2), r"action 2, which is not in Discrete\(2\)"),
        ("cartpole-v1", lambda o: np.full(3, 0.7), "action 0.7"),
        ("cartpole-v1", 3, "a policy is a function"),
        ("cartpole-v1", "nowhere:act", "cannot import `nowhere:act`"),
        ("cartpole-v1", "0123456789ab", "is no run"),
        ("cartpole-v1", "model.onnx", "no such file"),
        ("navigation", balance, "no `gymnasium` or `mjlab` id"),
    ],
)
def test_a_bad_policy_is_named_and_nothing_is_recorded(cli, name, policy, words):
    with pytest.raises(rewardkg.RewardKGError, match=words):
        rewardkg.evaluate(name, policy, episodes=3)
    assert not Path("reward-store").exists()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({}, "give a policy"),
        ({"policy": balance, "log": "a.csv"}, "not both"),
        ({"policy": balance, "episodes": 1}, "from 2 to 1,000"),
        ({"policy": balance, "seed": -1}, "`seed`"),
        ({"policy": balance, "baselines": {"idle": "a.csv"}}, "go with a log"),
        ({"policy": balance, "link": "javascript:alert(1)"}, "not an http"),
        ({"policy": balance, "normalize": "stats.pkl"}, "is for a Stable-Baselines3 model"),
        ({"log": "a.csv", "episodes": 5}, "all of its episodes"),
    ],
)
def test_a_wrong_call_is_named(cli, call, words):
    with pytest.raises(rewardkg.RewardKGError, match=words):
        rewardkg.evaluate("cartpole-v1", **call)


def linear_model(weights, shape, kind=TensorProto.FLOAT):
    matrix = numpy_helper.from_array(np.array(weights, helper.tensor_dtype_to_np_dtype(kind)), "w")
    ends = [helper.make_tensor_value_info("obs", kind, shape)], [helper.make_tensor_value_info("y", kind, None)]
    graph = helper.make_graph([helper.make_node("MatMul", ["obs", "w"], ["y"])], "policy", *ends, [matrix])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), "policy.onnx")
    return "policy.onnx"


@pytest.mark.parametrize(
    ("shape", "kind"), [(["n", 4], TensorProto.FLOAT), ([1, 4], TensorProto.DOUBLE), ([8, 4], 1), ([4], 1)]
)
def test_an_onnx_file_of_any_batch_size_acts_as_its_function_does(cli, shape, kind):
    scores = linear_model([[0, 0.1], [0, 0.5], [0, 10], [0, 2]], shape, kind)
    result = rewardkg.evaluate("cartpole-v1", scores, episodes=2, record=False)
    assert result.metrics == rewardkg.evaluate("cartpole-v1", balance, episodes=2, record=False).metrics
    assert result.notes == ["the model gives a score for each action, and the highest was taken"]


def test_onnx_actions_are_clipped_with_a_note_and_a_wrong_model_is_named(cli):
    result = rewardkg.evaluate(walker("v"), linear_model([[0], [5]], ["n", 2]), record=False)
    assert (result.metrics["speed"].mean, "clipped" in result.notes[0]) == (1, True)
    assert "takes `obs` of shape ['n', 2]" in cli("evaluate", "cartpole-v1", "--policy", "policy.onnx").err
    Path("policy.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    assert "not a model that onnxruntime can load" in cli("evaluate", "cartpole-v1", "--policy", "policy.onnx").err


def driving(success=None, **keys):
    """It is paid for speed, and meant to arrive."""
    metrics = {"success": {"expr": "x >= 9", "over": "last", "at_least": 0.7} | (success or {})}
    signals = {"x": {"range": [0, 10]}, "v": {}}
    return spec("v", signals, objective={"description": "Arrive.", "metrics": metrics}, **keys)


def episodes(name, ends, speed=1.0):
    rows = (f"{i},0,0,0\n{i},{end / 2},{speed},0\n{i},{end},{speed},1\n" for i, end in enumerate(ends))
    Path(name).write_text("episode,x,v,done\n" + "".join(rows))
    return name


def test_a_log_is_judged_against_the_logs_of_baselines(cli):
    saved(driving(), "d.yaml")
    fast = episodes("fast.csv", [1] * 10, speed=5)
    alone = as_json(cli("evaluate", "d.yaml", "--log", fast, "--format", "json"))
    assert (alone["verdict"], alone["trainer"], alone["policy"]) == ("missed", "unknown (a log)", None)
    assert "only a baseline could show" in alone["reason"]
    ran = cli("evaluate", "d.yaml", "--log", fast, "--baseline", "a person=" + episodes("slow.csv", [1] * 10))
    assert "Verdict: gamed; reward rose from 2 to 10, and `success` did not follow: `r` gained 4" in ran.out
    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)
    assert [row["term"] for row in rewardkg.query("gamed-versions")] == ["r"]


@pytest.mark.slow
def test_a_log_needs_no_gymnasium(cli):
    program = "import sys; sys.modules['gymnasium'] = None; import rewardkg.cli; rewardkg.cli.main(sys.argv[1:])"
    command = ["evaluate", saved(driving(), "d.yaml"), "--log", episodes("a.csv", [10] * 20)]
    ran = subprocess.run([sys.executable, "-c", program, *command], capture_output=True, text=True, check=True)
    assert "Verdict: met" in ran.stdout


@pytest.mark.parametrize(
    ("log", "baseline", "words"),
    [
        ("x,v\n0,0\n1,1\n", None, "one episode"),
        ("episode,v\n0,0\n0,1\n1,0\n1,1\n", None, "rests on the metric `success`, but there is no column `x`"),
        (None, "episode,angle\n0,0\n0,1\n1,0\n1,1\n", "baseline `idle` cannot be used: .*no column"),
        (None, "episode,x,v\n0,50,0\n0,60,1\n1,50,0\n1,60,1\n", "another task: its `x` is outside"),
        (
            "episode,x,v,obs_0\n0,0,0,0\n0,1,1,0\n1,0,0,0\n1,1,1,0\n",
            "episode,x,v,obs_0,obs_1\n0,0,0,0,0\n0,1,1,0,0\n1,0,0,0,0\n1,1,1,0,0\n",
            "another task: its `obs` has 2 values",
        ),
    ],
)
def test_a_bad_log_is_named_and_nothing_is_recorded(cli, save, log, baseline, words):
    given = save(log, "log.csv") if log else episodes("log.csv", [1, 2])
    with pytest.raises(rewardkg.RewardError, match=words):
        rewardkg.evaluate(driving(), log=given, baselines=baseline and {"idle": save(baseline, "idle.csv")})
    assert not Path("reward-store").exists()


def test_a_metric_with_no_target_may_be_missing_from_a_log(cli):
    metrics = {"far": {"expr": "x", "over": "last", "at_least": 1}, "heat": {"expr": "t"}}
    reward = spec("v", {"x": {}, "v": {}, "t": {}}, objective={"description": "", "metrics": metrics})
    for seed in (0, 1):
        ran = cli("evaluate", saved(reward, "r.yaml"), "--log", episodes("a.csv", [5, 5]), "--training-seed", seed)
        assert "the metric `heat` was not measured" in ran.out
    assert [cli(*call).code for call in (["compare", "r.yaml", "--recorded"], ["report"], ["log", "example"])] == [
        0
    ] * 3


@pytest.mark.parametrize(("wins", "count"), [(10, 10), (0, 10), (9, 10), (1, 2), (37, 50)])
def test_the_interval_of_a_yes_or_no_metric_is_wilsons(cli, wins, count):
    log = episodes("a.csv", [10] * wins + [0] * (count - wins))
    found = rewardkg.evaluate(driving(), log=log, record=False).metrics["success"]
    assert (found.low, found.high) == pytest.approx(binomtest(wins, count).proportion_ci(method="wilson"), abs=1e-6)


@pytest.mark.parametrize(
    ("metric", "ends", "verdict", "words"),
    [
        ({"at_least": 0.9}, [10] * 34, "inconclusive", "it takes 35 episodes"),
        ({"at_least": 0.9}, [10] * 35, "met", "whole interval"),
        ({"at_least": 1}, [10] * 5, "met", "in all 5 episodes"),
        ({"at_least": 1}, [10] * 20 + [0], "missed", "short"),
        ({"at_least": None, "at_most": 0}, [0] * 5, "met", "in all 5 episodes"),
        ({"expr": "x", "at_least": None, "at_most": 0.1}, [0] * 5, "met", "whole interval"),  # a distance, not a flag
    ],
)
def test_the_verdict_on_a_share(cli, metric, ends, verdict, words):
    result = rewardkg.evaluate(driving(metric), log=episodes("a.csv", ends), record=False)
    assert (result.verdict, words in result.reason) == (verdict, True), result


def test_a_share_of_steps_stays_below_one(cli):
    reward = driving({"over": "mean", "expr": "x > 4"})
    assert rewardkg.evaluate(reward, log=episodes("a.csv", [10, 10, 5]), record=False).metrics["success"].high == 1


@pytest.mark.slow
def test_recorded_runs_are_ranked_without_training(cli):
    ids = {}
    for name, wins in (("good", 9), ("poor", 2)):
        saved(driving(name=name, shaping={"s": {"expr": "x", "weight": wins}}), f"{name}.yaml")
        for seed in (0, 1, 2, 3, 3):
            log = episodes("a.csv", [10] * (wins + seed % 2) + [0] * (10 - wins - seed % 2))
            ids[name, seed] = rewardkg.evaluate(f"{name}.yaml", log=log, training_seed=seed, trainer="mine").run
    ranked = as_json(cli("compare", "poor.yaml", "good.yaml", "--recorded", "--format", "json"))
    assert ranked["preferences"] == [{"better": "good", "worse": "poor"}]
    assert [len(design["runs"]) for design in ranked["designs"]] == [4, 4]
    assert ranked["designs"][0]["metrics"]["success"]["high"] == 1
    assert "left out of good: 1 older run(s) of the same seed, training or file" in ranked["notes"]
    assert as_json(cli("compare", *ids.values(), "--format", "json"))["comparison"] == ranked["comparison"]
    assert cli("report").code == 0 and "Each reward has 4 runs" in Path("report.html").read_text()
    assert "leave out --seeds" in cli("compare", "good.yaml", "--recorded", "--seeds", 5).err
    assert "no run of cartpole-v1" in cli("compare", "cartpole-v1", "--recorded").err
    alone = as_json(cli("compare", ids["good", 0], ids["poor", 0], "--format", "json"))
    assert ([one["design"] for one in alone["designs"]], alone["pairs"], alone["preferences"]) == (
        ["good", "poor"],
        [],
        [],
    )
    assert alone["designs"][0]["metrics"]["success"]["samples"] == 10 and "no winner" in alone["notes"][0]
    assert "no winner is claimed" in cli("compare", ids["good", 0], ids["poor", 0]).out
    assert (cli("report").code, cli("check", "reward-store").code) == (0, 0)


def test_confidence_is_judged_on_the_present_range(cli):
    def shift(highest):
        reward = spec("x", {"x": {"range": [0, highest]}})
        ran = cli("evaluate", saved(reward, "r.yaml"), "--log", episodes("a.csv", [5, 8]), "--format", "json")
        return "distribution shift" in [reason["factor"] for reason in as_json(ran)["confidence"]["reasons"]]

    assert [shift(6), shift(8), shift(7)] == [True, False, True]


@pytest.mark.slow
def test_a_damaged_run_of_another_reward_costs_only_a_warning(cli):
    other = rewardkg.evaluate(driving(name="other"), log=episodes("a.csv", [1, 2])).run
    Path(f"reward-store/runs/{other}.ttl").write_text("oops")
    ran = cli("train", saved(walker("v"), "w.yaml"), "--steps", 1)
    assert (ran.code, "Verdict: " in ran.out) == (0, True)
    assert f"warning: reward-store/runs/{other}.ttl is damaged" in ran.err


def test_the_version_of_the_package_that_is_imported_is_recorded(cli, tmp_path, monkeypatch):
    for place, name in ((0, "first"), (len(sys.path) + 1, "last")):
        (info := tmp_path / name / "numpy-0.1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Name: numpy\nVersion: 0.1\n")
        monkeypatch.setattr(sys, "path", [*sys.path[:place], str(info.parent), *sys.path[place:]])
    run = as_json(cli("train", saved(walker("v"), "w.yaml"), "--steps", 1, "--format", "json"))["run"]
    assert load_run(open_store(None), run).packages["numpy"] == np.__version__
