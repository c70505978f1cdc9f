"""Evaluate nodes on every step of whole episodes, in float64. Only a value that feeds on itself goes step by step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.float32_bounds import with_float32_bounds
from rewardkg.compiler.numpy_backend import numpy_kernel
from rewardkg.compiler.program import Kernel, Program
from rewardkg.compiler.recurrence import Recurrence
from rewardkg.compiler.state import STEP_INPUTS, Carried, StateLayout
from rewardkg.expr.nodes import Array, Node, ordered
from rewardkg.spec.resolved import ResolvedReward


def _kernel(program: Program) -> Kernel:
    return numpy_kernel(with_float32_bounds(program))


class Scorer:
    def __init__(self, resolved: ResolvedReward, nodes: Sequence[Node]) -> None:
        self._max_steps = resolved.spec.environment.max_steps
        self.layout = layout = StateLayout(resolved, nodes)
        self._kernel = _kernel(Program(layout.inputs, tuple(nodes)))
        self._start = _kernel(layout.start_program())

        # A value whose update reads only what is known already is that update, one step later.
        known = [*STEP_INPUTS, *layout.signals.values()]
        waiting = list(layout.carried)
        self._stages = []
        while ready := [one for one in waiting if one.update.inputs.issubset(known)]:
            self._stages.append((ready, _kernel(Program(tuple(known), tuple(one.update for one in ready)))))
            known += [one.node for one in ready]
            waiting = [one for one in waiting if one not in ready]
        self._recurrence = Recurrence(known, waiting) if waiting else None

        computed = ordered([*nodes, *(one.update for one in layout.memory)], folded=True)
        self.work = sum(node.size for node in computed)
        """Elements computed for each step of each episode."""
        temporaries = min(self.work, 16 * max(node.size for node in computed))
        self.footprint = len(nodes) + sum(node.size for node in layout.inputs) + temporaries
        """About how many of them are held at once."""
        self.sequential_work = len(ordered([one.update for one in waiting], folded=True))
        """At most this many operations must be run anew for each step."""

    def values(self, episodes: Episodes, count_steps: bool = True) -> tuple[Array, ...]:
        """Evaluate each node on each step. Steps after an ending are scored as if there had been none."""
        return self.on_inputs(self.inputs(episodes, count_steps))

    def on_inputs(self, inputs: dict[Node, Array]) -> tuple[Array, ...]:
        count = len(inputs[STEP_INPUTS[0]])
        return self._kernel(count, *(inputs[node] for node in self.layout.inputs))

    def inputs(self, episodes: Episodes, count_steps: bool = True) -> dict[Node, Array]:
        """Every input on every step: signals as [steps, ...], and what is carried as [..., steps]."""
        layout = self.layout
        limit = self._max_steps if count_steps and self._max_steps else np.inf
        at_limit = episodes.step_numbers + 1 >= limit
        progress = np.broadcast_to(np.asarray(episodes.progress, float), episodes.steps)
        flags = episodes.terminated, episodes.truncated, at_limit, progress
        inputs = dict(zip(STEP_INPUTS, flags, strict=True))
        for name, node in layout.signals.items():
            inputs[node] = episodes.signals[name]

        at_reset = [self._at_reset(episodes, name) for name in layout.reset_signals]
        starts = dict(zip(layout.carried, self._start(len(episodes.first), *at_reset), strict=True))
        for carried, kernel in self._stages:
            for one, updates in zip(carried, kernel(episodes.steps, *inputs.values()), strict=True):
                inputs[one.node] = _one_step_later(episodes, one, updates, starts[one])
        if self._recurrence:
            inputs |= self._recurrence.run(episodes, list(inputs.values()), starts)
        return inputs

    def _at_reset(self, episodes: Episodes, name: str) -> Array:
        if name in episodes.before:
            return np.asarray(episodes.before[name][episodes.first])
        if name in self.layout.initial:
            shape = len(episodes.first), *self.layout.signals[name].shape
            return np.full(shape, self.layout.initial[name], float)
        return episodes.start[name]


def _one_step_later(episodes: Episodes, carried: Carried, updates: Array, start: Array) -> Array:
    kind, name, lag, _ = carried.node.detail
    if kind == "signal" and lag == 1 and name in episodes.before:
        return np.moveaxis(episodes.before[name], 0, -1)
    values = np.roll(updates, 1, axis=-1)
    values[..., episodes.first] = start
    return values
