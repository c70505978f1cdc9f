"""The commands that add to a reward's history, and show it."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rewardkg.cli.common import ShapesOption, StoreOption, TextOrJson, print_json, print_table
from rewardkg.cli.diagnostics import printable

if TYPE_CHECKING:
    from rewardkg.store.marks import Mark
    from rewardkg.verdicts.confidence import Confidence
    from rewardkg.verdicts.records import Run
    from rewardkg.versions.lineage import VersionHistory

_By = Annotated[str | None, typer.Option(metavar="NAME", help="Who says so; by default, git's user.")]
_NEWEST_APPRAISED = 5  # versions; working out the confidence in one takes as long as checking it


def mark(
    subject: Annotated[str, typer.Argument(metavar="NAME@VERSION|RUN", help="A published version, or a run's id.")],
    status: Annotated[Literal["approved", "deployed", "withdrawn"], typer.Argument(help="What is decided.")],
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, or where to.")] = None,
    link: Annotated[str | None, typer.Option(metavar="URL", help="A review or a ticket.")] = None,
    by: _By = None,
    store: StoreOption = None,
    shapes: ShapesOption = None,
) -> None:
    """Record that a version or a run's policy is approved, deployed or withdrawn."""
    from rewardkg.versions import marking

    made = marking.mark(subject, status, store, note=note, link=link, by=by, shapes=shapes or ())
    typer.echo(printable(f"{made.version or 'Trained on an unknown reward'}: {str(made).removesuffix('.')}."))


def remove(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The id of a run or a probe.")],
    reason: Annotated[str, typer.Option(help="Why it should not count.")],
    by: _By = None,
    store: StoreOption = None,
) -> None:
    """Delete a run and its files from the store, and record who did so and why."""
    from rewardkg.store.store import open_store
    from rewardkg.versions import marking

    made = marking.remove(run, reason, open_store(store), by)
    typer.echo(printable(f"Removed {', '.join(made.removed)}. The store records it in marks/{made.id}.ttl."))


def reconcile(
    keep: Annotated[
        Literal["ours", "theirs"] | None, typer.Option(help="The side that keeps its number; by default, main's.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Keep both formulas of a number that two branches published. One is renumbered, and its runs follow it."""
    from rewardkg.store.store import open_store
    from rewardkg.versions import reconciling

    kept = open_store(store)
    done = reconciling.reconcile(kept, keep)
    lines = [f"Kept {side} as {file}." for file, side in done.kept.items()]
    lines += [
        f"The other {spec.name}@{was} is now {spec.version}, with its runs and marks." for was, spec in done.renumbered
    ]
    lines += [
        f"Git has no version with the formula of {file}; fetch it, or use `rewardkg remove`." for file in done.not_found
    ]
    if done.kept or done.renumbered:
        lines.append(f"Next: git add {kept.files.root}")
    if done.renumbered:
        newest = done.renumbered[-1][1].version
        lines.append(f"For a version with the edits of both: rewardkg revise FILE --merge {newest} --reason TEXT")
    typer.echo("\n".join(map(printable, lines or ["Every record has its version; nothing changed."])))
    raise typer.Exit(int(bool(done.not_found)))


def log(
    name: Annotated[str, typer.Argument(help="The name of a reward.")],
    term: Annotated[str | None, typer.Option(help="Show this term's history instead, through its renames.")] = None,
    all: Annotated[
        bool,
        typer.Option("--all", help=f"Give the confidence in every version, not only the newest {_NEWEST_APPRAISED}."),
    ] = False,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Show a reward's versions, why each was made, how its runs went, and what was decided about it."""
    from rewardkg.store.store import open_store
    from rewardkg.versions.lineage import lineage_with_confidence, orphans, term_history

    kept = open_store(store)
    if term is not None:
        rows = term_history(kept, name, term)
        columns = ("version", "term", "change", "author", "date", "reason")
        if format == "json":
            print_json({"name": name, "term": term, "changes": rows})
        else:
            print_table(
                columns, ([(row[key] or "")[: 10 if key == "date" else None] for key in columns] for row in rows)
            )
        return
    entries = lineage_with_confidence(kept, name, None if all or format == "json" else _NEWEST_APPRAISED)
    lost = orphans(kept, name)
    if format == "json":
        versions = [_entry_as_json(*entry) for entry in entries]
        print_json({"name": name, "versions": versions, "orphans": [run.id for run in lost]})
        return
    for entry, level in entries:
        _print_entry(name, entry, level)
    if lost:
        typer.secho(
            "Of no version, since the store has lost their formula; see `rewardkg explain orphan-run`", bold=True
        )
        typer.echo("".join(f"  {printable(_run_line(run))}\n" for run in lost))


def _print_entry(name: str, one: VersionHistory, level: Confidence | None) -> None:
    title = f"a draft, {one.short_fingerprint}" if one.draft else f"by {one.author}"
    change = f"; revises {' and '.join(one.parents)}: {one.change}" if one.parents else ""
    kinds = f" ({', '.join(one.kinds)})" if one.kinds else ""
    typer.secho(printable(f"{name} {one.version}, {title}{change}{kinds}"), bold=True)
    facts = {
        "why": one.reason,
        "goes back to": one.restores,
        "evidence": ", ".join(one.evidence),
        "confidence": level and str(level),
    }
    lines = [f"{label}: {text}" for label, text in facts.items() if text]
    for run in one.runs:
        lines.append(_run_line(run))
        if run.link:
            lines.append(f"  tracked at {run.link}")
    for probe in one.probes:
        setup = f"{probe.started.date()}" + ", of other code" * probe.is_of_other_code
        lines.append(f"probe {probe.id} ({setup}): {probe.result}; {probe.reason}")
        lines += [f"  risk[{risk.name}]: {risk.message}" for risk in probe.risks]
    typer.echo("".join(f"  {printable(line)}\n" for line in (*lines, *map(str, one.marks))))


def _run_line(run: Run) -> str:
    setup = ", ".join([str(run.started.date()), *run.setup, *run.overrides])
    figures = "".join(f", {metric} {found.mean:.4g}" for metric, found in run.trained.metrics.items())
    return f"run {run.id} ({setup}): {run.verdict.word}{figures}"


def _entry_as_json(entry: VersionHistory, confidence: Confidence | None) -> dict[str, Any]:
    runs = [
        {
            "run": run.id,
            "started": run.started.isoformat(),
            "seed": run.seed,
            "steps": run.steps,
            "trainer": run.trainer,
            "trained_on": run.trained_on and str(run.trained_on),
            "link": run.link,
            "reevaluates": run.reevaluates,
            "verdict": run.verdict.word,
            "overrides": run.overrides,
            "of_other_code": run.is_of_other_code,
            "metrics": {name: estimate.mean for name, estimate in run.trained.metrics.items()},
        }
        for run in entry.runs
    ]
    probes = [
        {
            "probe": one.id,
            "started": one.started.isoformat(),
            "result": one.result,
            "risks": [risk.name for risk in one.risks],
            "of_other_code": one.is_of_other_code,
        }
        for one in entry.probes
    ]
    marks = list(map(_mark_as_json, entry.marks))
    return vars(entry) | {
        "runs": runs,
        "probes": probes,
        "marks": marks,
        "confidence": confidence and dataclasses.asdict(confidence),
    }


def _mark_as_json(made: Mark) -> dict[str, Any]:
    keys = ("status", "run", "by", "commit", "note", "link")
    return {key: getattr(made, key) for key in keys} | {"date": made.date.isoformat()}


COMMANDS = (reconcile, mark, remove, log)
