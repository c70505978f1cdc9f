"""What a spec means: every payment, ending and update as a typed node."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rewardkg.common.findings import Finding, InvalidReward, KeyPath, Place, error
from rewardkg.expr.functions import ZERO, any_of, sum_of
from rewardkg.expr.nodes import Node, as_boolean, as_number, call, constant, ordered
from rewardkg.spec.consistency import inconsistencies
from rewardkg.spec.models import RewardSpec, Term, sources_of
from rewardkg.spec.resolver import (
    AT_TIME_LIMIT,
    SIMULATOR_TERMINATED,
    STEPS_TAKEN,
    Broken,
    Context,
    Resolver,
    scheduled,
)
from rewardkg.spec.trees import Trees, expressions, parse_all


@dataclass(frozen=True)
class Payment:
    """A term. It pays `raw * scale`, where `scale` is the weight, times dt if it is paid per second."""

    role: Literal["base", "shaping"]
    name: str
    term: Term
    raw: Node
    scale: Node
    potential_before: Node | None = None  # of the state that the step starts from

    @property
    def is_potential(self) -> bool:
        return self.term.potential is not None

    @property
    def is_off(self) -> bool:
        return self.term.weight == 0

    @property
    def is_scheduled(self) -> bool:
        return self.scale.scalar is None

    @property
    def fixed_scale(self) -> float:
        """1 for a scheduled weight."""
        return 1.0 if self.scale.scalar is None else self.scale.scalar

    @property
    def is_clipped(self) -> bool:
        return not (self.is_potential or self.term.after_clip)

    @property
    def path(self) -> KeyPath:
        return self.role, self.name, "potential" if self.is_potential else "expr"

    @functools.cached_property
    def paid(self) -> Node:
        return ZERO if self.is_off else self.raw if self.scale.scalar == 1 else self.raw * self.scale


@dataclass
class ResolvedReward:
    """A resolved spec. One that has `findings` lacks whatever depends on them."""

    spec: RewardSpec
    trees: Trees
    findings: list[Finding] = field(default_factory=list)
    unresolved: list[KeyPath] = field(default_factory=list)
    nodes: dict[KeyPath, Node] = field(default_factory=dict)
    sites: dict[Node, dict[Place, None]] = field(default_factory=dict)
    masks: set[Place] = field(default_factory=set)
    by_label: dict[Place, int | tuple[int, ...]] = field(default_factory=dict)
    signals: dict[str, Node] = field(default_factory=dict)
    payments: list[Payment] = field(default_factory=list)
    endings: dict[str, Node] = field(default_factory=dict)
    violations: dict[str, Node] = field(default_factory=dict)
    metrics: dict[str, Node] = field(default_factory=dict)
    measured_when: dict[str, Node] = field(default_factory=dict)  # of the metrics that have a `when`
    by: Node | None = None  # what an evaluation slices its figures by
    memory: dict[str, Node] = field(default_factory=dict)
    updates: dict[str, Node] = field(default_factory=dict)
    flags: dict[str, Node] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve, (self.spec,)  # equal nodes are one object, so each process must make its own

    @property
    def terminated(self) -> Node:
        return self.flags["terminated"]

    @property
    def truncated(self) -> Node:
        return self.flags["truncated"]

    @property
    def fatal_violations(self) -> list[Node]:
        constraints = self.spec.constraints
        return [node for name, node in self.violations.items() if constraints[name].on_violation == "terminate"]

    def ending(self, outcome: Literal["success", "failure"] | None) -> Node:
        """Whether an ending with this outcome holds. A terminating constraint is a failure."""
        declared = self.spec.environment.endings
        named = [node for name, node in self.endings.items() if declared[name].outcome == outcome]
        return any_of(named + (self.fatal_violations if outcome == "failure" else []))

    def measuring(self, *metrics: str) -> list[Node]:
        """What must be computed to measure these metrics: each one's value, and its `when`."""
        return [nodes[name] for name in metrics for nodes in (self.metrics, self.measured_when) if name in nodes]

    def named(self, name: str) -> Node | None:
        """A signal, a define or else a metric. None if it is unknown or could not be read."""
        return self.signals.get(name) or self.nodes.get(("define", name)) or self.metrics.get(name)

    def initial(self, memory: str) -> Any:
        return 0.0 if memory == STEPS_TAKEN.detail.name else self.spec.memory[memory].initial

    def clipped(self, value: Node) -> Node:
        lo, hi = self.spec.clip or (None, None)
        raised = value if lo is None else call("max", value, lo)
        return raised if hi is None else call("min", raised, hi)

    def total(self, payments: Iterable[Payment]) -> Node:
        """The reward that these terms make up."""
        payments = list(payments)
        inside = self.clipped(sum_of(payment.paid for payment in payments if payment.is_clipped))
        return sum_of([inside, *(payment.paid for payment in payments if not payment.is_clipped)])

    @functools.cached_property
    def incentive(self) -> Node:
        """The reward without its potential terms, which cannot change what is worth doing."""
        return self.total(payment for payment in self.payments if not payment.is_potential)

    def inputs(self, nodes: Iterable[Node]) -> list[Node]:
        """The inputs that these nodes read, directly or through memory, in a fixed order."""
        found: dict[Node, None] = {}
        seen: set[Node] = set()
        pending = list(nodes)
        while pending:
            new = ordered(pending, stop=seen)
            seen.update(new)
            leaves = [node for node in new if node in node.inputs]
            found.update(dict.fromkeys(leaves))
            pending = [
                self.updates[n.detail.name]
                for n in leaves
                if n.detail.kind == "memory" and n.detail.name in self.updates
            ]
        return list(found)


