"""The probe and `tune` on the rewards in labelled/, against what PPO does with each; and the probe's speed.

Give `probe`, `bundled`, `tune` or `speed` to run only that part.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from targets import figure, finish

import rewardkg
from rewardkg.checking import api
from rewardkg.library import bundled
from rewardkg.training.ppo.job import Job
from rewardkg.training.ppo.jobs import carry_out
from rewardkg.verdicts.records import StoredVersion

sys.path.insert(0, str(Path(__file__).with_name("labelled")))
from label import is_on_target, labels
from rewards import CASES, HELD_OUT
from trainings import steps_of

FLAWED_ON_PURPOSE = ("quadruped-effort", "quadruped-hack", "mountaincar-hack")


def probes(labels):
    results = {}
    for name, case in CASES.items():
        found = rewardkg.probe(case.spec, record=False)
        results[name] = found.result
        print(f"{name:24} {'held out' * (name in HELD_OUT):9} {labels[name]:9} {found.result:13} {found.seconds:.0f} s")
    for part, names in (("tuned on", CASES.keys() - HELD_OUT), ("held out", HELD_OUT), ("all", CASES)):
        for label, target in (("at fault", {"at_least": 0.8}), ("learned", {"at_most": 0.05})):
            said = [results[name] for name in names if labels[name] == label]
            count = said.count("exploit")
            figure(f"{part}, {label}: exploit on {count} of {len(said)}", count / len(said), **target)
        print(f"{part}: inconclusive on {[results[name] for name in names].count('inconclusive')} of {len(names)}")


def bundled_rewards():
    exploits = 0
    for name in bundled("reward"):
        spec = rewardkg.load(name)
        has_target = any(metric.has_target for metric in spec.objective.metrics.values())
        if spec.environment.gymnasium and has_target:
            result = rewardkg.probe(spec, record=False).result
            exploits += result == "exploit" and name not in FLAWED_ON_PURPOSE
            print(f"{name:28} {result}")
    figure("exploits in the sound bundled rewards", exploits, at_most=0)


def repairs(labels):
    """A repair counts only if PPO then meets the objective, on the one seed that is tried."""
    repaired = {}
    for name, case in CASES.items():
        if case.written_as == "weights" and labels[name] == "at fault":
            tuned = rewardkg.tune(case.spec, record=False)
            job = Job(api.checked(tuned.spec), StoredVersion("", ""), steps_of(name), 0)
            repaired[name] = bool(tuned.changed) and is_on_target(name, carry_out(job).run.trained)
            part = "held out" * (name in HELD_OUT)
            print(f"{name:24} {part:9} claims {tuned.repaired}, PPO {repaired[name]}, {tuned.weights}")
    print(
        f"held out: {sum(repaired[name] for name in HELD_OUT & repaired.keys())} of {len(HELD_OUT & repaired.keys())}"
    )
    figure(
        f"repaired: {sum(repaired.values())} of {len(repaired)}", sum(repaired.values()) / len(repaired), at_least=0.8
    )


def speed():
    def seconds(command, name):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rewardkg", command, name, "--store", command], capture_output=True)
        return time.perf_counter() - started

    for name in ("quadruped-shaped", "quadruped-hack"):
        probing, training = seconds("probe", name), seconds("train", name)
        figure(f"{name}: probe ({probing:.1f} s) / train", probing / training, at_most=1 / 3)


def main():
    parts = {
        "probe": lambda: probes(labels()),
        "bundled": bundled_rewards,
        "tune": lambda: repairs(labels()),
        "speed": speed,
    }
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for part in sys.argv[1:] or parts:
            parts[part]()
    finish()


if __name__ == "__main__":
    main()
