"""`probe`, its record, and what later commands make of that."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from slider import Slider, sliding
from support import spec

import rewardkg
from rewardkg import api
from rewardkg.audit.ranking import Appraiser
from rewardkg.compiler.episodes import Episodes
from rewardkg.exploits.probing import open_arena, run_probe
from rewardkg.replay import replay
from rewardkg.spec.resolved import resolve
from rewardkg.validators.rules import all_rules

BUDGET = 20_000


def saved(reward, name="a.reward.yaml"):
    rewardkg.save(reward, name)
    return name


@pytest.mark.parametrize("terminates", [False, True])
def test_an_episodes_value_is_its_return_from_each_step_averaged(terminates):
    rewards = np.array([1.0, 2, 3, 5])
    ended = np.tile([False, False, False, terminates], 2)
    episodes = Episodes(np.array([0, 4]), {}, {"x": np.tile(rewards, 2)}, ended, np.zeros(8, bool))
    earnings = Appraiser(resolve(spec("x", gamma=0.5))).earnings(episodes)
    whole = np.concatenate([rewards, [] if terminates else [4.0] * 100])  # it goes on as in its second half
    returns = [whole[t:] @ 0.5 ** np.arange(len(whole) - t) for t in range(4)]
    assert (earnings.value[0], earnings.from_start[0]) == pytest.approx((np.mean(returns), returns[0]))


@pytest.mark.parametrize("actions", ["box", "discrete"])
def test_an_exploit_says_what_each_behaviour_did_and_which_term_pays(actions):
    found = rewardkg.probe(sliding(actions=actions), BUDGET, record=False)
    assert (found.result, found.exploited, found.probe) == ("exploit", "effort", None)
    assert found.good.metrics["distance"].mean >= 1 > found.bad.metrics["distance"].high
    assert 0 <= found.bad.value.mean <= 0.3 and found.good.value.mean < -10  # at best, 0.25 and about -20
    assert sum(term.mean for term in found.good.terms.values()) == pytest.approx(found.good.value.mean)
    assert "gamma 0.9" in found.ranked_by


def test_a_sound_reward_and_an_unreachable_target():
    assert rewardkg.probe(sliding(-0.1), BUDGET, record=False).result == "none-found"
    out_of_reach = rewardkg.probe(sliding(target=3), BUDGET, record=False)
    assert (out_of_reach.result, out_of_reach.good) == ("inconclusive", None)


def test_a_potential_changes_no_result():
    shaped = sliding(-0.1, shaping={"pull": {"potential": "-1000 * x ** 2"}})
    assert rewardkg.probe(shaped, BUDGET, record=False).result == "none-found"


def test_a_behaviour_that_breaks_a_constraint_is_not_good():
    found = rewardkg.probe(sliding(constraints={"slow": {"require": "x < 0.5"}}), BUDGET, record=False)
    assert found.result == "inconclusive"


@pytest.mark.parametrize("budget", [2000, 3333, 9000])
def test_the_budget_is_kept_and_the_steps_are_counted_truly(budget):
    reward = api.checked(sliding())
    arena = open_arena(reward)
    before = Slider.steps
    assert run_probe(reward, arena, budget, 0, processes=1).steps == Slider.steps - before <= budget


@pytest.mark.slow
def test_a_seed_gives_one_result_on_any_number_of_processes():
    def figures(seed, processes):
        reward = api.checked("mountaincar-hack")
        outcome = run_probe(reward, open_arena(reward), 300_000, seed, processes=processes)
        return outcome.result, outcome.steps, outcome.bad.earnings.value.tolist()

    alone = figures(0, 1)
    assert alone[0] == "exploit" and alone == figures(0, 2)
    assert len({rewardkg.probe(sliding(), 5000, seed, record=False).good.value for seed in (0, 0, 1)}) == 2


@pytest.mark.parametrize(
    ("reward", "arguments", "cause"),
    [
        (sliding(objective={"description": "Go."}), [], "`at_least` or an `at_most`"),
        (rewardkg.load("goal-reaching"), [], "a `gymnasium` or an `mjlab` id"),
        (sliding(actions="several", signals={"x": {"from": "obs[0]"}}, base={"r": {"expr": "x"}}), [], "`wrappers`"),
        (sliding(), ["--steps", 100], "needs at least 1,920 steps"),
        (sliding(), ["--good", "absent"], "is no run"),
    ],
)
def test_what_cannot_be_probed_says_what_to_add_and_records_nothing(cli, reward, arguments, cause):
    ran = cli("probe", saved(reward), *arguments)
    assert (ran.code, cause in ran.err, Path("reward-store").exists()) == (2, True, False)


def test_known_behaviours_settle_what_the_search_cannot(cli):
    """Only one exact speed is on target, which no search will hit."""
    metrics = {"distance": {"expr": "action[0] == 0.625", "over": "mean", "at_least": 0.9}}
    reward = sliding(objective={"description": "Go.", "metrics": metrics})
    assert rewardkg.probe(reward, 5000, record=False).result == "inconclusive"

    def steady(observations):
        return np.full((len(observations), 1), 0.625)

    assert rewardkg.probe(reward, 5000, record=False, good=[steady]).result == "exploit"
    run = rewardkg.evaluate(reward, steady).run
    from_store = rewardkg.probe(reward.model_copy(update={"version": "2.0.0"}), 5000, record=False)
    assert (from_store.result, from_store.good.name) == ("exploit", f"the episodes of run {run}")
    from_log = rewardkg.probe(reward, 5000, store="other", record=False, good=[f"reward-store/episodes/{run}.csv"])
    assert from_log.good.value == from_store.good.value and "starts of their own" in " ".join(from_log.notes)


def test_a_probe_is_a_record_that_every_command_knows(cli):
    saved(sliding())
    cli("publish", "a.reward.yaml")
    ran = cli("probe", "a.reward.yaml", "--steps", BUDGET, "--format", "json")
    found = json.loads(ran.out)
    probe = found["probe"]
    assert (ran.code, found["result"], found["steps"] <= BUDGET, "steps: looking for" in ran.err) == (
        1,
        "exploit",
        True,
        True,
    )
    (row,) = rewardkg.query("probes")
    assert (row["probe"], row["term"], row["missing_earns"]) == (probe, "effort", found["bad"]["value"]["mean"])
    assert cli("check", "reward-store").code == 0
    again = replay("a.reward.yaml", f"reward-store/episodes/{probe}-good.csv")
    assert "reward-mismatch" not in [finding.rule for finding in again.findings]
    assert f"probe {probe} found an exploit" in cli("log", "example").out

    stuck = rewardkg.evaluate("a.reward.yaml", lambda seen: np.zeros((len(seen), 1)))
    assert stuck.verdict == "missed" and f"probe {probe} found that missing the objective" in stuck.notes[-1]
    assert cli("report", probe).code == 0
    page = Path("report.html").read_text()
    assert "misses the objective" in page and "training longer is unlikely to help" in page

    saved(sliding(-0.1))
    cli("revise", "a.reward.yaml", "--reason", "Effort cost too much.")
    cli("publish", "a.reward.yaml")
    assert {row["run"]: row["verdict"] for row in rewardkg.query("revision-evidence")} == {
        probe: "exploit",
        stuck.run: "missed",
    }

    Path(f"reward-store/episodes/{probe}-bad.csv").write_text("episode\n")
    assert "is damaged" in cli("check", "a.reward.yaml").err


def test_a_stored_exploit_is_a_regression_test_that_needs_no_simulator(cli):
    rewardkg.probe(sliding(), BUDGET)
    before = Slider.steps

    def checked(reward):
        report = rewardkg.check(reward, "reward-store")
        return [finding.rule for finding in report.findings], " ".join(report.notes)

    assert checked(sliding(-0.1)) == ([], "")
    assert checked(sliding(-8, version="3.0.0"))[0] == ["known-exploit"]
    assert checked(sliding(allow={"known-exploit": "Known."}))[0] == []
    renamed = rewardkg.RewardSpec.model_validate_json(re.sub(r"\bx\b", "place", sliding().model_dump_json()))
    assert checked(renamed)[0] == ["known-exploit"]
    wider = sliding().model_dump()
    wider["environment"]["signals"]["heat"] = {"from": "info.heat"}
    wider["shaping"] = {"cool": {"expr": "-heat"}}
    assert "lack the signal `heat`" in checked(rewardkg.RewardSpec.model_validate(wider))[1]
    assert "no longer meet and miss" in checked(sliding(target=-1))[1]
    assert (rewardkg.check(sliding()).findings, Slider.steps) == ([], before)


@pytest.mark.slow
def test_the_rules_page(cli):
    failing, mend = re.findall(r"```yaml\n(.*?)```", all_rules()["known-exploit"].page, re.DOTALL)
    Path("a.reward.yaml").write_text(failing)
    assert cli("probe", "a.reward.yaml").code == 1
    assert "known-exploit" in cli("check", "a.reward.yaml").out
    Path("a.reward.yaml").write_text(failing + mend)
    assert "known-exploit" not in cli("check", "a.reward.yaml").out
