"""A small history, with made-up figures in place of training. `tests/data/store-1` was written by it."""

from datetime import UTC, datetime

from support import spec

import rewardkg
from rewardkg.returns import Estimate
from rewardkg.store.runs import RunRecord, add_run
from rewardkg.store.store import open_store


def walk(version="1.0.0", revises=None, reason="Because.", drops=None, evidence=(), **keys):
    provenance = {"author": "me"} | (
        {"revises": revises, "reason": reason, "drops": drops, "evidence": evidence} if revises else {}
    )
    defaults = {
        "signals": {"x": {}, "speed": {"rate_of": "x"}, "height": {}, "action": {}},
        "objective": {"description": "Walk.", "metrics": {"distance": {"expr": "x", "over": "last", "at_least": 4}}},
        "base": {"forward": {"expr": "speed"}},
        "constraints": {"gentle": {"require": "action < 2"}},
    }
    return spec(name="walk", version=version, provenance=provenance, **defaults | keys)


def record(store, reward, run_id=None, day=1, seed=0, distance=1.0, base=10.0, shaping=0.0, verdict="missed", **more):
    def about(mean):
        return Estimate(mean, mean - 0.5, mean + 0.5, 10)

    store, when = open_store(store), datetime(2025, 1, day, tzinfo=UTC)
    returns = {"total": about(base + shaping), "base": about(base), "shaping": about(shaping)}
    run = RunRecord(
        store.keep_design(reward),
        seed,
        1000,
        when,
        when,
        verdict,
        b"policy",
        returns,
        {"distance": about(distance)},
        **more,
    )
    return add_run(store, run, run_id)


SHAPING = {"effort": {"expr": "action ** 2", "weight": -0.1}, "tall": {"potential": "height"}}
HEAVIER = SHAPING | {"effort": {"expr": "action ** 2", "weight": -0.5}}
VERSIONS = [
    walk(base={"tall": {"expr": "height", "weight": 10}}),
    walk("2.0.0", "1.0.0", "It never walked.", evidence=["aa", "gone"], shaping=SHAPING),
    walk("2.1.0", "2.0.0", "=Too jerky.", shaping=HEAVIER),
    walk("10.0.0", "2.1.0", "New servos.", {"gentle": "They limit it."}, shaping=HEAVIER, constraints={}),
]


def build(store):
    record(store, VERSIONS[0], "aa", 1, distance=0.0, base=250.0, verdict="gamed", exploited=("base", "tall"))
    for version in VERSIONS:
        rewardkg.publish(version, store)
    record(store, VERSIONS[1], "bb", 2, distance=5.0, base=80.0, shaping=-4.0, verdict="met")
    record(store, VERSIONS[1], "cc", 3, seed=1, distance=7.0, base=90.0, shaping=-5.0, verdict="met")
    edited = walk("2.1.0", "2.0.0", shaping=SHAPING | {"effort": {"expr": "action ** 2", "weight": -9}})
    setup = {
        "overrides": ["effort=-9"],
        "settings": {"epochs": 5},
        "packages": {"torch": "2.13.0"},
        "git": ("c0ffee", True),
    }
    record(store, edited, "dd", 4, distance=2.0, **setup)
