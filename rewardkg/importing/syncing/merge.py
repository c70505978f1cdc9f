"""The three-way merge: of what the last import wrote, the code now, and the spec now."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from rewardkg.common.findings import RewardKGError
from rewardkg.importing.syncing.matching import NOT_READ, Match, Tokens, matched, names_in, renames, translated
from rewardkg.semantics.fingerprint import factored_terms
from rewardkg.spec.entries import EXPRESSIONS, OF_THE_CODE, Entries, Key, entries_of, token, tokens
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.spec.trees import expressions

Side = Literal["code", "spec"]
_HELPERS = ("parameters", "define", "memory", "signals")  # they matter only while something reads them


@dataclass(frozen=True)
class Edit:
    """One entry, or one `key` of it, in the spec and in the code. None is where a side lacks it."""

    section: str
    name: str
    key: str | None
    spec: Any
    code: Any

    @property
    def subject(self) -> str:
        kind = {"define": "define ", "memory": "memory ", "settings": ""}.get(self.section, f"{self.section[:-1]} ")
        return f"{kind}`{self.name}`" + (f", {self.key}" if self.key not in (None, "value", *EXPRESSIONS) else "")


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{shown(key)}: {shown(one)}" for key, one in value.items()) + "}"
    return f"{value:.12g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)


@dataclass
class Merged:
    matches: list[Match]
    before: Entries  # the spec's, under their new names
    entries: Entries
    changed: list[Edit] = field(default_factory=list)
    conflicts: list[Edit] = field(default_factory=list)
    users: set[Key] = field(default_factory=set)  # those that go, and have keys which the user wrote
    left: list[Key] = field(default_factory=list)  # gone from the code, but still read by the user's own parts


def merge(
    then: Tokens | None, spec: RewardSpec, fresh: RewardSpec, prefer: Side | None, is_gone: Callable[[str], bool]
) -> Merged:
    """Merge a fresh import into a spec. With no record of the last import, whatever differs is a conflict."""
    return _Merger(then, spec, fresh, prefer, is_gone).result


class _Merger:
    def __init__(
        self,
        then: Tokens | None,
        spec: RewardSpec,
        fresh: RewardSpec,
        prefer: Side | None,
        is_gone: Callable[[str], bool],
    ) -> None:
        self._then, self._has_record, self._prefer = then or {}, then is not None, prefer
        self._sides = {"spec": entries_of(spec), "code": entries_of(fresh)}
        if (
            not (record := sources_of(fresh).imported) or ("settings", "gamma") not in record.wrote
        ):  # it is only the usual one
            del self._sides["code"]["settings", "gamma"]
            self._then = {key: one for key, one in self._then.items() if key != ("settings", "gamma")}
        self._matches = matches = matched(self._then, self._sides["spec"], self._sides["code"], is_gone)
        self._names = {(side, to): renames(matches, side, to) for side in self._sides for to in ("then", "name")}
        self._factored = factored_terms(spec), factored_terms(fresh)
        before = {(one.section, one.name): self._entry(one, "spec") for one in matches if one.spec}
        if len(before) < len(self._sides["spec"]):
            raise RewardKGError("the code now uses a name that the spec has for something else; rename yours")
        self.result = Merged(matches, before, {key: dict(keys) for key, keys in before.items()})
        self._spare: Entries = {}  # what is left out unless something reads it
        for one in sorted(matches, key=lambda one: bool(one.code)):  # a name is freed before it is taken
            (self._in_both if one.spec and one.code else self._in_spec if one.spec else self._in_code)(one)
        self._keep_what_is_read(spec)
        self._list_changes()

    def _entry(self, one: Match, side: str, to: str = "name") -> dict[str, Any]:
        return translated(self._sides[side][one.section, getattr(one, side)], self._names[side, to])

    def _edited(self, one: Match, side: str) -> set[str]:
        """The keys that differ from the last import's."""
        then, now = self._then.get((one.section, one.then or ""), {}), tokens(self._entry(one, side, "then"))
        return {key for key in {**then, **now} if then.get(key) != now.get(key)}

    def _takes_code(self, one: Match, key: str | None, ours: Any, theirs: Any) -> bool:
        """Of a conflict."""
        if self._prefer is None:
            self.result.conflicts.append(Edit(one.section, one.name, key, ours, theirs))
        return self._prefer == "code"

    def _in_both(self, one: Match) -> None:
        ours, theirs = self.result.entries[one.section, one.name], self._entry(one, "code")
        by_user, by_code = self._edited(one, "spec"), self._edited(one, "code")
        if (
            one.section == "terms"
            and by_user.intersection(OF_THE_CODE) == {"weight"}
            and self._reweighed(one, ours, theirs)
        ):
            by_code.discard("weight")
        for key in sorted(by_code):
            is_users = key not in OF_THE_CODE or one.name == "gamma"
            if token(key, ours.get(key)) == token(key, theirs.get(key)) or (key in by_user and is_users):
                continue
            if key not in by_user or self._takes_code(one, key, ours.get(key, ours.get("potential")), theirs.get(key)):
                ours[key] = theirs.get(key)
                ours.pop("potential" if key == "expr" else "", None)
        for key in [key for key, value in ours.items() if value is None]:
            del ours[key]

    def _reweighed(self, one: Match, ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
        """Settle a weight that the spec has changed, if the code has changed a factor of the same term."""
        mine, other = self._factored[0][one.spec or ""], self._factored[1][one.code or ""]
        read = (match for match in self._matches if match.section == "parameters" and match.spec in mine.parameters)
        if mine.formula != other.formula or mine.timing or other.timing or mine.factor == other.factor:
            return False
        if any("value" in self._edited(match, "spec") for match in read):
            return False
        sizes = [float(f"{term.factor * term.weights[0]:.12g}") for term in (mine, other)]
        takes_code = math.isclose(*sizes, rel_tol=1e-9) or self._takes_code(one, "weight with its factors", *sizes)
        ours["weight"] = theirs["weight"] if takes_code else float(f"{sizes[0] / other.factor:.12g}")
        return True

    def _in_spec(self, one: Match) -> None:
        key = one.section, one.name
        if one.then is None and (self._has_record or one.section != "terms"):
            return
        edited = self._edited(one, "spec")
        if not edited.intersection(OF_THE_CODE) or self._takes_code(one, None, self.result.before[key], None):
            self._spare[key] = self.result.entries.pop(key)
            self.result.users.update([key] if edited else [])

    def _in_code(self, one: Match) -> None:
        key, theirs = (one.section, one.name), self._entry(one, "code")
        if key in self.result.entries:
            raise _name_taken(one.name)
        if one.then is None:
            self.result.entries[key] = theirs
        elif one.section in _HELPERS or not self._edited(one, "code").intersection(OF_THE_CODE):
            self._spare[key] = theirs
        elif self._takes_code(one, None, None, theirs):
            self.result.entries[key] = theirs

    def _keep_what_is_read(self, spec: RewardSpec) -> None:
        entries, names = self.result.entries, self._names["spec", "name"]
        kept_terms = {one.spec for one in self._matches if one.section == "terms" and ("terms", one.name) in entries}
        pending = [names.get(name, name) for name in _read_by_users_parts(spec, kept_terms)]
        pending += [name for keys in entries.values() for name in _read_by(keys)]
        declared = [name for section, name in entries if section not in NOT_READ]
        spare = {key[1]: key for key in self._spare if key[0] not in NOT_READ and key[1] not in declared}
        while pending:
            if key := spare.pop(pending.pop(), None):
                entries[key] = self._spare[key]
                if key in self.result.before:
                    self.result.left.append(key)
                pending += _read_by(entries[key])
        if twice := [name for name in declared if declared.count(name) > 1]:
            raise _name_taken(twice[0])

    def _list_changes(self) -> None:
        before, after, changed = self.result.before, self.result.entries, self.result.changed
        changed += [
            Edit(one.section, one.name, "name", one.spec, one.name)
            for one in self._matches
            if one.spec not in (None, one.name)
        ]
        for key in {**before, **after}:
            if key in before and key in after:
                old, new = before[key], after[key]
                changed += [
                    Edit(*key, one, old.get(one), new.get(one))
                    for one in {**old, **new}
                    if old.get(one) != new.get(one)
                ]
            else:
                changed.append(Edit(*key, None, before.get(key), after.get(key)))


def _name_taken(name: str) -> RewardKGError:
    return RewardKGError(f"the code now has a `{name}`, and the spec has that name for something else; rename yours")


def _read_by(keys: dict[str, Any]) -> Iterator[str]:
    for key, value in keys.items():
        if key in EXPRESSIONS:
            yield from (part.name for part in names_in(value))
        elif key == "rate_of":
            yield value
        elif isinstance(value, dict) and "like" in value:
            yield value["like"]


def _read_by_users_parts(spec: RewardSpec, terms: set[str | None]) -> Iterator[str]:
    """The objective, the constraints, the examples, and the claims of these terms."""
    for path, text in expressions(spec):
        if path[0] in ("objective", "constraints") or (
            path[0] in ("base", "shaping") and path[3:] and path[1] in terms
        ):
            yield from (part.name for part in names_in(text))
    for _, name, term in spec.terms():
        yield from [*term.rises_with, *term.falls_with, *term.maps] if name in terms else ()
    for example in spec.examples.values():
        yield from (name for step in (example.start, *example.steps) for name in step)
