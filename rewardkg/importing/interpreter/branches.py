"""Follow both sides of a branch on the data and merge them, or make unknown all that a piece of code may change."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewardkg.importing import formulas, logic, sums
from rewardkg.importing.arrays.batch_axis import Operand
from rewardkg.importing.arrays.libraries import as_numpy, is_writable, like
from rewardkg.importing.formulas import CONSTANT, Formula, Untraceable
from rewardkg.importing.interpreter.journal import WHOLE, Change
from rewardkg.importing.interpreter.run import Raised, Run, Unfollowable
from rewardkg.importing.interpreter.values import (
    LOST,
    Choice,
    Lost,
    Scope,
    Traced,
    Unknown,
    is_a,
    is_number,
    loss_of,
    operand_of,
)
from rewardkg.importing.slots import ABSENT

Test = Formula | bool
_MOST_OPTIONS = 40  # of a Choice
_MOST_ROUNDS = 6


def narrow(value: Any, facts: logic.Facts) -> Any:
    """The value as it is where these facts hold."""
    while type(value) is Choice and (answer := logic.decided(value.test, facts)) is not None:
        value = value.then if answer else value.otherwise
    if type(value) is Traced and facts and not value.is_writable and (now := value.now).formula and not now.shape:
        formula = logic.narrowed(now.formula, facts)
        if now.kind == "b" and (answer := logic.decided(formula, facts)) is not None:
            return like(now.value, answer)
        if formula.operator == CONSTANT:
            return like(now.value, formula.detail)
        return value if formula is now.formula else Traced(Operand(now.value, formula))
    if is_a(value, Unknown):
        return value.number if value.number and value.number.now.shape else value
    return loss_of(value) or value


def branch(run: Run, test: Test, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None) -> Any:
    answer = test if isinstance(test, bool) else logic.decided(test, run.facts)
    if answer is not None:
        return then() if answer else otherwise()
    assert isinstance(test, Formula)
    sides, outside = [], run.facts
    run.work += 1
    if run.work > run.most_work:
        raise Unfollowable(run.because("it has too many branches to follow"))
    for holds, work in ((True, then), (False, otherwise)):
        mark, run.facts = run.journal.mark(), outside | logic.implied_by(test, holds)
        try:
            sides.append((work(), run.journal.undo(mark)))
        except Raised:
            run.journal.undo(mark)
        finally:
            run.facts = outside
    if not sides:
        raise Raised
    if len(sides) == 1:
        for change in sides[0][1].values():
            run.journal.write(change.holder, change.key, change.new)
        return sides[0][0]
    (first, ours), (second, theirs) = sides
    # Arrays come first, since a variable may hold one array or another.
    for place, change in sorted((ours | theirs).items(), key=lambda entry: type(entry[1].holder) is not Traced):
        a, b = (side[place].new if place in side else change.old for side in (ours, theirs))
        run.journal.write(change.holder, change.key, _merged_content(run, test, change, a, b))
    return merged(run, test, first, second)


def split(run: Run, values: Sequence[Any], work: Callable[..., Any]) -> Any:
    """Call `work(*values)`, for each option of each value that is a Choice."""
    values = [narrow(value, run.facts) for value in values]
    for place, value in enumerate(values):
        if type(value) is Choice:
            a, b = ([*values[:place], side, *values[place + 1 :]] for side in (value.then, value.otherwise))
            return branch(run, value.test, lambda a=a: split(run, a, work), lambda b=b: split(run, b, work))  # type: ignore[misc]
    return work(*values)


def _merged_content(run: Run, test: Formula, change: Change, a: Any, b: Any) -> Any:
    holder = change.holder
    if type(holder) is Traced:
        return _merged_operand(run, test, a, b)
    if change.key is WHOLE:
        return _merged_items(run, test, holder, a, b)
    if a is ABSENT or b is ABSENT:
        if type(holder) is Scope:  # reading it where it is not set would raise
            return b if a is ABSENT else a
        if hasattr(holder, "original"):
            a, b = (holder.original(change.key) if one is ABSENT else one for one in (a, b))
    result = merged(run, test, a, b)
    if isinstance(change.key, str) and type(result) is Traced and not change.key.startswith("#"):
        run.names.hand_over(
            change.key, [operand_of(one).formula for one in (a, b) if type(one) is Traced], result.now.formula
        )
    return result


def _merged_items(run: Run, test: Formula, holder: Any, a: list[Any], b: list[Any]) -> list[Any]:
    is_bounded = isinstance(holder, deque) and holder.maxlen is not None and len(a) != len(b)
    if loss_of(a) or loss_of(b) or isinstance(holder, set) or is_bounded:
        loss = loss_of(a) or loss_of(b)
        return [Lost(loss.cause if loss else _cause_of(run, test), (*a, *b))]
    longest = max(len(a), len(b))
    run.work += longest / 10
    a, b = ([*side, *[ABSENT] * (longest - len(side))] for side in (a, b))
    return [merged(run, test, one, other) for one, other in zip(a, b, strict=True)]


def _cause_of(run: Run, test: Formula) -> str:
    return test.cause or run.because("it chooses between objects by the data")


def merged(run: Run, test: Formula, a: Any, b: Any) -> Any:
    """Give `a if test else b`."""
    if a is b:
        return a
    a, b = (narrow(side, logic.implied_by(test, holds)) for side, holds in ((a, True), (b, False)))
    if a is b or (type(a) is type(b) and type(a) in (bool, int, float, str) and a == b):
        return a
    if is_number(a) and is_number(b) and (first := operand_of(a)).shape == (second := operand_of(b)).shape:
        result = Traced(_merged_operand(run, test, first, second))
        for side in (a, b):
            if type(side) is Traced and side.is_writable:
                result.aliases.append(side.root)
                side.root.aliases.append(result)
        return result
    if is_a(a, tuple) and type(a) is type(b) and len(a) == len(b):
        return tuple.__new__(type(a), [merged(run, test, one, other) for one, other in zip(a, b, strict=True)])
    choice = Choice(test, a, b)
    if len(list(choice.options())) > _MOST_OPTIONS or (is_a(a, Unknown) and is_a(b, Unknown)):
        return run.unknown("it chooses between many objects by the data", a, b)
    return choice


def _merged_operand(run: Run, test: Formula, a: Operand, b: Operand) -> Operand:
    if a is b:
        return a
    example = max(a, b, key=lambda one: "buif".index(one.kind)).value  # the wider type
    if not is_writable(example) and (is_writable(a.value) or is_writable(b.value)):
        example = np.asarray(example)
    try:
        if a.shape != b.shape or 0 in a.shape:
            raise Untraceable("the size of an array depends on the data")
        if a.formula is None and b.formula is None and np.array_equal(as_numpy(a.value), as_numpy(b.value)):
            return a
        has_rows = run.batch.size and a.shape[:1] == (run.batch.size,) and a.axis is None and b.axis is None
        if has_rows:
            sides, axis = [run.batch.formula(side, a.shape, 0) for side in (a, b)], 0
        else:
            sides, axis = run.batch.broadcast([a, b])  # type: ignore[assignment]
    except Untraceable as fault:
        return run.unknown_operand(example, test.cause or run.because(str(fault)))
    first = logic.narrowed(sides[0], logic.implied_by(test, True))
    second = logic.narrowed(sides[1], logic.implied_by(test, False))
    return Operand(example, logic.chosen(test, first, second, a.kind == b.kind == "b" and not a.shape), axis)


def blur(run: Run, cause: str, work: Callable[[], Any]) -> None:
    """Make unknown whatever `work` changes. It is for code that may run any number of times, or only in part."""
    seen: set[tuple[int, Any]] = set()
    for _ in range(_MOST_ROUNDS):
        mark, run.catching = run.journal.mark(), run.catching + 1
        outside, run.facts = run.facts, run.facts | {formulas.unknown(cause): True}
        try:
            work()
        finally:
            run.catching, run.facts = run.catching - 1, outside
        changes = run.journal.undo(mark)
        for change in changes.values():
            run.write(change.holder, change.key, _blurred(run, cause, change))
        if changes.keys() <= seen:
            return
        seen |= changes.keys()
    raise Unfollowable(cause)


def _blurred(run: Run, cause: str, change: Change) -> Any:
    holder, key, old, new = change
    if type(holder) is Traced:
        return _blurred_operand(run, cause, old, new)
    if key is WHOLE:
        return [Lost(cause, (*old, *new))]
    if key is LOST:
        return new
    if old is ABSENT and hasattr(holder, "original"):
        old = holder.original(key)
    elif (old is ABSENT or new is ABSENT) and type(holder) is not Scope:
        return Choice(formulas.unknown(cause), Unknown(cause, (old, new)), ABSENT)
    if is_number(old) and is_number(new) and operand_of(old).shape == operand_of(new).shape:
        result = Traced(_blurred_operand(run, cause, operand_of(old), operand_of(new)))
        result.aliases += [one.root for one in (old, new) if type(one) is Traced and one.is_writable]
        return result
    return Unknown(cause, (old, new))


def _blurred_operand(run: Run, cause: str, old: Operand, new: Operand) -> Operand:
    """A total that was only added to keeps its earlier terms."""
    result = run.unknown_operand(max(old, new, key=lambda one: "buif".index(one.kind)).value, cause)
    is_alike = old.axis == result.axis and old.shape == new.shape and old.kind != "b"
    if is_alike and old.formula and new.formula and result.formula and sums.extends(new.formula, old.formula):
        return Operand(result.value, formulas.elementwise("+", old.formula, result.formula), old.axis)
    return result


def lose(run: Run, container: Any, cause: str) -> None:
    """Forget what is in a list, a set or a dictionary."""
    if isinstance(container, dict):
        run.write(container, LOST, Lost(cause, list(container.values())))
    else:
        run.write(container, WHOLE, [Lost(cause, tuple(container))])
