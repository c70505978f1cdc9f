"""A vector environment's `info`, in which `_key` says which environments have `key`."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from rewardkg.expr.nodes import Array

Info = dict[str, Any]


def with_masks(info: Info, mask: Array) -> Info:
    return info | {f"_{key}": mask.copy() for key in info}


def merged(into: Info, source: Info, mask: Array) -> Info:
    """Merge two infos: `source` for the environments in the mask, and `into` for the others."""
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


def final_roots(env: VectorEnv[Any, Any, Any], roots: dict[str, Any], stopped: Array) -> dict[str, Any]:
    """Give an episode's last obs and info, which same-step autoreset has replaced with the next one's."""
    info, space = roots["info"], env.single_observation_space
    blank: Any = create_empty_array(space, env.num_envs)
    each = iterate(env.observation_space, roots["obs"])
    parts = [info["final_obs"][i] if stopped[i] else one for i, one in enumerate(each)]
    return roots | {"obs": concatenate(space, parts, blank), "info": merged(info, info.get("final_info", {}), stopped)}
