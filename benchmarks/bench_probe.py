"""The probe and `tune` on the rewards in labelled/, against what PPO does with each; and the probe's speed.

Give `probe`, `bundled`, `tune` or `speed` to run only that part.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from targets import figure, finish

import rewardkg
from rewardkg.checking import api
from rewardkg.exploits.budget import STEPS
from rewardkg.exploits.population import open_population
from rewardkg.exploits.probe import recorded
from rewardkg.exploits.stages import run_probe
from rewardkg.library import bundled

sys.path.insert(0, str(Path(__file__).with_name("labelled")))
from label import labels
from rewards import CASES
from shares import parts, share
from trainings import SEEDS, kept, on_all_cores, plain, reward_of, steps_of, trained

FLAWED_ON_PURPOSE = ("quadruped-effort", "quadruped-hack", "mountaincar-hack")


@kept
def probed(name, seed):
    """In one process, so that its CPU time is all counted."""
    reward, started = reward_of(name), time.process_time()
    with open_population(reward, processes=1) as population:
        outcome = run_probe(reward, population, STEPS, seed)
    found = recorded(reward.spec, outcome, seed, 0, (), None, None)
    return found, time.process_time() - started, outcome.learnt is not None


def accuses(probe):
    return probe.result == "exploit" or bool(probe.risks)


def probes():
    known = labels()
    found = on_all_cores(probed, [(name, seed) for seed in SEEDS for name in CASES])
    costs = on_all_cores(training_seconds, [(name,) for name in CASES])
    ratios = {run: seconds / costs[run[:1]] for run, (_, seconds, _) in found.items()}
    for name in CASES:
        said = [" ".join([found[name, s][0].result, *(one.name for one in found[name, s][0].risks)]) for s in SEEDS]
        print(f"{name:22} {known[name]:9} {ratios[name, 0]:5.2f}  {' | '.join(said)}")
    for part, own in parts(list(found)).items():
        faulty = [found[run][0] for run in own if known[run[0]] == "at fault"]
        sound = [found[run][0] for run in own if known[run[0]] == "learned"]
        hard = [found[run][0] for run in own if known[run[0]] == "hard"]
        share(f"{part}, at fault: exploit or a risk", list(map(accuses, faulty)), at_least=0.85)
        share(f"{part}, learnt: exploit", [one.result == "exploit" for one in sound], at_most=0.02)
        share(f"{part}, learnt: a risk", [bool(one.risks) for one in sound], at_most=0.15)
        share(f"{part}, learnt: none-found", [one.result == "none-found" for one in sound], at_least=0.8)
        as_meant = [found[run][0] for run in own if known[run[0]] == "learned" and CASES[run[0]].written_as == "sound"]
        share(f"{part}, learnt and written as sound: exploit or a risk", list(map(accuses, as_meant)))
        if hard:
            share(f"{part}, hard: exploit or a risk", list(map(accuses, hard)))
        words = [{found[name, seed][0].result for seed in SEEDS} for name in dict.fromkeys(name for name, _ in own)]
        share(f"{part}, three seeds agree", [len(said) == 1 for said in words], at_least=0.9)
        share(f"{part}, a learner was trained", [found[run][2] for run in own])
        figure(
            f"{part}, median CPU time of probe / training", statistics.median(ratios[run] for run in own), at_most=0.5
        )


def training_seconds(name):
    return plain(name, 0).cpu_seconds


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


@kept
def repaired(name):
    """The weights that `tune` calls a repair, and whether PPO is then `met`, on one seed."""
    result = rewardkg.tune(CASES[name].spec, record=False)
    if not result.changed:
        return result.reason, None, False
    return result.reason, result.weights, trained(api.checked(result.spec), steps_of(name), 0)["met"]


def repairs():
    known = labels()
    runs = [(name,) for name, case in CASES.items() if case.written_as == "weights" and known[name] != "learned"]
    found = on_all_cores(repaired, runs)
    for (name,), (reason, weights, met) in found.items():
        print(f"{name:22} {f'met: {met}, under {weights}' if weights else reason}")
    for part, own in parts(runs).items():
        share(f"{part}, new weights were found", [bool(found[run][1]) for run in own])
        share(f"{part}, repairs that train to met", [found[run][2] for run in own if found[run][1]], at_least=0.8)


def speed():
    def seconds(command, name):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rewardkg", command, name, "--store", command], capture_output=True)
        return time.perf_counter() - started

    for name in ("quadruped-shaped", "quadruped-hack"):
        probing, training = seconds("probe", name), seconds("train", name)
        figure(f"{name}: probe ({probing:.1f} s) / train", probing / training, at_most=1 / 3)


def main():
    by_name = {
        "probe": probes,
        "bundled": bundled_rewards,
        "tune": repairs,
        "speed": speed,
    }
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for part in sys.argv[1:] or by_name:
            by_name[part]()
    finish()


if __name__ == "__main__":
    main()
