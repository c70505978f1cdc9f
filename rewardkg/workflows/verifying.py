"""`verify`: step the simulator that a spec names, and compare the spec with that simulator's own reward."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from rewardkg import api
from rewardkg.audit.verification import Verification
from rewardkg.findings import RewardKGError, import_extra

STEPS = 2000
MJLAB_ENVIRONMENTS = 16
_GYMNASIUM_TOLERANCE = 1e-4  # its observations are often float32, where its rewards are float64


def verify(
    spec: api.Source, steps: int = STEPS, seed: int = 0, *, tolerance: float | None = None, skip: Collection[str] = ()
) -> Verification:
    """Step a spec's simulator with random actions, and compare the spec with the simulator's own reward.

    Args:
        spec: One whose environment has a `gymnasium` or an `mjlab` id.
        steps: Of all the environments together.
        tolerance: The relative error to allow: by default 1e-4 of the reward, or for mjlab 1e-5 of each term.
        skip: For mjlab, terms that are known to differ.

    Raises:
        RewardKGError: If the simulator cannot be made, or lacks a signal.
    """
    reward = api.checked(spec)
    declared = reward.spec.environment
    if steps < 1 or (tolerance is not None and not 0 <= tolerance < 0.5):
        raise RewardKGError("`steps` must be 1 or more, and `tolerance` from 0 to below 0.5")
    if unknown := set(skip) - {name for _, name, _ in reward.spec.terms()}:
        raise RewardKGError(f"there is no term `{min(unknown)}` to skip")
    if declared.mjlab:
        from rewardkg.managers.mjlab_tasks import made

        with made(declared.mjlab, MJLAB_ENVIRONMENTS, declared.options) as env:
            return verify_in_mjlab(env, reward, steps, seed, tolerance, skip)
    if not declared.gymnasium:
        raise RewardKGError(
            "the spec's environment has no `gymnasium` or `mjlab` id, so there is no simulator to step; "
            "`replay` holds it to a log, and `attach` to a running Isaac Lab"
        )
    if skip:
        raise RewardKGError("a Gymnasium task pays one number, so no term of it can be skipped")
    import_extra("gymnasium", "train")
    from rewardkg.envs.verifying import verify_task

    return verify_task(reward, steps, seed, _GYMNASIUM_TOLERANCE if tolerance is None else tolerance)


def verify_in_mjlab(
    env: Any,
    reward: api.CheckedReward,
    steps: int = STEPS,
    seed: int = 0,
    tolerance: float | None = None,
    skip: Collection[str] = (),
) -> Verification:
    from rewardkg.managers.shadowing import TOLERANCE
    from rewardkg.managers.verifying import verify_managers

    return verify_managers(env, reward, steps, seed, TOLERANCE if tolerance is None else tolerance, skip, "zero")
