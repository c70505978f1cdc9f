"""The `sync` command."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from rewardkg.cli import diagnostics
from rewardkg.cli.common import print_json
from rewardkg.cli.diagnostics import printable


def sync(
    spec: Annotated[Path, typer.Argument(metavar="SPEC", help="A file that `import` wrote.")],
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and exit with 1 if the code has moved on.")
    ] = False,
    prefer: Annotated[
        Literal["code", "spec"] | None, typer.Option(help="The side that wins where both have changed one thing.")
    ] = None,
    source: Annotated[
        str | None, typer.Option("--from", metavar="SOURCE", help="Where the code is now, as `import` takes it.")
    ] = None,
    format: Annotated[
        Literal["text", "json", "patch"],
        typer.Option(help="`patch` prints only the edits to the Python, for git apply."),
    ] = "text",
) -> None:
    """Bring an imported spec in step with its code, and keep what you wrote in it. This runs the task's code."""
    from rewardkg.checking import api
    from rewardkg.importing.syncing.sync import sync as run

    with contextlib.redirect_stdout(sys.stderr):
        result = run(spec, source, check=check, prefer=prefer)
    if format == "json":
        print_json(dataclasses.asdict(result))
    elif format == "patch":
        typer.echo(result.patch.encode(), nl=False)
        for line in (*result.by_hand, *(result.details if result.conflicts else ())):
            typer.echo(f"not in the patch: {printable(line)}", err=True)
    else:
        typer.echo("\n".join(printable(line).rstrip() if line.strip() else line for line in str(result).split("\n")))
        if result.conflicts:
            typer.echo("Make the two agree, or choose with --prefer code or --prefer spec.")
        elif result.written and (report := api.own_findings(spec)).findings:
            typer.echo(
                "\n" + "\n".join(map(diagnostics.as_text, report.findings)) + "\n" + diagnostics.summary(report, 1)
            )
    raise typer.Exit(int(bool(result.conflicts) or (check and not result.in_step)))


COMMANDS = (sync,)
