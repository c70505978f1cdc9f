"""Really run a traced function on inputs that tracing never saw."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.importing import formulas
from rewardkg.importing.arrays.libraries import as_numpy, copied, is_numeric, like
from rewardkg.importing.formulas import CONSTANT, LEAF, Formula, Leaf, Untraceable
from rewardkg.importing.interpreter.heap import with_items
from rewardkg.importing.self_check import Compiled
from rewardkg.importing.slots import fetch
from rewardkg.importing.tracing.tracer import Place, Trace, Tracer

# Each scale of noise is tried around the example and around zero, with and without some exact zeros.
_NOISES = list(itertools.product((0.01, 0.1, 0.5, 2.0, 10.0, 100.0), (True, False), (False, True)))
_MOST_THRESHOLDS = 24
_ROWS_FOR_ONE = 4  # calls in each round, of a function of one environment


@dataclass
class _Trial:
    inputs: dict[Leaf, Any]
    result: Any
    memory: dict[Leaf, Any]  # after the call


class Trials:
    def __init__(self, tracer: Tracer, trace: Trace) -> None:
        self._tracer = tracer
        self._roots = [*trace.results.values(), *trace.updates.values()]
        self._random = np.random.default_rng(0)
        parts = formulas.parts(self._roots)
        numbers = [one.detail for one in parts if one.operator == CONSTANT]
        numbers += [leaf.value for leaf in formulas.leaves(self._roots) if leaf.kind == "parameter"]
        sizes = np.abs(np.concatenate([[*trace.run.numbers], *map(np.ravel, numbers)]))
        sizes = np.unique(sizes[np.isfinite(sizes) & (sizes > 0)])
        self._thresholds = np.array_split(sizes, min(len(sizes), _MOST_THRESHOLDS)) if sizes.size else []

    def hold(self, results: dict[Place, Formula], updates: dict[Leaf, Formula]) -> None:
        """Raises Untraceable if the function ever gives something else."""
        compiled = Compiled([*results.values(), *updates.values()])
        size, compared = self._tracer.batch.size, 0
        for trial in self._trials:
            inputs = {leaf: as_numpy(value) if size else as_numpy(value)[None] for leaf, value in trial.inputs.items()}
            try:
                given = [functools.reduce(lambda whole, step: whole[step], place, trial.result) for place in results]
                expected = [as_numpy(one).astype(float) for one in (*given, *map(trial.memory.get, updates))]
                found = compiled.difference(inputs, size or 1, expected)
            except (LookupError, TypeError, ValueError):
                raise Untraceable("on fresh inputs it gave something of another form") from None
            if found:
                raise Untraceable(
                    f"on fresh inputs it gave {found[0]:.6g} where its traced formula gave {found[1]:.6g}"
                )
            compared += bool(np.isfinite(expected[0]).any())
        if compared < 2:
            raise Untraceable("it gives no finite result on fresh inputs, so its formula could not be checked")

    @functools.cached_property
    def _trials(self) -> list[_Trial]:
        try:
            found = [self._trial(dict(self._tracer.values))]
        except Exception as fault:  # the user's code may raise anything
            raise Untraceable(f"when it was checked, it raised {type(fault).__name__}: {str(fault)[:200]}") from None
        draws = [functools.partial(self._noisy, *noise) for noise in _NOISES]
        draws += [functools.partial(self._around, sizes) for sizes in self._thresholds]
        for draw in draws * (1 if self._tracer.batch.size else _ROWS_FOR_ONE):
            fresh = {leaf: self._fresh(leaf, value, draw) for leaf, value in self._tracer.values.items()}
            try:
                found.append(self._trial(fresh))
            except Exception:  # it may refuse such inputs in any way
                continue
        return found

    def _trial(self, fresh: dict[Leaf, Any]) -> _Trial:
        tracer = self._tracer

        def feed(leaf: Leaf, value: Any) -> Any:
            return copied(fresh.get(leaf, value))

        values = {slot: tracer.source.supply(value, feed) for slot, value in tracer.watched.items()}
        values |= {slot: _as_held(fetch(slot), copied(fresh[leaf])) for slot, leaf in tracer.inputs.items()}
        memory = {leaf: slot for slot, leaf in tracer.inputs.items() if leaf.kind == "memory"}
        try:
            result, after = tracer.subject.call(values, memory.values(), tracer.source.apart)
        finally:
            tracer.source.side_effect()
        return _Trial(fresh, result, dict(zip(memory, after, strict=True)))

    def _noisy(self, scale: float, is_near_example: bool, has_zeros: bool, example: Array) -> Array:
        if example.dtype.kind != "f":
            highest = int(max(example.max(), 1)) + int(scale) * has_zeros  # further only at times: it may be an index
            return self._random.integers(min(example.min(), 0), highest, example.shape, endpoint=True)
        array = np.nan_to_num(example) * is_near_example + scale * self._random.standard_normal(example.shape)
        return np.asarray(array * ((self._random.random(example.shape) > 0.3) if has_zeros else 1))

    def _around(self, sizes: Array, example: Array) -> Array:
        """On both sides of some of the numbers in the code."""
        chosen = self._random.choice(sizes, example.shape)
        if example.dtype.kind != "f":
            return np.asarray(
                np.minimum(chosen, 100 if example.itemsize < 4 else 1e9) + self._random.integers(-1, 2, example.shape)
            ).clip(0)
        factors = self._random.choice([0.97, 1.03, 1.03, 3, -0.97, -1.03, -3], example.shape)
        return np.asarray(chosen * factors * self._random.uniform(0.99, 1.01, example.shape))

    def _fresh(self, leaf: Leaf, value: Any, draw: Any) -> Any:
        example = as_numpy(value)
        if example.dtype == bool:
            return like(value, self._random.random(example.shape) < 0.5)
        rows = np.array(draw(example)).reshape(self._tracer.batch.size or 1, -1)
        for positions in _unit_quaternions(leaf, self._roots):
            turns = self._random.standard_normal((len(rows), *positions.shape))
            rows[:, positions] = turns / np.linalg.norm(turns, axis=-1, keepdims=True)
        return like(value, rows.reshape(example.shape))


def _as_held(real: Any, array: Any) -> Any:
    """A list of numbers stays a list."""
    if is_numeric(real):
        return array
    return with_items(
        real,
        [like(one, item) if is_numeric(one) else _as_held(one, item) for one, item in zip(real, array, strict=True)],
    )


def _unit_quaternions(leaf: Leaf, roots: list[Formula]) -> list[Array]:
    """The leaf's elements that go into `quat_angle`, which is the original's angle only at unit length."""
    pending = (
        [arg for part in formulas.parts(roots) if part.operator == "quat_angle" for arg in part.args]
        if leaf.shape
        else []
    )
    found = []
    while pending:
        source, positions = formulas.source_of(pending.pop())
        if source.operator in ("quat_mul", "quat_conjugate"):
            pending += source.args
        elif source.operator == LEAF and source.detail is leaf:
            found.append(positions)
    return found
