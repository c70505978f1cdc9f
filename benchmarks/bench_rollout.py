"""The one rollout against bare stepping with the same policy, and its memory. `in_mjlab.py` has the same for mjlab."""

import statistics
import time
import tracemalloc

import gymnasium
import numpy as np
from targets import figure, finish

import rewardkg
from rewardkg.checking.api import checked
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.rollout import Rollout

ROUNDS, STEPS = 15, 200
_RANDOM = np.random.default_rng(0)
_LAYERS = [_RANDOM.normal(0, 0.05, shape) for shape in ((23, 64), (64, 64), (64, 8))]


def policy(observations):
    """As large as the built-in PPO's, and gentle enough that no robot falls."""
    for weights in _LAYERS:
        observations = np.tanh(observations @ weights)
    return observations


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def against_bare_stepping(count):
    reward, env = checked("quadruped-shaped"), gymnasium.make_vec("rewardkg/Quadruped-v0", count)

    def bare():
        observations, _ = env.reset(seed=0)
        for _ in range(STEPS):
            observations = env.step(policy(observations))[0]

    with open_simulator(reward, None, count) as simulator:
        rollout = Rollout(simulator, reward.resolved)

        def played():
            assert rollout.play(lambda _: policy, range(count), STEPS).steps == count * STEPS

        return statistics.median(seconds(played) / seconds(bare) for _ in range(ROUNDS))


def peak_memory(episodes):
    tracemalloc.start()
    rewardkg.evaluate("quadruped-shaped", policy, episodes=episodes, record=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    for count in (10, 32, 64):
        figure(
            f"the quadruped, {count} environments: rollout / bare stepping", against_bare_stepping(count), at_most=1.3
        )
    peak_memory(2)
    figure("peak memory of `evaluate`, 960 episodes / 128", peak_memory(960) / peak_memory(128), at_most=1.1)
    finish()


if __name__ == "__main__":
    main()
