"""What the compiled reward needs from a back end."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any, Literal, Protocol

from rewardkg.compiler.array_code import Kernel
from rewardkg.compiler.lowering import Program
from rewardkg.findings import RewardKGError, import_extra

BackendName = Literal["numpy", "torch", "numba"]
_EXTRAS = {"numpy": None, "torch": "train", "numba": "fast"}


class Backend(Protocol):
    """A `kind` is a float type and a device, as a pair."""

    xp: Any  # the array library, for `asarray`, `where`, `isfinite` and the like

    def asarray(self, value: Any) -> Any: ...

    def kind_of(self, arrays: Sequence[Any]) -> tuple[Any, Any]: ...

    def convert(self, array: Any, dtype: Any, device: Any) -> Any: ...

    def rows(self, block: Any) -> Any:
        """The rows of a block, to iterate over."""

    def all_finite(self, first: Any, second: Any) -> bool:
        """May also say no for values that are merely huge."""

    def kernel(self, program: Program, size: int, dtype: Any, device: Any) -> Kernel:
        """It takes any number of environments, and is tuned for `size`."""


def load_backend(name: BackendName) -> Backend:
    if name not in _EXTRAS:
        raise RewardKGError(f"there is no back end {name!r}; choose from {', '.join(_EXTRAS)}")
    if extra := _EXTRAS[name]:
        import_extra(name, extra)
    module = importlib.import_module(f"rewardkg.compiler.{name}_backend")
    backend: Backend = getattr(module, f"{name.title()}Backend")()
    return backend
