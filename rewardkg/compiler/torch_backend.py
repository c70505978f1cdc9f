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


def _batch_last(x: torch.Tensor) -> torch.Tensor:
    return x.t() if x.ndim == 2 else x.movedim(0, -1)


def _spread(x: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return x.expand(shape).clone()


_RENAMED = {"power": torch.pow, "copy": torch.clone, "batch_last": _batch_last, "spread": _spread}


def _as_tensors(constant: Any) -> Any:
    if isinstance(constant, tuple):
        return tuple(map(_as_tensors, constant))
    return torch.tensor(constant, device="cpu") if isinstance(constant, np.ndarray) else constant


def _moved(constant: Any, dtype: torch.dtype, device: torch.device) -> Any:
    if isinstance(constant, tuple):
        return tuple(_moved(part, dtype, device) for part in constant)
    if isinstance(constant, torch.Tensor):
        return constant.to(device, dtype if constant.is_floating_point() else constant.dtype)
    return constant


class TorchBackend:
    xp: Any = torch

    def __init__(self, program: Program) -> None:
        code = generate(program, lambda name: _RENAMED.get(name) or getattr(torch, name))
        self._bind, self._constants = code.bind, _as_tensors(tuple(code.constants))

    def asarray(self, value: Any) -> Any:
        return value if isinstance(value, torch.Tensor) else torch.as_tensor(value)

    def kind_of(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        floats = [array.dtype for array in arrays if array.is_floating_point()] or [torch.get_default_dtype()]
        devices = [array.device for array in arrays if array.device.type != "cpu"] or [torch.device("cpu")]
        return functools.reduce(torch.promote_types, floats), devices[0]

    def convert(self, array: Any, dtype: Any, device: Any) -> Any:
        return array.to(device, dtype)

    def copy(self, array: Any) -> Any:
        return array.detach().clone() if array.requires_grad else array.clone()

    def all_finite(self, *arrays: Any) -> bool:
        return math.isfinite(torch.dot(*arrays).item())

    def kernel(self, dtype: Any, device: Any) -> Kernel:
        return self._bind(lambda x: x.to(dtype), *_moved(self._constants, dtype, device))
