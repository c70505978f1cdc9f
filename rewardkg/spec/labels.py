"""Select by a signal's labels, with patterns such as `*_hip`."""

from __future__ import annotations

import fnmatch
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardkg.common.findings import did_you_mean
from rewardkg.expr.syntax import ExpressionError
from rewardkg.spec.environment import ByLabel, Environment
from rewardkg.spec.fields import as_tuples

_MOST_LISTED = 12


def matching(labels: Sequence[str], pattern: str) -> list[int]:
    """The positions that match, in the labels' order. Raises ExpressionError if there is none."""
    if pattern in labels:
        return [labels.index(pattern)]
    found = [position for position, label in enumerate(labels) if fnmatch.fnmatchcase(label, pattern)]
    if found:
        return found
    listed = ", ".join(labels[:_MOST_LISTED]) + ", ..." * (len(labels) > _MOST_LISTED)
    help = did_you_mean(pattern, labels) or f"the labels are {listed}"
    if ".*" in pattern:
        help = "a pattern is a glob and no regular expression: write `*` for `.*`"
    raise ExpressionError(f"`{pattern}` matches no label", help=help, rule="unknown-name")


def spread_over(given: ByLabel, env: Environment) -> Any:
    """The values as nested tuples in the signal's shape. Raises ExpressionError unless every label gets one."""
    if given.like not in env.signals:
        hint = did_you_mean(given.like, env.signals)
        raise ExpressionError(f"there is no signal `{given.like}`", help=hint, rule="unknown-name")
    signal = env.signals[given.like]
    if signal.shape[:1] != (len(signal.labels),):
        raise ExpressionError(f"`like` needs `labels` on `{given.like}`, one for each entry of its first axis")
    values = np.full(signal.shape, np.nan)
    for pattern, value in reversed(list(given.values.items())):
        values[matching(signal.labels, pattern)] = value
    for label, row in zip(signal.labels, values, strict=True):
        if np.isnan(row).any():
            raise ExpressionError(f"no pattern matches the label `{label}`", help='end the values with `"*": ...`')
    return as_tuples(values.tolist())
