"""A reward that is one formula, as named terms."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from rewardkg.expr import limits
from rewardkg.importing import formulas, logic, sums
from rewardkg.importing.formulas import CONSTANT, LEAF, Formula, Leaf, constant, elementwise
from rewardkg.importing.names import Names, Spots, is_of_a_total, joined
from rewardkg.importing.sums import ONE, Addend

_DEEPEST = limits.EXPRESSION_DEPTH * 2 // 3  # a `define` on the way counts as a level too
_MOST_NAMESAKES = 8  # parts with one name, beyond which they are one term


@dataclass
class Term:
    formula: Formula
    weight: float = 1.0
    after_clip: bool = False
    spots: Spots = ()

    @property
    def cause(self) -> str | None:
        return self.formula.cause


@dataclass
class Reward:
    terms: dict[str, Term] = field(default_factory=dict)
    clip: tuple[float | None, float | None] | None = None

    @property
    def opaque(self) -> dict[str, str]:
        return {name: term.cause for name, term in self.terms.items() if term.cause}


def within_limits(formula: Formula) -> Formula:
    """Give the formula with a long sum made shallow, or else an unknown."""
    if formula.depth > _DEEPEST:
        formula = sums.total_of(sums.addends(formula)) if not formula.shape else formula
    if formula.depth > _DEEPEST:
        cause = formula.cause or f"its formula is {formula.depth} operations deep, and a spec's may be {_DEEPEST}"
        return formulas.unknown(cause, formula.shape)
    return formula


def is_unknown(formula: Formula) -> bool:
    """An opaque signal can still be read. An unknown value cannot."""
    return bool(formula.cause) and any(leaf.kind == "unknown" for leaf in formulas.leaves([formula]))


def opaque_signal(names: list[str], cause: str, origin: str | None = None) -> Formula:
    keys = {"from": origin, "kind": "reward"}
    return formulas.reading(Leaf("signal", names, (), keys=keys, cause=cause))


def weighted(formula: Formula) -> Term:
    """A sign or a plain number that multiplies the whole is its weight."""
    if formula.operator == "-x":
        inner = weighted(formula.args[0])
        return Term(inner.formula, -inner.weight)
    for number, other in (formula.args, formula.args[::-1]) if formula.operator == "*" else ():
        if number.operator == CONSTANT and abs(number.detail) < float("inf"):
            inner = weighted(other)
            return Term(inner.formula, float(number.detail) * inner.weight)
    return Term(formula)


def split(total: Formula, names: Names, own: list[str], origin: str | None, whole: str) -> Reward:
    """What is unknown becomes one term: a signal of the original's total, named `own`, less the other terms.

    `origin` is that signal's `from`, and `whole` the name of a term that is all of the reward.
    """
    reward = Reward()
    parts = _with_changes_joined(sums.addends(total, names))
    clipped = [one for one in parts if one.weight_and_when == (1, logic.TRUE) and _clip_of(one.value, names)]
    after: list[Addend] = []
    if len(clipped) == 1 and not total.cause:
        inner, reward.clip = _clip_of(clipped[0].value, names) or (total, None)
        parts, after = _with_changes_joined(sums.addends(inner, names)), [one for one in parts if one is not clipped[0]]
    unknown: list[tuple[str, str]] = []  # the author's name, if any, and the cause
    known: list[Addend] = []
    is_one = len(parts) + len(after) == 1
    for group, is_after in ((parts, False), (after, True)):
        for name, part in _named(group, names):
            name = "reward" if is_one and (whole == "reward" or not part.name) else name
            if is_unknown(formula := within_limits(part.formula)):
                unknown.append((name if part.name else "rest", str(formula.cause)))
            else:
                reward.terms[free_name(name, reward.terms)] = Term(formula, part.weight, is_after, part.spots)
                known.append(Addend(-part.weight, _frozen(formula)))
    if unknown and reward.clip:
        return split(formulas.unknown(unknown[0][1]), names, own, origin, whole)
    if unknown:
        name = whole if not known else unknown[0][0] if len(unknown) == 1 else "rest"
        rest = sums.total_of([Addend(1.0, opaque_signal(own, unknown[0][1], origin)), *known])
        reward.terms[free_name(name, reward.terms)] = Term(rest)
    return reward if reward.terms else Reward({"reward": Term(constant(0))})


def _frozen(formula: Formula) -> Formula:
    """With its parameters as they are in the code, so that editing one is not made up for."""

    def fixed(_: Formula, part: Formula) -> Formula:
        is_parameter = part.operator == LEAF and part.detail.kind == "parameter" and part.detail.written is None
        return constant(part.detail.value) if is_parameter else part

    return formulas.rewritten([formula], fixed)[formula]


def _clip_of(formula: Formula, names: Names) -> tuple[Formula, tuple[float | None, float | None]] | None:
    if formula.operator not in ("clip", "max", "min") or formula.keywords or len(formula.args) < 2:
        return None
    inner, *ends = formula.args if formula.operator == "clip" else sorted(formula.args, key=lambda one: not one.varies)
    if any(end.operator != CONSTANT or end.shape for end in ends) or len(sums.addends(inner, names)) < 2:
        return None
    if not any(map(is_of_a_total, names.given.get(formula, ["reward"]))):
        return None
    low, high = (
        [None] * (formula.operator == "min")
        + [float(end.detail) for end in ends]
        + [None] * (formula.operator == "max")
    )
    return inner, tuple(None if end is None or abs(end) == float("inf") else end for end in (low, high))  # type: ignore[return-value]


def _with_changes_joined(parts: list[Addend]) -> list[Addend]:
    """`prev(d) - d` is one term."""
    found: list[Addend] = []
    for part in parts:
        last = found[-1] if found else None
        if last and (last.weight, last.when) == (-part.weight, part.when) and sums.is_change(last.value, part.value):
            first, second = (last, part) if last.weight > 0 else (part, last)
            change = elementwise("-", first.value, second.value)
            spots = joined(first.spots, second.spots)
            found[-1] = Addend(first.weight, change, part.when, spots=spots)
        else:
            found.append(part)
    return found


def _named(parts: list[Addend], names: Names) -> list[tuple[str, Addend]]:
    parts = [
        one._replace(name=one.value.detail.names[0])
        if one.value.cause and not is_unknown(one.value) and one.value.operator == LEAF
        else one
        for one in parts
    ]
    named = [(plain_name(part.name or _name_for(part, names)), part) for part in parts]
    groups: dict[Any, list[Addend]] = {}
    counts = Counter(name for name, _ in named)
    for place, (name, part) in enumerate(named):  # the turns of a loop are one term
        key = (name,) if counts[name] > _MOST_NAMESAKES else (name, part.weight, part.when, part.value.operator)
        groups.setdefault(
            (name, place) if part.formula.cause or (part.value is ONE and len(key) > 1) else key, []
        ).append(part)
    found = []
    for (name, *_), (first, *others) in groups.items():
        first = first._replace(spots=joined(*(one.spots for one in (first, *others))))
        if all(one.weight_and_when == first.weight_and_when for one in others):
            found.append(
                (name, first._replace(value=sums.total_of([Addend(1.0, one.value) for one in (first, *others)])))
            )
        else:
            found.append((name, Addend(1.0, sums.total_of([first, *others]), spots=first.spots)))
    return found


def plain_name(name: str) -> str:
    """Drop a name's prefix: `reward_forward` is the term `forward`."""
    short = re.sub(r"^(reward|rew|r)_(?=[a-zA-Z]\w)|^rew_scale_", "", name)
    return re.sub(r"\W+", "_", short, flags=re.ASCII).strip("_") or "term"


