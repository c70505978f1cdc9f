"""Runs and probes belong to the code of the simulator that they were made in."""

import json
import re
from pathlib import Path

import pytest
from projects import CART, SPEC, edit, synced

import rewardkg

OPAQUE = """\
rewardkg: 1
name: {name}
version: 1.0.0
environment:
  gymnasium: cart:Cart
  max_steps: 40
  time_limit: truncate
  signals: {{x: {{from: env.x}}, paid: {{from: reward, kind: reward}}}}
provenance: {{author: me}}
objective: {{description: Reach the goal., metrics: {{gap: {{expr: abs(x - 1), over: last, at_most: 0.2}}}}}}
return: {{kind: discounted, gamma: {gamma}}}
base: {{original: {{expr: paid}}}}
"""


def logged(cli, name, kind):
    versions = json.loads(cli("log", name, "--format", "json").out)["versions"]
    return [record["of_other_code"] for version in versions for record in version[kind]]


@pytest.mark.slow
def test_compare_trains_again_once_the_simulator_is_edited(cli, own_modules):
    Path("cart.py").write_text(CART)
    for name, gamma in (("a", 0.99), ("b", 0.9)):
        Path(f"{name}.yaml").write_text(OPAQUE.format(name=name, gamma=gamma))

    def runs():
        return rewardkg.compare(["a.yaml", "b.yaml"], seeds=2, steps=1, episodes=2).runs["a"]

    first = runs()
    edit("cart.py", "import numpy", "# A comment.\nimport numpy")
    assert sorted(runs()) == sorted(first)
    edit("cart.py", "reward, fell", "-reward, fell")
    assert "of other code" in cli("compare", "a.yaml", "b.yaml", "--recorded").err
    assert set(runs()).isdisjoint(first) and logged(cli, "a", "runs") == [True, True, False, False]


def test_old_runs_and_probes_are_marked_and_count_for_nothing(cli, own_modules):
    Path("cart.py").write_text(CART)
    Path("a.yaml").write_text(OPAQUE.format(name="a", gamma=0.99))
    rewardkg.evaluate("a.yaml", lambda obs: 3 * (1 - obs[:, :1]) - 3 * obs[:, 1:])
    rewardkg.probe("a.yaml", steps=20_000)
    assert (
        logged(cli, "a", "runs") + logged(cli, "a", "probes") == [False, False] and "confidence" in cli("log", "a").out
    )
    edit("cart.py", "reward, fell", "-reward, fell")
    assert logged(cli, "a", "runs") + logged(cli, "a", "probes") == [True, True]
    assert cli("log", "a").out.count("of other code") == 2 and "confidence" not in cli("log", "a").out
    assert cli("report", "a").code == 0 and "since its simulator was edited" in Path("report.html").read_text()
    assert cli("check", "reward-store").code == 0


@pytest.mark.slow
def test_one_person_edits_trains_and_compares_with_no_version_and_no_publish(cart, own_modules):
    def trained():
        own_modules()
        outputs = [cart("train", SPEC, "--steps", 1, "--seed", seed, "--episodes", 2).out for seed in (0, 1)]
        return [re.search(r"\b[0-9a-f]{12}\b", output)[0] for output in outputs]

    before = trained()
    edit("cart.py", "0.05", "0.5")
    synced(cart)
    after = trained()
    assert cart("check", SPEC).code == 0 and rewardkg.load(SPEC).version == "1.0.0"
    assert "weight effort: -0.05 -> -0.5" in cart("diff", before[0], SPEC).out
    ran = cart("compare", *before, *after)
    assert (ran.code, "the simulator's code was edited between these runs" in ran.out) == (0, True), ran
