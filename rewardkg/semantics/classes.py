"""The classes of a term that are derived from its expression, and never merely declared."""

from __future__ import annotations

from rewardkg.expr.nodes import Node, call, ordered
from rewardkg.semantics.ranges import Ranges
from rewardkg.spec.resolved import Payment, ResolvedReward
from rewardkg.spec.resolver import PROGRESS

# The ontology's name for each class, and the word for it in `show`.
WORDS = {
    "NextStateReward": "R(s')",
    "StateActionReward": "R(s, a)",
    "TransitionReward": "R(s, a, s')",
    "NeedsMemory": "needs memory",
    "SparseReward": "sparse",
    "DenseReward": "dense",
    "TerminalReward": "terminal",
    "IntermediateReward": "intermediate",
    "Bonus": "bonus",
    "Penalty": "penalty",
    "PotentialShaping": "potential",
    "HeuristicShaping": "heuristic",
}


def derived_classes(resolved: ResolvedReward, ranges: Ranges, payment: Payment) -> list[str]:
    paid = payment.raw if payment.is_off else payment.paid
    lo, hi = ranges.bounds.span(payment.paid)
    ongoing = ranges.bounds.span(call("where", resolved.terminated | resolved.truncated, 0.0, paid))
    terminal = ongoing == (0, 0) and ranges.bounds.span(paid) != (0, 0)
    classes = [
        *_signature(resolved, paid),
        "SparseReward" if terminal or _is_event(payment.raw) else "DenseReward",
        "TerminalReward" if terminal else "IntermediateReward",
    ]
    if lo >= 0 < hi or lo < 0 >= hi:
        classes.append("Bonus" if hi > 0 else "Penalty")
    if payment.role == "shaping":
        classes.append("PotentialShaping" if payment.is_potential else "HeuristicShaping")
    return classes


def _signature(resolved: ResolvedReward, paid: Node) -> list[str]:
    env = resolved.spec.environment
    reads = [leaf.detail for leaf in paid.inputs if leaf is not PROGRESS]
    earlier = [r for r in reads if r.lag or r.kind == "memory" or (r.kind == "signal" and env.is_action(r.name))]
    signature = "NextStateReward" if not earlier else "StateActionReward" if earlier == reads else "TransitionReward"
    return [signature, "NeedsMemory"] if any(r.kind == "memory" or r.lag > 1 for r in reads) else [signature]


def _is_event(root: Node) -> bool:
    """Whether a value is zero unless some condition holds. `not fell` is no event: it is the usual case."""
    events: set[Node] = set()
    for node in ordered([root]):
        name, are = node.op.name, [arg in events or arg.scalar == 0 for arg in node.args]
        if name == "not":
            is_event = not are[0]
        elif name in ("*", "and"):
            is_event = any(are)
        elif name == "where":
            is_event = are[2] and (are[0] or are[1])
        elif name in (
            "+",
            "-",
            "or",
            "stack",
            "number",
            "-x",
            "abs",
            "square",
            "sum",
            "max",
            "any",
            "all",
            "select",
        ):
            is_event = all(are)
        else:
            is_event = node.boolean or (name == "/" and are[0])
        if is_event and node.inputs - {PROGRESS}:
            events.add(node)
    return root in events
