"""What each term pays for the event that a yes-or-no metric counts, such as reaching the goal."""

from __future__ import annotations

import math

from rewardkg.expr.functions import FALSE, ONE, TRUE, ZERO
from rewardkg.expr.nodes import INPUT, Node, substitute
from rewardkg.semantics.failures import supposing
from rewardkg.semantics.prover import Prover
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import ResolvedReward


def bonuses_for(prover: Prover, metric: str) -> dict[str, float]:
    """Give, by term, how much more a step is paid if it goes the target's way. It is inf where that has no bound."""
    resolved = prover.resolved
    if (sides := _either_way(resolved, resolved.metrics[metric])) is None:
        return {}
    wanted, unwanted = sides if resolved.spec.objective.metrics[metric].at_least is not None else sides[::-1]
    bonuses = {}
    for payment in resolved.payments:
        better, worse = substitute(payment.paid, wanted), substitute(payment.paid, unwanted)
        if better is not worse and not payment.is_potential:
            bonus = prover.highest(better - worse)
            bonuses[payment.name] = bonus if math.isfinite(bonus) else math.inf
    return {name: bonus for name, bonus in bonuses.items() if bonus > 0}


def _either_way(resolved: ResolvedReward, value: Node) -> tuple[dict[Node, Node], dict[Node, Node]] | None:
    """Replacements under which it is 1, and 0. None if it is no yes-or-no."""
    if value.op.name == "number":
        return supposing(resolved, value.args[0], True), supposing(resolved, value.args[0], False)
    if value.op is not INPUT or value.detail.kind != "signal":
        return None
    is_flag = ends(resolved.spec.environment.signals[value.detail.name].range) == (0, 1)
    tests = [node for node in resolved.endings.values() if set(node.inputs) == {value}]
    if not is_flag and not tests:
        return None
    return {value: ONE} | dict.fromkeys(tests, TRUE), {value: ZERO} | dict.fromkeys(tests, FALSE)
