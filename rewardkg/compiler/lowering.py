"""A whole reward as three programs: `start`, `step` and `restart`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from rewardkg.compiler.live import LiveValues
from rewardkg.compiler.program import Program
from rewardkg.compiler.state import STEP_INPUTS, Carried, StateLayout, carrying_results
from rewardkg.expr.functions import ZERO, sum_of
from rewardkg.expr.indexing import select, stack
from rewardkg.expr.nodes import Input, Node, call, constant, leaf
from rewardkg.spec.resolved import Payment, ResolvedReward

# What becomes of a term that is not finite: nothing; it pays zero; or it makes the total NaN, even under a clip.
NonFinite = Literal["keep", "zero", "spoil"]
_RESTARTING = leaf(Input("flag", "restarting"))


class LoweredReward:
    """A reward as programs for a back end.

    `step` gives six totals and flags, then the arrays of each of `sections`, then what is carried.

    With `stacked`, the terms are rows of one block, so that one call weights them all.
    """

    def __init__(
        self,
        resolved: ResolvedReward,
        live: LiveValues,
        with_metrics: bool = False,
        non_finite: NonFinite = "keep",
        stacked: bool = True,
    ) -> None:
        payments = live.payments
        terms = _Terms(payments, live.weights, stacked, zero_non_finite=non_finite == "zero")
        outputs = [*_totals(resolved, terms, non_finite), resolved.terminated, resolved.truncated]

        self.terms = [payment.name for payment in resolved.payments]
        self.sections: list[tuple[str, list[str], slice]] = []
        """Each mapping in a step's output that has entries, with their names and places among the kernel's results."""
        unstacked = []
        results = len(outputs)
        names = [payment.name for payment in payments]
        groups = _groups(resolved, terms)
        metrics = resolved.metrics if with_metrics else {}
        conditions = resolved.measured_when if with_metrics else {}
        for section, labels, nodes in (
            ("terms", names, terms.paid),
            ("non_finite", names if terms.non_finite else [], terms.non_finite),
            ("groups", list(groups), list(groups.values())),
            ("violations", list(resolved.violations), list(resolved.violations.values())),
            ("metrics", list(metrics), list(metrics.values())),
            ("measured", list(conditions), list(conditions.values())),
        ):
            if labels:
                self.sections.append((section, labels, slice(results, results + len(labels))))
            results += len(labels)
            for node in nodes:
                if node.shape:
                    unstacked.append(len(outputs))
                outputs.append(node)
        self.carried_results = slice(results, None)

        self.layout = StateLayout(resolved, outputs)
        outputs, self.carried = carrying_results(self.layout, outputs)
        state = tuple(one.node for one in self.carried)
        at_reset = tuple(self.layout.reset_signals.values())
        self.start = Program(at_reset, tuple(one.start for one in self.carried), carried=len(state))
        self.restart = Program(
            (_RESTARTING, *at_reset, *state), tuple(map(_restarted, self.carried)), carried=len(state)
        )
        self.step = Program(
            (*STEP_INPUTS, *self.layout.signals.values(), *state, *live.inputs),
            (*outputs, *(one.update for one in self.carried)),
            tuple(unstacked),
            carried=len(state),
        )


class _Terms:
    """The weighted terms: in `paid` and `non_finite`, one node for each, or one block for all."""

    def __init__(self, payments: Sequence[Payment], live_weights: Node | None, stacked: bool, zero_non_finite: bool):
        self.payments = payments
        self._stacked = stacked and bool(payments)
        # A scheduled weight is applied to its own term, and leaves a factor of 1 here.
        values = [payment.paid if payment.is_scheduled else payment.raw for payment in payments]
        factors = [payment.fixed_scale for payment in payments]
        if self._stacked:
            self.paid = [_weighted(stack(values), live_weights or constant(factors))]
        elif live_weights:
            self.paid = [value * select(live_weights, (row,)) for row, value in enumerate(values)]
        else:
            self.paid = list(map(_weighted, values, map(constant, factors)))

        self.non_finite: list[Node] = []
        if zero_non_finite:
            self.non_finite = [~call("isfinite", node) for node in self.paid]
            self.paid = [call("where", call("isfinite", node), node, ZERO) for node in self.paid]

    def sum(self, rows: Sequence[int]) -> Node:
        if not self._stacked:
            return sum_of(self.paid[row] for row in rows)
        if not rows:
            return ZERO
        (block,) = self.paid
        if rows[-1] - rows[0] + 1 == len(rows):
            return call("sum", select(block, (slice(rows[0], rows[-1] + 1),)))
        return sum_of(select(block, (row,)) for row in rows)


def _weighted(value: Node, weight: Node) -> Node:
    is_one = weight.value is not None and (weight.value == 1).all()
    return value if is_one else value * weight


def _totals(resolved: ResolvedReward, terms: _Terms, non_finite: NonFinite) -> list[Node]:
    """The total, base, shaping and the clip's adjustment."""

    def part(role: str, clipped: bool) -> Node:
        rows = [row for row, one in enumerate(terms.payments) if one.role == role and one.is_clipped == clipped]
        return terms.sum(rows)

    base = sum_of([part("base", True), part("base", False)])
    shaping = sum_of([part("shaping", True), part("shaping", False)])
    inside = sum_of([part("base", True), part("shaping", True)])
    clipped = resolved.clipped(inside)
    if clipped is inside:
        return [sum_of([base, shaping]), base, shaping, ZERO]
    total = sum_of([clipped, part("base", False), part("shaping", False)])
    if non_finite == "spoil":
        total = call("where", call("isfinite", inside), total, math.nan)
    return [total, base, shaping, clipped - inside]


def _groups(resolved: ResolvedReward, terms: _Terms) -> dict[str, Node]:
    rows: dict[str, list[int]] = {payment.term.group: [] for payment in resolved.payments if payment.term.group}
    for row, payment in enumerate(terms.payments):
        if payment.term.group:
            rows[payment.term.group].append(row)
    return {group: terms.sum(members) for group, members in rows.items()}


def _restarted(carried: Carried) -> Node:
    if carried.node.boolean:
        return (_RESTARTING & carried.start) | (~_RESTARTING & carried.node)
    return call("where", _RESTARTING, carried.start, carried.node)
