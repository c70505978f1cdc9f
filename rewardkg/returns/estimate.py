"""A mean with its uncertainty."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A mean over episodes or seeds, with its 95% interval by Student's t."""

    mean: float
    low: float
    high: float
    samples: int

    @property
    def interval(self) -> str:
        return f"[{self.low:.4g}, {self.high:.4g}]"

    @staticmethod
    def of(values: Any) -> Estimate:
        from scipy.special import stdtrit

        count, mean = len(values), float(np.mean(values))
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
        return Estimate(mean, mean - margin, mean + margin, count)
