"""The types of the values in a spec, and the base of its frozen models."""

from __future__ import annotations

import json
import math
import numbers
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NoReturn, TypeVar

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from rewardkg.expr import limits

Key = TypeVar("Key")
Item = TypeVar("Item")


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=lambda name: name.removesuffix("_"),  # type checkers see `from_`, and files have `from`
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class FrozenDict(dict[Key, Item]):
    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a spec cannot be changed; make another with model_copy(update=...)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def empty() -> Any:
    return Field(default_factory=FrozenDict)


def to_number(value: Any) -> float:
    if isinstance(value, str):
        comma = re.fullmatch(r"-?\d+,\d+", value)
        raise ValueError(
            f"expected a number, not the text `{value[:60]}`" + ("; write a decimal point" if comma else "")
        )
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError("expected a number")
    if not (abs(value) <= sys.float_info.max if isinstance(value, int) else math.isfinite(value)):
        raise ValueError("expected a finite number")
    return float(value)


def _to_array(value: Any, depth: int = 0) -> Any:
    """A number or evenly nested tuples of numbers. True and false count as 1 and 0."""
    if isinstance(value, np.ndarray | np.bool_):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return float(value) if isinstance(value, bool) else to_number(value)
    if not value or depth == limits.AXES:
        raise ValueError(f"a list cannot be empty, or nested past the limit of {limits.AXES} axes")
    items = tuple(_to_array(item, depth + 1) for item in value)
    if len({shape_of(item) for item in items}) > 1:
        raise ValueError("the items of a list must all have the same length")
    if math.prod(shape_of(items)) > limits.ELEMENTS:
        raise ValueError(f"the list passes the limit of {limits.ELEMENTS:,} elements")
    return items


def _to_array_or_mask(value: Any) -> Any:
    """As `_to_array`, but what is all true and false stays so: as an index, that is a mask."""
    array = _to_array(value)
    as_given = np.asarray(value)
    return as_tuples(as_given.tolist()) if as_given.dtype == bool else array


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def shape_of(value: Any) -> tuple[int, ...]:
    return (len(value), *shape_of(value[0])) if isinstance(value, tuple) else ()


def _to_expression(value: Any) -> Any:
    if isinstance(value, list | dict):
        raise ValueError("expected an expression; quote one that starts with a bracket")
    return str(value) if isinstance(value, numbers.Real) else value


def _to_range(value: Any) -> tuple[float | None, float | None]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("expected [low, high], with null for an open end")
    lo, hi = (
        None if end is None or end == open_end else to_number(end)
        for end, open_end in zip(value, (-math.inf, math.inf), strict=True)
    )
    if lo is not None and hi is not None and lo > hi:
        raise ValueError(f"the low end, {lo:g}, is above the high end, {hi:g}")
    return lo, hi


def is_by_element(bounds: Any) -> bool:
    return bool(bounds) and isinstance(bounds[0], list | tuple)


def _to_signal_range(value: Any, depth: int = 0) -> Any:
    """[low, high], or evenly nested lists of such pairs."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple) or not is_by_element(value) or depth == limits.AXES:
        return _to_range(value)
    try:
        items = tuple(_to_signal_range(item, depth + 1) for item in value)
    except ValueError as fault:
        raise ValueError(f"{fault}, for each element" if depth == 0 else str(fault)) from None
    if len(set(map(shape_of, items))) > 1:
        raise ValueError("the items of a list must all have the same length")
    return items


def element_ends(bounds: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The low and the high ends of a signal's range: numbers, or arrays of its shape if it has one for each element."""
    if not is_by_element(bounds) or shape_of(bounds) != (*shape, 2):
        return ends(bounds)
    pairs = np.array(bounds, float)  # an open end becomes NaN
    return np.fmax(pairs[..., 0], -math.inf), np.fmin(pairs[..., 1], math.inf)


def ends(bounds: Any) -> tuple[float, float]:
    """A range with its open ends as infinities. Of one for each element, it is the range that holds them all."""
    if is_by_element(bounds):
        lows, highs = zip(*map(ends, bounds), strict=True)
        return min(lows), max(highs)
    lo, hi = bounds or (None, None)
    return -math.inf if lo is None else lo, math.inf if hi is None else hi


def _to_whole(value: Any) -> int:
    if not to_number(value).is_integer() or abs(value) > 2**53:
        raise ValueError("expected a whole number")
    return int(value)


def _to_shape(value: Any) -> tuple[int, ...]:
    shape = tuple(map(_to_whole, value if isinstance(value, list | tuple) else [value]))
    if any(size < 1 for size in shape):
        raise ValueError("every size in a shape must be at least 1")
    if len(shape) > limits.AXES or math.prod(shape) > limits.ELEMENTS:
        raise ValueError(f"the shape passes the limit of {limits.ELEMENTS:,} elements in {limits.AXES} axes")
    return shape


def _to_version(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(?:(?:0|[1-9][0-9]{0,8})(?:\.(?!$)|\Z)){3}", value):
        raise ValueError("a version has three parts, MAJOR.MINOR.PATCH, as in 1.10.0")
    return value


def _to_json(value: Mapping[str, Any]) -> Any:
    try:
        return FrozenDict(json.loads(json.dumps(value, allow_nan=False)))
    except (TypeError, ValueError):
        raise ValueError("options hold only text, finite numbers, booleans, null, lists and mappings") from None


def _to_label(value: str) -> str:
    if not value.strip() or not value.isprintable() or len(value) > 200:
        raise ValueError("a name is 1 to 200 printable characters")
    return value


def _to_import_path(value: str) -> str:
    module, _, name = value.strip().partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise ValueError("expected module:Class, as in gymnasium.wrappers:FlattenObservation")
    return f"{module}:{name}"


def _to_text(value: str) -> str:
    if re.search("[\ud800-\udfff]", value):
        raise ValueError("the text holds half of a surrogate pair")
    return value


Number = Annotated[float, BeforeValidator(to_number)]
Whole = Annotated[int, BeforeValidator(_to_whole)]
Text = Annotated[str, AfterValidator(_to_text)]
Label = Annotated[str, AfterValidator(_to_label)]
ImportPath = Annotated[str, AfterValidator(_to_import_path)]
Flag = Annotated[bool, Field(strict=True)]
Values = Annotated[Any, PlainValidator(_to_array, json_schema_input_type=float | bool | list[Any])]
ValuesOrMask = Annotated[Any, PlainValidator(_to_array_or_mask, json_schema_input_type=float | bool | list[Any])]
Expression = Annotated[Text, BeforeValidator(_to_expression, json_schema_input_type=str | float | bool)]
Range = Annotated[tuple[float | None, float | None], BeforeValidator(_to_range)]
SignalRange = Annotated[Any, PlainValidator(_to_signal_range, json_schema_input_type=list[Any])]
Bounds = Sequence[float | None]  # a range, as it may be written
Shape = Annotated[tuple[int, ...], BeforeValidator(_to_shape, json_schema_input_type=list[int] | int)]
Version = Annotated[str, Field(pattern=r"^\d+\.\d+\.\d+$"), BeforeValidator(_to_version)]
Options = Annotated[Mapping[str, Any], AfterValidator(_to_json)]
# A section with nothing under it, as when its lines are commented out, reads as null.
Named = Annotated[
    Mapping[Label, Item],
    BeforeValidator(lambda value: {} if value is None else value),
    AfterValidator(FrozenDict),
]
