"""The commands for writing and reading a spec."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rewardkg.cli.checking import check
from rewardkg.cli.common import ForceOption, Spec, StoreOption, TextOrJson, print_json, print_table
from rewardkg.cli.diagnostics import printable
from rewardkg.common.atomic_files import output_file
from rewardkg.common.findings import RewardKGError
from rewardkg.validators.rules import all_rules, rule_named


def init(
    target: Annotated[str, typer.Argument(metavar="[NAME]", help="A name, a file or a folder.")] = "my-reward",
) -> None:
    """Write a starter spec that passes the checker."""
    from rewardkg.checking.starter import write_starter

    path = write_starter(target)
    typer.echo(f"Wrote {path}. Next: rewardkg check {path}")


def explain(
    rule: Annotated[str | None, typer.Argument(help="Leave it out to list the rules.")] = None,
) -> None:
    """Print a rule's page: what, why, a failing example and the fix."""
    if rule:
        typer.echo(rule_named(rule).page, nl=False)
    else:
        print_table(("rule", "severity", "fires when"), ((r.name, r.severity, r.what) for r in all_rules().values()))


def show(spec: Spec, store: StoreOption = None, format: TextOrJson = "text") -> None:
    """Print the formula, each term's classes, bounds and directions, the bounds on the return, and the horizon."""
    from rewardkg.checking import api
    from rewardkg.checking.summary import describe

    summary = describe(api.checked(spec, store, may_be_stale=True).resolved)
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
        typer.Option(help="By default, as the file's name ends; else Turtle, or N-Quads for the store."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A file to write instead of printing.")] = None,
    force: ForceOption = False,
    store: StoreOption = None,
) -> None:
    """Print a reward as RDF or as one YAML file, or the whole store as RDF."""
    from rewardkg.checking import api
    from rewardkg.graph.convert import to_graph
    from rewardkg.graph.formats import SUFFIXES, serialize
    from rewardkg.store.files import open_files
    from rewardkg.store.queries import Database

    by_suffix: dict[str, Any] = {**SUFFIXES, ".yaml": "yaml", ".yml": "yaml", ".nq": "nquads"}
    if format is None and output:
        format = by_suffix.get(output.suffix.lower())
    if spec is not None and format == "yaml":
        data = api.faithful_yaml(api.load(spec, store)).encode()
    elif spec is not None and format not in ("nquads", "yaml"):
        data = serialize(to_graph(api.load(spec, store)), format or "turtle").encode()
    elif spec is None and format in (None, "nquads"):
        data = Database(open_files(store)).as_quads()
    elif spec is None and format in ("ntriples", "turtle"):  # N-Triples is Turtle too
        data = Database(open_files(store)).as_triples()
    else:
        raise RewardKGError("give a SPEC for yaml or json-ld, and none for the whole store as nquads")
    if output:
        with output_file(output, "export", force, [spec]) as partial:
            partial.write_bytes(data)
    else:
        typer.echo(data, nl=False)


def schema(
    of: Annotated[
        Literal["reward", "environment", "shapes", "ontology", "team-rules"], typer.Argument(help="What to print.")
    ] = "reward",
) -> None:
    """Print JSON Schema for editors, or as Turtle the SHACL shapes, the OWL ontology or examples of a team's rules."""
    from rewardkg import ontology, shapes
    from rewardkg.spec import import_record
    from rewardkg.spec.environment import Environment
    from rewardkg.spec.models import RewardSpec

    as_turtle = {"shapes": shapes.turtle, "ontology": ontology.turtle, "team-rules": shapes.team_rules}
    if of in as_turtle:
        typer.echo(as_turtle[of]().encode(), nl=False)
    else:
        model = RewardSpec if of == "reward" else Environment
        whole = model.model_json_schema()
        if of == "reward":
            whole["properties"][import_record.KEY] = {"type": "object", "description": import_record.COMMENT}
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
