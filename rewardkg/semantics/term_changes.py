"""What became of each term in a revision, through renames, and through factors that move into parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rewardkg.semantics.fingerprint import FactoredTerm, factored_terms
from rewardkg.spec.environment import Schedule
from rewardkg.spec.models import RewardSpec, value_of


class TermChange(NamedTuple):
    term: str
    text: str
    former_name: str | None = None
    weights: tuple[float | None, float | None] | None = None  # before and after; None for a schedule


def term_changes(parents: Sequence[RewardSpec], spec: RewardSpec, common: RewardSpec | None) -> list[TermChange]:
    """List how each term differs from the parents'. In a merge, what one parent already had is that parent's doing.

    `common` is their newest common ancestor.
    """
    by_parent = [list(_since(parent, spec)) for parent in parents]
    if not by_parent:
        return [TermChange(name, "added") for _, name, _ in spec.terms()]
    changed = [{change.term for change in changes} for changes in by_parent]
    inherited = {name for _, name, _ in common.terms()} if common else set()
    found: dict[str, list[TermChange]] = {}
    for changes in by_parent:
        for name in dict.fromkeys(change.term for change in changes):
            own = [change for change in changes if change.term == name]
            is_new_and_dropped = own[0].text == "removed" and name not in inherited
            is_news = is_new_and_dropped or all(name in names for names in changed)
            if is_news and (name not in found or found[name][0].text == "added"):
                found[name] = own
    return [change for changes in found.values() for change in changes]


def _since(old: RewardSpec, new: RewardSpec) -> Iterator[TermChange]:
    before, after = factored_terms(old), factored_terms(new)
    gone = [name for name in before if name not in after]
    for name, now in after.items():
        former = name if name in before else next((one for one in gone if before[one].formula == now.formula), None)
        if former is None:
            yield TermChange(name, "added")
            continue
        if former != name:
            gone.remove(former)
            yield TermChange(name, f"renamed from {former}", former)
        was = before[former]
        if was.role != now.role:
            yield TermChange(name, f"moved from {was.role} to {now.role}")
        if was.formula != now.formula:
            yield TermChange(name, _how_it_differs(old, new, was, now))
        if weights := _weights(was, now):
            shown = ("a schedule" if weight is None else f"{weight:.12g}" for weight in weights)
            yield TermChange(name, "weight {} -> {}".format(*shown), weights=weights)
    yield from (TermChange(name, "removed") for name in gone)


def _weights(was: FactoredTerm, now: FactoredTerm) -> tuple[float | None, float | None] | None:
    """As they are written, unless a factor in the formula has changed too. None if the term is as heavy as it was."""
    factors = (was.factor, now.factor) if was.formula == now.formula and was.factor != now.factor else (1.0, 1.0)
    if max(factors) < 0:  # the minus is the formula's, not the weight's
        factors = -factors[0], -factors[1]
    sizes = [[factor * weight for weight in term.weights] for factor, term in zip(factors, (was, now), strict=True)]
    if was.timing == now.timing and all(math.isclose(a, b, rel_tol=1e-12) for a, b in zip(*sizes, strict=True)):
        return None
    before, after = (
        None if term.timing else float(f"{size[0]:.15g}") for term, size in zip((was, now), sizes, strict=True)
    )
    return before, after


def _how_it_differs(old: RewardSpec, new: RewardSpec, was: FactoredTerm, now: FactoredTerm) -> str:
    if was.text != now.text:
        return f"formula {was.text} -> {now.text}"
    changes = []
    for name in sorted(was.parameters & now.parameters):
        values = value_of(old, name), value_of(new, name)
        if values[0] != values[1]:
            shown = ("a schedule" if isinstance(one, Schedule) else str(one).removesuffix(".0")[:80] for one in values)
            changes.append("parameter {} {} -> {}".format(name, *shown))
    return ", ".join(changes) or "what it reads has changed"