Resolvable = RewardSpec | ResolvedReward  # a caller that has resolved a spec passes that on


def spec_of(reward: Resolvable) -> RewardSpec:
    return reward.spec if isinstance(reward, ResolvedReward) else reward


def resolve(reward: Resolvable) -> ResolvedReward:
    """Give a spec its meaning, as far as its faults allow. Raises only for a spec that is too large."""
    return reward if isinstance(reward, ResolvedReward) else resolve_with_live(reward, ())


def resolve_with_live(spec: RewardSpec, parameters: Container[str]) -> ResolvedReward:
    """Resolve a spec with these parameters as inputs, so that they can change after compiling."""
    trees = parse_all(spec)
    resolver = Resolver(spec, trees, parameters)
    resolved = ResolvedReward(
        spec, trees, sites=resolver.sites, masks=resolver.masks, flags=resolver.flags, updates=resolver.updates
    )
    resolved.by_label = resolver.by_label
    resolved.memory = {name: resolver.memory(name) for name in spec.memory}

    paths = [path for path, _ in expressions(spec)]
    conditions = [path for path in paths if path[0] in ("environment", "constraints")]
    for path in conditions:
        with _noting_faults(resolved, path):
            holds = as_boolean(_single(resolved, resolver, path, Context(simulator_flags=True)))
            if path[0] == "constraints":
                resolved.violations[str(path[1])] = ~holds
            else:
                resolved.endings[str(path[2])] = holds
    horizon = [AT_TIME_LIMIT] if spec.environment.horizon else []
    terminated = any_of([SIMULATOR_TERMINATED, *resolved.endings.values(), *resolved.fatal_violations, *horizon])
    resolved.flags.update(terminated=terminated, truncated=resolver.cut_short(terminated))

    for path in paths:
        with _noting_faults(resolved, path):
            name = str(path[1])
            match path[0]:
                case "memory":
                    resolved.updates[name] = _update(resolved, resolver, path)
                case "define":
                    resolved.nodes[path] = resolver.expression(path, Context())
                case "objective" if path[-1] == "when":
                    resolved.measured_when[str(path[2])] = as_boolean(_single(resolved, resolver, path, Context()))
                case "objective":
                    resolved.metrics[str(path[2])] = as_number(_single(resolved, resolver, path, Context()))
                case "base" | "shaping" if path[2] in ("rises_with", "falls_with"):
                    _single(resolved, resolver, path, Context())
                case "base" | "shaping" as role:
                    resolved.payments.append(_payment(resolved, resolver, role, name))
    resolved.signals = {name: resolver.signal(name) for name in spec.environment.signals}
    if resolver.counts_steps:
        resolved.memory[STEPS_TAKEN.detail.name] = STEPS_TAKEN
        resolved.updates[STEPS_TAKEN.detail.name] = STEPS_TAKEN + 1.0
    resolved.findings = list(dict.fromkeys([*inconsistencies(spec), *trees.findings, *resolver.findings]))
    return resolved


def resolve_whole(reward: Resolvable) -> ResolvedReward:
    resolved = resolve(reward)
    if resolved.findings:
        raise InvalidReward(map(sources_of(resolved.spec).locate, resolved.findings))
    return resolved


@contextlib.contextmanager
def _noting_faults(resolved: ResolvedReward, path: KeyPath) -> Iterator[None]:
    try:
        yield
    except Broken:
        resolved.unresolved.append(path)


def _single(resolved: ResolvedReward, resolver: Resolver, path: KeyPath, context: Context) -> Node:
    node = resolver.expression(path, context)
    resolved.nodes.setdefault(path, node)
    if node.shape:
        reducers = (
            "`all(...)` or `any(...)`" if path[-1] in ("when", "require") else "`sum(...)`, `mean(...)` or `norm(...)`"
        )
        message = f"this must be one number for each environment, but it has shape {list(node.shape)}"
        resolver.findings.append(
            error("shape-mismatch", message, Place(path), f"reduce it with {reducers}, or index it")
        )
        raise Broken
    return node


def _update(resolved: ResolvedReward, resolver: Resolver, path: KeyPath) -> Node:
    node = resolved.nodes[path] = as_number(resolver.expression(path, Context()))
    shape = resolved.memory[str(path[1])].shape
    if node.shape not in ((), shape):
        message = f"the update has shape {list(node.shape)}, but the memory has shape {list(shape)}"
        resolver.findings.append(error("shape-mismatch", message, Place(path), f"declare `shape: {list(node.shape)}`"))
        raise Broken
    return node if node.shape == shape else node + constant(np.zeros(shape))


def _payment(resolved: ResolvedReward, resolver: Resolver, role: Literal["base", "shaping"], name: str) -> Payment:
    spec = resolved.spec
    term = getattr(spec, role)[name]
    before = None
    if term.potential is None:
        raw = as_number(_single(resolved, resolver, (role, name, "expr"), Context()))
    else:
        path = role, name, "potential"
        after = _single(resolved, resolver, path, Context(updated_memory=True))
        before = _single(resolved, resolver, path, Context(lag=1))
        raw = call("where", resolved.terminated, 0.0, after) * spec.return_.discount - before
    scale = scheduled(term.weight)
    if term.per == "second":
        scale *= spec.environment.dt or 1.0
    return Payment(role, name, term, raw, scale, before)
