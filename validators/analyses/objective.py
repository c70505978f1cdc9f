"""`blind-to-objective` and `short-horizon`: can the reward see what was meant?"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rewardkg.expr.nodes import Node
from rewardkg.findings import Finding, Place, warning
from rewardkg.spec.design import Design
from rewardkg.spec.models import Environment
from rewardkg.spec.origins import parse_origin
from rewardkg.spec.resolver import SIMULATOR_TERMINATED
from rewardkg.validators.analyses import analysis
from rewardkg.validators.witness import figure
from rewardkg.validators.world import World

_VISIBLE = 0.05


def _signals(design: Design, nodes: Iterable[Node]) -> set[str]:
    return {leaf.detail.name for leaf in design.inputs(nodes) if leaf.detail.kind == "signal"}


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


def bears_on(design: Design, nodes: list[Node], metric: str) -> bool:
    """Whether these nodes may read anything that a metric does. The simulator's own reward may read anything."""
    env, seen, needed = design.spec.environment, _signals(design, nodes), _signals(design, [design.metrics[metric]])
    return not needed or any(env.signals[name].from_ == "reward" for name in seen) or bool(seen & _linked(env, needed))


@analysis()
def blind_to_objective(world: World) -> Iterator[Finding]:
    design = world.design
    endings = [*design.endings.values(), *design.fatal_violations]
    if any(SIMULATOR_TERMINATED in ending.inputs for ending in endings):  # it may depend on anything
        return
    for name, metric in design.spec.objective.metrics.items():
        if metric.has_target and not bears_on(design, [design.incentive, *endings], name):
            needed = _signals(design, [design.metrics[name]])
            yield warning(
                "blind-to-objective",
                f"`{name}` is measured on {', '.join(f'`{one}`' for one in sorted(needed))}, "
                "which no term or ending reads",
                Place(("objective", "metrics", name, "expr")),
                "pay for what is measured; if a term reads its rate, say so with the signal's `rate_of`",
            )


@analysis()
def short_horizon(world: World) -> Iterator[Finding]:
    spec = world.design.spec
    lookahead, dt = spec.return_.lookahead, spec.environment.dt
    if lookahead and dt and (left := spec.return_.discount ** (lookahead / dt)) < _VISIBLE:
        yield warning(
            "short-horizon",
            f"a consequence {figure(lookahead)} s away ({figure(lookahead / dt)} steps) keeps only {left:.2g} "
            "of its weight",
            Place(("return", "gamma")),
            f"a gamma above {_VISIBLE ** (dt / lookahead):.6g} keeps {_VISIBLE} of it",
        )
