import functools
import operator

import numpy as np
import torch
from numba import njit

f32 = np.float32
fused = njit(error_model="numpy", fastmath={"reassoc"})  # reassociation lets the compiler vectorise the sums


def copy(array):
    """A JAX array cannot be overwritten, and so needs no copy."""
    if isinstance(array, np.ndarray):
        return array.copy()
    return array.clone() if isinstance(array, torch.Tensor) else array


def count(flags):
    return flags.sum(1) if isinstance(flags, torch.Tensor) else flags.sum(1, dtype=np.float32)


def total(terms):
    return functools.reduce(operator.add, terms.values())


def outputs(names, environments):
    """For a loop to fill: the total, and a row for each term."""
    return np.empty(environments, f32), np.empty((len(names), environments), f32)
