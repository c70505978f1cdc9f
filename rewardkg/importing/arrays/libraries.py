"""What the arrays of NumPy, torch and JAX have in common. Neither torch nor JAX is imported here."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from rewardkg.expr.nodes import Array


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.Tensor)


def is_jax(value: Any) -> bool:
    return type(value).__module__.startswith("jax") and isinstance(value, sys.modules["jax"].Array)


def is_array(value: Any) -> bool:
    if issubclass(type(value), np.ndarray | np.generic):
        return bool(value.dtype.kind in "biuf")
    return is_tensor(value) or (is_jax(value) and getattr(value.dtype, "kind", "V") in "biuf")


def is_numeric(value: Any) -> bool:
    return issubclass(type(value), int | float) or is_array(value)


def is_writable(value: Any) -> bool:
    """Whether it is an array that `+=` changes in place."""
    return issubclass(type(value), np.ndarray) or is_tensor(value)


def as_numpy(value: Any) -> Array:
    return np.asarray(value.detach().cpu().numpy() if is_tensor(value) else value)


def shape_of(value: Any) -> tuple[int, ...]:
    return tuple(np.shape(value))


def copied(value: Any) -> Any:
    if not is_writable(value):
        return value
    return value.detach().clone() if is_tensor(value) else value.copy()


def beside(example: Any, array: Array) -> Any:
    """The array in the example's library, and on its device."""
    if is_tensor(example):
        return sys.modules["torch"].from_numpy(np.array(array)).to(example.device)
    return sys.modules["jax"].numpy.asarray(array) if is_jax(example) else array


def like(example: Any, array: Any) -> Any:
    """Convert an array to the library, device and type of an example."""
    array = np.asarray(array).astype(as_numpy(example).dtype)
    if isinstance(example, np.generic | int | float):
        return array[()] if isinstance(example, np.generic) else array.item()
    return beside(example, array)


def shares_memory(a: Any, b: Any) -> bool:
    if not is_writable(a) or not is_writable(b):
        return False
    if is_tensor(a) and is_tensor(b):
        return bool(a.numel() and a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr())
    return np.may_share_memory(as_numpy(a), as_numpy(b))


def rows_agree(array: Array) -> bool:
    return np.array_equal(array, np.broadcast_to(array[:1], array.shape), equal_nan=True)
