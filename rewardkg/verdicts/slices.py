"""Metrics and terms apart for each value of an expression, such as a command or a terrain's level."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.expr.nodes import Array
from rewardkg.returns.episodes import over_episodes
from rewardkg.returns.estimate import Estimate
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.verdicts.shares import metric_estimate

_MOST_VALUES = 12  # with more, the steps are split into quarters


@dataclass(frozen=True)
class Slice:
    """The figures of those steps alone on which an expression had one value, or lay in one range."""

    label: str
    metrics: dict[str, Estimate]  # over the episodes that have such steps
    terms: dict[str, float]  # the mean of a step
    steps: int


def slices_of(resolved: ResolvedReward, parts: list[ScoredEpisodes], kept: Array | slice) -> list[Slice]:
    """Give the slices of the episodes that are `kept`. Each part has the expression's values as the extra `by`."""
    assert resolved.by is not None
    lengths = np.concatenate([part.episodes.lengths for part in parts])
    first = np.cumsum(lengths) - lengths
    is_kept = np.zeros(len(lengths), bool)
    is_kept[kept] = True
    of_kept = is_kept.repeat(lengths)
    by = np.concatenate([part.extras["by"] for part in parts])
    found = []
    for label, is_inside in _groups(by, of_kept, resolved.by.op.name == "number"):
        metrics = {}
        for name in parts[0].metrics:
            values = np.concatenate([part.metrics[name] for part in parts])
            steps = is_inside & np.concatenate([part.steps_measured(name) for part in parts])
            by_episode = over_episodes(resolved.spec.objective.metrics[name].over, values, first, steps)
            present = by_episode[np.logical_or.reduceat(steps, first)].tolist()
            metrics[name] = metric_estimate(resolved, name, present, present)
        terms = {
            name: float(np.concatenate([part.terms[name] for part in parts])[is_inside].mean())
            for name in parts[0].terms
        }
        found.append(Slice(label, metrics, terms, int(is_inside.sum())))
    return found


def _groups(by: Array, wanted: Array, is_condition: bool) -> Iterator[tuple[str, Array]]:
    known = wanted & np.isfinite(by)
    values = np.unique(by[known])
    if len(values) <= _MOST_VALUES:
        for value in values:
            yield str(bool(value)).lower() if is_condition else f"{value + 0.0:.6g}", known & (by == value)
    else:
        edges = np.unique(np.quantile(by[known], np.linspace(0, 1, 5), method="nearest"))
        for low, high in itertools.pairwise(edges):
            yield f"{low:.3g} to {high:.3g}", known & (by >= low) & ((by < high) | (high == edges[-1]))
    if (wanted & ~known).any():
        yield "not a number", wanted & ~known
