"""Hold a traced formula, as a spec will have it, to the original function on inputs that tracing never saw."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from rewardkg.compiler.numpy_backend import numpy_kernel
from rewardkg.compiler.program import Program
from rewardkg.expr.nodes import Array, as_number
from rewardkg.importing import formulas
from rewardkg.importing.formulas import LEAF, Formula, Leaf
from rewardkg.importing.tracing.arrays import as_numpy, copied, is_array, like
from rewardkg.importing.tracing.subjects import Slot
from rewardkg.importing.tracing.tracer import ONLY, Tracer
from rewardkg.importing.writer import SpecWriter, skeleton
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import resolve

# Each scale of noise is tried around the example and around zero, with and without some exact zeros.
_ROUNDS = list(itertools.product((0.01, 0.1, 0.5, 2.0, 10.0, 100.0), (True, False), (False, True)))
_RELATIVE, _OF_LARGEST = 1e-4, 1e-6
_ROUNDING_MARGIN = 16  # times what float32 does to the formula itself


def disagreement(tracer: Tracer, name: str, formula: Formula, updates: Mapping[Leaf, Formula]) -> str | None:
    """Why the formula, or an update of its memory, cannot be trusted."""
    roots = [formula, *updates.values()]
    writer = SpecWriter(tracer.source.variables, reads_only_signals=True)
    written = writer.written({f"result{i}": root for i, root in enumerate(roots)})
    data = skeleton("check") | written.sections
    data["define"] |= written.expressions
    resolved = resolve(RewardSpec.model_validate(data))
    if resolved.findings:
        return f"its formula is not a valid expression: {resolved.findings[0].message}"
    nodes = [as_number(resolved.nodes["define", key]) for key in written.expressions]
    inputs = resolved.inputs(nodes)
    program = Program(tuple(inputs), tuple(nodes))
    kernels = {dtype: numpy_kernel(program, dtype) for dtype in (np.float64, np.float32)}
    by_name = {writer.names[leaf]: leaf for leaf in formulas.leaves(roots)}

    random = np.random.default_rng(0)
    compared = 0
    for draw in [None, *_ROUNDS]:
        fresh = {leaf: _fresh(leaf, value, draw, random, roots) for leaf, value in tracer.values.items()}
        try:
            expected = _original(tracer, name, fresh, list(updates))
        except Exception as fault:  # the user's code may refuse such inputs in any way
            if draw is None:
                return f"when it was checked, it raised {type(fault).__name__}: {str(fault)[:200]}"
            continue
        arrays = [as_numpy(fresh[by_name[node.detail.name]]) for node in inputs]
        exact, rough = (
            kernel(tracer.source.size, *(array.astype(dtype) for array in arrays)) for dtype, kernel in kernels.items()
        )
        for theirs, ours, rounded in zip(expected, exact, rough, strict=True):
            if (found := _difference(theirs, np.moveaxis(ours, -1, 0), np.moveaxis(rounded, -1, 0))) is not None:
                return f"on fresh inputs it gave {found[0]:.6g} where its traced formula gave {found[1]:.6g}"
        compared += bool(draw and np.isfinite(expected[0]).any())
    return None if compared else "it gives no finite result on fresh inputs, so its formula could not be checked"


def _difference(theirs: Array, ours: Array, rounded: Array) -> tuple[float, float] | None:
    theirs = theirs.reshape(ours.shape) if theirs.size == ours.size else np.broadcast_to(theirs, ours.shape)
    counts = np.isfinite(theirs) & (np.isfinite(rounded) | ~np.isfinite(ours))
    with np.errstate(all="ignore"):
        rounding = np.nan_to_num(np.abs(ours - rounded)[counts], posinf=0).max(initial=0)
        allowed = _RELATIVE * np.abs(theirs) + _OF_LARGEST * np.abs(theirs[counts]).max(initial=1e-30)
        differs = counts & ~(np.abs(theirs - ours) <= allowed + _ROUNDING_MARGIN * rounding)
    return (float(theirs[differs][0]), float(ours[differs][0])) if differs.any() else None


def _original(tracer: Tracer, name: str, fresh: Mapping[Leaf, Any], memory: list[Leaf]) -> list[Array]:
    """The term, and then each memory after the call."""

    def feed(leaf: Leaf, value: Any) -> Any:
        value = fresh.get(leaf, value)
        return copied(value) if is_array(value) else value

    def supply(slot: Slot, value: Any) -> Any:
        found = tracer.source.supply(slot, value, feed)
        if found is NotImplemented and is_array(value):
            return feed(tracer.memory[slot], value) if tracer.memory.get(slot) in memory else copied(value)
        return found

    with np.errstate(all="ignore"):
        result, _, after = tracer.subject.call(supply)
    slots = {leaf: slot for slot, leaf in tracer.memory.items()}
    found = [result if name == ONLY else result[name], *(after[slots[leaf]] for leaf in memory)]
    return [as_numpy(one).astype(float) for one in found]


def _fresh(leaf: Leaf, value: Any, draw: tuple[float, bool, bool] | None, random: Any, roots: list[Formula]) -> Any:
    if draw is None or leaf.kind == "parameter":
        return value
    scale, is_near_example, has_zeros = draw
    example = as_numpy(value)
    if example.dtype == bool:
        return like(value, random.random(example.shape) < 0.5)
    if example.dtype.kind != "f":
        highest = max(example.max(), 1) + int(scale) * has_zeros  # further only at times, since it may be an index
        return like(value, random.integers(min(example.min(), 0), highest, example.shape, endpoint=True))
    array = np.nan_to_num(example) * is_near_example + scale * random.standard_normal(example.shape)
    array *= (random.random(example.shape) > 0.3) if has_zeros else 1
    rows = array.reshape(len(array), -1)
    for positions in _unit_quaternions(leaf, roots):
        turns = random.standard_normal((len(array), *positions.shape))
        rows[:, positions] = turns / np.linalg.norm(turns, axis=-1, keepdims=True)
    return like(value, rows.reshape(example.shape))


def _unit_quaternions(leaf: Leaf, roots: list[Formula]) -> list[Array]:
    """The leaf's elements that go into `quat_angle`, which is the original's angle only at unit length."""
    pending = [arg for part in formulas.parts(roots) if part.operator == "quat_angle" for arg in part.args]
    found = []
    while pending:
        source, positions = formulas.source_of(pending.pop())
        if source.operator in ("quat_mul", "quat_conjugate"):
            pending += source.args
        elif source.operator == LEAF and source.detail is leaf:
            found.append(positions)
    return found
