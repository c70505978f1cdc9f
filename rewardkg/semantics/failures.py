"""What a step would have paid had it failed, or had it not, with all else the same."""

from __future__ import annotations

from rewardkg.expr.functions import FALSE, ONE, TRUE, ZERO
from rewardkg.expr.nodes import INPUT, Node
from rewardkg.spec.fields import ends
from rewardkg.spec.resolved import ResolvedReward


def failures(resolved: ResolvedReward) -> dict[str, Node]:
    """The endings that are failures, and the constraints that end an episode."""
    spec = resolved.spec
    found = {
        name: node for name, node in resolved.endings.items() if spec.environment.endings[name].outcome == "failure"
    }
    return found | {name: node for name, node in resolved.violations.items() if node in resolved.fatal_violations}


def supposing(resolved: ResolvedReward, failure: Node, happens: bool) -> dict[Node, Node]:
    """Replacements that make it so. Where it only tests a flag such as `hit`, a term may read that flag instead."""
    replacements = {failure: TRUE if happens else FALSE}
    if failure.op.name in ("!=", ">", ">=", "==") and failure.args[0].op is INPUT:
        signal, limit = failure.args
        declared = resolved.spec.environment.signals.get(signal.detail.name)
        test = failure.op.name, limit.scalar
        is_zero_or_one = declared is not None and ends(declared.range) == (0, 1)
        if test == ("!=", 0) or (is_zero_or_one and test in ((">", 0), (">", 0.5), (">=", 1), ("==", 1))):
            replacements[signal] = ONE if happens else ZERO
    return replacements
