"""For a reward whose code cannot be read: the entries of `info` that add up to it."""

from __future__ import annotations

import numpy as np

from rewardkg.importing import formulas, sums, terms
from rewardkg.importing.gym.recording import Recording
from rewardkg.importing.gym.scaffold import under
from rewardkg.importing.names import is_of_a_reward
from rewardkg.importing.terms import Reward, Term

_STEPS_FOR_EACH = 4  # so that a fit is no accident


def from_info(recording: Recording, cause: str) -> Reward | None:
    """One opaque term for each. Where the steps cannot show that nothing else is ever paid, one more holds the rest."""
    paid = np.asarray(recording.series[recording.given("reward")].after, float)
    infos = [recording.infos[state] for state in recording.after]
    keys = [key for key in dict.fromkeys(key for info in infos for key in info) if isinstance(key, str)]
    keys = [key for key in keys if all(not info[key].shape for info in infos if key in info)]
    columns = {key: np.array([float(info.get(key, 0)) for info in infos]) for key in keys}
    usable = [
        key for key, one in columns.items() if one.any() and np.isfinite(one).all() and not np.allclose(one, paid)
    ]
    for chosen in ([key for key in usable if is_of_a_reward(key)], usable):
        if len(weights := _fitted({key: columns[key] for key in chosen}, paid)) > 1:
            break
    else:
        return None
    reward = Reward()
    for key, weight in weights.items():
        signal = terms.opaque_signal([key, f"info_{key}"], cause, under("info", key))
        reward.terms[terms.free_name(terms.plain_name(key), reward.terms)] = Term(signal, weight)
    if any(
        not one.any() for key, one in columns.items() if is_of_a_reward(key) or key in ("is_success", "success")
    ) or not _saw_an_end(recording):
        known = sums.total_of([sums.Addend(term.weight, term.formula) for term in reward.terms.values()])
        rest = formulas.elementwise("-", terms.opaque_signal(["own_reward"], cause, "reward"), known)
        reward.terms[terms.free_name("rest", reward.terms)] = Term(rest)
    return reward


def _saw_an_end(recording: Recording) -> bool:
    """Or else that it has none."""
    return bool(np.any(recording.series[recording.given("terminated")].after)) or not recording.may_end


def _fitted(columns: dict[str, np.ndarray], paid: np.ndarray) -> dict[str, float]:
    """Empty unless exactly one weighting gives the reward."""
    if not columns or len(paid) < _STEPS_FOR_EACH * len(columns) or not np.isfinite(paid).all():
        return {}
    table = np.column_stack(list(columns.values()))
    sizes = np.abs(table).max(0)
    scaled, _, rank, _ = np.linalg.lstsq(table / sizes, paid, rcond=1e-7)
    if rank < len(columns):  # as where a part is also given before its weight
        scaled = sizes
    weights = np.array(
        [float(f"{one:.4g}") for one in np.where(np.abs(scaled) > 1e-6 * np.abs(paid).max(), scaled / sizes, 0)]
    )
    if not np.allclose(table @ weights, paid, rtol=1e-5, atol=1e-6 * np.abs(paid).max()):
        return {}
    return {key: weight for key, weight in zip(columns, weights.tolist(), strict=True) if weight}
