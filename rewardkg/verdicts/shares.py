"""Metrics that answer yes or no, such as success. Their mean is a share, and its interval stays inside [0, 1]."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from rewardkg.expr.nodes import INPUT
from rewardkg.returns.estimate import Z_95, Estimate
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import ResolvedReward


def metric_estimate(
    resolved: ResolvedReward, name: str, samples: Sequence[float], episodes: Sequence[float]
) -> Estimate:
    """Estimate a metric's mean.

    `samples` are the metric's values by episode or its means by seed, and `episodes` are all the values.
    """
    if len(samples) < 2:
        return Estimate.of(samples)
    if is_yes_or_no(resolved, name, episodes) and set(samples) <= {0, 1}:
        return Estimate.of_trials(samples)
    estimate = Estimate.of(samples)
    is_share_of_steps = resolved.spec.objective.metrics[name].over == "mean" and _is_condition(resolved, name)
    if is_yes_or_no(resolved, name, episodes) or is_share_of_steps:
        return dataclasses.replace(estimate, low=max(estimate.low, 0.0), high=min(estimate.high, 1.0))
    return estimate


def is_yes_or_no(resolved: ResolvedReward, name: str, episodes: Sequence[float]) -> bool:
    """Values of 0 and 1 alone do not settle it: a robot that stands still has walked exactly 0 m."""
    if resolved.spec.objective.metrics[name].over == "mean" or not set(episodes) <= {0, 1}:
        return False
    return _is_condition(resolved, name) or _may_be_flag(resolved, name) or set(episodes) == {0, 1}


def _is_condition(resolved: ResolvedReward, name: str) -> bool:
    node = resolved.metrics[name]
    return node.op.name == "number"  # how a condition is turned into one


def _may_be_flag(resolved: ResolvedReward, name: str) -> bool:
    """A signal such as `info.is_success`, where nothing in the spec says that it is any other number."""
    node = resolved.metrics[name]
    if node.op is not INPUT or node.detail.kind != "signal":
        return False
    signal, metric = resolved.spec.environment.signals[node.detail.name], resolved.spec.objective.metrics[name]
    limits = [limit for limit in (metric.at_least, metric.at_most) if limit is not None]
    if signal.unit or not all(0 <= limit <= 1 for limit in limits):
        return False
    return ends(signal.range) == (0, 1) if signal.range else bool(limits)


def episodes_to_show(share: float, limit: float) -> int:
    """How many it takes for Wilson's interval around this share to exclude the limit."""
    return math.floor(Z_95**2 * limit * (1 - limit) / (share - limit) ** 2) + 1
