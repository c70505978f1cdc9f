"""What the compiled reward needs from a back end."""

from __future__ import annotations

import contextlib
import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from rewardkg.common.findings import RewardKGError, import_extra
from rewardkg.compiler.program import Kernel, Program
from rewardkg.compiler.results import RewardState
from rewardkg.expr.nodes import Array, Shape

BackendName = Literal["numpy", "torch", "numba", "jax"]
_EXTRAS = {"numpy": None, "torch": "train", "numba": "fast", "jax": "jax"}


class Kind(NamedTuple):
    """The float type that a batch is computed in, and where. It is never below float32, in which a clock still runs."""

    dtype: Any
    device: Any


class Backend(ABC):
    xp: Any  # the array library, for `stack` and the like
    boolean: Any = np.bool_
    stacks_terms = True  # worth it where each call costs more than its arithmetic
    traces = False  # whether arrays may be stand-ins, whose values cannot be read

    @abstractmethod
    def asarray(self, value: Any) -> Any: ...

    @abstractmethod
    def layout(self, arrays: Sequence[Any]) -> list[Any]:
        """Equal for arrays that can be treated alike. Raises AttributeError for what is no array."""

    @abstractmethod
    def kind_of(self, arrays: Sequence[Any], precise: bool = False) -> Kind:
        """Choose the kind of array to compute in.

        With `precise`, arrays that hold no float call for the widest type.
        """

    @abstractmethod
    def convert(self, array: Any, kind: Kind) -> Any:
        """Raises TypeError for what holds no real numbers."""

    @abstractmethod
    def from_host(self, array: Array, kind: Kind) -> Any:
        """A copy of a NumPy array, as this kind."""

    @abstractmethod
    def all_finite(self, first: Any, second: Any) -> bool:
        """May also say no for values that are merely huge."""

    @abstractmethod
    def kernel(self, program: Program, size: int, kind: Kind) -> Kernel:
        """Compile a program for batches of `size` environments."""

    def zeros(self, size: int, dtype: type, kind: Kind) -> Any:
        return self.xp.zeros(size, dtype=dtype)

    def is_device_array(self, value: Any) -> bool:
        """Whether this is an array that should not be read back into NumPy."""
        return False

    def is_traced(self, array: Any) -> bool:
        return False

    def outside_any_trace(self) -> contextlib.AbstractContextManager[Any]:
        """Arrays that are made in here may be kept."""
        return contextlib.nullcontext()

    def to_keep(self, state: RewardState) -> RewardState:
        """The state, as the reward may hold it between calls."""
        return state

    def carried_shape(self, shape: Shape, size: int) -> Shape:
        return *shape, size

    def for_every_environment(self, array: Any) -> Any:
        """One value, as a kernel takes it for a whole batch."""
        return array[..., None]

    def mask_of(self, ids: Any, steps: Any) -> Any:
        """True at these ids, in a batch like `steps`. Raises IndexError for one that is no environment's."""
        mask = np.zeros(len(steps), bool)
        if not isinstance(ids, slice):
            ids = np.asarray(ids)
            if ids.size == 0:
                return mask
            if ids.dtype.kind not in "iu":
                raise IndexError
        mask[ids] = True
        return mask


def load_backend(name: BackendName) -> Backend:
    if name not in _EXTRAS:
        raise RewardKGError(f"there is no back end {name!r}; choose from {', '.join(_EXTRAS)}")
    if extra := _EXTRAS[name]:
        import_extra(name, extra)
    module = importlib.import_module(f"rewardkg.compiler.{name}_backend")
    backend: Backend = getattr(module, f"{name.title()}Backend")()
    return backend
