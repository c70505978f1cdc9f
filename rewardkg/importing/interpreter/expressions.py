"""Python's expressions."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from rewardkg.importing.interpreter import (
    attributes,
    calls,
    containers,
    effects,
    heap,
    items,
    loops,
    operators,
    statements,
)
from rewardkg.importing.interpreter.branches import Test, branch, narrow
from rewardkg.importing.interpreter.run import Run, Unfollowable
from rewardkg.importing.interpreter.source_code import BINARY
from rewardkg.importing.interpreter.values import (
    Closure,
    Frame,
    Indexed,
    Once,
    Ref,
    Scope,
    Super,
    Traced,
    Unknown,
    is_a,
)
from rewardkg.importing.slots import ABSENT
from rewardkg.spec.origins import Key

_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
YIELDED = "#yielded"


def evaluate(run: Run, frame: Frame, node: ast.expr, is_statement: bool = False) -> Any:
    of = functools.partial(evaluate, run, frame)
    match node:
        case ast.Constant(value):
            run.numbers.update([value] if isinstance(value, int | float) and abs(value) < 1e30 else [])
            return value
        case ast.Name(name):
            return load(run, frame, name)
        case ast.Attribute(owner, name):
            return attributes.get_attribute(run, of(owner), mangled(frame, name))
        case ast.Subscript(container, key):
            whole = of(container)
            return whole.work(of(key)) if type(whole) is Indexed else items.get_item(run, whole, of(key))
        case ast.Slice(lower, upper, step):
            return slice(*(end and of(end) for end in (lower, upper, step)))
        case ast.BinOp(left, operator, right):
            a, b = of(left), of(right)
            is_sum = isinstance(operator, ast.Add | ast.Sub)
            if is_sum:
                note_addends(run, (left, a), (right, b))
            result = operators.binary(run, BINARY[type(operator)], a, b)
            if is_sum:
                run.note_sum(result, [(left, a), (right, b)])
            return run.placed(node, result)
        case ast.UnaryOp(ast.Not(), operand):
            return operators.negation(run, of(operand))
        case ast.UnaryOp(operator, operand):
            return run.placed(node, operators.unary(run, _UNARY[type(operator)], of(operand)))
        case ast.BoolOp(operator, operands):
            return _short_circuit(run, isinstance(operator, ast.And), [functools.partial(of, one) for one in operands])
        case ast.Compare(left, tests, others):
            return run.placed(node, _chain(run, frame, of(left), list(zip(tests, others, strict=True))))
        case ast.IfExp(test, then, otherwise):
            return branch(run, condition(run, frame, test), lambda: of(then), lambda: of(otherwise))
        case ast.Call():
            return run.placed(node, _call(run, frame, node, is_statement))
        case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
            found = _spread(run, frame, parts)
            kind = {ast.Tuple: tuple, ast.List: list, ast.Set: set}[type(node)]
            return found if is_a(found, Unknown) else calls.call(run, kind, [found], {})
        case ast.Dict(keys, values):
            return _dictionary(
                run, [(ABSENT if key is None else of(key), of(value)) for key, value in zip(keys, values, strict=True)]
            )
        case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
            return _comprehension(run, frame, node)
        case ast.Lambda():
            return closure_of(run, frame, node)
        case ast.NamedExpr(target, value):
            statements.assign(run, frame, target, result := of(value))
            return result
        case ast.JoinedStr(parts):
            return _text(run, frame, parts)
        case ast.Yield(value) | ast.YieldFrom(value) if is_statement:
            method = "append" if isinstance(node, ast.Yield) else "extend"
            return containers.call_method(run, frame.variables[YIELDED], method, [value and of(value)], {})
    raise Unfollowable(run.because(f"it uses `{ast.unparse(node)[:40]}`, which is not followed"))


def condition(run: Run, frame: Frame, node: ast.expr) -> Test:
    """Only whether it holds, so that `a and b` need not be a value."""
    if not isinstance(node, ast.BoolOp):
        return operators.truth(run, evaluate(run, frame, node))
    tests: list[Any] = [lambda one=one: operators.as_value(condition(run, frame, one)) for one in node.values]
    return operators.truth(run, _short_circuit(run, isinstance(node.op, ast.And), tests))


def note_addends(run: Run, *addends: tuple[ast.expr, Any]) -> None:
    for node, value in addends:
        if isinstance(node, ast.Name | ast.Attribute):
            run.note_addend(value, node.id if isinstance(node, ast.Name) else node.attr)


def mangled(frame: Frame, name: str) -> str:
    """Within a class, `__name` is `_Class__name`."""
    if not name.startswith("__") or name.endswith("__"):
        return name
    return next((one for one in frame.function.__code__.co_names if one.endswith(name)), name)


def holder_of(run: Run, frame: Frame, name: str) -> Frame | tuple[Ref, str]:
    """The frame that has a variable, or else the cell or the module that does, with its place there."""
    scope: Frame | None = frame
    while scope is not None:
        if name in scope.own_names:
            return scope
        scope = scope.outer
    function = frame.function
    if name in function.__code__.co_freevars:
        cell = function.__closure__[function.__code__.co_freevars.index(name)]
        return heap.holder_ref(run, cell, name), "cell_contents"
    return heap.holder_ref(run, function.__globals__), Key(name)


def load(run: Run, frame: Frame, name: str) -> Any:
    holder = holder_of(run, frame, name)
    if isinstance(holder, Frame):
        found = holder.variables.get(name, ABSENT)
    elif name in frame.function.__globals__ or not hasattr(builtins, name) or holder[1] == "cell_contents":
        found = heap.read(run, *holder)
    else:
        return getattr(builtins, name)
    found = items.present(run, found)
    return run.unknown(f"it reads `{name}`, which is not set") if found is ABSENT else found


def _short_circuit(run: Run, is_and: bool, operands: list[Callable[[], Any]]) -> Any:
    result = operands[0]()
    for operand in operands[1:]:
        sides = (operand, lambda result=result: result)
        result = branch(run, operators.truth(run, result), *(sides if is_and else sides[::-1]))
    return narrow(result, run.facts)


def _chain(run: Run, frame: Frame, left: Any, links: list[tuple[ast.cmpop, ast.expr]]) -> Any:
    test, right = links[0][0], evaluate(run, frame, links[0][1])
    if isinstance(test, ast.Is | ast.IsNot):
        result = operators.identical(run, left, right)
    elif isinstance(test, ast.In | ast.NotIn):
        result = operators.contains(run, right, left)
    else:
        result = operators.compare(run, _COMPARISONS[type(test)], left, right)
    if isinstance(test, ast.IsNot | ast.NotIn):
        result = operators.negation(run, result)
    if len(links) == 1:
        return result
    return _short_circuit(run, True, [lambda: result, lambda: _chain(run, frame, right, links[1:])])


def _spread(run: Run, frame: Frame, nodes: list[ast.expr]) -> Any:
    """With each `*part` laid out. Unknown if that cannot be done."""
    found: list[Any] = []
    is_known = True
    for node in nodes:
        value = evaluate(run, frame, node.value if isinstance(node, ast.Starred) else node)
        parts = items.listed(run, value) if isinstance(node, ast.Starred) else [value]
        is_known &= type(parts) is list
        found += parts if type(parts) is list else [parts]
    return found if is_known else run.unknown("", found)


def _dictionary(run: Run, entries: list[tuple[Any, Any]]) -> Any:
    result = run.journal.new({})
    for key, value in entries:
        if key is ABSENT:
            containers.call_method(run, result, "update", [value], {})
        else:
            items.set_item(run, result, key, value)
    return result


def _call(run: Run, frame: Frame, node: ast.Call, is_statement: bool) -> Any:
    function = evaluate(run, frame, node.func)
    if function is super and not node.args:
        return Super(load(run, frame, "__class__"), frame.first)
    if any(function is one for one in (locals, globals, vars, eval, exec)):
        raise Unfollowable(run.because(f"it calls `{function.__name__}`"))
    args = _spread(run, frame, node.args)
    options = narrow(
        _dictionary(run, [(one.arg or ABSENT, evaluate(run, frame, one.value)) for one in node.keywords]), {}
    )
    run.line = node.lineno
    if is_a(args, Unknown) or is_a(options, Unknown):
        cause = (args if is_a(args, Unknown) else options).cause
        return effects.skip(run, [getattr(function, "function", function)], (args, options), cause, is_statement)
    return calls.call(run, function, args, options, is_statement)


def _comprehension(run: Run, frame: Frame, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp) -> Any:
    targets = {one.id for clause in node.generators for one in ast.walk(clause.target) if isinstance(one, ast.Name)}
    inner = dataclasses.replace(frame, variables=run.journal.new(Scope()), own_names=frozenset(targets), outer=frame)
    kind = dict if isinstance(node, ast.DictComp) else Once if isinstance(node, ast.GeneratorExp) else list
    result = run.journal.new(kind())

    def go_on(depth: int, tests: list[ast.expr]) -> None:
        if tests:
            branch(run, condition(run, inner, tests[0]), lambda: go_on(depth, tests[1:]))
        elif depth < len(node.generators):
            clause = node.generators[depth]
            source = evaluate(run, inner if depth else frame, clause.iter)
            loops.for_each(run, inner, clause, source, lambda: go_on(depth + 1, clause.ifs))
        elif isinstance(node, ast.DictComp):
            items.set_item(run, result, evaluate(run, inner, node.key), evaluate(run, inner, node.value))
        else:
            containers.call_method(run, result, "append", [evaluate(run, inner, node.elt)], {})

    go_on(0, [])
    return calls.call(run, set, [result], {}) if isinstance(node, ast.SetComp) else result


def closure_of(run: Run, frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Closure:
    positional = [*node.args.posonlyargs, *node.args.args]
    pairs = [
        *zip(positional[::-1], node.args.defaults[::-1], strict=False),
        *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
    ]
    return Closure(node, frame, {arg.arg: evaluate(run, frame, default) for arg, default in pairs if default})


def _text(run: Run, frame: Frame, parts: list[ast.expr]) -> Any:
    """Only a key is worth knowing, and a float is never part of one."""
    text: Any = ""
    for part in parts:
        value = evaluate(run, frame, part.value if isinstance(part, ast.FormattedValue) else part)
        is_plain = not isinstance(part, ast.FormattedValue) or (part.conversion == -1 and not part.format_spec)
        if not is_plain or (type(value) is Traced and value.now.kind == "f"):
            value = run.unknown("it builds a text from the data")
        text = operators.binary(run, "add", text, calls.call(run, format, [value], {})) if type(text) is str else text
    return text
