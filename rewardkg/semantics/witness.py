"""A witness: a short episode whose last step shows a fault, in the form of a spec's example."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Node
from rewardkg.spec.environment import Environment


def figure(value: float, signed: bool = False) -> str:
    return f"{value + 0.0:{'+' if signed and value else ''}.5g}"


def _written(value: Any) -> str:
    values = np.ravel(value)
    if (values == values[0]).all():
        return f"{values[0] + 0.0:.10g}" + (" throughout" if len(values) > 1 else "")
    return f"[{', '.join(f'{one + 0.0:.10g}' for one in values[:6])}{', ...' if len(values) > 6 else ''}]"


@dataclass(frozen=True)
class Witness:
    value: float
    example: dict[str, Any]

    def clause(self, env: Environment, leaves: Iterable[Node], steady: bool = False) -> str:
        """The values of these inputs on the last step, such as ` when x = 1, prev(x) = 0`; or nothing."""
        rows = [self.example["start"], *self.example["steps"]]
        parts: dict[str, None] = {}
        order = {name: position for position, name in enumerate(env.signals)}
        for kind, name, lag, _ in sorted(
            (leaf.detail for leaf in leaves), key=lambda at: (order.get(at.name, len(order)), at[:3])
        ):
            if kind == "signal" and name in rows[-1]:
                lag = 0 if steady else lag
                row = max(len(rows) - 1 - lag, 0)
                value = env.initial(name) if row == 0 and env.initial(name) is not None else rows[row][name]
                parts[f"{'prev(' * lag}{name}{')' * lag} = {_written(value)}"] = None
            elif kind == "flag" and rows[-1].get(name):
                parts[f"the simulator says {name}"] = None
            elif kind == "progress" and "progress" in self.example:
                parts[f"training progress = {figure(self.example['progress'])}"] = None
            elif kind == "memory" and not steady:
                parts[f"on step {len(rows) - 1}"] = None
        return f" when {', '.join(list(parts)[:8])}" if parts else ""
