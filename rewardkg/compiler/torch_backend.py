"""The torch back end. It stays on the inputs' device, and only the guard reads a value back."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rewardkg.compiler.array_code import generate
from rewardkg.compiler.backend import Backend, Kind
from rewardkg.compiler.program import Kernel, Program
from rewardkg.compiler.results import RewardState
from rewardkg.expr.nodes import Array

_MANY = 256  # environments, from which arithmetic costs more than the calls that ask for it
_WIDE_INTEGERS = (torch.int32, torch.int64)


def _summed_squares(x: torch.Tensor, axis: int) -> torch.Tensor:
    """On a CPU, torch is slow to reduce a short axis of many environments."""
    return functools.reduce(torch.add, (x * x).unbind(axis)) if x.shape[axis] <= 3 else (x * x).sum(axis)


def _sqrt(x: torch.Tensor) -> torch.Tensor:
    """With a gradient of zero at zero, as torch's own norm has."""
    if not x.requires_grad:
        return x.sqrt()
    is_zero = x == 0
    return torch.where(is_zero, 0, torch.where(is_zero, 1, x).sqrt())


def _power(x: Any, y: Any) -> torch.Tensor:
    """Any root has a gradient of zero at zero, as `sqrt` has."""
    if not getattr(x, "requires_grad", False):
        return torch.pow(x, y)
    is_steep = (x == 0) & (y > 0) & (y < 1)
    return torch.where(is_steep, 0, torch.pow(torch.where(is_steep, 1, x), y))


_FEWEST_CALLS: dict[str, Any] = {
    "sqrt": _sqrt,
    "sign": lambda x: torch.where(x.isnan(), x, x.sign()),  # torch's own takes NaN to 0
    "sum_of_squares": lambda x, axis: torch.sum(x * x, axis),
    "norm": lambda x, axis: torch.linalg.vector_norm(x, 2, axis),
    "count": lambda x, axis, dtype: torch.sum(x, axis, dtype=dtype),
    "masked": torch.mul,
    "power": _power,
    "copy": torch.clone,
    "transposed": torch.t,
    "permuted": torch.permute,
    "spread": torch.expand_copy,
    "rows": torch.unbind,
}
_LEAST_ARITHMETIC = _FEWEST_CALLS | {
    "sum_of_squares": _summed_squares,
    "norm": lambda x, axis: _sqrt(_summed_squares(x, axis)),
}


def _on_device(constant: Any, dtype: torch.dtype, device: torch.device) -> Any:
    if isinstance(constant, tuple):
        return tuple(_on_device(part, dtype, device) for part in constant)
    if isinstance(constant, np.ndarray):
        return torch.tensor(constant, dtype=dtype if constant.dtype.kind == "f" else None, device=device)
    return constant


class TorchBackend(Backend):
    xp: Any = torch
    boolean = torch.bool

    def asarray(self, value: Any) -> Any:
        return value if isinstance(value, torch.Tensor) else torch.as_tensor(value)

    def layout(self, arrays: Sequence[Any]) -> list[Any]:
        return [(array.dtype, array.shape, array.device) for array in arrays]

    def kind_of(self, arrays: Sequence[Any], precise: bool = False) -> Kind:
        devices = [array.device for array in arrays if array.device.type != "cpu"]
        device = devices[0] if devices else torch.device("cpu")
        if floats := [array.dtype for array in arrays if array.is_floating_point()]:
            return Kind(functools.reduce(torch.promote_types, floats, torch.float32), device)
        # float32 cannot tell neighbouring integers apart from 2**24 on. Apple's GPUs have nothing wider.
        has_wide_integers = any(array.dtype in _WIDE_INTEGERS for array in arrays)
        if (precise or has_wide_integers) and device.type != "mps":
            return Kind(torch.float64, device)
        return Kind(torch.get_default_dtype(), device)

    def convert(self, array: Any, kind: Kind) -> Any:
        if array.is_complex():
            raise TypeError(f"it holds {array.dtype}, not real numbers")
        return array.to(kind.device, kind.dtype)

    def from_host(self, array: Array, kind: Kind) -> Any:
        return torch.from_numpy(array).to(kind.device, kind.dtype, copy=True)

    def all_finite(self, first: Any, second: Any) -> bool:
        return math.isfinite(torch.dot(first, second).item())

    def kernel(self, program: Program, size: int, kind: Kind) -> Kernel:
        dtype, device = kind
        own = _LEAST_ARITHMETIC if size > _MANY and device.type == "cpu" else _FEWEST_CALLS
        code = generate(program, lambda name: own.get(name) or getattr(torch, name))
        return code.bind(dtype, lambda x: x.type(dtype), *_on_device(tuple(code.constants), dtype, device))

    def zeros(self, size: int, dtype: type, kind: Kind) -> Any:
        return self.xp.zeros(size, dtype=dtype, device=kind.device)

    def is_device_array(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def to_keep(self, state: RewardState) -> RewardState:
        """Cut off from autograd, or one `backward` would free what the next step's needs."""
        for array in state.carried:
            if array.requires_grad:
                return state._replace(carried=tuple(array.detach() for array in state.carried))
        return state

    def mask_of(self, ids: Any, steps: Any) -> Any:
        if not isinstance(ids, torch.Tensor):
            return super().mask_of(ids, steps)
        if ids.numel() and ids.dtype not in _WIDE_INTEGERS:
            raise IndexError
        mask = torch.zeros_like(steps, dtype=torch.bool)
        return mask.index_fill_(0, ids.to(mask.device, torch.int64).flatten(), True)
