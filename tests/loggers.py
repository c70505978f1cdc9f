"""The same episodes, as different loggers would write them. Nothing here uses the reader."""

import bz2
import csv
import gzip
import io
import json
import lzma

import duckdb
import h5py
import numpy as np

MAX_STEPS = 6
LAYOUTS = ("reset-row", "zeros on reset", "after", "before", "final-row", "prev", "next")
ORDERS = ("in turn", "interleaved", "newest first", "shuffled", "joined")
BINARY = ("parquet", "folder", "npz", "hdf5")
TEXT = ("csv", "german", "tabs", "spaces", "lists", "jsonl", "csv.gz", "csv.bz2", "csv.xz")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252")
NEWLINES = ("\n", "\r\n", "\r", "\r\r\n", "mixed")


def some_episodes(random, paid):
    """Each is its states, from the reset on, its actions and its rewards. One that is short has terminated."""
    episodes = []
    for steps in [*random.integers(1, MAX_STEPS + 1, 4), MAX_STEPS, 3]:
        x, actions = random.uniform(1, 5, steps + 1).round(4), random.uniform(0.1, 1, (steps, 2)).round(4)
        episodes.append((x, actions, [paid(x[t], actions[t], x[t + 1]) for t in range(steps)]))
    return episodes


def rows_of(episode, layout):
    x, actions, rewards = episode
    steps = len(actions)

    def step(t):
        ends = {"terminated": t + 1 == steps < MAX_STEPS, "truncated": t + 1 == MAX_STEPS}
        return {"action_0": actions[t][0], "action_1": actions[t][1], "reward": rewards[t], **ends}

    nothing = 0.0 if layout == "zeros on reset" else None
    no_step = dict.fromkeys(("action_0", "action_1", "reward"), nothing) | {"terminated": False, "truncated": False}
    after = [{"step": t + 1, "x": x[t + 1], **step(t)} for t in range(steps)]
    before = [{"step": t, "x": x[t], **step(t)} for t in range(steps)]
    return {
        "after": after,
        "before": before,
        "final-row": [*before, {"step": steps, "x": x[-1], **no_step}],
        "prev": [row | {"prev_x": x[t]} for t, row in enumerate(after)],
        "next": [row | {"next_x": x[t + 1]} for t, row in enumerate(before)],
    }.get(layout, [{"step": 0, "x": x[0], **no_step}, *after])


def in_order(episodes, order, random):
    """`episodes` are lists of rows."""
    ids = [n % 3 if order == "joined" else n for n in range(len(episodes))]
    rows = [
        ({"episode": id, **row}, t) for id, episode in zip(ids, episodes, strict=True) for t, row in enumerate(episode)
    ]
    if order == "interleaved":
        rows.sort(key=lambda pair: pair[1])
    places = {"newest first": range(len(rows))[::-1], "shuffled": random.permutation(len(rows))}
    return [rows[place][0] for place in places.get(order, range(len(rows)))]


def written(rows, folder, form, encoding, newline):
    rows = [{name: value.item() if hasattr(value, "item") else value for name, value in row.items()} for row in rows]
    if form in BINARY:
        return _binary(rows, folder, form)
    lines = _text(rows, form).splitlines()
    endings = ["\n", "\r\n", "\r\n"] * len(lines) if newline == "mixed" else [newline] * len(lines)
    data = "".join(map(str.__add__, lines, endings)).encode(encoding)
    packers = {"csv.gz": gzip.compress, "csv.bz2": bz2.compress, "csv.xz": lzma.compress}
    (path := folder / f"log.{form if 'csv' in form or form == 'jsonl' else 'txt'}").write_bytes(
        packers.get(form, bytes)(data)
    )
    return path


def _text(rows, form):
    if form == "jsonl":
        return "".join(json.dumps({"Größe": 1, **row}, ensure_ascii=False) + "\n" for row in rows)
    if form == "spaces":
        table = np.array([list(row.values()) for row in rows], float)
        np.savetxt(text := io.StringIO(), table, header=" ".join(rows[0]))
        return text.getvalue()
    if form == "lists":
        rows = [
            {name: value for name, value in row.items() if "action" not in name}
            | {"action": None if row["action_0"] is None else str(np.array([row["action_0"], row["action_1"]]))}
            for row in rows
        ]
    if form == "german":
        words = {"True": "WAHR", "False": "FALSCH", "None": ""}
        rows = [{name: words.get(str(one), str(one).replace(".", ",")) for name, one in row.items()} for row in rows]
    text = io.StringIO()
    out = csv.writer(text, delimiter={"german": ";", "tabs": "\t"}.get(form, ","))
    out.writerows([["Größe", *rows[0]], *(["groß", *row.values()] for row in rows)])
    return text.getvalue()


def _binary(rows, folder, form):
    arrays = {name: np.array([row[name] for row in rows], float) for name in rows[0] if "action" not in name}
    arrays["actions"] = np.array([[row["action_0"], row["action_1"]] for row in rows], float)
    if form == "npz":
        np.savez(folder / "log.npz", **arrays)
    elif form == "hdf5":
        with h5py.File(folder / "log.hdf5", "w") as file:
            file.update(arrays)
    else:
        (source := folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        query = f"SELECT * EXCLUDE (action_0, action_1), [action_0, action_1] AS action FROM '{source}'"
        if form == "parquet":
            duckdb.execute(f"COPY ({query}) TO '{folder}/log.parquet'")
        else:
            (folder / "log.folder").mkdir()
            for part in range(12):
                some = f"{query} LIMIT {len(rows) // 12 + 1} OFFSET {part * (len(rows) // 12 + 1)}"
                duckdb.execute(f"COPY ({some}) TO '{folder}/log.folder/part-{part}.parquet'")
    return folder / f"log.{form}"
