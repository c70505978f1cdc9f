"""Stop when a simulation blows up. MuJoCo would otherwise put the robot back at the origin and go on paying it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from rewardkg.common.findings import RewardError
from rewardkg.expr.nodes import Array

_BLOWN_UP = slice(3, 6)  # mjWARN_BADQPOS, mjWARN_BADQVEL and mjWARN_BADQACC


class DivergenceCheck:
    def __init__(self, batch: Any) -> None:
        """Keeps live views of MuJoCo's counts of warnings, [environments, kinds]."""
        datas: list[Any] = [getattr(one.unwrapped, "data", None) for one in getattr(batch, "envs", ())]
        self._warnings: Any = [data.warning.number[_BLOWN_UP] for data in datas if hasattr(data, "qacc")]
        if hasattr(batch, "single_robots"):
            self._warnings = batch.data.warning[:, _BLOWN_UP, 1]

    def check(self, observations: Any, running: Array | bool = True) -> None:
        if np.count_nonzero(warnings := np.asarray(self._warnings)):
            _refuse(warnings != 0, running, "MuJoCo met a NaN or a huge value, and reset it")
        for part in _arrays(observations):
            if part.dtype.kind == "f" and np.count_nonzero(finite := np.isfinite(part)) < part.size:
                _refuse(~finite, running, "its observation is not finite")


class DivergenceGuard(VectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._check = DivergenceCheck(env.unwrapped).check

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        result = self.env.step(actions)
        self._check(result[0])
        return result


def _refuse(bad: Array, running: Array | bool, cause: str) -> None:
    if (rows := bad.reshape(len(bad), -1).any(1) & running).any():
        raise RewardError(
            f"the simulation diverged in environment {rows.argmax()}: {cause}; "
            "try a smaller time step, or tighter limits on the actions"
        )


def _arrays(observations: Any) -> Iterator[Array]:
    if isinstance(observations, np.ndarray):
        yield observations
    elif isinstance(observations, Mapping | tuple):
        for part in observations.values() if isinstance(observations, Mapping) else observations:
            yield from _arrays(part)
