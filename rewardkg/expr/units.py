"""Units as labels: they are multiplied and compared, and never converted.

A unit is a product of labels with exponents; None is "not declared", and matches anything. pint is slow to
load, so it is asked only about two units whose labels differ, one label at a time.
"""

from __future__ import annotations

import ast
import functools
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from rewardkg.expr.syntax import ExpressionError

_LONGEST, _LARGEST_EXPONENT = 100, 100
_CURRENCIES = ("usd", "eur", "gbp", "cny", "jpy", "chf", "$", "€", "£", "¥", "dollar", "euro", "cent", "ct")
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")


@dataclass(frozen=True)
class Unit:
    powers: tuple[tuple[str, float], ...] = ()

    @staticmethod
    def of(powers: Iterable[tuple[str, float]]) -> Unit:
        total: dict[str, float] = {}
        for label, exponent in powers:
            total[label] = round(total.get(label, 0) + exponent, 9)
        return Unit(tuple(sorted((label, exponent) for label, exponent in total.items() if exponent)))

    def __mul__(self, other: Unit) -> Unit:
        return Unit.of(self.powers + other.powers)

    def __pow__(self, power: float) -> Unit:
        return Unit.of((label, exponent * power) for label, exponent in self.powers)

    def __str__(self) -> str:
        def side(sign: int) -> list[str]:
            return [n if e == sign else f"{n}^{e * sign:g}" for n, e in self.powers if e * sign > 0]

        return "/".join(["*".join(side(1)) or "1", *side(-1)])


ONE, SECOND, RADIAN = Unit(), Unit((("s", 1),)), Unit((("rad", 1),))


def parse_unit(text: str) -> Unit:
    """Read `m/s^2`, `N*m`, `kg m**2`, `m/s²`, `°C` and the like."""
    labels: list[str] = []

    def hide(label: re.Match[str]) -> str:
        labels.append(label[0])
        return f"u{len(labels) - 1}"

    def read(node: ast.expr) -> Unit:
        match node:
            case ast.Name(hidden):
                return Unit(((labels[int(hidden[1:])], 1),))
            case ast.Constant(1):
                return ONE
            case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
                return read(left) * read(right) ** (1 if isinstance(op, ast.Mult) else -1)
            case ast.BinOp(left, ast.Pow(), right):
                if abs(exponent := float(ast.literal_eval(right))) <= _LARGEST_EXPONENT:
                    return read(left) ** exponent
        raise ValueError

    plain = re.sub(r"[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda m: "^" + m[0].translate(_SUPERSCRIPTS), text.strip())
    plain = re.sub(r"\b([kcmµμu]?N)m\b", r"(\1*m)", plain)  # pint reads Nm as a yarn count
    plain = re.sub(r"[·⋅]|(?<=[^\d\s])\.(?=\D)", "*", plain).replace("^", "**")
    plain = re.sub(r"[^\s\d*/().+-][^\s*/()]*", hide, plain)
    plain = re.sub(r"(?<=[\w)])\s+(?=[u(])", "*", plain)
    try:
        if len(text) > _LONGEST:
            raise ValueError
        return read(ast.parse(plain or "1", mode="eval").body)
    except (SyntaxError, ValueError, TypeError):
        raise ExpressionError(
            f"cannot read the unit `{text[:_LONGEST]}`",
            help=f"write names joined by * and /, with plain exponents up to {_LARGEST_EXPONENT}, as in kg*m/s^2",
        ) from None


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@functools.cache
def _meaning(label: str) -> tuple[float, dict[str, float]]:
    """The logarithm of a label's scale, and its base units. An unknown label is its own base unit."""
    import pint

    registry = _registry()
    if label.startswith("dB"):  # a logarithm is no multiple of anything
        return 0.0, {label: 1}
    if (powered := re.fullmatch(r"(\D+?)(-?[1-9])", label)) and powered[1] in registry:  # as in m/s2
        scale, base = _meaning(powered[1])
        return scale * int(powered[2]), {name: power * int(powered[2]) for name, power in base.items()}
    try:
        name = registry.get_name(label.replace("°", "degree").replace("%", "percent").replace("Ohm", "ohm"))
        scale, root = registry.get_root_units(pint.util.UnitsContainer({name: 1} if name else {}), check_nonmult=False)
    except pint.PintError:
        return 0.0, {label: 1}
    return math.log(abs(scale)), dict[str, Any](pint.util.to_units_container(root))


def _reduced(unit: Unit) -> tuple[float, dict[str, float]]:
    scale, base = 0.0, Counter[str]()
    for label, exponent in unit.powers:
        label_scale, label_base = _meaning(label)
        scale += label_scale * exponent
        base.update({name: power * exponent for name, power in label_base.items()})
    return scale, {name: power for name, power in base.items() if abs(power) > 1e-6}


def seconds_of_a_price(unit: Unit) -> float | None:
    """Give the seconds in a price's unit of time: 3,600 for USD/MWh times MW."""
    if not any(label.lower() in _CURRENCIES for label, _ in unit.powers):
        return None
    scale, base = _reduced(Unit.of(pair for pair in unit.powers if pair[0].lower() not in _CURRENCIES))
    return math.exp(-scale) if base == {"second": -1} else None


def _mismatch(message: str, help: str) -> ExpressionError:
    return ExpressionError(message, help=help, rule="unit-mismatch")


def unlabelled(*_: Unit | None) -> None:
    return None


def first(unit: Unit | None, *_: Unit | None) -> Unit | None:
    return unit


def matching(*operands: Unit | None) -> Unit | None:
    """The one unit of values that are added or compared."""
    declared = [unit for unit in operands if unit is not None]
    for other in declared[1:]:
        if other != declared[0]:
            ratio = other * declared[0] ** -1
            scale, base = _reduced(ratio)
            # A radian is a ratio of lengths: radius times rad/s is m/s. But a hertz is a whole turn a second.
            if base.pop("radian", None) and any(label.endswith(("Hz", "hertz")) for label, _ in ratio.powers):
                scale += math.log(math.tau)
            if base or abs(scale) > 1e-9:
                raise _mismatch(
                    f"this mixes {declared[0]} and {other}, which differ in {'dimension' if base else 'scale'}",
                    "units are never converted: multiply one side by the factor that you mean",
                )
    return declared[0] if declared else None


def chosen(_: Unit | None, a: Unit | None, b: Unit | None) -> Unit | None:
    """The branches of a `where` may differ; nothing is then known of the result."""
    return b if a is None else a if b in (None, a) else None


def compared(*operands: Unit | None) -> None:
    matching(*operands)


def product(a: Unit | None, b: Unit | None) -> Unit | None:
    return None if a is None or b is None else a * b


def raised(unit: Unit | None, power: float | None) -> Unit | None:
    return None if unit is None or power is None or not abs(power) <= _LARGEST_EXPONENT else unit**power


def angle(unit: Unit | None) -> Unit | None:
    """The unit of an operand that is taken to be in radians."""
    if unit is not None and unit not in (ONE, RADIAN):
        scale, base = _reduced(unit)
        if base == {"radian": 1} and abs(scale) > 1e-9:
            raise _mismatch(f"this takes radians, but the angle is in {unit}", "for degrees, multiply by `pi / 180`")
    return unit
