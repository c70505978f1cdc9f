"""A flag for an episode's end, as named endings."""

from __future__ import annotations

import re

from rewardkg.importing import formulas, logic
from rewardkg.importing.formulas import Formula, Leaf, constant, elementwise
from rewardkg.importing.names import Names
from rewardkg.importing.sums import ONE
from rewardkg.importing.terms import Reward, name_of_condition, plain_name, subject_of, within_limits

_FAILURE = re.compile(r"crash|coll(ide|ision)|f[ae]ll|fail|dead|died|unhealthy|lost|out_of|game_over")
_SUCCESS = re.compile(r"success|reached|achieved|landed|solved|won|arrived|at_goal")
TERMINATED = Leaf("signal", ["terminated"], (), keys={"range": (0, 1)}, written="terminated")


def reasons_to_end(test: Formula, names: Names | None = None) -> list[Formula]:
    """The parts of `a or b`, which array code spells `where(a, 1, b)`. With `names`, a named one stays whole."""
    found, pending = [], [test]
    while pending:
        part = pending.pop()
        if part.operator == "!=" and part.args[1] is constant(0) and part.args[0].operator == "where":
            part = part.args[0]
        if names and part is not test and names.best(part) and logic.is_condition(part):
            found.append(part)
        elif part.operator == "or":
            pending += part.args[::-1]
        elif part.operator == "where" and part.args[1] in (ONE, logic.TRUE):
            pending += [part.args[0], part.args[2]]
        elif part not in (logic.FALSE, constant(0)):
            found.append(part if logic.is_condition(part) else elementwise("!=", part, constant(0)))
    return list(dict.fromkeys(found))


def endings_of(reasons: list[Formula], names: Names) -> dict[str, Formula]:
    """Name the reasons to end.

    Those that are about the same thing are one ending. For the unknown ones, the simulator's own flag stands.
    """
    endings: dict[str, Formula] = {}
    for reason in map(within_limits, reasons):
        if (
            reason.cause
            or reason is formulas.reading(TERMINATED)
            or any(leaf.kind == "memory" for leaf in formulas.leaves([reason]))
        ):
            endings["ended"] = formulas.reading(TERMINATED)
            continue
        name = name_of_condition(reason, names) if reason.operator != "and" else names.best(reason)
        if name in (None, "reset", "reset_buf"):
            name = f"{subject_of(formulas.listed(reason.args[:1] or [reason]), names)}_limit"
        assert name is not None
        name = {"not_healthy": "unhealthy", "not_alive": "dead"}.get(name, plain_name(name))
        endings[name] = logic.either(endings.get(name, logic.FALSE), reason)
    return endings


def outcome_of(ending: str) -> str | None:
    """Code does not say, so this goes by the name."""
    if ending.startswith("not_"):
        return None
    return "failure" if _FAILURE.search(ending) else "success" if _SUCCESS.search(ending) else None


def outcome_by_pay(ending: Formula, reward: Reward) -> str | None:
    """An ending that is paid for is a success. One that is charged for, or that stops a bonus, is a failure."""
    signs = set()
    for term in reward.terms.values():
        test, weight = (
            (term.formula.args[0], -term.weight) if term.formula.operator == "not" else (term.formula, term.weight)
        )
        if set(logic.operands_of("or", ending)) <= set(logic.operands_of("or", test)):
            signs.add(weight > 0)
    return None if len(signs) != 1 else "success" if signs.pop() else "failure"
