"""What the author calls each formula, and where they wrote it."""

from __future__ import annotations

import ast
import re
import types
from dataclasses import dataclass, field
from typing import NamedTuple

from rewardkg.importing.formulas import Formula

_OF_A_REWARD = re.compile(r"rew|rwd|cost|penal|bonus|shap(ing|ed)|payoff|utility|incentive|^r$|^r_|_r$", re.IGNORECASE)
_OF_A_TOTAL = re.compile(r"(new_|step_|total_|final_|scaled_)?(r|rew|rewards?|rew_buf|total|result|out|ret|value)_?")
_OF_AN_END = re.compile(r"(is_)?(terminated|terminal|terminate|done|dones|resets?|reset_buf)")


def is_of_a_reward(name: str) -> bool:
    return bool(_OF_A_REWARD.search(name))


def is_of_a_total(name: str) -> bool:
    return bool(_OF_A_TOTAL.fullmatch(name))


class Spot(NamedTuple):
    """The place of an expression in a file."""

    file: str
    start: tuple[int, int]
    end: tuple[int | None, int | None]

    @staticmethod
    def of(file: str, node: ast.expr) -> Spot:
        return Spot(file, (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))


Spots = tuple[Spot, ...]  # several, where the same thing is written more than once


def joined(*spots: Spots) -> Spots:
    return tuple(dict.fromkeys(one for some in spots for one in some))


@dataclass
class Names:
    given: dict[Formula, list[str]] = field(default_factory=dict)  # variables, keys and functions, the first first
    as_added: dict[Formula, str] = field(default_factory=dict)  # the name under which it went into a sum
    spots: dict[Formula, Spots] = field(default_factory=dict)
    operands: dict[tuple[Formula, int], Spots] = field(default_factory=dict)  # of a sum or a difference, by position
    functions: set[types.CodeType] = field(default_factory=set)  # all that were followed

    def note(self, formula: Formula, name: str) -> None:
        name = re.sub(r"^_*((get|compute|calc|calculate)_)?", "", re.sub(r"[ ./-]+", "_", name))
        if name.isidentifier() and not name.endswith("__") and name not in self.given.setdefault(formula, []):
            self.given[formula].append(name)

    def as_a_term(self, formula: Formula) -> str | None:
        """The method `_reward_air_time` names a term better than its variable `paid` does."""
        telling = (one for one in self.given.get(formula, ()) if is_of_a_reward(one) and not is_of_a_total(one))
        return next(telling, None) or self.best(formula)

    def best(self, formula: Formula) -> str | None:
        telling = (
            one for one in self.given.get(formula, ()) if not is_of_a_total(one) and not _OF_AN_END.fullmatch(one)
        )
        return next(telling, None)

    def hand_over(self, name: str, sides: list[Formula | None], merged: Formula | None) -> None:
        """A variable that was set in a branch names what it holds after the branch."""
        for side in sides if not is_of_a_total(name) else ():
            if side is not None and side is not merged and name in self.given.get(side, ()):
                self.given[side].remove(name)
        if merged is not None:
            self.note(merged, name)

    def take_in(self, other: Names) -> None:
        for formula, names in other.given.items():
            for name in names:
                self.note(formula, name)
        self.as_added = other.as_added | self.as_added
        self.spots, self.operands = other.spots | self.spots, other.operands | self.operands
        self.functions |= other.functions

    def follow(self, new: dict[Formula, Formula]) -> None:
        """After formulas were rewritten."""
        for old, formula in new.items():
            for name in self.given.get(old, ()) if formula is not old else ():
                self.note(formula, name)
            if old in self.as_added:
                self.as_added.setdefault(formula, self.as_added[old])
            if old in self.spots:
                self.spots[formula] = joined(self.spots.get(formula, ()), self.spots[old])
            for position in (0, 1) if old.operator == formula.operator else ():
                if spots := self.operands.get((old, position)):
                    self.operands[formula, position] = joined(self.operands.get((formula, position), ()), spots)
