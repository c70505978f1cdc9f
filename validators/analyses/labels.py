"""`label-mismatch`: each element's label is followed through the expression, to wherever two arrays meet."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rewardkg.common.findings import Finding, warning
from rewardkg.expr.nodes import INPUT, Array, Node, ordered, run_numpy
from rewardkg.semantics.prover import Prover
from rewardkg.spec.environment import ByLabel
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import Resolver
from rewardkg.validators.analyses import analysis

_AXES = ("x", "y", "z")


class _Labelled(NamedTuple):
    name: str  # of the signal or the parameter
    labels: tuple[str, ...]
    positions: Array  # for each element of the value, of its label


@analysis(needs_whole_reward=False)
def label_mismatches(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    signals = resolved.spec.environment.signals
    if len({signal.labels for signal in signals.values()} - {()}) > 1:
        known = _of_parameters(resolved)
        _follow(resolved, known)  # for what memory holds
        known |= {
            resolved.memory[name]: known[node]
            for name, node in resolved.updates.items()
            if _fits(resolved, name, known)
        }
        for node, first, second in _follow(resolved, known):
            if found := _in_another_order(first, second):
                help = f"put one in the other's order, as in `{second.name}[labels({first.name})]`"
                yield from _findings(resolved, node, found, help)
    if any(signal.frame for signal in signals.values()):
        for node, first, second in _follow(resolved, _of_vectors(resolved), by_labels=False):
            if node.op.name == "-" and (found := _along_other_axes(resolved, node, first, second)):
                yield from _findings(resolved, node, found, "check both slices")


def _findings(resolved: ResolvedReward, node: Node, message: str, help: str) -> Iterator[Finding]:
    return (warning("label-mismatch", message, place, help) for place in resolved.sites.get(node, ()))


def _fits(resolved: ResolvedReward, memory: str, known: dict[Node, _Labelled]) -> bool:
    return (
        memory in resolved.memory
        and resolved.updates[memory] in known
        and resolved.updates[memory].shape == resolved.memory[memory].shape
    )


def _along_first_axis(name: str, labels: tuple[str, ...], shape: tuple[int, ...]) -> _Labelled:
    return _Labelled(name, labels, np.indices(shape)[0])


def _of_parameters(resolved: ResolvedReward) -> dict[Node, _Labelled]:
    """One that has the same value throughout fits any order."""
    spec, found = resolved.spec, {}
    for name, parameter in {**spec.environment.parameters, **spec.parameters}.items():
        if (
            isinstance(like := parameter.value, ByLabel)
            and len(set(like.values.values())) > 1
            and not resolved.findings
        ):
            node = Resolver(spec, resolved.trees).parameter(name)
            found[node] = _along_first_axis(name, spec.environment.signals[like.like].labels, node.shape)
    return found


def _of_vectors(resolved: ResolvedReward) -> dict[Node, _Labelled]:
    leaves = (leaf for node in resolved.nodes.values() for leaf in node.inputs if leaf.detail.kind == "signal")
    return {
        leaf: _Labelled(leaf.detail.name, _AXES, np.indices(leaf.shape)[-1])
        for leaf in leaves
        if leaf.shape[-1:] == (3,)
    }


def _follow(
    resolved: ResolvedReward, known: dict[Node, _Labelled], by_labels: bool = True
) -> list[tuple[Node, _Labelled, _Labelled]]:
    """Fills `known`, and gives each operation on elements that two labelled operands meet in."""
    signals, meetings = resolved.spec.environment.signals, []
    for node in ordered(resolved.nodes.values()):
        operands = [known[arg] for arg in node.args if arg in known]
        if node.op is INPUT and by_labels and node.detail.kind == "signal":
            if (labels := signals[node.detail.name].labels) and node.shape[:1] == (len(labels),):
                known[node] = _along_first_axis(node.detail.name, labels, node.shape)
        elif operands and node.op.elementwise:
            spread = [one._replace(positions=np.broadcast_to(one.positions, node.shape)) for one in operands]
            spread = [one for one in spread if np.ptp(one.positions)]  # a single element goes with any
            meetings += [(node, spread[0], other) for other in spread[1:]]
            if spread and all(_names(one) == _names(spread[0]) for one in spread):
                known[node] = spread[0]
        elif len(operands) == len(node.args) == 1 and (positions := _moved(node, operands[0].positions)) is not None:
            known[node] = operands[0]._replace(positions=positions)
    return meetings


def _moved(node: Node, positions: Array) -> Array | None:
    """A reduction keeps the labels unless it runs across them."""
    if node.op.fold:
        return positions.max(node.detail) if not np.ptp(positions, axis=node.detail).any() else None
    return (
        run_numpy(node, [positions[..., None]])[..., 0] if node.op.name in ("select", "reshape", "transpose") else None
    )


def _names(one: _Labelled) -> list[str]:
    return [one.labels[position] for position in one.positions.ravel()]


def _varying_axes(one: _Labelled) -> list[bool]:
    return [bool(np.ptp(one.positions, axis=axis).any()) for axis in range(one.positions.ndim)]


def _in_another_order(first: _Labelled, second: _Labelled) -> str | None:
    """Where two signals have one order, to pair left with right is on purpose. So is a table of all pairs."""
    shared = set(first.labels) & set(second.labels)
    orders = [[label for label in one.labels if label in shared] for one in (first, second)]
    ours, theirs = _names(first), _names(second)
    if orders[0] == orders[1] or ours == theirs or _varying_axes(first) != _varying_axes(second):
        return None
    if not shared.issuperset(ours + theirs) or not (
        sorted(ours) == sorted(theirs) or (first.positions == second.positions).all()
    ):
        return None
    a, b = next(pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1])
    return f"`{first.name}` and `{second.name}` have their labels in different orders, so this pairs `{a}` with `{b}`"


def _along_other_axes(resolved: ResolvedReward, node: Node, first: _Labelled, second: _Labelled) -> str | None:
    """Of two slices of vectors, of which one at least has a frame."""
    ours, theirs = (list(dict.fromkeys(_names(one))) for one in (first, second))
    has_frame = any(resolved.spec.environment.signals[one.name].frame for one in (first, second))
    is_plain = first.name != second.name and all(arg.op.name == "select" for arg in node.args)
    if has_frame and is_plain and {tuple(ours), tuple(theirs)} == {("x", "y"), ("y", "z")}:
        return f"this takes {', '.join(theirs)} of `{second.name}` from {', '.join(ours)} of `{first.name}`"
    return None
