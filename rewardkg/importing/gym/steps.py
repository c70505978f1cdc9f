"""Follow an environment's `step`, and give its reward and endings as formulas that a rollout has confirmed."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewardkg.importing import formulas, logic, terms
from rewardkg.importing.endings import TERMINATED, reasons_to_end
from rewardkg.importing.formulas import LEAF, SELECT, Formula, Leaf, Untraceable, constant, elementwise, reading
from rewardkg.importing.gym.recording import Recording
from rewardkg.importing.gym.signals import Signals, left_behind
from rewardkg.importing.gym.source import STARTED, StepSource
from rewardkg.importing.interpreter import arrays, items, operators
from rewardkg.importing.interpreter.branches import narrow
from rewardkg.importing.interpreter.run import Knowledge, Run, settled
from rewardkg.importing.interpreter.values import Choice, Unknown, cause_in, is_a
from rewardkg.importing.names import Names
from rewardkg.importing.self_check import Compiled
from rewardkg.importing.slots import Slot
from rewardkg.importing.writer import as_in_a_spec
from rewardkg.spec.fields import is_by_element

_MOST_RECORDINGS, _SECONDS_OF_RECORDING = 4, 2.5
_MOMENT = re.compile(r"_(before|after|old|new)$|^(prev|previous|last|old|new|next)_")


@dataclass
class Step:
    """What was read from an environment's `step`. `reward` may have unknown parts."""

    reward: Formula
    reasons_to_end: list[Formula] = field(default_factory=list)
    time_limit: tuple[int, str] | None = None
    names: Names = field(default_factory=Names)
    pinned: set[Leaf] = field(default_factory=set)
    unused: dict[str, Formula] = field(default_factory=dict)
    info_keys: list[str] = field(default_factory=list)
    updates: dict[Leaf, Formula] = field(default_factory=lambda: {STARTED: constant(1)})


@dataclass
class _Followed:
    reward: Formula
    terminated: Formula
    truncated: Formula
    left: list[tuple[Slot, Formula]]
    info_keys: list[str]


def read_step(env: Any, recording: Recording, dt: float | None) -> Step:
    """Following the code shows which slots to record, and their recording may lead the next pass to further ones."""
    recording.start()
    known = Knowledge()
    for turn in itertools.count():
        source = StepSource(env, recording, turn == _MOST_RECORDINGS or recording.seconds > _SECONDS_OF_RECORDING)
        known = known.for_new_objects()
        try:
            run, followed = settled(source, known, functools.partial(_follow, source, recording))
        except Untraceable as fault:
            recording.record(())
            return Step(formulas.unknown(str(fault)))
        unwatched = {*source.wanted, *(slot for slot, _ in followed.left)} - recording.series.keys()
        if source.is_last or not unwatched:
            break
        recording.record(unwatched)
    for is_late in (True, False, None):  # a guess counts only if the whole reward then agrees
        step, has_guessed = _in_signals(run, source, recording, followed, dt, is_late)
        if not has_guessed or not terms.is_unknown(step.reward):
            break
    return step


def _follow(source: StepSource, recording: Recording, run: Run) -> _Followed:
    given = items.listed(run, source.follow(run), 5)
    if is_a(given, Unknown) or len(given) != 5:
        given = [Unknown(cause_in(given) or "its `step` could not be followed")] * 5
    obs, reward, terminated, truncated, info = given
    flags = [operators.as_formula(operators.truth(run, one)) for one in (terminated, truncated)]
    source.hold_forms(run, logic.negated(logic.either(*flags)))
    keys = [key for one in (info.options() if type(info) is Choice else [info]) if is_a(one, dict) for key in one]
    return _Followed(_number(run, reward), flags[0], flags[1], left_behind(run, source, recording, obs, info), keys)


def _number(run: Run, value: Any) -> Formula:
    value = narrow(value, {})
    if type(value) is Choice:
        return logic.chosen(value.test, _number(run, value.then), _number(run, value.otherwise))
    operand = arrays.packed(run, value.as_number() if is_a(value, Unknown) else value)
    if operand is None or np.prod(operand.shape) != 1:
        return formulas.unknown(cause_in(value) or "its reward is no number on some path")
    return formulas.selected(operand.formula or constant(operand.value), 0)


def _in_signals(
    run: Run, source: StepSource, recording: Recording, followed: _Followed, dt: float | None, is_late: bool | None
) -> tuple[Step, bool]:
    signals = Signals(run, source, recording, followed.left, is_late)
    reasons, limits = [], []
    for test, kind in ((followed.terminated, "terminate"), (followed.truncated, "truncate")):
        for reason in reasons_to_end(test, run.names):
            steps = _time_limit(reason, source, recording, dict(followed.left))
            limits += [(steps, kind)] if steps else []
            reasons += [reason] if not steps and kind == "terminate" else []
    unused = run.unused
    signals.ended = followed.terminated if followed.terminated.varies else None
    new = signals.resolved([followed.reward, *unused.values(), *reasons])
    step = Step(new[followed.reward], [new[one] for one in reasons], min(limits, default=None), run.names, run.pinned)
    step.unused = {name: new[one] for name, one in unused.items() if not new[one].cause and new[one].args}
    if new[followed.reward].operator == LEAF and new[followed.reward].detail.kind == "signal" and followed.reward.cause:
        step.reward = formulas.unknown(followed.reward.cause)  # to read the reward itself back is no formula
    step.info_keys = followed.info_keys
    _confirm(step, signals, recording)
    signals.define_earlier_values([step.reward, *step.reasons_to_end])
    _polish(step, dt)
    return step, signals.has_guessed


