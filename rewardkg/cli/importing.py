"""The commands that bring an existing reward in, and hold a spec to it."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rewardkg.cli import diagnostics
from rewardkg.cli.common import (
    EnvOption,
    Spec,
    StoreOption,
    TextOrJson,
    pairs,
    print_json,
)
from rewardkg.cli.diagnostics import printable
from rewardkg.common.atomic_files import is_edited_spec, output_file
from rewardkg.common.findings import RewardKGError

if TYPE_CHECKING:
    from rewardkg.verdicts.verification import Verification


def import_(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="my_env.py:MyEnv, my_env:MyEnv, gymnasium:ID or mjlab:TASK.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write; by default, one named after the task.")
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="An argument of the class or of gymnasium.make, or a path into mjlab's config."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the file if it exists, unless it is a spec that has been edited.")
    ] = False,
    format: TextOrJson = "text",
) -> None:
    """Write a task's reward as a spec, verify it on a rollout, and check it. This runs the task's code."""
    from rewardkg.checking import api
    from rewardkg.importing.tasks import OBJECTIVE_COMMENT, import_task, split_source
    from rewardkg.importing.writer import skeleton
    from rewardkg.spec.overrides import as_typed

    kind, task = split_source(source)
    output = output or Path(f"{skeleton(task.rpartition(':')[2])['name']}.reward.yaml")
    if output.suffix.lower() not in (".yaml", ".yml") or not output.parent.is_dir():
        raise RewardKGError(f"cannot write {output}: give a file such as walk.reward.yaml, in a folder that exists")
    if output.is_file() and is_edited_spec(output, "import"):
        raise RewardKGError(
            f"{output} already exists, and may hold what you wrote; `rewardkg sync {output}` updates it and keeps "
            "that. To start again, delete it"
        )
    if output.exists() and not force:
        raise RewardKGError(
            f"{output} already exists; update it with `rewardkg sync`, give another with -o, or replace it with --force"
        )
    options = {key: as_typed(key, text) for key, text in pairs("--option", option).items()}
    if kind == "mjlab":
        typer.echo(f"Making and tracing {printable(task)}. On a first run, mjlab compiles its kernels.", err=True)
    with contextlib.redirect_stdout(sys.stderr):
        imported = import_task(source, options)
    with output_file(output, "import", force=True) as partial:
        partial.write_bytes(api.faithful_yaml(imported.spec, {"objective": OBJECTIVE_COMMENT}, output.parent).encode())

    terms = list(imported.spec.base)
    report = api.own_findings(output)
    verification = imported.verification
    assert verification is not None
    if format == "json":
        whole = {"file": str(output), "terms": terms, "opaque": list(imported.opaque), "causes": dict(imported.opaque)}
        findings = list(map(diagnostics.as_json, report.findings))
        print_json(whole | {"notes": imported.notes, "findings": findings, "verification": _as_json(verification)})
        return
    lines = [f"Wrote {output}, with formulas for {len(terms) - len(imported.opaque)} of {len(terms)} terms."]
    lines += [f"`{name}` is opaque, because {cause}" for name, cause in imported.opaque.items()]
    lines += [f"note: {note}" for note in imported.notes]
    typer.echo("\n".join(map(printable, [*lines, *str(verification).splitlines()])))
    for finding in report.findings:
        typer.echo(diagnostics.as_text(finding))
    typer.echo(f"{diagnostics.summary(report, 1)}\nNext: write the objective in {output}.")


def verify(
    spec: Spec,
    steps: Annotated[int, typer.Option(min=1, help="Of all the environments together.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For the resets and the random actions.")] = 0,
    tolerance: Annotated[
        float | None, typer.Option(help="Relative: by default 1e-4 of the reward, or for mjlab 1e-5 of each term.")
    ] = None,
    skip: Annotated[list[str] | None, typer.Option(metavar="TERM", help="For mjlab, a term that may differ.")] = None,
    env: EnvOption = None,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Step the simulator, and compare the spec with the simulator's own reward."""
    from rewardkg.checking import api
    from rewardkg.simulators.verify import verify as run

    with contextlib.redirect_stdout(sys.stderr):
        result = run(
            api.checked(spec, store, may_be_stale=True), steps, seed, env=env, tolerance=tolerance, skip=skip or ()
        )
    if format == "json":
        print_json(_as_json(result))
    else:
        for finding in result.findings:
            typer.echo(diagnostics.as_text(finding))
        typer.echo(printable(result.summary))
    raise typer.Exit(0 if result.ok else 1)


def _as_json(result: Verification) -> dict[str, Any]:
    return {
        "ok": result.ok,
        "steps": result.steps,
        "largest_error": result.largest_error,
        "terms": result.errors,
        "never_paid": result.never_paid,
        "findings": list(map(diagnostics.as_json, result.findings)),
    }


COMMANDS = (import_, verify)
