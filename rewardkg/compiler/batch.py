"""Checking and converting what a caller passes: signals, flags and progress, for a batch of environments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rewardkg.compiler.backend import Backend
from rewardkg.compiler.lowering import LoweredReward
from rewardkg.expr.nodes import Shape
from rewardkg.findings import RewardError, did_you_mean


def take(backend: Backend, signals: Mapping[str, Any], names: Sequence[str], needed_for: str) -> dict[str, Any]:
    arrays = {}
    for name in names:
        if name not in signals:
            hint = did_you_mean(name, (str(key) for key in signals if key not in names))
            near = f" (there is a `{hint.split('`')[1]}`)" if hint else ""
            raise RewardError(f"signal `{name}` is missing{near}; {needed_for}")
        try:
            arrays[name] = backend.asarray(signals[name])
        except (TypeError, ValueError, RuntimeError) as fault:
            raise RewardError(f"signal `{name}` is not an array of numbers: {fault}") from None
    return arrays


class Batch:
    """A number of environments, a float type and a device, with the kernels and the blanks that go with them."""

    def __init__(self, backend: Backend, lowered: LoweredReward, size: int, kind: tuple[Any, Any]) -> None:
        self._backend, self.size, self.kind = backend, size, kind
        self.dtype, self.device = kind
        self.start, self.step = (backend.kernel(program, size, *kind) for program in (lowered.start, lowered.step))
        self.never = backend.xp.zeros(size, dtype=backend.xp.bool, device=self.device)
        self.no_steps = backend.xp.zeros(size, dtype=backend.xp.int64, device=self.device)
        # Made once, since on a GPU each would be a copy from the host.
        self.initial = {name: self._filled(value, shape) for name, (value, shape) in lowered.initial.items()}
        zero = backend.xp.zeros((), dtype=self.dtype, device=self.device)
        self.unpaid = dict.fromkeys(lowered.terms, backend.xp.broadcast_to(zero, (size,)))
        self.fully_trained = backend.xp.ones(size, dtype=self.dtype, device=self.device)

    def signal(self, name: str, array: Any, shape: Shape) -> Any:
        if tuple(array.shape) != (self.size, *shape):
            raise RewardError(
                f"signal `{name}` has shape {tuple(array.shape)}, but must have {(self.size, *shape)}: "
                f"the number of environments, then its declared shape {list(shape)}"
            )
        try:
            return self._backend.convert(array, *self.kind)
        except TypeError as fault:
            raise RewardError(f"signal `{name}` is not an array of numbers: {fault}") from None

    def _filled(self, value: Any, shape: Shape) -> Any:
        """One environment's value, for every environment."""
        xp, kind = self._backend.xp, {"dtype": self.dtype, "device": self.device}
        return xp.zeros((self.size, *shape), **kind) + xp.asarray(value, **kind)

    def flag(self, name: str, value: Any) -> Any:
        array = self._backend.asarray(value)
        if array.dtype == self.never.dtype and array.shape == self.never.shape and array.device == self.device:
            return array
        return self._per_environment(name, array) != 0

    def progress(self, value: Any) -> Any:
        if isinstance(value, (int, float)):  # torch.compile in 2.6 cannot trace a union
            if not 0 <= value <= 1:
                raise RewardError(f"`progress` is the share of training that is done, from 0 to 1, not {value}")
            return self.fully_trained * value
        return self._per_environment("progress", self._backend.asarray(value))

    def _per_environment(self, name: str, array: Any) -> Any:
        if tuple(array.shape) not in ((), (self.size,)):
            raise RewardError(f"`{name}` has shape {tuple(array.shape)}, but must have {(self.size,)}")
        return self._backend.convert(array, *self.kind) * self.fully_trained
