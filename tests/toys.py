"""Small environments whose best policy is known. Worker processes import them as `toys:Id`."""

import contextlib
import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from support import spec

from rewardkg.checking.api import checked
from rewardkg.training.ppo.job import Job
from rewardkg.training.ppo.jobs import carry_out
from rewardkg.training.ppo.trainer import Settings, Trainer
from rewardkg.verdicts.records import StoredVersion


class TwoLoops(gymnasium.Env):
    """From state 0, action 1 goes round by states 1 to 3, and action 2 by 4 to 6.

    For each file in the folder that TOYS_KILLS names, one process that steps it is killed.
    """

    observation_space, action_space = spaces.Discrete(7), spaces.Discrete(2, start=1)
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 35 and "TOYS_KILLS" in os.environ:
            for ticket in Path(os.environ["TOYS_KILLS"]).iterdir():
                with contextlib.suppress(FileNotFoundError):
                    ticket.unlink()
                    os.kill(os.getpid(), signal.SIGKILL)
        self.state = {0: 1 if action == 1 else 4, 3: 0, 6: 0}.get(self.state, self.state + 1)
        return self.state, 0.0, False, False, {"luck": self.np_random.random()}


class Walker(gymnasium.Env):
    """Goes at the speed that it is told, if that is forwards. Its gait is off by `error`, which never mends."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-1, 1, (1,))

    def __init__(self, blows_up_at=None, leaps_at=None):
        self.blows_up_at, self.leaps_at, self.steps = blows_up_at, leaps_at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0, 1]), {}

    def step(self, action):
        self.steps += 1
        error = {self.blows_up_at: np.nan, self.leaps_at: 1e6}.get(self.steps, 1)
        return np.float32([max(action[0], 0), error]), 0.0, False, False, {}


gymnasium.register("TwoLoops-v0", TwoLoops)
gymnasium.register("Walker-v0", Walker)


def two_loops(gamma, term="(s == 1) + 2 * (prev(s) == 6)", max_steps=40, **keys):
    world = {"gymnasium": "toys:TwoLoops-v0", "max_steps": max_steps, "time_limit": "truncate"}
    return spec(term, {"s": {"from": "obs"}, "luck": {"from": "info.luck"}}, gamma=gamma, environment=world, **keys)


def walker(term, options=None, **keys):
    signals = {"v": {"from": "obs[0]", "range": [0, 1]}, "e": {"from": "obs[1]"}}
    world = {"gymnasium": "toys:Walker-v0", "options": options or {}, "max_steps": 20, "time_limit": "truncate"}
    objective = {"description": "Walk.", "metrics": {"speed": {"expr": "v", "over": "mean", "at_least": 0.5}}}
    return spec(term, signals, gamma=0.9, environment=world, **{"objective": objective} | keys)


def saved(reward, path):
    Path(path).write_text(reward.model_dump_json(by_alias=True, exclude_defaults=True)[:-1] + ', "rewardkg": 1}')
    return str(path)


def trained(reward, steps, seed=0, **settings):
    """The trainer, and the figures of each rollout."""
    with contextlib.closing(Trainer(reward, seed, Settings(**settings))) as trainer:
        return trainer, list(trainer.run(steps))


def carried_out(reward, steps, seed=0):
    return carry_out(Job(checked(reward), StoredVersion("", ""), Settings().whole_rollouts(steps), seed))


def audited(reward, steps, seed=0):
    return carried_out(reward, steps, seed).run
