"""Which signals some nodes depend on, and whether those have anything to do with a metric."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from rewardkg.common.findings import KeyPath
from rewardkg.expr.nodes import INPUT, Array, Node, ordered, run_numpy
from rewardkg.spec.environment import Environment
from rewardkg.spec.origins import is_own_reward, parse_origin
from rewardkg.spec.resolved import ResolvedReward


def signals_read(resolved: ResolvedReward, nodes: Iterable[Node]) -> set[str]:
    return {leaf.detail.name for leaf in resolved.inputs(nodes) if leaf.detail.kind == "signal"}


def elements_read(resolved: ResolvedReward, nodes: Iterable[Node]) -> dict[str, Array]:
    """Give, for each signal that is read, a mask of the elements that are. What memory reads counts too."""
    roots = list(nodes)
    memory = [leaf.detail.name for leaf in resolved.inputs(roots) if leaf.detail.kind == "memory"]
    roots += [resolved.updates[name] for name in memory if name in resolved.updates]
    needed = {root: np.ones(root.shape, bool) for root in roots}
    found: dict[str, Array] = {}
    for node in reversed(ordered(roots, folded=True)):
        if node.op is INPUT and node.detail.kind == "signal":
            found[node.detail.name] = found.get(node.detail.name, False) | needed[node]
        for position, arg in enumerate(node.args if node.inputs else ()):
            if arg.inputs:
                needed[arg] = needed.get(arg, False) | _needed_of(node, position, needed[node])
    return {name: np.asarray(mask) for name, mask in found.items() if mask.any()}


def _needed_of(node: Node, position: int, needed: Array) -> Array:
    """The elements of one operand from which these elements of a node are computed."""
    operand = node.args[position]
    if node.op.name == "stack":
        return np.asarray(needed[position])
    if node.op.fold:
        return np.broadcast_to(np.expand_dims(needed, node.detail), operand.shape)
    if operand.shape == node.shape and node.op.elementwise:
        return needed
    places = np.arange(operand.size).reshape(operand.shape)
    if node.op.elementwise:
        sources = np.broadcast_to(places, node.shape)
    else:
        sources = run_numpy(node, [places[..., None]])[..., 0]
    return np.isin(places, sources[needed])


def may_read_anything(resolved: ResolvedReward, nodes: Iterable[Node]) -> bool:
    """Whether they read a reward that the simulator works out."""
    signals = resolved.spec.environment.signals
    return any(is_own_reward(signals[name].from_) for name in signals_read(resolved, nodes))


def names_written(resolved: ResolvedReward, path: KeyPath) -> set[str]:
    """The names in an expression, and in the defines that it uses."""
    trees, found, pending = resolved.trees, set[str](), [path]
    while pending:
        new = {tree.name for tree, _ in trees.names(pending.pop())} - found
        found |= new
        pending += [("define", name) for name in new if name in resolved.spec.define]
    return found


def _overlap(a: str, b: str) -> bool:
    """Whether two `from`s may share an element, as `obs[0:3]` and `obs[1]` do."""
    first, second = parse_origin(a), parse_origin(b)
    for x, y in zip(first.path, second.path, strict=False):
        if not isinstance(x, tuple) or not isinstance(y, tuple):
            if x != y:
                return False
        elif any(_elements(i).isdisjoint(_elements(j)) for i, j in zip(x, y, strict=False)):
            return False
    return first.root == second.root


def _elements(index: int | slice) -> set[int]:
    positions = range(4096)  # the true length is not known here
    return {index % len(positions)} if isinstance(index, int) else set(positions[index])


def linked_signals(env: Environment, names: set[str]) -> set[str]:
    """List these signals, their rates and integrals, and other names for the same values."""
    origins = [origin for name in names if (origin := env.signals[name].from_)]
    linked = names | {
        name for name, s in env.signals.items() if s.from_ and any(_overlap(s.from_, o) for o in origins[:50])
    }
    pairs = [{name, signal.rate_of} for name, signal in env.signals.items() if signal.rate_of]
    while new := {name for pair in pairs if pair & linked for name in pair} - linked:
        linked |= new
    return linked


def bears_on(resolved: ResolvedReward, nodes: list[Node], metric: str) -> bool:
    """Whether these nodes may read anything that a metric does. The simulator's own reward may read anything."""
    needed = signals_read(resolved, [resolved.metrics[metric]])
    if not needed or may_read_anything(resolved, nodes):
        return True
    return bool(signals_read(resolved, nodes) & linked_signals(resolved.spec.environment, needed))
