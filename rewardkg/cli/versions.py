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
from rewardkg.common.spreadsheets import inert

_REPORT = Path("report.html")

if TYPE_CHECKING:
    from rewardkg.semantics.difference import Difference


def publish(spec: Spec, store: StoreOption = None, shapes: ShapesOption = None, format: TextOrJson = "text") -> None:
    """Save this version of a reward in the store. Its formula can then never change under that number."""
    from rewardkg.versions import publishing

    done = publishing.publish(spec, store, shapes=shapes or ())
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
    from rewardkg.checking import api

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
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The reward's YAML file, already edited; or FILE.py:NAME.")
    ],
    reason: Annotated[str, typer.Option(help="What was wrong with the version before.")],
    evidence: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="A run or a probe; by default, all of the parent's.")
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="CONSTRAINT=REASON", help="Why it is gone or altered.")
    ] = None,
    bump: Annotated[Literal["major", "minor", "patch"], typer.Option(help="Raise at least this part.")] = "patch",
    author: Annotated[str | None, typer.Option(metavar="NAME", help="Who revises it; by default, git's user.")] = None,
    merge: Annotated[
        list[str] | None, typer.Option(metavar="VERSION", help="Another branch's, as a parent too.")
    ] = None,
    revert: Annotated[
        bool, typer.Option("--revert", help="The file is an older design; revise the newest with it.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Start the next version in the file: the right bump, the parent, the reason and the evidence."""
    from rewardkg.semantics.difference import difference
    from rewardkg.spec.python_specs import python_spec
    from rewardkg.store.store import open_store
    from rewardkg.versions.revising import revise_file

    kept = open_store(store)
    options = {"evidence": evidence or None, "drops": pairs("--drop", drop), "merge": merge or ()}
    spec = revise_file(file, reason, kept, bump=bump, author=author, revert=revert, **options)
    record = spec.provenance
    for parent in kept.named_parents(spec):
        if len(record.parents) > 1:
            typer.echo(f"From {parent.version}:")
        _print_difference(difference(parent, spec))
    if python_spec(file):
        keys = ", ".join(f"{key}={value!r}" for key, value in record.model_dump(exclude_defaults=True).items())
        typer.echo(
            f"Python is not edited for you. Write:\n  version={spec.version!r},\n  provenance=Provenance({keys}),"
        )
    else:
        cited = f", citing {', '.join(record.evidence)}" if record.evidence else ""
        typer.echo(
            f"{spec.name} is now {spec.version}, which revises {' and '.join(record.parents)}{cited}. ", nl=False
        )
    typer.echo(f"Next: rewardkg publish {file}")


def report(
    subjects: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME_SPEC_OR_RUN]...", help="By default, every reward in the store.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")] = _REPORT,
    force: ForceOption = False,
    store: StoreOption = None,
) -> None:
    """Write one HTML file that works offline: curves, verdicts, the lineage, findings, and the robot moving."""
    from rewardkg.reports.report import report as write

    write(subjects or [], output, store, force=force)
    typer.echo(f"The report: {output}")


def query(
    question: Annotated[
        str | None, typer.Argument(metavar="[NAME_FILE_OR_TEXT]", help="Leave it out to list the named ones.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=TEXT", help="Keep the rows that have this value.")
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
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [answer.variables, *(map(inert, row.values()) for row in answer.rows)]
        )
    else:
        print_table(answer.variables, ([_shown(value) for value in row.values()] for row in answer.rows))


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


COMMANDS = (publish, diff, revise, report, query)
