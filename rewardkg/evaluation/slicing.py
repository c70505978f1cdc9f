"""Read the expression of `--by` in a reward's own names."""

from __future__ import annotations

import dataclasses

from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import RewardKGError
from rewardkg.spec.fields import FrozenDict
from rewardkg.spec.models import Metric
from rewardkg.spec.resolved import resolve

_NAME = "#by"


def sliced_by(reward: CheckedReward, expression: str) -> CheckedReward:
    """Give a copy of a reward whose episodes are also measured apart for each value of the expression."""
    spec = reward.spec
    if not isinstance(expression, str) or not expression.strip():
        raise RewardKGError("`by` is an expression, such as command[0] or speed > 1")
    metrics = FrozenDict({**spec.objective.metrics, _NAME: Metric(expr=expression)})
    resolved = resolve(spec.model_copy(update={"objective": spec.objective.model_copy(update={"metrics": metrics})}))
    for fault in resolved.findings:
        raise RewardKGError(
            f"cannot slice by `{expression}`: {fault.message}" + (f"; {fault.help}" if fault.help else "")
        )
    by = resolved.metrics.pop(_NAME)
    return CheckedReward(dataclasses.replace(resolved, spec=spec, by=by), reward.report)
