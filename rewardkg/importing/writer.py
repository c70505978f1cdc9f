"""Formulas as the sections of a spec, with a name for each signal, parameter, memory and shared part."""

from __future__ import annotations

import keyword
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardkg.expr import syntax
from rewardkg.expr.syntax import Call, Name, Text, Tree
from rewardkg.importing import formulas
from rewardkg.importing.formulas import CONSTANT, LEAF, SELECT, TEXT, Formula, Leaf
from rewardkg.importing.indices import literal, pattern_for, selection
from rewardkg.spec.consistency import RESERVED

UNWRITTEN_OBJECTIVE = "TODO: say what the policy should do, and add `metrics` with targets that measure it."
_SMALLEST_SHARED = 5  # operations, below which a part is quicker to read than to look up
_LONG, _TOO_LONG, _SHORT = 90, 200, 25  # characters


def skeleton(name: str, author: str = "rewardkg", gamma: float = 0.99) -> dict[str, Any]:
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
    """With `reads_only_signals`, memory and all else that varies is a plain signal, so that a check can set it."""

    def __init__(self, variables: Mapping[Formula, str], reads_only_signals: bool = False) -> None:
        self._variables = variables
        self._is_plain = reads_only_signals
        self._taken = {*RESERVED, "elapsed"}
        self.names: dict[Leaf, str] = {}
        self._defined: dict[Formula, str] = {}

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
    ) -> Written:
        updates, endings = updates or {}, endings or {}
        if self._is_plain:
            self._taken.update(terms)
        roots = [*terms.values(), *updates.values()]
        leaves = self._declared(formulas.leaves([*roots, *endings.values()]))
        wanted = Counter(leaf.names[0] for leaf in leaves if leaf.kind != "parameter")
        for leaf in sorted(leaves, key=lambda leaf: leaf.kind != "signal"):
            is_contested = wanted[leaf.names[0]] > 1  # then it would not say which is meant
            self.names[leaf] = self.name(leaf.names[-1:] if is_contested else leaf.names)
        ending_texts = {self.name([name, f"{name}_ending"]): self._text(when) for name, when in endings.items()}
        self._define_parts({**terms, **{self.names[leaf]: update for leaf, update in updates.items()}})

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
        in_order = [part for part in formulas.parts(roots) if part in self._defined]
        sections["define"] = {self._defined[part]: syntax.unparse(self._spelt_out(part)) for part in in_order}
        return Written(sections, {name: self._text(formula) for name, formula in terms.items()}, ending_texts)

    def _declared(self, leaves: list[Leaf]) -> list[Leaf]:
        found: dict[Leaf, None] = {}
        for leaf in leaves:
            if leaf.written is None or self._is_plain:
                found[leaf] = None
            elif isinstance(leaf.written, Formula):
                found |= dict.fromkeys(formulas.leaves([leaf.written]))
        return list(found)

    def _define_parts(self, roots: Mapping[str, Formula]) -> None:
        """Those that are used twice, and then enough others to keep each expression to about a line."""
        everything = formulas.parts(roots.values())
        uses = Counter([*roots.values(), *(arg for part in everything for arg in part.args)])
        owners: dict[Formula, list[str]] = {}
        for owner, root in roots.items():
            for part in formulas.parts([root]):
                owners.setdefault(part, []).append(owner)

        def define(part: Formula) -> None:
            word = self._variables.get(part, "part")
            own = word if word == owners[part][0] else f"{owners[part][0]}_{word}"
            is_general = "_" in word or (len(owners[part]) > 1 and part in self._variables and len(word) > 1)
            self._defined[part] = self.name([word, own] if is_general or len(roots) == 1 else [own])

        for part in everything:
            if uses[part] > 1 and _can_be_named(part) and self._size(part) >= _SMALLEST_SHARED:
                define(part)
        pending = [*roots.values(), *self._defined]
        while pending:
            root = pending.pop()
            length = len(syntax.unparse(self._spelt_out(root)))
            inner = {part: len(self._text(part)) for part in self._inline(root)} if length > _LONG else {}
            fitting = [part for part, size in inner.items() if _SHORT <= size <= length - 10]
            named = [part for part in fitting if part in self._variables]
            if choices := named or (fitting if length > _TOO_LONG else []):
                part = min(choices, key=lambda one: abs(inner[one] - length * 0.6))
                define(part)
                pending += [root, part]

    def _size(self, formula: Formula) -> int:
        return 1 + sum(1 if arg in self._defined else self._size(arg) for arg in formula.args)

    def _inline(self, root: Formula) -> list[Formula]:
        """The parts that are written out within it."""
        found = []
        for arg in root.args:
            if arg not in self._defined:
                found += [arg] * _can_be_named(arg) + self._inline(arg)
        return found

    def _text(self, formula: Formula) -> str:
        return syntax.unparse(self._tree(formula))

    def _tree(self, formula: Formula) -> Tree:
        return Name(self._defined[formula]) if formula in self._defined else self._spelt_out(formula)

    def _spelt_out(self, formula: Formula) -> Tree:
        detail = formula.detail
        if formula.operator == LEAF and detail in self.names:
            return Name(self.names[detail])
        if formula.operator == LEAF:
            return Name(detail.written) if isinstance(detail.written, str) else self._tree(detail.written)
        if formula.operator == CONSTANT:
            return _constant(detail)
        if formula.operator == TEXT:
            return Text(detail)
        if formula.operator == SELECT:
            source = formula.args[0]
            labels = source.detail.keys.get("labels", ()) if source.operator == LEAF else ()
            return selection(self._tree(source), source.shape, detail, labels)
        return Call(formula.operator, tuple(map(self._tree, formula.args)), formula.keywords)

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


def _can_be_named(formula: Formula) -> bool:
    """A list that `concat` or `stack` takes must be written there."""
    return bool(formula.args) and formula.operator != syntax.LIST


def _constant(value: Any) -> Tree:
    for multiple, tree in ((1, Name("pi")), (2, Call("*", (literal(2), Name("pi"))))):
        if value.shape == () and value == multiple * math.pi:
            return tree
    return literal(value)
