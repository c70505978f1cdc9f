"""The `replay` command."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rewardkg.cli.common import (
    ColumnOption,
    ForceOption,
    LayoutOption,
    Spec,
    StoreOption,
    TextOrJson,
    pairs,
    print_json,
    print_table,
)
from rewardkg.cli.diagnostics import as_json, as_text, printable

if TYPE_CHECKING:
    from rewardkg.replay import Replay

_EPISODES_SHOWN = 20


def replay(
    spec: Spec,
    log: Annotated[
        Path, typer.Argument(metavar="LOG", help="Text, JSON lines, Parquet, NPZ, HDF5 or a Minari dataset.")
    ],
    column: ColumnOption = None,
    layout: LayoutOption = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A signal, a parameter or a weight.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="OTHER_LOG", help="Compare the ranges of signals and terms.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write each step's rewards and return as CSV.")
    ] = None,
    force: ForceOption = False,
    progress: Annotated[float, typer.Option(min=0, max=1, help="The training progress, for schedules.")] = 1.0,
    tolerance: Annotated[
        float, typer.Option(min=0, help="How far the logged reward may be off; relative above 1.")
    ] = 1e-4,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on any finding.")] = False,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Score recorded episodes under a reward, and look for faults in them."""
    from rewardkg import replay as replaying
    from rewardkg.checking import api

    reward = api.read(spec, store)
    options: dict[str, Any] = {
        "columns": pairs("--column", column),
        "overrides": pairs("--set", overrides),
        "layout": layout,
        "progress": progress,
        "tolerance": tolerance,
    }
    other = replaying.replay(reward, against, **options) if against else None
    result = replaying.replay(reward, log, output=output, force=force, **options)
    findings = result.findings + (other.findings if other else [])
    if format == "json":
        print_json(
            _as_json(result)
            | {"findings": list(map(as_json, findings))}
            | ({"against": _extents(other)} if other else {})
        )
    else:
        typer.echo(printable(f"Read {log.name}: {result.reading}."))
        if other and against:
            typer.echo(printable(f"Read {against.name}: {other.reading}."))
        typer.echo()
        _print_episodes(result)
        if other:
            _print_ranges(result, other, log.name, str(against and against.name))
        typer.echo("".join(f"\n{as_text(finding)}" for finding in findings), nl=False)
        typer.echo("".join(f"note: {printable(note)}\n" for note in result.notes), nl=False)
    raise typer.Exit(int(strict and bool(findings)))


def _extents(result: Replay) -> dict[str, Any]:
    groups = {"signals": result.signal_extents, "terms": result.term_extents}
    return {
        group: {name: dataclasses.asdict(extent) for name, extent in extents.items()}
        for group, extents in groups.items()
    }


def _as_json(result: Replay) -> dict[str, Any]:
    episodes = [
        {
            **{key: values[i : i + 1].tolist()[0] for key, values in result.episodes.items()},
            "terms": {name: float(values[i]) for name, values in result.terms.items()},
            "metrics": {name: float(values[i]) for name, values in result.metrics.items()},
            "rewards": rewards.tolist(),
            "returns": returns.tolist(),
        }
        for i, (rewards, returns) in enumerate(
            zip(result.by_episode(result.rewards), result.by_episode(result.returns), strict=True)
        )
    ]
    return {
        "episodes": episodes,
        **_extents(result),
        "clipped_share": result.clipped_share,
        "event_shares": result.event_shares,
        "notes": result.notes,
        "reading": result.reading,
    }


def _print_episodes(result: Replay) -> None:
    table, count = result.episodes, len(result.episodes["steps"])
    figures = [
        *(table[key] for key in ("steps", "paid", "return", "base_return", "shaping_return")),
        *result.metrics.values(),
    ]
    rows = [
        (
            table["episode"][i],
            *(f"{values[i]:.6g}" for values in figures),
            "cut short" if table["truncated"][i] else "terminated",
        )
        for i in range(min(count, _EPISODES_SHOWN))
    ]
    rows.append((f"mean of {count:,}", *(f"{values.mean():.6g}" for values in figures), ""))
    print_table(("episode", "steps", "paid", "return", "base", "shaping", *result.metrics, "end"), rows)
    if table["truncated"].any():
        typer.echo("A return that was cut short lacks whatever would have followed.")
    typer.echo()
    extents = result.term_extents
    fired = {name: f"{100 * share:.3g}% of steps" for name, share in result.event_shares.items()}
    terms = (
        (
            name,
            role,
            *(f"{x:.6g}" for x in (result.terms[name].mean(), extents[name].low, extents[name].high)),
            fired.get(name, ""),
        )
        for role, name, _ in result.spec.terms()
    )
    print_table(("term", "role", "sum an episode", "lowest", "highest", "fires on" if fired else ""), terms)
    if result.spec.clip:
        typer.echo(f"The clip changed {result.clipped_share:.1%} of the steps.")


def _print_ranges(result: Replay, other: Replay, *names: str) -> None:
    rows = []
    for kind, ours, theirs in (
        ("signal", result.signal_extents, other.signal_extents),
        ("term", result.term_extents, other.term_extents),
    ):
        for name in (name for name in ours if name in theirs):
            a, b = ours[name], theirs[name]
            remark = (
                "no overlap"
                if b.low > a.high or b.high < a.low
                else "goes beyond"
                if b.low < a.low or b.high > a.high
                else ""
            )
            rows.append(
                (f"{kind} {name}", *(f"[{one.low:.4g}, {one.high:.4g}], mean {one.mean:.4g}" for one in (a, b)), remark)
            )
    typer.echo()
    print_table(("", *names, ""), rows)


COMMANDS = (replay,)
