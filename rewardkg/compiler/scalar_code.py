"""A recurrence as plain Python on single numbers, for a few long episodes.

A NumPy call on one element costs as much as twenty float operations, and memory must go step by step. The source is
made of the operator table's templates and of numbered variables, and gives NumPy's results.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewardkg.compiler.program import Program
from rewardkg.expr.nodes import INPUT, OPERATORS, Array, Node

# Where NumPy's function is slow on one number, or Python's operator would raise or mean another thing.
_TEMPLATES = {
    "/": "{0} / {1} if {1} else divide({0}, {1})",
    "%": "{0} % {1} if {1} else remainder({0}, {1})",
    "not": "not {0}",
    "number": "1.0 if {0} else 0.0",
    "where": "{1} if {0} else {2}",
    "provided": "{0} if {1} else {2}",
    "candidate": "{0} if {1} else {2}",
    "minimum": "{0} if {0} <= {1} or {0} != {0} else {1}",
    "maximum": "{0} if {0} >= {1} or {0} != {0} else {1}",
}
Scan = Callable[[Sequence[float], Sequence[Sequence[Any]]], list[float]]


def scalar_scan(step: Program, carried: int) -> Scan:
    """Compile a loop over steps. `step` gives the next values of its last `carried` inputs.

    The result takes the carried elements, and a list by step for each element of the other inputs, after one that only
    counts the steps. It gives the carried elements after each step, end to end.
    """
    writer = _Writer()
    for node in step.inputs:
        writer.names[node] = writer.variables(node.shape)
    for node in step.nodes:
        if node.value is not None:
            writer.names[node] = writer.constants(node.value[..., 0])
        elif node.op is not INPUT:
            writer.names[node] = writer.computed(node)

    def listed(nodes: Sequence[Node]) -> str:
        return "".join(f"{name}, " for node in nodes for name in writer.names[node].flat)

    state = listed(step.inputs[-carried:])
    updates = "".join(
        f"{name}, "
        for node, update in zip(step.inputs[-carried:], step.outputs, strict=True)
        for name in np.broadcast_to(writer.names[update], node.shape).flat
    )
    source = [
        "def scan(state, columns):",
        f"    {state} = state",
        "    trace = []",
        f"    for _, {listed(step.inputs[:-carried])} in zip(*columns):",
        *(f"        {line}" for line in writer.lines),
        f"        {state} = state = {updates}",
        "        trace += state",
        "    return trace",
    ]
    namespace = {"erf": math.erf, **writer.values}
    exec(compile("\n".join(source), "<memory>", "exec"), namespace)
    scan = namespace["scan"]
    namespace |= {name: getattr(np, name) for name in scan.__code__.co_names if name not in (*namespace, "zip", "abs")}
    return np.errstate(all="ignore")(scan)  # type: ignore[no-any-return]


class _Writer:
    """Each node is an array of the names of its elements, so NumPy does the indexing and the broadcasting."""

    def __init__(self) -> None:
        self.names: dict[Node, Array] = {}
        self.values: dict[str, Any] = {}
        self.lines: list[str] = []
        self._numbers = itertools.count()

    def variables(self, shape: tuple[int, ...]) -> Array:
        return np.array([f"v{next(self._numbers)}" for _ in np.ndindex(shape)], object).reshape(shape)

    def constants(self, values: Array) -> Array:
        names = self.variables(values.shape)
        self.values |= dict(zip(names.flat, values.ravel().tolist(), strict=True))
        return names

    def computed(self, node: Node) -> Array:
        operands = [self.names[arg] for arg in node.args]
        if node.op.name == "select":
            return np.array(operands[0][node.detail.key], object)
        if node.op.name == "stack":
            return np.stack(operands)
        if node.op.fold:
            rows = np.moveaxis(operands[0], node.detail, 0)
            parts = [np.array(row, object) for row in rows]
            return functools.reduce(lambda a, b: self._elementwise(node.op.fold or "", [a, b]), parts)
        return self._elementwise(node.op.name, operands)

    def _elementwise(self, operator: str, operands: list[Array]) -> Array:
        template = _TEMPLATES.get(operator, OPERATORS[operator].code)
        spread = np.broadcast_arrays(*operands)
        results = self.variables(spread[0].shape)
        for result, *elements in zip(results.flat, *(operand.flat for operand in spread), strict=True):
            self.lines.append(f"{result} = {template.format(*elements)}")
        return results
