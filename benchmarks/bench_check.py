"""A cold `rewardkg check`: against importing its two main libraries, and as specs and folders grow."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from targets import figure, finish

TERMS = [
    "expr: 'exp(-sum((velocity[:2] - {k}) ** 2) / 0.25)', sign: bonus",
    "expr: '(height - ride_height * {k}) ** 2', weight: -5, sign: penalty",
    "expr: 'sum((action - {k} * prev(action)) ** 2)', weight: -0.01, sign: penalty",
    "expr: 'sqrt(norm(velocity) + {k})', weight: -0.1, per: second",
    "expr: 'clip(height - prev(height) - velocity[2] * dt, -{k}, {k})', range: [-2, 2]",
]


def spec_text(terms, variant=0):
    """Every term differs, within a file and between files, so that none is a cache hit."""
    lines = [
        f"  t{i}: {{{TERMS[i % len(TERMS)].format(k=round(0.5 + i / 1000 + variant / 1e6, 6))}}}" for i in range(terms)
    ]
    return f"""\
rewardkg: 1
name: bench-{variant}
version: 1.0.0
environment:
  dt: 0.02
  signals:
    height: {{unit: m, range: [0, 1]}}
    velocity: {{shape: [3], unit: m/s}}
    action: {{shape: [12], range: [-1, 1]}}
  endings:
    fell: {{when: height < 0.1, outcome: failure}}
provenance: {{author: rewardkg}}
objective: {{description: Walk.}}
return: {{kind: discounted, gamma: 0.99}}
parameters: {{ride_height: {{value: 0.3, unit: m}}}}
base:
{lines[0]}
shaping:
""" + "\n".join(lines[1:])


def seconds(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def main():
    for folder in ("rewardkg", "validators", "shapes", "ontology"):  # as an install does, and as the libraries are
        compileall.compile_dir(Path(__file__).parent.parent / folder, quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder, large = Path(scratch, "specs"), Path(scratch, "large.reward.yaml")
        folder.mkdir()
        for variant in range(100):
            (folder / f"{variant}.reward.yaml").write_text(spec_text(40, variant))
        large.write_text(spec_text(400))
        sizes = {terms: Path(scratch, f"{terms}.reward.yaml") for terms in (100, 1000)}
        for terms, file in sizes.items():
            file.write_text(spec_text(terms))
        check = ("-m", "rewardkg", "check", "--strict")
        commands = [("-c", "import pydantic, pyshacl"), (*check, folder / "0.reward.yaml"), (*check, large)]
        imports, one, tenfold = map(
            statistics.median, zip(*([seconds(*c) for c in commands] for _ in range(7)), strict=True)
        )
        growth = statistics.median(seconds(*check, sizes[1000]) / seconds(*check, sizes[100]) for _ in range(3))
        hundred = statistics.median(seconds(*check, folder) for _ in range(3))
    print(f"imports {imports:.2f} s, 40 terms {one:.2f} s, 400 terms {tenfold:.2f} s, 100 specs {hundred:.2f} s")
    figure("40 terms / importing pydantic and pyshacl", one / imports, at_most=2)
    figure("400 terms / 40 terms", tenfold / one, at_most=10)
    figure("1,000 terms / 100 terms", growth, at_most=12)
    figure("100 specs of 40 terms / one", hundred / one, at_most=15)
    finish()


if __name__ == "__main__":
    main()
