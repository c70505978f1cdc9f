"""Which signals some nodes depend on, and whether those have anything to do with a metric."""

from __future__ import annotations

from collections.abc import Iterable

from rewardkg.expr.nodes import Node
from rewardkg.spec.environment import Environment
from rewardkg.spec.origins import is_own_reward, parse_origin
from rewardkg.spec.resolved import ResolvedReward


def signals_read(resolved: ResolvedReward, nodes: Iterable[Node]) -> set[str]:
    return {leaf.detail.name for leaf in resolved.inputs(nodes) if leaf.detail.kind == "signal"}


def _overlap(a: str, b: str) -> bool:
    """Whether two `from`s may share an element, as `obs[0:3]` and `obs[1]` do."""
    first, second = parse_origin(a), parse_origin(b)
    for x, y in zip(first.path, second.path, strict=False):
        if isinstance(x, str) or isinstance(y, str):
            if x != y:
                return False
        elif any(_elements(i).isdisjoint(_elements(j)) for i, j in zip(x, y, strict=False)):
            return False
    return first.root == second.root


def _elements(index: int | slice) -> set[int]:
    positions = range(4096)  # the true length is not known here
    return {index % len(positions)} if isinstance(index, int) else set(positions[index])


def _linked(env: Environment, names: set[str]) -> set[str]:
    """These signals, their rates and integrals, and other names for the same values."""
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
    env, seen, needed = (
        resolved.spec.environment,
        signals_read(resolved, nodes),
        signals_read(resolved, [resolved.metrics[metric]]),
    )
    return (
        not needed or any(is_own_reward(env.signals[name].from_) for name in seen) or bool(seen & _linked(env, needed))
    )
