"""Formulas as the sections of a spec, with a name for each signal, parameter, memory and shared part."""

from __future__ import annotations

import keyword
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.expr import syntax
from rewardkg.expr.syntax import Call, Name, Text, Tree
from rewardkg.importing import formulas
from rewardkg.importing.formulas import CONSTANT, LEAF, SELECT, TEXT, Formula, Leaf
from rewardkg.importing.indices import literal, pattern_for, selection
from rewardkg.importing.logic import is_condition
from rewardkg.importing.names import Names
from rewardkg.spec.consistency import RESERVED

USUAL_GAMMA = 0.99
UNWRITTEN_OBJECTIVE = "TODO: say what the policy should do, and add `metrics` with targets that measure it."
_SMALLEST_SHARED = 5  # operations, below which a part is quicker to read than to look up
_SMALLEST_NAMED = 3  # the same, where the author gave it a name
_LONG, _TOO_LONG, _SHORT = 90, 200, 25  # characters


def skeleton(name: str, author: str = "rewardkg", gamma: float = USUAL_GAMMA) -> dict[str, Any]:
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-_")[:100]
    return {
        "name": plain or "reward",
        "version": "1.0.0",
        "provenance": {"author": author},
        "objective": {"description": UNWRITTEN_OBJECTIVE},
        "return": {"kind": "discounted", "gamma": gamma},
    }


@dataclass
class Written:
    sections: dict[str, Any]  # environment, parameters, define and memory
    expressions: dict[str, str]  # of the terms
    endings: dict[str, str]


