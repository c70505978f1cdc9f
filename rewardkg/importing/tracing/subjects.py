"""A callable with its arguments, which can be followed, or really run with other values in any of its slots."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

import numpy as np

from rewardkg.importing.arrays.libraries import copied
from rewardkg.importing.interpreter import calls, heap
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import Bound
from rewardkg.importing.interpreter.walking import value_at
from rewardkg.importing.slots import Root, Slot, fetch, item_step, put
from rewardkg.importing.state import Snapshot


class Subject:
    """A function or method to trace.

    `outputs` are attributes of the method's object, in which it leaves its results.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        first: Iterable[Any] = (),
        outputs: Iterable[str] = (),
    ) -> None:
        self.given = set(arguments)
        first, arguments = list(first), dict(arguments)
        while isinstance(function, functools.partial):
            first, arguments, function = [*function.args, *first], function.keywords | arguments, function.func
        self.function, self._first = function, first
        self._named = arguments
        self.arguments = Root.of(self._named)
        self.owner = function.__self__ if isinstance(function, types.MethodType) else function
        self._outputs = [(Root.of(self.owner), name) for name in outputs]
        self._snapshot: Snapshot | None = None

    def follow(self, run: Run) -> Any:
        owner = self.owner if heap.is_constant(self.owner) else heap.holder_ref(run, self.owner)
        function = owner if self.owner is self.function else Bound(self.function.__func__, owner)  # type: ignore[attr-defined]
        first = [heap.adopt(run, (Root.of(self._first), place), one) for place, one in enumerate(self._first)]
        named = {name: heap.adopt(run, (self.arguments, item_step(name)), one) for name, one in self._named.items()}
        result = calls.call(run, function, first, named)
        return tuple(value_at(run, slot) for slot in self._outputs) or result

    def call(
        self, values: Mapping[Slot, Any], wanted: Iterable[Slot] = (), apart: Container[int] = ()
    ) -> tuple[Any, list[Any]]:
        """Gives the result, and what the `wanted` slots then held. All that the call changed is put back."""
        self._snapshot = self._snapshot or Snapshot([self.function, self._first, self._named], apart)
        try:
            for slot, value in values.items():
                put(slot, value)
            with np.errstate(all="ignore"):
                result = self.function(*self._first, **self._named)
            return _copied(tuple(map(fetch, self._outputs)) or result), [_copied(fetch(slot)) for slot in wanted]
        finally:
            self._snapshot.restore()


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return tuple(map(_copied, value)) if isinstance(value, tuple | list) else copied(value)