def _confirm(step: Step, signals: Signals, recording: Recording) -> None:
    def difference(formula: Formula, name: str) -> str | None:
        expected = recording.series[recording.given(name)].after
        assert expected is not None
        try:
            compiled = Compiled([formula])
        except Untraceable as fault:
            return str(fault)
        found = compiled.difference(signals.recorded(compiled.leaves), len(expected), [expected.astype(float)])
        return found and f"on a rollout it gave {found[0]:.6g} where the formula of its code gave {found[1]:.6g}"

    if not terms.is_unknown(step.reward) and (cause := difference(step.reward, "reward")):
        step.reward = formulas.unknown(cause)
    ended = reading(TERMINATED)
    step.reasons_to_end = [
        ended if reason.cause or difference(logic.either(reason, ended), "terminated") else reason
        for reason in step.reasons_to_end
    ]


def _time_limit(test: Formula, source: StepSource, recording: Recording, left: dict[Slot, Formula]) -> int | None:
    """The step on which `counter >= limit` first holds, if each step adds 1 to the counter."""
    varying = [leaf for leaf in formulas.leaves([test]) if leaf.kind != "parameter"]
    if test.operator not in (">=", ">", "==", "<=", "<") or len(varying) != 1 or varying[0] not in source.readings:
        return None
    slot, counter = source.readings[varying[0]][0], reading(varying[0])
    counts = series.before if (series := recording.series.get(slot)) else None
    for sign, operator in ((1, "+"), (-1, "-")):
        if counts is not None and not counter.shape and left.get(slot) is elementwise(operator, counter, constant(1)):
            starts = set((counts - sign * (np.array(recording.step_numbers) - 1)).tolist())
            with contextlib.suppress(Untraceable):
                steps = np.arange(100_000)
                (holds,) = Compiled([test]).values({varying[0]: min(starts) + sign * steps}, len(steps))
                return int(holds.argmax()) + 1 if len(starts) == 1 and holds.any() and not holds[0] else None
    return None


def _polish(step: Step, dt: float | None) -> None:
    """The environment's own time step is `dt`, and an element that the author names is a signal."""
    roots = [step.reward, *step.reasons_to_end, *step.unused.values()]
    first = as_in_a_spec(roots, step.names, step.pinned)
    clock = reading(Leaf("parameter", ["dt"], (), dt, written="dt"))
    elements: dict[tuple[Formula, int], Formula] = {}
    for part in formulas.parts(first.values()):
        whole, place = _element_of(part)
        if (
            whole
            and (name := _MOMENT.sub("", step.names.best(part) or ""))
            and whole.detail.keys["from"].startswith("env")
        ):
            keys = whole.detail.keys | {"from": f"{whole.detail.keys['from']}[{place}]"}
            if keys.get("range") and is_by_element(keys["range"]):
                keys["range"] = None if keys["range"][place] == [None, None] else keys["range"][place]
            elements.setdefault(
                (whole, place), reading(Leaf("signal", [name, f"{whole.detail.names[0]}_{name}"], (), keys=keys))
            )

    def change(old: Formula, new: Formula) -> Formula:
        whole, place = _element_of(old)
        if whole and (signal := elements.get((whole, place))):
            return formulas.applied("prev", (), signal) if old.args[0].operator == "prev" else signal
        names = old.detail.names[:1] if old.operator == LEAF else step.names.given.get(old, ())
        if dt and not old.varies and not old.shape and {"dt", "tau"} & set(names):
            with contextlib.suppress(Untraceable):
                return clock if np.isclose(Compiled([old]).values({}, 1)[0][0], dt, rtol=1e-9, atol=0) else new
        return new

    second = formulas.rewritten(first.values(), change)
    step.names.follow(second)
    step.reward, step.reasons_to_end = second[first[step.reward]], [second[first[one]] for one in step.reasons_to_end]
    step.unused = {name: second[first[one]] for name, one in step.unused.items()}


def _element_of(part: Formula) -> tuple[Formula | None, int]:
    """The vector signal that it is one element of, now or a step ago, and its place there."""
    whole = part.args[0] if part.operator == SELECT and not part.shape else part
    whole = whole.args[0] if whole.operator == "prev" else whole
    if (
        part.operator == SELECT
        and not part.shape
        and whole.operator == LEAF
        and "from" in whole.detail.keys
        and len(whole.shape) == 1
    ):
        return whole, int(part.detail)
    return None, 0
