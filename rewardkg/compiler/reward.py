"""The compiled reward: a kernel, and the state that it carries for each environment."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rdflib import Graph

from rewardkg.compiler.backend import BackendName, load_backend
from rewardkg.compiler.batch import Batch, take
from rewardkg.compiler.lowering import LoweredReward
from rewardkg.findings import RewardError
from rewardkg.graph.convert import from_graph
from rewardkg.spec.design import resolve_whole
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolver import PROGRESS

Signals = Mapping[str, Any]


@dataclass(slots=True)
class RewardOutput:
    """One step's result. Every array has one entry for each environment.

    `base + shaping + clip_adjustment` is `total`. `terms` are weighted, and before the clip. `violations` is
    true where a constraint is broken. `metrics` is empty unless they were asked for.
    """

    total: Any
    base: Any
    shaping: Any
    clip_adjustment: Any
    terminated: Any
    truncated: Any
    terms: dict[str, Any]
    violations: dict[str, Any]
    metrics: dict[str, Any]


def refuse_non_finite(terms: Mapping[str, Any]) -> None:
    for name, array in terms.items():
        values = array.tolist()
        if bad := [environment for environment, value in enumerate(values) if not math.isfinite(value)]:
            others = f", and not finite in {len(bad) - 1} more" if len(bad) > 1 else ""
            raise RewardError(f"term `{name}` is {values[bad[0]]} in environment {bad[0]}{others}")


def compile_graph(graph: Graph, backend: BackendName, guard: bool, metrics: bool = False) -> CompiledReward:
    return CompiledReward(from_graph(graph), backend, guard, metrics)


class CompiledReward:
    """Scores batches of steps. Made by `rewardkg.compile`."""

    def __init__(self, spec: RewardSpec, backend: BackendName, guard: bool, metrics: bool) -> None:
        self.spec = spec
        self._recipe = spec, backend, guard, metrics
        self._guard = guard
        lowered = LoweredReward(resolve_whole(spec), metrics)
        reads, env = lowered.reads, spec.environment
        self._backend = load_backend(backend, lowered.program)
        self._rows, self._constraints, self._metrics = lowered.rows, lowered.constraints, lowered.metrics
        self._any_off = any(term.weight == 0 for _, _, term in spec.terms())
        self._scheduled = PROGRESS in lowered.program.nodes
        self._max_steps = env.max_steps
        self._shapes = {name: signal.shape for name, signal in env.signals.items()}
        self.signals = tuple(node.detail.name for node in reads.current)
        """The signals that `step` reads."""
        self._looked_back = [(node.detail.name, node.detail.lag) for node in reads.history]
        self._initial = {name: env.initial(name) for name, _ in self._looked_back}
        self.reset_signals = tuple(name for name, initial in self._initial.items() if initial is None)
        """The signals that `reset` reads."""
        self._remembered = [(spec.memory[node.detail.name].initial, node.shape) for node in reads.memory]
        # Where each slot of the history is filled from: a signal's position, or the slot before it.
        self._shifts = [self.signals.index(name) if lag == 1 else None for name, lag in self._looked_back]

        self._started = False
        self._batch: Batch | None = None
        self._scoring_batch: Batch | None = None
        self._layout: list[Any] | None = None
        self._to_convert: list[int] = []
        self._history: list[Any] = []
        self._memory: list[Any] = []
        self._steps: Any = None

    def reset(self, signals: Signals | None = None, mask: Any = None) -> None:
        """Start episodes from these signals: everywhere, or where `mask` is true. The whole batch is given."""
        signals = {} if signals is None else signals
        needed = take(
            self._backend,
            signals,
            self.reset_signals,
            "`prev` or a potential reads it at reset, and it has no `initial`",
        )
        xp, given = self._backend.xp, dict(zip(self.reset_signals, needed, strict=True))
        if mask is not None:
            mask = self._backend.asarray(mask)
            if mask.dtype != xp.bool:
                raise RewardError(
                    "`mask` must be boolean, with one entry for each environment; it is not a list of ids"
                )
        self._started = True
        if mask is None or self._batch is None:
            self._layout = None
            self._batch = self._batch_for(signals, needed, [mask], self._batch)
            if self._batch is not None:
                self._history, self._memory, self._steps = self._fresh_state(self._batch, given)
            return
        mask = self._batch.flag("mask", mask)
        history, memory, steps = self._fresh_state(self._batch, given)
        self._history = [
            xp.where(mask.reshape(-1, *[1] * (new.ndim - 1)), new, old)
            for new, old in zip(history, self._history, strict=True)
        ]
        self._memory = [xp.where(mask, new, old) for new, old in zip(memory, self._memory, strict=True)]
        self._steps = xp.where(mask, steps, self._steps)

    def step(
        self, signals: Signals, terminated: Any = None, truncated: Any = None, progress: Any = 1.0
    ) -> RewardOutput:
        """Score the step that led to these signals. The flags are the simulator's."""
        try:
            arrays = [signals[name] for name in self.signals]
            as_before = [(array.dtype, array.shape, array.device) for array in arrays] == self._layout
        except (KeyError, AttributeError):
            as_before = False
        batch = self._batch
        if as_before and batch is not None:
            for i in self._to_convert:
                arrays[i] = self._backend.convert(arrays[i], *batch.kind)
        else:
            batch, arrays = self._adapt(signals, [terminated, truncated])

        steps, at_limit = self._steps, batch.never
        if self._max_steps is not None:
            steps = steps + 1
            at_limit = steps >= self._max_steps
        output, self._memory = self._run(
            batch, (terminated, truncated, at_limit), progress, arrays + self._history + self._memory
        )
        copy, history = self._backend.copy, self._history
        self._history = [history[slot - 1] if i is None else copy(arrays[i]) for slot, i in enumerate(self._shifts)]
        self._steps = steps
        return output

    def score(
        self,
        before: Signals,
        after: Signals,
        terminated: Any = None,
        truncated: Any = None,
        progress: Any = 1.0,
    ) -> RewardOutput:
        """Score transitions on their own, as for relabelling. No state is read or changed, and no step counted."""
        if self._remembered or any(lag > 1 for _, lag in self._looked_back):
            raise RewardError("`score` sees one transition, but this reward has memory or a nested `prev`; use `step`")
        now = take(self._backend, after, self.signals, "the reward reads it from `after`")
        earlier = [name for name in self._initial if name in before or name in self.reset_signals]
        given = dict(
            zip(
                earlier,
                take(self._backend, before, earlier, "the reward reads it from `before`"),
                strict=True,
            )
        )
        batch = self._batch_for(after, [*now, *given.values()], [terminated, truncated], self._scoring_batch)
        if batch is None:
            batch = Batch(self._backend, 1, self._backend.kind_of([]))
        self._scoring_batch = batch
        arrays = [batch.signal(name, array, self._shapes[name]) for name, array in zip(self.signals, now, strict=True)]
        return self._run(
            batch, (terminated, truncated, batch.never), progress, arrays + self._history_from(batch, given)
        )[0]

    def _run(
        self, batch: Batch, flags: tuple[Any, Any, Any], progress: Any, inputs: list[Any]
    ) -> tuple[RewardOutput, list[Any]]:
        terminated, truncated, at_limit = flags
        block, total, base, shaping, adjustment, terminated, truncated, *rest = batch.kernel(
            batch.size,
            batch.never if terminated is None else batch.flag("terminated", terminated),
            batch.never if truncated is None else batch.flag("truncated", truncated),
            at_limit,
            batch.progress(progress) if self._scheduled else batch.fully_trained,
            *inputs,
        )
        rows = [*block, self._backend.xp.zeros_like(total)] if self._any_off else [*block]
        terms = {name: rows[row] for name, row in self._rows.items()}
        # Any term that is not finite makes `base` or `shaping` so, and their dot product with them.
        if self._guard and not self._backend.all_finite(base, shaping):
            refuse_non_finite(terms)
        violations = {name: rest.pop(0) for name in self._constraints}
        metrics = {name: rest.pop(0) for name in self._metrics}
        return RewardOutput(total, base, shaping, adjustment, terminated, truncated, terms, violations, metrics), rest

    def _batch_for(self, signals: Signals, arrays: list[Any], flags: list[Any], last: Batch | None) -> Batch | None:
        """The batch that these arrays call for; None if nothing says how many environments there are."""
        if not arrays:
            arrays = take(self._backend, signals, [name for name in self._shapes if name in signals], "")
        clues = arrays + [self._backend.asarray(flag) for flag in flags if flag is not None]
        sizes = [clue.shape[0] for clue in clues if clue.ndim]
        if not sizes and not arrays:
            return None
        size, kind = sizes[0] if sizes else 1, self._backend.kind_of(clues)
        return last if last is not None and (last.size, last.kind) == (size, kind) else Batch(self._backend, size, kind)

    def _history_from(self, batch: Batch, given: Signals) -> list[Any]:
        return [
            self._backend.copy(batch.signal(name, given[name], self._shapes[name]))
            if name in given
            else batch.filled(self._initial[name], self._shapes[name])
            for name, _ in self._looked_back
        ]

    def _fresh_state(self, batch: Batch, given: Signals) -> tuple[list[Any], list[Any], Any]:
        xp = self._backend.xp
        memory = [batch.filled(initial, shape, batch_last=True) for initial, shape in self._remembered]
        return (
            self._history_from(batch, given),
            memory,
            xp.zeros(batch.size, dtype=xp.int64, device=batch.device),
        )

    def _adapt(self, signals: Signals, flags: list[Any]) -> tuple[Batch, list[Any]]:
        """The slow way in, taken when the signals are not laid out as on the last step."""
        if not self._started:
            raise RewardError("call `reset` before the first `step`")
        backend, batch = self._backend, self._batch
        given = take(backend, signals, self.signals, "the reward reads it on every step")
        if batch is None:
            batch = self._batch_for(signals, given, flags, None) or Batch(backend, 1, backend.kind_of([]))
            self._history, self._memory, self._steps = self._fresh_state(batch, {})
        elif given and (kind := backend.kind_of(given)) != batch.kind:
            batch = Batch(backend, batch.size, kind)
            self._history = [backend.convert(array, *kind) for array in self._history]
            self._memory = [backend.convert(array, *kind) for array in self._memory]
            self._steps = backend.convert(self._steps, self._steps.dtype, batch.device)
        self._batch, self._layout = batch, None
        arrays = [
            batch.signal(name, array, self._shapes[name]) for name, array in zip(self.signals, given, strict=True)
        ]
        if all(array is signals[name] for name, array in zip(self.signals, given, strict=True)):
            self._layout = [(array.dtype, array.shape, array.device) for array in given]
            self._to_convert = [i for i, array in enumerate(given) if (array.dtype, array.device) != batch.kind]
        return batch, arrays

    def __getstate__(self) -> dict[str, Any]:
        batch = self._batch and (self._batch.size, self._batch.kind)
        return {
            "recipe": self._recipe,
            "batch": batch,
            "state": (self._started, self._history, self._memory, self._steps),
        }

    def __setstate__(self, saved: dict[str, Any]) -> None:
        CompiledReward.__init__(self, *saved["recipe"])
        self._batch = saved["batch"] and Batch(self._backend, *saved["batch"])
        self._started, self._history, self._memory, self._steps = saved["state"]
