"""Which entry of the spec is which of the code's, and which of the last import's, although names have changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rewardkg.expr import syntax
from rewardkg.expr.syntax import Call, Name, Tree
from rewardkg.spec.entries import EXPRESSIONS, Entries, Key, token, tokens

Tokens = Mapping[Key, Mapping[str, str]]
NOT_READ = ("terms", "settings")  # the sections whose names no expression reads
_IDENTITY = (*EXPRESSIONS, "from")


@dataclass
class Match:
    """One entry's name on each side, or None where that side lacks it."""

    section: str
    then: str | None  # in the last import
    spec: str | None
    code: str | None

    @property
    def name(self) -> str:
        """The code's, unless the user has chosen another."""
        return (self.code if self.spec in (None, self.then) else None) or self.spec or ""


def renames(matches: Iterable[Match], side: str, to: str) -> dict[str, str]:
    """Map one side's names to another's, for the names in expressions. The sides are attributes of a Match."""
    pairs = ((getattr(one, side), getattr(one, to)) for one in matches if one.section not in NOT_READ)
    return {old: new for old, new in pairs if old and new and old != new}


def names_in(text: str) -> list[Name]:
    return [part for part, _ in syntax.walk(syntax.parse(text)) if isinstance(part, Name)]


def translated(keys: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """An entry, with other names for what it reads."""
    found = dict(keys)
    for key, value in keys.items() if names else ():
        if key in EXPRESSIONS:
            for part in sorted(names_in(value), key=lambda part: part.span, reverse=True):
                found[key] = found[key][: part.span[0]] + names.get(part.name, part.name) + found[key][part.span[1] :]
        elif isinstance(value, dict) and "like" in value:
            found[key] = value | {"like": names.get(value["like"], value["like"])}
    return found


def matched(
    then: Tokens, spec: Entries, code: Entries, is_gone: Callable[[str], bool] = lambda _: False
) -> list[Match]:
    """Pair the entries of the last import, the spec and the code.

    `is_gone` says whether the code no longer has an attribute of that name.
    """
    pairs = _Pairing(then, spec, code, is_gone).pairs
    matches = [Match(key[0], None, key[1], pairs[key][1] if key in pairs else None) for key in spec]
    matches += [Match(key[0], None, None, key[1]) for key in code if key not in pairs.values()]
    free = dict(then)
    for side in ("spec", "code"):
        for one in matches:
            if one.then is None and free.pop((one.section, getattr(one, side)), None) is not None:
                one.then = getattr(one, side)
    # One side has renamed it, and the other has changed or dropped it.
    for one in [one for one in matches if one.then is None and None in (one.spec, one.code)]:
        side, entries = ("spec", spec) if one.spec else ("code", code)
        own = _identity(tokens(translated(entries[one.section, getattr(one, side)], renames(matches, side, "then"))))
        twins = [
            key for key, old in then.items() if key[0] == one.section and key not in entries and _identity(old) == own
        ]
        holder = next((old for old in matches if [(old.section, old.then)] == twins), None)
        if own and holder and getattr(holder, side) is None:
            setattr(holder, side, getattr(one, side))
            matches.remove(one)
        elif own and len(twins) == 1 and holder is None:
            one.then = twins[0][1]
    return matches


def _identity(own: Mapping[str, str]) -> list[str]:
    return [own[key] for key in _IDENTITY if key in own]


class _Pairing:
    """Between the spec and the code: by content first, since a name that was made up may have moved to another."""

    def __init__(self, then: Tokens, spec: Entries, code: Entries, is_gone: Callable[[str], bool]) -> None:
        self._then, self._spec, self._code, self._is_gone = then, spec, code, is_gone
        self._keys = [{key[1]: key for key in side if key[0] not in NOT_READ} for side in (spec, code)]
        self.pairs = {
            key: key for key in spec if key in code and _identity(tokens(spec[key])) == _identity(tokens(code[key]))
        }
        for by_name in (True, False):
            for key in sorted(spec, key=lambda key: (key[0] != "signals", key not in then)):
                others = [other for other in code if other[0] == key[0] and (other == key or not by_name)]
                self._pair(key, others)
        self.pairs |= {
            key: key for key in spec if key in code and key not in self.pairs and key not in self.pairs.values()
        }

    def _pair(self, key: Key, others: list[Key]) -> None:
        if key in self.pairs or key[0] in ("parameters", "settings"):
            return
        fits = {other: new for other in others if self._is_same(key, other, new := dict(self.pairs), False)}
        weight = self._spec[key].get("weight")
        alike = {other: new for other, new in fits.items() if self._code[other].get("weight") == weight}
        if len(best := alike or fits) == 1:
            (self.pairs,) = best.values()

    def _is_same(self, mine: Key, theirs: Key, pairs: dict[Key, Key], is_read_alike: bool = True) -> bool:
        """`pairs` gains what would follow. `is_read_alike` says that they stand in the same place of one formula."""
        if mine in pairs or theirs in pairs.values() or mine[0] != theirs[0]:
            return pairs.get(mine) == theirs
        pairs[mine] = theirs
        ours, other = self._spec[mine], self._code[theirs]
        if mine == theirs and is_read_alike:
            return True
        if mine[0] == "parameters":
            values = token("value", ours["value"]), self._then.get(mine, {}).get("value")
            return token("value", other["value"]) in values or theirs in self._then
        if mine[0] == "signals":
            return self._is_same_signal(ours, other, is_read_alike)
        key = next(key for key in EXPRESSIONS if key in other)
        return key in ours and all(
            (a in self._keys[0] and b in self._keys[1] and self._is_same(self._keys[0][a], self._keys[1][b], pairs))
            or (a == b and a not in self._keys[0])
            for a, b in _side_by_side(syntax.parse(ours[key]), syntax.parse(other[key]))
        )

    def _is_same_signal(self, ours: dict[str, Any], other: dict[str, Any], is_read_alike: bool) -> bool:
        old, new = ours.get("from"), other.get("from")
        if not is_read_alike or not old or not new or old == new:
            return old == new and (is_read_alike or bool(old))
        if ours.get("code") or other.get("code"):
            return ours.get("code") == other.get("code")
        words = [re.findall(r"\w+", origin) for origin in (old, new)]
        changed = [was for was, now in zip(*words, strict=False) if was != now]
        return len(words[0]) == len(words[1]) and len(changed) == 1 and self._is_gone(changed[0])


def _side_by_side(ours: Tree, theirs: Tree) -> Iterator[tuple[str, str]]:
    """The names in the same places of two formulas. Where they differ in anything else, a pair that cannot match."""
    if isinstance(ours, Name) and isinstance(theirs, Name):
        yield ours.name, theirs.name
    elif isinstance(ours, Call) and isinstance(theirs, Call) and _outline(ours) == _outline(theirs):
        for pair in zip(ours.args, theirs.args, strict=True):
            yield from _side_by_side(*pair)
    elif ours != theirs:
        yield "", "?"


def _outline(call: Call) -> tuple[str, int, tuple[str, ...]]:
    return call.operator, len(call.args), call.keywords
