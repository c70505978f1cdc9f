"""A disk that fills gets a message, and nothing is lost. A limit on the size of files stands in for it."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest
from toys import saved, walker

import rewardkg
from rewardkg.store.files import Files
from rewardkg.store.store import open_store
from rewardkg.training.ppo.jobs import plan
from rewardkg.training.tensorboard import tensorboard


def run_with_limit(size, *arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command = [sys.executable, "-B", "-m", "rewardkg", *arguments]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_export_keeps_the_old_file_and_init_leaves_none(cli):
    Path("old.ttl").write_text("precious")
    for call in (("export", "navigation", "-o", "old.ttl"), ("init",)):
        ran = run_with_limit(100, *call)
        assert (ran.returncode, "cannot write" in ran.stderr, "Traceback" in ran.stderr) == (2, True, False)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("old.ttl", "precious")]


@pytest.mark.parametrize("folder", ["curves", "policies", "runs"])
def test_a_run_that_cannot_be_recorded_leaves_no_files_and_can_be_resumed(cli, monkeypatch, folder):
    create = Files._create

    def failing(files, name, data):
        if name.startswith(folder):
            raise rewardkg.StoreError("No space left on device")
        return create(files, name, data)

    with monkeypatch.context() as patch:
        patch.setattr(Files, "_create", failing)
        ran = cli("train", saved(walker("v"), "w.yaml"), "--steps", 1)
    assert (ran.code, "No space left on device; 2,048 of 2,048 steps are saved" in ran.err) == (1, True)
    assert [path for kind in ("curves", "policies", "episodes") for path in Path("reward-store", kind).glob("*")] == []
    assert "Verdict: " in cli("train", "w.yaml", "--resume").out


def test_tensorboards_file_raises_in_the_caller(cli):
    store = open_store(None)
    plot = tensorboard(store, plan(walker("v"), store, 1, 0, 2), "a")
    (events,) = store.files.tensorboard.rglob("events.*")
    events.unlink()
    events.symlink_to("/dev/full")
    with pytest.raises(rewardkg.StoreError, match="No space left"):
        plot({"steps": 1, "step/paid": 1.0})


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (("revise", "w.yaml", "--reason", "Why not.", "--author", "me"), "w.yaml"),
        (("replay", "navigation", "log.csv", "-o", "steps.csv"), "steps.csv"),
        (("report",), "report.html"),
    ],
)
@pytest.mark.slow
def test_the_file_and_the_cause_are_named(cli, call, name):
    cli("publish", saved(walker("v"), "w.yaml"))
    Path("log.csv").write_text("episode,x,action\n0,0,0\n" + "0,1,1\n" * 3)
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    ran = run_with_limit(150, *call)
    assert (ran.returncode, f"{name}: File too large" in ran.stderr) == (2, True), ran.stderr
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
