"""What stands for each value that `step` reads: a parameter if nothing can change it, or its value at a moment."""

from __future__ import annotations

import enum
import sys
from typing import Any

import numpy as np
from gymnasium import wrappers

from rewardkg.importing import formulas, logic
from rewardkg.importing.arrays.batch_axis import Operand
from rewardkg.importing.arrays.libraries import as_numpy, copied, is_numeric, is_writable
from rewardkg.importing.formulas import Formula, Leaf, reading
from rewardkg.importing.gym.recording import Recording, Series
from rewardkg.importing.interpreter import arrays, calls, effects, heap, operators
from rewardkg.importing.interpreter.attributes import get_attribute
from rewardkg.importing.interpreter.branches import narrow
from rewardkg.importing.interpreter.run import Run, Source
from rewardkg.importing.interpreter.source_code import is_followed
from rewardkg.importing.interpreter.values import Choice, Ref, Traced, Unknown, View, is_a, is_container
from rewardkg.importing.interpreter.walking import value_at
from rewardkg.importing.slots import ABSENT, Root, Slot, fetch, names_of

STARTED = Leaf("memory", ["started"], (), np.array(0.0), {"range": (0, 1)})  # 0 on an episode's first step
_PASSIVE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_LARGEST_PARAMETER = 64  # numbers; a larger table is read from the environment


