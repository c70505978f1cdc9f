"""Bounds on a node, from bounds on its inputs. Inside a `where`, the condition is taken into account."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np

from rewardkg.expr import intervals as iv
from rewardkg.expr.intervals import Interval
from rewardkg.expr.nodes import INPUT, Node, call, ordered, run_numpy

_LARGEST_KEPT = 512  # elements; a larger value gets one bound for all of them
_DEEPEST_ASSUMPTION = 12
# Evaluations under assumptions, for one question and for all, after which conditions are no longer used.
_FOR_ONE, _FOR_ALL = 3_000, 60_000
_YES, _NO = Interval(np.ones(1), np.ones(1)), Interval(np.zeros(1), np.zeros(1))
_TINY = math.ulp(0)
# These give -0 only from an operand that is -0.
_KEEP_ZEROS = ("sum", "sqrt", "tanh", "select", "stack", "where", "min", "max", "minimum", "maximum")
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Bounds:
    """Like values, bounds have a last axis, along which several boxes of inputs can be bounded at once."""

    def __init__(self, of_input: Callable[[Node], Interval], facts: Mapping[Node, Interval] | None = None) -> None:
        """`facts` are bounds that are assumed of some nodes."""
        self._of_input = of_input
        self._known: dict[Node, Interval] = {}
        self._facts: Mapping[Node, Interval] = facts or {}
        self._root = self._for_whole_arrays = self
        self._parent: Bounds | None = None
        self._affected: frozenset[Node] = frozenset()
        self._depth = 0
        self.assumed = 0
        self._assumed_limit = _FOR_ONE
        self._undefined: dict[Node, bool] = {}

    @property
    def is_exhausted(self) -> bool:
        return self.assumed >= _FOR_ALL

    def span(self, node: Node) -> tuple[float, float]:
        """The lowest and highest that any element can be."""
        self._assumed_limit = min(self.assumed + _FOR_ONE, _FOR_ALL)
        lo, hi = self.of(node)
        return float(np.min(lo)) + 0.0, float(np.max(hi)) + 0.0

    def of(self, root: Node) -> Interval:
        with np.errstate(all="ignore"):
            for node in ordered([root], stop=self, folded=True):
                self._known[node] = self._compute(node)
        return self._lookup(root)

    def __contains__(self, node: object) -> bool:
        return node in self._known or (isinstance(node, Node) and self._inherits(node))

    def _inherits(self, node: Node) -> bool:
        return self._parent is not None and node.inputs.isdisjoint(self._affected)

    def _lookup(self, node: Node) -> Interval:
        if node not in self._known:
            assert self._parent is not None
            self._known[node] = self._parent.of(node)
        return self._known[node]

    def _compute(self, node: Node) -> Interval:
        if self._parent is not None:
            self._root.assumed += 1
        if node.value is not None:
            lo = hi = node.value.astype(float)
        elif node.op is INPUT:
            lo, hi = self._parent.of(node) if self._parent else self._of_input(node)
        elif node.op.elementwise:
            lo, hi = self._elementwise(node)
        else:
            lo, hi = self._structural(node)
        lo, hi = np.fmax(lo, -np.inf), np.fmin(hi, np.inf)  # NaN bounds nothing
        if node.size > _LARGEST_KEPT:
            axes = tuple(range(lo.ndim - 1)), tuple(range(hi.ndim - 1))
            lo, hi = lo.min(axes[0]), hi.max(axes[1])
        bounds, scope = Interval(lo, hi), self
        while True:
            if node in scope._facts:
                bounds = iv.meet(bounds, scope._facts[node])
            if scope._parent is None:
                return bounds
            scope = scope._parent

    def _elementwise(self, node: Node) -> Interval:
        name, args = node.op.name, node.args
        operands = [self._lookup(arg) for arg in args]
        if name == "-" and args[0] is args[1]:
            return _NO
        if name == "where":
            operands[1:] = [self._given(args[0], True, args[1]), self._given(args[0], False, args[2])]
        elif name in ("and", "or"):
            operands[1] = self._given(args[0], name == "and", args[1])
        elif name == "/":
            operands[1] = self._across_zero(args[1], operands[1])
        elif name == "**" and (operands[1].lo < 0).any():
            operands[0] = self._across_zero(args[0], operands[0])
        elif name == "*":
            for mask, other in (args, args[::-1]):
                if mask.op.name == "number":
                    return iv.choose(self._lookup(mask), self._given(mask.args[0], True, other), _NO)
        assert node.op.interval is not None
        bounds = node.op.interval(*operands)
        if name in _NEGATED and self._may_be_nan(args):  # NaN makes `!=` true and the others false
            return iv.hull(bounds, _YES if name == "!=" else _NO)
        return bounds

    def _across_zero(self, divisor: Node, bounds: Interval) -> Interval:
        """Widen a divisor that ends at zero, where that zero's sign may be the opposite of the other values'.

        For x up to 1, 1 / (x - 1) falls towards -inf, and yet is +inf at 1.
        """
        ends_at_zero = (bounds.lo == 0) | (bounds.hi == 0)
        if not ends_at_zero.any() or self.of(call("!=", divisor, 0.0)).lo.all():
            return bounds
        lo, hi = bounds
        if self._may_be_negative_zero(divisor):
            lo = np.where(lo == 0, -_TINY, lo)
        return Interval(lo, np.where((hi == 0) & (lo < 0), _TINY, hi))

    def _may_be_negative_zero(self, root: Node) -> bool:
        """A signal whose range starts at 0 is taken never to be -0."""
        may: dict[Node, bool] = {}
        for node in ordered([root], folded=True):
            name = node.op.name
            if node.value is not None:
                may[node] = bool(np.any(np.signbit(node.value) & (node.value == 0)))
            elif node.boolean or name in ("number", "abs", "square", "exp"):
                may[node] = False
            elif node.op is INPUT:
                may[node] = node.detail.kind == "memory" or bool((self._root.of(node).lo < 0).any())
            elif name == "-":
                may[node] = may[node.args[0]]
            elif name == "+":
                may[node] = all(may[arg] for arg in node.args)
            elif name in _KEEP_ZEROS:
                may[node] = any(may[arg] for arg in node.args)
            elif name in ("*", "/", "**"):
                may[node] = any(may[arg] or bool((self._root.of(arg).lo < 0).any()) for arg in node.args)
            else:
                may[node] = True
        return may[root]

    def _may_be_nan(self, nodes: tuple[Node, ...]) -> bool:
        known = self._root._undefined
        for node in ordered(nodes, stop=known):
            leaves_domain = node.op.domain and not self._root.of(node.op.domain(*node.args)).lo.all()
            inherits = any(known[arg] for arg in node.args) or node.op.name == "provided"
            known[node] = not node.boolean and bool(inherits or leaves_domain)
        return any(known[node] for node in nodes)

    def _structural(self, node: Node) -> Interval:
        scope = self._for_whole_arrays
        operands = [scope.of(arg) for arg in node.args]
        boxes = max(end.shape[-1] for operand in operands for end in operand)
        lows, highs = (
            [
                np.broadcast_to(operand[end], (*arg.shape, boxes))
                for operand, arg in zip(operands, node.args, strict=True)
            ]
            for end in (0, 1)
        )
        if node.op.interval is not None:
            return node.op.interval(Interval(lows[0], highs[0]), node.detail)
        return Interval(run_numpy(node, lows) * 1.0, run_numpy(node, highs) * 1.0)

    def _given(self, condition: Node, truth: bool, node: Node) -> Interval:
        """Bounds on the elements of `node` for which the condition has this truth."""
        unrelated = condition.inputs.isdisjoint(node.inputs)
        if unrelated or self._depth >= _DEEPEST_ASSUMPTION or self._root.assumed >= self._root._assumed_limit:
            return self._lookup(node)
        scope = Bounds(self._of_input)
        scope._root, scope._parent, scope._depth = self._root, self, self._depth + 1
        scope._facts, scope._affected = self._implied(condition, truth), condition.inputs
        # What holds for one element says nothing of the others, which a sum or an index would bring in.
        if condition.shape or self._for_whole_arrays is not self:
            scope._for_whole_arrays = self._for_whole_arrays
        return scope.of(node)

    def _implied(self, condition: Node, truth: bool) -> dict[Node, Interval]:
        facts: dict[Node, Interval] = {}

        def narrow(node: Node, bounds: Interval) -> None:
            if node.shape != condition.shape:
                bounds = Interval(
                    *(f(end, tuple(range(end.ndim - 1))) for f, end in zip((np.min, np.max), bounds, strict=True))
                )
            facts[node] = iv.meet(facts[node], bounds) if node in facts else bounds
            if node.op.name == "abs":
                narrow(node.args[0], Interval(-bounds.hi, bounds.hi))
                facts[call("!=", node.args[0], 0.0)] = Interval((bounds.lo > 0) * 1.0, _YES.hi)
            elif node.op.name == "-x":
                narrow(node.args[0], iv.negative(bounds))
            elif node.op.name == "number":
                facts[node.args[0]] = Interval((bounds.lo > 0) * 1.0, (bounds.hi >= 1) * 1.0)

        pending = [(condition, truth)]
        while pending:
            node, holds = pending.pop()
            if node in facts:
                continue
            facts[node] = _YES if holds else _NO
            name = node.op.name
            if name == "not":
                pending.append((node.args[0], not holds))
            elif name == ("and" if holds else "or"):
                pending.extend((arg, holds) for arg in node.args)
            elif name in _NEGATED and (holds != (name == "!=") or not self._may_be_nan(node.args)):
                relation = name if holds else _NEGATED[name]
                for one, bounds in self._compared(relation, *node.args):
                    narrow(one, bounds)
        return facts

    def _compared(self, relation: str, a: Node, b: Node) -> list[tuple[Node, Interval]]:
        if relation == "!=":
            return [(call("!=", a, b), _YES), (call("!=", a - b, 0.0), _YES), (call("!=", b - a, 0.0), _YES)]
        if relation == "==":
            return [(a, self.of(b)), (b, self.of(a))]
        small, large = (a, b) if "<" in relation else (b, a)
        top, bottom, gap, open_end = self.of(large).hi, self.of(small).lo, np.zeros(1), np.full(1, math.inf)
        if "=" not in relation:
            top, bottom, gap = np.nextafter(top, -np.inf), np.nextafter(bottom, np.inf), np.nextafter(gap, 1)
        return [
            (small, Interval(-open_end, top)),
            (large, Interval(bottom, open_end)),
            (large - small, Interval(gap, open_end)),
            (small - large, Interval(-open_end, -gap)),
        ]
