"""`constant-term` and `living-costs`: what a log shows of a reward that its declared ranges could not."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.compiler.scoring import ScoredEpisodes
from rewardkg.expr.nodes import Array, Node, ordered, substitute
from rewardkg.semantics.dependence import signals_read
from rewardkg.semantics.failures import failures, supposing
from rewardkg.semantics.witness import figure
from rewardkg.spec.resolved import Payment, ResolvedReward

_FEWEST_STEPS = 5
_ROUNDING = 1e-6
_MOST = 0.75  # of the episodes


def nodes_to_score(resolved: ResolvedReward) -> dict[str, Node]:
    """What `LivingCosts` needs of each step. Potential terms are left out, since they change no ranking."""
    causes = failures(resolved)
    if not causes:
        return {}
    nodes = {"incentive": resolved.incentive, "failed": resolved.ending("failure")}
    for name, failure in causes.items():
        nodes[f"if {name}"] = substitute(resolved.incentive, supposing(resolved, failure, happens=True))
    return nodes


class LivingCosts:
    def __init__(self, resolved: ResolvedReward) -> None:
        self._resolved = resolved
        self._failures = failures(resolved)
        self._returns: list[Array] = []
        self._failing_at_once: list[Array] = []
        self._real_failures: list[Array] = []  # what the failing steps were paid
        self._steps = 0
        self._terms = dict.fromkeys((one.name for one in resolved.payments if not one.is_potential), 0.0)

    def take_in(self, scored: ScoredEpisodes) -> None:
        if not self._failures or self._resolved.spec.return_.kind == "average":
            return
        paid, lived = scored.extras["incentive"], scored.episodes.lengths > 1
        first_steps = [scored.extras[f"if {name}"][scored.episodes.first] for name in self._failures]
        self._returns.append(scored.return_of(paid)[lived])
        self._failing_at_once.append(np.max(first_steps, axis=0)[lived])
        self._real_failures.append(paid[scored.extras["failed"]])
        self._steps += len(paid)
        for name in self._terms:
            self._terms[name] += float(scored.terms[name].sum())

    def findings(self) -> Iterator[Finding]:
        if self._steps < _FEWEST_STEPS or not len(returns := np.concatenate(self._returns)):
            return
        failing, real = np.concatenate(self._failing_at_once), np.concatenate(self._real_failures)
        if len(real):  # a failure may cost more than its ending shows
            failing = np.minimum(failing, real.mean())
        elif any(map(self._may_be_an_unseen_fine, self._resolved.payments)):
            return
        worse = np.count_nonzero(returns < failing - _ROUNDING * abs(failing))
        if worse >= _MOST * len(returns) and returns.mean() < failing.mean():
            costliest = min(self._terms, key=self._terms.__getitem__)
            role = "base" if costliest in self._resolved.spec.base else "shaping"
            yield warning(
                "living-costs",
                f"{worse:,} of {len(returns):,} episodes would have earned more by failing at once: they return "
                f"{figure(returns.mean())} on average, against {figure(failing.mean())}; `{costliest}` costs most",
                Place((role, costliest)),
                "lower the costs, pay a bonus for each step alive, or make failure cost more",
            )

    def _may_be_an_unseen_fine(self, payment: Payment) -> bool:
        """A term that never fired, and tests what a failure does in words of its own."""
        resolved = self._resolved
        causes = {node for one in self._failures.values() for node in supposing(resolved, one, happens=True)}
        if self._terms.get(payment.name) != 0 or not causes.isdisjoint(ordered([payment.paid])):
            return False
        return not signals_read(resolved, [payment.paid]).isdisjoint(signals_read(resolved, self._failures.values()))


class ConstantTerms:
    def __init__(self, resolved: ResolvedReward) -> None:
        self._resolved = resolved
        self._first: dict[str, Array] = {}
        self._changing: set[str] = set()

    def take_in(self, scored: ScoredEpisodes) -> None:
        for name, values in scored.episodes.signals.items():
            if name not in self._changing and (values != self._first.setdefault(name, values[0].copy())).any():
                self._changing.add(name)

    def finding(self, payment: Payment, low: float, high: float, steps: int) -> Finding | None:
        if steps < _FEWEST_STEPS or low == high == 0 or high - low > _ROUNDING * abs(high):
            return None
        read = _read_as_numbers(payment.paid)
        is_steady_progress = any(leaf.detail.lag for leaf in payment.paid.inputs)
        if not read or not read <= self._changing or is_steady_progress:
            return None
        listed = " and ".join(f"`{name}`" for name in sorted(read)[:3])
        return warning(
            "constant-term",
            f"`{payment.name}` pays {figure(high)} on all {steps:,} steps, whatever the value of {listed}",
            Place((payment.role, payment.name)),
            "check that its signals are not one and the same, and that it is not held at a clip",
        )


def _read_as_numbers(node: Node) -> set[str]:
    """Not only in a condition: that a robot never fell is no fault of the bonus for not falling."""
    conditions = [one for one in ordered([node]) if one.boolean]
    leaves = [one for one in ordered([node], stop=set(conditions)) if one in one.inputs]
    return {leaf.detail.name for leaf in leaves if leaf.detail.kind == "signal"}
