"""Terms that compare one step with the one before, as `prev(distance) - distance` does."""

from __future__ import annotations

from rewardkg.expr.nodes import Node
from rewardkg.semantics.direction import with_earlier_signals
from rewardkg.spec.resolved import ResolvedReward


def compared_signals(resolved: ResolvedReward, node: Node) -> set[str]:
    """List the signals that a node reads both as they are and as they were, directly or through memory."""
    now = {leaf.detail.name for leaf in node.inputs if leaf.detail.kind == "signal" and not leaf.detail.lag}
    memory = [
        resolved.updates[one.detail.name]
        for one in node.inputs
        if one.detail.name in resolved.updates and one.detail.kind == "memory"
    ]
    earlier = [*(leaf for leaf in node.inputs if leaf.detail.lag), *resolved.inputs(memory)]
    return now & {leaf.detail.name for leaf in earlier if leaf.detail.kind == "signal"}


def is_progress(node: Node) -> bool:
    """Whether it is a multiple of some value's change, so that its sum over any path depends only on the two ends."""
    varying = [arg for arg in node.args if arg.inputs]
    if node.op.name == "-" and len(varying) == 2:
        return any(a is _a_step_earlier(b) for a, b in (node.args, node.args[::-1]))
    is_scaled = node.op.name in ("*", "-x", "select", "sum") or (node.op.name == "/" and not node.args[1].inputs)
    return is_scaled and len(varying) == 1 and is_progress(varying[0])


def _a_step_earlier(node: Node) -> Node | None:
    if any(leaf.detail.kind != "signal" for leaf in node.inputs):
        return None
    return with_earlier_signals(node)
