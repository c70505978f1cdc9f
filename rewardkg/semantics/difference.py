"""How two versions of a reward differ, by meaning."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from rewardkg.semantics.fingerprint import Meaning, TermMeaning, meaning_of
from rewardkg.spec.environment import Schedule
from rewardkg.spec.models import RewardSpec, value_of

ChangeClass = Literal["cosmetic", "policy-preserving", "shaping", "objective"]
Bump = Literal["major", "minor", "patch"]
LEAST_BUMP: dict[ChangeClass, Bump] = {
    "cosmetic": "patch",
    "policy-preserving": "minor",
    "shaping": "minor",
    "objective": "major",
}
_KINDS = ("reward", "shaping", "discount", "objective", "constraint", "state", "action")


@dataclass(frozen=True)
class Change:
    """One difference between two rewards.

    `kind` is None for a term's name, and for a parameter, define or memory, whose readers are listed.
    """

    kind: str | None
    what: str
    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        mark = "+" if self.before is None else "-" if self.after is None else "~"
        sides = [side for side in (self.before, self.after) if side is not None]
        text = " -> ".join(sides) if len(set(sides)) == len(sides) else "what it reads has changed"
        return f"{mark} {f'{self.what} {self.name}'.strip()}: {text}"


@dataclass(frozen=True)
class Difference:
    """The result of `diff`: the class of the whole change, the kinds of thing that changed, and each change."""

    change: ChangeClass
    kinds: list[str]
    changes: list[Change]

    @property
    def least_bump(self) -> Bump:
        return LEAST_BUMP[self.change]


def difference(old: RewardSpec, new: RewardSpec) -> Difference:
    before, after = meaning_of(old), meaning_of(new)
    is_regrouped = _is_regrouped(before, after)
    changes = [*_terms(old, new, before, after), *_others(old, new, before, after, is_regrouped)]
    kinds = {change.kind for change in changes}
    for role, kind in (("base", "reward"), ("shaping", "shaping")):
        if _rows(before, role) == _rows(after, role) and (role == "shaping" or not _differ(before.clip, after.clip)):
            kinds.discard(kind)  # terms may have swapped names
    kinds |= {"shaping"} if is_regrouped else set()
    if kinds - {None}:
        changes += _helpers(old, new)
    return Difference(
        _class_of(before, after, kinds - {None}, is_regrouped), [kind for kind in _KINDS if kind in kinds], changes
    )


def _rows(meaning: Meaning, role: str | None = None) -> list[TermMeaning]:
    """Terms without their names: those of one role, or else all but the potentials."""
    return sorted(term for term in meaning.terms.values() if (term.role == role if role else not term.is_potential))


def _is_regrouped(before: Meaning, after: Meaning) -> bool:
    """Whether a term is in another group, and so reaches another critic. It may have been renamed too."""
    if not before.groups:  # no trainer can have relied on them yet
        return False
    old, new = (sorted((term, one.groups.get(name, "")) for name, term in one.terms.items()) for one in (before, after))
    if [term for term, _ in old] == [term for term, _ in new]:
        return old != new
    return any(before.groups.get(name) != after.groups.get(name) for name in before.terms.keys() & after.terms.keys())


def _class_of(before: Meaning, after: Meaning, kinds: set[str | None], is_regrouped: bool) -> ChangeClass:
    if not kinds:
        return "cosmetic"
    if kinds - {"reward", "shaping"}:
        return "objective"
    if _is_rescaled(before, after) and not is_regrouped:
        return "policy-preserving"
    return "objective" if "reward" in kinds else "shaping"


def _is_rescaled(before: Meaning, after: Meaning) -> bool:
    """Whether one positive factor, perhaps 1, takes every weight and the clip to the new ones."""

    def form(meaning: Meaning) -> list[Any]:
        return [*(term._replace(weights=()) for term in _rows(meaning)), *(end is None for end in meaning.clip)]

    def sizes(meaning: Meaning) -> list[float]:
        return [*(weight for term in _rows(meaning) for weight in term.weights), *(end or 0.0 for end in meaning.clip)]

    if form(before) != form(after):
        return False
    pairs = list(zip(sizes(before), sizes(after), strict=True))
    factor = next((new / old for old, new in pairs if old), 1.0)
    return factor > 0 and all(math.isclose(old * factor, new, rel_tol=1e-12) for old, new in pairs)


def as_written(value: Any) -> str | None:
    """A part of a spec, much as its YAML has it."""
    if isinstance(value, Schedule):
        return f"{value.interpolate} schedule {as_written(dict(value.schedule))}" + f" over {value.steps} steps" * bool(
            value.steps
        )
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        kept = {field.alias or name: getattr(value, name) for name, field in fields.items() if name != "description"}
        defaults = {field.alias or name: field.get_default(call_default_factory=True) for name, field in fields.items()}
        return as_written({key: item for key, item in kept.items() if item != defaults[key]})
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{as_written(key)}: {as_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        return "[" + ", ".join(as_written(item) or "null" for item in value[:12]) + ", ..." * (len(value) > 12) + "]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return None if value is None else " ".join(str(value).split())


def _terms(old: RewardSpec, new: RewardSpec, before: Meaning, after: Meaning) -> Iterator[Change]:
    olds, news = {**old.base, **old.shaping}, {**new.base, **new.shaping}
    added = {name: term for name, term in after.terms.items() if name not in before.terms}
    kind = {"base": "reward", "shaping": "shaping"}
    for name, was in before.terms.items():
        now = after.terms.get(name)
        if now is None and (renamed := next((other for other, term in added.items() if term == was), None)):
            del added[renamed]
            yield Change(None, "name", name, name, renamed)
        elif now is None or now.role != was.role:
            yield Change(kind[was.role], f"{was.role} term", name, as_written(olds[name]), None)
            added |= {name: now} if now else {}
        elif (now.is_potential, now.formula, now.per, now.after_clip) != (
            was.is_potential,
            was.formula,
            was.per,
            was.after_clip,
        ):
            yield Change(kind[was.role], f"{was.role} term", name, as_written(olds[name]), as_written(news[name]))
        elif now != was:
            yield Change(kind[was.role], "weight", name, as_written(olds[name].weight), as_written(news[name].weight))
    yield from (
        Change(kind[term.role], f"{term.role} term", name, None, as_written(news[name])) for name, term in added.items()
    )


def _entries(kind: str | None, what: str, meanings: tuple[Any, Any], written: tuple[Any, Any]) -> Iterator[Change]:
    for name in {**meanings[0], **meanings[1]}:
        if _differ(meanings[0].get(name), meanings[1].get(name)):
            write = json.dumps if (what, name) == ("environment", "options") else as_written
            yield Change(kind, what, name, *(write(side.get(name)) for side in written))


def _differ(first: Any, second: Any) -> bool:
    """As the fingerprint has it, to which 1, 1.0 and true are three values, as they may be to a simulator."""
    return json.dumps(first, sort_keys=True, default=repr) != json.dumps(second, sort_keys=True, default=repr)


def _others(old: RewardSpec, new: RewardSpec, before: Meaning, after: Meaning, is_regrouped: bool) -> Iterator[Change]:
    if _differ(before.clip, after.clip):
        yield Change("reward", "clip", "", as_written(old.clip), as_written(new.clip))
    if _differ(before.return_, after.return_):
        yield Change("discount", "return", "", as_written(old.return_), as_written(new.return_))
    groups = before.groups, after.groups
    yield from _entries("shaping" if is_regrouped else None, "group of", groups, groups)
    signals = old.environment.signals, new.environment.signals
    yield from _entries(
        "objective", "metric", (before.metrics, after.metrics), (old.objective.metrics, new.objective.metrics)
    )
    yield from _entries(
        "constraint", "constraint", (before.constraints, after.constraints), (old.constraints, new.constraints)
    )
    yield from _entries("state", "signal", (before.signals, after.signals), signals)
    yield from _entries("action", "signal", (before.actions, after.actions), signals)
    yield from _entries(
        "state", "environment", (before.world, after.world), (dict(old.environment), dict(new.environment))
    )


def _helpers(old: RewardSpec, new: RewardSpec) -> Iterator[Change]:
    """These say why a term differs whose own text does not."""
    values = [{name: value_of(s, name) for name in {**s.environment.parameters, **s.parameters}} for s in (old, new)]
    for what, sides in {
        "parameter": (values[0], values[1]),
        "define": (old.define, new.define),
        "memory": (old.memory, new.memory),
    }.items():
        yield from _entries(None, what, sides, sides)
