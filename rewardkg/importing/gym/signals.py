"""Say what `step` computed in terms of what can be read before it and after it, with no edit to the environment."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rewardkg.envs.signals import follow
from rewardkg.expr import syntax
from rewardkg.expr.nodes import Array
from rewardkg.expr.syntax import ExpressionError
from rewardkg.importing import formulas, sums, terms
from rewardkg.importing.arrays.libraries import is_numeric
from rewardkg.importing.endings import TERMINATED
from rewardkg.importing.formulas import LEAF, SELECT, Formula, Leaf, Untraceable, applied, reading, selected
from rewardkg.importing.gym.recording import Recording
from rewardkg.importing.gym.source import STARTED, StepSource
from rewardkg.importing.interpreter import arrays, heap
from rewardkg.importing.interpreter.branches import narrow
from rewardkg.importing.interpreter.effects import NEXT_MOMENT, effects_of
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import Choice, Ref, Traced, Unknown, is_a, is_container
from rewardkg.importing.interpreter.walking import value_at
from rewardkg.importing.names import is_of_a_reward
from rewardkg.importing.self_check import Compiled
from rewardkg.importing.slots import ABSENT, Slot, fetch, item_step, names_of, words_of
from rewardkg.spec.origins import Accessor, Key, parse_origin

_MOST_ELEMENTS = 400  # of an array whose elements are matched one by one
_LARGEST_KEPT = 60  # operations; what is larger and is stored counts as physics, and is read back


def left_behind(run: Run, source: StepSource, recording: Recording, obs: Any, info: Any) -> list[tuple[Slot, Formula]]:
    """List each number that can be read after the step, with where."""
    slots = [slot for slot in {**run.known.changed, **source.wanted} if slot[0] == source.root]
    roots = [(slot, value_at(run, slot)) for slot in slots]
    roots += [(recording.given("info"), info), (recording.given("obs"), obs)]
    for one in run.properties:  # one that would still give the same
        reads = effects_of([one.getter], tuple(source.packages)).reads
        is_stale = any(step in reads for slot in run.changes[one.changes :] for step in slot[1:])
        if one.slot[0] == source.root and one.moment is run.moment.now.formula and not is_stale:
            roots.append((one.slot, one.value))
    return [found for slot, value in roots for found in _numbers_in(run, slot, value, 0)]


def _numbers_in(run: Run, slot: Slot, value: Any, depth: int) -> Iterator[tuple[Slot, Formula]]:
    value = narrow(value, {})
    parts: list[tuple[Any, Any]] = []
    if type(value) is Choice and is_a(value.then, dict) and is_a(value.otherwise, dict):
        shared = [key for key in value.then if value.then[key] is value.otherwise.get(key, ABSENT)]
        parts = [(item_step(key), value.then[key]) for key in shared]
    elif is_a(value, Unknown):
        if value.number or "#truth" in value.parts:
            yield from [(slot, value.number.now.formula)] if value.number else []
            yield from [(slot, value.parts["#truth"])] if "#truth" in value.parts else []
        for key, part in value.parts.items():
            if key[0] == "#item" and key[1][0] in "'-0123456789":
                parts.append((item_step(ast.literal_eval(key[1])), part))
            elif type(key) is tuple and key[1] is run.moment.now.formula and key[0][0] != "#":
                parts.append((key[0], part))
    elif is_a(value, dict):
        parts = [(item_step(key), item) for key, item in value.items()]
    elif type(value) is Ref and value.slot is None:
        parts = list(heap.shadow_of(run, value).items())
    elif type(value) is Traced or is_container(value):
        is_flat = type(value) is Traced or all(type(one) is Traced or is_numeric(one) for one in value)
        if is_flat and (operand := arrays.packed(run, value)) and operand.varies and operand.formula:
            yield slot, operand.formula
        if is_a(value, tuple | list) and (not is_flat or any(type(one) is Traced and one.is_writable for one in value)):
            parts = list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    for step, part in parts[:_MOST_ELEMENTS] if depth < 4 else ():
        yield from _numbers_in(run, (*slot, step), part, depth + 1)


class Signals:
    """Turns the values that a step reads into signals.

    `is_late` says whether a value that is read between two calls to compiled code is taken for the one after the step
    or the one before it. With None it is unknown.
    """

    def __init__(
        self, run: Run, source: StepSource, recording: Recording, left: list[tuple[Slot, Formula]], is_late: bool | None
    ) -> None:
        self._run, self._source, self._recording, self._is_late = run, source, recording, is_late
        self.now: dict[Slot, Leaf] = {}
        self._earlier: dict[Slot, Leaf] = {}
        self._left: dict[Slot, Formula] = {}
        self._wholes: dict[Formula, list[Slot]] = {}
        self._elements: dict[Formula, tuple[Slot, int]] = {}
        self.ended: Formula | None = None  # what `step` gives as `terminated`
        self.has_guessed = False
        for slot, formula in left:
            series = recording.series.get(slot)
            if series and series.after is not None and series.after.shape[1:] == formula.shape:
                self._left.setdefault(slot, formula)
                self._wholes.setdefault(formula, []).append(slot)
                for place, element in enumerate(_elements_of(formula) if formula.cause and formula.shape else ()):
                    self._elements.setdefault(element, (slot, place))

    def origin_of(self, slot: Slot) -> str | None:
        """Give the `from` that reads a slot, if there is one."""
        steps = list(slot[1:])
        text = "env" if slot[0] == self._source.root else str(steps.pop(0))
        for step in steps:
            if type(step) is Accessor:
                text += f".{step.method}({step.argument!r})".replace("'", '"')
            elif isinstance(step, str) and (type(step) is str or step.isidentifier()):
                text += f".{step}"
            else:
                text += f'["{step}"]' if type(step) is Key else f"[{step}]"
        try:
            origin = parse_origin(text)
            root = slot[0].holder if origin.root == "env" else slot[0].holder[origin.root]
            is_same = np.array_equal(
                follow(root, origin.path, attributes=origin.root == "env"), fetch(slot), equal_nan=True
            )
        except (ExpressionError, LookupError, AttributeError, TypeError, ValueError):
            return None
        return text if is_same else None

    def after(self, slot: Slot) -> Formula:
        if slot not in self.now:
            values, origin = self._recording.series[slot].after, self.origin_of(slot)
            if values is None or origin is None:
                return formulas.unknown(
                    f"no `from` of a signal can read `{'.'.join(words_of(slot))}`", np.shape(fetch(slot))
                )
            bounds = (0, 1) if values.dtype == bool else self._recording.known_range(slot, origin)
            keys: dict[str, Any] = {"from": origin, "range": bounds}
            if self._recording.series[slot].at(self._recording.resets) is None and not origin.startswith("action"):
                keys["initial"] = 0
            self.now[slot] = Leaf("signal", names_of(slot), values.shape[1:], keys=keys)
        return reading(self.now[slot])

    def _before(self, slot: Slot) -> Formula:
        series, now = self._recording.series[slot], self.after(slot)
        if series.before is None and not series.is_none_at_resets:
            return formulas.unknown(
                f"it reads `{names_of(slot)[0]}` from the step before, and a reset does not set it", now.shape
            )
        if now.cause:
            return now
        earlier = Leaf(
            "signal",
            [f"prev_{names_of(slot)[0]}"],
            now.shape,
            keys=now.detail.keys,
            written=applied("prev", now.shape, now),
        )
        return reading(self._earlier.setdefault(slot, earlier))

    def resolved(self, roots: list[Formula]) -> dict[Formula, Formula]:
        """What each of their parts is, in signals."""
        is_of_the_past: set[Formula] = set()

        def change(old: Formula, new: Formula) -> Formula:
            if old.operator == LEAF and old.detail in self._source.readings:
                new = self._reading(old, *self._source.readings[old.detail])
                is_of_the_past.update([new] if new.operator == LEAF and new.detail.written else [])
            elif any(arg in is_of_the_past for arg in new.args):
                is_of_the_past.add(new)
            if new.cause:
                return self._rescued(old, new)
            return self._read_back(old, new) if new in is_of_the_past and old.args else new

        new = formulas.rewritten(roots, change)
        self._run.names.follow(new)
        return new

    def _read_back(self, old: Formula, new: Formula) -> Formula:
        """A spec says how the state is paid for, and not how it moves."""
        for slot, left in self._left.items():
            is_an_element = left.operator == syntax.LIST and len(left.shape) == 1 and old in left.args
            if (left is old or is_an_element) and self._is_physics(slot, new) and not (read := self.after(slot)).cause:
                return read if left is old else selected(read, left.args.index(old))
        return new

    def _is_physics(self, slot: Slot, formula: Formula) -> bool:
        """State that moves on from its own earlier value."""
        if slot[0] != self._source.root or is_of_a_reward(names_of(slot)[0]) or formula.operator == SELECT:
            return False
        parts = formulas.parts([formula])
        return len(parts) > _LARGEST_KEPT or (slot in self._earlier and reading(self._earlier[slot]) in parts)

    def _reading(self, old: Formula, slot: Slot, moment: Formula) -> Formula:
        series = self._recording.series.get(slot)
        if series is None:
            return formulas.unknown(f"`{names_of(slot)[0]}` could not be watched", old.shape)
        if slot[0] != self._source.root or slot in self._wholes.get(old, ()):
            return self.after(slot)
        is_assigned = any(slot[:end] in self._run.known.changed for end in range(2, len(slot) + 1))
        is_still = not series.changes_in_steps and not is_assigned and not self._source.may_move(self._run, slot)
        if is_still:
            return self.after(slot)
        if moment is self._run.first_moment:
            return self._before(slot)
        later = self._run.moment.now.formula
        while later and later is not moment and later.operator == NEXT_MOMENT:
            later = later.args[0]
        may_guess = self._is_late is False or (self._is_late and later is moment)
        if self._wholes.get(old) or is_assigned or not may_guess:
            return formulas.unknown(
                f"it reads `{names_of(slot)[0]}` in the middle of the step, and that may change again", old.shape
            )
        self.has_guessed = True  # every step makes the same calls after it, so a rollout will tell
        return self.after(slot) if self._is_late else self._before(slot)

    def _rescued(self, old: Formula, new: Formula) -> Formula:
        """What has no formula may still be left where it can be read."""
        if old is self.ended and terms.is_unknown(new):
            return reading(TERMINATED)
        for slot in self._wholes.get(old, ()):
            if not (read := self.after(slot)).cause:
                if not any(map(is_of_a_reward, words_of(slot)[-2:])):
                    return read
                if terms.is_unknown(new) and not old.shape and not is_a_total_of_parts(new):
                    return terms.opaque_signal(list(read.detail.names), str(new.cause), read.detail.keys["from"])
        places = list(map(self._elements.get, _elements_of(old)))
        if not places or not all(places) or len(slots := {one[0] for one in places if one}) > 1:
            return new
        if (read := self.after(slot := slots.pop())).cause or is_of_a_reward(names_of(slot)[0]):
            return new
        return selected(read, np.reshape([one[1] for one in places if one], old.shape))

    def define_earlier_values(self, roots: list[Formula]) -> None:
        """Where a step leaves `prev_dist = dist`, and a reset does too, `prev_dist` is `prev(dist)`."""
        read = set(formulas.leaves(roots))
        for slot, leaf in list(self._earlier.items()):
            if leaf not in read or slot not in self._left:
                continue
            formula = self.resolved([self._left[slot]])[self._left[slot]]
            inner = [one for one in formulas.leaves([formula]) if one.kind != "parameter"]
            if (
                formula.cause
                or not inner
                or any(one not in self.now.values() or one is self.now[slot] or "initial" in one.keys for one in inner)
            ):
                continue
            series = self._recording.series[slot]
            states = self._recording.after if series.is_none_at_resets else range(len(series.values))
            values = {one: self._recording.series[at].at(states) for at, one in self.now.items() if one in inner}
            # That a flag was false at each reset does not show that a reset computes it.
            others = (self._recording.series[at] for at, one in self.now.items() if one in inner)
            resets = self._recording.resets
            if (
                not series.is_none_at_resets
                and not series.varies_in(resets)
                and any(one.varies_in(resets) for one in others)
            ):
                continue
            if (expected := series.at(states)) is not None and all(one is not None for one in values.values()):
                try:
                    if not Compiled([formula]).difference(values, len(states), [expected.astype(float)]):  # type: ignore[arg-type]
                        leaf.written = applied("prev", leaf.shape, formula)
                except Untraceable:
                    continue

    def recorded(self, leaves: list[Leaf]) -> dict[Leaf, Array]:
        """Give the leaves' recorded values, with a row for each step."""
        recording = self._recording
        found: dict[Leaf, Any] = {STARTED: np.array(recording.step_numbers) > 1}
        found[TERMINATED] = recording.series[recording.given("terminated")].after
        by_origin: dict[str, Any] = {leaf.keys["from"]: recording.series[slot].after for slot, leaf in self.now.items()}
        by_origin["reward"] = recording.series[recording.given("reward")].after
        for slot, leaf in self._earlier.items():
            values = [recording.series[slot].values[state] for state in recording.before]
            found[leaf] = (
                np.array([np.zeros(leaf.shape) if one is None else one for one in values]) if leaf in leaves else None
            )
        return {leaf: found[leaf] if leaf in found else by_origin[leaf.keys["from"]] for leaf in leaves}


def _elements_of(formula: Formula) -> list[Formula]:
    size = math.prod(formula.shape)
    return [selected(formula, place) for place in range(size if size <= _MOST_ELEMENTS else 0)]


def is_a_total_of_parts(formula: Formula) -> bool:
    """Then the parts that are known are worth keeping."""
    return any(not terms.is_unknown(one.formula) for one in sums.addends(formula))
