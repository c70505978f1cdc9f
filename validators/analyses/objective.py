"""`blind-to-objective`, `objective-unpaid` and `short-horizon`: can the reward see what was meant?"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rewardkg.common.findings import Finding, Place, warning
from rewardkg.expr.nodes import Array, Node
from rewardkg.semantics.dependence import bears_on, elements_read, linked_signals, may_read_anything, signals_read
from rewardkg.semantics.prover import Prover
from rewardkg.semantics.witness import figure
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import SIMULATOR_TERMINATED
from rewardkg.validators.analyses import analysis

_VISIBLE = 0.05


@analysis()
def blind_to_objective(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    for name, metric in resolved.spec.objective.metrics.items():
        if metric.has_target and _is_blind(resolved, name):
            needed = signals_read(resolved, [resolved.metrics[name]])
            listed = ", ".join(f"`{one}`" for one in sorted(needed))
            message = f"`{name}` is measured on {listed}, which no term or ending reads"
            if any(_may_follow_from_others(resolved, signal) for signal in needed):
                prover.note(f"{message}; that is sound if it follows from what they do read")
                continue
            yield warning(
                "blind-to-objective",
                message,
                Place(("objective", "metrics", name, "expr")),
                "pay for what is measured; if a term reads its rate, say so with the signal's `rate_of`",
            )


def _may_follow_from_others(resolved: ResolvedReward, signal: str) -> bool:
    """Whether it and what the reward reads may be one thing: all but an observation may be computed from others.

    A spec that gives its rate has said how the signal could be paid for.
    """
    env = resolved.spec.environment
    if any(signal in (name, one.rate_of) for name, one in env.signals.items() if one.rate_of):
        return False
    involved = {signal, *signals_read(resolved, [resolved.incentive, *_endings(resolved)])}
    return not all(env.is_action(name) or (env.signals[name].from_ or "").startswith("obs") for name in involved)


def _is_worked_out(resolved: ResolvedReward, signal: str) -> bool:
    origin = resolved.spec.environment.signals[signal].from_ or ""
    return origin.startswith(("info", "env")) and _may_follow_from_others(resolved, signal)


def _endings(resolved: ResolvedReward) -> list[Node]:
    return [*resolved.endings.values(), *resolved.fatal_violations]


def _simulator_ends_it(resolved: ResolvedReward) -> bool:
    """Such an ending may depend on anything."""
    return any(SIMULATOR_TERMINATED in ending.inputs for ending in _endings(resolved))


def _is_blind(resolved: ResolvedReward, metric: str) -> bool:
    return not _simulator_ends_it(resolved) and not bears_on(
        resolved, [resolved.incentive, *_endings(resolved)], metric
    )


@analysis()
def objective_unpaid(prover: Prover) -> Iterator[Finding]:
    resolved = prover.resolved
    targeted = [name for name, metric in resolved.spec.objective.metrics.items() if metric.has_target]
    if not targeted:
        return
    paid = elements_read(resolved, [resolved.incentive, *_endings(resolved)])
    for name in targeted:
        needed = elements_read(resolved, [resolved.metrics[name]])
        unpaid = {signal: _unread(resolved, signal, elements, paid) for signal, elements in needed.items()}
        unpaid = {signal: elements for signal, elements in unpaid.items() if elements.any()}
        if not unpaid or _is_blind(resolved, name):
            continue
        off = _switched_off_reader(resolved, unpaid)
        # What the simulator works out may pay for it unseen, so more evidence is needed then.
        is_wholly_unpaid = all(signal in unpaid and (unpaid[signal] == needed[signal]).all() for signal in needed)
        is_independent = all(signal not in paid and _is_worked_out(resolved, signal) for signal in unpaid)
        if off or not (is_independent or may_read_anything(resolved, [resolved.incentive]) or is_wholly_unpaid):
            listed = ", ".join(_written(signal, elements, needed[signal]) for signal, elements in unpaid.items())
            yield warning(
                "objective-unpaid",
                f"`{name}` is measured on {listed}, which moves no term that is switched on",
                Place(("objective", "metrics", name, "expr")),
                f"`{off}` reads it, but its weight is 0"
                if off
                else "check that the terms read the right signal and axis",
            )


def _unread(resolved: ResolvedReward, signal: str, elements: Array, read: dict[str, Array]) -> Array:
    """None of them, if its rate or another name for it is read."""
    is_read_otherwise = not read.keys().isdisjoint(linked_signals(resolved.spec.environment, {signal}) - {signal})
    return np.asarray(elements & ~read.get(signal, np.False_) & (not is_read_otherwise))


def _switched_off_reader(resolved: ResolvedReward, wanted: dict[str, Array]) -> str | None:
    for payment in resolved.payments:
        read = elements_read(resolved, [payment.raw]) if payment.is_off else {}
        if any((_unread(resolved, name, elements, read) != elements).any() for name, elements in wanted.items()):
            return payment.name
    return None


def _written(signal: str, elements: Array, needed: Array) -> str:
    if ((elements == needed).all() and elements.sum() > 1) or not elements.shape:
        return f"`{signal}`"
    return f"`{signal}[{', '.join(map(str, np.argwhere(elements)[0]))}]`"


@analysis()
def short_horizon(prover: Prover) -> Iterator[Finding]:
    spec = prover.resolved.spec
    lookahead, dt = spec.return_.lookahead, spec.environment.dt
    if lookahead and dt and (left := spec.return_.discount ** (lookahead / dt)) < _VISIBLE:
        yield warning(
            "short-horizon",
            f"a consequence {figure(lookahead)} s away ({figure(lookahead / dt)} steps) keeps only {left:.2g} "
            "of its weight",
            Place(("return", "gamma")),
            f"a gamma above {_VISIBLE ** (dt / lookahead):.6g} keeps {_VISIBLE} of it",
        )
