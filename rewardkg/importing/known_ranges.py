"""The ranges of signals that a simulator's own spaces, its model or a quantity's meaning gives."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array

_MOST_RANGES = 64  # a longer array gets one range for all its elements
_UNBOUNDED = 1e30  # some tasks write the largest float for "no bound"
_GIVE = 0.25  # of a joint's travel; a limit is a stiff spring, which a hard blow pushes past
_BY_NAME = {  # of the attributes of mjlab and Isaac Lab
    r"projected_gravity_b|gravity_vec_w|\w+_quat_[wb]": (-1, 1),
    r"found|(current|last)_(air|contact)_time": (0, None),
}


def as_range(low: Array, high: Array) -> Any:
    if low.size > _MOST_RANGES or ((low == low.flat[0]).all() and (high == high.flat[0]).all()):
        low, high = low.min(), high.max()
    pairs = np.stack([low, high], -1)
    typed = (pairs.astype(str) if pairs.dtype.kind == "f" else pairs).astype(float) + 0  # 0.6, and not 0.60000002
    is_open = np.abs(typed) > _UNBOUNDED
    return None if is_open.all() else np.where(is_open, np.array(None), typed).tolist()


def _if_it_holds(low: Array, high: Array, seen: Array) -> Any:
    """`seen` has a row for each state or environment."""
    return as_range(np.asarray(low), np.asarray(high)) if ((seen >= low) & (seen <= high)).all() else None


def _with_give(limits: Array, is_limited: Array) -> tuple[Array, Array]:
    low, high = np.where(is_limited[:, None], limits, [-np.inf, np.inf]).astype(float).T
    give = np.where(is_limited, _GIVE * (limits[:, 1] - limits[:, 0]), 0)
    return np.floor((low - give) * 100) / 100, np.ceil((high + give) * 100) / 100


def range_in_managers(attribute: str, values: Array, limits: Array | None) -> Any:
    """Give the known range of a managed scene's attribute.

    `limits` are those of the joints that `joint_pos` is of, in each environment.
    """
    if attribute == "joint_pos" and limits is not None and limits.shape == (*values.shape, 2):
        widest = np.stack([limits[..., 0].min(0), limits[..., 1].max(0)], -1)
        is_limited = (widest[:, 0] < widest[:, 1]) & (np.abs(widest) < 1e3).all(1)
        return _if_it_holds(*_with_give(np.where(is_limited[:, None], widest, 0), is_limited), values)
    return next((bounds for pattern, bounds in _BY_NAME.items() if re.fullmatch(pattern, attribute)), None)


def range_of_positions(model: Any, seen: Array) -> Any:
    """Give the range of MuJoCo's `qpos`, from the limits of its slides and hinges."""
    limits, is_limited = np.zeros((model.nq, 2)), np.zeros(model.nq, bool)
    joints = model.jnt_limited.astype(bool) & (model.jnt_type >= 2)
    limits[model.jnt_qposadr[joints]], is_limited[model.jnt_qposadr[joints]] = model.jnt_range[joints], True
    return _if_it_holds(*_with_give(limits, is_limited), seen)


def range_as_observed(seen: Array, observed: Array, lows: Array, highs: Array) -> Any:
    """Give a range from the observation's bounds. Each element that an observation repeats has that one's bounds."""
    columns = seen.reshape(len(seen), -1).astype(float)
    low, high = np.full((2, columns.shape[1]), [[-np.inf], [np.inf]])
    for place, column in enumerate(columns.T if columns.shape[1] <= _MOST_RANGES else ()):
        same = np.isclose(observed, column[:, None], rtol=1e-6, atol=1e-9).all(0)
        if same.any() and len(np.unique(column)) > 2:  # a flag may equal another by chance
            low[place], high[place] = (float(str(ends[same.argmax()])) for ends in (lows, highs))
    return _if_it_holds(low.reshape(seen.shape[1:]), high.reshape(seen.shape[1:]), seen)
