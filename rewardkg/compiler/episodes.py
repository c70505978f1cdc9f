"""Evaluate nodes over whole episodes at once, in float64. Only memory has to go step by step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rewardkg.compiler.array_code import Kernel
from rewardkg.compiler.lowering import Program, Reads
from rewardkg.compiler.numpy_backend import NumpyBackend
from rewardkg.expr.nodes import Array, Node, ordered
from rewardkg.spec.resolved import ResolvedReward


@dataclass
class Episodes:
    """Episodes of one length. Row 0 of a signal is its value at reset."""

    signals: Mapping[str, Array]  # [steps + 1, episodes, *shape]
    terminated: Array  # [steps, episodes]
    truncated: Array  # [steps, episodes]
    progress: Array  # [episodes]


def numpy_kernel(inputs: tuple[Node, ...], outputs: list[Node]) -> Kernel:
    return NumpyBackend().kernel(Program(inputs, tuple(outputs)), 1, np.dtype(float), "cpu")


class EpisodeRunner:
    def __init__(self, resolved: ResolvedReward, nodes: list[Node]) -> None:
        self._spec = resolved.spec
        self.reads = Reads(resolved, nodes)
        self.signals = {node.detail.name: node.shape for node in self.reads.current}
        self._kernel = numpy_kernel(self.reads.inputs, nodes)
        self._update = numpy_kernel(self.reads.inputs, self.reads.updates) if self.reads.memory else None
        computed = ordered([*nodes, *self.reads.updates], folded=True)
        self.work = sum(node.size for node in computed)
        """Elements computed for each step of each episode."""
        self.footprint = (
            len(nodes)
            + sum(node.size for node in self.reads.inputs)
            + min(self.work, 16 * max(n.size for n in computed))
        )
        """About how many of them are held at once."""
        self.sequential_work = len(ordered(self.reads.updates, folded=True))
        """Operations that must be run anew for each step."""

    def run(self, episodes: Episodes, count_steps: bool = True) -> list[Array]:
        """Each node's values as [steps, episodes]. Steps after an ending are scored as if there were none."""
        env = self._spec.environment
        steps, count = episodes.terminated.shape
        at_limit = np.arange(1, steps + 1)[:, None] >= (env.max_steps if count_steps and env.max_steps else np.inf)
        inputs = [episodes.terminated, episodes.truncated]
        inputs += [np.broadcast_to(values, (steps, count)) for values in (at_limit, episodes.progress)]
        inputs += [episodes.signals[name][1:] for name in self.signals]
        for node in self.reads.history:
            name, lag = node.detail.name, node.detail.lag
            earlier = episodes.signals[name][np.maximum(np.arange(1, steps + 1) - lag, 0)]
            if (initial := env.initial(name)) is not None:
                earlier[:lag] = initial
            inputs.append(earlier)
        memory = self._carried(inputs, steps, count)
        flat = [array.reshape(steps * count, *array.shape[2:]) for array in inputs]
        flat += [array.reshape(*array.shape[:-2], steps * count) for array in memory]
        return [result.reshape(steps, count) for result in self._kernel(steps * count, *flat)]

    def _carried(self, inputs: list[Array], steps: int, count: int) -> list[Array]:
        memory = [np.empty((*node.shape, steps, count)) for node in self.reads.memory]
        for trace, node in zip(memory, self.reads.memory, strict=True):
            trace[..., 0, :] = np.asarray(self._spec.memory[node.detail.name].initial)[..., None]
        for step in range(steps - 1 if self._update else 0):
            assert self._update is not None
            updated = self._update(
                count, *(array[step] for array in inputs), *(trace[..., step, :] for trace in memory)
            )
            for trace, values in zip(memory, updated, strict=True):
                trace[..., step + 1, :] = values
        return memory
