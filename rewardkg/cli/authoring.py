"""The commands for writing and checking a spec."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from rewardkg.cli import diagnostics
from rewardkg.cli.common import Spec, StoreOption, TextOrJson, print_json, print_table
from rewardkg.cli.diagnostics import printable
from rewardkg.findings import RewardKGError
from rewardkg.replacing import write_whole
from rewardkg.validators.rules import all_rules, rule_named


def init(
    target: Annotated[str, typer.Argument(metavar="[NAME]", help="A name, a file or a folder.")] = "my-reward",
) -> None:
    """Write a starter spec that passes the checker."""
    from rewardkg.workflows.starting import write_starter

    path = write_starter(target)
    typer.echo(f"Wrote {path}. Next: rewardkg check {path}")


def check(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders, bundled names or a store.")],
    strict: Annotated[bool, typer.Option("--strict", help="Let warnings fail the check too.")] = False,
    format: Annotated[
        Literal["text", "json", "sarif", "github"], typer.Option(help="How to print the findings.")
    ] = "text",
    store: StoreOption = None,
) -> None:
    """Find the faults in rewards before they cost a training run."""
    from rewardkg.store.store import open_store
    from rewardkg.workflows.checking import check_files, spec_files

    files = spec_files(paths)
    report = check_files(files, open_store(store))
    passed = not report.findings if strict else report.ok
    if format == "json":
        print_json({"ok": passed, "findings": list(map(diagnostics.as_json, report.findings)), "notes": report.notes})
    elif format == "sarif":
        print_json(diagnostics.as_sarif(report))
    else:
        for finding in report.findings:
            typer.echo(diagnostics.as_text(finding) if format == "text" else diagnostics.as_annotation(finding))
        for note in report.notes:
            typer.echo(f"note: {printable(note)}")
        typer.echo(diagnostics.summary(report, len(files)), err=format == "github")
    raise typer.Exit(0 if passed else 1)


def explain(
    rule: Annotated[str | None, typer.Argument(help="Leave it out to list the rules.")] = None,
) -> None:
    """Print a rule's page: what, why, a failing example and the mend."""
    if rule:
        typer.echo(rule_named(rule).page, nl=False)
    else:
        print_table(("rule", "severity", "fires when"), ((r.name, r.severity, r.what) for r in all_rules().values()))


def show(spec: Spec, store: StoreOption = None, format: TextOrJson = "text") -> None:
    """Print the formula, each term's classes, bounds and directions, the bounds on the return, and the horizon."""
    from rewardkg import api
    from rewardkg.workflows.describing import describe

    summary = describe(api.checked(spec, store).resolved)
    if format == "json":
        print_json(dataclasses.asdict(summary))
        return
    between = "[{:.5g}, {:.5g}]".format
    typer.secho(f"{summary.name} {summary.version}: {printable(summary.objective)}", bold=True)
    typer.echo(f"\nreward = {summary.formula}\n")
    rows = ((t.name, t.role, between(*t.bounds), ", ".join(t.classes), t.formula) for t in summary.terms)
    print_table(("term", "role", "bounds", "classes", "formula"), rows)
    if moving := [term for term in summary.terms if term.rises_with or term.falls_with]:
        typer.echo()
        directions = ((t.name, ", ".join(t.rises_with), ", ".join(t.falls_with)) for t in moving)
        print_table(("term", "rises with", "falls with"), directions)
    kind = summary.return_kind + ("" if summary.gamma is None else f", gamma {summary.gamma:.10g}")
    seconds = f", {summary.horizon_seconds:.5g} s" if summary.horizon_seconds else ""
    typer.echo(f"\na step   {between(*summary.step_bounds)}\nreturn   {between(*summary.return_bounds)} ({kind})")
    typer.echo(
        "horizon  " + ("none" if math.isinf(summary.horizon_steps) else f"{summary.horizon_steps:.5g} steps{seconds}")
    )


def export(
    spec: Annotated[
        str | None, typer.Argument(metavar="[SPEC]", help="Leave it out to export the whole store.")
    ] = None,
    format: Annotated[
        Literal["turtle", "json-ld", "ntriples", "nquads", "yaml"] | None,
        typer.Option(help="Turtle by default; the store is N-Quads."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file to write instead of printing.")] = None,
    store: StoreOption = None,
) -> None:
    """Print a reward as RDF or as one YAML file, or the whole store as RDF."""
    from rewardkg import api
    from rewardkg.graph.convert import to_graph
    from rewardkg.graph.formats import serialize
    from rewardkg.store.files import open_files
    from rewardkg.store.queries import as_quads

    if format is None and spec is not None and output and output.suffix.lower() in (".yaml", ".yml"):
        format = "yaml"
    if spec is not None and format == "yaml":
        data = api.faithful_yaml(api.load(spec, store)).encode()
    elif spec is not None and format not in ("nquads", "yaml"):
        data = serialize(to_graph(api.load(spec, store)), format or "turtle").encode()
    elif spec is None and format in (None, "nquads"):
        data = as_quads(open_files(store))
    else:
        raise RewardKGError("give a SPEC for yaml, turtle, json-ld or ntriples, and none for the whole store as nquads")
    if output:
        write_whole(output, data)
    else:
        typer.echo(data, nl=False)


def schema(
    of: Annotated[
        Literal["reward", "environment", "shapes", "ontology"], typer.Argument(help="What to print.")
    ] = "reward",
) -> None:
    """Print JSON Schema for editors, or the SHACL shapes or the OWL ontology as Turtle."""
    from rewardkg import ontology, shapes
    from rewardkg.spec.environment import Environment
    from rewardkg.spec.models import RewardSpec

    if of in ("shapes", "ontology"):
        typer.echo((shapes.turtle() if of == "shapes" else ontology.turtle()).encode(), nl=False)
    else:
        model = RewardSpec if of == "reward" else Environment
        whole = model.model_json_schema()
        if of == "reward":
            # A file that extends another holds only changes, so little can be asked of it.
            changes = {"required": ["name", "version"], "properties": {"extends": {"type": "string"}}}
            whole = {"$defs": whole.pop("$defs"), "if": {"required": ["extends"]}, "then": changes, "else": whole}
        print_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **whole})


def library(name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None) -> None:
    """List the bundled rewards, or print one to start from."""
    from rewardkg.library import bundled
    from rewardkg.spec.loader import find, read_reward

    if name:
        typer.echo((bundled("env").get(name) or find(name, "reward")).read_bytes(), nl=False)
        return
    specs = map(read_reward, bundled("reward").values())
    print_table(
        ("name", "description"),
        ((spec.name, spec.description or spec.objective.description) for spec in specs),
    )


COMMANDS = (init, check, explain, show, export, schema, library)
