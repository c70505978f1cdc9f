"""Patterns of operators that the array back ends run as one call. None changes a result beyond rounding."""

from __future__ import annotations

import dataclasses

from rewardkg.compiler.program import Program
from rewardkg.expr.nodes import OPERATORS, Node, Operator, constant, make

_SUM_OF_SQUARES = Operator("sum_of_squares", "sum_of_squares({0}, {detail})")
_NORM = Operator("norm", "norm({0}, {detail})")
_COUNT = Operator("count", "count({0}, {detail}, dtype)")
_AND_NOT = Operator("and_not", "{0} > {1}", boolean=True)
_MASKED = Operator("masked", "masked({0}, {1})")  # a boolean times a number


def fused(program: Program) -> Program:
    new: dict[Node, Node] = {}
    for node in program.nodes:
        if node.value is not None or not node.args:
            continue
        args = [new.get(arg, arg) for arg in node.args]
        private = []
        for arg, old in zip(args, node.args, strict=True):
            is_private = program.uses[old] == 1 and arg.value is None
            private.append(arg.op.name if is_private else "")
        new[node] = _fuse(node, args, private) or make(node.op, args, node.shape, node.detail, node.boolean)
    return dataclasses.replace(program, outputs=tuple(new.get(node, node) for node in program.outputs))


def _fuse(node: Node, args: list[Node], private: list[str]) -> Node | None:
    """`private` names the operator of each operand that nothing else reads."""
    match node.op.name, private:
        case "sum", ["square" | "number" as inner]:
            return make(_SUM_OF_SQUARES if inner == "square" else _COUNT, args[0].args, node.shape, node.detail)
        case "sqrt", ["sum_of_squares"]:
            return make(_NORM, args[0].args, node.shape, args[0].detail)
        case "*", ["number", _] if node.args[1].inputs:
            return make(_MASKED, [args[0].args[0], args[1]], node.shape)
        case "*", [_, "number"] if node.args[0].inputs:
            return make(_MASKED, [args[1].args[0], args[0]], node.shape)
        case "and", [_, "not"]:
            return make(_AND_NOT, [args[0], args[1].args[0]], node.shape)
        case "/", ["-x", _] if args[1].scalar is not None:
            return make(OPERATORS["/"], [args[0].args[0], constant(-args[1].scalar)], node.shape)
    return None
