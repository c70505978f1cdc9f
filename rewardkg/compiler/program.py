"""The form that every back end compiles."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rewardkg.expr.nodes import INPUT, Node, ordered

Kernel = Callable[..., tuple[Any, ...]]


@dataclass(frozen=True)
class Program:
    """Compiles to `kernel(environments, *inputs)`, which returns a fresh array for each output.

    Signals come in as callers hold them, batch axis first. For NumPy and torch, all else has it last.
    """

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    unstacked: tuple[int, ...] = ()  # the places of outputs that are returned row by row
    carried: int = 0  # how many of the last outputs are state

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return ordered(self.outputs, folded=True)

    @functools.cached_property
    def uses(self) -> Counter[Node]:
        """How often each node is an operand or an output."""
        uses = Counter(self.outputs)
        for node in self.nodes:
            if node.value is None:
                uses.update(node.args)
        return uses


def is_current_signal(node: Node) -> bool:
    """Whether this is an input that callers pass, and not one that the reward carries."""
    return node.op is INPUT and node.detail.kind == "signal" and node.detail.lag == 0
