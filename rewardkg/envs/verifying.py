"""Hold a spec to a Gymnasium task's own reward, on random actions."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from rewardkg.api import CheckedReward
from rewardkg.audit.verification import Verification
from rewardkg.compiler.culprits import Culprits
from rewardkg.envs.making import make_batch
from rewardkg.envs.vector_wrapper import VectorRewardWrapper
from rewardkg.expr.nodes import Array
from rewardkg.findings import Finding, Place, warning
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.spec.origins import ORIGINAL_REWARD

_ENVIRONMENTS = 4
_HOLDS = np.array([1, 1, 5, 25])  # steps for which each keeps an action; holding one reaches further states


def verify_task(reward: CheckedReward, steps: int, seed: int, tolerance: float) -> Verification:
    spec = reward.spec
    rows = _rollout(reward, -(-steps // _ENVIRONMENTS), seed)
    paid, own = rows["paid"], rows["own"]
    terms = {name: rows[f"term {name}"] for _, name, _ in spec.terms()}
    # Rounding grows with the parts that were added, and a reward that is near 0 has more of it than its size says.
    sizes = np.maximum(np.abs(own), np.median(np.abs(own)))
    allowed = tolerance * np.maximum(sizes, sum(map(np.abs, terms.values())))

    def differs(other: Array) -> Array:
        return np.asarray(~(np.abs(other - own) <= allowed))

    def step(row: int) -> str:
        return (
            f"step {rows['step'][row]:.0f} of episode {rows['episode'][row]:.0f} in environment {row % _ENVIRONMENTS}"
        )

    findings = []
    if (wrong := differs(paid)).any():
        first = int(wrong.argmax())
        culprits = Culprits()
        culprits.take_in(own, paid, terms, wrong, differs)
        by_name = [
            name for name in terms if (np.abs(rows.get(f"own {name}", terms[name]) - terms[name]) > allowed).any()
        ]
        cause = culprits.explanation() or (by_name and f"it has another `reward_{by_name[0]}` in its info")
        message = (
            f"the reward differs on {wrong.sum():,} of {len(wrong):,} steps, first on {step(first)}: "
            f"the spec pays {paid[first]:.7g}, the simulator {own[first]:.7g}"
        )
        findings.append(_mismatch(spec, message + (f"; {cause}" if cause else ""), ("base",)))
    if (early := rows["ended early"] > 0).any():
        where = step(int(early.argmax()))
        message = f"the spec ends {early.sum():,} episode(s) that the simulator goes on with, first on {where}"
        findings.append(_mismatch(spec, message, ("environment", "endings")))
    never_paid = [name for name, values in terms.items() if not values.any()]
    return Verification(len(paid), float(np.abs(paid - own).max()), {}, findings, never_paid, [])


def _mismatch(spec: RewardSpec, message: str, path: tuple[str, ...]) -> Finding:
    return sources_of(spec).locate(warning("reward-mismatch", message, Place(path, on_key=True)))


def _rollout(reward: CheckedReward, rounds: int, seed: int) -> dict[str, Array]:
    """Each array has the environments' first steps, then their second ones, and so on."""
    spec = reward.spec
    rows: list[Mapping[str, Any]] = []
    with contextlib.closing(VectorRewardWrapper(make_batch(spec, _ENVIRONMENTS), reward)) as env:
        env.reset(seed=seed)
        space = copy.deepcopy(env.action_space)
        space.seed(seed)
        actions = space.sample()
        step, episode = np.zeros(_ENVIRONMENTS), np.ones(_ENVIRONMENTS)
        for number in range(rounds):
            actions = _partly_new(actions, space.sample(), number % _HOLDS == 0)
            _, paid, terminated, truncated, info = env.step(copy.deepcopy(actions))
            step = step + 1
            is_meant = env.step_values["terminated"].astype(bool) | (step == spec.environment.horizon)
            for name, constraint in spec.constraints.items():
                is_meant |= info["reward_violations"][name] & (constraint.on_violation == "terminate")
            row = {"paid": paid, "own": info[ORIGINAL_REWARD], "step": step, "episode": episode}
            row["ended early"] = terminated & ~is_meant
            for _, name, _ in spec.terms():
                row[f"term {name}"] = info["reward_terms"][name]
                if f"reward_{name}" in info and info[f"_reward_{name}"].all():
                    row[f"own {name}"] = info[f"reward_{name}"]
            rows.append({key: np.array(values, float) for key, values in row.items()})
            if (ended := terminated | truncated).any():
                env.reset(options={"reset_mask": ended})
                step, episode = step * ~ended, episode + ended
    return {key: np.concatenate([row[key] for row in rows]) for key in rows[0] if all(key in row for row in rows)}


def _partly_new(old: Any, new: Any, is_new: Array) -> Any:
    if not isinstance(new, np.ndarray):
        return new
    return np.where(is_new.reshape(-1, *[1] * (new.ndim - 1)), new, old)
