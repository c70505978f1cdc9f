"""Blocks of steps into episodes, and episodes into periods that are fair samples of the policy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.returns.episodes import FOLDS
from rewardkg.spec.models import RewardSpec
from rewardkg.training.watching.blocks import Columns

_FEWEST_EPISODES, _MOST_SAMPLES = 24, 1024


@dataclass(frozen=True)
class Period:
    """Some steps in which every environment ended an episode. Each counts alike, so short episodes gain no weight.

    The figures of an episode are `steps`, `paid`, `terminated`, `terms/NAME`, `violations/NAME` and `metrics/NAME`.
    """

    end: int  # the steps of training so far
    means: dict[str, float]
    errors: dict[str, float]  # the standard error of each mean
    spread: float  # of the actions from one step to the next; NaN if there are none

    def rate(self, figure: str) -> float:
        return self.means[figure] / self.means["steps"]


class EpisodeTally:
    """Follows each environment's episode from block to block."""

    def __init__(self, spec: RewardSpec, columns: Columns, environments: int, are_fresh: bool) -> None:
        self._columns, self._metrics = columns, spec.objective.metrics
        self._summed = [columns.PAID, columns.TERMINATED, *columns.terms.values(), *columns.violations.values()]
        self.names = ["steps", "paid", "terminated"]
        for group in ("terms", "violations", "metrics"):
            self.names += [f"{group}/{name}" for name in getattr(columns, group)]
        self._carried: dict[str, Array] = {}  # of the episodes that are under way
        self._is_whole = np.full(environments, are_fresh)  # whether that was seen from its start
        self.latest = np.full((len(self.names), environments), np.nan)  # of each environment's last whole episode

    @np.errstate(all="ignore")
    def add(self, values: Array, is_idle: Array | None) -> tuple[Array, Array]:
        """Gives the whole episodes that ended in this block, as [figures, episodes], and each one's environment."""
        columns, (steps, _, environments) = self._columns, values.shape
        flat = values.transpose(1, 2, 0).reshape(columns.count, -1).astype(float, copy=False)  # by environment
        is_real = np.ones(flat.shape[1], bool) if is_idle is None else ~is_idle.T.ravel()
        ends = flat[columns.TERMINATED] + flat[columns.TRUNCATED] > 0
        is_start = np.roll(ends, 1)
        is_start[::steps] = True
        # A stretch is the part of one episode that lies in this block.
        starts = np.flatnonzero(is_start)
        first, last = (
            np.flatnonzero(starts % steps == 0),
            np.searchsorted(starts, np.arange(1, environments + 1) * steps) - 1,
        )
        has_ended = ends[np.append(starts[1:], len(ends)) - 1]

        def folded(key: str, over: str, rows: Array) -> Array:
            fold, start = FOLDS[over]
            figures = fold.reduceat(rows, starts, axis=-1)
            figures[..., first] = fold(figures[..., first], self._carried.get(key, start))
            self._carried[key] = np.where(has_ended[last], start, figures[..., last])
            return np.asarray(figures)

        figures = list(folded("sums", "sum", np.vstack([is_real, flat[self._summed]])))
        for name, metric in self._metrics.items():
            own, is_measured, count = flat[columns.metrics[name]], is_real, figures[0]
            if name in columns.measured:
                is_measured = flat[columns.measured[name]] > 0
                count = folded(f"count {name}", "sum", is_measured * 1.0)
            if metric.over == "last":
                place = np.maximum.reduceat(np.where(is_measured, np.arange(len(own)), -1), starts)
                figure = own[place]
                figure[first] = np.where(place[first] < 0, self._carried.get(name, np.nan), figure[first])
                self._carried[name] = figure[last]
            else:
                figure = folded(name, metric.over, np.where(is_measured, own, FOLDS[metric.over][1]))
            figure = figure / count if metric.over == "mean" else figure
            figures.append(figure if metric.over == "sum" else np.where(count > 0, figure, np.nan))

        is_whole = has_ended.copy()
        is_whole[first] &= self._is_whole
        self._is_whole |= has_ended[first]
        episodes, owners = np.array(figures)[:, is_whole], starts[is_whole] // steps
        self.latest[:, owners] = episodes
        return episodes, owners

    @np.errstate(invalid="ignore")
    def latest_means(self) -> dict[str, float]:
        """Empty until every environment has an episode, or a few lucky successes would read as 100%."""
        if np.isnan(self.latest[0]).any():
            return {}
        is_known = np.isfinite(self.latest)
        means = np.where(is_known, self.latest, 0).sum(1) / is_known.sum(1)
        return dict(zip(self.names, means.tolist(), strict=True))


class OpenPeriod:
    """The episodes since the last period was closed."""

    def __init__(self, names: list[str], environments: int) -> None:
        self._names = names
        self._sums, self._counts = np.zeros((2, environments, len(names)))
        self._episodes = np.zeros((len(names), 0))

    def add(self, episodes: Array, owners: Array) -> None:
        if len(owners):
            is_known = np.isfinite(episodes)
            np.add.at(self._sums, owners, np.where(is_known, episodes, 0).T)
            np.add.at(self._counts, owners, is_known.T)
            self._episodes = np.hstack([self._episodes, episodes])[:, -_MOST_SAMPLES:]

    @property
    def is_fair(self) -> bool:
        return self._episodes.shape[1] >= _FEWEST_EPISODES and bool(self._counts[:, 0].all())

    @property
    def samples(self) -> dict[str, Array]:
        """Give each figure in the latest episodes."""
        return dict(zip(self._names, self._episodes, strict=True))

    @np.errstate(all="ignore")
    def closed(self, end: int, spread: float) -> Period:
        has_any = self._counts > 0
        means = np.where(has_any, self._sums / self._counts, 0).sum(0) / has_any.sum(0)
        is_known = np.isfinite(self._episodes)
        variances = (np.where(is_known, self._episodes - means[:, None], 0) ** 2).sum(1) / is_known.sum(1)
        errors = np.sqrt(variances * np.where(has_any, 1 / self._counts, 0).sum(0)) / has_any.sum(0)
        by_name = [dict(zip(self._names, one.tolist(), strict=True)) for one in (means, errors)]
        return Period(end, by_name[0], by_name[1], spread)


def merged(periods: Sequence[Period]) -> Period:
    """Pool some periods into one that ends with the last."""
    count, names = len(periods), periods[0].means
    return Period(
        periods[-1].end,
        {name: sum(one.means[name] for one in periods) / count for name in names},
        {name: math.hypot(*(one.errors[name] for one in periods)) / count for name in names},
        sum(one.spread for one in periods) / count,
    )
