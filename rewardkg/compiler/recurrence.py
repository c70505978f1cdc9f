"""Memory that reads itself, over whole episodes: the one part of scoring that must go step by step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.numpy_backend import numpy_kernel
from rewardkg.compiler.program import Program
from rewardkg.compiler.state import Carried
from rewardkg.expr.nodes import INPUT, Array, Input, Node, make, ordered, substituted


class Recurrence:
    """The parts of the updates that read no such memory are computed first, for all steps at once."""

    def __init__(self, known: Sequence[Node], carried: Sequence[Carried]) -> None:
        self._carried = list(carried)
        memory = [one.node for one in carried]
        updates = [one.update for one in carried]
        in_loop = [node for node in ordered(updates, folded=True) if not node.inputs.isdisjoint(memory)]
        operands = [*updates, *(arg for node in in_loop for arg in node.args)]
        slots: dict[Node, Node] = {}
        for node in operands:
            if node.inputs and node.inputs.isdisjoint(memory) and node not in slots:
                slots[node] = make(INPUT, (), node.shape, Input("memory", f"#{len(slots)}"), node.boolean)
        self._ahead = numpy_kernel(Program(tuple(known), tuple(slots)))
        self._step = numpy_kernel(Program((*slots.values(), *memory), tuple(substituted(updates, slots))))

    def run(self, episodes: Episodes, known: Sequence[Array], starts: Mapping[Carried, Array]) -> dict[Node, Array]:
        """Each memory as it is carried into every step, [..., steps]."""
        ahead = self._ahead(episodes.steps, *known)
        traces = [np.empty((*one.node.shape, episodes.steps)) for one in self._carried]
        for trace, one in zip(traces, self._carried, strict=True):
            trace[..., episodes.first] = starts[one]

        rows = episodes.first
        left = episodes.lengths - 1
        while left.any():
            rows = rows[left > 0]
            left = left[left > 0] - 1
            updated = self._step(len(rows), *(array[..., rows] for array in (*ahead, *traces)))
            rows = rows + 1
            for trace, values in zip(traces, updated, strict=True):
                trace[..., rows] = values
        return {one.node: trace for one, trace in zip(self._carried, traces, strict=True)}
