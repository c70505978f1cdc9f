"""What users stored with each release. These stores were made by its own commands, and are never rewritten."""

import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import rewardkg
from rewardkg.replay import replay

STORE = ROOT / "tests" / "data" / "trained-1"


def test_the_spec_opens_as_yaml_as_a_graph_and_from_the_store():
    stored = rewardkg.load("pole@1.0.0", STORE)
    assert (
        stored
        == rewardkg.load(STORE.with_name("pole.reward.yaml"))
        == rewardkg.load(STORE.with_name("pole.reward.ttl"))
    )


def test_a_policy_acts_as_it_did_and_its_episodes_replay_to_its_figures():
    for row in (rows := rewardkg.query("run-metrics", STORE, where={"version": "1.0.0"})):
        policy, file = rewardkg.load_policy(row["run"], STORE), STORE / "episodes" / f"{row['run']}.csv"
        log = np.genfromtxt(file, delimiter=",", names=True)
        first = log[log["episode"] == 0]
        observations = np.stack([first[f"state_{i}"] for i in range(4)], axis=1)
        # The first row is the reset, of which only what `prev` reads is kept.
        assert policy.act(observations[1:-1])[:, 0] == pytest.approx(first["push_0"][2:], abs=1e-5)
        assert replay(policy.spec, file).metrics[row["metric"]].mean() == pytest.approx(row["mean"])
    assert len(rows) == 4


def test_the_store_is_whole_and_can_be_added_to(cli):
    shutil.copytree(STORE, "reward-store")
    assert cli("check", "reward-store").out == "Checked 1 file: no findings.\n"
    assert [(row["better"], row["worse"]) for row in rewardkg.query("preferences")] == [("pole@1.0.0", "pole@2.0.0")]
    assert cli("train", "pole@1.0.0", "--steps", 1).code == cli("report").code == 0
    assert [len(one["runs"]) for one in json.loads(cli("log", "pole", "--format", "json").out)["versions"]] == [5, 4]


def test_the_store_of_0_2_opens_whole(cli):
    """It has a probe, runs of another trainer, a comparison, and a version that names no parent."""
    shutil.copytree(STORE.with_name("store-2"), "reward-store")
    assert cli("check", "reward-store").code == cli("report").code == 0
    first, second, third = json.loads(cli("log", "pole", "--format", "json").out)["versions"]
    assert [probe["result"] for probe in first["probes"]] == ["exploit"] and len(second["evidence"]) == 3
    assert [run["trainer"] for run in second["runs"]] == ["by hand"] * 2 and third["revises"] == "2.0.0"
    assert rewardkg.load_policy(first["runs"][0]["run"]).act(np.zeros((1, 4))).shape == (1,)
    for entry, rules in ((first, ["known-exploit"]), (second, [])):
        stored = rewardkg.load(f"pole@{entry['version']}")
        assert [finding.rule for finding in rewardkg.check(stored, "reward-store").findings] == rules
        assert rewardkg.publish(stored).fingerprint == entry["fingerprint"]


def test_the_project_of_0_3_opens_whole(cli, own_modules, monkeypatch):
    """It has a synced spec, a merge of two branches, marks, an alarm, a steered run and a probe with risks."""
    shutil.copytree(STORE.with_name("synced-3"), ".", dirs_exist_ok=True)
    shutil.copytree(STORE.with_name("store-3"), "reward-store")
    assert cli("check", "reward-store", "trolley.reward.yaml").out == "Checked 2 files: no findings.\n"
    assert cli("sync", "trolley.reward.yaml", "--check").code == cli("report").code == 0
    merged = rewardkg.load("trolley@4.0.0")
    assert (merged.provenance.parents, merged.base["far"].weight) == (("2.0.0", "3.0.0"), -0.4)
    assert rewardkg.diff(merged, "trolley.reward.yaml").changes == []
    assert [row["version"] for row in rewardkg.query("approvals")] == ["4.0.0"]
    assert [(row["step"], row["term"]) for row in rewardkg.query("alarms")] == [(36_864, "effort")]
    assert [row["weight"] for row in rewardkg.query("steered-weights") if row["term"] == "effort"] == [-30, -14, -2.3]
    assert [row["risk"] for row in rewardkg.query("risks")] == ["costly-exploration", "costly-start"]
    monkeypatch.syspath_prepend(Path.cwd())
    importlib.import_module("trolley")
    assert rewardkg.load_policy("fcd5e3632018").act(np.array([[1.5, 0.0]]))[0, 0] > 0  # towards the dock
