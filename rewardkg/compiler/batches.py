"""From the arrays that a caller passes to the batch that they call for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rewardkg.common.findings import RewardError, nearest
from rewardkg.compiler.backend import Backend, Kind
from rewardkg.compiler.batch import Batch
from rewardkg.compiler.live import LiveValues
from rewardkg.compiler.lowering import LoweredReward
from rewardkg.compiler.results import RewardState

Signals = Mapping[str, Any]
_MOST_KEPT = 8  # batches; relabelling may come in any number of sizes


class _LastStep(NamedTuple):
    """How the last step's arrays were laid out. The next is checked by one comparison with this."""

    layout: list[Any]
    batch: Batch
    to_convert: list[int]  # the places of the signals that are of another kind


class Batches:
    def __init__(self, backend: Backend, lowered: LoweredReward, live: LiveValues, declared: Iterable[str]) -> None:
        self._backend = backend
        self._lowered = lowered
        self._live = live
        self._declared = list(declared)
        self._signals = lowered.layout.signals
        self._known: dict[tuple[int, Kind], Batch] = {}
        self._last: _LastStep | None = None

    def of(self, size: int, kind: Kind) -> Batch:
        if (size, kind) not in self._known:
            if len(self._known) == _MOST_KEPT:
                self._known.clear()
                self._last = None
            self._known[size, kind] = Batch(self._backend, self._lowered, self._live, size, kind)
        return self._known[size, kind]

    def refresh_live_values(self) -> None:
        for batch in self._known.values():
            batch.live = self._live.arrays(self._backend, batch.kind)

    def take(self, signals: Signals, names: Sequence[str], needed_for: str) -> dict[str, Any]:
        arrays = {}
        for name in names:
            if name not in signals:
                meant = nearest(name, (str(key) for key in signals if key not in names))
                near = f" (there is a `{meant}`)" if meant else ""
                raise RewardError(f"signal `{name}` is missing{near}; {needed_for}")
            try:
                arrays[name] = self._backend.asarray(signals[name])
            except (TypeError, ValueError, RuntimeError) as fault:
                raise RewardError(f"signal `{name}` is not an array of numbers: {fault}") from None
        return arrays

    def for_start(self, signals: Signals, read: Signals, mask: Any = None) -> Batch | None:
        """Give the batch for a reset.

        `read` has the signals that are needed. None if nothing says how many environments there are.
        """
        clues = list(read.values()) or self._others(signals)
        size = self._size([*clues, mask])
        if size is None and not clues:
            return None
        return self.of(1 if size is None else size, self._kind_at_reset(signals, clues, mask))

    def for_restart(self, state: RewardState, read: Signals) -> tuple[Batch, RewardState]:
        """The environments that go on must lose nothing, so the state keeps its kind."""
        state = _as_state(state)
        arrays = [self._backend.asarray(array) for array in (state.steps, *state.carried)]
        has_numbers = any(not one.node.boolean for one in self._lowered.carried)
        clues = arrays if has_numbers else [arrays[0] != 0, *read.values()]
        kind = self._backend.kind_of(clues)
        batch = self.of(len(arrays[0]), kind)
        return batch, batch.state(state)

    def for_step(
        self, state: RewardState, signals: Signals, terminated: Any, truncated: Any
    ) -> tuple[Batch, RewardState, list[Any]]:
        """The batch, with the state and the signals as its kernel takes them."""
        last = self._last
        try:
            arrays = [signals[name] for name in self._signals]
            layout = self._backend.layout([*arrays, *state.carried, state.steps])
        except (KeyError, AttributeError):
            layout = None
        if last is None or layout != last.layout:
            return self._for_new_layout(_as_state(state), signals, [terminated, truncated], layout)
        for place in last.to_convert:
            arrays[place] = self._backend.convert(arrays[place], last.batch.kind)
        return last.batch, state, arrays

    def for_transitions(self, after: Signals, read: Sequence[Any], flags: list[Any]) -> Batch:
        clues = list(read) or self._others(after)
        size = self._size([*clues, *flags])
        return self.of(1 if size is None else size, self._backend.kind_of([*clues, *self._as_flags(flags)]))

    def _for_new_layout(
        self, state: RewardState, signals: Signals, flags: list[Any], layout: list[Any] | None
    ) -> tuple[Batch, RewardState, list[Any]]:
        backend = self._backend
        given = self.take(signals, list(self._signals), "the reward reads it on every step")
        if state.steps is None:
            batch = self.for_transitions(signals, list(given.values()), flags)
            state = batch.start({})
        else:
            steps = backend.asarray(state.steps)
            clues = list(given.values()) or [*self._others(signals), steps != 0]
            batch = self.of(len(steps), backend.kind_of(clues))
            state = batch.state(state)
        arrays = [batch.signal(name, given[name], node.shape) for name, node in self._signals.items()]

        # The short cut is for arrays that are the back end's own, and a state that needed no conversion.
        if layout is not None and backend.layout([*given.values(), *state.carried, state.steps]) == layout:
            wanted = backend.layout(arrays)
            to_convert = [place for place in range(len(arrays)) if wanted[place] != layout[place]]
            self._last = _LastStep(layout, batch, to_convert)
        return batch, state, arrays

    def _kind_at_reset(self, signals: Signals, clues: list[Any], mask: Any) -> Kind:
        """The kind of the steps to come, if all their signals are here. If not, nothing may be rounded before then."""
        stepped = [signals.get(name) for name in self._signals]
        flags = self._as_flags([mask])
        if stepped and all(hasattr(array, "dtype") for array in stepped):
            return self._backend.kind_of([*map(self._backend.asarray, stepped), *flags])
        return self._backend.kind_of([*clues, *flags], precise=bool(stepped))

    def _others(self, signals: Signals) -> list[Any]:
        """A reward that reads nothing takes its batch from whatever it is given."""
        return list(self.take(signals, [name for name in self._declared if name in signals], "").values())

    def _as_flags(self, flags: list[Any]) -> list[Any]:
        return [self._backend.asarray(flag) != 0 for flag in flags if flag is not None]

    def _size(self, clues: list[Any]) -> int | None:
        for clue in clues:
            if clue is not None and (shape := self._backend.asarray(clue).shape):
                return int(shape[0])
        return None


def _as_state(state: Any) -> RewardState:
    if not isinstance(state, RewardState):
        raise RewardError(f"expected a state from `initial_state`, `apply` or `restart`, not {type(state).__name__}")
    return state
