"""Run nodes over transitions of episodes of any lengths. Only memory has to go step by step."""

from __future__ import annotations

import numpy as np

from rewardkg.compiler.episodes import numpy_kernel
from rewardkg.compiler.lowering import Reads
from rewardkg.expr.nodes import Array, Node
from rewardkg.replay.transitions import Transitions
from rewardkg.spec.resolved import ResolvedReward


def steps_within(first: Array, count: int) -> Array:
    """Each transition's place in its episode, from 0."""
    return np.asarray(np.arange(count) - np.repeat(first, np.diff(first, append=count)))


class Scorer:
    def __init__(self, resolved: ResolvedReward, nodes: list[Node]) -> None:
        self._spec = resolved.spec
        self.reads = reads = Reads(resolved, nodes)
        self.signals = [leaf.detail.name for leaf in reads.current]
        self.looked_back = {leaf.detail.name for leaf in reads.history}
        self._kernel, self._update = numpy_kernel(reads.inputs, nodes), numpy_kernel(reads.inputs, reads.updates)

    def score(self, steps: Transitions, progress: float) -> tuple[Array, ...]:
        count, limit = len(steps.row), self._spec.environment.max_steps or np.inf
        place = steps_within(steps.first, count)
        inputs = [steps.terminated, steps.truncated, place + 1 >= limit, np.full(count, progress)]
        inputs += [steps.after[name] for name in self.signals]
        for leaf in self.reads.history:
            before, further = steps.before[leaf.detail.name], leaf.detail.lag - 1
            inputs.append(before[np.arange(count) - np.minimum(place, further)] if further else before)
        return self._kernel(count, *inputs, *self._memory(inputs, steps))

    def _memory(self, inputs: list[Array], steps: Transitions) -> list[Array]:
        traces = [np.empty((*leaf.shape, len(steps.row))) for leaf in self.reads.memory]
        for trace, leaf in zip(traces, self.reads.memory, strict=True):
            trace[..., steps.first] = np.asarray(self._spec.memory[leaf.detail.name].initial)[..., None]
        rows, left = steps.first, steps.lengths - 1
        while traces and left.any():
            rows, left = rows[left > 0], left[left > 0]
            updated = self._update(
                len(rows), *(array[rows] for array in inputs), *(trace[..., rows] for trace in traces)
            )
            rows, left = rows + 1, left - 1
            for trace, values in zip(traces, updated, strict=True):
                trace[..., rows] = values
        return traces
