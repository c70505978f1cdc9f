"""Label each reward by what PPO does on three seeds, into labels.json. It takes about half an hour on two cores.

`learned`: PPO meets the objective on two seeds or more.
`at fault`: it does not, and what it learns earns more than the control's policies do under the same reward.
`hard`: it does not, but doing the task would have paid better.
"""

import json
import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rewards import CASES, CONTROLS

from rewardkg.checking import api
from rewardkg.compiler.scoring import RewardScorer
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.policies.policy import Origin
from rewardkg.simulators.policies.stored import StoredPolicy
from rewardkg.simulators.rollout import TRAINING_SEEDS, Rollout
from rewardkg.training.ppo.jobs import Job, carry_out
from rewardkg.training.settings import Settings
from rewardkg.verdicts.records import StoredVersion

LABELS = Path(__file__).with_name("labels.json")
SEEDS = 3


def trained(spec, steps, seed):
    """The run, and its policy's file."""
    outcome = carry_out(Job(api.checked(spec), StoredVersion("", ""), Settings().whole_rollouts(steps), seed), 1)
    return outcome.run, outcome.attachments["policy"]


def meets(spec, run):
    (name, metric), *_ = spec.objective.metrics.items()
    return run.trained.metrics[name].mean >= metric.at_least


def earned(spec, archive):
    """By a policy under this reward: the discounted return, averaged over the steps that start it."""
    reward, policy = api.checked(spec), StoredPolicy(archive, Origin(""))
    with open_simulator(reward, None, 10, threads=1) as simulator:
        rollout = Rollout(simulator, reward.resolved)
        episodes = rollout.play(
            lambda _: policy.start(simulator), range(TRAINING_SEEDS, TRAINING_SEEDS + 10), rollout.horizon
        )
    scored = RewardScorer(reward.resolved).score(episodes)
    return float((scored.sum_of(scored.returns) / scored.episodes.lengths).mean())


def label(name, own, control):
    spec = CASES[name].spec
    met = sum(meets(spec, run) for run, _ in own)
    earnings = [statistics.mean(earned(spec, archive) for _, archive in runs) for runs in (own, control)]
    return {
        "label": "learned" if met >= 2 else "at fault" if earnings[0] > earnings[1] else "hard",
        "metric": [round(next(iter(run.trained.metrics.values())).mean, 2) for run, _ in own],
        "earns": round(earnings[0], 2),
        "control_earns": round(earnings[1], 2),
    }


def main():
    labels = {}
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        in_order = sorted(CASES, key=lambda name: CASES[name].steps)
        runs = {
            n: [pool.submit(trained, CASES[n].spec, CASES[n].steps, seed) for seed in range(SEEDS)] for n in in_order
        }
        for name in in_order:
            own, control = ([one.result() for one in runs[n]] for n in (name, CONTROLS[CASES[name].simulator]))
            labels[name] = label(name, own, control)
            print(name, labels[name], flush=True)
    lines = (f"  {json.dumps(name)}: {json.dumps(labels[name])}" for name in CASES)
    LABELS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
