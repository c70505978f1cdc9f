"""Hold a spec to a simulator that pays one number on each step."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

import numpy as np

from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import Finding, Place, RewardKGError, warning
from rewardkg.compiler.culprits import Culprits
from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scoring import RewardScorer
from rewardkg.expr.functions import any_of
from rewardkg.expr.nodes import Array
from rewardkg.simulators.rollout import OWN_REWARD
from rewardkg.spec.models import sources_of
from rewardkg.verdicts.verification import Verification

_TOLERANCE = 1e-4  # observations are often float32, where rewards are float64


class RewardCheck(Protocol):
    def take_in(self, episodes: Episodes) -> None: ...

    def verification(self) -> Verification: ...


class TotalCheck:
    def __init__(self, reward: CheckedReward, tolerance: float | None, skip: Collection[str]) -> None:
        if skip:
            raise RewardKGError("this simulator pays one number, so no term of it can be skipped")
        self._spec = reward.spec
        self._tolerance = _TOLERANCE if tolerance is None else tolerance
        endings = {
            "ending": any_of(list(reward.resolved.endings.values())),
            "violation": any_of(reward.resolved.fatal_violations),
        }
        self._scorer = RewardScorer(reward.resolved, metrics=(), extras=endings)
        self._parts: list[dict[str, Array]] = []
        self._episodes = 0

    def take_in(self, episodes: Episodes) -> None:
        scored = self._scorer.score(episodes)
        scored.refuse_non_finite()
        kept = scored.episodes
        step = kept.step_numbers + 1
        is_meant = kept.terminated | scored.extras["violation"] | (step == self._spec.environment.horizon)
        part = {"paid": scored.rewards, "step": step, "episode": self._episodes + np.cumsum(step == 1)}
        part["ended early"] = scored.extras["ending"] & ~is_meant
        own = {name: values for name, values in kept.signals.items() if name.startswith("#")}
        self._parts.append(part | {f"term {name}": paid for name, paid in scored.terms.items()} | own)
        self._episodes += len(kept.first)

    def verification(self) -> Verification:
        shared = [key for key in self._parts[0] if all(key in part for part in self._parts)]
        rows = {key: np.concatenate([part[key] for part in self._parts]) for key in shared}
        paid, own = rows["paid"], rows[OWN_REWARD]
        terms = {name: rows[f"term {name}"] for _, name, _ in self._spec.terms()}
        # Rounding grows with the parts that were added, and a reward that is near 0 has more of it than its size says.
        sizes = np.maximum(np.abs(own), np.median(np.abs(own)))
        allowed = self._tolerance * np.maximum(sizes, sum(map(np.abs, terms.values())))

        def differs(other: Array) -> Array:
            return np.asarray(~(np.abs(other - own) <= allowed))

        def first_of(steps: Array) -> str:
            return f"first on step {rows['step'][steps.argmax()]} of episode {rows['episode'][steps.argmax()]}"

        findings = []
        if (wrong := differs(paid)).any():
            culprits = Culprits()
            culprits.take_in(own, paid, terms, wrong, differs)
            by_name = [n for n in terms if (np.abs(rows.get(f"#reward_{n}", terms[n]) - terms[n]) > allowed).any()]
            cause = culprits.explanation() or (by_name and f"it has another `reward_{by_name[0]}` in its info")
            message = (
                f"the reward differs on {wrong.sum():,} of {len(wrong):,} steps, {first_of(wrong)}: "
                f"the spec pays {paid[wrong.argmax()]:.7g}, the simulator {own[wrong.argmax()]:.7g}"
            )
            findings.append(self._mismatch(message + (f"; {cause}" if cause else ""), ("base",)))
        if (early := rows["ended early"]).any():
            message = f"the spec ends {early.sum():,} episode(s) that the simulator goes on with, {first_of(early)}"
            findings.append(self._mismatch(message, ("environment", "endings")))
        never_paid = [name for name, values in terms.items() if not values.any()]
        return Verification(len(paid), float(np.abs(paid - own).max()), {}, findings, never_paid, [])

    def _mismatch(self, message: str, path: tuple[str, ...]) -> Finding:
        return sources_of(self._spec).locate(warning("reward-mismatch", message, Place(path, on_key=True)))
