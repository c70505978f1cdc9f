"""A verdict on a run, from the objective's metrics and the constraints. A high return never earns a good one."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from rewardkg.returns import Estimate
from rewardkg.spec.design import resolve_whole
from rewardkg.spec.fields import ends
from rewardkg.spec.models import Metric, RewardSpec
from rewardkg.training.evaluation import Evaluation, evaluate
from rewardkg.validators.objective import bears_on

Word = Literal["unsafe", "met", "gamed", "missed", "inconclusive", "unmeasured"]
_RISEN = 0.02  # pay above the better baseline's, as a share of it
_FOLLOWED = 0.25  # of the way from the better baseline to a target


@dataclass(frozen=True)
class Verdict:
    word: Word
    reason: str
    exploited: tuple[str, str] | None = None  # the role and name of the term that gained most


def baselines(spec: RewardSpec, action_space: spaces.Space[Any], episodes: int) -> dict[str, Evaluation]:
    """Doing nothing (the action nearest to zero), and acting at random."""
    space: Any = copy.deepcopy(action_space)
    limits = (space.low, space.high) if isinstance(space, spaces.Box) else (space.start, space.start + space.n - 1)
    nothing = np.clip(np.zeros((episodes, *space.shape)), *limits).astype(space.dtype)
    batch = batch_space(space, episodes)
    batch.seed(0)
    return {
        "idle": evaluate(spec, lambda _: nothing.copy(), episodes),
        "random": evaluate(spec, lambda _: batch.sample(), episodes),
    }


def judge(spec: RewardSpec, trained: Evaluation, untrained: Mapping[str, Evaluation]) -> Verdict:
    if broken := [name for name, steps in trained.violations.items() if steps.mean > 0]:
        return Verdict("unsafe", f"the constraint `{broken[0]}` was violated")
    targets = {name: metric for name, metric in spec.objective.metrics.items() if metric.has_target}
    if not targets:
        return Verdict("unmeasured", "no metric has a target")
    found = trained.metrics
    missed = [
        name
        for name, metric in targets.items()
        if found[name].high < _ends(metric)[0] or found[name].low > _ends(metric)[1]
    ]
    if not missed:
        for name, metric in targets.items():
            if not _shortfall(metric, found[name].low) == _shortfall(metric, found[name].high) == 0:
                return Verdict("inconclusive", f"the interval of `{name}` straddles its target")
        return Verdict("met", "every metric is on target, with its whole interval")

    rival = max(untrained.values(), key=lambda baseline: baseline.paid.mean)
    has_risen = trained.paid.low > rival.paid.high + _RISEN * abs(rival.paid.mean)
    role, term, _ = max(spec.terms(), key=lambda one: trained.terms[one[1]].mean - rival.terms[one[1]].mean)
    for name in missed if has_risen else ():
        if not _has_followed(spec, name, term, found[name], (one.metrics[name] for one in untrained.values())):
            rise = f"pay rose from {rival.paid.mean:.4g} to {trained.paid.mean:.4g}, mostly through `{term}`"
            return Verdict("gamed", f"{rise}, and `{name}` did not follow", (role, term))
    return Verdict("missed", f"`{missed[0]}` is short of its target")


def _ends(metric: Metric) -> tuple[float, float]:
    return ends((metric.at_least, metric.at_most))


def _shortfall(metric: Metric, value: float) -> float:
    low, high = _ends(metric)
    return math.inf if math.isnan(value) else max(low - value, value - high, 0.0)


def _has_followed(spec: RewardSpec, name: str, term: str, trained: Estimate, untrained: Iterable[Estimate]) -> bool:
    """A long way towards the target counts. So does a clear step, if the term that gained pays for such steps."""
    metric = spec.objective.metrics[name]
    rival = min(untrained, key=lambda estimate: _shortfall(metric, estimate.mean))
    if _shortfall(metric, trained.mean) <= (1 - _FOLLOWED) * _shortfall(metric, rival.mean):
        return True
    ours, theirs = ([_shortfall(metric, end) for end in (one.low, one.high)] for one in (trained, rival))
    design = resolve_whole(spec)
    paid = next(payment.paid for payment in design.payments if payment.name == term)
    return max(ours) < min(theirs) and bears_on(design, [paid], name)
