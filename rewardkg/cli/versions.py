"""The commands for versions and their store."""

from __future__ import annotations

import csv
import dataclasses
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rewardkg import ontology
from rewardkg.cli.common import (
    ColumnOption,
    ForceOption,
    LayoutOption,
    ShapesOption,
    Spec,
    StoreOption,
    TextOrJson,
    pairs,
    print_json,
    print_table,
)
from rewardkg.cli.diagnostics import as_text, printable
from rewardkg.settings import settings_for

_REPORT = Path("report.html")

if TYPE_CHECKING:
    from rewardkg.audit.confidence import Confidence
    from rewardkg.semantics.difference import Difference
    from rewardkg.versions.lineage import Entry


def publish(spec: Spec, store: StoreOption = None, shapes: ShapesOption = None, format: TextOrJson = "text") -> None:
    """Save this version of a reward in the store. Its formula can then never change under that number."""
    from rewardkg.versions import publishing

    done = publishing.publish(spec, store, shapes=[*settings_for(Path(spec).parent).shapes, *(shapes or ())])
    for text in (*map(as_text, done.report.findings), *(f"note: {printable(note)}" for note in done.report.notes)):
        typer.echo(text, err=True)
    if format == "json":
        print_json({"name": done.name, "version": done.version, "fingerprint": done.fingerprint, "new": done.is_new})
    else:
        label = f"{done.name}@{done.version}"
        typer.echo(
            f"Published {label}."
            if done.is_new
            else f"{label} is already published, and is the same reward; nothing changed."
        )


def diff(
    old: Annotated[str, typer.Argument(help="A file, a bundled name or a stored name@version.")],
    new: Annotated[str, typer.Argument(help="The same.")],
    log: Annotated[Path | None, typer.Option(help="Also say how differently they judge these episodes.")] = None,
    column: ColumnOption = None,
    layout: LayoutOption = None,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """List how two rewards differ, whatever their layout, and say which version bump that needs."""
    from rewardkg import api

    specs = api.as_spec(old, store), api.as_spec(new, store)
    found, measured = api.diff(*specs), None
    if log:
        from rewardkg.replay import agreement

        measured = agreement(*specs, log, columns=pairs("--column", column), layout=layout)
    if format == "json":
        print_json(
            dataclasses.asdict(found)
            | {"least_bump": found.least_bump}
            | (dataclasses.asdict(measured) if measured else {})
        )
        return
    _print_difference(found)
    if measured and measured.kendall_tau is not None:
        typer.echo(
            f"Kendall's tau-b over {measured.episodes:,} episodes: {measured.kendall_tau:.3f} (1 is the same order)"
        )
    if measured and measured.epic is not None:
        typer.echo(f"EPIC distance: {measured.epic:.3f} (0 is the same up to potential shaping and scale)")
    for note in measured.notes if measured else ():
        typer.echo(f"note: {note}")


def _print_difference(found: Difference) -> None:
    for line in map(str, found.changes):
        typer.secho(printable(line), fg={"+": "green", "-": "red"}.get(line[0]))
    kinds = f" ({', '.join(found.kinds)})" if found.kinds else ""
    typer.secho(f"Change: {found.change}{kinds}. Least bump: {found.least_bump.upper()}.", bold=True)


def revise(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The reward's YAML file, already edited.")],
    reason: Annotated[str, typer.Option(help="What was wrong with the version before.")],
    evidence: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="A run or a probe; by default, all of the parent's.")
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="CONSTRAINT=REASON", help="Why it is gone or altered.")
    ] = None,
    bump: Annotated[Literal["major", "minor", "patch"], typer.Option(help="Raise at least this part.")] = "patch",
    author: Annotated[str | None, typer.Option(metavar="NAME", help="Who revises it; by default, git's user.")] = None,
    store: StoreOption = None,
) -> None:
    """Start the next version in the file: the right bump, the parent, the reason and the evidence."""
    from rewardkg.store.store import open_store
    from rewardkg.versions import revising

    done = revising.revise(file, open_store(store), reason, evidence or None, pairs("--drop", drop), bump, author)
    _print_difference(done.difference)
    record = done.spec.provenance
    cited = f", citing {', '.join(record.evidence)}" if record.evidence else ""
    typer.echo(
        f"{done.spec.name} is now {done.spec.version}, which revises {record.revises}{cited}. Next: "
        f"rewardkg publish {file}"
    )


