"""Hold formulas, as a spec will have them, to what the original code gave. This is the second guard, not the first."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rewardkg.compiler.numpy_backend import numpy_kernel
from rewardkg.compiler.program import Program
from rewardkg.expr.nodes import Array, as_number
from rewardkg.importing import formulas
from rewardkg.importing.formulas import Formula, Leaf, Untraceable
from rewardkg.importing.names import Names
from rewardkg.importing.terms import within_limits
from rewardkg.importing.writer import SpecWriter, skeleton
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import resolve

Inputs = Mapping[Leaf, Array]  # each with a row for each case
_RELATIVE, _OF_LARGEST = 1e-4, 1e-6
_ROUNDING_MARGIN = 16  # times what float32 does to the formula itself


class Compiled:
    """Formulas that were written as a spec, read back and compiled. Raises Untraceable if a spec cannot hold them."""

    def __init__(self, roots: Sequence[Formula]) -> None:
        roots = list(map(within_limits, roots))
        if cause := next((leaf.cause for leaf in formulas.leaves(roots) if leaf.kind == "unknown"), None):
            raise Untraceable(cause)
        writer = SpecWriter(Names(), reads_only_signals=True)
        written = writer.written({f"result{i}": root for i, root in enumerate(roots)})
        data = skeleton("check") | written.sections
        data["define"] |= written.expressions
        try:
            resolved = resolve(RewardSpec.model_validate(data))
        except ValueError as fault:
            raise Untraceable(f"a spec cannot hold its formula: {str(fault).splitlines()[0]}") from None
        if resolved.findings:
            raise Untraceable(f"a spec cannot hold its formula: {resolved.findings[0].message}")
        nodes = [as_number(resolved.nodes["define", key]) for key in written.expressions]
        inputs = resolved.inputs(nodes)
        by_name = {name: leaf for leaf, name in writer.names.items()}
        self.leaves = [by_name[node.detail.name] for node in inputs]
        self._kernels = {
            kind: numpy_kernel(Program(tuple(inputs), tuple(nodes)), kind) for kind in (np.float64, np.float32)
        }

    def values(self, inputs: Inputs, rows: int, kind: Any = np.float64) -> list[Array]:
        with np.errstate(all="ignore"):
            found = self._kernels[kind](rows, *(np.asarray(inputs[leaf]).astype(kind) for leaf in self.leaves))
        return [np.broadcast_to(np.moveaxis(one, -1, 0), (rows, *one.shape[:-1])) for one in found]

    def difference(self, inputs: Inputs, rows: int, expected: Iterable[Array]) -> tuple[float, float] | None:
        """The first value of the original's that its formula does not give, and what that gives."""
        exact, rough = self.values(inputs, rows), self.values(inputs, rows, np.float32)
        return next(filter(None, map(_difference, expected, exact, rough)), None)


def _difference(theirs: Array, ours: Array, rounded: Array) -> tuple[float, float] | None:
    theirs = theirs.reshape(ours.shape) if theirs.size == ours.size else np.broadcast_to(theirs, ours.shape)
    counts = np.isfinite(theirs) & (np.isfinite(rounded) | ~np.isfinite(ours))
    with np.errstate(all="ignore"):
        # One large rounding error, as at a threshold, says nothing of the other rows.
        errors = np.nan_to_num(np.abs(ours - rounded), posinf=0)
        usual = np.minimum(errors[counts].max(initial=0), _RELATIVE * np.abs(theirs[counts]).max(initial=0))
        allowed = _RELATIVE * np.abs(theirs) + _OF_LARGEST * np.abs(theirs[counts]).max(initial=1e-30)
        differs = counts & ~(np.abs(theirs - ours) <= allowed + _ROUNDING_MARGIN * np.maximum(errors, usual))
    return (float(theirs[differs][0]), float(ours[differs][0])) if differs.any() else None
