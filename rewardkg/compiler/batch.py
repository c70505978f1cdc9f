"""One size and kind of batch: its kernels, its constant arrays, and the checks on what a caller passes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.compiler.backend import Backend, Kind
from rewardkg.compiler.float32_bounds import with_float32_bounds
from rewardkg.compiler.live import LiveValues
from rewardkg.compiler.lowering import LoweredReward
from rewardkg.compiler.results import RewardState
from rewardkg.expr.nodes import Shape


class Batch:
    def __init__(self, backend: Backend, lowered: LoweredReward, live: LiveValues, size: int, kind: Kind) -> None:
        self._backend = backend
        self._lowered = lowered
        self.size = size
        self.kind = kind
        programs = [lowered.start, lowered.restart, lowered.step]
        if kind.dtype.itemsize > 4:
            programs = list(map(with_float32_bounds, programs))
        self._start, self._restart, self.step = (backend.kernel(program, size, kind) for program in programs)

        # Made once, since on a GPU each would be a copy from the host.
        xp = backend.xp
        with backend.outside_any_trace():
            self.never = backend.zeros(size, bool, kind)
            self.fully_trained = backend.from_host(np.ones(size), kind)
            zero = xp.broadcast_to(backend.from_host(np.zeros(()), kind), (size,))
            self.unpaid = dict.fromkeys(lowered.terms, zero)
            self.all_finite = dict.fromkeys(lowered.terms, xp.broadcast_to(self.never, (size,)))
            self._initial = {}
            for name, value in lowered.layout.initial.items():
                shape = size, *lowered.layout.signals[name].shape
                self._initial[name] = backend.from_host(np.full(shape, value), kind)
            self.live = live.arrays(backend, kind)
        self._flag_layout = backend.layout([self.never])

    def start(self, signals: Mapping[str, Any]) -> RewardState:
        carried = self._start(self.size, *self._at_reset(signals))
        return RewardState(carried, self._backend.zeros(self.size, int, self.kind))

    def restart(self, state: RewardState, signals: Mapping[str, Any], mask: Any) -> RewardState:
        mask = self.flag("mask", mask)
        carried = self._restart(self.size, mask, *self._at_reset(signals), *state.carried)
        return RewardState(carried, state.steps * ~mask)

    def _at_reset(self, signals: Mapping[str, Any]) -> list[Any]:
        arrays = []
        for name, node in self._lowered.layout.reset_signals.items():
            arrays.append(self.signal(name, signals[name], node.shape) if name in signals else self._initial[name])
        return arrays

    def signal(self, name: str, array: Any, shape: Shape) -> Any:
        if tuple(array.shape) != (self.size, *shape):
            raise RewardError(
                f"signal `{name}` has shape {tuple(array.shape)}, but must have {(self.size, *shape)}: "
                f"the number of environments, then its declared shape {list(shape)}"
            )
        try:
            return self._backend.convert(array, self.kind)
        except TypeError as fault:
            raise RewardError(f"signal `{name}` is not an array of numbers: {fault}") from None

    def state(self, state: RewardState) -> RewardState:
        """Convert a state to this batch's kind of array.

        A compiled loop would read past the end of one with the wrong shapes.
        """
        backend = self._backend
        nodes = [one.node for one in self._lowered.carried]
        wanted = [(self.size,), *(backend.carried_shape(node.shape, self.size) for node in nodes)]
        steps, *carried = map(backend.asarray, (state.steps, *state.carried))
        if [tuple(array.shape) for array in (steps, *carried)] != wanted:
            raise RewardError("this state belongs to another reward or back end; make one with `initial_state`")
        boolean = Kind(self.never.dtype, self.kind.device)
        converted = (
            backend.convert(array, boolean if node.boolean else self.kind)
            for array, node in zip(carried, nodes, strict=True)
        )
        return RewardState(tuple(converted), backend.convert(steps, Kind(steps.dtype, self.kind.device)))

    def flag(self, name: str, value: Any) -> Any:
        array = self._backend.asarray(value)
        if self._backend.layout([array]) == self._flag_layout:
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
        return self._backend.convert(array, self.kind) * self.fully_trained
