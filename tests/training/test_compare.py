"""`compare` on real workers: local processes, and a Ray cluster that can reach nothing but itself."""

import importlib.util
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import ROOT, skip_unless
from toys import Walker, carried_out, saved, two_loops, walker

import rewardkg
from rewardkg.checking.api import checked
from rewardkg.training.ppo.job import Job
from rewardkg.training.ppo.trainer import Settings
from rewardkg.training.workers import attempt
from rewardkg.verdicts.records import StoredVersion

STEPS = 2 * Settings().whole_rollouts(1)
OBJECTIVE = {"description": "Go left.", "metrics": {"laps": {"expr": "(s == 3) * (1 + luck / 10)", "at_least": 9}}}
DESIGNS = {
    name: two_loops(0.9, term, name=name, objective=OBJECTIVE)
    for name, term in (("left", "s == 1"), ("right", "s == 4"))
}
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec"]
ON_RAY = """
ip link set lo up
test "$(ip -o link | cut -d ' ' -f 2)" = lo:
"$0" -m ray.scripts.scripts start --head --node-ip-address 127.0.0.1 --port 6379 --num-cpus 2 --temp-dir "$RAY_FOLDER" \
    --object-store-memory 100000000 --include-dashboard false --disable-usage-stats >&2
"$0" -m rewardkg "$@" --ray 127.0.0.1:6379
"""


@pytest.fixture
def kills(cli, monkeypatch):
    """Each file in this folder kills one worker in the middle of a run."""
    monkeypatch.setenv("TOYS_KILLS", str(folder := Path("kills").absolute()))
    folder.mkdir()
    (folder / "1").touch()
    return folder


def command(seeds, names=DESIGNS):
    files = (saved(DESIGNS[name], f"{name}.yaml") for name in names)
    return ["compare", *files, "--seeds", str(seeds), "--steps", str(STEPS), "--format", "json"]


def assert_is_what_training_here_gives(result):
    for design in result["designs"]:
        run = design["runs"][1]
        here = carried_out(DESIGNS[design["design"]], STEPS, seed=1)
        assert run["metrics"]["laps"] == here.run.trained.metrics["laps"].mean
        assert Path(f"reward-store/policies/{run['run']}.npz").read_bytes() == here.attachments["policy"]


@pytest.mark.slow
def test_a_killed_run_is_retried_and_a_finished_one_is_not_repeated(cli, kills):
    first = json.loads(cli(*command(2)).out)
    assert (list(kills.iterdir()), first["preferences"]) == ([], [])
    assert_is_what_training_here_gives(first)

    ran = cli(*command(4))
    result = json.loads(ran.out)
    assert (ran.err.count("already recorded"), len(rewardkg.query("policy-version"))) == (4, 8)
    assert result["designs"][0]["runs"][:2] == first["designs"][0]["runs"]
    assert result["preferences"] == [{"better": "left", "worse": "right"}]
    assert [(row["comparison"], row["better"], row["probability"]) for row in rewardkg.query("preferences")] == [
        (result["comparison"], "left", 1)
    ]
    again = cli(*command(4)[:-2])
    assert (again.err.count("already recorded"), "left beats right: probability 1.00" in again.out) == (8, True)
    assert (len(list(Path("reward-store/comparisons").iterdir())), cli("check", "reward-store").code) == (2, 0)


@pytest.mark.slow
def test_ray_gives_the_same_results_and_retries_a_killed_run(kills):
    skip_unless(importlib.util.find_spec("ray"), "Ray is not installed")
    try:
        probe = subprocess.run([*ISOLATED, "ip link set lo up"], capture_output=True, check=False).returncode
    except FileNotFoundError:
        probe = 1
    skip_unless(probe == 0, "a network namespace for Ray cannot be made here, with `unshare` and `ip`")
    with tempfile.TemporaryDirectory() as folder:  # short, since Ray puts sockets in it
        settings = {"PYTHONPATH": str(ROOT / "tests"), "RAY_FOLDER": folder, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        ran = subprocess.run(
            [*ISOLATED, ON_RAY, sys.executable, *command(2)],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
    assert (ran.returncode, list(kills.iterdir())) == (0, []), ran.stderr
    assert_is_what_training_here_gives(json.loads(ran.stdout))


def test_an_address_at_which_nothing_listens_is_refused_at_once(cli):
    skip_unless(importlib.util.find_spec("ray"), "Ray is not installed")
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        ran = cli(*command(2), "--ray", f"127.0.0.1:{taken.getsockname()[1]}")
    assert (ran.code, "cannot use the Ray cluster at 127.0.0.1" in ran.err) == (2, True)


@pytest.mark.slow
def test_a_run_that_fails_is_named_and_costs_no_other(cli):
    files = saved(walker("v", name="sound"), "a.yaml"), saved(walker("1 / v", name="broken"), "b.yaml")
    ran = cli("compare", *files, "--seeds", 2, "--steps", 1, "--workers", 1)
    assert (ran.code, "2 of 4 runs failed" in ran.err, "broken, seed 0: after 0 steps" in ran.err) == (1, True, True)
    assert [row["reward"] for row in rewardkg.query("policy-version")] == ["sound"] * 2


def test_a_simulator_that_raises_is_a_failed_run():
    job = Job(checked(walker("v")), StoredVersion("", ""), STEPS, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Walker, "step", lambda *_: 1 / 0)
        assert str(attempt(job, 1)) == "ZeroDivisionError: division by zero"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["quadruped-shaped", "quadruped-shaped"], "mean the same"),
        (["quadruped-shaped", "pendulum-v1"], "not in one environment"),
        (["quadruped-shaped", "--seeds", 1], "--seeds"),
        (["quadruped-shaped", "--ray", "local", "--workers", 2], "--workers"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_stored(cli, arguments, words):
    ran = cli("compare", *arguments)
    assert (ran.code, words in ran.err, Path("reward-store").exists()) == (2, True, False)
