"""Loops are written out. One whose number of turns depends on the data leaves unknown whatever it may change."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable
from typing import Any

from rewardkg.importing import logic
from rewardkg.importing.interpreter import expressions, items, operators, statements
from rewardkg.importing.interpreter.branches import Test, blur, branch
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.values import BROKE, RETURNED, SKIPPED, Frame, Unknown, is_a
from rewardkg.importing.names import is_of_a_reward

_MOST_WORK, _MOST_IN_PHYSICS = 20_000, 1000  # operations in one loop


def has_left(run: Run, frame: Frame, flags: Iterable[str] = (RETURNED, BROKE, SKIPPED)) -> Test:
    tests = [operators.truth(run, value) for flag in flags if (value := frame.variables.get(flag, False)) is not False]
    return functools.reduce(logic.either, map(operators.as_formula, tests)) if tests else False


def for_each(
    run: Run, frame: Frame, node: ast.For | ast.comprehension, source: Any, body: Callable[[], Any], otherwise: Any = ()
) -> None:
    def turn(item: Any) -> None:
        statements.assign(run, frame, node.target, item)
        body()

    def written_out() -> Iterable[Callable[[], Any]]:
        return (functools.partial(items.if_present, run, item, turn) for item in found)

    found = items.iterate(run, source)
    cause = found.cause if is_a(found, Unknown) else None
    _loop(run, frame, node, cause, written_out, lambda why: turn(Unknown(why, (source, found))), otherwise)


def repeat(run: Run, frame: Frame, node: ast.While) -> None:
    def body() -> None:
        statements.run_block(run, frame, node.body)

    def written_out() -> Iterable[Callable[[], Any] | None]:
        while (goes_on := _known(run, expressions.condition(run, frame, node.test))) is not False:
            yield body if goes_on and _known(run, has_left(run, frame, (RETURNED, BROKE))) is not None else None

    def any_turn(_: str) -> None:
        branch(run, expressions.condition(run, frame, node.test), body)

    _loop(run, frame, node, None, written_out, any_turn, node.orelse)


def _known(run: Run, test: Test) -> bool | None:
    return test if isinstance(test, bool) else logic.decided(test, run.facts)


def _loop(
    run: Run,
    frame: Frame,
    node: ast.AST,
    cause: str | None,
    written_out: Callable[[], Iterable[Callable[[], Any] | None]],
    any_turn: Callable[[str], None],
    otherwise: list[ast.stmt],
) -> None:
    def clear(flag: str) -> None:
        run.journal.write(frame.variables, flag, False)

    def after_the_last(turn: Callable[[], Any]) -> None:
        branch(run, has_left(run, frame, (RETURNED, BROKE)), lambda: None, turn)
        clear(SKIPPED)

    too_long = run.because("it has a loop that is too long to follow")
    by_the_data = run.because("the number of turns of a loop depends on the data")
    clear(BROKE)
    clear(SKIPPED)
    cause = cause or (too_long if node in run.known.too_long else None)
    is_physics = run.source.is_simulator and not is_of_a_reward(frame.name)
    mark, work = run.journal.mark(), run.work
    for turn in () if cause else written_out():
        run.work += 1
        if turn is None or run.work - work > (_MOST_IN_PHYSICS if is_physics else _MOST_WORK):
            cause = by_the_data if turn is None else too_long
            run.known.too_long.update([node] if turn else [])
            run.journal.undo(mark)
            run.work = work
            break
        after_the_last(turn)
        if _known(run, has_left(run, frame, (RETURNED, BROKE))):
            break
    if cause:
        blur(run, cause, lambda: after_the_last(lambda: any_turn(cause)))
    broke = has_left(run, frame, [BROKE])
    clear(BROKE)
    clear(SKIPPED)
    if otherwise:
        branch(run, broke, lambda: None, lambda: statements.run_block(run, frame, otherwise))