class StepSource(Source):
    is_simulator = True

    def __init__(self, env: Any, recording: Recording, is_last: bool) -> None:
        self.is_last = is_last  # whether there will be no further recording
        self.env, self._recording = _without_passive(env), recording
        self.root = Root.of(env.unwrapped)
        classes = [one for one in (*type(self.env).__mro__, *type(env.unwrapped).__mro__) if is_followed(one)]
        tops = {one.__module__.partition(".")[0] for one in classes} - {"gymnasium"}
        own = {one.__module__ for one in classes if one.__module__ != "gymnasium.core"}
        self.packages = sorted(tops | own | _modules_beside(own))
        methods = [vars(one).get(name) for one in classes for name in ("reset", "step")]
        self._assigned_later = effects.effects_of(methods, tuple(self.packages)).attributes
        self.wanted: dict[Slot, None] = {}  # every slot that was read
        self.readings: dict[Leaf, tuple[Slot, Formula]] = {}  # the slot and the moment that each stands for
        self._leaves: dict[Any, Leaf] = {}
        self._forms: dict[Slot, Any] = {}  # what each changed slot was taken to hold before the step

    def follow(self, run: Run) -> Any:
        self._forms = {}
        heap.holder_ref(run, self.root.holder)
        action = heap.adopt(run, slot := self._recording.given("action"), fetch(slot))
        return calls.call(run, get_attribute(run, heap.holder_ref(run, self.env), "step"), [action], {})

    def hold_forms(self, run: Run, goes_on: Formula) -> None:
        """What a step leaves for the next must be of the form that was assumed of it."""
        facts = logic.implied_by(goes_on, True)
        for slot, form in list(self._forms.items()):
            left = narrow(value_at(run, slot), facts)
            if not all(_has_form(run, one, form) for one in _options(left, facts)):
                run.known.irregular.setdefault(slot, f"`{names_of(slot)[0]}` holds values of different kinds or sizes")

    def _series(self, slot: Slot) -> Series | None:
        self.wanted[slot] = None
        return self._recording.series.get(slot)

    def moves(self, run: Run, slot: Slot) -> bool:
        series = self._series(slot)
        return slot in run.known.changed or bool(series and series.is_replaced_in_steps and slot[0] == self.root)

    def _may_vary(self, run: Run, slot: Slot) -> bool:
        """Of numbers."""
        series = self._series(slot)
        if (series and series.varies) or any(slot[:end] in run.known.changed for end in range(2, len(slot) + 1)):
            return True
        names = [step for step in slot[1:] if type(step) is str or len(slot) == 2]
        if any(name in run.known.unsure_names for name in names):
            return True
        return slot[0] == self.root and (any(name in self._assigned_later for name in names) or _is_compiled(slot))

    def may_move(self, run: Run, slot: Slot) -> bool:
        """Whether a call that is not followed could change it."""
        return _is_compiled(slot) or any(step in run.known.unsure_names for step in slot[1:])

    def is_live(self, run: Run, slot: Slot) -> bool:
        is_its_own = slot[0] == self.root and slot not in run.known.changed
        return is_its_own and ("live", slot) in run.answers

    def note_write(self, run: Run, array: Traced) -> None:
        slot, real = run.origins.get(id(array), (None, None))
        if slot and not _is_compiled(slot) and getattr(real, "base", None) is None:
            run.known.changed[slot] = None
            run.known.in_place[slot] = real
        effects.advance(run)

    def supply(self, run: Run, slot: Slot, value: Any) -> Any:
        if self.is_last and slot not in self._recording.series and slot[0] == self.root and not callable(value):
            return Unknown(f"the environment is too slow to learn whether `{names_of(slot)[0]}` changes")
        if type(value) in _PASSIVE:
            return heap.adopt(run, (*slot, "env"), value.env)
        if is_a(value, enum.Enum) and not is_a(value, int) and (member := self._member(run, slot, value)):
            return member
        table = heap.as_table(value)
        if table is None or not np.size(as_numpy(table)):
            return self._other(run, slot, value)
        array = as_numpy(table)
        if slot[0] == self._recording.latest:
            self._series(slot)
            return heap.as_read(run, slot, value, self._reading(slot, run.first_moment, array))
        if self._may_vary(run, slot) or (
            array.size > _LARGEST_PARAMETER and slot[0] == self.root and array.dtype.kind == "f"
        ):
            return self._state(run, slot, value, array)
        if array.dtype.kind == "b" or not np.isfinite(array).all() or (array.dtype.kind != "f" and array.shape):
            return NotImplemented if is_numeric(value) else heap.as_read(run, slot, value, formulas.constant(array))
        own = formulas.as_typed(array)
        leaf = self._leaves.setdefault(
            slot, Leaf("parameter", names_of(slot), own.shape, own if own.shape else float(own))
        )
        return heap.as_read(run, slot, value, reading(leaf))

    def _member(self, run: Run, slot: Slot, value: Any) -> Any:
        """An enumeration that changes is read by its `value`, if that is a number."""
        *others, last = members = list(type(value).__members__.values())
        if slot[0] != self.root or not self._may_vary(run, slot) or any(type(one.value) is not int for one in members):
            return None
        if slot in run.known.changed:
            self._forms[slot] = type(value)
        number = self._state(run, (*slot, "value"), value.value, np.asarray(value.value))
        for one in others:
            last = operators.select(
                run, operators.truth(run, operators.compare(run, "eq", number, one.value)), one, last
            )
        return last

    def _reading(self, slot: Slot, moment: Formula, array: Any) -> Formula:
        keys = {"range": (0, 1)} if array.dtype == bool else {}
        leaf = self._leaves.setdefault((slot, moment), Leaf("signal", names_of(slot), array.shape, keys=keys))
        self.readings[leaf] = slot, moment
        return reading(leaf)

    def _state(self, run: Run, slot: Slot, value: Any, array: Any) -> Any:
        series, name = self._series(slot), names_of(slot)[0]
        if slot[0] != self.root:
            return Unknown(f"it keeps state in `{name}`, which is no attribute of the environment", example=value)
        if series and (series.after is None or series.after.shape[1:] != array.shape):
            return Unknown(f"`{name}` holds values of different kinds or sizes")
        if series and series.after is not None and series.after.dtype.kind == "f" and type(value) is int:
            value = float(value)
        if slot in run.known.changed:
            self._forms[slot] = array.shape
            before = heap.as_read(run, slot, value, self._reading(slot, run.first_moment, array))
            return Choice(reading(STARTED), before, None) if series and series.is_none_at_resets else before
        run.answers["live", slot] = True
        assert run.moment.now.formula is not None
        now = heap.as_read(run, slot, copied(value), self._reading(slot, run.moment.now.formula, array))
        if is_writable(value) and (_is_compiled(slot) or not (series and series.is_replaced_in_steps)):
            example = now.now.value
            now.look_through(View(run.moment, lambda at: Operand(example, self._reading(slot, at.formula, array))))  # type: ignore[arg-type]
        return now

    def _other(self, run: Run, slot: Slot, value: Any) -> Any:
        """Anything but numbers is a constant or an unknown."""
        if (
            callable(value)
            and heap.is_constant(value)
            and slot not in run.known.changed
            and len(slot) == 2
            and slot[0] != self.root
        ):
            return NotImplemented
        series, name = self._series(slot), names_of(slot)[0]
        is_plain = heap.is_constant(value) or is_container(value)
        is_steady = not (series and series.varies_in(self._recording.before))
        cause = run.known.unsure_names.get(slot[-1]) if is_plain and not is_a(value, dict) else None
        if is_a(value, str | enum.Enum) and value is not ABSENT and slot[-1] in self._assigned_later:
            is_steady = False
        if is_a(value, dict) and slot not in run.known.changed and slot[0] == self.root:
            is_steady = is_steady or (
                series is not None
                and len({one[0] for one in series.values if type(one) is tuple}) == 1
                and self._keys_are_known(run, slot, series)
            )
        if is_container(value) and slot in run.known.changed:
            is_steady = False
        if cause or not is_steady:
            unknown = Unknown(
                cause or f"it reads `{name}`, which changes and is not a number or an array of one size", example=value
            )
            may_lack = value is ABSENT or (series and any(one is ABSENT for one in series.values))
            return Choice(formulas.unknown(unknown.cause), unknown, ABSENT) if may_lack else unknown
        if slot in run.known.changed:
            self._forms[slot] = value if is_plain else type(value)
        return NotImplemented

    @staticmethod
    def _keys_are_known(run: Run, slot: Slot, series: Series) -> bool:
        """Those that come and go are all written by the step, so each is looked at by itself."""
        keys = [one[1] for one in series.values if type(one) is tuple and len(one) > 1]
        return all((*slot, key) in run.known.changed for key in frozenset.union(*keys) - frozenset.intersection(*keys))


