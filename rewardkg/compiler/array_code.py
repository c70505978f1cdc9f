"""A program as straight-line Python over whole arrays, for NumPy, torch and JAX.

The source is made of the operator table's templates and of numbered variables. Nothing that a spec's author
wrote appears in it: constants and indices are passed in as values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.compiler.fusion import fused
from rewardkg.compiler.program import Kernel, Program, is_current_signal
from rewardkg.expr.nodes import INPUT, Node

_VIEWS = ("input", "select", "radians")  # these give no new array


@dataclass(frozen=True)
class ArrayCode:
    """A program as generated array code. `bind(dtype, number, *constants)` gives the kernel for one float type."""

    bind: Callable[..., Kernel]
    constants: list[Any]  # NumPy arrays, and the keys of selections

    @np.errstate(over="ignore")
    def constants_as(self, dtype: Any) -> list[Any]:
        def is_float(constant: Any) -> bool:
            return isinstance(constant, np.ndarray) and constant.dtype.kind == "f"

        return [constant.astype(dtype) if is_float(constant) else constant for constant in self.constants]


def generate(
    program: Program, library: Callable[[str], Any], batched: bool = True, copies_early: bool = False
) -> ArrayCode:
    """Write a program as array code.

    `library` gives the function for each name in the code: the operators' own, and those of `fusion`.

    Batched code also calls `transposed(x)`, `permuted(x, order)`, `copy(x)`, `spread(x, shape)` and `rows(x)`. Without
    `batched`, the code is for one environment, and no array has a batch axis. With `copies_early`, a signal that is
    kept for `prev` is copied before it is read, by `permuted_copy(x, order)`.
    """
    writer = _Writer(fused(program), batched, copies_early)
    namespace: dict[str, Any] = {}
    exec(compile(writer.source(), "<reward>", "exec"), namespace)
    bind = namespace["bind"]
    (kernel_code,) = (item for item in bind.__code__.co_consts if hasattr(item, "co_names"))
    namespace.update({name: library(name) for name in kernel_code.co_names})
    return ArrayCode(bind, writer.constants)


class _Writer:
    def __init__(self, program: Program, batched: bool, copies_early: bool) -> None:
        self._program = program
        self._batched = batched
        self._copies_early = copies_early
        self._names = {node: f"x{i}" for i, node in enumerate(program.inputs)}
        self._last_reader = {arg: node for node in program.nodes if node.value is None for arg in node.args}
        self._outputs = set(program.outputs)
        self._copied: set[Node] = set()
        self._lines: list[str] = []
        self._spare: list[str] = []
        self.constants: list[Any] = []

    def source(self) -> str:
        program = self._program
        for node in program.nodes:
            if node.value is not None:
                has_batch_axis = self._batched and node.shape
                self._names[node] = self._hold(node.value if has_batch_axis else node.value.reshape(node.shape))
            elif node.op is not INPUT:
                self._compute(node)
            elif self._batched and node.shape and is_current_signal(node):
                self._move_batch_axis_last(node)
        results = "".join(f"{self._result(place)}, " for place in range(len(program.outputs)))
        return "\n".join(
            [
                f"def bind(dtype, number, {', '.join(f'c{i}' for i in range(len(self.constants)))}):",
                f"    def kernel(n, {', '.join(f'x{i}' for i in range(len(program.inputs)))}):",
                *(f"        {line}" for line in self._lines),
                f"        return ({results})",
                "    return kernel",
            ]
        )

    def _hold(self, value: Any) -> str:
        self.constants.append(value)
        return f"c{len(self.constants) - 1}"

    def _move_batch_axis_last(self, signal: Node) -> None:
        name = self._names[signal]
        order = (*range(1, len(signal.shape) + 1), 0)
        if self._copies_early and signal in self._outputs:
            self._lines.append(f"{name} = permuted_copy({name}, {order})")
            self._copied.add(signal)
        elif len(order) == 2:
            self._lines.append(f"{name} = transposed({name})")
        else:
            self._lines.append(f"{name} = permuted({name}, {order})")

    def _compute(self, node: Node) -> None:
        if node.op.name == "stack" and node.inputs:
            operands = [self._spread(arg, "n" if node.is_batched else "1") for arg in node.args]
        else:
            operands = [self._names[arg] for arg in node.args]
        detail = node.detail
        if node.op.name == "select":
            key = node.detail.key
            detail = self._hold(key[0] if len(key) == 1 else key)  # quicker than a tuple of one
        code = node.op.code.format(*operands, all=", ".join(operands), detail=detail)

        # Reusing a variable frees its array, whose memory is then reused while it is still in cache.
        for arg in dict.fromkeys(node.args):
            is_temporary = arg.args and arg.value is None and arg not in self._outputs
            if is_temporary and self._last_reader[arg] is node:
                self._spare.append(self._names[arg])
        self._names[node] = self._spare.pop() if self._spare else f"v{len(self._lines)}"
        self._lines.append(f"{self._names[node]} = {code}")

    def _spread(self, node: Node, count: str) -> str:
        """The node's array, with a whole batch axis."""
        if node.is_batched or not self._batched:
            return self._names[node]
        return f"spread({self._names[node]}, ({''.join(f'{size}, ' for size in node.shape)}{count},))"

    def _result(self, place: int) -> str:
        outputs = self._program.outputs
        node = outputs[place]
        code = self._spread(node, "n")
        is_view = node.op.name in _VIEWS and node not in self._copied
        if self._batched and node.is_batched and (is_view or node in outputs[:place]):
            code = f"copy({code})"
        return f"*rows({code})" if place in self._program.unstacked else code
