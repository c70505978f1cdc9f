"""A small history, with made-up figures in place of training. `tests/data/store-1` was written by it."""

import dataclasses
from datetime import UTC, datetime

from support import spec

import rewardkg
from rewardkg.returns.estimate import Estimate
from rewardkg.store.comparisons import add_comparison
from rewardkg.store.runs import add_run, new_run_id
from rewardkg.store.store import open_store
from rewardkg.verdicts.comparison import compare
from rewardkg.verdicts.evaluation import Evaluation
from rewardkg.verdicts.records import Run, StoredVersion
from rewardkg.verdicts.verdict import Verdict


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


def about(mean):
    return Estimate(mean, mean - 0.5, mean + 0.5, 2)


def made_up(reward, run_id="a", day=1, seed=0, distance=1.0, base=10.0, shaping=0.0, verdict="missed", **more):
    def evaluation(distance, base, shaping):
        terms = {name: base if role == "base" else shaping / len(reward.shaping) for role, name, _ in reward.terms()}
        return Evaluation(
            paid=about(base + shaping),
            steps=about(50.0),
            returns={"total": about(base + shaping), "base": about(base), "shaping": about(shaping)},
            terms={name: about(paid) for name, paid in terms.items()},
            metrics={name: about(distance) for name in reward.objective.metrics},
            violations=dict.fromkeys(reward.constraints, Estimate(0.0, 0.0, 0.0, 2)),
            shares={name: abs(paid) / (abs(base) + abs(shaping)) for name, paid in terms.items()},
            by_episode={name: [distance - 0.25, distance + 0.25] for name in reward.objective.metrics},
        )

    when = datetime(2025, 1, day, tzinfo=UTC)
    verdict = Verdict(verdict, "It was made up.", more.pop("exploited", None), more.pop("remarks", ()))
    figures = evaluation(distance, base, shaping), {"idle": evaluation(0.0, 1.0, 0.0)}
    return Run(run_id, StoredVersion("", ""), seed, more.pop("steps", 1000), when, when, 1.5, verdict, *figures, **more)


def record(store, reward, run_id=None, *figures, **more):
    store = open_store(store)
    run = dataclasses.replace(
        made_up(reward, run_id or new_run_id(), *figures, **more), version=store.keep_version(reward)
    )
    return add_run(store, run, {"policy": b"policy", "curve": b'[{"steps": 1000, "step/paid": 1}]'})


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
        "overrides": ("effort=-9",),
        "settings": {"epochs": 5},
        "packages": {"torch": "2.13.0"},
        "git": ("c0ffee", True),
    }
    record(store, edited, "dd", 4, distance=2.0, **setup)


def build_comparison(store):
    """Version 2.0.0 walks 5 to 8 m, and 2.1.0 walks 1 to 4 m."""
    specs = {"light": VERSIONS[1], "heavy": VERSIONS[2]}
    runs = {
        label: [record(store, specs[label], f"{label}{seed}", 1, seed, least + seed) for seed in range(4)]
        for label, least in (("light", 5.0), ("heavy", 1.0))
    }
    add_comparison(open_store(store), comparison := compare(specs, runs))
    return comparison
