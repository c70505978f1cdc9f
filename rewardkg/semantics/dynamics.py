"""The transition table of a finite environment, as written in the spec or as Gymnasium holds it."""

from __future__ import annotations

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.common.findings import InvalidReward, Place, import_extra, invalid
from rewardkg.spec.environment import Dynamics, Environment

_TOY_TEXT = "gymnasium.envs.toy_text."
_LARGEST_OPTIONS = 20_000  # characters; a lake's table grows with its map


@dataclass(frozen=True)
class Table:
    starts: dict[int, float]
    moves: dict[int, list[tuple[int, int, float, float, bool]]]  # action, next state, probability, reward, terminated
    has_rewards: bool


def table_of(env: Environment) -> Table:
    moves = defaultdict(list)
    if isinstance(env.dynamics, Dynamics):
        for state, action, following, probability in env.dynamics.transitions:
            if probability:
                moves[state].append((action, following, probability, 0.0, False))
        return Table({env.dynamics.start: 1.0}, dict(moves), has_rewards=False)
    task = _toy_task(env)
    for state, actions in task.P.items():
        for action, outcomes in actions.items():
            moves[int(state)] += [
                (int(action), int(s), float(p), float(r), bool(done)) for p, s, r, done in outcomes if p
            ]
    starts = {
        int(state): float(task.initial_state_distrib[state]) for state in np.flatnonzero(task.initial_state_distrib)
    }
    return Table(starts, dict(moves), has_rewards=True)


def _toy_task(env: Environment) -> Any:
    """Only Gymnasium's own toy-text tasks are made, since any other id could run the spec's choice of code."""
    gymnasium = import_extra("gymnasium", "sim")
    known = [
        name
        for name, spec in gymnasium.registry.items()
        if str(spec.entry_point).startswith(_TOY_TEXT) and "Blackjack" not in name
    ]
    if env.gymnasium not in known:
        message = f"`dynamics: gymnasium` reads the tables of {', '.join(known)} only"
        raise InvalidReward([invalid(message, Place(("environment", "gymnasium")), "write the table under `dynamics`")])
    try:
        if len(str(env.options)) > _LARGEST_OPTIONS:
            raise ValueError(f"they pass the limit of {_LARGEST_OPTIONS:,} characters")
        with warnings.catch_warnings(action="ignore"):
            return gymnasium.make(env.gymnasium, **{**env.options, "render_mode": None}).unwrapped
    except Exception as fault:  # a task's constructor may raise anything
        message = f"{env.gymnasium} cannot be made with these options: {str(fault).split(' was raised')[0]}"
        raise InvalidReward([invalid(message, Place(("environment", "options"), on_key=True))]) from None
