"""The figures of training as it goes: what is paid, beside what is done."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.returns.episodes import FOLDS
from rewardkg.spec.models import RewardSpec

CURVE_POINTS = 400  # about how many a run records
_STARTS = {"min": np.inf, "max": -np.inf}


class EpisodeFigure:
    """One figure of an episode, in each of many environments."""

    def __init__(self, over: str, environments: int) -> None:
        self._is_mean, self._fold, self._start = over == "mean", FOLDS.get(over), _STARTS.get(over, 0.0)
        self._so_far = np.full(environments, self._start)
        self.latest = np.full(environments, np.nan)  # of the last episode that ended

    def add(self, values: Array, ended: Array | None, lengths: Array) -> None:
        self._so_far = self._fold(self._so_far, values) if self._fold else values
        if ended is not None:
            self.latest = np.where(ended, self._so_far / lengths if self._is_mean else self._so_far, self.latest)
            self._so_far = np.where(ended, self._start, self._so_far)


class Tally:
    """An episode's figures are averaged over each environment's latest, once all have one.

    Otherwise short episodes would count sooner and more often, and a few lucky successes would read as 100%.
    """

    def __init__(self, spec: RewardSpec, environments: int) -> None:
        self._paid, self._length = EpisodeFigure("sum", environments), EpisodeFigure("last", environments)
        self._metrics = {name: EpisodeFigure(m.over, environments) for name, m in spec.objective.metrics.items()}
        self._steps = np.zeros(environments)

    @np.errstate(invalid="ignore", over="ignore")
    def add(self, rewards: Array, ended: Array, infos: Sequence[Mapping[str, Any]]) -> dict[str, float]:
        """Take in a rollout, [steps, environments], and give the figures by their names in TensorBoard."""
        for paid, ends, info in zip(rewards, ended, infos, strict=True):
            self._steps = self._steps + 1
            step = ends if np.count_nonzero(ends) else None, self._steps
            self._paid.add(paid, *step)
            self._length.add(self._steps, *step)
            for name, metric in self._metrics.items():
                metric.add(info["reward_metrics"][name], *step)
            self._steps = self._steps * ~ends
        figures = {"step/paid": float(rewards.mean())}
        for group, prefix in (("terms", "terms"), ("violations", "violations"), ("metrics", "step/metrics")):
            for name in infos[0].get(f"reward_{group}", ()):
                figures[f"{prefix}/{name}"] = float(np.mean([info[f"reward_{group}"][name] for info in infos]))
        if (self._length.latest > 0).all():
            episodes = {"episode/paid": self._paid, "episode/steps": self._length}
            episodes |= {f"episode/metrics/{name}": metric for name, metric in self._metrics.items()}
            figures |= {name: float(figure.latest.mean()) for name, figure in episodes.items()}
        return figures
