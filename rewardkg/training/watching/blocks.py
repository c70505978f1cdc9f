"""Gather steps into blocks, and bring those to the host without waiting for a device."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardKGError
from rewardkg.compiler.results import RewardOutput
from rewardkg.expr.nodes import Array
from rewardkg.spec.models import RewardSpec

_TRANSITIONS_A_BLOCK = 2048
_FEWEST_STEPS, _MOST_STEPS = 16, 256
STEPS_BEFORE_A_SPIKE = 16
# An environment's signals on each step up to one, which is counted back from the end of the block.
Recall = Callable[[int, int], list[dict[str, Array]]]


def steps_in_a_block(environments: int) -> int:
    return min(max(_TRANSITIONS_A_BLOCK // environments, _FEWEST_STEPS), _MOST_STEPS)


class Columns:
    """Where each figure of a step lies in a block. The order is that of `RewardOutput.columns`."""

    PAID, TERMINATED, TRUNCATED = range(3)

    def __init__(self, spec: RewardSpec) -> None:
        metrics = spec.objective.metrics
        self.count = 3
        self.terms = self._placed([name for _, name, _ in spec.terms()])
        self.violations = self._placed(list(spec.constraints))
        self.metrics = self._placed(list(metrics))
        self.measured = self._placed([name for name, metric in metrics.items() if metric.when is not None])
        self.of_terms = slice(3, 3 + len(self.terms))

    def _placed(self, names: list[str]) -> dict[str, int]:
        first, self.count = self.count, self.count + len(names)
        return {name: first + number for number, name in enumerate(names)}

    def check(self, out: RewardOutput) -> None:
        if self.metrics and not out.metrics:
            raise RewardKGError("the monitor needs the objective's metrics; compile the reward with metrics=True")
        given = [*out.terms, *out.violations, *out.metrics, *out.measured]
        if given != [*self.terms, *self.violations, *self.metrics, *self.measured]:
            raise RewardKGError("this step was paid by another spec than the monitor's")


@dataclass
class Block:
    values: Array  # [steps, columns, environments]
    actions: Array | None  # [steps, environments, elements]
    recall: Recall | None = None
    is_idle: Array | None = None  # [steps, environments]: a reset that took the place of a step


class Collector:
    """Copies each step where its arrays are. A full block is sent to the host, and given out once it has arrived."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._rows: list[tuple[Any, Any, Any]] = []  # the values, the actions, and which environments were idle
        self._under_way: deque[tuple[Callable[[], bool], Callable[[], Block]]] = deque()
        self._signals: deque[Mapping[str, Any]] = deque()
        self._steps = self._length = 0
        self._library: _NumPy = _NumPy()

    def add(self, out: RewardOutput, actions: Any, signals: Mapping[str, Any] | None, is_idle: Array | None) -> bool:
        """Says whether a block may be ready."""
        if not self._steps:
            self._columns.check(out)
            self._library = _library_of(out.total)
            self._length = steps_in_a_block(len(out.total))
            self._signals = deque(maxlen=2 * self._length + STEPS_BEFORE_A_SPIKE)
        library = self._library
        self._steps += 1
        self._rows.append((library.stacked(out.columns()), None if actions is None else library.copy(actions), is_idle))
        if signals is not None:
            self._signals.append({name: library.copy(values) for name, values in signals.items()})
        if len(self._rows) == self._length:
            self.send()
        return bool(self._under_way)

    def send(self) -> None:
        if not self._rows:
            return
        values, actions, idle = zip(*self._rows, strict=True)
        self._rows, end = [], self._steps
        has_actions = all(one is not None for one in actions)
        has_arrived, arrays = self._library.sent([values, actions] if has_actions else [values])

        def recall(environment: int, back: int) -> list[dict[str, Array]]:
            kept = list(self._signals)[: max(len(self._signals) - (self._steps - end) - back, 0)]
            return [
                {name: np.asarray(one[environment].tolist(), float) for name, one in step.items()}
                for step in kept[-STEPS_BEFORE_A_SPIKE:]
            ]

        def block() -> Block:
            on_host = list(map(np.asarray, arrays))
            acted = on_host[1].reshape(*on_host[1].shape[:2], -1) if has_actions else None
            return Block(on_host[0], acted, recall, None if idle[0] is None else np.array(idle))

        self._under_way.append((has_arrived, block))

    def arrived(self, waits: bool = False) -> Iterator[Block]:
        while self._under_way and (self._under_way[0][0]() or waits):
            has_arrived, block = self._under_way.popleft()
            while not has_arrived():
                pass
            yield block()


class _NumPy:
    def stacked(self, arrays: list[Any]) -> Any:
        return np.array(arrays, float)

    def copy(self, array: Any) -> Any:
        return np.array(array)

    def sent(self, groups: list[tuple[Any, ...]]) -> tuple[Callable[[], bool], list[Any]]:
        """Whether they have arrived, and each group as one array that NumPy can then read."""
        return lambda: True, [np.array(group, float) for group in groups]


class _Torch(_NumPy):
    def __init__(self) -> None:
        self._torch = sys.modules["torch"]

    def stacked(self, arrays: list[Any]) -> Any:
        return self._torch.stack(arrays).detach().float()

    def copy(self, array: Any) -> Any:
        return self._torch.as_tensor(array).detach().clone()

    def sent(self, groups: list[tuple[Any, ...]]) -> tuple[Callable[[], bool], list[Any]]:
        device = groups[0][0].device
        copies = [self._torch.stack(group).float().to("cpu", non_blocking=True) for group in groups]
        if device.type == "cpu":
            return lambda: True, copies
        copied = self._torch.Event(device)
        copied.record()
        return copied.query, copies


class _Jax(_NumPy):
    def __init__(self) -> None:
        self._numpy = sys.modules["jax"].numpy

    def stacked(self, arrays: list[Any]) -> Any:
        return self._numpy.stack(arrays)

    def copy(self, array: Any) -> Any:
        return array.copy() if isinstance(array, np.ndarray) else array  # JAX's own never change

    def sent(self, groups: list[tuple[Any, ...]]) -> tuple[Callable[[], bool], list[Any]]:
        arrays = [self._numpy.stack(group).astype(float) for group in groups]
        for array in arrays:
            array.copy_to_host_async()
        return lambda: all(array.is_ready() for array in arrays), arrays


def _library_of(array: Any) -> _NumPy:
    if isinstance(array, np.ndarray):
        return _NumPy()
    if "Tracer" in type(array).__name__:
        raise RewardKGError("the monitor runs on the host; return the steps from `jit` or `scan`, and give it those")
    return _Torch() if hasattr(array, "detach") else _Jax()
