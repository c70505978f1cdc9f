"""A program as the source of one loop for Numba, which takes a block of environments on each turn.

Every variable holds one number for each environment of the block (see `lanes`). Arrays are not built unless they
must be: `sum((a - b) ** 2)` becomes one inner loop with one accumulator. What is carried between steps is stored
block by block, [blocks, *shape, width], so that it is read and written in one stream.

The source holds only the operator table's templates, numbered variables and numbers.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from rewardkg.compiler.program import Program, is_current_signal
from rewardkg.expr.nodes import INPUT, OPERATORS, Array, Node, Operator, Shape

Index = tuple[str, ...]
_LONGEST_INLINED = 30  # operators in a chain, after which the value is stored, to bound recursion


def generate(program: Program, dtype: str, width: int) -> str:
    """The kernel needs at least `width` environments."""
    return _Loop(program, dtype, width).source()


class _Loop:
    def __init__(self, program: Program, dtype: str, width: int) -> None:
        self._program = program
        self._dtype = dtype
        self._width = width
        self._arguments = {node: f"x{i}" for i, node in enumerate(program.inputs)}
        self._globals: list[str] = []
        self._before: list[str] = []
        self._body: list[str] = []
        self._allocations: dict[str, str] = {}
        self._functions: dict[str, None] = {}
        self._stored: dict[Node, str] = {}
        self._tables: dict[int, str] = {}
        self._scopes: list[dict[tuple[Node, Index], str]] = [{}]
        self._numbers = itertools.count()

    def source(self) -> str:
        self._compute_shared()
        results = self._write_outputs()
        nodes = set(self._program.nodes)
        read = {node: name for node, name in self._arguments.items() if node in nodes}
        passed = self._commas((*read.values(), *self._allocations))
        width = self._width
        return "\n".join(
            [
                "from numba import njit",
                "from numpy import array, bool_, empty, float32, float64, inf, intp, nan",
                "from rewardkg.compiler.lanes import converter, function, reader, write",
                f"number, flag = converter('{self._dtype}', {width}), converter('bool', {width})",
                f"read_down, read_along = reader(0, {width}), reader(-1, {width})",
                *(f"{name} = function('{name}')" for name in self._functions),
                *self._globals,
                "@njit(cache=True, nogil=True, error_model='numpy')",
                f"def loop(n, {passed}):",
                *self._shape_checks(read),
                *(f"    {line}" for line in self._before),
                f"    for block in range((n + {width - 1}) // {width}):",
                f"        e = min(block * {width}, n - {width})",  # the last block may overlap the one before
                *self._body,
                f"def kernel(n, {self._commas(tuple(self._arguments.values()))}):",
                *(f"    {name} = {allocation}" for name, allocation in self._allocations.items()),
                *([f"    loop(n, {passed})"] if results else []),
                f"    return ({self._commas(tuple(results))})\n",
            ]
        )

    def _shape_checks(self, inputs: dict[Node, str]) -> Iterator[str]:
        """The caller has checked these already. Past them, the compiler knows every stride as a constant."""
        for node, name in inputs.items():
            if node.shape and is_current_signal(node):
                wrong = " or ".join(f"{name}.shape[{axis + 1}] != {size}" for axis, size in enumerate(node.shape))
                yield f"    if {wrong}: raise ValueError"

    def _compute_shared(self) -> None:
        """Emit each single number, and each array that is better stored than computed where it is read."""
        chain: dict[Node, int] = {}
        for node in self._program.nodes:
            chain[node] = 0
            if node.value is not None or (node.op is INPUT and not self._is_worth_gathering(node)):
                continue
            length = 1 + max((chain[arg] for arg in node.args), default=0)
            is_reused = self._program.uses[node] > 1 and node.op.name != "select"
            if not node.shape:
                self._element(node, ())
            elif node.op.fold or node.op.name == "stack" or is_reused or length > _LONGEST_INLINED:
                self._store(node)
            else:
                chain[node] = length

    def _is_worth_gathering(self, node: Node) -> bool:
        """A signal's values lie far apart, so one that is read whole more than once is first put side by side."""
        if not node.shape or not is_current_signal(node):
            return False
        selections = sum(one.op.name == "select" and one.args[0] is node for one in self._program.nodes)
        return self._program.uses[node] - selections > 1

    def _write_outputs(self) -> list[str]:
        """Each array that crosses into Numba costs time, so the results of one type are rows of one array."""
        outputs = self._program.outputs
        first_carried = len(outputs) - self._program.carried
        rows = Counter[str]()
        results = []
        for node in outputs[:first_carried]:
            kind = self._type(node)
            self._emit(f"write(rows_{kind}, ({rows[kind]}, e), {self._element(node, ())})")
            results.append(f"rows_{kind}[{rows[kind]}]")
            rows[kind] += 1
        for kind, count in rows.items():
            self._allocations[f"rows_{kind}"] = f"empty(({count}, n), {kind})"
        for node in outputs[first_carried:]:
            name = self._name("carried")
            shape = f"((n + {self._width - 1}) // {self._width}, {self._commas((*node.shape, self._width))})"
            self._allocations[name] = f"empty({shape}, {self._type(node)})"
            with self._loops(node.shape) as index:
                self._emit(f"write({name}, (block, {self._commas(index)}0), {self._element(node, index)})")
            results.append(name)
        return results

    @staticmethod
    def _commas(items: Index | Shape) -> str:
        return "".join(f"{item}, " for item in items)

    def _type(self, node: Node) -> str:
        return "bool_" if node.boolean else self._dtype

    def _name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def _emit(self, line: str) -> None:
        self._body.append("    " * (len(self._scopes) + 1) + line)

    @contextlib.contextmanager
    def _loops(self, shape: Shape, start: int = 0) -> Iterator[Index]:
        index = tuple(self._name("i") for _ in shape)
        for variable, size in zip(index, shape, strict=True):
            self._emit(f"for {variable} in range({start}, {size}):")
            self._scopes.append({})
        yield index
        del self._scopes[len(self._scopes) - len(shape) :]

    def _table(self, values: Array, dtype: str) -> str:
        if id(values) not in self._tables:
            name = self._tables[id(values)] = self._name("table")
            self._globals.append(f"{name} = array({values.tolist()!r}, {dtype})")
        return self._tables[id(values)]

    def _store(self, node: Node) -> None:
        name = self._name("scratch")
        self._before.append(f"{name} = empty({(*node.shape, self._width)}, {self._type(node)})")
        if node.op.name == "stack":
            for row, part in enumerate(node.args):
                with self._loops(part.shape) as index:
                    self._emit(f"write({name}, ({row}, {self._commas(index)}0), {self._element(part, index)})")
        else:
            with self._loops(node.shape) as index:
                self._emit(f"write({name}, ({self._commas(index)}0), {self._element(node, index)})")
        self._stored[node] = name

    def _element(self, node: Node, index: Index) -> str:
        """A variable that holds one element of a node, after emitting whatever computes it."""
        for scope in self._scopes:
            if (node, index) in scope:
                return scope[node, index]
        code = self._code(node, index)
        name = self._scopes[-1][node, index] = self._name("v")
        self._emit(f"{name} = {code}")
        return name

    def _code(self, node: Node, index: Index) -> str:
        at = self._commas(index)
        repeated = "flag" if node.boolean else "number"
        if node in self._stored:
            return f"read_along({self._stored[node]}, ({at}0))"
        if node.value is not None:
            if node.shape:
                return f"{repeated}({self._table(node.value, self._type(node))}[{at}0])"
            return f"{repeated}({node.value.item()!r})"
        if node.op is INPUT:
            name = self._arguments[node]
            if not node.is_batched:
                return f"{repeated}({name}[{at}0])"
            if is_current_signal(node) or node.detail.kind in ("flag", "progress"):
                return f"read_down({name}, (e, {at}))"
            return f"read_along({name}, (block, {at}0))"
        if node.op.name == "select":
            return self._element(node.args[0], self._selected(node, index))
        if node.op.fold:
            return self._reduction(node, index)
        return self._applied(node.op, [self._element(arg, _broadcast(index, arg.shape)) for arg in node.args])

    def _applied(self, op: Operator, operands: list[str]) -> str:
        for name in re.findall(r"(\w+)\(", op.code):
            if name != "number":
                self._functions[name] = None
        return op.code.format(*operands)

    def _reduction(self, node: Node, index: Index) -> str:
        (operand,), axis, total = node.args, node.detail, self._name("total")
        self._emit(f"{total} = {self._element(operand, (*index[:axis], '0', *index[axis:]))}")
        with self._loops(operand.shape[axis : axis + 1], start=1) as position:
            element = self._element(operand, (*index[:axis], *position, *index[axis:]))
            self._emit(f"{total} = {self._applied(OPERATORS[str(node.op.fold)], [total, element])}")
        return total

    def _selected(self, node: Node, index: Index) -> Index:
        if not node.detail.is_view:
            return tuple(f"{self._table(np.asarray(axis), 'intp')}[{self._commas(index)}]" for axis in node.detail.key)
        remaining, inner = iter(index), []
        for part in node.detail.key:
            if isinstance(part, int):
                inner.append(str(part))
            elif part is None:
                next(remaining)
            else:
                inner.append(f"({part.start or 0} + {part.step or 1} * {next(remaining)})")
        return (*inner, *remaining)


def _broadcast(index: Index, shape: Shape) -> Index:
    trailing = index[len(index) - len(shape) :]
    return tuple("0" if size == 1 else position for position, size in zip(trailing, shape, strict=True))
