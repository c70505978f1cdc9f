"""Running statistics that keep observations and rewards near unit size."""

from __future__ import annotations

import numpy as np

from rewardkg.expr.nodes import Array


class RunningMoments:
    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.count, self.mean, self.variance = np.array(1e-4), np.zeros(shape), np.ones(shape)

    def update(self, batch: Array) -> None:
        """Chan's formula for joining the moments of two samples."""
        self.count += len(batch)
        share, shift = len(batch) / self.count, batch.mean(axis=0) - self.mean
        self.mean += share * shift
        self.variance[...] = (1 - share) * (self.variance + share * shift**2) + share * batch.var(axis=0)

    @property
    def deviation(self) -> Array:
        return np.sqrt(self.variance + 1e-8)

    def arrays(self) -> dict[str, Array]:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}


class ReturnScale:
    """The deviation of the running discounted return. Rewards are divided by it, and never clipped."""

    def __init__(self, environments: int, gamma: float) -> None:
        self.gamma = gamma
        self.returns = np.zeros(environments)
        self.moments = RunningMoments()

    def update(self, rewards: Array, ended: Array) -> float:
        """Take in a rollout, [steps, environments], and give the deviation."""
        seen = np.empty_like(rewards)
        for t in range(len(rewards)):
            seen[t] = self.gamma * self.returns + rewards[t]
            self.returns = np.where(ended[t], 0.0, seen[t])
        self.moments.update(seen.ravel())
        return float(self.moments.deviation)
