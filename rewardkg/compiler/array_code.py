"""A program as straight-line Python over whole arrays, for NumPy and torch.

The source is made of the operator table's templates and of numbered variables. Nothing that a spec's author
wrote appears in it: constants and indices are passed in as values.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rewardkg.compiler.fusion import fused
from rewardkg.compiler.lowering import Program
from rewardkg.expr.nodes import INPUT, Node

Kernel = Callable[..., tuple[Any, ...]]


@dataclass(frozen=True)
class ArrayCode:
    """`bind(dtype, number, *constants)` gives the kernel for one float type."""

    bind: Callable[..., Kernel]
    constants: list[Any]  # NumPy arrays, and the keys of selections


def _plain_key(key: tuple[Any, ...]) -> Any:
    return key[0] if len(key) == 1 else key  # quicker than a tuple of one


def generate(program: Program, library: Callable[[str], Any]) -> ArrayCode:
    """`library` gives the function for each name in the code. Beside the operators' own and those
    of `fusion`, it must know `transposed(x)`, `permuted(x, order)`, `copy(x)` and `spread(x, shape)`."""
    program = fused(program)
    constants: list[Any] = []
    names = {node: f"x{i}" for i, node in enumerate(program.inputs)}
    last_use = {arg: node for node in program.nodes if node.value is None for arg in node.args}
    outputs = set(program.outputs)
    lines: list[str] = []
    spare: list[str] = []

    def hold(value: Any) -> str:
        constants.append(value)
        return f"c{len(constants) - 1}"

    def filled(node: Node) -> str:
        return names[node] if node.inputs else f"spread({names[node]}, ({''.join(f'{s}, ' for s in node.shape)}n,))"

    for node in program.nodes:
        if node.value is not None:
            names[node] = hold(node.value if node.shape else node.value.reshape(()))
        elif node.op is INPUT:
            if node.shape and node.detail.kind == "signal":
                order = (*range(1, len(node.shape) + 1), 0)
                code = f"transposed({names[node]})" if len(order) == 2 else f"permuted({names[node]}, {order})"
                lines.append(f"{names[node]} = {code}")
        else:
            operands = [filled(arg) if node.op.name == "stack" and node.inputs else names[arg] for arg in node.args]
            detail = hold(_plain_key(node.detail.key)) if node.op.name == "select" else node.detail
            code = node.op.code.format(*operands, all=", ".join(operands), detail=detail)
            # Reusing a variable frees its array, whose memory is then reused while it is still in cache.
            done = (arg for arg in dict.fromkeys(node.args) if last_use[arg] is node and arg not in outputs)
            spare.extend(names[arg] for arg in done if names[arg][0] == "v")
            names[node] = spare.pop() if spare else f"v{len(lines)}"
            lines.append(f"{names[node]} = {code}")

    results = []
    for i, node in enumerate(program.outputs):
        shared = node.op is INPUT or node.op.name in ("select", "radians") or node in program.outputs[:i]
        results.append(f"copy({names[node]})" if shared and node.inputs else filled(node))
    source = "\n".join(
        [
            f"def bind(dtype, number, {', '.join(f'c{i}' for i in range(len(constants)))}):",
            f"    def kernel(n, {', '.join(f'x{i}' for i in range(len(program.inputs)))}):",
            *(f"        {line}" for line in lines),
            f"        return ({''.join(f'{result}, ' for result in results)})",
            "    return kernel",
        ]
    )
    namespace: dict[str, Any] = {}
    exec(compile(source, "<reward>", "exec"), namespace)
    bind = namespace["bind"]
    (kernel_code,) = (item for item in bind.__code__.co_consts if hasattr(item, "co_names"))
    namespace.update({name: library(name) for name in kernel_code.co_names})
    return ArrayCode(bind, constants)
