"""The players that a policy is compared with."""

from __future__ import annotations

import numpy as np

from rewardkg.simulators.rollout import Player, Rollout


def baselines(rollout: Rollout, seed: int) -> dict[str, Player]:
    """Doing nothing, where the action space has such a thing, and acting at random. Both keep to any masks."""
    simulator, actions = rollout.simulator, rollout.actions
    sample = actions.sampler(simulator.num_envs, seed)

    def idle(_: object) -> object:
        assert actions.idle is not None
        if (masks := simulator.action_masks()) is None:
            return np.stack([actions.idle] * simulator.num_envs)
        return actions.best_allowed(actions.idle_scores(), masks)

    players: dict[str, Player] = {} if actions.idle is None else {"idle": lambda _: idle}
    return players | {"random": lambda _: lambda _: sample(simulator.action_masks())}