def log(
    name: Annotated[str, typer.Argument(help="The name of a reward.")],
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Show a reward's versions, why each was made, and how its runs went."""
    from rewardkg.store.store import open_store
    from rewardkg.versions.lineage import lineage_with_confidence

    entries = lineage_with_confidence(open_store(store), name)
    if format == "json":
        print_json({"name": name, "versions": [_entry_as_json(*entry) for entry in entries]})
        return
    for one, level in entries:
        title = f"a draft, {one.short_fingerprint}" if one.draft else f"by {one.author}"
        change = f"; revises {one.revises}: {one.change}" if one.revises else ""
        kinds = f" ({', '.join(one.kinds)})" if one.kinds else ""
        typer.secho(printable(f"{name} {one.version}, {title}{change}{kinds}"), bold=True)
        facts = {"why": one.reason, "evidence": ", ".join(one.evidence), "confidence": level and str(level)}
        lines = [f"{label}: {text}" for label, text in facts.items() if text]
        for run in one.runs:
            setup = ", ".join([str(run.started.date()), *run.setup, *run.overrides])
            figures = "".join(f", {metric} {found.mean:.4g}" for metric, found in run.trained.metrics.items())
            lines.append(f"run {run.id} ({setup}): {run.verdict.word}{figures}")
            if run.link:
                lines.append(f"  tracked at {run.link}")
        lines += [f"probe {probe.id} ({probe.started.date()}): {probe.result}; {probe.reason}" for probe in one.probes]
        typer.echo("".join(f"  {printable(line)}\n" for line in lines))


def _entry_as_json(entry: Entry, trust: Confidence | None) -> dict[str, Any]:
    runs = [
        {
            "run": run.id,
            "started": run.started.isoformat(),
            "seed": run.seed,
            "steps": run.steps,
            "trainer": run.trainer,
            "link": run.link,
            "reevaluates": run.reevaluates,
            "verdict": run.verdict.word,
            "overrides": run.overrides,
            "metrics": {name: estimate.mean for name, estimate in run.trained.metrics.items()},
        }
        for run in entry.runs
    ]
    probes = [{"probe": one.id, "started": one.started.isoformat(), "result": one.result} for one in entry.probes]
    return vars(entry) | {"runs": runs, "probes": probes, "confidence": trust and dataclasses.asdict(trust)}


def report(
    subjects: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME_SPEC_OR_RUN]...", help="By default, every reward in the store.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")] = _REPORT,
    force: ForceOption = False,
    store: StoreOption = None,
) -> None:
    """Write one HTML file that works offline: curves, verdicts, the lineage, findings, and the robot moving."""
    from rewardkg.store.store import open_store
    from rewardkg.workflows.reporting import write_report

    write_report(open_store(store), subjects or [], output, force, is_default_name=output == _REPORT)
    typer.echo(f"The report: {output}")


def query(
    question: Annotated[
        str | None, typer.Argument(metavar="[NAME_FILE_OR_TEXT]", help="Leave it out to list the named ones.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=TEXT", help="Keep the rows that have this text.")
    ] = None,
    store: StoreOption = None,
    format: Annotated[Literal["text", "csv", "json"], typer.Option(help="How to print the rows.")] = "text",
    sparql: Annotated[bool, typer.Option("--sparql", help="Print the query itself, for a SPARQL server.")] = False,
) -> None:
    """Ask the store a named question, or anything in SPARQL 1.1."""
    from rewardkg.store.files import open_files
    from rewardkg.store.queries import Database, with_prefixes

    if question is None:
        print_table(
            ("name", "question"), ((name, text.split("\n")[0][2:]) for name, text in ontology.questions().items())
        )
        return
    if sparql:
        typer.echo(with_prefixes(question))
        return
    answer = Database(open_files(store)).ask(question, pairs("--where", where))
    if format == "json":
        print_json(answer.as_json())
    elif answer.truth is not None:
        typer.echo(str(answer.truth).lower())
    elif format == "csv":
        from rewardkg.replay.writing import inert

        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [answer.variables, *(map(inert, row.values()) for row in answer.rows)]
        )
    else:
        print_table(answer.variables, ([_shown(value) for value in row.values()] for row in answer.rows))


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


COMMANDS = (publish, diff, revise, log, report, query)
