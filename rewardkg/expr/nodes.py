"""Typed expression nodes: what the analyses and every back end work on.

Equal nodes are one object, so a sub-expression that is written twice is computed once. At run time a node
of shape S is an array of shape `(*S, environments)`: with the batch axis last, NumPy's broadcasting,
indexing and axis numbers all apply as written, and a constant is simply a batch of one.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from rewardkg.expr import limits, units
from rewardkg.expr.intervals import Interval
from rewardkg.expr.syntax import ExpressionError
from rewardkg.expr.units import Unit

Array = npt.NDArray[Any]
Shape = tuple[int, ...]
_LARGEST_FOLDED = 2048  # elements; a bound on what folding may allocate for one node


@dataclass(frozen=True, eq=False)
class Operator:
    """A primitive: all that the checker and the back ends know about it.

    `code` is a Python expression over its operands `{0}`, `{1}`, ... and `{detail}`. Bare function names in
    it are looked up by the back end, in its own array library.
    `takes` has a letter for each operand: `n` a number, `b` a boolean; operands are converted to match.
    """

    name: str
    code: str = ""
    takes: str = "n"
    unit: Callable[..., Unit | None] = units.unlabelled
    interval: Callable[..., Interval] | None = None
    boolean: bool = False
    elementwise: bool = True
    domain: Callable[..., Node] | None = None  # a condition on the operands under which it is defined
    undefined: str = ""  # what goes wrong outside the domain
    fold: str | None = None  # for a reduction, the operator that joins two elements


OPERATORS: dict[str, Operator] = {}
# What may be written in an expression, by name or symbol. Each builds a node from nodes and options.
FUNCTIONS: dict[str, Callable[..., Node]] = {}

INPUT, CONSTANT = Operator("input"), Operator("constant")


class Input(NamedTuple):
    """A leaf. `lag` counts the steps back for a signal. A live value is one for the whole batch."""

    kind: Literal["signal", "memory", "flag", "progress", "live"]
    name: str
    lag: int = 0
    unit: Unit | None = None


@dataclass(eq=False, repr=False)
class Node:
    op: Operator
    args: tuple[Node, ...]
    detail: Any  # an Input, an axis, a Selection, or a constant's (bytes, unit)
    shape: Shape
    boolean: bool
    value: Array | None = None  # of shape (*shape, 1), when it is known without any input
    inputs: frozenset[Node] = field(default_factory=frozenset)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_batched(self) -> bool:
        """Whether it can differ between environments."""
        return any(leaf.detail.kind != "live" for leaf in self.inputs)

    @property
    def scalar(self) -> float | None:
        """The value, if it is one known number."""
        return None if self.value is None or self.shape else float(self.value[0])

    def __add__(self, other: Operand) -> Node:
        return call("+", self, other)

    def __sub__(self, other: Operand) -> Node:
        return call("-", self, other)

    def __mul__(self, other: Operand) -> Node:
        return call("*", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return call("/", self, other)

    def __pow__(self, other: Operand) -> Node:
        return call("**", self, other)

    def __neg__(self) -> Node:
        return call("-x", self)

    def __and__(self, other: Operand) -> Node:
        return call("and", self, other)

    def __or__(self, other: Operand) -> Node:
        return call("or", self, other)

    def __invert__(self) -> Node:
        return call("not", self)


Operand = Node | float
_interned: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()


def make(op: Operator, args: Sequence[Node], shape: Shape, detail: Any = None, boolean: bool = False) -> Node:
    """The one node with these parts. Operands must already have the right types."""
    boolean = boolean or op.boolean
    key = (op, tuple(map(id, args)), detail, shape, boolean)
    if (known := _interned.get(key)) is not None:
        return known
    check_size(shape)
    node = Node(op, tuple(args), detail, shape, boolean)
    if op is INPUT:
        node.inputs = frozenset([node])
    elif args:
        node.inputs = functools.reduce(lambda a, b: a if b <= a else a | b, (arg.inputs for arg in args))
        if node.size <= _LARGEST_FOLDED and all(arg.value is not None for arg in args):
            node.value = run_numpy(node, [arg.value for arg in args])
    _interned[key] = node
    return node


def check_size(shape: Shape) -> None:
    if math.prod(shape) > limits.ELEMENTS or len(shape) > limits.AXES:
        raise ExpressionError(
            f"a value of shape {list(shape)} passes the limit of {limits.ELEMENTS:,} elements in {limits.AXES} axes"
        )


def leaf(source: Input, shape: Shape = ()) -> Node:
    return make(INPUT, (), shape, source, boolean=source.kind == "flag")


def constant(value: npt.ArrayLike, unit: Unit | None = None) -> Node:
    array = np.asarray(value)
    boolean = array.dtype == bool
    array = array.astype(bool if boolean else float)
    node = make(CONSTANT, (), array.shape, (array.tobytes(), unit), boolean)
    node.value = array[..., None]
    return node


def call(name: str, *args: Operand, **options: Any) -> Node:
    return FUNCTIONS[name](*(arg if isinstance(arg, Node) else constant(arg) for arg in args), **options)


def as_number(node: Node) -> Node:
    return make(OPERATORS["number"], [node], node.shape) if node.boolean else node


def as_boolean(node: Node) -> Node:
    if node.op.name == "number":
        return node.args[0]
    return node if node.boolean else call("!=", node, 0.0)


def apply(name: str, *args: Node) -> Node:
    """An elementwise primitive over broadcast operands."""
    op = OPERATORS[name]
    typed = [as_boolean(a) if kind == "b" else as_number(a) for a, kind in zip(args, op.takes, strict=True)]
    shapes = {arg.shape for arg in args} - {()}
    try:
        shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    except ValueError:
        listed = " and ".join(str(list(arg.shape)) for arg in args if arg.shape)
        raise mismatch(f"`{name}` cannot combine shapes {listed}") from None
    return make(op, typed, shape)


def mismatch(message: str, help: str | None = None) -> ExpressionError:
    return ExpressionError(message, help=help, rule="shape-mismatch")


def ordered(roots: Iterable[Node], stop: Container[Node] = (), folded: bool = False) -> list[Node]:
    """The nodes under `roots`, operands first, leaving out `stop` and, if `folded`, what constants hide."""
    result: list[Node] = []
    seen: set[Node] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            result.append(node)
        elif node not in seen and node not in stop:
            seen.add(node)
            pending.append((node, True))
            if not (folded and node.value is not None):
                pending.extend((arg, False) for arg in reversed(node.args))
    return result


def substituted(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """Give `roots` with some nodes replaced by others of the same shape and type."""
    new = dict(replacements)
    for node in ordered(roots, stop=replacements):
        if any(arg in new for arg in node.args):
            args = [new.get(arg, arg) for arg in node.args]
            new[node] = make(node.op, args, node.shape, node.detail, node.boolean)
    return [new.get(root, root) for root in roots]


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    return substituted([root], replacements)[0]


def erf(x: Any) -> Any:
    """The one operator that NumPy lacks. SciPy is slow to import, so that waits until now."""
    from scipy import special

    return special.erf(x)


def run_numpy(node: Node, operands: Sequence[Any]) -> Array:
    """One node's operator on float64 arrays."""
    with np.errstate(all="ignore"):
        result: Array = _numpy_function(node.op, len(operands))(getattr(node.detail, "key", node.detail), *operands)
    return result


@functools.cache
def _numpy_function(op: Operator, count: int) -> Callable[..., Array]:
    names = [f"x{i}" for i in range(count)]
    body = op.code.format(*names, all=", ".join(names), detail="detail")
    namespace = {**vars(np), "erf": erf, "number": lambda x: x.astype(float)}
    function: Callable[..., Array] = eval(f"lambda detail, {', '.join(names)}: {body}", namespace)
    return function
