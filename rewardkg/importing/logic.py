"""Conditions, and what is known to hold inside a branch."""

from __future__ import annotations

from collections.abc import Mapping

from rewardkg.importing.formulas import CONSTANT, Formula, constant, elementwise

TRUE, FALSE = constant(True), constant(False)
Facts = Mapping[Formula, bool]
_DEEPEST = 12  # levels of `and` and `or` that are looked into


def negated(test: Formula) -> Formula:
    if test.operator == CONSTANT:
        return constant(not test.detail)
    if test.operator in ("==", "!="):
        return elementwise("!=" if test.operator == "==" else "==", *test.args)
    return test.args[0] if test.operator == "not" and is_condition(test.args[0]) else elementwise("not", test)


def both(a: Formula, b: Formula) -> Formula:
    if FALSE in (a, b):
        return FALSE
    return b if a is TRUE or a is b else a if b is TRUE else elementwise("and", a, b)


def either(a: Formula, b: Formula) -> Formula:
    if TRUE in (a, b):
        return TRUE
    return b if a is FALSE or a is b else a if b is FALSE else elementwise("or", a, b)


def is_condition(formula: Formula, depth: int = 0) -> bool:
    if formula.operator == "where":
        return depth < _DEEPEST and all(is_condition(side, depth + 1) for side in formula.args[1:])
    is_flag = getattr(formula.detail, "keys", {}).get("range") == (0, 1)
    tests = ("<", "<=", ">", ">=", "==", "!=", "and", "or", "not", "any", "all", "isfinite")
    return is_flag or formula in (TRUE, FALSE) or formula.operator in tests


def chosen(test: Formula, a: Formula, b: Formula, are_conditions: bool = False) -> Formula:
    """Give the formula of `a if test else b`."""
    if a is b:
        return a
    if are_conditions and a in (TRUE, FALSE):
        return either(test, b) if a is TRUE else both(negated(test), b)
    if are_conditions and b in (TRUE, FALSE):
        return both(test, a) if b is FALSE else either(negated(test), a)
    if are_conditions and b.operator == "and" and b.args[1] is a:
        return both(either(test, b.args[0]), a)
    if are_conditions and a.operator == "and" and a.args[1] is b:
        return both(either(negated(test), a.args[0]), b)
    if test.operator == "not":
        return chosen(test.args[0], b, a)
    return elementwise("where", test, a, b)


def operands_of(operator: str, test: Formula) -> list[Formula]:
    """List the operands of a chain such as `a or b or c`."""
    found, pending = [], [test]
    while pending:
        part = pending.pop()
        if part.operator == operator:
            pending += reversed(part.args)
        else:
            found.append(part)
    return list(dict.fromkeys(found))


def implied_by(test: Formula, holds: bool) -> dict[Formula, bool]:
    facts = {}
    pending = [(test, holds)]
    while pending:
        part, value = pending.pop()
        if part not in facts:
            facts[part] = value
            if part.operator == "not":
                pending.append((part.args[0], not value))
            elif part.operator == ("and" if value else "or"):
                pending += [(arg, value) for arg in part.args]
            elif part.operator in ("==", "!="):
                facts[negated(part)] = not value
    return facts


def decided(test: Formula, facts: Facts, depth: int = 0) -> bool | None:
    """Whether it holds, if the facts say."""
    if test.operator == CONSTANT and not test.shape:
        return bool(test.detail)
    if test in facts or not facts or test.shape or depth > _DEEPEST or test.operator not in ("and", "or", "not"):
        return facts.get(test)
    answers = [decided(arg, facts, depth + 1) for arg in test.args]
    if test.operator == "not":
        return None if answers[0] is None else not answers[0]
    deciding = test.operator == "or"
    return deciding if deciding in answers else None if None in answers else not deciding


def narrowed(formula: Formula, facts: Facts) -> Formula:
    while formula.operator == "where" and (answer := decided(formula.args[0], facts)) is not None:
        if formula.args[2 - answer].shape != formula.shape:
            break
        formula = formula.args[2 - answer]
    return formula
