"""A Numba type for one value in each of several environments, held in a SIMD register.

Left to itself, the compiler runs a reward one number at a time: the axes are short, and the environments lie far
apart in memory. With this type, every operation serves a block of environments at once.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rewardkg.compiler import lane_math

_ARITHMETIC = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}
_LOGIC = {operator.and_: "and_", operator.or_: "or_"}
_UNARY = {operator.neg: "fneg", operator.invert: "not_"}
_ORDERED = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "=="}


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, width: int) -> None:
        self.element = element
        self.width = width
        super().__init__(f"Lanes({element}, {width})")

    @property
    def flags(self) -> Lanes:
        return Lanes(types.boolean, self.width)


@register_model(Lanes)
class _AsVector(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def _lane_by_lane(function: Any, context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Numba's own code for single numbers, for a function that has no vector form here."""
    kind = signature.return_type
    one = context.get_function(function, kind.element(*(arg.element for arg in signature.args)))
    lanes = [one(builder, [builder.extract_element(arg, _int(lane)) for arg in args]) for lane in range(kind.width)]
    return _packed(builder, lanes)


def _int(value: int) -> Any:
    return ir.IntType(32)(value)


def _packed(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _int(lane))
    return vector


def _binary(symbol: Any, code: Callable[..., Any], compares: bool = False) -> None:
    def result(left: Any, right: Any) -> Lanes | None:
        if isinstance(left, Lanes) and left == right:
            return left.flags if compares else left
        return None

    type_callable(symbol)(lambda context: result)
    lower_builtin(symbol, Lanes, Lanes)(code)


def _unary(symbol: Any, code: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda context: lambda operand: operand if isinstance(operand, Lanes) else None)
    lower_builtin(symbol, Lanes)(code)


def _instruction(name: str, *first: str) -> Callable[..., Any]:
    return lambda context, builder, signature, args: getattr(builder, name)(*first, *args)


for _symbol, _name in (_ARITHMETIC | _LOGIC).items():
    _binary(_symbol, _instruction(_name))
for _symbol, _name in _ORDERED.items():
    _binary(_symbol, _instruction("fcmp_ordered", _name), compares=True)
_binary(operator.ne, _instruction("fcmp_unordered", "!="), compares=True)  # true of NaN
_binary(operator.mod, functools.partial(_lane_by_lane, np.remainder))
for _sign, _name in _UNARY.items():
    _unary(_sign, _instruction(_name))


@functools.cache
def function(name: str) -> Any:
    """NumPy's function of this name, on lanes."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = cgutils.unpack_tuple(builder, args[0])
        if name in lane_math.FUNCTIONS:
            return lane_math.FUNCTIONS[name](builder, *operands)
        unpacked = signature.return_type(*signature.args[0])
        return _lane_by_lane(math.erf if name == "erf" else getattr(np, name), context, builder, unpacked, operands)

    def typed(context, *operands):  # type: ignore[no-untyped-def]
        result = operands[-1].flags if name == "isfinite" else operands[-1]
        return result(types.StarArgTuple.from_types(operands)), code

    return intrinsic(typed)


@functools.cache
def converter(dtype: str, width: int) -> Any:
    """Make a converter to lanes of this type: from one value, which is repeated, or from lanes of flags."""
    kind = Lanes(from_dtype(np.dtype(dtype)), width)

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(signature.args[0], Lanes):
            vector = context.get_value_type(kind)
            return builder.select(args[0], lane_math.filled(vector, 1), lane_math.filled(vector, 0))
        return _packed(builder, [context.cast(builder, args[0], signature.args[0], kind.element)] * width)

    return intrinsic(lambda context, value: (kind(value), code))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    return cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), index)


def _index(context: Any, builder: Any, kind: Any, index: Any) -> list[Any]:
    parts = cgutils.unpack_tuple(builder, index)
    return [context.cast(builder, part, of, types.intp) for part, of in zip(parts, kind, strict=True)]


@functools.cache
def reader(axis: int, width: int) -> Any:
    """Make a function that loads lanes.

    `read(array, index)` gives the element at the index, and those after it along the first or the last axis.
    """

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, index_kind = signature.args
        index = _index(context, builder, index_kind, args[1])
        if array.layout == "C" and axis % array.ndim == array.ndim - 1:
            first = _pointer(context, builder, array, args[0], index)
            vector = ir.VectorType(context.get_data_type(array.dtype), width)
            values = builder.load(builder.bitcast(first, vector.as_pointer()), align=1)
        else:
            lanes = []
            for lane in range(width):
                moved = list(index)
                moved[axis] = builder.add(index[axis], index[axis].type(lane))
                lanes.append(builder.load(_pointer(context, builder, array, args[0], moved), align=1))
            values = _packed(builder, lanes)
        is_flag = array.dtype == types.boolean
        return builder.icmp_unsigned("!=", values, lane_math.filled(values.type, 0)) if is_flag else values

    return intrinsic(lambda context, array, index: (Lanes(array.dtype, width)(array, index), code))


def _write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, index_kind, kind = signature.args
    vector = ir.VectorType(context.get_data_type(array.dtype), kind.width)
    first = _pointer(context, builder, array, args[0], _index(context, builder, index_kind, args[1]))
    values = builder.zext(args[2], vector) if array.dtype == types.boolean else args[2]
    builder.store(values, builder.bitcast(first, vector.as_pointer()), align=1)
    return context.get_dummy_value()


# `write(array, index, lanes)` fills the last axis of a C-contiguous array, from the index on.
write = intrinsic(lambda context, array, index, lanes: (types.none(array, index, lanes), _write))
