"""The NumPy back end."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardkg.compiler.array_code import Kernel, generate
from rewardkg.compiler.lowering import Program
from rewardkg.expr.nodes import Array

_LARGEST_COPIED = 32  # elements for each environment


def _permuted(x: Array, order: tuple[int, ...] = (1, 0)) -> Array:
    """A small signal is copied, since NumPy is slow when the axis that it loops over first is short."""
    view = x.transpose(order)
    return view.copy() if x.size <= _LARGEST_COPIED * len(x) else view


def _sum_of_squares(x: Array, axis: int) -> Any:
    return np.add.reduce(x * x, axis)


def _spread(x: Array, shape: tuple[int, ...]) -> Array:
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


# With few environments, the time goes on NumPy's Python wrappers; these go round them.
_FASTER = {
    "sum": np.add.reduce,
    "count": np.add.reduce,
    "sum_of_squares": _sum_of_squares,
    "norm": lambda x, axis: np.sqrt(_sum_of_squares(x, axis)),
    "prod": np.multiply.reduce,
    "amin": np.minimum.reduce,
    "amax": np.maximum.reduce,
    "any": np.logical_or.reduce,
    "all": np.logical_and.reduce,
    "stack": np.array,
    "copy": np.ndarray.copy,
    "transposed": _permuted,
    "permuted": _permuted,
    "spread": _spread,
}


class NumpyBackend:
    xp: Any = np
    asarray: Any = staticmethod(np.asarray)

    def kind_of(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        floats = {array.dtype for array in arrays if array.dtype.kind == "f"}
        return np.result_type(*floats or [float]), "cpu"

    def convert(self, array: Any, dtype: Any, device: Any) -> Any:
        if array.dtype.kind not in "biuf":
            raise TypeError(f"it holds {array.dtype}, not real numbers")
        return array.astype(dtype, copy=False)

    def rows(self, block: Any) -> Any:
        return block

    def all_finite(self, first: Any, second: Any) -> bool:
        return math.isfinite(np.vdot(first, second))

    def kernel(self, program: Program, size: int, dtype: Any, device: Any) -> Kernel:
        code = generate(program, lambda name: _FASTER.get(name) or getattr(np, name))
        with np.errstate(over="ignore"):
            constants = [
                c.astype(dtype) if isinstance(c, np.ndarray) and c.dtype.kind == "f" else c for c in code.constants
            ]
        kernel = code.bind(dtype, operator.methodcaller("astype", dtype), *constants)
        # A NaN in the branch that `where` drops is no fault, and any other is the guard's to report.
        return np.errstate(all="ignore")(kernel)
