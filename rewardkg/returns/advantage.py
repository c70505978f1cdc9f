"""Advantages. Time is the first axis, and any further axes are a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt


def gae(
    rewards: npt.ArrayLike,
    values: npt.ArrayLike,
    next_values: npt.ArrayLike,
    terminated: npt.ArrayLike,
    truncated: npt.ArrayLike,
    gamma: float,
    lam: float,
) -> npt.NDArray[Any]:
    """A_t = d_t + gamma * lam * A_{t+1}, where d_t = r_t + gamma * V(s'_t) - V(s_t).

    `next_values` are of the observation that each step led to: at an episode's end the final one, never the
    next episode's first. Termination drops that value, truncation keeps it, and both cut the trace.
    """
    terminated = np.asarray(terminated, bool)
    goes_on = ~(terminated | np.asarray(truncated, bool))
    advantages: npt.NDArray[Any] = (
        np.asarray(rewards) + gamma * np.where(terminated, 0.0, next_values) - np.asarray(values)
    )
    for t in range(len(advantages) - 2, -1, -1):
        advantages[t] += np.where(goes_on[t], gamma * lam * advantages[t + 1], 0.0)
    return advantages
