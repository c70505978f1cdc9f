"""The Numba back end: one fused loop, compiled once for each reward and float type, and cached on disk."""

from __future__ import annotations

import hashlib
import importlib.util
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.common.atomic_files import replacing
from rewardkg.common.cache import cache_folder
from rewardkg.common.findings import RewardKGError
from rewardkg.compiler import loop_code
from rewardkg.compiler.backend import Kind
from rewardkg.compiler.numpy_backend import NumpyBackend
from rewardkg.compiler.program import Kernel, Program
from rewardkg.expr.nodes import Shape

_WIDTH = 8  # environments in a block
# Numba would not notice that the code which a cached kernel was built from has changed.
_LIBRARY_HASH = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in ("lanes.py", "lane_math.py"))
).hexdigest()


def _width(size: int) -> int:
    return _WIDTH if size >= _WIDTH else 1


class NumbaBackend(NumpyBackend):
    stacks_terms = False

    def kind_of(self, arrays: Sequence[Any], precise: bool = False) -> Kind:
        dtype, device = super().kind_of(arrays)
        return Kind(np.dtype(np.float32 if dtype.itemsize == 4 else np.float64), device)  # Numba has no others

    def carried_shape(self, shape: Shape, size: int) -> Shape:
        width = _width(size)
        return math.ceil(size / width), *shape, width

    def kernel(self, program: Program, size: int, kind: Kind) -> Kernel:
        source = f"# {_LIBRARY_HASH}\n{loop_code.generate(program, kind.dtype.name, _width(size))}"
        name = f"rewardkg_kernel_{hashlib.sha256(source.encode()).hexdigest()[:32]}"
        if name not in sys.modules:
            spec = importlib.util.spec_from_file_location(name, _cached(name, source))
            assert spec is not None and spec.loader is not None
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            sys.modules[name] = module  # Numba finds a cached function's module by name
        kernel: Kernel = sys.modules[name].kernel
        return kernel


def _cached(name: str, source: str) -> Path:
    """Numba caches only functions that live in a file, and drops the cache when that file is rewritten."""
    folder = cache_folder()
    path = folder / f"{name}.py"
    try:
        if not path.is_file() or path.read_bytes() != source.encode():
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as partial:
                partial.write_bytes(source.encode())
    except (OSError, RewardKGError) as fault:
        raise RewardKGError(f"cannot cache the kernel in {folder}: {fault}; set REWARDKG_CACHE") from None
    return path
