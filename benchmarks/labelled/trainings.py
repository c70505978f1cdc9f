"""Train on the labelled rewards, and keep each result under build/, so that a benchmark goes on where it stopped."""

import contextlib
import functools
import os
import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rewards import CASES

from rewardkg.checking import api
from rewardkg.compiler.scoring import RewardScorer
from rewardkg.simulators.baselines import baselines
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.policies.policy import Origin
from rewardkg.simulators.policies.stored import StoredPolicy, from_archive, to_archive
from rewardkg.simulators.rollout import TRAINING_SEEDS, Rollout
from rewardkg.training.ppo.job import Job, Progress
from rewardkg.training.ppo.session import Session
from rewardkg.training.ppo.trainer import Trainer
from rewardkg.training.settings import Settings
from rewardkg.verdicts.evaluation import measure
from rewardkg.verdicts.ranking import shortfall, targets
from rewardkg.verdicts.records import StoredVersion
from rewardkg.verdicts.verdict import judge

KEPT = Path(__file__).parents[2] / "build" / "labelled"
SEEDS = range(3)
EPISODES = 20
CHECKPOINTS = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0)  # as shares of the steps
LAST = len(CHECKPOINTS) - 1


def kept(function):
    """Delete the function's folder under build/labelled to have it run again."""

    @functools.wraps(function)
    def resumed(*arguments):
        file = KEPT / function.__name__ / "_".join(map(str, arguments))
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            partial = file.with_name(f"{file.name}.partial")
            partial.write_bytes(pickle.dumps(function(*arguments)))
            partial.rename(file)
        return pickle.loads(file.read_bytes())

    return resumed


def on_all_cores(function, calls):
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return dict(zip(calls, pool.map(function, *zip(*calls, strict=True)), strict=True))


@functools.cache
def reward_of(name):
    return api.checked(CASES[name].spec)


def steps_of(name):
    return Settings().whole_rollouts(CASES[name].steps)


class Training(NamedTuple):
    checkpoints: list[bytes]
    steps: dict[str, np.ndarray]  # what a wrapper saw, each [steps, environments, ...]
    cpu_seconds: float


@kept
def plain(name, seed):
    seen, checkpoints, total = [], [], steps_of(name)
    started = time.process_time()
    with contextlib.closing(Trainer(reward_of(name), seed, Settings(), threads=1)) as trainer:
        step = trainer.env.step

        def watched(actions):
            _, paid, terminated, truncated, info = result = step(actions)
            row = {"actions": actions, "total": paid, "terminated": terminated, "truncated": truncated}
            for group in ("terms", "metrics"):
                row |= {f"{group}/{key}": one for key, one in info[f"reward_{group}"].items() if key[0] != "_"}
            seen.append(row)
            return result

        trainer.env.step = watched
        for _ in trainer.run(total):
            if trainer.done >= CHECKPOINTS[len(checkpoints)] * total:
                checkpoints.append(to_archive(trainer.policy.arrays()))
    seconds = time.process_time() - started
    return Training(checkpoints, {key: np.array([row[key] for row in seen]) for key in seen[0]}, seconds)


def played(reward, archive, episodes=EPISODES):
    """The held-out episodes of a policy's file, or of the baseline of that name, scored."""
    with open_simulator(reward, None, episodes, threads=1) as simulator:
        rollout = Rollout(simulator, reward.resolved)
        if isinstance(archive, str):
            player = baselines(rollout, 0).get(archive)
        else:
            player = lambda _: StoredPolicy(from_archive(archive), Origin("")).start(simulator)  # noqa: E731
        seeds = range(TRAINING_SEEDS, TRAINING_SEEDS + episodes)
        return player and RewardScorer(reward.resolved).score(rollout.play(player, seeds, rollout.horizon))


@kept
def baselines_of(name):
    scored = {player: played(reward_of(name), player) for player in ("idle", "random")}
    return {player: measure(episodes) for player, episodes in scored.items() if episodes}


@kept
def measured(name, seed, checkpoint):
    """The last checkpoint on enough episodes to tell `met`, and the others on the ten that `evaluate` plays."""
    return measure(
        played(reward_of(name), plain(name, seed).checkpoints[checkpoint], EPISODES if checkpoint == LAST else 10)
    )


def verdict_of(name, seed, checkpoint=LAST):
    return judge(reward_of(name).resolved, measured(name, seed, checkpoint), baselines_of(name))


def trained(reward, steps, seed, steer=False):
    """The verdict, how far off target it is, the steps that it took, and what steering did."""
    progress = Progress()
    with contextlib.closing(Session(Job(reward, StoredVersion("", ""), steps, seed, steer=steer), progress, 1)) as run:
        for _ in run.rollouts():
            pass
        found = measure(played(reward, to_archive(run.trainer.policy.arrays())))
        return {
            "met": judge(reward.resolved, found, {}).word == "met",
            "off": sum(shortfall(one, found.metrics[name].mean) for name, one in targets(reward.spec).items()),
            "steps": progress.done,
            "played": progress.played,
            "steered": run.monitor.record().steered,
        }
