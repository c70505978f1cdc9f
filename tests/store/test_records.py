"""Runs and comparisons in the graph: they come back whole, and the shapes hold them to the principles."""

import json
import math
import re
from pathlib import Path

import pytest
import stores
from stores import VERSIONS, record, walk

from rewardkg.store.runs import load_run
from rewardkg.store.store import open_store


def test_a_run_comes_back_as_it_was_recorded(tmp_path):
    odd = 'a "b".c/é'
    run = record(
        tmp_path,
        walk(shaping={odd: {"expr": "height"}}),
        distance=0.1 + 0.2,
        shaping=-1e-300,
        verdict="gamed",
        exploited=("shaping", odd),
        remarks=("one", "two"),
        out_of_range=("x",),
        resumed_at=(9, 100),
        settings={"epochs": 5, "rate": 1e-3},
        overrides=("tall=2",),
        packages={"torch": "2.13.0"},
        git=("c0ffee", False),
    )
    assert load_run(open_store(tmp_path), run.id) == run


def test_a_metric_that_is_no_number_is_recorded_as_none(cli):
    run = record(None, walk(), distance=math.nan, verdict="inconclusive")
    assert math.isnan(load_run(open_store(None), run.id).trained.metrics["distance"].mean)
    assert cli("check", "reward-store").code == 0


@pytest.mark.parametrize(
    ("folder", "old", "new", "rule"),
    [
        (
            "runs",
            r"rkg:supportedBy :policy.metrics.distance",
            "rkg:supportedBy :policy.returns.total",
            "unsupported-claim",
        ),
        ("runs", r"rkg:claim :claims.met,", "rkg:claim", "unsupported-claim"),
        ("runs", r"rkg:sampleSize 2 ;", "", "missing-uncertainty"),
        ("runs", r"(rkg:givenBy <\S*:)2\.", r"\g<1>3.", "foreign-value"),
        ("comparisons", r"#objective.metrics.distance", "#return", "unsupported-claim"),
        ("comparisons", r"rkg:uncertainty", "rkg:range", "missing-uncertainty"),
    ],
)
@pytest.mark.slow
def test_check_holds_a_stores_records_to_the_principles(cli, folder, old, new, rule):
    if folder == "runs":
        record(None, VERSIONS[1], distance=5.0, verdict="met")
    else:
        stores.build_comparison(None)
    assert cli("check", "reward-store").code == 0
    files, (path,) = open_store(None).files, Path("reward-store", folder).iterdir()
    text = files.read(name := f"{folder}/{path.name}").decode()
    path.unlink()
    files.add(name, re.sub(old, new, text).encode())
    ran = cli("check", "reward-store", "--format", "json")
    found = {(finding["rule"], finding["file"]) for finding in json.loads(ran.out)["findings"]}
    assert (ran.code, (rule, str(path)) in found) == (1, True)


def test_check_names_a_damaged_attachment(cli):
    run = record(None, walk())
    Path(f"reward-store/curves/{run.id}.json").write_text("[]")
    assert f"{run.id}.json is damaged" in cli("check", "reward-store").err
