"""What each arithmetic function of NumPy, torch and JAX means, by its name. Arrays arrive as `Operand`s."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.importing import formulas
from rewardkg.importing.arrays.batch_axis import MIXES, Batch, Meaning, Operand
from rewardkg.importing.arrays.libraries import as_numpy, is_tensor
from rewardkg.importing.formulas import Formula, Untraceable, applied, constant, elementwise


@dataclass(frozen=True)
class Step:
    """One call, which has already been made on the real arrays."""

    name: str
    batch: Batch
    result: Any
    again: Callable[[Any], Any]  # makes the call with another first argument

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.shape(self.result))

    @property
    def gives(self) -> str:
        return as_numpy(self.result).dtype.kind


Handler = Callable[..., Meaning | list[Meaning]]
HANDLERS: dict[str, Handler] = {}
ELEMENTWISE: set[str] = set()
ZERO, ONE, TWO, _HALF = constant(0), constant(1), constant(2), constant(0.5)
CONVERSIONS = (
    "float double long int bool to type type_as astype asarray array asanyarray ascontiguousarray as_tensor tensor "
    "clone copy detach contiguous cpu cuda numpy from_numpy positive pos stop_gradient item"
)


def handles(names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


def as_operand(value: Any) -> Operand:
    if isinstance(value, Operand):
        return value
    if isinstance(value, list | tuple) and any(isinstance(item, Operand) for item in value):
        raise Untraceable("it passes a list of arrays as one array")
    return Operand(value)


def fixed(value: Any) -> Any:
    """An option, which must be the same whatever the signals are."""
    if isinstance(value, Operand) and value.varies:
        raise Untraceable("an index or an option depends on the data")
    return value.value if isinstance(value, Operand) else value


def _each(names: str, build: Callable[..., Formula]) -> None:
    def handler(step: Step, *args: Any) -> Meaning:
        operands, axis = step.batch.broadcast(list(map(as_operand, args)))
        return Meaning(build(*operands), axis)

    handles(names)(handler)
    ELEMENTWISE.update(names.split())


def _op(operator: str) -> Callable[..., Formula]:
    return functools.partial(elementwise, operator)


def _truncated(x: Formula) -> Formula:
    return elementwise("*", elementwise("sign", x), elementwise("floor", elementwise("abs", x)))


# The operators of the expression language, each with its names in the libraries.
_SAME = {
    "-": "sub subtract",
    "*": "mul multiply",
    "/": "div divide true_divide truediv",
    "%": "mod remainder",
    "**": "pow power float_power",
    "-x": "neg negative",
    "<": "lt less",
    "<=": "le less_equal",
    ">": "gt greater",
    ">=": "ge greater_equal",
    "==": "eq equal",
    "!=": "ne not_equal",
    "and": "logical_and",
    "or": "logical_or",
    "not": "logical_not",
    "abs": "abs absolute fabs",
    "asin": "asin arcsin",
    "acos": "acos arccos",
    "atan2": "atan2 arctan2",
    "erf": "erf special_erf",
    "max": "maximum",
    "min": "minimum",
    **{name: name for name in ("sign", "sqrt", "exp", "log", "tanh", "sin", "cos", "floor", "isfinite")},
}
for _operator, _names in _SAME.items():
    _each(_names, _op(_operator))
_each("square", lambda x: elementwise("**", x, TWO))
_each("reciprocal", lambda x: elementwise("/", ONE, x))
_each("rsqrt", lambda x: elementwise("/", ONE, elementwise("sqrt", x)))
_each("relu", lambda x: elementwise("max", x, ZERO))
_each("ceil", lambda x: elementwise("-x", elementwise("floor", elementwise("-x", x))))
_each("trunc fix", _truncated)
_each("fmod", lambda a, b: elementwise("-", a, elementwise("*", b, _truncated(elementwise("/", a, b)))))
_each("tan", lambda x: elementwise("/", elementwise("sin", x), elementwise("cos", x)))
_each("atan arctan", lambda x: elementwise("atan2", x, ONE))
_each("log1p", lambda x: elementwise("log", elementwise("+", ONE, x)))
_each("expm1", lambda x: elementwise("-", elementwise("exp", x), ONE))
_each("log10", lambda x: elementwise("/", elementwise("log", x), elementwise("log", constant(10))))
_each("log2", lambda x: elementwise("/", elementwise("log", x), elementwise("log", TWO)))
_each("sigmoid expit", lambda x: elementwise("/", ONE, elementwise("+", ONE, elementwise("exp", elementwise("-x", x)))))
_each("hypot", lambda a, b: elementwise("sqrt", elementwise("+", elementwise("**", a, TWO), elementwise("**", b, TWO))))
_each("deg2rad radians", lambda x: elementwise("*", x, constant(math.pi / 180)))
_each("rad2deg degrees", lambda x: elementwise("*", x, constant(180 / math.pi)))
_each("isnan", lambda x: elementwise("!=", x, x))
_each("logical_xor", lambda a, b: elementwise("!=", elementwise("not", a), elementwise("not", b)))
_each("masked_fill", lambda x, mask, value: elementwise("where", mask, value, x))
_each("copysign", lambda a, b: elementwise("*", elementwise("abs", a), _sign_or_one(b)))
_each("softplus", lambda x: elementwise("log", elementwise("+", ONE, elementwise("exp", x))))
_each("<where>", _op("where"))
_each("<plus>", _op("+"))
ELEMENTWISE.update(["add", "clip", "clamp", "clamp_min", "clamp_max", "where", "floordiv", "floor_divide", "isclose"])


def _sign_or_one(x: Formula) -> Formula:
    return elementwise("where", elementwise("<", x, ZERO), constant(-1), ONE)


@handles("floordiv floor_divide")
def _whole_quotient(step: Step, a: Any, b: Any) -> Meaning:
    """1.0 // 0.1 is 9, though 1.0 / 0.1 rounds to 10."""
    (top, bottom), axis = step.batch.broadcast([as_operand(a), as_operand(b)])
    is_power_of_two = bottom.operator == formulas.CONSTANT and (np.frexp(bottom.detail)[0] == 0.5).all()
    if step.gives in "iu" or is_power_of_two:
        return Meaning(elementwise("floor", elementwise("/", top, bottom)), axis)
    multiple = elementwise("-", top, elementwise("%", top, bottom))
    return Meaning(elementwise("floor", elementwise("+", elementwise("/", multiple, bottom), _HALF)), axis)


