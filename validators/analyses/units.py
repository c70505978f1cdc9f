"""`unit-mismatch`."""

from __future__ import annotations

from collections.abc import Iterator

from rewardkg.common.findings import Finding, error
from rewardkg.expr.nodes import CONSTANT, INPUT, Node, ordered
from rewardkg.expr.syntax import ExpressionError
from rewardkg.expr.units import Unit
from rewardkg.semantics.prover import Prover
from rewardkg.validators.analyses import analysis


@analysis(finds_errors=True, needs_whole_reward=False)
def unit_mismatches(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    units = prover.units
    for node in ordered(resolved.nodes.values()):
        try:
            units[node] = _unit(node, [units[arg] for arg in node.args])
        except ExpressionError as fault:
            units[node] = None
            yield from (error(fault.rule, fault.message, place, fault.help) for place in resolved.sites.get(node, ()))


def _unit(node: Node, operands: list[Unit | None]) -> Unit | None:
    if node.op in (INPUT, CONSTANT):
        declared: Unit | None = node.detail[-1]
        return declared
    if node.op.name == "**":
        return node.op.unit(operands[0], node.args[1].scalar)
    return node.op.unit(*operands)
