"""What a reward carries from step to step. This is the one definition of how `prev` and memory start and advance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewardkg.compiler.program import Program
from rewardkg.expr.nodes import INPUT, Input, Node, constant, leaf, make, ordered, substituted
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import AT_TIME_LIMIT, PROGRESS, SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED

STEP_INPUTS = (SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED, AT_TIME_LIMIT, PROGRESS)


class Carried(NamedTuple):
    node: Node  # the input that holds it during a step
    start: Node  # its value on an episode's first step, from the signals at reset
    update: Node  # its value on the next step


def at_lag(signal: Node, lag: int) -> Node:
    return leaf(signal.detail._replace(lag=lag), signal.shape)


class StateLayout:
    """What some nodes need on each step: signals, the past values behind `prev`, and memory."""

    def __init__(self, resolved: ResolvedReward, nodes: Sequence[Node]) -> None:
        spec = resolved.spec
        leaves = resolved.inputs(nodes)
        oldest: dict[str, Node] = {}
        for node in sorted(leaves, key=lambda one: one.detail.lag):
            if node.detail.kind == "signal":
                oldest[node.detail.name] = node

        self.signals: dict[str, Node] = {}
        self.reset_signals: dict[str, Node] = {}  # those that `prev` looks back on
        self.past: list[Carried] = []
        for name in spec.environment.signals:
            if name not in oldest:
                continue
            current = self.signals[name] = at_lag(oldest[name], 0)
            for lag in range(1, oldest[name].detail.lag + 1):
                # At a reset, every step of the past has the reset's value.
                self.past.append(Carried(at_lag(current, lag), current, at_lag(current, lag - 1)))
                self.reset_signals[name] = current

        self.memory: list[Carried] = []
        for name, node in resolved.memory.items():
            if node in leaves:
                start = constant(np.broadcast_to(resolved.initial(name), node.shape))
                self.memory.append(Carried(node, start, resolved.updates[name]))

        declared = {name: spec.environment.initial(name) for name in self.reset_signals}
        self.initial = {name: value for name, value in declared.items() if value is not None}
        """The values at reset that the spec gives, and a caller need not."""
        self.carried = [*self.past, *self.memory]
        self.inputs = (*STEP_INPUTS, *self.signals.values(), *(one.node for one in self.carried))

    @property
    def fits_one_transition(self) -> bool:
        """Whether the states before and after a step are all that is needed: no memory, and no nested `prev`."""
        return not self.memory and len(self.past) == len(self.reset_signals)

    def start_program(self) -> Program:
        return Program(tuple(self.reset_signals.values()), tuple(one.start for one in self.carried))


class SignalNames(NamedTuple):
    """What must be read from a simulator."""

    spec: RewardSpec
    signals: tuple[str, ...]  # after each step
    reset_signals: tuple[str, ...]


def signal_names(resolved: ResolvedReward) -> SignalNames:
    """List the signals that are needed for the whole reward, with its endings, constraints and metrics."""
    nodes = [resolved.total(resolved.payments), resolved.terminated, resolved.truncated]
    nodes += [*resolved.violations.values(), *resolved.measuring(*resolved.metrics)]
    layout = StateLayout(resolved, nodes if resolved.by is None else [*nodes, resolved.by])
    at_reset = tuple(name for name in layout.reset_signals if name not in layout.initial)
    return SignalNames(resolved.spec, tuple(layout.signals), at_reset)


def carrying_results(layout: StateLayout, roots: Sequence[Node]) -> tuple[list[Node], list[Carried]]:
    """Rewrite the roots so that there is less to carry and to compute.

    Where `f(x)` is computed anyway, `prev(f(x))` is that result kept for a step, and `x` itself is not kept.
    """
    roots_and_updates = [*roots, *(one.update for one in layout.memory)]
    kept = _worth_keeping(layout, roots_and_updates)
    slots = {}
    for number, node in enumerate(kept):
        slots[node] = make(INPUT, (), node.shape, Input("memory", f"#{number}"), node.boolean)

    starts = substituted(list(kept), {one.node: one.start for one in layout.past})
    carried = [*layout.memory, *map(Carried, slots.values(), starts, kept.values())]
    updates = substituted([one.update for one in carried], slots)
    carried = [one._replace(update=update) for one, update in zip(carried, updates, strict=True)]
    return substituted(roots, slots), carried


def _worth_keeping(layout: StateLayout, roots: list[Node]) -> dict[Node, Node]:
    """Values of the past, each with what it will be on the next step."""
    nodes = ordered(roots, folded=True)
    advance = {one.node: one.update for one in layout.past}
    of_the_past = [node for node in nodes if node.inputs and node.inputs <= advance.keys()]
    next_value = dict(zip(of_the_past, substituted(of_the_past, advance), strict=True))
    computed = set(nodes)

    kept: dict[Node, Node] = {}
    seen: set[Node] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node in seen or not node.inputs:
            continue
        seen.add(node)
        if node in advance:
            kept[node] = advance[node]
        elif next_value.get(node) in computed:
            kept[node] = next_value[node]
        pending.extend([kept[node]] if node in kept else node.args)
    return kept