class SpecWriter:
    """Writes formulas as a spec's expressions.

    With `reads_only_signals`, memory and all else that varies is a plain signal, so that a check can set it.
    """

    def __init__(self, names: Names, pinned: Collection[Leaf] = (), reads_only_signals: bool = False) -> None:
        self._given, self._pinned = names, pinned
        self._variables: dict[Formula, str] = {}
        self._is_plain = reads_only_signals
        self._taken = {*RESERVED, "elapsed"}
        self.names: dict[Leaf, str] = {}
        self._defined: dict[Formula, str] = {}
        self._opposites: dict[Formula, str] = {}  # of endings

    def name(self, candidates: Sequence[str]) -> str:
        """The first that is free, which is then taken."""
        words = [re.sub(r"\W+", "_", one, flags=re.ASCII) or "value" for one in candidates]
        words = [f"x{word}" if word[0].isdigit() else word for word in words]
        numbered = [f"{words[-1]}_{number}" for number in range(2, len(self._taken) + 2)]
        name = next(word for word in words + numbered if word not in self._taken and not keyword.iskeyword(word))
        self._taken.add(name)
        return name

    def written(
        self,
        terms: Mapping[str, Formula],
        updates: Mapping[Leaf, Formula] | None = None,
        endings: Mapping[str, Formula] | None = None,
        unused: Mapping[str, Formula] | None = None,
        signals: Collection[Leaf] = (),
    ) -> Written:
        """Write the terms, memory and endings.

        `unused` are defined, and `signals` declared, though nothing may read them.
        """
        terms, updates, endings, unused = self._final(terms, updates or {}, endings or {}, unused or {})
        if self._is_plain:
            self._taken.update(terms)
        unused = {
            name: one for name, one in unused.items() if one not in formulas.parts([*terms.values(), *endings.values()])
        }
        roots = [*terms.values(), *unused.values()]
        while more := [updates[one] for one in formulas.leaves(roots) if one in updates and updates[one] not in roots]:
            roots += more
        read = [one for one in formulas.leaves([*roots, *endings.values()]) if one.written is None or self._is_plain]
        leaves = list(dict.fromkeys([*read, *signals]))
        wanted = Counter(leaf.names[0] for leaf in read if leaf.kind != "parameter")
        for leaf in sorted(read, key=lambda leaf: leaf.kind != "signal"):
            is_contested = wanted[leaf.names[0]] > 1  # then it would not say which is meant
            self.names[leaf] = self.name(leaf.names[1:] or leaf.names if is_contested else leaf.names)
        ending_texts = {self.name([name, f"{name}_ending"]): self._text(when) for name, when in endings.items()}
        earlier = formulas.parts(part for part in formulas.parts(roots) if part.operator == "prev")
        pairs = zip(ending_texts, endings.values(), strict=True)
        self._defined = {
            when: name for name, when in pairs if when.args and when not in earlier
        }  # `prev` takes no ending
        self._opposites = {
            when.args[0]: name
            for when, name in self._defined.items()
            if when.operator == "not" and is_condition(when.args[0]) and when.args[0] not in earlier
        }
        inside = _above(roots, {*self._defined, *self._opposites})
        self._defined |= {formula: self.name([name]) for name, formula in unused.items()}
        memory = [(self.names[one], updates[one]) for one in read if one in updates]
        self._define_parts([*unused.items(), *terms.items(), *memory], inside)
        self.names |= {leaf: self.name(leaf.names) for leaf in leaves if leaf not in self.names}

        of_endings = formulas.leaves(endings.values())
        environment: dict[str, Any] = {"signals": {}, "parameters": {}}
        sections: dict[str, Any] = {"environment": environment, "parameters": {}, "memory": {}}
        for leaf in leaves:
            name = self.names[leaf]
            if leaf.kind == "parameter":
                holder = environment if leaf in of_endings else sections
                holder["parameters"][name] = self._value(leaf, [one for one in roots if leaf in formulas.leaves([one])])
            elif leaf.kind == "signal" or self._is_plain:
                environment["signals"][name] = {"shape": leaf.shape, **(leaf.keys if leaf.kind == "signal" else {})}
            else:
                start = np.asarray(leaf.value)
                initial = start.flat[0] if (start == start.flat[0]).all() else start
                sections["memory"][name] = {
                    "initial": initial,
                    "shape": leaf.shape or None,
                    "update": self._text(updates[leaf]),
                }
        in_order = [part for part in inside if part in self._defined]
        sections["define"] = {self._defined[part]: syntax.unparse(self._spelt_out(part)) for part in in_order}
        return Written(sections, {name: self._text(formula) for name, formula in terms.items()}, ending_texts)

    def _final(self, *groups: Mapping[Any, Formula]) -> list[dict[Any, Formula]]:
        roots = [formula for group in groups for formula in group.values()]
        new = {root: root for root in roots} if self._is_plain else as_in_a_spec(roots, self._given, self._pinned)
        self._variables = {part: name for part in formulas.parts(new.values()) if (name := self._given.best(part))}
        return [{key: new[formula] for key, formula in group.items()} for group in groups]

    def _define_parts(self, named: list[tuple[str, Formula]], everything: list[Formula]) -> None:
        """Those that are used twice, and then enough others to keep each expression to about a line."""
        roots = [root for _, root in named]
        uses = Counter([*roots, *(arg for part in everything for arg in part.args)])
        owners: dict[Formula, list[str]] = {}
        for owner, root in named:
            for part in formulas.parts([root]):
                owners.setdefault(part, []).append(owner)

        def define(part: Formula) -> None:
            word = self._variables.get(part, "part")
            own = word if word == owners[part][0] else f"{owners[part][0]}_{word}"
            is_general = "_" in word or (
                part in self._variables and (len(word) > 3 or len(owners[part]) > 1 < len(word))
            )
            self._defined[part] = self.name([word, own] if is_general or len(roots) == 1 else [own])

        for part in everything:
            smallest = _SMALLEST_NAMED if part in self._variables else _SMALLEST_SHARED * (1 if part.varies else 2)
            if uses[part] > 1 and _can_be_named(part) and part not in self._defined and self._size(part) >= smallest:
                define(part)
        pending = [one for one in everything if one in self._defined or one in roots]
        while pending:
            root = pending.pop()
            length = len(syntax.unparse(self._spelt_out(root)))
            inner = {part: len(self._text(part)) for part in self._inline(root)} if length > _LONG else {}
            fitting = [part for part, size in inner.items() if _SHORT <= size <= length - 10]
            titled = [part for part in fitting if part in self._variables]
            if choices := titled or (fitting if length > _TOO_LONG else []):
                part = min(choices, key=lambda one: abs(inner[one] - length * 0.6))
                define(part)
                pending += [root, part]

    def _size(self, formula: Formula) -> int:
        return 1 + sum(1 if arg in self._defined else self._size(arg) for arg in formula.args)

    def _inline(self, root: Formula) -> list[Formula]:
        """The parts that are written out within it."""
        found = []
        for arg in root.args:
            if arg not in self._defined and arg not in self._opposites:
                found += [arg] * _can_be_named(arg) + self._inline(arg)
        return found

    def _text(self, formula: Formula) -> str:
        return syntax.unparse(self._tree(formula))

    def _tree(self, formula: Formula) -> Tree:
        if formula in self._opposites:
            return Call("not", (Name(self._opposites[formula]),))
        return Name(self._defined[formula]) if formula in self._defined else self._spelt_out(formula)

    def _spelt_out(self, formula: Formula) -> Tree:
        detail = formula.detail
        if formula.operator == LEAF and detail in self.names:
            return Name(self.names[detail])
        if formula.operator == LEAF:
            return Name(detail.written)
        if formula.operator == CONSTANT:
            return _constant(detail)
        if formula.operator == TEXT:
            return Text(detail)
        if formula.operator == SELECT:
            source = formula.args[0]
            labels = source.detail.keys.get("labels", ()) if source.operator == LEAF else ()
            return selection(self._tree(source), source.shape, detail, labels)
        args = tuple(map(self._tree, formula.args))
        return (
            _chained(formula.operator, *args)
            if formula.operator in ("and", "or")
            else Call(formula.operator, args, formula.keywords)
        )

    def _value(self, leaf: Leaf, readers: list[Formula]) -> Any:
        """By label, if its readers take one labelled vector of its length whole."""
        whole = {arg for part in formulas.parts(readers) if part.operator != SELECT for arg in part.args}
        alike = [one for one in formulas.leaves(readers) if one.shape == leaf.shape and one.keys.get("labels")]
        alike = [one for one in alike if formulas.reading(one) in whole and one in self.names]
        if len(leaf.shape) != 1 or len({tuple(one.keys["labels"]) for one in alike}) != 1:
            return leaf.value
        labels = alike[0].keys["labels"]
        groups: dict[float, list[str]] = {}
        for label, value in zip(labels, leaf.value.tolist(), strict=True):
            groups.setdefault(value, []).append(label)
        usual = max(groups, key=lambda value: len(groups[value]))
        values: dict[str, float] = {}
        for value, members in groups.items():
            pattern = pattern_for(labels, members) if len(members) > 1 else None
            if value != usual:
                values |= dict.fromkeys([pattern] if pattern else members, value)
        return {"like": self.names[alike[0]], "values": values | {"*": usual}}


