"""Vector forms, in LLVM's terms, of the functions that rewards spend their time in. NaN spreads as in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils

# ln 2 in two parts. The first has so few bits that its whole multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058e-4
_TANH_IS_ONE = 20.0


class _Format(NamedTuple):
    bits: int
    fraction_bits: int
    exponent_bias: int
    exp_reach: float  # past this, exp is 0 or infinite
    degree: int  # of the Taylor series that is exact to the last place within ln 2 / 2 of zero


def _format(x: Any) -> _Format:
    is_single = isinstance(x.type.element, ir.FloatType)
    return _Format(32, 23, 127, 105.0, 7) if is_single else _Format(64, 52, 1023, 746.0, 13)


def filled(vector: Any, value: float) -> Any:
    return vector([vector.element(value)] * vector.count)


def _llvm(name: str) -> Callable[[Any, Any], Any]:
    def call(builder: Any, x: Any) -> Any:
        full_name = f"llvm.{name}.v{x.type.count}f{_format(x).bits}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), full_name), [x]
        )

    return call


def _extreme(relation: str) -> Callable[[Any, Any, Any], Any]:
    def pick(builder: Any, a: Any, b: Any) -> Any:
        winner = builder.select(builder.fcmp_ordered(relation, b, a), b, a)  # one instruction; `a` if either is NaN
        return builder.select(builder.fcmp_unordered("uno", b, b), b, winner)

    return pick


def _within(builder: Any, x: Any, reach: float) -> Any:
    raised = _extreme(">")(builder, x, filled(x.type, -reach))
    return _extreme("<")(builder, raised, filled(x.type, reach))


def _split_exp(builder: Any, x: Any) -> tuple[Any, Any]:
    """Whole numbers k and fractions f, with exp(x) = 2**k * (1 + f)."""
    k = _llvm("rint")(builder, builder.fmul(x, filled(x.type, 1 / math.log(2))))
    rest = x
    for part in (_LN2_HIGH, _LN2_LOW):
        rest = builder.fsub(rest, builder.fmul(k, filled(x.type, part)))
    fraction = filled(x.type, 0)
    for power in range(_format(x).degree, 0, -1):
        fraction = builder.fmul(builder.fadd(fraction, filled(x.type, 1 / math.factorial(power))), rest)
    k = builder.select(builder.fcmp_unordered("uno", k, k), filled(x.type, 0), k)  # NaN is no integer
    return builder.fptosi(k, ir.VectorType(ir.IntType(32), x.type.count)), fraction


def _power_of_two(builder: Any, k: Any, like: Any) -> Any:
    form = _format(like)
    integers = ir.VectorType(ir.IntType(form.bits), k.type.count)
    exponent = builder.zext(builder.add(k, filled(k.type, form.exponent_bias)), integers)
    return builder.bitcast(builder.shl(exponent, filled(integers, form.fraction_bits)), like.type)


def _exp(builder: Any, x: Any) -> Any:
    k, fraction = _split_exp(builder, _within(builder, x, _format(x).exp_reach))
    # In two halves, since 2**k alone may overflow or underflow where the product does not.
    half = builder.ashr(k, filled(k.type, 1))
    result = builder.fadd(fraction, filled(x.type, 1))
    for part in (half, builder.sub(k, half)):
        result = builder.fmul(result, _power_of_two(builder, part, x))
    return result


def _tanh(builder: Any, x: Any) -> Any:
    """g / (g + 2) for g = exp(2x) - 1, which loses no digits near zero."""
    limited = _within(builder, x, _TANH_IS_ONE)
    k, fraction = _split_exp(builder, builder.fadd(limited, limited))
    scale = _power_of_two(builder, k, x)
    growth = builder.fadd(builder.fmul(scale, fraction), builder.fsub(scale, filled(x.type, 1)))
    result = builder.fdiv(growth, builder.fadd(growth, filled(x.type, 2)))
    return builder.select(builder.fcmp_ordered("==", x, filled(x.type, 0)), x, result)  # -0 stays -0


def _isfinite(builder: Any, x: Any) -> Any:
    return builder.fcmp_ordered("<", _llvm("fabs")(builder, x), filled(x.type, math.inf))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": _llvm("fabs"),
    "sqrt": _llvm("sqrt"),
    "floor": _llvm("floor"),
    "minimum": _extreme("<"),
    "maximum": _extreme(">"),
    "where": lambda builder, condition, a, b: builder.select(condition, a, b),
    "isfinite": _isfinite,
    "exp": _exp,
    "tanh": _tanh,
}
