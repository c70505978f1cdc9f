"""Python's statements, and the bodies of functions."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import sys
from typing import Any

from rewardkg.importing.interpreter import attributes, calls, expressions, heap, items, loops, operators
from rewardkg.importing.interpreter.branches import blur, branch
from rewardkg.importing.interpreter.run import Raised, Run, Unfollowable
from rewardkg.importing.interpreter.source_code import BINARY, Function, is_library, module_of, variables_of
from rewardkg.importing.interpreter.values import (
    BROKE,
    RETURNED,
    SKIPPED,
    Closure,
    Frame,
    Once,
    Scope,
    Traced,
)
from rewardkg.importing.names import is_of_a_reward
from rewardkg.importing.slots import ABSENT, Root, item_step

_RESULT = "#result"


def run_function(run: Run, function: Any, tree: Function, args: list[Any], options: dict[str, Any]) -> Any:
    run.file = function.__code__.co_filename
    frame = Frame(function, function.__name__, Scope(), frozenset(), first=args[0] if args else None)
    return _run_body(run, frame, tree, args, options, defaults_of(run, function))


def defaults_of(run: Run, function: Any) -> dict[str, Any]:
    def adopted(slot: Any, value: Any) -> Any:
        is_parameter = type(value) is float and run.depth == 1  # of the reward function itself
        return value if heap.is_constant(value) and not is_parameter else heap.adopt(run, slot, value)

    code, found = function.__code__, {}
    positional = function.__defaults__ or ()
    names = code.co_varnames[code.co_argcount - len(positional) : code.co_argcount]
    for place, (name, value) in enumerate(zip(names, positional, strict=True)):
        slot = (Root.of(function, name), "__defaults__", place)
        found[name] = adopted(slot, value)
    for name, value in (function.__kwdefaults__ or {}).items():
        slot = (Root.of(function, name), "__kwdefaults__", item_step(name))
        found[name] = adopted(slot, value)
    return found


def run_closure(run: Run, closure: Closure, args: list[Any], options: dict[str, Any]) -> Any:
    outer, place = closure.frame, (run.file, run.line, run.depth)
    run.file, run.depth = outer.function.__code__.co_filename, run.depth + 1
    try:
        if run.depth > 40:
            raise Unfollowable(run.because("a function calls itself too often"))
        frame = Frame(outer.function, getattr(closure.node, "name", ""), Scope(), frozenset(), outer, outer.first)
        return _run_body(run, frame, closure.node, args, options, closure.defaults)
    finally:
        run.file, run.line, run.depth = place


@functools.lru_cache(maxsize=4096)
def _signature(tree: Function) -> inspect.Signature:
    given, kinds = tree.args, inspect.Parameter
    groups = [
        (given.posonlyargs, kinds.POSITIONAL_ONLY),
        (given.args, kinds.POSITIONAL_OR_KEYWORD),
        ([given.vararg] if given.vararg else [], kinds.VAR_POSITIONAL),
        (given.kwonlyargs, kinds.KEYWORD_ONLY),
        ([given.kwarg] if given.kwarg else [], kinds.VAR_KEYWORD),
    ]
    return inspect.Signature([kinds(arg.arg, kind) for args, kind in groups for arg in args])


def _run_body(run: Run, frame: Frame, tree: Function, args: list[Any], options: Any, defaults: dict[str, Any]) -> Any:
    frame.own_names, unread, is_generator = variables_of(tree)
    try:
        given = _signature(tree).bind_partial(*args, **options).arguments
    except TypeError as fault:
        return run.unknown(f"`{frame.name}` is called wrongly: {fault}")
    empty: dict[str, Any] = {
        arg.arg: kind() for arg, kind in ((tree.args.vararg, tuple), (tree.args.kwarg, dict)) if arg
    }
    variables = run.journal.new(frame.variables)
    variables.update(defaults | empty | given | {RETURNED: False, expressions.YIELDED: run.journal.new(Once())})
    if isinstance(tree, ast.Lambda):
        run.line = tree.lineno
        return expressions.evaluate(run, frame, tree.body)
    run_block(run, frame, tree.body)
    _note_unused(run, tree, {name: variables.get(name) for name in unread})
    if is_generator:
        return variables[expressions.YIELDED]
    returned = operators.truth(run, variables[RETURNED])
    return branch(run, returned, lambda: variables.get(_RESULT))


def _note_unused(run: Run, tree: ast.FunctionDef, unread: dict[str, Any]) -> None:
    """A term may have been computed and never added."""
    for node in tree.body if unread else ():
        name = getattr(node.targets[0], "id", "_") if isinstance(node, ast.Assign) else "_"
        is_of_physics = run.source.is_simulator and not is_of_a_reward(name) and not is_of_a_reward(tree.name)
        if (
            not name.startswith("_")
            and not is_of_physics
            and type(value := unread.get(name)) is Traced
            and value.now.varies
        ):
            assert value.now.formula is not None
            if not value.now.formula.shape and not value.now.cause and value.now.formula.args:
                run.unused[name] = value.now.formula


def run_block(run: Run, frame: Frame, block: list[ast.stmt]) -> None:
    for place, statement in enumerate(block):
        if (left := loops.has_left(run, frame)) is not False:
            return branch(run, left, lambda: None, lambda: _run_rest(run, frame, block[place:]))  # type: ignore[no-any-return]  # noqa: B023
        _execute(run, frame, statement)
    return None


def _run_rest(run: Run, frame: Frame, block: list[ast.stmt]) -> None:
    for flag in (RETURNED, BROKE, SKIPPED):
        if frame.variables.get(flag, False) is not False:
            run.journal.write(frame.variables, flag, False)
    run_block(run, frame, block)


def _execute(run: Run, frame: Frame, node: ast.stmt) -> None:
    of = functools.partial(expressions.evaluate, run, frame)
    block = functools.partial(run_block, run, frame)
    run.line, run.work = node.lineno, run.work + 0.25
    match node:
        case ast.Expr(value):
            of(value, is_statement=True)
        case ast.Assign(targets, value):
            result = run.placed(value, of(value))
            for target in targets:
                run.note_number(value, result, getattr(target, "id", ""))
                assign(run, frame, target, result)
        case ast.AnnAssign(target, _, value) if value:
            assign(run, frame, target, of(value))
        case ast.AugAssign():
            _augment(run, frame, node)
        case ast.Return(value):
            result = value and run.placed(value, of(value))
            if value:
                run.note_number(value, result, frame.name)
            run.journal.write(frame.variables, _RESULT, result)
            run.journal.write(frame.variables, RETURNED, True)
        case ast.If(test, then, otherwise):
            branch(run, expressions.condition(run, frame, test), lambda: block(then), lambda: block(otherwise))
        case ast.For(_, source, body, otherwise):
            loops.for_each(run, frame, node, of(source), lambda: block(body), otherwise)
        case ast.While():
            loops.repeat(run, frame, node)
        case ast.Break() | ast.Continue():
            run.journal.write(frame.variables, BROKE if isinstance(node, ast.Break) else SKIPPED, True)
        case ast.Raise() if not run.catching:
            raise Raised
        case ast.Raise() | ast.Assert():
            run.doubts += 1
        case ast.Try(body, handlers, otherwise, last):
            _attempt(run, frame, body, [handler.body for handler in handlers], otherwise)
            _finally(run, frame, last)
        case ast.With(managers, body):
            _within(run, frame, managers, body)
        case ast.Match(subject, cases):
            _match(run, frame, of(subject), cases)
        case ast.Delete(targets):
            for target in targets:
                assign(run, frame, target, ABSENT)
        case ast.FunctionDef(name):
            function = expressions.closure_of(run, frame, node)
            for decorator in reversed(node.decorator_list):
                function = calls.call(run, of(decorator), [function], {})
            assign(run, frame, ast.Name(name), function)
        case ast.Import() | ast.ImportFrom():
            _import(run, frame, node)
        case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
            pass
        case _:
            raise Unfollowable(
                run.because(f"it has a `{ast.unparse(node).split()[0]}` statement, which is not followed")
            )


def assign(run: Run, frame: Frame, target: ast.expr, value: Any) -> None:
    of = functools.partial(expressions.evaluate, run, frame)
    match target:
        case ast.Name(name):
            run.note_name(value, name)
            holder = expressions.holder_of(run, frame, name)
            if isinstance(holder, Frame):
                run.journal.write(holder.variables, name, value)
            else:
                heap.assign(run, *holder, value)
        case ast.Attribute(owner, name):
            attributes.set_attribute(run, of(owner), expressions.mangled(frame, name), value)
        case ast.Subscript(container, key):
            items.set_item(run, of(container), of(key), value)
        case ast.Tuple(targets) | ast.List(targets):
            for one, part in zip(targets, _unpacked(run, targets, value), strict=True):
                assign(run, frame, one.value if isinstance(one, ast.Starred) else one, part)


def _unpacked(run: Run, targets: list[ast.expr], value: Any) -> list[Any]:
    star = next((place for place, one in enumerate(targets) if isinstance(one, ast.Starred)), None)
    parts = items.listed(run, value, len(targets) if star is None else None)
    if type(parts) is list and star is not None and (end := len(parts) - len(targets) + star + 1) >= star:
        parts = [*parts[:star], run.journal.new(parts[star:end]), *parts[end:]]
    if type(parts) is list and len(parts) == len(targets):
        return parts
    return [run.unknown("it unpacks a value of another length", parts) for _ in targets]


def _augment(run: Run, frame: Frame, node: ast.AugAssign) -> None:
    of, target = functools.partial(expressions.evaluate, run, frame), node.target
    if isinstance(target, ast.Attribute):  # its owner is worked out once
        target = ast.Attribute(ast.Constant(of(target.value)), target.attr)
    elif isinstance(target, ast.Subscript):
        target = ast.Subscript(ast.Constant(of(target.value)), ast.Constant(of(target.slice)))
    old, other = of(target), of(node.value)
    is_sum = isinstance(node.op, ast.Add | ast.Sub)
    if is_sum:
        expressions.note_addends(run, (node.value, other))
    result = operators.binary(run, BINARY[type(node.op)], old, other, in_place=True)
    if is_sum:
        run.note_sum(result, [(None, old), (node.value, other)])
    run.note_number(node.value, result, getattr(target, "id", ""))
    assign(run, frame, target, run.placed(node.value, result))


def _attempt(run: Run, frame: Frame, body: list[ast.stmt], handlers: list[list[ast.stmt]], otherwise: Any = ()) -> None:
    """Whether the body raises may depend on the data, unless all that it does is certain."""
    handlers = [one for one in handlers if not isinstance(one[-1], ast.Raise)]
    if not handlers:
        return run_block(run, frame, [*body, *otherwise])
    cause = run.because("it catches an exception")
    mark, doubts = run.journal.mark(), run.doubts
    run.catching += 1
    try:
        run_block(run, frame, body)
    finally:
        run.catching -= 1
    if run.doubts == doubts:
        return run_block(run, frame, list(otherwise))
    run.journal.undo(mark)
    for block in (body, *handlers, list(otherwise)):
        blur(run, cause, functools.partial(run_block, run, frame, block))
    return None


def _finally(run: Run, frame: Frame, block: list[ast.stmt]) -> None:
    """It runs however the block before it was left."""
    for statement in block:
        if any(
            isinstance(one, ast.Return | ast.Break | ast.Continue | ast.If | ast.For) for one in ast.walk(statement)
        ):
            raise Unfollowable(run.because("it branches in a `finally`"))
        _execute(run, frame, statement)


def _within(run: Run, frame: Frame, managers: list[ast.withitem], body: list[ast.stmt]) -> None:
    may_catch = False
    for manager in managers:
        made = manager.context_expr
        maker = expressions.evaluate(run, frame, made.func) if isinstance(made, ast.Call) else None
        is_plain = maker is not None and heap.is_constant(maker) and is_library(module_of(maker))
        may_catch |= maker is contextlib.suppress or not is_plain
        if manager.optional_vars:
            assign(run, frame, manager.optional_vars, run.unknown("it reads what a `with` gives"))
        if not is_plain:
            whole = expressions.evaluate(run, frame, made)
            for name, given in (("__enter__", []), ("__exit__", [None] * 3)):
                blur(
                    run,
                    run.because("a `with` changes it"),
                    functools.partial(attributes.call_special, run, whole, name, *given),
                )
    _attempt(run, frame, body, [[ast.Pass(lineno=run.line)]] * may_catch)


def _match(run: Run, frame: Frame, subject: Any, cases: list[ast.match_case]) -> None:
    def fits(pattern: ast.pattern) -> Any:
        match pattern:
            case ast.MatchValue(value):
                return operators.compare(run, "eq", subject, expressions.evaluate(run, frame, value))
            case ast.MatchOr(patterns):
                return operators.some(run, list(map(fits, patterns)))
            case ast.MatchAs(None, None):
                return True
        raise Unfollowable(run.because("it matches a pattern that is not followed"))

    if cases:
        first = cases[0]
        holds = operators.every(
            run, [fits(first.pattern), not first.guard or expressions.evaluate(run, frame, first.guard)]
        )
        then = functools.partial(run_block, run, frame, first.body)
        branch(run, operators.truth(run, holds), then, lambda: _match(run, frame, subject, cases[1:]))


def _import(run: Run, frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
    """Only what is loaded already, since importing runs code."""
    for alias in node.names:
        name = alias.asname or alias.name.partition(".")[0]
        if isinstance(node, ast.ImportFrom):
            path = "." * node.level + (node.module or "")
            module = sys.modules.get(importlib.util.resolve_name(path, frame.function.__globals__.get("__package__")))
            value = module and attributes.get_attribute(run, module, alias.name)
        else:
            value = sys.modules.get(alias.name if alias.asname else name)
        assign(run, frame, ast.Name(name), run.unknown(f"it imports `{alias.name}`") if value is None else value)
