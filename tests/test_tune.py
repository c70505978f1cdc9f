import json
import math
from pathlib import Path

import pytest
from slider import sliding

import rewardkg

BUDGET = 20_000


def tuned(reward, **options):
    return rewardkg.tune(reward, steps=BUDGET, record=False, **options)


def test_the_change_is_shared_and_no_sign_flips():
    result = tuned(sliding())
    forward, effort = result.weights["forward"], result.weights["effort"]
    assert result.repaired and [one.result for one in result.probes][:: len(result.probes) - 1] == [
        "exploit",
        "none-found",
    ]
    # The best speed is forward / (20 * -effort), and the target needs a half.
    assert forward > 10 and -10 < effort < 0 and forward / (20 * -effort) >= 0.5
    assert math.log(forward / 10) == pytest.approx(-math.log(effort / -10), abs=0.1)


@pytest.mark.slow
def test_only_free_terms_move_and_a_sound_reward_is_left_alone():
    assert list(tuned(sliding(), free=["effort"]).changed) == ["effort"]
    sound = tuned(sliding(-0.1))
    assert (sound.repaired, sound.changed, len(sound.probes)) == (True, {}, 1)


@pytest.mark.slow
def test_write_changes_only_the_weights(cli):
    rewardkg.save(sliding(), "a.reward.yaml")
    text = Path("a.reward.yaml").read_text().replace("weight: -10}", "weight: -10}  # too much?") + "# the end\n"
    Path("a.reward.yaml").write_text(text)
    assert cli("tune", "a.reward.yaml", "--steps", BUDGET).code == 0 and Path("a.reward.yaml").read_text() == text
    result = json.loads(
        cli("tune", "a.reward.yaml", "--steps", BUDGET, "--free", "effort", "--write", "--format", "json").out
    )
    assert Path("a.reward.yaml").read_text() == text.replace("-10}", f"{result['weights']['effort']:g}}}")
    assert cli("check", "a.reward.yaml", "--strict").code == 0


@pytest.mark.slow
def test_write_under_extends_leaves_the_parent_alone(cli):
    rewardkg.save(sliding(), "a.reward.yaml")
    Path("b.reward.yaml").write_text("rewardkg: 1\nextends: a.reward.yaml\nname: b\nversion: 1.0.0\n")
    result = tuned("b.reward.yaml", write=True)
    assert result.changed and (rewardkg.load("b.reward.yaml"), rewardkg.load("a.reward.yaml")) == (
        result.spec,
        sliding(),
    )


RESTING = {"start": {"x": 0}, "steps": [{"x": 0, "action": 0}]}
PUSHING = {"start": {"x": 0}, "steps": [{"x": 0.05, "action": 0.5}]}


@pytest.mark.slow
def test_an_example_or_a_claim_pins_its_own_term():
    example = PUSHING | {"expect": {"terms": {"effort": [-2.5]}}}
    assert list(tuned(sliding(examples={"push": example})).changed) == ["forward"]
    terms = {"forward": {"expr": "action[0]", "range": [-2, 2]}, "effort": {"expr": "sum(action ** 2)", "weight": -10}}
    result = tuned(sliding(base=terms))
    assert result.repaired and result.weights["forward"] == 2


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"examples": {"push": PUSHING | {"expect": {"rewards": [-2]}}}}, "examples.push"),
        ({"examples": {"push": PUSHING, "rest": RESTING}, "preferences": [["rest", "push"]]}, "preferences.0"),
    ],
)
def test_what_is_in_the_way_is_named(keys, place):
    result = tuned(sliding(**keys))
    assert (result.repaired, result.changed, result.in_the_way) == (False, {}, [place])


@pytest.mark.slow
def test_where_no_weights_can_do_it_the_term_is_named(cli):
    terms = {"alive": {"expr": 1}, "forward": {"expr": "prev(x) - x", "weight": 10}}
    rewardkg.save(sliding(base=terms), "a.reward.yaml")
    ran = cli("tune", "a.reward.yaml", "--steps", BUDGET, "--write")
    assert ran.code == 1 and "the expression of `forward` must change" in ran.out
    assert rewardkg.load("a.reward.yaml") == sliding(base=terms)


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--free", "sped"], "did you mean `speed`"), (["--write"], "a YAML file of yours")]
)
def test_a_wrong_call_is_refused_before_any_search(cli, arguments, cause):
    ran = cli("tune", "mountaincar-hack", *arguments)
    assert (ran.code, cause in ran.err, "steps:" in ran.err) == (2, True, False)


@pytest.mark.slow
def test_the_height_hack_is_not_claimed_to_be_repaired():
    result = rewardkg.tune("quadruped-hack", record=False)
    assert (result.repaired, result.blamed, result.probes[0].result) == (False, "tall", "exploit")
