"""The summary of a check for a reviewer, as Markdown. Whatever comes from a spec stays text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from rewardkg.cli.diagnostics import counts, printable, shown_path
from rewardkg.common.findings import Finding, Report

if TYPE_CHECKING:
    from rewardkg.versions.rescoring import Rescored
    from rewardkg.versions.reviewing import Review

_MOST_ROWS, _WIDEST = 12, 200
_CLASSES = {
    "cosmetic": "the reward is the same",
    "policy-preserving": "the best policy stays the same",
    "shaping": "only shaping differs, which can change the best policy",
    "objective": "the task itself differs",
}


def _code(text: str) -> str:
    return f"`{printable(text).replace('`', chr(39)) or ' '}`"


def _prose(text: str) -> str:
    """What a message has between backticks stays code."""
    parts = re.split(r"(`[^`]+`)", printable(text))
    return "".join(
        part if at % 2 else re.sub(r"[\\`*_\[\]<>|~&$#@!]|:(?=//)", r"\\\g<0>", part) for at, part in enumerate(parts)
    )


def as_markdown(report: Report, files: int, reviews: Sequence[Review] | None, passed: bool) -> str:
    lines = [
        f"## Rewards: {'passed' if passed else 'failed'}",
        "",
        *(f"{_prose(line)}\n" for line in filter(None, [counts(report, files), str(report.coverage)])),
    ]
    if reviews is not None and not reviews:
        lines += ["No reward changed.", ""]
    for review in reviews or ():
        lines += [*_section(review), ""]
    shown = {finding for review in reviews or () for finding in review.new_findings}
    if others := [finding for finding in report.findings if finding not in shown]:
        lines += ["### Other findings" if reviews else "### Findings", "", *_listed(others), ""]
    lines += [f"- Note: {_prose(note)}" for note in report.notes[:_MOST_ROWS]]
    return "\n".join(lines).rstrip()


def as_lines(review: Review) -> Iterator[str]:
    """Give a review as text for a terminal, where the findings are printed anyway."""
    yield f"{review.file}: {review.name} {_versions(review)}"
    if review.difference:
        yield from (f"  {change}" for change in review.difference.changes)
        yield f"  Change: {review.difference.change}. {_bump(review)}"
    yield from (f"  Fixed: {finding.rule}: {finding.message}" for finding in review.fixed_findings)
    if review.rescored and not isinstance(review.rescored, str):
        yield f"  {_ranking(review.rescored)}"


def _versions(review: Review) -> str:
    if review.status == "changed" and review.old_version != review.new_version:
        return f"{review.old_version} -> {review.new_version}"
    return f"{review.new_version or review.old_version or ''} ({review.status})".strip()


def _section(review: Review) -> Iterator[str]:
    yield f"### {_code(review.name)} {_versions(review).replace('->', 'to')}, in {_code(review.file)}"
    if change := review.difference:
        yield f"\nChange: **{change.change}** ({_CLASSES[change.change]}). {_bump(review)}"
        if review.reason:
            yield f"Reason given: {_prose(review.reason[:_WIDEST])}"
        rows = [printable(str(one))[:_WIDEST] for one in change.changes]
        if rows:  # each starts with a mark, so none can close the fence
            yield "\n".join(["\n```diff", *_shortened(rows, "  and {} more"), "```"])
    if isinstance(review.rescored, str):
        yield f"\nThe stored episodes of {review.old_version} were not scored again: {_prose(review.rescored)}."
    elif review.rescored:
        yield from _table(review.rescored)
    for title, findings in (("New findings", review.new_findings), ("Fixed", review.fixed_findings)):
        if findings:
            yield "\n".join([f"\n{title}:\n", *_listed(findings, with_place=findings is review.new_findings)])


def _bump(review: Review) -> str:
    assert review.difference is not None
    needed = review.difference.least_bump.upper()
    if review.is_draft:
        return "Its number is held to the store, and not to the base."
    if not review.difference.kinds:
        return "No bump is needed."
    if review.bump is None:
        return f"The version was not raised, and this needs a {needed} bump."
    return f"The {review.bump.upper()} bump is " + (
        "enough." if review.is_bump_enough else f"too small: this needs {needed}."
    )


def _table(found: Rescored) -> Iterator[str]:
    moved = {name: pair for name, pair in found.terms.items() if f"{pair[0]:.4g}" != f"{pair[1]:.4g}"}
    yield f"\n| Mean reward an episode, on {found.episodes} stored episodes | Before | After |\n|---|--:|--:|"
    rows = [
        f"| {_code(name).replace('|', chr(92) + '|')} | {old:.4g} | {new:.4g} |" for name, (old, new) in moved.items()
    ]
    yield from _shortened(rows, "| and {} more | | |")
    yield "| Total | {:.4g} | {:.4g} |".format(*found.total)
    yield f"\n{_ranking(found)}"


def _ranking(found: Rescored) -> str:
    best = "the best episode stays the best" if found.same_best else "another episode is now the best"
    return f"Ranked by return, {found.swapped} of {found.pairs} pairs of stored episodes swap places, and {best}."


def _listed(findings: Sequence[Finding], with_place: bool = True) -> list[str]:
    rows = []
    for one in findings:
        at = one.python or one
        place = shown_path(at.file or "") + (f":{at.line}" if at.line else "")
        rows.append(
            f"- **{one.severity}** {_code(one.rule)}{f' at {_code(place)}' * with_place}: {_prose(one.message)}"
        )
    return _shortened(rows, "- and {} more")


def _shortened(rows: list[str], rest: str) -> list[str]:
    return rows if len(rows) <= _MOST_ROWS else [*rows[: _MOST_ROWS - 1], rest.format(len(rows) - _MOST_ROWS + 1)]
