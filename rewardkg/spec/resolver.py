"""Syntax trees to typed nodes: names become inputs and constants, and `prev` moves down onto the signals."""

from __future__ import annotations

import functools
import inspect
import math
from collections import defaultdict
from collections.abc import Container
from itertools import pairwise
from typing import Any, NamedTuple, TypeGuard

from rewardkg.common.findings import Finding, KeyPath, Place, did_you_mean, error
from rewardkg.expr import indexing, limits, syntax, units
from rewardkg.expr.nodes import FUNCTIONS, OPERATORS, Input, Node, call, constant, leaf, ordered
from rewardkg.expr.syntax import Call, ExpressionError, Name, Number, Text, Tree
from rewardkg.spec.environment import ByLabel, Schedule
from rewardkg.spec.fields import shape_of
from rewardkg.spec.labels import matching
from rewardkg.spec.models import RewardSpec, value_of
from rewardkg.spec.trees import Trees

# What the simulator said, whether this is step `max_steps`, and how far training has come.
SIMULATOR_TERMINATED = leaf(Input("flag", "terminated"))
SIMULATOR_TRUNCATED = leaf(Input("flag", "truncated"))
AT_TIME_LIMIT = leaf(Input("flag", "time_limit"))
PROGRESS = leaf(Input("progress", "progress"))
STEPS_TAKEN = leaf(Input("memory", "#steps"))  # before this one; `elapsed` is made of it


class Context(NamedTuple):
    lag: int = 0
    inside_prev: bool = False
    updated_memory: bool = False
    simulator_flags: bool = False  # inside `when` and `require`, which the full flags depend on


class Broken(Exception):
    """Raised where an expression, or one that it reads, has a fault that is already reported."""


def scheduled(value: Any, unit: units.Unit | None = None) -> Node:
    """A constant, or a schedule as a function of training progress."""
    if not isinstance(value, Schedule):
        return constant(value, unit)
    points = [(at, constant(then, unit)) for at, then in sorted(value.schedule.items())]
    result = points[0][1]
    for (start, before), (end, after) in pairwise(points):
        if value.interpolate == "linear":
            share = call("clip", (PROGRESS - start) / (end - start), 0.0, 1.0)
            result = call("where", call(">", PROGRESS, start), before + (after - before) * share, result)
        result = call("where", call(">=", PROGRESS, end), after, result)
    return result


def live_parameter(spec: RewardSpec, name: str) -> Node:
    return leaf(Input("live", name), shape_of(value_of(spec, name)))


def _unit(text: str | None) -> units.Unit | None:
    try:
        return None if text is None else units.parse_unit(text)
    except ExpressionError:
        return None  # reported with the declaration


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(FUNCTIONS[name])


def _patterns(key: Tree) -> list[Text]:
    """An index that is quoted text, or a list of it."""
    items = key.args if isinstance(key, Call) and key.operator == syntax.LIST else (key,)
    texts = [item for item in items if isinstance(item, Text)]
    return texts if len(texts) == len(items) else []


def _is_labels_of(key: Tree) -> TypeGuard[Call]:
    return isinstance(key, Call) and key.operator == "labels" and len(key.args) == 1 and not key.keywords


def _keeps_axes(tree: Call) -> bool:
    if tree.operator in ("min", "max"):
        return len(tree.args) == 2 and not tree.keywords
    if tree.operator in OPERATORS:
        return OPERATORS[tree.operator].elementwise
    return tree.operator in ("prev", "clip", "wrap_angle")


