"""The Numba back end: one fused loop, compiled once for each reward and float type, and cached on disk."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from rewardkg.compiler import loop_code
from rewardkg.compiler.array_code import Kernel
from rewardkg.compiler.lowering import Program
from rewardkg.compiler.numpy_backend import NumpyBackend
from rewardkg.findings import RewardKGError


class NumbaBackend(NumpyBackend):
    def kind_of(self, arrays: Sequence[Any]) -> tuple[Any, Any]:
        dtype, device = super().kind_of(arrays)
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64), device  # Numba has no others

    def kernel(self, program: Program, size: int, dtype: Any, device: Any) -> Kernel:
        source = loop_code.generate(program, dtype.name)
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
    folder = Path(os.environ.get("REWARDKG_CACHE") or platformdirs.user_cache_dir("rewardkg"))
    path = folder / f"{name}.py"
    try:
        if not path.is_file() or path.read_bytes() != source.encode():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                draft.write(source.encode())
            Path(draft.name).replace(path)
    except OSError as fault:
        raise RewardKGError(f"cannot cache the kernel in {folder}: {fault.strerror}; set REWARDKG_CACHE") from None
    return path
