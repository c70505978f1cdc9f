"""Criteria over episodes that weigh bad luck. Episodes are the first axis, and any further axes are a batch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def cvar(returns: ArrayLike, alpha: float) -> Any:
    """The mean of the worst `alpha` share of returns. The one on the boundary counts in part."""
    if not 0 < alpha <= 1:
        raise ValueError(f"alpha must be above 0 and at most 1, not {alpha}")
    ranked = np.sort(np.asarray(returns, float), axis=0)
    return np.average(ranked, axis=0, weights=np.clip(alpha * len(ranked) - np.arange(len(ranked)), 0, 1))


def mean_variance(returns: ArrayLike, aversion: float) -> Any:
    """mean - aversion * variance, where the variance divides by n."""
    values = np.asarray(returns, float)
    return values.mean(axis=0) - aversion * values.var(axis=0)


def exponential_utility(returns: ArrayLike, aversion: float) -> Any:
    """The sure return that is worth as much: -log(mean(exp(-aversion * G))) / aversion. At 0, the mean."""
    values = np.asarray(returns, float)
    if aversion == 0:
        return values.mean(axis=0)
    return -(np.logaddexp.reduce(-aversion * values, axis=0) - np.log(len(values))) / aversion