class Resolver:
    def __init__(self, spec: RewardSpec, trees: Trees, live: Container[str] = ()) -> None:
        self._spec = spec
        self._trees = trees
        self._live = live  # the parameters that become inputs, and not constants
        self._resolved: dict[tuple[KeyPath, Context], Node | None] = {}
        self._steps = 0
        self._labels_of: dict[tuple[str, Context], tuple[str, ...]] = {}  # of each define
        self.findings: list[Finding] = []
        self.sites: dict[Node, dict[Place, None]] = defaultdict(dict)
        self.masks: set[Place] = set()  # the indices that are masks
        self.by_label: dict[Place, int | tuple[int, ...]] = {}  # the indices that are labels, as positions
        self.counts_steps = False
        # Set by the caller once it has resolved what they are made of.
        self.flags: dict[str, Node] = {}
        self.updates: dict[str, Node] = {}

    def expression(self, path: KeyPath, context: Context) -> Node:
        if (path, context) not in self._resolved:
            self._resolved[path, context] = None
            if path not in self._trees.broken:
                self._resolved[path, context] = self._node(self._trees.parsed[path], path, context)
        if (node := self._resolved[path, context]) is None:
            raise Broken
        return node

    def signal(self, name: str, lag: int = 0) -> Node:
        declared = self._spec.environment.signals[name]
        return leaf(Input("signal", name, lag, _unit(declared.unit)), declared.shape)

    def parameter(self, name: str) -> Node:
        declared = self._spec.parameter(name)
        try:
            value = value_of(self._spec, name)
        except ExpressionError:
            raise Broken from None  # reported with the declaration
        if name in self._live:
            return live_parameter(self._spec, name)
        return scheduled(value, _unit(declared.unit))

    def memory(self, name: str) -> Node:
        declared = self._spec.memory[name]
        return leaf(Input("memory", name), shape_of(declared.initial) if declared.shape is None else declared.shape)

    def _node(self, tree: Tree, path: KeyPath, context: Context) -> Node:
        try:
            self._steps += 1
            if self._steps > 8 * limits.SPEC_NODES:
                raise ExpressionError(
                    f"with `prev` expanded, the spec passes the limit of {limits.SPEC_NODES:,} operations"
                )
            match tree:
                case Number(value):
                    return constant(value)
                case Name(name):
                    return self._name(name, context)
                case Text():
                    raise ExpressionError(
                        "expected a number here, not quoted text", help="names are written without quotes"
                    )
            return self._call(tree, path, context)
        except ExpressionError as fault:
            if self._steps <= 8 * limits.SPEC_NODES + 1:
                self.findings.append(error(fault.rule, fault.message, Place(path, fault.span or tree.span), fault.help))
            raise Broken from None

    def _name(self, name: str, context: Context) -> Node:
        env = self._spec.environment
        kind = "built-in" if self._trees.is_built_in(name) else self._trees.sections[name][-1]
        if context.inside_prev and (kind in ("memory", "endings") or name in ("terminated", "truncated")):
            what = {"memory": "memory, which already reads as it was carried in", "endings": "an ending"}
            raise ExpressionError(f"`prev` cannot read `{name}`: it is {what.get(str(kind), 'a flag')}")
        match kind:
            case "signals":
                return self.signal(name, context.lag)
            case "parameters":
                return self.parameter(name)
            case "memory":
                return self._ready(self.updates, name) if context.updated_memory else self.memory(name)
            case "define":
                return self.expression(("define", name), context)
            case "endings":
                inside = Context(context.lag, simulator_flags=True)
                return call("any", self.expression(("environment", "endings", name, "when"), inside))
        if name == "elapsed":
            self.counts_steps = True
            steps = call("max", STEPS_TAKEN + constant(1.0 - context.lag, units.ONE), 0.0)
            return steps * constant(env.dt or 0.0, units.SECOND)
        if name in ("dt", "pi"):
            return constant(math.pi) if name == "pi" else constant(env.dt or 0.0, units.SECOND)
        if context.simulator_flags:
            return SIMULATOR_TERMINATED if name == "terminated" else self.cut_short(SIMULATOR_TERMINATED)
        return self._ready(self.flags, name)

    def cut_short(self, terminated: Node) -> Node:
        """Give `truncated`, which is false whenever `terminated` is true."""
        limited = self._spec.environment.time_limit == "truncate"
        return (SIMULATOR_TRUNCATED | AT_TIME_LIMIT if limited else SIMULATOR_TRUNCATED) & ~terminated

    @staticmethod
    def _ready(nodes: dict[str, Node], name: str) -> Node:
        if name not in nodes:
            raise Broken
        return nodes[name]

    def _call(self, tree: Call, path: KeyPath, context: Context) -> Node:
        name = tree.operator
        if name == "prev":
            if len(tree.args) != 1 or tree.keywords:
                raise ExpressionError("`prev` takes one expression")
            return self._node(tree.args[0], path, context._replace(lag=context.lag + 1, inside_prev=True))
        if name == syntax.INDEX:
            operands = [self._node(tree.args[0], path, context)]
            for position, written in enumerate(tree.args[1:]):
                if position == 0 and _is_labels_of(written):
                    operands.append(self._aligned(tree.args[0], written, path, context))
                elif position == 0 and _patterns(written):
                    operands.append(self._by_label(tree.args[0], written, path, context))
                else:
                    operands.append(self._key(written, path, context))
            node = indexing.index(operands[0], operands[1:])
            for written, part in zip(tree.args[1:], operands[1:], strict=True):
                if indexing.is_mask(part):
                    self.masks.add(Place(path, written.span))
        elif name == syntax.LIST:
            operands = [self._node(arg, path, context) for arg in tree.args]
            node = indexing.stack(operands)
        else:
            arguments = self._bind(tree)
            for key, arg in arguments.arguments.items():
                accepted = str(arguments.signature.parameters[key].annotation)
                arguments.arguments[key] = self._argument(key, arg, accepted, path, context)
            operands = []
            for given in arguments.arguments.values():
                operands += given if isinstance(given, list) else [given]
            node = FUNCTIONS[name](*arguments.args, **arguments.kwargs)
        for part in ordered([node], stop={operand for operand in operands if isinstance(operand, Node)}):
            self.sites[part][Place(path, tree.span)] = None
        return node

    def _argument(self, key: str, tree: Tree, accepted: str, path: KeyPath, context: Context) -> Any:
        """`accepted` is the parameter's annotation: text, None and lists arrive only where it says."""
        if "str" in accepted and isinstance(tree, Text):
            return tree.value
        if accepted == "str":
            raise ExpressionError(f"`{key}` is a name in quotes", tree.span)
        if "None" in accepted and tree == Call(syntax.NONE):
            return None
        if "list" in accepted and isinstance(tree, Call) and tree.operator == syntax.LIST:
            return [self._argument(key, item, "Node | None", path, context) for item in tree.args]
        return self._node(tree, path, context)

    def _by_label(self, indexed: Tree, key: Tree, path: KeyPath, context: Context) -> Node:
        """One whole label drops the axis, as a number does. A pattern or a list keeps it."""
        labels = self._labels(indexed, path, context)
        if not labels:
            raise ExpressionError("this has no labels to select by", indexed.span, "give the signal its `labels`")
        positions: list[int] = []
        for pattern in _patterns(key):
            try:
                positions += [one for one in matching(labels, pattern.value) if one not in positions]
            except ExpressionError as fault:
                raise ExpressionError(fault.message, pattern.span, fault.help, fault.rule) from None
        is_one = isinstance(key, Text) and key.value in labels
        self.by_label[Place(path, key.span)] = positions[0] if is_one else tuple(positions)
        return constant(positions[0] if is_one else positions)

    def _aligned(self, indexed: Tree, key: Call, path: KeyPath, context: Context) -> Node:
        """`x[labels(y)]` has the entries of x in the order of y's labels."""
        own, wanted = (self._labels(one, path, context) for one in (indexed, key.args[0]))
        if not own or not wanted:
            at = key.args[0] if own else indexed
            raise ExpressionError("this has no labels to align by", at.span, "give the signal its `labels`")
        if lacking := [label for label in wanted if label not in own]:
            raise ExpressionError(
                f"there is no `{lacking[0]}` among the labels of this", indexed.span, rule="unknown-name"
            )
        self.by_label[Place(path, key.span)] = positions = tuple(map(own.index, wanted))
        return constant(positions)

    def _labels(self, tree: Tree, path: KeyPath, context: Context) -> tuple[str, ...]:
        """Of a value's first axis. They pass through `prev`, defines and whatever works on each element."""
        signals = self._spec.environment.signals
        if isinstance(tree, Name):
            section = self._trees.sections.get(tree.name, ("",))[-1]
            if section == "define":
                if (tree.name, context) not in self._labels_of:
                    own = "define", tree.name
                    self._labels_of[tree.name, context] = self._labels(self._trees.parsed[own], own, context)
                return self._labels_of[tree.name, context]
            if section == "parameters" and isinstance(value := self._spec.parameter(tree.name).value, ByLabel):
                return signals[value.like].labels
            return signals[tree.name].labels if section == "signals" else ()
        if (
            isinstance(tree, Call)
            and tree.operator == syntax.INDEX
            and len(tree.args) == 2
            and _is_labels_of(key := tree.args[1])
        ):
            return self._labels(key.args[0], path, context)
        if not isinstance(tree, Call) or not _keeps_axes(tree):
            return ()
        rank = len(self._node(tree, path, context).shape)
        found = set()
        for arg in tree.args:
            labels = self._labels(arg, path, context)
            if labels and len(self._node(arg, path, context).shape) == rank:
                found.add(labels)
        if len(found) > 1:
            raise ExpressionError("the parts of this have different labels", tree.span, "select from each of them")
        return found.pop() if found else ()

    @staticmethod
    def _bind(tree: Call) -> inspect.BoundArguments:
        name, split = tree.operator, len(tree.args) - len(tree.keywords)
        if name in (syntax.NONE, syntax.ELLIPSIS, syntax.SLICE):
            raise ExpressionError(f"expected a number here, not `{name}`")
        if name == "labels":
            raise ExpressionError("`labels` takes one value, and stands only as a first index, as in `x[labels(y)]`")
        if name not in FUNCTIONS:
            known = [function for function in (*FUNCTIONS, "prev") if function.isidentifier()]
            span = tree.span[0], tree.span[0] + len(name)
            raise ExpressionError(f"there is no function `{name}`", span, did_you_mean(name, known), "unknown-name")
        signature = _signature(name)
        try:
            if len(set(tree.keywords)) < len(tree.keywords):
                raise TypeError("an argument is given twice")
            return signature.bind(*tree.args[:split], **dict(zip(tree.keywords, tree.args[split:], strict=True)))
        except TypeError as fault:
            usage = (p.name + ("" if p.default is p.empty else "=...") for p in signature.parameters.values())
            raise ExpressionError(f"`{name}`: {fault}", help=f"write {name}({', '.join(usage)})") from None

    def _key(self, tree: Tree, path: KeyPath, context: Context) -> Any:
        if not isinstance(tree, Call) or tree.operator not in (syntax.NONE, syntax.ELLIPSIS, syntax.SLICE):
            return self._node(tree, path, context)
        if tree.operator != syntax.SLICE:
            return None if tree.operator == syntax.NONE else ...
        ends = [self._key(arg, path, context) for arg in tree.args]
        if any(end is ... or (end is not None and end.shape) for end in ends):
            raise ExpressionError("each end of a slice is a single number", tree.span)
        return slice(*(None if end is None else indexing.whole_numbers(end, "the end of a slice") for end in ends))
