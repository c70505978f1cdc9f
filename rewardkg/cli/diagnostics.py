"""Findings as text for people, and as JSON, SARIF and annotations for tools."""

from __future__ import annotations

import os
import textwrap
import unicodedata
from pathlib import Path
from typing import Any
from urllib.parse import quote

import typer

import rewardkg
from rewardkg.common.findings import CodeLine, Finding, Report
from rewardkg.validators.rules import all_rules

_WIDEST = 110


def printable(text: str) -> str:
    """Text from a spec, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def _columns(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def shown_path(file: str) -> str:
    path = Path(file)
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def _repository_path(file: str) -> str:
    """A code host looks for an annotated file from the root of the repository."""
    path = Path(os.path.abspath(file))  # noqa: PTH100 (a link is not followed)
    root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
    return path.relative_to(root).as_posix() if file and root and Path.cwd().is_relative_to(root) else shown_path(file)


def as_text(finding: Finding) -> str:
    colour = "red" if finding.severity == "error" else "yellow"
    title = typer.style(f"{finding.severity}[{finding.rule}]", fg=colour, bold=True)
    lines = [f"{title}: {typer.style(printable(finding.message), bold=True)}"]
    margin = " " * max(len(str(one.line or "")) for one in (finding, finding.python or finding))
    if finding.python:
        lines += _excerpt(finding.python, margin, colour)
    if finding.file and finding.column:
        lines += _excerpt(finding, margin, colour)[: 1 if finding.rule == "stale-import" else None]
    elif finding.file:
        within = f", row {finding.line}" if finding.line else f", {finding.place}" if finding.place.path else ""
        lines.append(f"{margin}--> {printable(shown_path(finding.file) + within)}")
    elif finding.place.path:
        lines.append(f"--> {printable(str(finding.place))}")
    explained = finding.rule in all_rules() and finding.rule not in ("invalid-spec", "unknown-name")
    for label, text in (("why", explained and all_rules()[finding.rule].why), ("help", finding.help)):
        if text:
            start = f"{margin} = {label}: "
            lines.append(
                textwrap.fill(
                    printable(text),
                    _WIDEST,
                    initial_indent=start,
                    subsequent_indent=" " * len(start),
                    break_on_hyphens=False,
                )
            )
    return "\n".join(lines) + "\n"


def _excerpt(at: Finding | CodeLine, margin: str, colour: str) -> list[str]:
    assert at.file and at.column
    lines = [f"{margin}--> {printable(shown_path(at.file))}:{at.line}:{at.column}"]
    if source := printable(at.source_line or "").rstrip():
        skipped = 0 if at.column < _WIDEST else at.column - _WIDEST // 2
        shown, start = source[skipped : skipped + 2 * _WIDEST], at.column - 1 - skipped
        carets = typer.style("^" * max(1, _columns(shown[start : start + at.width])), fg=colour, bold=True)
        lines += [
            f"{at.line:>{len(margin)}} | {shown}",
            f"{margin} | {' ' * _columns(shown[:start].ljust(start))}{carets}",
        ]
    return lines


def summary(report: Report, files: int) -> str:
    ours = [finding.rule for finding in report.findings if finding.rule in all_rules()]
    more = f" For more on a rule: rewardkg explain {ours[0]}" if ours else ""
    return f"{counts(report, files)}{more}\n{printable(str(report.coverage))}".rstrip()


def counts(report: Report, files: int) -> str:
    def counted(count: int, noun: str) -> str:
        return f"{count} {noun}{'s' * (count != 1)}"

    if not report.findings:
        return f"Checked {counted(files, 'file')}: no findings."
    found = f"{counted(len(report.errors), 'error')}, {counted(len(report.warnings), 'warning')}"
    return f"Checked {counted(files, 'file')}: {found}."


def as_json(finding: Finding) -> dict[str, Any]:
    keys = ("rule", "severity", "message", "file", "line", "column", "help", "witness")
    pair = {"other_witness": finding.other_witness} if finding.other_witness else {}
    python = (
        {"python": {key: getattr(finding.python, key) for key in ("file", "line", "column")}} if finding.python else {}
    )
    return {key: getattr(finding, key) for key in keys} | pair | python | {"path": list(finding.place.path)}


def _with_help(finding: Finding) -> str:
    return finding.message + (f"\nhelp: {finding.help}" if finding.help else "")


def as_annotation(finding: Finding) -> str:
    """A GitHub Actions workflow command."""

    def escaped(text: str, special: str = "") -> str:
        return "".join(f"%{ord(c):02X}" if c in "%\r\n" + special else c for c in text)

    at = finding.python or finding
    where = {
        "file": _repository_path(at.file or ""),
        "line": at.line or 1,
        "col": at.column or 1,
        "endColumn": (at.column or 1) + at.width,
        "title": finding.rule,
    }
    properties = ",".join(f"{key}={escaped(str(value), ':,')}" for key, value in where.items())
    return f"::{finding.severity} {properties}::{escaped(_with_help(finding))}"


def as_sarif(report: Report) -> dict[str, Any]:
    names = list(dict.fromkeys([*all_rules(), *(finding.rule for finding in report.findings)]))

    def message(text: str) -> dict[str, str]:
        return {"text": text.replace("{", "{{").replace("}", "}}")}  # one brace would start a placeholder

    def location(at: Finding | CodeLine) -> dict[str, Any]:
        path, column = _repository_path(at.file or ""), at.column or 1
        physical = {
            "artifactLocation": {"uri": Path(path).as_uri() if Path(path).is_absolute() else quote(os.fsencode(path))},
            "region": {
                "startLine": at.line or 1,
                "startColumn": column,
                "endColumn": column + at.width,
            },
        }
        return {"physicalLocation": physical}

    def result(finding: Finding) -> dict[str, Any]:
        return {
            "ruleId": finding.rule,
            "ruleIndex": names.index(finding.rule),
            "level": finding.severity,
            "message": message(_with_help(finding)),
            "locations": [location(finding.python or finding)],
            **({"relatedLocations": [location(finding)]} if finding.python else {}),
        }

    rules: list[dict[str, Any]] = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.what},
            "fullDescription": {"text": rule.why},
            "help": {"text": rule.why, "markdown": rule.page},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in all_rules().values()
    ]
    rules += [{"id": name} for name in names[len(rules) :]]  # a team's own
    notes = [
        {"level": "note", "message": message(note)} for note in filter(None, [*report.notes, str(report.coverage)])
    ]
    run = {
        "tool": {"driver": {"name": "rewardkg", "version": rewardkg.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "columnKind": "unicodeCodePoints",
        "results": list(map(result, report.findings)),
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
