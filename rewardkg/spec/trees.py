"""Parse every expression of a spec, look up its names, and hold it to the limits with `define`s expanded."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from rewardkg.common.findings import Finding, InvalidReward, KeyPath, Place, TooLarge, did_you_mean, error, invalid
from rewardkg.expr import limits, syntax
from rewardkg.expr.syntax import ExpressionError, Name, Tree
from rewardkg.spec.consistency import declarations
from rewardkg.spec.models import RewardSpec, sources_of

BUILT_IN = ("dt", "pi", "terminated", "truncated", "elapsed")  # a spec may declare its own `elapsed`
_NO_DT = {
    "dt": "`dt` is read, but the environment has none",
    "elapsed": "`elapsed` is in seconds, and the environment has no `dt`",
}
_SUGGESTIONS = 50  # searching for the nearest name is slow when there are thousands of both


def expressions(spec: RewardSpec) -> Iterator[tuple[KeyPath, str]]:
    for name, ending in spec.environment.endings.items():
        yield ("environment", "endings", name, "when"), ending.when
    for name, constraint in spec.constraints.items():
        yield ("constraints", name, "require"), constraint.require
    for name, memory in spec.memory.items():
        yield ("memory", name, "update"), memory.update
    for name, text in spec.define.items():
        yield ("define", name), text
    for role, name, term in spec.terms():
        if term.expr is not None:
            yield (role, name, "expr"), term.expr
        if term.potential is not None:
            yield (role, name, "potential"), term.potential
        for key, subject, condition in term.directions():
            if condition is not None:
                yield (role, name, key, subject), condition
    for name, metric in spec.objective.metrics.items():
        yield ("objective", "metrics", name, "expr"), metric.expr
        if metric.when is not None:
            yield ("objective", "metrics", name, "when"), metric.when


@dataclass
class Trees:
    """A spec's expressions as trees.

    `parsed` holds every expression that has a tree; those in `broken` cannot be given a meaning.
    """

    parsed: dict[KeyPath, Tree] = field(default_factory=dict)
    broken: set[KeyPath] = field(default_factory=set)
    sections: dict[str, KeyPath] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    def is_built_in(self, name: str) -> bool:
        return name in BUILT_IN and not (name == "elapsed" and name in self.sections)

    def definition(self, name: str) -> KeyPath | None:
        """The expression that a name stands for, if it is a define or an ending."""
        section = self.sections.get(name, ("",))
        return {"define": (*section, name), "endings": (*section, name, "when")}.get(str(section[-1]))

    def names(self, path: KeyPath) -> Iterator[tuple[Name, int]]:
        if path in self.parsed:
            yield from ((tree, depth) for tree, depth in syntax.walk(self.parsed[path]) if isinstance(tree, Name))

    def fail(self, path: KeyPath, finding: Finding) -> None:
        self.broken.add(path)
        self.findings.append(finding)


def parse_all(spec: RewardSpec) -> Trees:
    def refusal(message: str, path: KeyPath) -> InvalidReward:
        return TooLarge([sources_of(spec).locate(invalid(message, Place(path, on_key=True)))])

    if len(spec.base) + len(spec.shaping) > limits.TERMS:
        raise refusal(f"the spec passes the limit of {limits.TERMS:,} terms", ("base",))
    trees = Trees(sections=dict(reversed(list(declarations(spec)))))
    texts = dict(expressions(spec))
    nodes = 0
    for path, text in texts.items():
        try:
            trees.parsed[path] = syntax.parse(text)
        except ExpressionError as fault:
            trees.fail(path, invalid(fault.message, Place(path, fault.span), fault.help))
            continue
        nodes += sum(1 for _ in syntax.walk(trees.parsed[path]))
        if nodes > limits.SPEC_NODES:
            raise refusal(f"the spec passes the limit of {limits.SPEC_NODES:,} names, numbers and operations", path)
        _look_up_names(trees, path, has_dt=spec.environment.dt is not None)
    _expand(trees, texts)
    return trees


def _look_up_names(trees: Trees, path: KeyPath, has_dt: bool) -> None:
    for tree, _ in trees.names(path):
        name, place = tree.name, Place(path, tree.span)
        if name in _NO_DT and name not in trees.sections and not has_dt:
            trees.fail(
                path,
                invalid(_NO_DT[name], place, "give its seconds a step as `dt`"),
            )
        elif name not in trees.sections and name not in BUILT_IN:
            known = [*trees.sections, *BUILT_IN, "True", "False"]
            hint = did_you_mean(name, known) if len(trees.findings) < _SUGGESTIONS else None
            help = hint or "declare it as a signal, a parameter, a define or memory"
            trees.fail(path, error("unknown-name", f"`{name}` is not declared", place, help))
        elif path[0] == "environment" and name in trees.sections and trees.sections[name][0] != "environment":
            message = f"an ending reads the environment's names only, and `{name}` is the reward's"
            trees.fail(path, error("unknown-name", message, place, "move it to the environment's `parameters`"))


def _expand(trees: Trees, texts: dict[KeyPath, str]) -> None:
    """Find cycles, and measure each expression's depth as if its defines were written out."""
    uses = {
        path: [(used, name, depth) for name, depth in trees.names(path) if (used := trees.definition(name.name))]
        for path in texts
    }
    order = graphlib.TopologicalSorter({path: [used for used, _, _ in found] for path, found in uses.items()})
    try:
        order.prepare()
    except graphlib.CycleError as fault:
        cycle = fault.args[1][::-1]
        through = " -> ".join(str(path[1 if path[0] == "define" else 2]) for path in cycle[:10])
        span = next(name.span for used, name, _ in uses[cycle[0]] if used == cycle[1])
        trees.findings.append(invalid(f"this definition is circular: {through}", Place(cycle[0], span)))

    depths: dict[KeyPath, int] = {}
    while ready := order.get_ready():
        order.done(*ready)
        for path in ready:
            if path in trees.broken or any(used not in depths for used, _, _ in uses[path]):
                continue
            own_depth = max(depth for _, depth in syntax.walk(trees.parsed[path]))
            depth = max([own_depth, *(at + depths[used] for used, _, at in uses[path])])
            if depth <= limits.EXPRESSION_DEPTH:
                depths[path] = depth
            else:
                message = f"with each `define` written out, this passes the limit of depth {limits.EXPRESSION_DEPTH}"
                trees.fail(path, invalid(message, Place(path)))
    trees.broken.update(texts.keys() - depths.keys())
