"""A mean with its uncertainty."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

Z_95 = 1.959964


def percent(share: float) -> str:
    """A share that is not 0 never reads as 0."""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


@dataclass(frozen=True)
class Estimate:
    """A mean over episodes or seeds, with its 95% interval."""

    mean: float
    low: float
    high: float
    samples: int

    @property
    def interval(self) -> str:
        return f"[{self.low:.4g}, {self.high:.4g}]"

    @property
    def of_a_count(self) -> Estimate:
        """This estimate, with no part of its interval below 0."""
        return Estimate(self.mean, max(self.low, 0.0), self.high, self.samples)

    @staticmethod
    def of(values: Any) -> Estimate:
        """Estimate a mean by Student's t. Fewer than two values have no interval."""
        from scipy.special import stdtrit

        if len(values) < 2:
            return Estimate(float(values[0]) if len(values) else math.nan, math.nan, math.nan, len(values))
        count, mean = len(values), float(np.mean(values))
        margin = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count))
        return Estimate(mean, mean - margin, mean + margin, count)

    @staticmethod
    def of_trials(outcomes: Any) -> Estimate:
        """Estimate the share of ones and zeros, by Wilson's score interval (1927), which ten of ten do not shrink to a
        point.
        """
        count, share = len(outcomes), float(np.mean(outcomes))
        pull = Z_95**2 / count
        centre = (share + pull / 2) / (1 + pull)
        margin = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
        low = 0.0 if share == 0 else centre - margin
        high = 1.0 if share == 1 else centre + margin
        return Estimate(share, low, high, count)
