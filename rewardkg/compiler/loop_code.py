"""A program as the source of one loop over the environments, for Numba.

Arrays are not built unless they must be: `sum((a - b) ** 2)` becomes one inner loop with one accumulator.
The source holds only the operator table's templates, numbered variables and numbers.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from rewardkg.compiler.lowering import Program
from rewardkg.expr.nodes import INPUT, OPERATORS, Array, Node, Shape

Index = tuple[str, ...]
_LONGEST_INLINED = 30  # operators in a chain, after which the value is stored, to bound recursion


def generate(program: Program, dtype: str) -> str:
    return _Loop(program, dtype).source()


class _Loop:
    def __init__(self, program: Program, dtype: str) -> None:
        self._program, self._dtype = program, dtype
        self._arguments = {node: f"x{i}" for i, node in enumerate(program.inputs)}
        self._globals: list[str] = []
        self._before: list[str] = []
        self._body: list[str] = []
        self._stored: dict[Node, str] = {}
        self._tables: dict[int, str] = {}
        self._scopes: list[dict[tuple[Node, Index], str]] = [{}]
        self._numbers = itertools.count()

    def source(self) -> str:
        nodes, outputs = self._program.nodes, self._program.outputs
        uses = Counter([*(arg for node in nodes if node.value is None for arg in node.args), *outputs])
        chain: dict[Node, int] = {}
        for node in nodes:
            if node.value is not None or node.op is INPUT:
                chain[node] = 0
                continue
            chain[node] = 1 + max(chain[arg] for arg in node.args)
            reused = uses[node] > 1 and node.op.name != "select"
            if not node.shape:
                self._element(node, ())
            elif node.op.fold or node.op.name == "stack" or reused or chain[node] > _LONGEST_INLINED:
                self._store(node)
            else:
                continue
            chain[node] = 0
        # Each array that crosses into Numba costs time, so single numbers of one type are rows of one array.
        # Any other output keeps each environment's values together, and is returned transposed.
        rows, arrays, results = Counter[str](), {}, []
        for node in outputs:
            kind = self._type(node)
            if node.shape:
                name = self._name("out")
                arrays[name] = f"empty((n, {self._commas(node.shape[::-1])}), {kind})"
                with self._loops(node.shape) as index:
                    self._emit(f"{name}[e, {self._commas(index[::-1])}] = {self._element(node, index)}")
                results.append(f"{name}.T")
            else:
                self._emit(f"rows_{kind}[{rows[kind]}, e] = {self._element(node, ())}")
                results.append(f"rows_{kind}[{rows[kind]}]")
                rows[kind] += 1
        arrays |= {f"rows_{kind}": f"empty(({count}, n), {kind})" for kind, count in rows.items()}
        passed = self._commas((*(name for node, name in self._arguments.items() if node in chain), *arrays))
        return "\n".join(
            [
                "from numba import njit",
                "from numpy import *",
                f"number = {self._dtype}",
                *self._globals,
                "@njit(cache=True, nogil=True, error_model='numpy')",
                f"def loop(n, {passed}):",
                *(f"    {line}" for line in self._before),
                "    for e in range(n):",
                *(self._body or ["        pass"]),
                f"def kernel(n, {self._commas(tuple(self._arguments.values()))}):",
                *(f"    {name} = {allocation}" for name, allocation in arrays.items()),
                *([f"    loop(n, {passed})"] if outputs else []),
                f"    return ({self._commas(tuple(results))})\n",
            ]
        )

    @staticmethod
    def _commas(items: Index | Shape) -> str:
        return "".join(f"{item}, " for item in items)

    @staticmethod
    def _type(node: Node) -> str:
        return "bool_" if node.boolean else "number"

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
        self._before.append(f"{name} = empty({node.shape}, {self._type(node)})")
        if node.op.name == "stack":
            for row, part in enumerate(node.args):
                with self._loops(part.shape) as index:
                    self._emit(f"{name}[{row}, {self._commas(index)}] = {self._element(part, index)}")
        else:
            with self._loops(node.shape) as index:
                self._emit(f"{name}[{self._commas(index)}] = {self._element(node, index)}")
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
        if node in self._stored:
            return f"{self._stored[node]}[{at}]"
        if node.value is not None:
            if node.shape:
                return f"{self._table(node.value, self._type(node))}[{at}0]"
            return f"{self._type(node)}({node.value.item()!r})"
        if node.op is INPUT:
            return f"{self._arguments[node]}[{f'e, {at}' if node.detail.kind == 'signal' else f'{at}e'}]"
        if node.op.name == "select":
            return self._element(node.args[0], self._selected(node, index))
        if node.op.fold:
            return self._reduction(node, index)
        operands = [self._element(arg, _broadcast(index, arg.shape)) for arg in node.args]
        return (node.op.scalar_code or node.op.code).format(*operands)

    def _reduction(self, node: Node, index: Index) -> str:
        (operand,), axis, total = node.args, node.detail, self._name("total")
        self._emit(f"{total} = {self._element(operand, (*index[:axis], '0', *index[axis:]))}")
        with self._loops(operand.shape[axis : axis + 1], start=1) as position:
            element = self._element(operand, (*index[:axis], *position, *index[axis:]))
            self._emit(f"{total} = {OPERATORS[str(node.op.fold)].code.format(total, element)}")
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
