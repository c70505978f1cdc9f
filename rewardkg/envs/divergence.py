"""Stop when a simulation blows up. MuJoCo would otherwise put the robot back at the origin and go on paying it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper

from rewardkg.expr.nodes import Array
from rewardkg.findings import RewardError

_BLOWN_UP = slice(3, 6)  # mjWARN_BADQPOS, mjWARN_BADQVEL and mjWARN_BADQACC


class DivergenceGuard(VectorWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._warnings = _mujoco_warnings(env.unwrapped)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        result = self.env.step(actions)
        if np.count_nonzero(warnings := np.asarray(self._warnings)):
            raise _diverged(warnings != 0, "MuJoCo met a NaN or a huge value, and reset it")
        for part in _arrays(result[0]):
            if part.dtype.kind == "f" and np.count_nonzero(finite := np.isfinite(part)) < part.size:
                raise _diverged(~finite, "its observation is not finite")
        return result


def _diverged(bad: Array, cause: str) -> RewardError:
    return RewardError(
        f"the simulation diverged in environment {np.argwhere(bad)[0][0]}: {cause}; "
        "try a smaller time step, or tighter limits on the actions"
    )


def _mujoco_warnings(base: Any) -> Any:
    """Live views of the counts, [environments, kinds]. Empty for another simulator."""
    if not hasattr(base, "envs"):
        return base.data.warning[:, _BLOWN_UP, 1]
    datas = [getattr(one.unwrapped, "data", None) for one in base.envs]
    return [data.warning.number[_BLOWN_UP] for data in datas if data is not None and hasattr(data, "qacc")]


def _arrays(observations: Any) -> Iterator[Array]:
    if isinstance(observations, np.ndarray):
        yield observations
    elif isinstance(observations, Mapping | tuple):
        for part in observations.values() if isinstance(observations, Mapping) else observations:
            yield from _arrays(part)
