"""What a reward means, apart from how it is written, and the hash of that.

Trees are hashed as syntax, with defines, endings and parameters written out. The compiler's own nodes are not
used, since a faster lowering must not change a fingerprint.
"""

from __future__ import annotations

import functools
import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from rewardkg.common.findings import KeyPath, Place
from rewardkg.expr import syntax
from rewardkg.expr.syntax import Call, Name, Number, Text, Tree
from rewardkg.spec.environment import Schedule
from rewardkg.spec.models import RewardSpec, value_of
from rewardkg.spec.resolved import Resolvable, ResolvedReward, resolve, spec_of
from rewardkg.spec.trees import parse_all

FINGERPRINT_VERSION = 1


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return f"{FINGERPRINT_VERSION}:{hashlib.sha256(text.encode()).hexdigest()}"


class TermMeaning(NamedTuple):
    role: str
    is_potential: bool
    formula: str
    per: str
    after_clip: bool
    timing: tuple[Any, ...]  # how a scheduled weight is interpolated, and its points; empty for a fixed one
    weights: tuple[float, ...]


@dataclass(frozen=True)
class Meaning:
    terms: dict[str, TermMeaning]
    clip: tuple[float | None, float | None]
    return_: tuple[str, float | None]
    constraints: dict[str, Any]
    metrics: dict[str, Any]
    signals: dict[str, Any]
    actions: dict[str, Any]
    world: dict[str, Any]
    groups: dict[str, str]  # by term

    @property
    def fingerprint(self) -> str:
        parts = dict(vars(self))
        if not self.groups:  # so that a spec from before there were groups keeps its fingerprint
            del parts["groups"]
        return digest(parts)


def meaning_of(reward: Resolvable) -> Meaning:
    """The spec must have no error of reading."""
    spec = spec_of(reward)
    formula, env = _Formulas(reward).of, spec.environment
    terms = {}
    for role, name, term in spec.terms():
        is_potential = term.potential is not None
        text = formula((role, name, "potential" if is_potential else "expr"))
        terms[name] = TermMeaning(
            role, is_potential, text, term.per, term.after_clip and not is_potential, *_over_time(term.weight)
        )
    signals = {
        name: (signal.from_ and _without_spaces(signal.from_), signal.shape, env.initial(name))
        + (() if signal.default is None else (signal.default,))
        + (() if signal.code is None else (signal.code,))
        for name, signal in env.signals.items()
    }
    dynamics: Any = env.dynamics
    # Only where they are given, so that a spec without them has the fingerprint of format 1.
    optional: dict[str, Any] = {}
    if env.wrappers:
        optional["wrappers"] = [(wrapper.class_, wrapper.options) for wrapper in env.wrappers]
    if env.mjlab is not None:
        optional["mjlab"] = env.mjlab
    if env.idle is not None:
        optional["idle"] = env.idle
    return Meaning(
        terms=terms,
        clip=spec.clip or (None, None),
        return_=(spec.return_.kind, spec.return_.gamma),
        constraints={
            name: (formula(("constraints", name, "require")), c.on_violation) for name, c in spec.constraints.items()
        },
        metrics={
            name: (formula(("objective", "metrics", name, "expr")), metric.over, metric.at_least, metric.at_most)
            + (() if metric.when is None else (formula(("objective", "metrics", name, "when")),))
            for name, metric in spec.objective.metrics.items()
        },
        signals={name: signal for name, signal in signals.items() if not env.is_action(name)},
        actions={name: signal for name, signal in signals.items() if env.is_action(name)},
        world={
            **{key: getattr(env, key) for key in ("gymnasium", "options", "dt", "max_steps", "time_limit")},
            **optional,
            "dynamics": dynamics
            if isinstance(dynamics, str | None)
            else (dynamics.start, sorted(dynamics.transitions)),
            "endings": sorted(
                (formula(("environment", "endings", name, "when")), e.outcome or "") for name, e in env.endings.items()
            ),
        },
        groups={name: term.group for _, name, term in spec.terms() if term.group},
    )


class FactoredTerm(NamedTuple):
    """A term whose constant factors are taken out of its formula, since they are its weight in all but name."""

    role: str
    formula: str  # a hash, which leaves out the term's name and weight
    factor: float
    timing: tuple[Any, ...]
    weights: tuple[float, ...]
    text: str
    parameters: frozenset[str]  # that it reads, directly or not


def factored_terms(spec: RewardSpec) -> dict[str, FactoredTerm]:
    formulas, found = _Formulas(spec), {}
    for role, name, term in spec.terms():
        path = (role, name, "expr" if term.potential is None else "potential")
        factor, rest = formulas.factored(path)
        formula = digest([rest, path[2], term.per, term.after_clip and term.potential is None])
        text = " ".join((str(term.expr) if term.potential is None else f"potential {term.potential}").split())
        found[name] = FactoredTerm(role, formula, factor, *_over_time(term.weight), text, formulas.parameters_in(path))
    return found


def _without_spaces(origin: str) -> str:
    """Those inside a quoted key are part of it."""
    return re.sub(r"""("[^"]*"|'[^']*')|\s+""", r"\1", origin)


