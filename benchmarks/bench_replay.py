"""A cold `rewardkg replay` of a quadruped's log, 23 columns of CSV: against pandas reading it, and at ten times.

Also how the time grows with the rows and with the columns, under either decimal mark.
"""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from targets import figure, finish

from rewardkg.replay import replay

NOISE = {
    "x": "random()",
    "height": "0.2 + random() / 10",
    "up_z": "0.9 + random() / 10",
    "forward_vel": "random()",
    **{f"{name}_{i}": "2 * random() - 1" for name in ("joint_vel", "action") for i in range(8)},
}
HEADER = """\
rewardkg: 1
name: long
version: 1.0.0
environment: {signals: {x: {}}}
provenance: {author: me}
objective: {description: Go far.}
return: {kind: discounted, gamma: 0.99}
"""
WITH_MEMORY = """\
memory: {best: {update: "max(best, x)"}}
base: {progress: {expr: "max(x - best, 0)"}}
"""


def write_log(path, rows):
    """In a process of its own, since a child's peak memory would count this one's."""
    cells = ", ".join(f"round({formula}, 6) AS {name}" for name, formula in NOISE.items())
    flags = "i // 501 AS episode, false AS terminated, i % 501 = 500 AS truncated"
    query = f"COPY (SELECT {flags}, {cells} FROM range({rows}) t(i)) TO '{path}'"
    subprocess.run([sys.executable, "-c", f"import duckdb; duckdb.execute({query!r})"], check=True, capture_output=True)


def cost(*arguments):
    """Seconds, and the peak of memory in GB."""
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def one_long_episode(folder):
    """Seconds for a million steps, with memory and without."""
    log = folder / "long.csv"
    query = f"COPY (SELECT round(i / 1000 + random(), 6) AS x FROM range(1000001) t(i)) TO '{log}'"
    subprocess.run([sys.executable, "-c", f"import duckdb; duckdb.execute({query!r})"], check=True, capture_output=True)
    seconds = []
    for body in (WITH_MEMORY, "base: {progress: {expr: x - prev(x)}}"):
        (folder / "long.reward.yaml").write_text(HEADER + body)
        seconds.append(min(cost("-m", "rewardkg", "replay", folder / "long.reward.yaml", log)[0] for _ in range(3)))
    return seconds


def by_size(folder, mark):
    """Seconds in this process, so that starting Python hides nothing: small, ten times the rows, ten times as wide."""
    seconds = []
    for rows, columns in ((2_000, 300), (20_000, 300), (2_000, 3_000)):
        cells = np.random.default_rng(0).normal(size=(rows, columns))
        np.savetxt(text := io.StringIO(), cells, "%.4f", ";", header=";".join(f"x_{i}" for i in range(columns)))
        (folder / "wide.csv").write_text(text.getvalue().replace(".", mark))
        body = HEADER.replace("{x: {}}", f"{{x: {{shape: [{columns}]}}}}") + "base: {total: {expr: sum(x)}}"
        (folder / "wide.reward.yaml").write_text(body)
        seconds.append(
            min(timeit.repeat(lambda: replay(folder / "wide.reward.yaml", folder / "wide.csv"), number=1, repeat=3))
        )
    return seconds


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small.csv"), Path(scratch, "large.csv")
        write_log(small, 1_000_000)
        write_log(large, 10_000_000)
        command = ("-m", "rewardkg", "replay", "quadruped-shaped")
        pairs = [
            (cost(*command, small)[0], cost("-c", f"import pandas; pandas.read_csv({str(small)!r})")[0])
            for _ in range(3)
        ]
        million, reading = map(statistics.median, zip(*pairs, strict=True))
        ten_million, peak = cost(*command, large)
        with_memory, without = one_long_episode(Path(scratch))
        for mark, name in ((".", "points"), (",", "commas")):
            base, longer, wider = by_size(Path(scratch), mark)
            print(f"decimal {name}: 2,000 rows of 300 in {base:.2f} s, longer {longer:.2f} s, wider {wider:.2f} s")
            figure(f"decimal {name}, ten times the rows", longer / base, at_most=12)
            figure(f"decimal {name}, ten times the columns", wider / base, at_most=12)
    print(f"one long episode: {with_memory:.1f} s with memory, {without:.1f} s without")
    figure("one long episode, with memory / without", with_memory / without, at_most=3)
    print(f"pandas {reading:.1f} s, a million rows {million:.1f} s, ten million {ten_million:.1f} s")
    figure("a million rows / reading them with pandas", million / reading, at_most=3)
    figure("ten million rows / a million", ten_million / million, at_most=12)
    figure("peak memory for ten million, in GB", peak, at_most=2)
    finish()


if __name__ == "__main__":
    main()
