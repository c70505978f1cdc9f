"""The compiled reward: a kernel, and the state that it carries for each environment."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rdflib import Graph

from rewardkg.compiler.backend import BackendName, load_backend
from rewardkg.compiler.batch import Batch, take
from rewardkg.compiler.lowering import LoweredReward
from rewardkg.findings import RewardError
from rewardkg.graph.convert import from_graph
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import resolve_whole
from rewardkg.spec.resolver import PROGRESS

Signals = Mapping[str, Any]


@dataclass(slots=True)
class RewardOutput:
    """One step's result. Every array has one entry for each environment.

    `base + shaping + clip_adjustment` is `total`. `terms` are weighted, and before the clip; one that
    is switched off is a read-only zero. `violations` is true where a constraint is broken. `metrics` is empty
    unless they were asked for.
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
        self._backend = load_backend(backend)
        self._lowered = lowered = LoweredReward(resolve_whole(spec), metrics)
        self._scheduled = PROGRESS in lowered.step.nodes
        self._max_steps = spec.environment.max_steps
        self._shapes = {name: signal.shape for name, signal in spec.environment.signals.items()}
        self._looked_back = [node.detail.name for node in lowered.start.inputs]
        self.signals = tuple(node.detail.name for node in lowered.reads.current)
        """The signals that `step` reads."""
        self.reset_signals = tuple(name for name in self._looked_back if name not in lowered.initial)
        """The signals that `reset` reads."""

        self._started = False
        self._batch: Batch | None = None
        self._scoring_batch: Batch | None = None
        self._layout: list[Any] | None = None
        self._to_convert: list[int] = []
        self._carried: Sequence[Any] = ()  # memory and history, batch axis last
        self._steps: Any = None

    def reset(self, signals: Signals | None = None, mask: Any = None) -> None:
        """Start episodes from these signals: everywhere, or where `mask` is true. The whole batch is given."""
        signals = {} if signals is None else signals
        needed_for = "`prev` or a potential reads it at reset, and it has no `initial`"
        given = take(self._backend, signals, self.reset_signals, needed_for)
        xp = self._backend.xp
        if mask is not None:
            mask = self._backend.asarray(mask)
            if mask.dtype != xp.bool:
                raise RewardError(
                    "`mask` must be boolean, with one entry for each environment; it is not a list of ids"
                )
        if mask is None or self._batch is None:
            batch = self._batch_for(signals, list(given.values()), [mask], self._batch)
            if batch is not None:
                self._carried, self._steps = self._start(batch, given), batch.no_steps
            self._started, self._batch, self._layout = True, batch, None
        else:
            mask, fresh = self._batch.flag("mask", mask), self._start(self._batch, given)
            self._carried = [xp.where(mask, new, old) for new, old in zip(fresh, self._carried, strict=True)]
            self._steps = self._steps * ~mask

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
        output, self._carried = self._run(batch, terminated, truncated, at_limit, progress, [*arrays, *self._carried])
        self._steps = steps
        return output

    def score(
        self, before: Signals, after: Signals, terminated: Any = None, truncated: Any = None, progress: Any = 1.0
    ) -> RewardOutput:
        """Score transitions on their own, as for relabelling. No state is read or changed, and no step counted."""
        reads = self._lowered.reads
        if reads.memory or len(reads.history) > len(self._looked_back):
            raise RewardError("`score` sees one transition, but this reward has memory or a nested `prev`; use `step`")
        now = take(self._backend, after, self.signals, "the reward reads it from `after`")
        names = [name for name in self._looked_back if name in before or name in self.reset_signals]
        earlier = take(self._backend, before, names, "the reward reads it from `before`")
        batch = self._batch_for(after, [*now.values(), *earlier.values()], [terminated, truncated], self._scoring_batch)
        self._scoring_batch = batch = batch or self._new_batch(1, self._backend.kind_of([]))
        inputs = [*self._converted(batch, now).values(), *self._start(batch, earlier)]
        return self._run(batch, terminated, truncated, batch.never, progress, inputs)[0]

    def _run(
        self, batch: Batch, terminated: Any, truncated: Any, at_limit: Any, progress: Any, inputs: list[Any]
    ) -> tuple[RewardOutput, list[Any]]:
        block, total, base, shaping, adjustment, terminated, truncated, *rest = batch.step(
            batch.size,
            batch.never if terminated is None else batch.flag("terminated", terminated),
            batch.never if truncated is None else batch.flag("truncated", truncated),
            at_limit,
            batch.progress(progress) if self._scheduled else batch.fully_trained,
            *inputs,
        )
        lowered, terms = self._lowered, batch.unpaid.copy()
        terms.update(zip(lowered.rows, self._backend.rows(block)))  # noqa: B905 (a keyword doubles its cost)
        # Any term that is not finite makes `base` or `shaping` so.
        if self._guard and not self._backend.all_finite(base, shaping):
            refuse_non_finite(terms)
        violations, metrics = {}, {}
        for name in lowered.constraints:
            violations[name], *rest = rest
        for name in lowered.metrics:
            metrics[name], *rest = rest
        return RewardOutput(total, base, shaping, adjustment, terminated, truncated, terms, violations, metrics), rest

    def _start(self, batch: Batch, given: Signals) -> Sequence[Any]:
        arrays = batch.initial | self._converted(batch, given)
        return batch.start(batch.size, *(arrays[name] for name in self._looked_back))

    def _converted(self, batch: Batch, given: Signals) -> dict[str, Any]:
        return {name: batch.signal(name, array, self._shapes[name]) for name, array in given.items()}

    def _new_batch(self, size: int, kind: tuple[Any, Any]) -> Batch:
        return Batch(self._backend, self._lowered, size, kind)

    def _batch_for(self, signals: Signals, arrays: list[Any], flags: list[Any], last: Batch | None) -> Batch | None:
        """The batch that these arrays call for; None if nothing says how many environments there are."""
        arrays = arrays or list(
            take(self._backend, signals, [name for name in self._shapes if name in signals], "").values()
        )
        flags = [self._backend.asarray(flag) != 0 for flag in flags if flag is not None]
        sizes = [clue.shape[0] for clue in arrays + flags if clue.ndim]
        if not sizes and not arrays:
            return None
        size, kind = sizes[0] if sizes else 1, self._backend.kind_of(arrays + flags)
        return last if last is not None and (last.size, last.kind) == (size, kind) else self._new_batch(size, kind)

    def _adapt(self, signals: Signals, flags: list[Any]) -> tuple[Batch, list[Any]]:
        """The slow way in, taken when the signals are not laid out as on the last step."""
        if not self._started:
            raise RewardError("call `reset` before the first `step`")
        backend, batch = self._backend, self._batch
        given = take(backend, signals, self.signals, "the reward reads it on every step")
        arrays = list(given.values())
        if batch is None:
            batch = self._batch_for(signals, arrays, flags, None) or self._new_batch(1, backend.kind_of([]))
            self._carried, self._steps = self._start(batch, {}), batch.no_steps
        elif arrays and (kind := backend.kind_of(arrays)) != batch.kind:
            old, batch = batch, self._new_batch(batch.size, kind)
            self._steps, *self._carried = (
                backend.convert(array, batch.dtype if array.dtype == old.dtype else array.dtype, batch.device)
                for array in (self._steps, *self._carried)
            )
        self._batch, self._layout = batch, None
        converted = list(self._converted(batch, given).values())
        if all(array is signals[name] for name, array in given.items()):
            self._layout = [(array.dtype, array.shape, array.device) for array in arrays]
            self._to_convert = [i for i, array in enumerate(arrays) if (array.dtype, array.device) != batch.kind]
        return batch, converted

    def __getstate__(self) -> dict[str, Any]:
        batch = self._batch and (self._batch.size, self._batch.kind)
        return {"recipe": self._recipe, "batch": batch, "state": (self._started, self._carried, self._steps)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        CompiledReward.__init__(self, *saved["recipe"])
        self._batch = saved["batch"] and self._new_batch(*saved["batch"])
        self._started, self._carried, self._steps = saved["state"]
