"""The NumPy back end."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardkg.compiler.array_code import generate
from rewardkg.compiler.backend import Backend, Kind
from rewardkg.compiler.program import Kernel, Program
from rewardkg.expr.nodes import Array, erf

_LARGEST_COPIED = 32  # elements for each environment
_LAYOUT = operator.attrgetter("__class__", "dtype", "shape")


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
    "masked": np.multiply,
    "erf": erf,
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
    "permuted_copy": lambda x, order: x.transpose(order).copy(),
    "rows": lambda block: itertools.islice(block, len(block)),  # an array's own iterator ends by a costly exception
}


class NumpyBackend(Backend):
    xp: Any = np
    asarray: Any = staticmethod(np.asarray)

    def layout(self, arrays: Sequence[Any]) -> list[Any]:
        return list(map(_LAYOUT, arrays))

    def kind_of(self, arrays: Sequence[Any], precise: bool = False) -> Kind:
        floats = {array.dtype for array in arrays if array.dtype.kind == "f"}
        return Kind(np.result_type(np.float32, *floats or [float]), "cpu")

    def convert(self, array: Any, kind: Kind) -> Any:
        if array.dtype.kind not in "biuf":
            raise TypeError(f"it holds {array.dtype}, not real numbers")
        return array.astype(kind.dtype, copy=False)

    def from_host(self, array: Array, kind: Kind) -> Any:
        return array.astype(kind.dtype)

    def all_finite(self, first: Any, second: Any) -> bool:
        return math.isfinite(np.vdot(first, second))

    def kernel(self, program: Program, size: int, kind: Kind) -> Kernel:
        return numpy_kernel(program, kind.dtype)


def numpy_kernel(program: Program, dtype: Any = float) -> Kernel:
    code = generate(program, lambda name: _FASTER.get(name) or getattr(np, name), copies_early=True)
    kernel = code.bind(dtype, operator.methodcaller("astype", dtype), *code.constants_as(dtype))
    # A NaN in the branch that `where` drops is no fault, and any other is the guard's to report.
    return np.errstate(all="ignore")(kernel)
