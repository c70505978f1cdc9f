"""A float32 that sits on a bound stays on it, when it is compared in float64.

The float32 nearest to 0.4 is 0.4000000059604645, so an action clipped to 0.4 would break `action <= 0.4`. Logs and
Gymnasium signals are scored in float64, and a log does not say what its numbers once were.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from rewardkg.compiler.program import Program
from rewardkg.expr.nodes import Array, Node, call, constant, make

_HOLDS_ON_THE_BOUND = {"<=": True, ">=": True, "==": True, "<": False, ">": False, "!=": False}


def with_float32_bounds(program: Program) -> Program:
    """The program, in whose comparisons a constant's nearest float32 counts as equal to it."""
    new: dict[Node, Node] = {}
    for node in program.nodes:
        if any(arg in new for arg in node.args):
            new[node] = make(node.op, [new.get(arg, arg) for arg in node.args], node.shape, node.detail, node.boolean)
        if node.op.name in _HOLDS_ON_THE_BOUND and node.value is None:
            new[node] = _compared(new.get(node, node))
    if not new:
        return program
    return dataclasses.replace(program, outputs=tuple(new.get(node, node) for node in program.outputs))


def _compared(test: Node) -> Node:
    for bound, other in (test.args, test.args[::-1]):
        if bound.value is not None and (twin := _twin(bound.value[..., 0])) is not None:
            if _HOLDS_ON_THE_BOUND[test.op.name]:
                return test | call("==", other, constant(twin))
            return test & call("!=", other, constant(twin))
    return test


@np.errstate(over="ignore")
def _twin(bound: Array) -> Array | None:
    """A whole or a short number, such as 0.5, stands for itself and never for a neighbour."""
    rounded = bound.astype(np.float32)
    is_twin = (rounded != bound) & (rounded != np.floor(rounded)) & (rounded.astype(str).astype(float) != rounded)
    return np.where(is_twin, rounded, bound) if is_twin.any() else None