def _options(value: Any, facts: logic.Facts) -> list[Any]:
    value = narrow(value, facts)
    return (
        [one for side in (value.then, value.otherwise) for one in _options(side, facts)]
        if type(value) is Choice
        else [value]
    )


def _has_form(run: Run, value: Any, form: Any) -> bool:
    if type(form) is tuple:  # a shape
        return is_a(value, Unknown) or ((operand := arrays.packed(run, value)) is not None and operand.shape == form)
    if isinstance(form, type):
        return is_a(value, Unknown) or (value.cls if type(value) is Ref else type(value)) is form
    return value is form or (type(value) is type(form) is str and value == form)


def _without_passive(env: Any) -> Any:
    return _without_passive(env.env) if type(env) in _PASSIVE else env


def _is_compiled(slot: Slot) -> bool:
    """Whether compiled code keeps it, as MuJoCo does its data. MuJoCo's model stays as it is."""
    holders = [type(fetch(slot[:end])) for end in range(1, len(slot))]
    if any(one.__name__ == "MjModel" for one in holders):
        return False
    plain = (
        "builtins",
        "collections",
        "types",
        "argparse",
        "gymnasium",
        "numpy",
        "pandas",
        "omegaconf",
        "ml_collections",
    )
    return any(not is_followed(one) and one.__module__.partition(".")[0] not in plain for one in holders)


def _modules_beside(own: set[str]) -> set[str]:
    """The user's other files, which a module that is in no package imports."""
    found = set()
    for module in filter(None, map(sys.modules.get, own)):
        for value in list(vars(module).values()):
            name = value.__name__ if is_a(value, type(sys)) else value.__module__ if is_followed(value) else ""
            if name and "site-packages" not in (getattr(sys.modules.get(name), "__file__", None) or "site-packages"):
                found.add(name)
    return {
        name for name in found if is_followed(type("_", (), {"__module__": name})) and not name.startswith("rewardkg")
    }
