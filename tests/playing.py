"""Scored episodes of a function, in the simulator that a spec names."""

from rewardkg.checking.api import checked
from rewardkg.compiler.scoring import RewardScorer
from rewardkg.simulators.baselines import baselines
from rewardkg.simulators.opening import open_simulator
from rewardkg.simulators.rollout import TRAINING_SEEDS, Rollout


def played(source, count, act):
    """`act` may also be the name of a baseline."""
    reward = checked(source)
    with open_simulator(reward, None, count) as simulator:
        rollout = Rollout(simulator, reward.resolved)
        player = baselines(rollout, 0)[act] if isinstance(act, str) else lambda _: act
        episodes = rollout.play(player, range(TRAINING_SEEDS, TRAINING_SEEDS + count), rollout.horizon)
    return RewardScorer(reward.resolved).score(episodes)