def _name_for(part: Addend, names: Names) -> str:
    kind = "bonus" if part.weight > 0 else "penalty"
    if part.value is ONE and part.when is logic.TRUE:
        return f"step_{kind}"
    if part.value is ONE or (not part.value.varies and part.when is not logic.TRUE):
        return name_of_condition(part.when, names) or f"{subject_of(part.when, names)}_{kind}"
    parameters = [
        leaf.names[0] for leaf in formulas.leaves([part.value]) if leaf.kind == "parameter" and not leaf.written
    ]
    for name in parameters[:1] if part.value.operator in ("*", LEAF) else ():
        if (short := re.sub(r"_?(weight|scale|coeff?(icient)?|factor|gain)s?_?|^[wk]_", "_", name).strip("_")) and len(
            short
        ) > 2:
            return short
    if part.value.operator == "-" and sums.is_change(*part.value.args):
        return f"{subject_of(part.value, names)}_change"
    return f"{subject_of(part.value, names)}_{kind}"


def name_of_condition(test: Formula, names: Names) -> str | None:
    """Name a condition: `not landed and crashed` goes by the last."""
    for part in (test, logic.operands_of("and", test)[-1]):
        is_negated = part.operator == "not" and not names.best(part)
        inner = part.args[0] if is_negated else part
        if name := names.best(inner) or (inner.operator == LEAF and not inner.cause and inner.detail.names[0]):
            name = name.removeprefix("is_")
            return f"not_{name}" if is_negated else name
    return None


def subject_of(formula: Formula, names: Names) -> str:
    """The outermost name within it."""
    level, seen = [formula], set()
    while level:
        for part in level:
            is_read = part.operator == LEAF and part.detail.kind in ("signal", "memory")
            if name := (part.varies and names.best(part)) or (is_read and part.detail.names[0]):
                return name
        seen.update(level)
        level = list(dict.fromkeys(arg for part in level for arg in part.args if arg not in seen))
    return "term"


def free_name(name: str, taken: dict[str, object] | dict[str, Term] | dict[str, Formula]) -> str:
    name = f"term_{name}" if name[0].isdigit() else name
    return next(one for one in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if one not in taken)
