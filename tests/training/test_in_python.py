"""A notebook can do what the command line does."""

import json
import warnings

import gymnasium
import pytest
from toys import saved, walker

import rewardkg


@pytest.mark.slow
def test_train_gives_the_commands_run(cli):
    result = rewardkg.train(walker("v"), 512, seed=3, episodes=4, overrides={"r": 2}, environments=8)
    flags = "--steps 512 --seed 3 --episodes 4 --set r=2 --environments 8 --format json"
    ran = json.loads(cli("train", saved(walker("v"), "w.yaml"), *flags.split()).out)
    assert (result.paid.mean, result.verdict) == (ran["paid"]["mean"], ran["verdict"])
    assert rewardkg.load_policy(result.run).spec.base["r"].weight == 2
    assert result.run in rewardkg.report(result.run, "one.html").read_text()


@pytest.mark.parametrize(
    ("call", "words"),
    [({"steps": 0}, "`steps`"), ({"episodes": 1}, "`episodes`"), ({"enviroments": 4}, "did you mean `environments`")],
)
def test_a_wrong_call_of_train_is_named(cli, call, words):
    with pytest.raises(rewardkg.RewardKGError, match=words):
        rewardkg.train(walker("v"), **call)


@pytest.mark.slow
def test_compare_trains_ranks_and_reuses_its_runs(cli):
    designs = [walker("-v", name="backwards"), walker("v", name="forwards")]
    result = rewardkg.compare(designs, 4, 6000, workers=2)
    assert (result.winner, list(result.metrics)) == ("forwards", ["forwards", "backwards"])
    assert "forwards beats backwards" in str(result)
    assert rewardkg.compare(designs, recorded=True).runs == result.runs
    with pytest.raises(rewardkg.RewardKGError, match="leave out `seeds`"):
        rewardkg.compare(designs, 4, recorded=True)


def test_import_reward_gives_the_commands_spec(cli):
    cli("import", "gymnasium:Pendulum-v1", "-o", "p.reward.yaml", "--option", "g=3.5")
    with warnings.catch_warnings(action="ignore"):
        assert rewardkg.import_reward("gymnasium:Pendulum-v1", {"g": 3.5}) == rewardkg.load("p.reward.yaml")
        live = rewardkg.import_reward(env := gymnasium.make("Pendulum-v1"), gamma=0.9)
    assert live.return_.gamma == 0.9 and rewardkg.verify(live, 100, env=env).ok
