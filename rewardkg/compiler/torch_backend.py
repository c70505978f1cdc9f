"""The torch back end. It stays on the inputs' device, and only the guard reads a value back."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rewardkg.compiler.array_code import Kernel, generate
from rewardkg.compiler.lowering import Program

_MANY = 256  # environments, from which arithmetic costs more than the calls that ask for it


def _summed_squares(x: torch.Tensor, axis: int) -> torch.Tensor:
    """On a CPU, torch is slow to reduce a short axis of many environments."""
    return functools.reduce(torch.add, (x * x).unbind(axis)) if x.shape[axis] <= 3 else (x * x).sum(axis)


_FEWEST_CALLS: dict[str, Any] = {
    "sum_of_squares": lambda x, axis: torch.sum(x * x, axis),
    "norm": lambda x, axis: torch.linalg.vector_norm(x, 2, axis),
    "count": lambda x, axis, dtype: torch.sum(x, axis, dtype=dtype),
    "power": torch.pow,
    "copy": torch.clone,
    "transposed": torch.t,
    "permuted": torch.permute,
    "spread": lambda x, shape: x.expand(shape).clone(),
}
_LEAST_ARITHMETIC = _FEWEST_CALLS | {
    "sum_of_squares": _summed_squares,
    "norm": lambda x, axis: _summed_squares(x, axis).sqrt(),
}


def _on_device(constant: Any, dtype: torch.dtype, device: torch.device) -> Any:
    if isinstance(constant, tuple):
        return tuple(_on_device(part, dtype, device) for part in constant)
    if isinstance(constant, np.ndarray):
        return torch.tensor(constant, dtype=dtype if constant.dtype.kind == "f" else None, device=device)
    return constant


class TorchBackend:
    xp: Any = torch

    def asarray(self, value: Any) -> Any:
        return value if isinstance(value, torch.Tensor) else torch.as_tensor(value)

    def kind_of(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        floats = [array.dtype for array in arrays if array.is_floating_point()] or [torch.get_default_dtype()]
        devices = [array.device for array in arrays if array.device.type != "cpu"] or [torch.device("cpu")]
        return functools.reduce(torch.promote_types, floats), devices[0]

    def convert(self, array: Any, dtype: Any, device: Any) -> Any:
        return array.to(device, dtype)

    def rows(self, block: Any) -> Any:
        return block.unbind()

    def all_finite(self, first: Any, second: Any) -> bool:
        return math.isfinite(torch.dot(first, second).item())

    def kernel(self, program: Program, size: int, dtype: Any, device: Any) -> Kernel:
        own = _LEAST_ARITHMETIC if size > _MANY and device.type == "cpu" else _FEWEST_CALLS
        code = generate(program, lambda name: own.get(name) or getattr(torch, name))
        return code.bind(dtype, lambda x: x.type(dtype), *_on_device(tuple(code.constants), dtype, device))
