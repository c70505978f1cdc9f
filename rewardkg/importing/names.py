"""What the author calls each formula."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from rewardkg.importing.formulas import Formula

_OF_A_REWARD = re.compile(r"rew|rwd|cost|penal|bonus|shap(ing|ed)|payoff|utility|incentive|^r$|^r_|_r$", re.IGNORECASE)
_OF_A_TOTAL = re.compile(r"(new_|step_|total_|final_|scaled_)?(r|rew|rewards?|rew_buf|total|result|out|ret|value)_?")
_OF_AN_END = re.compile(r"(is_)?(terminated|terminal|terminate|done|dones|resets?|reset_buf)")


def is_of_a_reward(name: str) -> bool:
    return bool(_OF_A_REWARD.search(name))


def is_of_a_total(name: str) -> bool:
    return bool(_OF_A_TOTAL.fullmatch(name))


@dataclass
class Names:
    given: dict[Formula, list[str]] = field(default_factory=dict)  # variables, keys and functions, the first first
    as_added: dict[Formula, str] = field(default_factory=dict)  # the name under which it went into a sum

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

    def follow(self, new: dict[Formula, Formula]) -> None:
        """After formulas were rewritten."""
        for old, formula in new.items():
            for name in self.given.get(old, ()) if formula is not old else ():
                self.note(formula, name)
            if old in self.as_added:
                self.as_added.setdefault(formula, self.as_added[old])
