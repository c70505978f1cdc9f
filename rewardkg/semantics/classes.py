"""The classes of a term that are derived from its expression, and never merely declared."""

from __future__ import annotations

import math

import numpy as np

from rewardkg.expr.nodes import INPUT, Array, Node, call, ordered, run_numpy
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


# A condition is taken for an event if it holds on fewer than this share of random steps. One that only switches a
# quantity on, as in `moving * cost`, must be rarer still.
_USUAL, _RARE = 0.75, 0.1
_SAMPLES, _MOST_SAMPLED = 256, 4_000_000  # steps; elements
# These are zero wherever all their operands are.
_KEEP_ZERO = ("+", "-", "or", "stack", "number", "-x", "abs", "square", "sum", "max", "any", "all", "select")


def derived_classes(resolved: ResolvedReward, ranges: Ranges, payment: Payment) -> list[str]:
    paid = payment.raw if payment.is_off else payment.paid
    terminal = is_terminal(resolved, ranges, paid)
    sparse = is_sparse(resolved, ranges, payment)
    classes = [
        *_signature(resolved, paid),
        "SparseReward" if sparse else "DenseReward",
        "TerminalReward" if terminal else "IntermediateReward",
    ]
    lowest, highest = ranges.bounds.span(payment.paid)
    if lowest >= 0 and highest > 0:
        classes.append("Bonus")
    if highest <= 0 and lowest < 0:
        classes.append("Penalty")
    if payment.role == "shaping":
        classes.append("PotentialShaping" if payment.is_potential else "HeuristicShaping")
    return classes


def is_sparse(resolved: ResolvedReward, ranges: Ranges, payment: Payment) -> bool:
    if is_terminal(resolved, ranges, payment.raw if payment.is_off else payment.paid):
        return True
    return is_event(payment.raw) and _is_uncommon(ranges, payment.raw)


def is_terminal(resolved: ResolvedReward, ranges: Ranges, paid: Node) -> bool:
    """Whether it is proved zero on every step but an episode's last."""
    while_going_on = call("where", resolved.terminated | resolved.truncated, 0.0, paid)
    return ranges.bounds.span(while_going_on) == (0, 0) and ranges.bounds.span(paid) != (0, 0)


def _signature(resolved: ResolvedReward, paid: Node) -> list[str]:
    env = resolved.spec.environment
    reads = [leaf.detail for leaf in paid.inputs if leaf is not PROGRESS]
    earlier = [r for r in reads if r.lag or r.kind == "memory" or (r.kind == "signal" and env.is_action(r.name))]
    if not earlier:
        classes = ["NextStateReward"]
    elif earlier == reads:
        classes = ["StateActionReward"]
    else:
        classes = ["TransitionReward"]
    if any(read.kind == "memory" or read.lag > 1 for read in reads):
        classes.append("NeedsMemory")
    return classes


def _is_uncommon(ranges: Ranges, root: Node) -> bool:
    """Whether a value is mostly zero on random steps within the declared ranges."""
    nodes = ordered([root], folded=True)
    count = min(_SAMPLES, _MOST_SAMPLED // sum(node.size for node in nodes))
    if count < 2:
        return False
    random = np.random.default_rng(0)
    values: dict[Node, Array] = {}
    for node in nodes:
        if node.value is not None:
            values[node] = node.value
        elif node.op is INPUT:
            values[node] = _sampled(node, *ranges.of_input(node), count, random)
        else:
            operands = [np.broadcast_to(values[arg], (*arg.shape, count)) for arg in node.args]
            values[node] = run_numpy(node, operands)
    paid = values[root][values[root] != 0]
    is_quantity = len(np.unique(paid)) > len(paid) / 2
    return len(paid) < count * (_RARE if is_quantity else _USUAL)


@np.errstate(all="ignore")
def _sampled(leaf: Node, lo: float, hi: float, count: int, random: np.random.Generator) -> Array:
    """Even over a closed range, and within a few units of zero, or of the one end, over an open one."""
    shape = *leaf.shape, count
    if leaf.boolean:
        return np.zeros(shape, bool)  # an episode ends only once
    if math.isfinite(lo) and math.isfinite(hi):
        share = random.random(shape)
        return lo * (1 - share) + hi * share
    normal = random.standard_normal(shape)
    if lo >= 0:
        return np.asarray(lo + np.abs(normal))
    if hi <= 0:
        return np.asarray(hi - np.abs(normal))
    return np.clip(normal, lo, hi)


def is_event(root: Node) -> bool:
    """Whether a value is zero unless some condition holds. `not fell` is no event: it is the usual case."""
    events: set[Node] = set()
    for node in ordered([root]):
        name = node.op.name
        zero_by_default = [arg in events or arg.scalar == 0 for arg in node.args]
        if name == "not":
            is_one = not zero_by_default[0]
        elif name in ("*", "and"):
            is_one = any(zero_by_default)
        elif name == "where":
            is_one = zero_by_default[2] and (zero_by_default[0] or zero_by_default[1])
        elif name in _KEEP_ZERO:
            is_one = all(zero_by_default)
        else:
            is_one = node.boolean or (name == "/" and zero_by_default[0])
        if is_one and node.inputs - {PROGRESS}:
            events.add(node)
    return root in events
