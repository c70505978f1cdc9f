"""A vector environment's `info`, in which `_key` says which environments have `key`."""

from __future__ import annotations

from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array

Info = dict[str, Any]


def with_masks(info: Info, mask: Array) -> Info:
    return info | {f"_{key}": mask.copy() for key in info}


def merged(into: Info, source: Info, mask: Array) -> Info:
    """`source` for the environments in the mask, and `into` for the others."""
    result: Info = {}
    for key in into | source:
        if key.startswith("_") and key[1:] in into | source:
            continue
        old, new = into.get(key), source.get(key)
        has_old, has_new = (np.asarray(info.get(f"_{key}", key in info)) for info in (into, source))
        present = np.where(mask, has_new, has_old)
        if not present.any():
            continue
        if isinstance(old, dict) or isinstance(new, dict):
            result[key] = merged(old or {}, new or {}, mask)
        elif old is None or new is None:
            result[key] = new if old is None else old
        else:
            result[key] = np.where(mask.reshape(-1, *[1] * (np.ndim(new) - 1)), new, old)
        result[f"_{key}"] = present
    return result
