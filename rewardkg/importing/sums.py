"""A formula as a sum of weighted parts, each of which may be paid only under a condition."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from rewardkg.importing import formulas, logic
from rewardkg.importing.formulas import CONSTANT, LEAF, Formula, applied, constant, elementwise
from rewardkg.importing.names import Names, Spots, is_of_a_reward, is_of_a_total, joined

ONE = constant(1)
_MOST_BRANCHED = 60  # parts that a branch may be split into
_IN_ONE_LIST = 12


class Addend(NamedTuple):
    weight: float
    value: Formula
    when: Formula = logic.TRUE
    name: str | None = None
    spots: Spots = ()

    @property
    def weight_and_when(self) -> tuple[float, Formula]:
        return self.weight, self.when

    @property
    def formula(self) -> Formula:
        """Without the weight."""
        if self.when is logic.TRUE or self.value is ONE:
            return self.value if self.when is logic.TRUE else self.when
        return logic.chosen(self.when, self.value, constant(0))

    @property
    def weighted(self) -> Formula:
        return elementwise("*", constant(self.weight), self.formula)


def addends(total: Formula, names: Names | None = None) -> list[Addend]:
    """Split a sum into its parts. With `names`, a part that the author named stays whole."""
    found: dict[Formula, list[Addend]] = {}
    pending, wholes = [total], [total]
    while len(inner := _summed(wholes[-1])) == 1:  # as in `return -costs`
        wholes += inner
    while pending:
        part = pending[-1]
        if waiting := [one for one in _summed(part) if one not in found]:
            pending += waiting
            continue
        operands = [_as_operand(part, position, found[one], names) for position, one in enumerate(_summed(part))]
        parts = _joined(pending.pop(), operands, None if part in wholes else names)
        found[part] = _placed(part, _as_named(part, parts, names, part in wholes), operands, names) if names else parts
    return found[total]


def _as_operand(part: Formula, position: int, parts: list[Addend], names: Names | None) -> list[Addend]:
    """A bare number or signal stands where it is added."""
    spots = names.operands.get((part, position)) if names and part.operator in ("+", "-") else None
    return (
        [parts[0]._replace(spots=spots)]
        if spots and len(parts) == 1 and (not part.args[position].args or not parts[0].spots)
        else parts
    )


def _placed(part: Formula, parts: list[Addend], inner: list[list[Addend]], names: Names) -> list[Addend]:
    """A term stands where it is last multiplied, since that is where its weight is."""
    if len(parts) == 2 and part.operator == "*" and part in names.spots and is_change(parts[0].value, parts[1].value):
        return [one._replace(spots=names.spots[part]) for one in parts]
    if len(parts) != 1 or (parts[0].spots and part.operator != "*"):
        return parts
    within = joined(*(one.spots for some in inner for one in some))
    return [parts[0]._replace(spots=names.spots.get(part) or within)]


def _summed(part: Formula) -> tuple[Formula, ...]:
    """The operands that it may be a sum of."""
    if part.operator == "sum" and not part.shape and part.args[0].operator == "[]" and len(part.args[0].shape) == 1:
        return part.args[0].args
    if part.shape or any(arg.shape for arg in part.args):
        return ()
    if part.operator in ("+", "-", "-x", "where"):
        return part.args[part.operator == "where" :]
    if part.operator == "*" and not all(arg.varies for arg in part.args):
        is_first = part.args[0].varies or part.args[1].operator == CONSTANT
        return (part.args[0 if is_first else 1],)
    return part.args[:1] if part.operator == "/" and not part.args[1].varies else ()


def _scaled(parts: list[Addend], factor: float) -> list[Addend]:
    return [one._replace(weight=float(f"{one.weight * factor:.15g}")) for one in parts]


def _joined(part: Formula, inner: list[list[Addend]], names: Names | None) -> list[Addend]:
    if part.operator == CONSTANT and not part.shape and np.isfinite(part.detail):
        return [Addend(float(part.detail), ONE)] if part.detail else []
    if (
        part.operator == "*"
        and not inner
        and (first := part.args[0]).operator == "*"
        and first.args[0].operator == CONSTANT
        and not first.shape
    ):
        return [
            Addend(float(first.args[0].detail), elementwise("*", first.args[1], part.args[1]))
        ]  # as in `-0.1 * x * x`
    if not inner:
        return [Addend(1.0, part)]
    if part.operator == "sum":
        return [one for parts in inner for one in parts]
    if part.operator in ("+", "-", "-x"):
        return [*(inner[0] if len(inner) > 1 else []), *_scaled(inner[-1], 1 if part.operator == "+" else -1)]
    if part.operator == "where":
        return _branched(part, *inner)
    (summed,) = _summed(part)
    factor = part.args[1] if part.args[0] is summed else part.args[0]
    is_total = names is None or summed.cause or any(map(is_of_a_total, names.given.get(summed, ())))
    is_number = factor.operator == CONSTANT and np.isfinite(factor.detail)
    if is_number and part.operator == "*":
        return _scaled(inner[0] if is_total or len(inner[0]) < 2 else [Addend(1.0, summed)], float(factor.detail))
    if len(inner[0]) > 1 and not is_total:
        return [Addend(1.0, part)]

    def with_factor(value: Formula) -> Formula:
        return elementwise(part.operator, *((value, factor) if part.args[0] is summed else (factor, value)))

    return [one._replace(value=with_factor(one.value)) for one in inner[0]]


def _branched(part: Formula, then: list[Addend], otherwise: list[Addend]) -> list[Addend]:
    """What both sides pay is paid always."""
    test = part.args[0] if logic.is_condition(part.args[0]) else elementwise("!=", part.args[0], constant(0))
    shared = Counter(one[:3] for one in then) & Counter(one[:3] for one in otherwise)
    is_plain = not shared and len(then) == len(otherwise) == 1 and ONE not in (then[0].value, otherwise[0].value)
    if is_plain or len(then) + len(otherwise) - shared.total() > _MOST_BRANCHED:
        return [Addend(1.0, part)]
    found, others = [], list(otherwise)
    for one in then:
        twins = [other for other in others if other[:2] == one[:2]]
        twin = min(twins, key=lambda other: other.when is not one.when, default=None)
        if twin:
            others.remove(twin)
            one = one._replace(spots=joined(one.spots, twin.spots))
        found.append(one._replace(when=logic.chosen(test, one.when, twin.when if twin else logic.FALSE, True)))
    found += [one._replace(when=logic.both(logic.negated(test), one.when)) for one in others]
    return sorted(found, key=lambda one: not (one.when is logic.TRUE or one[:4] in [other[:4] for other in otherwise]))


def _as_named(part: Formula, parts: list[Addend], names: Names, is_whole: bool) -> list[Addend]:
    name = (names.as_a_term(part) if part.args else None) or names.as_added.get(part)
    if name is None or not parts:
        return parts
    if len(parts) == 1:
        return (
            parts
            if parts[0].name and is_of_a_reward(parts[0].name) and parts[0].value.args
            else [parts[0]._replace(name=name)]
        )
    is_total = is_whole or part.cause or any(map(is_of_a_total, names.given.get(part, ())))
    is_group = is_of_a_reward(name) and all(one.name and is_of_a_reward(one.name) for one in parts)
    return parts if is_total or is_group else [Addend(1.0, part, name=name)]


def extends(new: Formula, old: Formula) -> bool:
    """Whether `new` is `old` and something more."""
    return not Counter(addends(old)) - Counter(addends(new))


def total_of(parts: list[Addend]) -> Formula:
    """A long sum is written as lists, so that it is not deep."""
    if len(parts) > _IN_ONE_LIST:
        items = [one.weighted for one in parts]
        while len(items) > 1:
            groups = [items[start : start + _IN_ONE_LIST] for start in range(0, len(items), _IN_ONE_LIST)]
            items = [applied("sum", (), formulas.listed(group)) if len(group) > 1 else group[0] for group in groups]
        return items[0]
    total = constant(0)
    for one in parts:
        total = elementwise("+" if one.weight > 0 else "-", total, one._replace(weight=abs(one.weight)).weighted)
    return total


def is_change(a: Formula, b: Formula) -> bool:
    """Whether one is what the other was a step ago."""
    if any(one.operator == LEAF and one.detail.kind == "memory" for one in (a, b)):
        return True
    now = formulas.rewritten([a, b], lambda _, part: part.args[0] if part.operator == "prev" else part)
    return a is not b and now[a] is now[b]
