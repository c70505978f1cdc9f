"""The index is a cache: whatever happens to it or to the files, a question gets the answer that the files give."""

import dataclasses
import multiprocessing
import os
import resource
import shutil
import signal
import time

import pytest
from stores import VERSIONS, made_up, record, walk
from support import ROOT

import rewardkg
from rewardkg import ontology
from rewardkg.store import catalogue, index
from rewardkg.store.files import Files
from rewardkg.store.runs import add_run, runs_of
from rewardkg.store.store import open_store
from rewardkg.validators.records import check_records

PROCESSES = multiprocessing.get_context("spawn")


def always_index():
    catalogue.FEWEST_INDEXED = 0


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "FEWEST_INDEXED", 0)
    monkeypatch.setattr(catalogue, "_SETTLED_NANOSECONDS", 0)
    return shutil.copytree(ROOT / "tests/data/store-1", tmp_path / "store")


@pytest.fixture
def reads(monkeypatch):
    names, read = [], Files.read
    monkeypatch.setattr(Files, "read", lambda files, name: names.append(name) or read(files, name))
    return names


def run_ids(store):
    return sorted(row["run"] for row in rewardkg.query("policy-version", store))


@pytest.mark.slow
def test_every_question_has_the_same_answer_with_it(store, monkeypatch):
    questions = [*ontology.questions(), "SELECT * { ?s ?p ?o }", "SELECT * { GRAPH ?g { ?s ?p ?o } }"]
    indexed = [sorted(map(str, rewardkg.query(question, store))) for question in questions]
    assert (store / "local/index/graph").is_dir() and (store / "local/.gitignore").read_text() == "*\n"
    monkeypatch.setattr(catalogue, "FEWEST_INDEXED", 100)
    assert indexed == [sorted(map(str, rewardkg.query(question, store))) for question in questions]


def test_only_what_is_new_is_read(store, reads):
    run_ids(store)
    reads.clear()
    assert run_ids(store) == ["aa", "bb", "cc", "dd"] and reads == []
    record(store, VERSIONS[1], "ee")
    reads.clear()
    assert run_ids(store) == ["aa", "bb", "cc", "dd", "ee"] and set(reads) == {"runs/ee.ttl"}


def test_the_runs_of_other_rewards_are_not_read(store, reads):
    record(store, walk().model_copy(update={"name": "other"}), "ee")
    runs_of(open_store(store))
    reads.clear()
    assert [run.id for run in runs_of(open_store(store), "other")] == ["ee"] and reads == ["runs/ee.ttl"]


def test_it_follows_a_file_that_is_removed_or_replaced(store):
    run_ids(store)
    for name in ("runs/bb.ttl", "runs/cc.ttl", "policies/cc.npz", "curves/cc.json"):
        (store / name).unlink()
    record(store, VERSIONS[1], "cc", distance=-3.0)
    assert run_ids(store) == ["aa", "cc", "dd"]
    assert [row["mean"] for row in rewardkg.query("run-metrics", store, where={"run": "cc"})] == [-3]


@pytest.mark.slow
def test_an_edit_that_keeps_the_size_and_the_date_is_still_named(store):
    path = store / "runs/bb.ttl"
    run_ids(store), check_records(open_store(store))
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b'"met"', b'"mad"'))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    for use in (lambda: run_ids(store), lambda: runs_of(open_store(store)), lambda: check_records(open_store(store))):
        with pytest.raises(rewardkg.StoreError, match=r"runs/bb\.ttl is damaged"):
            use()


@pytest.mark.parametrize("pattern", ["*.json", "graph/*.sst", "graph/CURRENT", "graph/MANIFEST*", "**/*"])
@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk")])
@pytest.mark.slow
def test_a_damaged_index_is_built_anew(store, reads, pattern, harm):
    run_ids(store)
    files = [path for path in (store / "local/index").glob(pattern) if path.is_file()]
    assert [harm(path) for path in files]
    assert run_ids(store) == ["aa", "bb", "cc", "dd"]
    reads.clear()
    assert len(run_ids(store)) == 4 and reads == []


@pytest.mark.slow
def test_check_runs_the_shapes_only_on_what_is_new_or_failed(store, calls):
    kept = open_store(store)
    assert check_records(kept) == []
    calls.clear()
    assert (check_records(kept), calls["validate"]) == ([], 0)
    add_run(
        kept, dataclasses.replace(made_up(VERSIONS[1], "ee"), version=kept.keep_version(VERSIONS[1]), link="x:y"), {}
    )
    assert [[finding.file[-6:] for finding in check_records(kept)] for _ in range(2)] == [["ee.ttl"]] * 2
    assert calls["validate"] == 2
    (store / "policies/aa.npz").write_bytes(b"other")
    with pytest.raises(rewardkg.StoreError, match=r"aa\.npz is damaged"):
        check_records(kept)


def keep_rebuilding(store, started):
    always_index()
    while True:
        record(store, VERSIONS[1])
        run_ids(store)
        started.set()
        (store / "runs" / f"{run_ids(store)[0]}.ttl").unlink()
        run_ids(store)


@pytest.mark.slow
def test_kills_while_it_is_written_lose_nothing(store):
    for delay in (0.0, 0.03, 0.11, 0.2):
        started = PROCESSES.Event()
        victim = PROCESSES.Process(target=keep_rebuilding, args=(store, started))
        victim.start()
        assert started.wait(120)
        time.sleep(delay)
        victim.kill()
        victim.join()
        assert run_ids(store) == sorted(path.stem for path in (store / "runs").iterdir())


def write_and_ask(store, start):
    always_index()
    start.wait()
    for _ in range(3):
        assert record(store, VERSIONS[1]).id in run_ids(store)


@pytest.mark.slow
def test_eight_writers_each_see_their_own_runs_at_once(store):
    start = PROCESSES.Barrier(8)
    writers = [PROCESSES.Process(target=write_and_ask, args=(store, start)) for _ in range(8)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 8 and (store / "local/index/graph").is_dir()
    assert len(set(run_ids(store))) == 28


def ask_on_a_full_disk(store):
    always_index()
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
    assert len(run_ids(store)) == 5


@pytest.mark.parametrize("was_built", [False, True])
@pytest.mark.slow
def test_a_full_disk_costs_only_time(store, was_built):
    if was_built:
        run_ids(store)
    record(store, VERSIONS[1])
    reader = PROCESSES.Process(target=ask_on_a_full_disk, args=(store,))
    reader.start()
    reader.join()
    assert (reader.exitcode, len(run_ids(store))) == (0, 5)


def test_a_process_that_keeps_the_index_does_not_stop_the_others(store, monkeypatch):
    run_ids(store)
    monkeypatch.setattr(index, "_MOST_WAITED", 0.01)
    with index.FileLock(store / "local/index/lock"):
        record(store, VERSIONS[1])
        assert len(run_ids(store)) == 5