def _over_time(value: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    if not isinstance(value, Schedule):
        return (), (value + 0.0,)
    points, values = zip(*sorted(value.schedule.items()), strict=True)
    return (f"{value.interpolate} over {value.steps}" if value.steps else value.interpolate, *points), values


def _as_numbers(value: Any) -> Any:
    return tuple(map(_as_numbers, value)) if isinstance(value, tuple) else float(value)


class _Formulas:
    def __init__(self, reward: Resolvable) -> None:
        self._reward, self._spec = reward, spec_of(reward)
        self._trees = reward.trees if isinstance(reward, ResolvedReward) else parse_all(reward)
        self._known: dict[KeyPath, tuple[Any, frozenset[str]]] = {}

    @functools.cached_property
    def _resolved(self) -> ResolvedReward:
        return resolve(self._reward)

    def of(self, path: KeyPath) -> str:
        """The hash of an expression, and of all the memory that it depends on."""
        return self._with_memory(*self._expression(path))

    def factored(self, path: KeyPath) -> tuple[float, str]:
        """The product of an expression's constant factors, and the hash of the others."""
        factor, others, memory = 1.0, [], set[str]()
        pending = [(self._trees.parsed[path], path, 1)]  # each with its power: 1, or -1 for a divisor
        while pending:
            tree, place, power = pending.pop()
            defined = self._trees.definition(tree.name) if isinstance(tree, Name) else None
            if defined and defined[0] == "define":
                pending.append((self._trees.parsed[defined], defined, power))
            elif isinstance(tree, Call) and tree.operator in ("*", "/", "-x"):
                factor *= -1 if tree.operator == "-x" else 1
                powers = (power, -power if tree.operator == "/" else power)
                pending += [(arg, place, own) for arg, own in zip(tree.args, powers, strict=False)]
            elif isinstance(form := self._form(tree, place, memory), float) and form:
                factor *= form**power
            else:
                others.append(json.dumps([form, power]))
        return factor, self._with_memory(sorted(others), frozenset(memory))

    def parameters_in(self, path: KeyPath) -> frozenset[str]:
        names: set[str] = set()
        pending = [path]
        while pending:
            for tree, _ in syntax.walk(self._trees.parsed[pending.pop()]):
                if isinstance(tree, Name) and tree.name not in names:
                    names.add(tree.name)
                    own = ("memory", tree.name, "update") if tree.name in self._spec.memory else None
                    pending += filter(None, [own or self._trees.definition(tree.name)])
        return frozenset(names & {*self._spec.parameters, *self._spec.environment.parameters})

    def _with_memory(self, form: Any, pending: frozenset[str]) -> str:
        memory: dict[str, Any] = {}
        while pending:
            for name in pending:
                declared = self._spec.memory[name]
                memory[name] = declared.initial, declared.shape, self._expression(("memory", name, "update"))[0]
            pending = (
                frozenset().union(*(self._expression(("memory", name, "update"))[1] for name in pending))
                - memory.keys()
            )
        return digest([form, memory])

    def _expression(self, path: KeyPath) -> tuple[Any, frozenset[str]]:
        if path not in self._known:
            memory: set[str] = set()
            self._known[path] = self._form(self._trees.parsed[path], path, memory), frozenset(memory)
        return self._known[path]

    def _form(self, tree: Tree, path: KeyPath, memory: set[str]) -> Any:
        """A constant as its value, so that moving it into a parameter changes nothing; all else as text."""
        match tree:
            case Number(value):
                return float(value)
            case Text(text):
                return f"'{text}'"
            case Name(name):
                return self._named(name, memory)
        assert isinstance(tree, Call)
        args = [self._form(arg, path, memory) for arg in tree.args]
        if tree.operator == syntax.INDEX:
            # A label means the position that it has, as if that were written.
            if len(args) > 1 and (place := Place(path, tree.args[1].span)) in self._resolved.by_label:
                args[1] = _as_numbers(self._resolved.by_label[place])
            # Only here do true and false mean something other than 1 and 0.
            for position, key in enumerate(tree.args):
                if position and not isinstance(key, Number) and Place(path, key.span) in self._resolved.masks:
                    args[position] = digest(["mask", args[position]])
        if tree.operator == "-x" and isinstance(args[0], float):
            return 0.0 - args[0]
        if tree.operator == syntax.LIST and not any(isinstance(arg, str) for arg in args):
            return tuple(args)
        split = len(args) - len(tree.keywords)
        return digest([tree.operator, args[:split], dict(zip(tree.keywords, args[split:], strict=True))])

    def _named(self, name: str, memory: set[str]) -> Any:
        if path := self._trees.definition(name):
            form, read = self._expression(path)
            memory |= read
            return form if path[0] == "define" else digest(["ending", form])
        if parameter := self._spec.parameters.get(name) or self._spec.environment.parameters.get(name):
            if isinstance(parameter.value, Schedule):
                return digest(_over_time(parameter.value))
            return _as_numbers(value_of(self._spec, name))
        if name in self._spec.memory:
            memory.add(name)
        return name
