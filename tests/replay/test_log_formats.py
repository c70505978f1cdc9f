"""Logs as real programs save them, and files that are no logs."""

import gzip
import json
import pickle
import shutil
import sqlite3
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import ROOT, spec

import rewardkg
from rewardkg.replay import replay, table

LOGS = ROOT / "tests" / "data" / "logs"
SLIDER = LOGS / "slider.reward.yaml"
CLEAN = pd.read_csv(LOGS / "clean.csv")
TEXT = (LOGS / "clean.csv").read_text()
ACTIONS = CLEAN[["action_0", "action_1"]].to_numpy()
OTHERS = CLEAN.drop(columns=["action_0", "action_1"])


def is_clean(log):
    paid = (CLEAN.x.diff() - 0.1 * (ACTIONS**2).sum(1))[CLEAN.episode.diff() == 0]
    result = replay(SLIDER, log)
    return (result.rewards.tolist(), result.episodes["episode"].tolist()) == (pytest.approx(paid.tolist()), list("012"))


@pytest.mark.parametrize(
    "name",
    [
        *("de_excel_cp1252.csv", "de_excel_wahr.csv", "flat.jsonl", "len1.parquet", "log.npz", "matlab_1based.csv"),
        *("pd.csv.gz", "pd_listcell.csv", "savetxt_default.txt", "utf16.txt"),
    ],
)
def test_what_other_programs_saved_reads_as_the_clean_file(name):
    assert is_clean(LOGS / name)


@pytest.mark.parametrize(
    ("name", "paid"),
    [
        ("crcrlf.csv", [1.25, 1.25, 21.5]),
        ("episode_0_and_0.0.csv", [1.25, 1.25, 21.5]),
        ("newest_first.csv", [1.25] * 3),
    ],
)
def test_no_step_is_lost_or_moved(name, paid):
    assert replay("navigation", LOGS / name).rewards.tolist() == pytest.approx(paid)


def nested():
    return [
        {"obs": {}, "episode": row.episode, "x": row.x, "action": [row.action_0, row.action_1]}
        for row in CLEAN.itertuples()
    ]


def partitioned(path):
    duckdb.execute(f"COPY (FROM '{LOGS}/clean.csv') TO '{path}' (FORMAT parquet, PARTITION_BY episode)")


WRITERS = {
    "index.csv": CLEAN.to_csv,
    "log.csv.zst": lambda path: duckdb.execute(f"COPY (FROM '{LOGS}/clean.csv') TO '{path}'"),
    "aligned.txt": lambda path: path.write_text(CLEAN.to_string(index=False)),
    "bars.txt": lambda path: CLEAN.to_csv(path, sep="|", index=False),
    "units.csv": lambda path: path.write_text(TEXT.replace("\n", "\n-,m,m/s^2,m/s^2,-,-\n", 1)),
    "comments.csv": lambda path: path.write_text("# robot 7\n" + TEXT.replace("\n1,", "\n# paused\n1,") + "# done"),
    "excel.csv": lambda path: path.write_text("sep=;\n" + TEXT.replace(",", ";").replace("\n", ";\n")),
    "minus.csv": lambda path: path.write_text(TEXT.replace("-", "\N{MINUS SIGN}"), "utf-8"),
    "action0.csv": lambda path: path.write_text(TEXT.replace("action_", "action")),
    "scalars.csv": lambda path: OTHERS.assign(action=[list(one) for one in ACTIONS]).to_csv(path),
    "tensors.csv": lambda path: OTHERS.assign(
        action=[f"tensor({one}, device='cuda:0')" for one in ACTIONS.tolist()]
    ).to_csv(path),
    "records.json": lambda path: CLEAN.to_json(path, orient="records", indent=2),
    "columns.json": lambda path: path.write_text(json.dumps(CLEAN.to_dict("list"))),
    "pandas.json": CLEAN.to_json,
    "lines.log": lambda path: path.write_text("".join(json.dumps(row) + "\n" for row in nested())),
    "records.npy": lambda path: np.save(path, CLEAN.to_records(index=False)),
    "partitioned": partitioned,
    "parquet.bin": lambda path: shutil.copy(LOGS / "len1.parquet", path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_usual_forms(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert is_clean(tmp_path / name)


def test_a_log_that_is_kept_on_disk_reads_alike(monkeypatch):
    monkeypatch.setattr(table, "_CELLS_IN_MEMORY", 0)
    assert is_clean(LOGS / "clean.csv")


def test_nested_records_are_found_by_a_signals_origin(save):
    log = save('{"obs": {"pose": [0, 1]}, "info": {"v": 0}}\n{"obs": {"pose": [2, 3]}, "info": {"v": 10}}', "a.jsonl")
    assert replay(spec("y + v", {"y": {"from": "obs.pose[1]"}, "v": {"from": "info.v"}}), log).rewards.tolist() == [13]


def test_columns_that_may_count_from_one_are_not_guessed_at(save):
    signals = {"y": {"from": "obs[1]"}}
    with pytest.raises(rewardkg.RewardError, match="may count from 0 or 1"):
        replay(spec("y", signals), save("obs_1,obs_2,obs_3\n0,0,0\n1,2,3\n", "a.csv"))
    log = save("obs_1,obs_2,obs_3,u_1,u_2\n0,0,0,0,0\n1,2,3,0,0\n", "a.csv")
    assert replay(spec("y + sum(u)", signals | {"u": {"shape": [2]}}), log).rewards.tolist() == [2]


class MakesAFolder:
    def __reduce__(self):
        return Path.mkdir, (Path("made"),)


def workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")


def database(path):
    with sqlite3.connect(path) as connection:
        connection.execute("CREATE TABLE log (x)")


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        ("a.xlsx", workbook, "binary file .*(Office|Excel|ZIP|Zip)"),
        ("a.db", database, "binary file .*SQLite"),
        (
            "a.csv",
            lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
            "binary file .*(PNG|Portable Network)",
        ),
        ("a.csv", lambda path: path.write_text("<!DOCTYPE html>\n<html>Sign in</html>"), "a document"),
        (
            "a.csv",
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"),
            "first line is .*git-lfs",
        ),
        ("a.csv", lambda path: path.write_text("0,1\n1,2\n"), "no header names `x`"),
        (
            "a.csv",
            lambda path: path.write_text(TEXT + TEXT.replace("episode,x", "x,episode")),
            "row 17 is another header",
        ),
        ("a.csv", lambda path: path.write_text(TEXT.replace("-0.9945", "(0.9945)")), r"row 5.*\(0.9945\)` is not"),
        ("a.yaml", lambda path: shutil.copy(SLIDER, path), "it is YAML"),
        ("a.pkl", lambda path: path.write_bytes(pickle.dumps(MakesAFolder())), "binary file"),
        ("a.npz", lambda path: np.savez(path, x=np.array([MakesAFolder()])), "Python objects are not read"),
        ("a.csv.gz", lambda path: path.write_bytes(gzip.compress(TEXT.encode())[:-20]), "cannot be read"),
        ("a.parquet", lambda path: path.write_text(TEXT), "cannot be read"),
        ("empty", Path.mkdir, "a folder with no Parquet"),
    ],
)
def test_a_file_that_is_no_log_is_named_and_nothing_is_run(cli, name, write, words):
    write(Path(name))
    with pytest.raises(rewardkg.RewardError, match=f"{name}: .*{words}"):
        replay(SLIDER, name)
    assert not Path("made").exists()
