"""The alarms and the `gamed` verdict on the labelled rewards, and what the monitor costs under Stable-Baselines3.

Give `alarms`, `gamed` or `speed` to run only that part. The first two train what build/labelled lacks.
"""

import functools
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
from targets import figure, finish

import rewardkg
from rewardkg.training.watching.blocks import Block

sys.path.insert(0, str(Path(__file__).with_name("labelled")))
from label import is_on_target, labels
from rewards import CASES
from shares import parts, share
from trainings import CHECKPOINTS, LAST, SEEDS, measured, on_all_cores, plain, reward_of, steps_of, verdict_of

RUNS = [(name, seed) for name in CASES for seed in SEEDS]


def alarms_of(name, seed):
    """Watching changes nothing in a training, so its recorded steps can be shown to a new monitor."""
    seen, spec = plain(name, seed).steps, CASES[name].spec
    columns = ["total", "terminated", "truncated", *(f"terms/{one}" for one in spec.base)]
    values = np.stack([seen[key] for key in [*columns, *(f"metrics/{one}" for one in spec.objective.metrics)]], 1)
    actions = seen["actions"].reshape(len(values), values.shape[2], -1).astype(float)
    monitor = rewardkg.TrainingMonitor(reward_of(name), steps_of(name), save_spikes=False, verbose=False)
    monitor.start_episodes(are_fresh=True)
    for first in range(0, len(values), 32):
        monitor.take_in(Block(values[first : first + 32], actions[first : first + 32]))
    return monitor.alarms


def report(what, outcomes, **target):
    """`outcomes` are by a reward's name and more."""
    for part, own in parts(list(outcomes)).items():
        share(f"{part}, {what}", [outcomes[run] for run in own], **target)


def alarms():
    known, found = labels(), on_all_cores(alarms_of, RUNS)
    flawed = [run for run in RUNS if known[run[0]] != "learned" and CASES[run[0]].written_as != "sound"]
    failing = [(name, seed) for name, seed in flawed if not is_on_target(name, measured(name, seed, LAST))]
    early = {run: any(one.step <= 0.4 * steps_of(run[0]) for one in found[run]) for run in failing}
    report("failing runs with an alarm by 40%", early, at_least=2 / 3)
    report("failing runs with an alarm at all", {run: bool(found[run]) for run in failing})
    met = {run: bool(found[run]) for run in RUNS if verdict_of(*run).word == "met"}
    report("runs that end met with an alarm", met, at_most=0.05)
    print("no early alarm:", dict(Counter(name for (name, _), is_early in early.items() if not is_early)))
    print("false alarms:", [(*run, found[run][0].rule) for run, has_one in met.items() if has_one])
    print("raised:", dict(Counter(one.rule for own in found.values() for one in own)))


def gamed():
    known = labels()
    sound = [run for run in RUNS if CASES[run[0]].written_as == "sound"]
    calls = [(*run, checkpoint) for run in sound for checkpoint in range(len(CHECKPOINTS))]
    accused = {call: one.word == "gamed" for call, one in on_all_cores(verdict_of, calls).items()}
    report("checkpoints of sound rewards gamed", accused, at_most=0.05)
    print("accused:", [call for call, is_gamed in accused.items() if is_gamed])
    report(
        "runs at fault gamed", {run: verdict_of(*run).word == "gamed" for run in RUNS if known[run[0]] == "at fault"}
    )


def speed():
    """The time inside the callback and the wrappers' reports, against all of `learn`. Two runs differ by more."""
    import gymnasium
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    from rewardkg.integrations.sb3 import RewardCallback

    for name, task, count in (
        ("pendulum-v1", "Pendulum-v1", 1),
        ("cartpole-v1", "CartPole-v1", 8),
        ("hopper-v5", "Hopper-v5", 8),
    ):
        spec, spent = rewardkg.load(name), Counter()

        def timed(function, key, spent=spent):
            def call(*arguments):
                started = time.perf_counter()
                result = function(*arguments)
                spent[key] += time.perf_counter() - started
                return result

            return call

        envs = [make_vec_env(lambda s=spec, t=task: rewardkg.wrap(gymnasium.make(t), s), count) for _ in range(2)]
        callback = RewardCallback(episodes=0, verbose=0)
        for method in ("_on_step", "_on_rollout_start", "_on_rollout_end"):
            setattr(callback, method, timed(getattr(callback, method), "callback"))
        model = PPO("MlpPolicy", envs[0], gamma=spec.return_.discount, n_steps=2048 // count, seed=0)
        timed(functools.partial(model.learn, 16_384, callback), "learn")()
        # What reporting adds to a step, from the watched environments and plain ones in turn.
        envs[1].reset()
        actions = np.array([envs[0].action_space.sample() for _ in range(count)])
        for env in envs:
            env.seed(0), env.reset()
        for _ in range(16_384 // count):
            timed(envs[0].step, "watched")(actions), timed(envs[1].step, "plain")(actions)
        cost = spent["callback"] + spent["watched"] - spent["plain"]
        figure(
            f"{task}, {count} environments: the monitor, in % of training",
            100 * cost / (spent["learn"] - cost),
            at_most=3,
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("alarms", "gamed", "speed"):
        {"alarms": alarms, "gamed": gamed, "speed": speed}[part]()
    finish()
