"""Memory that reads itself, over whole episodes: the one part of scoring that must go step by step."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.float32_bounds import with_float32_bounds
from rewardkg.compiler.numpy_backend import numpy_kernel
from rewardkg.compiler.program import Program
from rewardkg.compiler.scalar_code import Scan, scalar_scan
from rewardkg.compiler.state import Carried
from rewardkg.expr.nodes import INPUT, Array, Input, Node, make, ordered, substituted

_ELEMENTS_A_CALL = 15  # operations on Python floats that cost as much as one NumPy call
_CALLS_TO_GATHER = 10  # for picking out and putting back each step's rows
_WORTH_GENERATING = 200  # steps
_STEPS_A_BLOCK = 16_384


class Recurrence:
    """The parts of the updates that read no such memory are computed first, for all steps at once."""

    def __init__(self, known: Sequence[Node], carried: Sequence[Carried]) -> None:
        self._carried = list(carried)
        memory = [one.node for one in carried]
        updates = with_float32_bounds(Program((), tuple(one.update for one in carried))).outputs
        in_loop = [node for node in ordered(updates, folded=True) if not node.inputs.isdisjoint(memory)]
        operands = [*updates, *(arg for node in in_loop for arg in node.args)]
        slots: dict[Node, Node] = {}
        for node in operands:
            if node.inputs and node.inputs.isdisjoint(memory) and node not in slots:
                slots[node] = make(INPUT, (), node.shape, Input("memory", f"#{len(slots)}"), node.boolean)
        self._ahead = numpy_kernel(Program(tuple(known), tuple(slots)))
        self._program = Program((*slots.values(), *memory), tuple(substituted(updates, slots)))
        self._step = numpy_kernel(self._program)

    def run(self, episodes: Episodes, known: Sequence[Array], starts: Mapping[Carried, Array]) -> dict[Node, Array]:
        """Compute each memory as it is carried into every step, [..., steps]."""
        ahead = self._ahead(episodes.steps, *known)
        traces = [np.empty((*one.node.shape, episodes.steps)) for one in self._carried]
        for trace, one in zip(traces, self._carried, strict=True):
            trace[..., episodes.first] = starts[one]
        if self._is_quicker_one_by_one(episodes):
            self._one_by_one(episodes, ahead, traces)
        else:
            self._side_by_side(episodes, ahead, traces)
        return {one.node: trace for one, trace in zip(self._carried, traces, strict=True)}

    def _is_quicker_one_by_one(self, episodes: Episodes) -> bool:
        longest = int(episodes.lengths.max())
        elements = sum(node.size for node in self._program.nodes)
        calls = len(self._program.nodes) + _CALLS_TO_GATHER
        return longest > _WORTH_GENERATING and episodes.steps * elements < longest * calls * _ELEMENTS_A_CALL

    def _side_by_side(self, episodes: Episodes, ahead: Sequence[Array], traces: Sequence[Array]) -> None:
        rows = episodes.first
        left = episodes.lengths - 1
        while left.any():
            rows = rows[left > 0]
            left = left[left > 0] - 1
            updated = self._step(len(rows), *(array[..., rows] for array in (*ahead, *traces)))
            rows = rows + 1
            for trace, values in zip(traces, updated, strict=True):
                trace[..., rows] = values

    @functools.cached_property
    def _scan(self) -> Scan:
        return scalar_scan(self._program, len(self._carried))

    def _one_by_one(self, episodes: Episodes, ahead: Sequence[Array], traces: Sequence[Array]) -> None:
        inputs = [row for array in ahead for row in array.reshape(-1, episodes.steps)]
        outputs = [row for trace in traces for row in trace.reshape(-1, episodes.steps)]  # views
        for first, last in zip(episodes.first.tolist(), episodes.last.tolist(), strict=True):
            for start in range(first, last, _STEPS_A_BLOCK):
                stop = min(start + _STEPS_A_BLOCK, last)
                state = [row[start].item() for row in outputs]
                found = self._scan(state, [range(start, stop), *(row[start:stop].tolist() for row in inputs)])
                for row, values in zip(outputs, np.array(found, float).reshape(stop - start, -1).T, strict=True):
                    row[start + 1 : stop + 1] = values