@handles("round around rint")
def _rounded(step: Step, x: Operand, decimals: int = 0) -> Meaning:
    """A half goes to the even number."""
    assert x.formula is not None
    scale = constant(10.0 ** fixed(decimals))
    scaled = elementwise("*", x.formula, scale)
    is_even_tie = elementwise("==", elementwise("%", scaled, TWO), _HALF)
    whole = elementwise("-", elementwise("floor", elementwise("+", scaled, _HALF)), is_even_tie)
    return Meaning(elementwise("/", whole, scale), x.axis)


@handles("isclose")
def _close(step: Step, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Meaning:
    (x, y, relative, absolute), axis = step.batch.broadcast(list(map(as_operand, (a, b, rtol, atol))))
    allowed = elementwise("+", absolute, elementwise("*", relative, elementwise("abs", y)))
    return Meaning(elementwise("<=", elementwise("abs", elementwise("-", x, y)), allowed), axis)


@handles("nan_to_num")
def _finite(step: Step, x: Operand, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Meaning:
    largest = float(np.finfo(as_numpy(step.result).dtype).max)
    ends = (-largest if neginf is None else neginf), (largest if posinf is None else posinf)
    (value, other, low, high), axis = step.batch.broadcast(list(map(as_operand, (x, nan, *ends))))
    infinite = elementwise("where", elementwise(">", value, ZERO), high, low)
    replacement = elementwise("where", elementwise("!=", value, value), other, infinite)
    return Meaning(elementwise("where", elementwise("isfinite", value), value, replacement), axis)


@handles("add")
def _add(step: Step, a: Any, b: Any) -> Any:
    return HANDLERS["logical_or" if step.gives == "b" else "<plus>"](step, a, b)


@handles("where")
def _where(step: Step, condition: Any, a: Any = None, b: Any = None) -> Any:
    if a is None:
        raise Untraceable("it selects elements by the data")
    return HANDLERS["<where>"](step, condition, a, b)


def _on_booleans(names: str, logical: str) -> None:
    def handler(step: Step, *args: Any) -> Any:
        if step.gives != "b":
            raise Untraceable("it works on the bits of whole numbers")
        return HANDLERS[logical](step, *args)

    handles(names)(handler)


for _word in ("and", "or", "xor"):
    _on_booleans(f"{_word} bitwise_{_word}", f"logical_{_word}")
_on_booleans("invert bitwise_not", "logical_not")


@handles("clip clamp clamp_min")
def _clip(step: Step, x: Any, min: Any = None, max: Any = None) -> Meaning:
    ends = {"max": min, "min": max}  # the function that applies each
    given = {function: as_operand(end) for function, end in ends.items() if end is not None}
    operands, axis = step.batch.broadcast([as_operand(x), *given.values()])
    return Meaning(elementwise("clip" if len(given) == 2 else next(iter(given)), *operands), axis)


@handles("clamp_max")
def _clip_above(step: Step, x: Any, max: Any) -> Any:
    return _clip(step, x, None, max)


@handles(CONVERSIONS)
def _converted(step: Step, x: Operand, *_: Any, **__: Any) -> Meaning:
    if x.formula is None:
        return Meaning()
    formula = x.formula
    if step.shape != x.shape:
        if x.axis is not None:
            raise Untraceable(MIXES)
        formula = formulas.selected(formula, formulas.positions_in(step.shape))
    if step.gives == "b" and x.kind != "b":
        formula = elementwise("!=", formula, ZERO)
    elif step.gives in "iu" and x.kind == "f":
        formula = _truncated(formula)
    return Meaning(formula, x.axis)


@handles("zeros_like ones_like new_zeros new_ones")
def _blank(step: Step, x: Operand, *_: Any, **__: Any) -> Meaning:
    if x.cause:  # its size may depend on the data
        raise Untraceable(x.cause)
    return Meaning()


@handles("full_like fill")
def _filled(step: Step, x: Operand, fill_value: Any, **_: Any) -> Any:
    value = as_operand(fill_value)
    if value.formula is None:
        return _blank(step, x)
    if value.shape:
        raise Untraceable(f"`{step.name}` is given an array to fill with")
    return Meaning(formulas.selected(value.formula, np.zeros(step.batch.own_shape(x.shape, x.axis), int)), x.axis)


def _reduced(step: Step, function: str, x: Operand, dim: Any, keepdim: Any, **options: Formula) -> Meaning:
    assert x.formula is not None
    dims = range(len(x.shape)) if dim is None else [one % len(x.shape) for one in np.ravel(dim).tolist()]
    own = sorted(step.batch.own_axis(one, x.shape, x.axis) for one in dims)
    rank = len(x.formula.shape)
    if len(own) < rank:
        written = [-1 if one == rank - 1 else one for one in own]
        options = {"axis": constant(written[0] if len(own) == 1 else written), **options}
    shape = tuple(size for one, size in enumerate(x.formula.shape) if one not in own)
    formula = applied(function, shape, x.formula, **options)
    if function in ("sum", "mean", "prod", "min", "max") and all(x.formula.shape[one] == 1 for one in own):
        formula = formulas.selected(x.formula, formulas.positions_in(shape))
    if keepdim:
        kept = tuple(1 if one in own else size for one, size in enumerate(x.formula.shape))
        return Meaning(formulas.selected(formula, formulas.positions_in(kept)), x.axis)
    return Meaning(formula, None if x.axis is None else x.axis - sum(one < x.axis for one in dims))


@handles("sum mean prod any all amin amax argmin argmax")
def _reduction(step: Step, x: Operand, dim: Any = None, keepdim: bool = False) -> Meaning:
    return _reduced(step, {"amin": "min", "amax": "max"}.get(step.name, step.name), x, dim, keepdim)


@handles("count_nonzero")
def _count(step: Step, x: Operand, dim: Any = None) -> Meaning:
    assert x.formula is not None
    return _reduced(step, "sum", Operand(x.value, elementwise("!=", x.formula, ZERO), x.axis), dim, False)


@handles("min max")
def _extreme(step: Step, x: Any, dim: Any = None, keepdim: bool = False, other: Any = None) -> Any:
    """torch's is of two arrays, or along an axis with the positions too."""
    second = dim if isinstance(dim, Operand) or is_tensor(dim) else other
    if second is not None:
        return HANDLERS[f"{step.name}imum"](step, x, second)
    values = _reduced(step, step.name, x, dim, keepdim)
    if isinstance(step.result, tuple):
        return [values, _reduced(step, f"arg{step.name}", x, dim, keepdim)]
    return values


@handles("var std")
def _spread(
    step: Step, x: Operand, dim: Any = None, unbiased: bool = True, keepdim: bool = False, ddof: Any = None
) -> Meaning:
    if ddof is None:
        ddof = int(unbiased) if is_tensor(x.value) else 0
    options = {"ddof": constant(fixed(ddof))} if fixed(ddof) else {}
    return _reduced(step, step.name, x, dim, keepdim, **options)


@handles("norm linalg_norm vector_norm linalg_vector_norm")
def _norm(step: Step, x: Operand, p: Any = None, dim: Any = None, keepdim: bool = False) -> Meaning:
    p = fixed(p)
    is_of_vectors = np.size(dim) == 1 and (dim is not None or len(x.shape) == 1 or step.name == "vector_norm")
    if p in (None, "fro") or (p == 2 and is_of_vectors):
        return _reduced(step, "norm", x, dim, keepdim)
    if isinstance(p, str) or p <= 0 or not is_of_vectors:
        raise Untraceable(f"it takes a norm of order {p}")
    return _reduced(step, "norm", x, dim, keepdim, ord=formulas.text("inf") if p == math.inf else constant(p))


@handles("normalize")
def _normalised(step: Step, x: Operand, p: Any = 2, dim: int = 1, eps: float = 1e-12) -> Meaning:
    length = _norm(step, x, p, dim, True)
    assert isinstance(length, Meaning) and length.formula and x.formula
    return Meaning(elementwise("/", x.formula, elementwise("max", length.formula, constant(eps))), x.axis)


def on_last_axis(step: Step, function: str, *args: Any) -> Meaning:
    """A function of vectors or quaternions."""
    operands, axis = step.batch.broadcast(list(map(as_operand, args)), keep=1)
    return Meaning(applied(function, step.batch.own_shape(step.shape, axis), *operands), axis)


@handles("cross linalg_cross")
def _cross(step: Step, a: Any, b: Any, dim: int | None = None) -> Meaning:
    shape = step.shape
    if dim not in (None, -1, len(shape) - 1) or shape[-1] != 3:
        raise Untraceable("it takes a cross product along another axis than the last")
    return on_last_axis(step, "cross", a, b)


@handles("matmul bmm mm mv dot inner")
def _product(step: Step, first: Any, second: Any) -> Meaning:
    a, b = as_operand(first), as_operand(second)
    if not a.shape or not b.shape or (step.name == "inner" and len(b.shape) > 1):
        raise Untraceable(f"`{step.name}` is given arrays of unusual shapes")
    if len(a.shape) > 2 and len(b.shape) > 2 and step.name != "dot":
        operands, axis = step.batch.broadcast([a, b], keep=2)
    elif b.axis is None and len(b.shape) <= 2 and a.axis != len(a.shape) - 1:
        operands, axis = [one.formula or constant(as_numpy(one.value)) for one in (a, b)], a.axis
    elif a.axis is None and len(a.shape) == 2 and len(b.shape) > 2 and step.name != "dot":
        operands, axis = step.batch.broadcast([a, b], keep=2)
    else:
        raise Untraceable(MIXES)
    return Meaning(applied("@", step.batch.own_shape(step.shape, axis), *operands), axis)


@handles("einsum")
def _einsum(step: Step, equation: str, *args: Any) -> Meaning:
    """The product of the operands, each spread over all the letters, summed over those that are left out."""
    operands = list(map(as_operand, args[0] if isinstance(args[0], list | tuple) else args))
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    words = inputs.split(",")
    if not arrow or "." in equation or any(len(set(word)) < len(word) for word in words):
        raise Untraceable(f"it uses `einsum` as {equation}")
    letters = list(dict.fromkeys(output + "".join(words)))
    spread = []
    for word, operand in zip(words, operands, strict=True):
        order = sorted(range(len(word)), key=lambda i: letters.index(word[i]))
        shape = [operand.shape[word.index(letter)] if letter in word else 1 for letter in letters]
        moved = formulas.positions_in(operand.shape).transpose(order).reshape(shape)
        value = as_numpy(operand.value).ravel()[moved]
        positions, axis = step.batch.origins(operand, moved)
        spread.append(Operand(value, operand.formula and formulas.selected(operand.formula, positions), axis))
    factors, axis = step.batch.broadcast(spread)
    whole = np.broadcast_to(0.0, np.broadcast_shapes(*(one.shape for one in spread)))
    product = Operand(whole, functools.reduce(_op("*"), factors), axis)
    summed = list(range(len(output), len(letters)))
    return _reduced(step, "sum", product, summed, False) if summed else Meaning(product.formula, axis)
