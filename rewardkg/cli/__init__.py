"""The `rewardkg` command: arguments and printing. Each command imports what it needs when it runs.

Exit 0: fine. 1: findings, bad data or a damaged store. 2: a wrong call or a missing file. 3: a crash.
"""

from __future__ import annotations

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from rewardkg.cli import (
    authoring,
    demo,
    evaluating,
    history,
    importing,
    probing,
    replaying,
    syncing,
    training,
    versions,
)
from rewardkg.cli.exits import FOUND, failing_with
from rewardkg.cli.overview import GroupedCommands

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000

app = typer.Typer(
    cls=GroupedCommands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
for module in (authoring, importing, syncing, probing, training, evaluating, versions, history, replaying, demo):
    for command in module.COMMANDS:
        app.command(command.__name__.removesuffix("_"))(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        typer.echo(f"rewardkg {metadata.version('rewardkg')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the bugs and hacks in a reinforcement-learning reward, and its weights."""


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        # Importing makes many objects and little garbage. Collecting it less often saves a fifth of a short command.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a pipe on Windows cannot take every letter
    with failing_with(FOUND):
        app(arguments, prog_name="rewardkg")
