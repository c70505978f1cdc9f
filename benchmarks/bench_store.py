"""A store of 1,000 versions and 5,000 runs: queries and checks with and without its index, and `train` beside it."""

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
from rewardkg.store.marks import Mark, add_mark
from rewardkg.store.runs import add_run, new_run_id, runs_of
from rewardkg.store.store import open_store
from rewardkg.verdicts.verdict import Verdict

REWARDS, VERSIONS, RUNS = 20, 50, 5
WITHOUT_INDEX = "import sys, rewardkg.cli, rewardkg.store.catalogue as c; c.FEWEST_INDEXED = 10**9; rewardkg.cli.main()"


def version_text(name, minor):
    text = bundled("reward")["quadruped-shaped"].read_text().split("examples:")[0]
    parent = f", revises: 1.{minor - 1}.0, reason: Tuning." if minor else ""
    text = text.replace("quadruped-shaped", name).replace("1.0.0", f"1.{minor}.0")
    return text.replace("weight: -5", f"weight: {-5 - minor}").replace("author: rewardkg", f"author: rewardkg{parent}")


def fill(folder, name, run, versions=VERSIONS, into="store"):
    """Every run is a copy of one real one: only the size and the shape of the records matter here."""
    store, file = open_store(folder / into), folder / f"{name}.yaml"
    for minor in range(versions):
        file.write_text(version_text(name, minor))
        spec = rewardkg.load(file)
        store.add_version(spec)
        version = store.keep_version(spec)
        for seed in range(RUNS):
            verdict = Verdict("gamed", "", ("base", "forward")) if seed == 0 and minor % 5 == 0 else run.verdict
            copy = dataclasses.replace(run, id=new_run_id(), version=version, seed=seed, verdict=verdict)
            add_run(store, copy, {"policy": b""})
        for status in ("published", "approved", "deployed", "withdrawn")[
            : 4 if minor % 10 == 0 else 3 if minor % 10 == 5 else 1
        ]:
            add_mark(store, Mark(status, name, "me", version))


def each_question(store):
    """Each may take three times as long as `lineage`, or as long for each row that it prints."""

    def timed(name):
        command = [sys.executable, "-m", "rewardkg", "query", name, "--format", "csv", *store]
        rows = subprocess.check_output(command).count(b"\n") - 1
        return min(seconds(*command[1:]) for _ in range(2)), rows

    lineage, lineage_rows = timed("lineage")
    for name in ontology.questions():
        taken, rows = timed(name)
        figure(f"{name} ({rows:,} rows, {taken:.2f} s) / lineage", taken / lineage, at_most=max(3, rows / lineage_rows))


def long_history(folder, run):
    """`log`, and the report on one run, of a reward with 200 versions and of one with 2."""
    taken = []
    for name, count in (("long", 200), ("short", 2)):
        fill(folder, name, run, count, name)
        store = ("--store", folder / name)
        newest = runs_of(open_store(folder / name))[-1].id
        calls = [("log", name, *store), ("report", newest, "-o", folder / "report.html", *store)]
        taken.append([statistics.median(seconds("-m", "rewardkg", *call) for _ in range(3)) for call in calls])
    (log, report), (short_log, short_report) = taken
    figure(f"log of 200 versions ({log:.1f} s) / of 2", log / short_log, at_most=3)
    figure(f"report RUN among 200 versions ({report:.1f} s) / among 2", report / short_report, at_most=1.5)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seconds("-m", "rewardkg", "train", "quadruped-shaped", "--steps", "1", "--store", folder / "sample")
        (run,) = runs_of(open_store(folder / "sample"))
        with ProcessPoolExecutor() as pool:
            list(pool.map(fill, [folder] * REWARDS, [f"walk-{i}" for i in range(REWARDS)], [run] * REWARDS))
        store = ("--store", folder / "store")
        ask = ("query", "lineage", "--format", "json", *store)
        plain = seconds("-c", WITHOUT_INDEX, *ask)
        building = seconds("-m", "rewardkg", *ask)
        answer = subprocess.check_output([sys.executable, "-m", "rewardkg", *ask])
        assert len(json.loads(answer)["results"]["bindings"]) == 1000
        warm = statistics.median(seconds("-m", "rewardkg", *ask) for _ in range(5))
        print(f"lineage: {plain:.1f} s with no index, {building:.1f} s to build it, {warm:.2f} s warm", flush=True)

        each_question(store)
        long_history(folder, run)
        if "queries" in sys.argv:
            finish()
        first_check = seconds("-m", "rewardkg", "check", folder / "store")
        train = ("-m", "rewardkg", "train", "quadruped-shaped", "--steps", "1")
        rounds = []
        for _ in range(5):
            commands = [(*train, "--store", folder / "sample"), (*train, *store), ("-m", "rewardkg", *ask)]
            rounds.append([seconds(*one) for one in (*commands, ("-m", "rewardkg", "check", folder / "store"))])
        train_small, train_large, after_a_run, next_check = map(statistics.median, zip(*rounds, strict=True))
        # The worst case: both the version itself and its parent are in the store.
        check = ("-m", "rewardkg", "check", folder / "walk-0.yaml", "--store")
        pairs = [(seconds(*check, folder / "store"), seconds(*check, folder / "none")) for _ in range(7)]
        full, empty = map(statistics.median, zip(*pairs, strict=True))
    figure(f"speed of a warm lineage query ({warm:.2f} s) / one with no index", plain / warm, at_least=10)
    figure(f"the same just after a new run ({after_a_run:.2f} s)", plain / after_a_run, at_least=10)
    figure(f"speed of check STORE after a run ({next_check:.1f} s) / the first", first_check / next_check, at_least=5)
    figure(f"a one-rollout train ({train_large:.1f} s) / in a small store", train_large / train_small, at_most=1.1)
    figure(f"check of one version ({full:.2f} s) / with an empty store", full / empty, at_most=1.5)
    finish()


if __name__ == "__main__":
    main()
