"""`undefined-math`: an operation that may leave its domain, given the `where` conditions around it."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from rewardkg.common.findings import Finding, KeyPath, Place, warning
from rewardkg.expr.functions import TRUE
from rewardkg.expr.nodes import Node, as_number, call, ordered
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.ranges import Ranges
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.validators.analyses import analysis

Guards = tuple[Node, ...]
_ROUNDING = 1e-6  # how far a simulator's float32 may overstep a declared range
_MOST_VISITS, _MOST_GUARDS = 200_000, 8


@analysis(needs_whole_reward=False)
def undefined_math(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    loosened = functools.cache(lambda: Ranges(resolved, _ROUNDING))

    @functools.cache
    def failure(node: Node, guards: Guards) -> Node | None:
        """The condition under which the node is undefined, unless that is proved never to hold."""
        assert node.op.domain is not None
        safe = node.op.domain(*node.args)
        if node.op.name == "log" and node.args[0].op.name == "/":  # an interval would let the quotient reach 0
            safe |= call(">", node.args[0].args[0], 0.0) & call(">", node.args[0].args[1], 0.0)
        for guard in reversed(guards):
            safe = call("where", guard, safe, TRUE)
        unsafe = as_number(~call("all", safe))
        ranges = loosened() if node.op.name in ("asin", "acos") else None
        return None if prover.highest(unsafe, enough=0, ranges=ranges) <= 0 else unsafe

    doubtful: set[Node] = set()  # the nodes with an unproved operation somewhere under them
    for node in ordered(_roots(resolved).values()):
        if (node.op.domain and failure(node, ())) or any(arg in doubtful for arg in node.args):
            doubtful.add(node)
        elif _overflows(node):
            yield from (
                warning("undefined-math", "this constant is too large for a float", at)
                for at in resolved.sites.get(node, ())
            )

    reported: set[Place] = set()
    for path, node, guards in _guarded(prover, doubtful):
        place = _place(resolved, path, node)
        if node.op.domain and place not in reported and (unsafe := failure(node, guards)):
            reported.add(place)
            if attribute := _bare_attribute(resolved, node):
                prover.note(f"`{attribute}` is a divisor, and has no `range` to say that it is never 0")
                continue
            witness = prover.witness(unsafe, above=0)
            when = witness.clause(resolved.spec.environment, resolved.inputs([unsafe])) if witness else ""
            help = (
                "bound it with `clip` or `max`, guard it with `where`, "
                "or give the signals a `range` that rules this out"
            )
            message = node.op.undefined + (f", as it is{when}" if when else "")
            yield warning("undefined-math", message, place, help, witness.example if witness else None)


def _bare_attribute(resolved: ResolvedReward, node: Node) -> str | None:
    """A simulator's attribute that is divided by as it stands is most often a length or a mass."""
    divisor = node.args[-1]
    is_a_signal = node.op.name == "/" and divisor in divisor.inputs and divisor.detail.kind == "signal"
    signal = resolved.spec.environment.signals[divisor.detail.name] if is_a_signal else None
    return divisor.detail.name if signal and not signal.range and (signal.from_ or "").startswith("env") else None


def _overflows(node: Node) -> bool:
    def finite(one: Node) -> bool:
        return one.value is not None and bool(np.isfinite(one.value).all())

    return bool(node.args) and node.value is not None and not finite(node) and all(map(finite, node.args))


def _roots(resolved: ResolvedReward) -> dict[KeyPath, Node]:
    """A define that is read is judged where it is read, since a guard may stand there."""
    read = {
        resolved.trees.definition(name.name) for path in resolved.trees.parsed for name, _ in resolved.trees.names(path)
    }
    roots = {path: node for path, node in resolved.nodes.items() if path[0] != "define" or path not in read}
    return roots | {payment.path: payment.raw for payment in resolved.payments}


def _guarded(prover: Prover, doubtful: set[Node]) -> Iterator[tuple[KeyPath, Node, Guards]]:
    """Each doubtful node, once for each set of conditions under which its value is used."""
    pending: list[tuple[KeyPath, Node, Guards]] = [
        (path, node, ()) for path, node in reversed(_roots(prover.resolved).items())
    ]
    seen = set()
    while pending:
        path, node, guards = visit = pending.pop()
        if node not in doubtful or visit in seen:
            continue
        seen.add(visit)
        if len(seen) > _MOST_VISITS:
            prover.note("the budget for `undefined-math` ran out")
            return
        yield visit
        if not node.op.elementwise:
            guards = tuple(guard for guard in guards if not guard.shape)
        for position, arg in enumerate(node.args):
            added: Guards = ()
            if position and node.op.name in ("where", "and", "or"):
                added = (~node.args[0] if position == 2 or node.op.name == "or" else node.args[0],)
            pending.append((path, arg, (guards + added)[-_MOST_GUARDS:]))


def _place(resolved: ResolvedReward, root: KeyPath, node: Node) -> Place:
    places = resolved.sites.get(node) or {Place(root): None}
    return min(places, key=lambda place: (place.path != root, place.path[0] != "define"))
