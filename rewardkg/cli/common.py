"""Arguments and ways of printing that several commands share."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rewardkg.cli.diagnostics import printable
from rewardkg.common.findings import RewardKGError

Spec = Annotated[
    str, typer.Argument(metavar="SPEC", help="A file, FILE.py:NAME, a bundled name or a stored name@version.")
]
StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="By default REWARDKG_STORE, pyproject.toml's, or ./reward-store."),
]
ShapesOption = Annotated[
    list[Path] | None,
    typer.Option("--shapes", metavar="FILE", help="A team's own rules, beside those in pyproject.toml."),
]
ColumnOption = Annotated[
    list[str] | None, typer.Option("--column", metavar="SIGNAL=COLUMN", help="A column of another name.")
]
LayoutOption = Annotated[
    str | None,
    typer.Option(
        "--layout",
        metavar="LAYOUT",
        help="Where a log does not show it: reset-row, after, before or final-row; joined or interleaved.",
    ),
]
EnvOption = Annotated[
    str | None,
    typer.Option("--env", metavar="MODULE:FUNCTION", help="What makes the simulator, if not the spec. It is run."),
]
NormalizeOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The statistics that a model trained under, or none. It is unpickled."),
]
FrameStackOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=1000, help="How many observations VecFrameStack gave a model.")
]
ActionScaleOption = Annotated[
    Literal["bounds", "none"] | None,
    typer.Option(help="Whether an ONNX file's -1 and 1 stand for the actions' bounds."),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace the output even if it is an input, a spec, a log or read-only.")
]
TextOrJson = Annotated[Literal["text", "json"], typer.Option("--format", help="How to print the result.")]


def pairs(option: str, settings: list[str] | None) -> dict[str, str]:
    if bad := [setting for setting in settings or () if "=" not in setting]:
        raise RewardKGError(f"{option} {bad[0]}: write NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in (setting.partition("=") for setting in settings or ())}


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
