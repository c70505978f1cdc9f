"""Arguments and ways of printing that several commands share."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

import typer

from rewardkg.cli.diagnostics import printable

Spec = Annotated[str, typer.Argument(metavar="SPEC", help="A file, or the name of a bundled reward.")]
TextOrJson = Annotated[Literal["text", "json"], typer.Option("--format", help="How to print the result.")]


def print_json(value: Any) -> None:
    typer.echo(json.dumps(_finite(value), indent=2))


def _finite(value: Any) -> Any:
    """JSON has no infinity, so an open end is null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns that are never cut or wrapped, so that they can be copied and searched."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        typer.secho("  ".join(map(str.ljust, row, widths)).rstrip(), bold=number == 0 or None)
