"""What NumPy arrays and torch tensors have in common. torch is never imported here."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: Any) -> bool:
    return is_tensor(value) or (isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf")


def as_numpy(value: Any) -> Array:
    return np.asarray(value.detach().cpu().numpy() if is_tensor(value) else value)


def copied(value: Any) -> Any:
    return value.detach().clone() if is_tensor(value) else value.copy()


def beside(example: Any, array: Array) -> Any:
    """The array in the example's library, and on its device."""
    if is_tensor(example):
        return sys.modules["torch"].from_numpy(np.array(array)).to(example.device)
    return array


def like(example: Any, array: Array) -> Any:
    """The same, and of its type too."""
    return beside(example, np.asarray(array).astype(as_numpy(example).dtype))


def shares_memory(a: Any, b: Any) -> bool:
    if is_tensor(a) and is_tensor(b):
        return bool(a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())
    return np.may_share_memory(as_numpy(a), as_numpy(b))


def rows_agree(array: Array) -> bool:
    return np.array_equal(array, np.broadcast_to(array[:1], array.shape), equal_nan=True)
