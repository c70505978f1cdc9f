"""Steering on the labelled rewards whose weights are wrong, beside two baselines; and on the sound ones.

Give `baselines`, `steering` or `sound` to run only that part. All take some hours on two cores, and resume.
"""

import math
import sys
from pathlib import Path

import optuna
from targets import finish

from rewardkg.checking import api
from rewardkg.exploits.from_steering import found_weights
from rewardkg.exploits.tuned import numeric_weights, with_weights
from rewardkg.semantics.weight_limits import penalties
from rewardkg.spec.environment import Schedule

sys.path.insert(0, str(Path(__file__).with_name("labelled")))
from label import labels
from rewards import CASES
from shares import parts, share
from trainings import SEEDS, kept, on_all_cores, reward_of, steps_of, trained, verdict_of

MOST_TRIALS = 8
WIDEST_FACTOR = 30  # either way, so that two weights can move as far apart as under steering
# The rest of the quadruped's and the hopper's would take three times as long as all the others together.
SLOW = {name for name, case in CASES.items() if case.simulator in ("quadruped", "hopper")}
SLOW -= {"quadruped-plain", "quadruped-effort", "quadruped-wasteful"}


def reweighted(name, weights):
    return api.checked(with_weights(CASES[name].spec, weights))


@kept
def steered(name, seed):
    return trained(reward_of(name), steps_of(name), seed, steer=True)


@kept
def written(name, seed):
    """A fresh run, on another seed, of what `tune --run` writes."""
    run = steered(name, seed)
    weights = found_weights(run["steered"], run["steps"], CASES[name].spec)
    return trained(reweighted(name, weights), steps_of(name), seed + 100)


@kept
def ramped(name, seed):
    """Each penalty rises from a tenth over the first half of twice the steps."""
    charging = penalties(reward_of(name).resolved)
    weights = {
        term: Schedule(schedule={0: weight / 10, 0.5: weight}, interpolate="linear")
        for term, weight in numeric_weights(CASES[name].spec).items()
        if term in charging
    }
    return trained(reweighted(name, weights), 2 * steps_of(name), seed)


@kept
def searched(name, seed):
    """How many whole trainings Optuna's TPE takes to find weights that are `met`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=3, seed=seed))
    for number in range(1, MOST_TRIALS + 1):
        trial = study.ask()
        weights = {
            term: weight * trial.suggest_float(term, 1 / WIDEST_FACTOR, WIDEST_FACTOR, log=True)
            for term, weight in numeric_weights(CASES[name].spec).items()
        }
        if (run := trained(reweighted(name, weights), steps_of(name), seed))["met"]:
            return number
        study.tell(trial, run["off"])
    return math.inf


def runs_of(written_as, is_learned):
    known = labels()
    names = [name for name, case in CASES.items() if case.written_as == written_as and name not in SLOW]
    return [(name, seed) for seed in SEEDS for name in names if (known[name] == "learned") == is_learned]


def baselines():
    runs = runs_of("weights", False)
    trials, ramps = on_all_cores(searched, runs), on_all_cores(ramped, runs)
    for part, own in parts(runs).items():
        share(f"{part}, met with penalties that ramp up", [ramps[run]["met"] for run in own])
        by_trials = [sum(trials[run] <= most for run in own) for most in range(1, MOST_TRIALS + 1)]
        print(f"{part}, met by Optuna within 1 to {MOST_TRIALS} trainings: {by_trials} of {len(own)}")


def steering():
    runs = runs_of("weights", False)
    found = on_all_cores(steered, runs)
    again = on_all_cores(written, [run for run in runs if found[run]["met"]])
    cost = {run: (one["steps"] + one["played"]) / steps_of(run[0]) for run, one in found.items()}
    for name in dict.fromkeys(name for name, _ in runs):
        marks = " ".join(f"{'met' if found[name, s]['met'] else '---'} {cost[name, s]:.2f}" for s in SEEDS)
        print(f"{name:22} {marks}   again: {[again[name, s]['met'] for s in SEEDS if (name, s) in again]}")
    for part, own in parts(runs).items():
        share(
            f"{part}, met within twice the steps", [found[run]["met"] and cost[run] <= 2 for run in own], at_least=0.75
        )
        share(f"{part}, written specs met again", [again[run]["met"] for run in own if run in again], at_least=0.8)
    print(f"{len(runs) // len(SEEDS)} rewards; mean steps {sum(cost.values()) / len(runs):.2f} of one plain run's")


def sound():
    runs = [run for run in runs_of("sound", True) if verdict_of(*run).word == "met"]
    runs = [run for run in runs if len(CASES[run[0]].spec.base) > 1]  # one term cannot be steered
    found = on_all_cores(steered, runs)
    for part, own in parts(runs).items():
        share(f"{part}, sound runs lost by steering", [not found[run]["met"] for run in own], at_most=0.05)
        share(f"{part}, sound runs whose weights moved", [len(found[run]["steered"].path) > 1 for run in own])


if __name__ == "__main__":
    for part in sys.argv[1:] or ("baselines", "steering", "sound"):
        {"baselines": baselines, "steering": steering, "sound": sound}[part]()
    finish()
