"""The NumPy back end."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardkg.compiler.array_code import ArrayCode, Kernel, generate
from rewardkg.compiler.lowering import Program
from rewardkg.expr.nodes import Array


def _batch_last(x: Array) -> Array:
    return x.T if x.ndim == 2 else x.transpose(*range(1, x.ndim), 0)


def _spread(x: Array, shape: tuple[int, ...]) -> Array:
    result = np.empty(shape, x.dtype)
    result[...] = x
    return result


# With few environments, the time goes on NumPy's Python wrappers; these go round them.
_FASTER = {
    "sum": np.add.reduce,
    "prod": np.multiply.reduce,
    "amin": np.minimum.reduce,
    "amax": np.maximum.reduce,
    "any": np.logical_or.reduce,
    "all": np.logical_and.reduce,
    "stack": np.array,
    "copy": np.ndarray.copy,
    "batch_last": _batch_last,
    "spread": _spread,
}


class NumpyBackend:
    xp: Any = np
    asarray: Any = staticmethod(np.asarray)
    copy: Any = staticmethod(np.ndarray.copy)

    def __init__(self, program: Program) -> None:
        self._program = program

    @functools.cached_property
    def _code(self) -> ArrayCode:
        return generate(self._program, lambda name: _FASTER.get(name) or getattr(np, name))

    def kind_of(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        floats = {array.dtype for array in arrays if array.dtype.kind == "f"}
        return np.result_type(*floats or [float]), "cpu"

    def convert(self, array: Any, dtype: Any, device: Any) -> Any:
        if array.dtype.kind not in "biuf":
            raise TypeError(f"it holds {array.dtype}, not real numbers")
        return array.astype(dtype, copy=False)

    def all_finite(self, *arrays: Any) -> bool:
        return math.isfinite(np.vdot(*arrays))

    def kernel(self, dtype: Any, device: Any) -> Kernel:
        with np.errstate(over="ignore"):
            constants = [
                c.astype(dtype) if isinstance(c, np.ndarray) and c.dtype.kind == "f" else c
                for c in self._code.constants
            ]
        kernel = self._code.bind(operator.methodcaller("astype", dtype), *constants)
        # A NaN in the branch that `where` drops is no fault, and any other is the guard's to report.
        return np.errstate(all="ignore")(kernel)
