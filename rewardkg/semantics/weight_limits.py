"""Which weights `tune` and steering may change, and how far."""

from __future__ import annotations

from collections.abc import Sequence

from rewardkg.common.findings import RewardKGError, did_you_mean
from rewardkg.semantics.dependence import signals_read
from rewardkg.semantics.prover import Prover
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import ResolvedReward

LARGEST_FACTOR = 1000  # by which two weights may move apart


def free_terms(spec: RewardSpec, asked: Sequence[str]) -> list[str]:
    """List the terms that may move: those asked for, or else all that can.

    A potential's weight must hold for a whole episode.
    """
    terms = {**spec.base, **spec.shaping}
    can_be = [
        name
        for name, term in terms.items()
        if isinstance(term.weight, float) and term.weight and term.potential is None and not term.fixed
    ]
    asked = [asked] if isinstance(asked, str) else asked
    for name in asked:
        if name not in terms:
            hint = did_you_mean(name, terms)
            raise RewardKGError(f"there is no term `{name}`" + (f"; {hint}" if hint else ""))
        if name not in can_be:
            cause = "it is `fixed`" if terms[name].fixed else "it is a potential, or its weight is 0 or a schedule"
            raise RewardKGError(f"`{name}` cannot be tuned: {cause}")
    return list(dict.fromkeys(asked)) or can_be


def penalties(resolved: ResolvedReward) -> list[str]:
    """The terms that are proven never to pay more than 0."""
    prover = Prover(resolved)
    paying = (one for one in resolved.payments if not one.is_potential and not one.is_off)
    return [one.name for one in paying if prover.highest(one.paid, enough=0) <= 0]


def safety_penalties(resolved: ResolvedReward) -> list[str]:
    """The penalties that keep the policy out of somewhere: for a condition on the state, or on a constraint's signals.

    A penalty for a failure is none, since the ending itself goes on deterring.
    """
    charging, declared = penalties(resolved), resolved.spec.environment
    constrained = signals_read(resolved, resolved.violations.values())
    endings = [*resolved.endings.values(), resolved.terminated]
    found = []
    for payment in resolved.payments:
        if payment.name not in charging:
            continue
        read = signals_read(resolved, [payment.raw])
        is_condition = payment.raw.op.name == "number" and payment.raw.args[0] not in endings
        if read & constrained or (is_condition and not all(map(declared.is_action, read))):
            found.append(payment.name)
    return found
