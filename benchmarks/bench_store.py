"""A store of 1,000 versions and 5,000 runs: a cold lineage query against rdflib, and `check` against an empty store."""

import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench_check import seconds
from targets import figure, finish

import rewardkg
from rewardkg import ontology
from rewardkg.library import bundled
from rewardkg.store.runs import add_run, new_run_id, runs_of
from rewardkg.store.store import open_store

REWARDS, VERSIONS, RUNS = 20, 50, 5
WITH_RDFLIB = """
import pathlib, sys, rdflib
graph = rdflib.Graph()
for path in pathlib.Path(sys.argv[1]).rglob("*.ttl"):
    graph.parse(path)
assert len(graph.query(sys.argv[2])) == 1000
"""


def version_text(name, minor):
    text = bundled("reward")["quadruped-shaped"].read_text().split("examples:")[0]
    parent = f", revises: 1.{minor - 1}.0, reason: Tuning." if minor else ""
    text = text.replace("quadruped-shaped", name).replace("1.0.0", f"1.{minor}.0")
    return text.replace("weight: -5", f"weight: {-5 - minor}").replace("author: rewardkg", f"author: rewardkg{parent}")


def fill(folder, name, run):
    """Every run is a copy of one real one: only the size and the shape of the records matter here."""
    store, file = open_store(folder / "store"), folder / f"{name}.yaml"
    for minor in range(VERSIONS):
        file.write_text(version_text(name, minor))
        spec = rewardkg.load(file)
        store.add_version(spec)
        version = store.keep_version(spec)
        for seed in range(RUNS):
            add_run(store, dataclasses.replace(run, id=new_run_id(), version=version, seed=seed), {"policy": b""})


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seconds("-m", "rewardkg", "train", "quadruped-shaped", "--steps", "1", "--store", folder / "sample")
        (run,) = runs_of(open_store(folder / "sample"))
        with ProcessPoolExecutor() as pool:
            list(pool.map(fill, [folder] * REWARDS, [f"walk-{i}" for i in range(REWARDS)], [run] * REWARDS))
        ask = ("-m", "rewardkg", "query", "lineage", "--format", "json", "--store", folder / "store")
        assert len(json.loads(subprocess.check_output([sys.executable, *ask]))["results"]["bindings"]) == 1000
        ours = statistics.median(seconds(*ask) for _ in range(3))
        theirs = seconds("-c", WITH_RDFLIB, folder / "store", ontology.questions()["lineage"])
        # The worst case: both the version itself and its parent are in the store.
        check = ("-m", "rewardkg", "check", folder / "walk-0.yaml", "--store")
        pairs = [(seconds(*check, folder / "store"), seconds(*check, folder / "none")) for _ in range(7)]
        full, empty = map(statistics.median, zip(*pairs, strict=True))
    print(f"lineage {ours:.1f} s, with rdflib {theirs:.1f} s; check {full:.2f} s, with an empty store {empty:.2f} s")
    figure("speed of a cold lineage query / rdflib", theirs / ours, at_least=8)
    figure("check with a full store / an empty one", full / empty, at_most=1.5)
    finish()


if __name__ == "__main__":
    main()
