"""The lowered form that every back end compiles: inputs and outputs, as shared, folded nodes."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from rewardkg.compiler.history import History, at_lag
from rewardkg.expr.functions import ZERO, sum_of
from rewardkg.expr.indexing import select, stack
from rewardkg.expr.nodes import Node, call, constant, ordered
from rewardkg.spec.resolved import Payment, ResolvedReward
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

    def __init__(self, resolved: ResolvedReward, nodes: list[Node]) -> None:
        leaves = resolved.inputs(nodes)
        deepest: dict[str, Node] = {}
        for node in sorted((n for n in leaves if n.detail.kind == "signal"), key=lambda n: n.detail.lag):
            deepest[node.detail.name] = node
        signals = [deepest[name] for name in resolved.spec.environment.signals if name in deepest]

        self.current = [at_lag(node, 0) for node in signals]
        self.history = [at_lag(node, lag) for node in signals for lag in range(1, node.detail.lag + 1)]
        self.memory = [node for node in resolved.memory.values() if node in leaves]
        self.updates = [resolved.updates[node.detail.name] for node in self.memory]
        self.inputs = (*STEP_INPUTS, *self.current, *self.history, *self.memory)


class LoweredReward:
    """A whole reward as two programs: `start` gives what is carried into an episode, and `step` does the rest.

    The terms are rows of one block, so that one product weights them all.
    """

    def __init__(self, resolved: ResolvedReward, with_metrics: bool) -> None:
        def group(role: str, clipped: bool) -> list[Payment]:
            return [p for p in resolved.payments if p.role == role and p.is_clipped == clipped and not p.is_off]

        groups = [group(role, clipped) for role in ("base", "shaping") for clipped in (True, False)]
        rows = [payment for one in groups for payment in one]
        terms = _weighted(rows)
        sums, start = [], 0
        for one in groups:
            sums.append(call("sum", select(terms, (slice(start, start + len(one)),))) if one else ZERO)
            start += len(one)
        base, shaping, inside = sum_of(sums[:2]), sum_of(sums[2:]), sum_of(sums[::2])
        unclipped, clipped = sum_of([base, shaping]), resolved.clipped(inside)
        total = unclipped if clipped is inside else sum_of([clipped, *sums[1::2]])

        self.terms = [payment.name for payment in resolved.payments]
        self.rows = [payment.name for payment in rows]  # a term that is switched off is not computed
        self.constraints = list(resolved.violations)
        self.metrics = list(resolved.metrics) if with_metrics else []
        outputs = [
            terms,
            total,
            base,
            shaping,
            ZERO if clipped is inside else clipped - inside,
            resolved.terminated,
            resolved.truncated,
            *resolved.violations.values(),
            *(resolved.metrics[name] for name in self.metrics),
        ]
        self.reads = reads = Reads(resolved, outputs)
        history = History([*outputs, *reads.updates])
        # What is carried comes last among the inputs and the outputs alike: memory, then history.
        self.step = Program(
            (*STEP_INPUTS, *reads.current, *reads.memory, *history.slots), (*history.roots, *history.updates)
        )
        initial = [
            constant(np.broadcast_to(resolved.spec.memory[node.detail.name].initial, node.shape))
            for node in reads.memory
        ]
        looked_back = tuple(at_lag(node, 0) for node in reads.history if node.detail.lag == 1)
        self.start = Program(looked_back, (*initial, *history.starts))
        declared = {
            node.detail.name: (resolved.spec.environment.initial(node.detail.name), node.shape) for node in looked_back
        }
        self.initial = {name: entry for name, entry in declared.items() if entry[0] is not None}


def _weighted(rows: list[Payment]) -> Node:
    raws = [payment.raw if payment.scale.scalar is not None else payment.paid for payment in rows]
    weights = [1.0 if payment.scale.scalar is None else payment.scale.scalar for payment in rows]
    block = stack(raws or [ZERO])
    return block * constant(weights) if any(weight != 1 for weight in weights) else block
