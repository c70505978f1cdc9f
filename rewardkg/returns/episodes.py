"""One figure for each episode, from the values of its steps."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# How a figure takes in one more step, and what it starts from. A mean is then divided by the steps.
FOLDS = {"sum": (np.add, 0.0), "mean": (np.add, 0.0), "min": (np.minimum, np.inf), "max": (np.maximum, -np.inf)}


def over_episodes(over: str, values: NDArray[Any], first: ArrayLike, where: NDArray[Any] | None = None) -> NDArray[Any]:
    """The episodes lie end to end in `values`, and `first` says where each starts.

    With `where`, only those steps count. An episode that has none sums to 0, and has NaN as any other figure.
    """
    first = np.asarray(first)
    counts = np.diff(first, append=len(values)) if where is None else np.add.reduceat(where, first, dtype=int)
    if over == "last":
        last = first + counts - 1 if where is None else np.maximum.reduceat(np.arange(len(values)) * where, first)
        figures = values[last]
    else:
        fold, start = FOLDS[over]
        figures = fold.reduceat(values if where is None else np.where(where, values, start), first)
        figures = figures / (np.maximum(counts, 1) if over == "mean" else 1)
    return np.asarray(figures if where is None or over == "sum" else np.where(counts, figures, np.nan))
