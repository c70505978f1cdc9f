"""What code that is not followed may change, judged by the names in it."""

from __future__ import annotations

import ast
import functools
import sys
import types
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rewardkg.importing import formulas
from rewardkg.importing.arrays.batch_axis import Operand
from rewardkg.importing.arrays.libraries import is_numeric
from rewardkg.importing.interpreter import arrays, heap
from rewardkg.importing.interpreter.branches import lose
from rewardkg.importing.interpreter.journal import WHOLE
from rewardkg.importing.interpreter.run import Run
from rewardkg.importing.interpreter.source_code import inner_code, is_followed, is_under, tree_of
from rewardkg.importing.interpreter.values import Ref, Traced, Unknown, loss_of, mutables_in
from rewardkg.importing.slots import fetch

MUTATORS = frozenset(
    [
        "append",
        "appendleft",
        "extend",
        "extendleft",
        "insert",
        "pop",
        "popleft",
        "popitem",
        "remove",
        "discard",
        "add",
        "clear",
        "update",
        "setdefault",
        "sort",
        "reverse",
        "rotate",
        "fill",
        "put",
        "resize",
    ]
)
NEXT_MOMENT = "<next>"


@dataclass
class Effects:
    attributes: set[str] = field(default_factory=set)  # assigned to, or changed in place; globals too
    changes_arguments: bool = False
    reads: set[str] = field(default_factory=set)


def advance(run: Run) -> None:
    """The simulator may have moved."""
    before = run.moment.now
    assert before.formula is not None
    after = formulas.applied(NEXT_MOMENT, (), before.formula, formulas.unknown("the simulator has moved on"))
    run.journal.write(run.moment, WHOLE, Operand(before.value, after))


def spoil(run: Run, values: Any, cause: str) -> None:
    """Make unknown the arrays and containers among these values, and the objects that the followed code made."""
    for one in mutables_in((values,)):
        if type(one) is Traced:
            arrays.overwrite(run, one, run.unknown_operand(one.now.value, cause))
        elif type(one) is Ref:
            for name, old in list(heap.shadow_of(run, one).items()):
                heap.assign(run, one, name, Unknown(cause, (old,)))
        elif not loss_of(one) and (run.journal.is_new(one) or id(one) in run.origins):  # and so no list of our own
            lose(run, one, cause)


def spoil_attributes(run: Run, names: Iterable[str], cause: str) -> None:
    """Make the attributes of these names unknown, on any object."""
    names = set(names)
    for name in names:
        run.known.unsure_names.setdefault(name, cause)
    for slot, stand_in in list(run.adopted.items()):
        if slot[-1] in names and slot in run.known.in_place:
            spoil(run, stand_in, cause)
    for ref in [shadow.ref for shadow in run.shadows.values() if shadow.ref.slot is None]:
        for name in names & heap.shadow_of(run, ref).keys():
            heap.assign(run, ref, name, Unknown(cause))
    for (_, name), known in list(run.known.assigned.items()):
        if name in names and known.slot:
            example = fetch((*known.slot, name))
            value = Traced(run.unknown_operand(example, cause)) if is_numeric(example) else Unknown(cause)
            ref = run.adopted.get(known.slot) if known.moves else known
            heap.assign(run, ref if type(ref) is Ref else known, name, value)


def skip(run: Run, functions: Sequence[Any], arguments: Any, cause: str, is_statement: bool) -> Unknown:
    """Give an unknown in place of a call to one of these Python functions."""
    found = effects_of(functions, tuple(run.source.packages))
    spoil_attributes(run, found.attributes, cause)
    if found.changes_arguments:
        spoil(run, arguments, cause)
    if found.attributes or is_statement:
        advance(run)
    run.doubts += 1
    return Unknown(cause, arguments)


def functions_named(name: str, packages: Sequence[str]) -> list[types.FunctionType]:
    return _index(tuple(packages), len(sys.modules)).get(name, [])


def effects_of(functions: Iterable[Any], packages: tuple[str, ...]) -> Effects:
    """Find the effects of these functions, and of every function that they may reach by its name.

    Making a new object changes nothing.
    """
    whole = Effects()
    pending, seen = [one for one in functions if type(one) is types.FunctionType], set()
    while pending:
        function = pending.pop()
        if function in seen or not is_followed(function):
            continue
        seen.add(function)
        own = _own_effects(function)
        whole.attributes |= own.attributes
        whole.changes_arguments |= own.changes_arguments
        for name in {name for code in inner_code(function.__code__) for name in code.co_names} - {"__init__"}:
            whole.reads.add(name)
            pending += functions_named(name, packages)
            pending += _functions_in(function.__globals__.get(name))
        pending += [one for cell in function.__closure__ or () for one in _functions_in(fetch_cell(cell))]
    return whole


def fetch_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _functions_in(value: Any) -> list[types.FunctionType]:
    if type(value) is property:
        return [one for one in (value.fget, value.fset) if type(one) is types.FunctionType]
    value = value.__func__ if type(value) in (staticmethod, classmethod) else value
    return [value] if type(value) is types.FunctionType else []


@functools.lru_cache(maxsize=4)
def _index(packages: tuple[str, ...], modules_loaded: int) -> dict[str, list[types.FunctionType]]:
    index: dict[str, dict[types.FunctionType, None]] = {}
    for module_name, module in list(sys.modules.items()):
        for name, value in list(getattr(module, "__dict__", {}).items()) if is_under(module_name, packages) else ():
            is_class = issubclass(type(value), type) and is_followed(value)
            for key, member in vars(value).items() if is_class else [(name, value)]:
                index.setdefault(key, {}).update(dict.fromkeys(_functions_in(member)))
    return {name: list(functions) for name, functions in index.items()}


@functools.lru_cache(maxsize=4096)
def _own_effects(function: types.FunctionType) -> Effects:
    tree = tree_of(function)
    if tree is None:
        return Effects({name for code in inner_code(function.__code__) for name in code.co_names}, True)
    nodes = list(ast.walk(tree))
    found = Effects({name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names})
    changed: list[ast.expr] = []
    for node in nodes:
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            changed.append(node)
        elif isinstance(node, ast.AugAssign):
            changed.append(node.target)
        elif isinstance(node, ast.keyword) and node.arg == "out":
            changed.append(node.value)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            name = node.func.attr
            changed += [node.func.value] * (name in MUTATORS or (name.endswith("_") and not name.endswith("__")))
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    seen: set[str] = set()
    while changed:
        target = changed.pop()
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Attribute):
            found.attributes.add(target.attr)
        elif isinstance(target, ast.Name) and target.id not in seen:
            seen.add(target.id)
            found.changes_arguments |= target.id in parameters
            found.attributes |= {target.id} & function.__globals__.keys()
            changed += _assigned_to(target.id, nodes)
    return found


def _assigned_to(name: str, nodes: list[ast.AST]) -> list[ast.expr]:
    """What a variable may be another name for."""
    found = []
    for node in nodes:
        if isinstance(node, ast.Assign | ast.For):
            targets, value = (node.targets, node.value) if isinstance(node, ast.Assign) else ([node.target], node.iter)
            if any(isinstance(one, ast.Name) and one.id == name for target in targets for one in ast.walk(target)):
                found += value.elts if isinstance(value, ast.Tuple) else [value]
    return found
