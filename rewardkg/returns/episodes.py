"""One figure for each episode, from the values of its steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# How a figure takes in one more step. A mean is then divided by the steps.
FOLDS = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}


def over_episodes(over: str, values: NDArray[Any], first: ArrayLike) -> NDArray[Any]:
    """The episodes lie end to end in `values`, and `first` says where each starts."""
    first = np.asarray(first)
    lengths = np.diff(first, append=len(values))
    if over == "last":
        return np.asarray(values[first + lengths - 1])
    return np.asarray(FOLDS[over].reduceat(values, first) / (lengths if over == "mean" else 1))
