"""Where a traced function's signals come from."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

from rewardkg.importing.formulas import Leaf
from rewardkg.importing.names import Names
from rewardkg.importing.slots import Slot, names_of

# Gives what the function is to see for a signal or a parameter, from that and its real value.
Feed = Callable[[Leaf, Any], Any]


@dataclass
class SignalSource:
    """One batch, and what has been learnt of it. Terms that are traced on the same source share their signals."""

    size: int  # 0 for a function of one environment
    owner: Any = None  # the environment, if the function is a method of one
    signals: dict[Any, Leaf] = field(default_factory=dict)
    names: Names = field(default_factory=Names)
    pinned: set[Leaf] = field(default_factory=set)  # parameters that are written as plain numbers

    @property
    def apart(self) -> Container[int]:
        """The ids of the objects that `supply` stands in for, and which so cannot be changed."""
        return ()

    def supply(self, value: Any, feed: Feed) -> Any:
        """What to use for an object that holds signals, or else NotImplemented."""
        return NotImplemented

    def signal_at(self, slot: Slot, shape: tuple[int, ...], is_flag: bool) -> Leaf | None:
        """Make a signal for an array that the function is given, or holds and does not change.

        None if a spec could not read it.
        """
        keys: dict[str, Any] = {"range": (0, 1)} if is_flag else {}
        if slot[0].holder is self.owner:
            keys["from"] = "env" + "".join(
                f".{step}" if str(step).isidentifier() else f"[{step!r}]" for step in slot[1:]
            )
        return self.signals.setdefault(slot, Leaf("signal", names_of(slot), shape, keys=keys))

    def side_effect(self) -> str | None:
        """What the last pass changed outside itself, which a formula would not."""
        return None
