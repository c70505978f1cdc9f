"""The share of seeded mistakes that is caught, in rewards that have no claims, examples or preferences.

Give `check` to leave out the logs and the probes, and `survivors` to list what was not caught.
"""

import contextlib
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from targets import figure, finish

import rewardkg
from rewardkg.checking import api
from rewardkg.exploits.population import open_population
from rewardkg.library import bundled
from rewardkg.replay import replay
from rewardkg.simulators.baselines import baselines

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "mutants"))
from mistakes import OF_SIGN_AND_DIRECTION, mutants, without_claims  # noqa: E402

FLAWED_ON_PURPOSE = ("quadruped-effort", "quadruped-hack", "mountaincar-hack", "corridor-loop")
# No rule was written from these. With the other tasks they share only penalties on action rate and self-collision.
HELD_OUT = ("mjlab-lift-cube-yam", "mjlab-tracking-flat-unitree-g1")
PROBED = ("quadruped-shaped", "cartpole-v1", "pendulum-v1", "mountaincarcontinuous-v0")  # the probe is quick on these
EPISODES, LONGEST = 10, 200


def rewards():
    names = [name for name in bundled("reward") if name not in FLAWED_ON_PURPOSE]
    for source in [*names, *sorted(HERE.glob("mutants/*.reward.yaml"))]:
        yield without_claims(rewardkg.load(source))


def write_random_log(spec, path):
    """Signals and flags only. With the original's reward in it, every mutant would differ from the log."""
    with open_population(api.checked(spec), processes=1) as population:
        episodes = population.play(baselines(population.rollout, 0)["random"], range(EPISODES), LONGEST)
    columns = {"episode": np.repeat(np.arange(EPISODES), episodes.lengths), "terminated": episodes.terminated}
    for name, values in episodes.signals.items():
        columns |= {name: values} if values.ndim == 1 else {f"{name}_{i}": one for i, one in enumerate(values.T)}
    np.savetxt(path, np.array(list(columns.values())).T, "%.9g", ",", header=",".join(columns), comments="")


def found(findings):
    return {(finding.rule, finding.place.path[:2]) for finding in findings}


def on_log(spec, log):
    try:
        return found(replay(spec, log).findings)
    except rewardkg.RewardKGError:
        return set()  # the mutant reads a signal that the original's log lacks


def judged(spec, only_check):
    """For each mutant: its kind, its place, and the rules that `check`, a log and the probe add, or None."""
    if own := rewardkg.check(spec).findings:
        print(f"{spec.name} has findings of its own: {own}")
    log = Path("log.csv") if spec.environment.gymnasium and not only_check else None
    if log:
        write_random_log(spec, log)
        own_on_log = on_log(spec, log)
    for kind, place, mutant in mutants(spec):
        report = rewardkg.check(mutant)
        by = {"check": {rule for rule, _ in found(report.findings) - found(own)}}
        if log:
            by["check and log"] = by["check"] | {rule for rule, _ in on_log(mutant, log) - own_on_log}
        if spec.name in PROBED and not only_check and report.ok:
            by["probe"] = {"exploit"} & {rewardkg.probe(mutant, record=False).result}
        yield kind, place, by


def cell(results, way):
    rules = [by[way] for by in results if way in by]
    return f"{sum(map(bool, rules)):11} of {len(rules):<4}"


def main():
    kinds, parts = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for spec in rewards():
            part = "held out" if spec.name in HELD_OUT else "tuned on"
            for kind, place, by in judged(spec, only_check="check" in sys.argv):
                kinds[kind].append(by)
                for group in (part, "all"):
                    parts[group].append(by)
                    if kind in OF_SIGN_AND_DIRECTION:
                        parts[f"{group}, sign and direction"].append(by)
                if "survivors" in sys.argv and part == "tuned on" and not any(by.values()):
                    print(f"{kind}: {spec.name}: {place}")
    ways = "check", "check and log", "probe"
    print(f"{'':36}", *(f"{way:>19}" for way in ways))
    for name, results in [*sorted(kinds.items()), *sorted(parts.items())]:
        print(f"{name:36}", *(cell(results, way) for way in ways))
    for name, results in sorted(parts.items()):
        share = np.mean([bool(by["check"]) for by in results])
        figure(f"caught by check: {name}", share, at_least=0.9 if "sign" in name else 0.6)
    finish()


if __name__ == "__main__":
    main()
