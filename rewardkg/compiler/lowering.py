"""The lowered form that every back end compiles: inputs and outputs, as shared, folded nodes."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from rewardkg.expr.functions import ZERO, sum_of
from rewardkg.expr.indexing import select, stack
from rewardkg.expr.nodes import Node, call, constant, leaf, ordered
from rewardkg.spec.design import Design, Payment
from rewardkg.spec.resolver import AT_TIME_LIMIT, PROGRESS, SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED

STEP_INPUTS = (SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED, AT_TIME_LIMIT, PROGRESS)


@dataclass(frozen=True)
class Program:
    """Compiles to `kernel(environments, *inputs)`, which returns a fresh array for each output.

    Signals come in as callers hold them, batch axis first. All else has it last.
    """

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return ordered(self.outputs, folded=True)


class Reads:
    """What some nodes need on each step: signals, the history behind `prev`, and memory."""

    def __init__(self, design: Design, nodes: list[Node]) -> None:
        leaves = design.inputs(nodes)
        deepest: dict[str, Node] = {}
        for node in sorted((n for n in leaves if n.detail.kind == "signal"), key=lambda n: n.detail.lag):
            deepest[node.detail.name] = node
        signals = [deepest[name] for name in design.spec.environment.signals if name in deepest]

        def at(node: Node, lag: int) -> Node:
            return leaf(node.detail._replace(lag=lag), node.shape)

        self.current = [at(node, 0) for node in signals]
        self.history = [at(node, lag) for node in signals for lag in range(1, node.detail.lag + 1)]
        self.memory = [node for node in design.memory.values() if node in leaves]
        self.updates = [design.updates[node.detail.name] for node in self.memory]
        self.inputs = (*STEP_INPUTS, *self.current, *self.history, *self.memory)


class LoweredReward:
    """A whole reward as one program. The terms are rows of one block, so one product weights them all."""

    def __init__(self, design: Design, with_metrics: bool) -> None:
        def group(role: str, clipped: bool) -> list[Payment]:
            return [p for p in design.payments if p.role == role and p.is_clipped == clipped and not p.is_off]

        groups = [group(role, clipped) for role in ("base", "shaping") for clipped in (True, False)]
        rows = [payment for one in groups for payment in one]
        terms = _weighted(rows)
        sums, start = [], 0
        for one in groups:
            sums.append(call("sum", select(terms, (slice(start, start + len(one)),))) if one else ZERO)
            start += len(one)
        base, shaping, inside = sum_of(sums[:2]), sum_of(sums[2:]), sum_of(sums[::2])
        unclipped, clipped = sum_of([base, shaping]), design.clipped(inside)
        total = unclipped if clipped is inside else sum_of([clipped, *sums[1::2]])

        position = {payment.name: row for row, payment in enumerate(rows)}
        # A term that is switched off is not computed. It is given the row after the last, which is zero.
        self.rows = {payment.name: position.get(payment.name, len(rows)) for payment in design.payments}
        self.constraints = list(design.violations)
        self.metrics = list(design.metrics) if with_metrics else []
        outputs = [
            terms,
            total,
            base,
            shaping,
            ZERO if clipped is inside else clipped - inside,
            design.terminated,
            design.truncated,
            *design.violations.values(),
            *(design.metrics[name] for name in self.metrics),
        ]
        self.reads = Reads(design, outputs)
        self.program = Program(self.reads.inputs, (*outputs, *self.reads.updates))


def _weighted(rows: list[Payment]) -> Node:
    raws = [payment.raw if payment.scale.scalar is not None else payment.paid for payment in rows]
    weights = [1.0 if payment.scale.scalar is None else payment.scale.scalar for payment in rows]
    block = stack(raws or [ZERO])
    return block * constant(weights) if any(weight != 1 for weight in weights) else block
