"""Where a traced function's signals come from."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from rewardkg.importing.formulas import Formula, Leaf
from rewardkg.importing.tracing.subjects import ARGUMENT, Slot

# Gives the array that the function is to see for a signal, from the signal and its real value.
Feed = Callable[[Leaf, Any], Any]


@dataclass
class SignalSource:
    """One batch, and what has been learnt of it. Terms that are traced on the same source share their signals."""

    size: int
    arguments: Collection[str] = ()  # those that are signals
    signals: dict[Any, Leaf] = field(default_factory=dict)
    variables: dict[Formula, str] = field(default_factory=dict)  # what the traced code calls each formula

    def supply(self, slot: Slot, value: Any, feed: Feed) -> Any:
        """What to use for a value that is or holds signals, or else NotImplemented."""
        if slot[0] != ARGUMENT or len(slot) != 2 or slot[1] not in self.arguments:
            return NotImplemented
        leaf = self.signals.setdefault(slot, Leaf("signal", [slot[1]], tuple(value.shape[1:])))
        return feed(leaf, value)

    def side_effect(self) -> str | None:
        """What the last run changed outside itself, which a formula would not."""
        return None
