"""The `check` command."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rewardkg.cli import diagnostics, review_output
from rewardkg.cli.common import ShapesOption, StoreOption, print_json
from rewardkg.cli.diagnostics import printable
from rewardkg.common.findings import Report

if TYPE_CHECKING:
    from rewardkg.versions.reviewing import Review

Format = Literal["text", "json", "sarif", "github", "markdown"]


def check(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Files, folders, FILE.py:NAME, bundled names or a store.")
    ],
    strict: Annotated[bool, typer.Option("--strict", help="Let warnings fail the check too.")] = False,
    format: Annotated[Format, typer.Option(help="How to print the findings.")] = "text",
    store: StoreOption = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Also hold each reward, and the store, to this git revision.")
    ] = None,
    shapes: ShapesOption = None,
    dependents: Annotated[
        bool, typer.Option("--dependents", help="Also check the rewards that extend these files.")
    ] = False,
) -> None:
    """Find the faults in rewards before they cost a training run."""
    from rewardkg.checking.files import check_each, merged, standards_for
    from rewardkg.checking.spec_files import Stores, spec_files

    files, changed = spec_files(paths, dependents, may_be_gone=base is not None), None
    with contextlib.ExitStack() as stack:
        then = None
        if base is not None:
            from rewardkg.versions.gate import against_base
            from rewardkg.versions.reviewing import base_of

            then = stack.enter_context(base_of(base, paths, files))

        def more_shapes(folder: Path) -> list[Path]:
            return [*(shapes or ()), *(then.shapes_for(folder) if then else ())]

        standards = standards_for(files, Stores(store, paths), more_shapes, then.earlier if then else None)
        if then:
            reports, changed = against_base(then, paths, standards, more_shapes)
        else:
            reports = check_each(standards)
    report = merged(reports, standards, store)
    passed = not report.findings if strict else report.ok
    _print(format, report, len(files), changed, passed)
    raise typer.Exit(0 if passed else 1)


def _print(format: Format, report: Report, files: int, changed: Sequence[Review] | None, passed: bool) -> None:
    if format == "json":
        result = {"ok": passed, "findings": list(map(diagnostics.as_json, report.findings)), "notes": report.notes}
        result["coverage"] = {key: getattr(report.coverage, key) for key in ("terms", "opaque", "skipped")}
        print_json(result if changed is None else result | {"changes": list(map(_as_json, changed))})
    elif format == "sarif":
        print_json(diagnostics.as_sarif(report))
    elif format == "markdown":
        typer.echo(review_output.as_markdown(report, files, changed, passed))
    else:
        for review in changed or ():
            typer.echo(
                "".join(f"{printable(line)}\n" for line in review_output.as_lines(review)), err=format == "github"
            )
        for finding in report.findings:
            typer.echo(diagnostics.as_text(finding) if format == "text" else diagnostics.as_annotation(finding))
        for note in report.notes:
            typer.echo(f"note: {printable(note)}")
        typer.echo(diagnostics.summary(report, files), err=format == "github")


def _as_json(review: Review) -> dict[str, Any]:
    return dataclasses.asdict(review) | {
        "new_findings": list(map(diagnostics.as_json, review.new_findings)),
        "fixed_findings": [{"rule": one.rule, "message": one.message} for one in review.fixed_findings],
    }
