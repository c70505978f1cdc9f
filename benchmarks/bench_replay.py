"""A cold `rewardkg replay` of a quadruped's log, 23 columns of CSV: against pandas reading it, and at ten times."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from targets import figure, finish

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


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small.csv"), Path(scratch, "large.csv")
        write_log(small, 1_000_000)
        write_log(large, 10_000_000)
        replay = ("-m", "rewardkg", "replay", "quadruped-shaped")
        pairs = [
            (cost(*replay, small)[0], cost("-c", f"import pandas; pandas.read_csv({str(small)!r})")[0])
            for _ in range(3)
        ]
        million, reading = map(statistics.median, zip(*pairs, strict=True))
        ten_million, peak = cost(*replay, large)
        with_memory, without = one_long_episode(Path(scratch))
    print(f"one long episode: {with_memory:.1f} s with memory, {without:.1f} s without")
    figure("one long episode, with memory / without", with_memory / without, at_most=3)
    print(f"pandas {reading:.1f} s, a million rows {million:.1f} s, ten million {ten_million:.1f} s")
    figure("a million rows / reading them with pandas", million / reading, at_most=3)
    figure("ten million rows / a million", ten_million / million, at_most=12)
    figure("peak memory for ten million, in GB", peak, at_most=2)
    finish()


if __name__ == "__main__":
    main()
