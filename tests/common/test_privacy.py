"""No credential and no path of the user's machine enters a record or a report. No library reports home."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from support import spec
from toys import saved, walker

import rewardkg
from rewardkg.common.privacy import shareable
from rewardkg.store import triples
from rewardkg.training import cluster


def everything_kept():
    files = [*Path("reward-store").rglob("*"), Path("report.html")]
    return b"".join(file.read_bytes() for file in files if file.is_file() and "local" not in file.parts)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://me:SECRET@mlflow.example/run/1?accessToken=SECRET", "https://mlflow.example/run/1"),
        ("https://me:SE/C@RET@host.example/a", "https://host.example/a"),
        ("https://SECRET@host.example:8080/a?api_key=SECRET&run=7#/b", "https://host.example:8080/a?run=7#/b"),
        ("https://host.example/a?X-Amz-Signature=SECRET#access_token=SECRET", "https://host.example/a"),
        ("see s3://host/a?t=0123456789abcdef0123456789 now", "see s3://host/a now"),
        ("the log /home/ana/runs/good.csv was read", "the log good.csv was read"),
        (r"`C:\Users\ana\good.csv`", "`good.csv`"),
        ("~/runs/good.csv, ../../ana/b.csv or file:///home/ana/c.csv", "good.csv, b.csv or c.csv"),
    ],
)
def test_what_is_private_is_taken_out(cli, given, kept):
    assert shareable(given) == kept


@pytest.mark.parametrize(
    "text",
    [
        "https://wandb.example/team/project/runs/3f9a?workspace=user-ana",
        "http://localhost:5000/#/experiments/1/runs/0123456789abcdef0123456789abcdef",
        "https://host.example:8080/@ana/a?runId=0123456789abcdef0123456789",
        "(a + b)/tmp/2 in m/s/s, and x /2",
        "/World/envs/env_.*/Robot and /robot/joint_states",
        "runs/good.csv and ./assets/robot.xml",
    ],
)
def test_nothing_else_is_touched(cli, text):
    assert shareable(text) == text


def test_a_path_in_the_project_is_kept_from_there(tmp_path, monkeypatch):
    for name in ("plain", "My Project"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        assert shareable(f"the log {tmp_path}/{name}/runs/a.csv") == "the log runs/a.csv"


@pytest.mark.slow
def test_records_and_the_report_hold_neither(cli, tmp_path):
    link = "https://me:SECRET@mlflow.example/run/1?accessToken=SECRET"
    result = rewardkg.evaluate("cartpole-v1", lambda o: (o @ [0.1, 0.5, 10, 2] > 0).astype(int), episodes=2, link=link)
    good = shutil.copy(f"reward-store/episodes/{result.run}.csv", tmp_path / "good.csv")
    cli("probe", "cartpole-v1", "--good", good, "--steps", 60_000)
    assert cli("evaluate", "cartpole-v1", "--log", good, "--baseline", f"idle={good}", "--trainer", good).code == 0
    assert cli("report").code == 0
    kept = everything_kept()
    assert (b"SECRET" in kept, os.fsencode(tmp_path) in kept) == (False, False)
    assert (b'href="https://mlflow.example/run/1"' in kept, b"the log good.csv" in kept) == (True, True)


def test_the_report_hides_what_an_older_record_holds(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(triples, "shareable", str)
        rewardkg.evaluate(walker("v"), lambda o: o[:, :1], episodes=2, link="https://me:SECRET@host.example/1")
    assert (cli("report").code, b"SECRET" in everything_kept(), "SECRET" in Path("report.html").read_text()) == (
        0,
        True,
        False,
    )


@pytest.mark.parametrize(
    "options", [{"xml_file": "/home/ana/robot.xml"}, {"api_key": "SECRET"}, {"server": "tcp://me:SECRET@host:1"}]
)
def test_a_spec_that_holds_one_is_not_recorded(cli, options):
    ran = cli("publish", saved(spec("x", environment={"gymnasium": "A-v0", "options": options}), "a.yaml"))
    assert (ran.code, f"`environment.options.{min(options)}` holds a credential, or a path" in ran.err) == (2, True)
    assert ("SECRET" in ran.err, list(Path().rglob("*.ttl"))) == (False, [])


@pytest.mark.slow
def test_import_writes_a_file_of_the_project_from_the_working_folder(cli, tmp_path):
    model = shutil.copy(
        Path(gymnasium.__file__).parent / "envs/mujoco/assets/inverted_pendulum.xml", tmp_path / "a.xml"
    )
    assert cli("import", "gymnasium:InvertedPendulum-v5", "--option", f"xml_file={model}", "-o", "a.yaml").code == 0
    assert (rewardkg.load("a.yaml").environment.options, cli("publish", "a.yaml").code) == ({"xml_file": "./a.xml"}, 0)


def test_load_policy_imports_nothing_that_only_the_store_names(cli, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    source = "import gymnasium\ngymnasium.register('Theirs-v0', 'gymnasium.envs.classic_control:PendulumEnv')\n"
    Path("theirs.py").write_text(source)
    world = {"gymnasium": "theirs:Theirs-v0", "max_steps": 3, "time_limit": "truncate"}
    assert cli("train", saved(spec("1", environment=world), "a.yaml"), "--steps", 1, "--episodes", 2).code == 0
    (run,) = Path("reward-store/runs").glob("*.ttl")
    assert rewardkg.load_policy(run.stem).act(np.zeros((1, 3))).shape == (1, 1)
    del sys.modules["theirs"]
    with pytest.raises(rewardkg.RewardKGError, match="names the module `theirs`; if you trust it, import it first"):
        rewardkg.load_policy(run.stem)
    assert "theirs" not in sys.modules


@pytest.mark.slow
def test_telemetry_is_off_before_onnx_runtime_loads(cli):
    Path("onnxruntime.py").write_text("import os\nraise SystemExit(os.environ.get('ORT_DISABLE_TELEMETRY', 'on'))")
    Path("a.onnx").touch()
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-m", "rewardkg", "evaluate", "cartpole-v1", "--policy", "a.onnx"]
    assert subprocess.run(command, env=clean, capture_output=True, text=True, check=False).stderr.strip() == "1"


def test_a_ray_cluster_of_our_own_has_a_token_before_ray_loads(monkeypatch):
    def loading(*_):
        raise InterruptedError(os.environ["RAY_AUTH_MODE"], len(os.environ["RAY_AUTH_TOKEN"]))

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(cluster, "import_extra", loading)
    with pytest.raises(InterruptedError) as stop:
        next(cluster.on_ray([], "local"))
    assert stop.value.args == ("token", 64)
