"""What a slot holds once the followed code has run."""

from __future__ import annotations

from typing import Any

from rewardkg.importing.interpreter import attributes, heap, items
from rewardkg.importing.interpreter.branches import narrow, split
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import Ref, Unknown, is_a
from rewardkg.importing.slots import ABSENT, Slot
from rewardkg.spec.origins import Accessor, Key


def value_at(run: Run, slot: Slot) -> Any:
    """Give a slot's value, which may be ABSENT."""

    def step_from(holder: Any, step: Any) -> Any:
        if holder is ABSENT:
            return holder
        if type(holder) is Ref and (type(step) is not str or holder.slot == slot[:1]):
            return heap.read(run, holder, step)
        if type(step) is Accessor:
            return holder if is_a(holder, Unknown) else ABSENT
        if type(step) is str:
            return attributes.look_up(run, holder, step)
        return items.look_up(run, holder, str(step) if type(step) is Key else step)

    value = heap.holder_ref(run, slot[0].holder, slot[0].label)
    for step in slot[1:]:
        value = split(run, [value], lambda holder, step=step: step_from(holder, step))
    return narrow(value, run.facts)
