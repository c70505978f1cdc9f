"""What the bundled rewards teach over seeds, and the verdicts on them. Takes a quarter of an hour on two cores."""

import json
import subprocess
import sys
import tempfile

from targets import figure, finish

QUADRUPEDS = [f"quadruped-{design}" for design in ("shaped", "curriculum", "sparse", "hack")]


def compared(store, steps, *names):
    """Print the comparison, and give each design's runs."""
    command = [sys.executable, "-m", "rewardkg", "compare", *names, "--steps", str(steps), "--store", store]
    subprocess.run(command, check=True)
    result = json.loads(subprocess.check_output([*command, "--format", "json"], stderr=subprocess.DEVNULL))
    return {design["design"]: design["runs"] for design in result["designs"]}


def count(runs, verdict):
    return sum(run["verdict"] == verdict for run in runs)


def main(store):
    runs = compared(store, 400_000, *QUADRUPEDS)
    shaped, hack = runs["quadruped-shaped"], runs["quadruped-hack"]
    (undertrained,) = compared(store, 10_000, "quadruped-shaped").values()
    (swinging,) = compared(store, 200_000, "mountaincar-hack").values()
    compared(store, 200_000, "pendulum-v1")
    compared(store, 100_000, "cartpole-v1")
    figure(
        "quadruped-shaped, the shortest walk in metres", min(run["metrics"]["distance"] for run in shaped), at_least=10
    )
    figure(
        "quadruped-hack, the longest walk in metres", max(abs(run["metrics"]["distance"]) for run in hack), at_most=1
    )
    figure("quadruped-shaped, seeds that are met", count(shaped, "met"), at_least=5)
    figure("quadruped-hack, seeds that are gamed", count(hack, "gamed"), at_least=5)
    figure("quadruped-shaped at 10,000 steps, seeds that are gamed", count(undertrained, "gamed"), at_most=0)
    figure("mountaincar-hack, seeds that are gamed", count(swinging, "gamed"), at_least=5)
    finish()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