def as_in_a_spec(roots: list[Formula], names: Names, pinned: Collection[Leaf]) -> dict[Formula, Formula]:
    """Rewrite formulas with what stands for each leaf, with pinned parameters as numbers, and with `prev` around whole
    parts.
    """

    def replaced(_: Formula, part: Formula) -> Formula:
        if part.operator == LEAF and isinstance(written := part.detail.written, Formula):
            return as_in_a_spec([written], names, pinned)[written]
        is_pinned = part.operator == LEAF and part.detail in pinned and part.detail.written is None
        return formulas.constant(part.detail.value) if is_pinned else formulas.folded(part)

    first = formulas.rewritten(roots, replaced)
    names.follow(first)
    present = set(formulas.parts(first[root] for root in roots))
    now: dict[Formula, Formula] = {}  # each part that reads only earlier values, as it would be a step later

    def lifted(old: Formula, part: Formula) -> Formula:
        if old.operator == "prev":
            now[old] = old.args[0]
        elif old.varies and old.args and all(arg in now or not arg.varies for arg in old.args):
            now[old] = formulas.rebuilt(old, [now.get(arg, arg) for arg in old.args])
            if now[old] in present and _can_be_named(old):
                return formulas.applied("prev", old.shape, now[old])
        return part

    second = formulas.rewritten([first[root] for root in roots], lifted)
    names.follow(second)
    return {root: second[first[root]] for root in roots}


def _above(roots: list[Formula], stops: Collection[Formula]) -> list[Formula]:
    """Their parts, short of these and of what is only in these."""
    order = formulas.parts(roots)
    reached = set(roots)
    for part in reversed(order):
        reached.update(part.args if part in reached and part not in stops else ())
    return [part for part in order if part in reached and part not in stops]


def _can_be_named(formula: Formula) -> bool:
    """A list that `concat` or `stack` takes must be written there."""
    return bool(formula.args) and formula.operator != syntax.LIST


def _chained(operator: str, first: Tree, second: Tree) -> Tree:
    """`a and (b and c)` needs no brackets."""
    if isinstance(second, Call) and second.operator == operator and not _is_a_range(second):
        return Call(operator, (_chained(operator, first, second.args[0]), second.args[1]))
    return Call(operator, (first, second))


def _is_a_range(tree: Call) -> bool:
    low, high = tree.args
    return isinstance(low, Call) and isinstance(high, Call) and low.args[1:] == high.args[:1]


def _constant(value: Any) -> Tree:
    for multiple, tree in ((1, Name("pi")), (2, Call("*", (literal(2), Name("pi"))))):
        if value.shape == () and value == multiple * math.pi:
            return tree
    return literal(value)
