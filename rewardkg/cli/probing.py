"""The `probe` and `tune` commands."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from rewardkg.cli.common import (
    ActionScaleOption,
    EnvOption,
    FrameStackOption,
    NormalizeOption,
    Spec,
    StoreOption,
    TextOrJson,
    print_json,
    print_table,
)
from rewardkg.cli.diagnostics import printable
from rewardkg.cli.exits import CRASHED, failing_with
from rewardkg.cli.training import SetOption, checked_aloud
from rewardkg.exploits.budget import STEPS

if TYPE_CHECKING:
    from rewardkg.exploits.probe import ProbeResult
    from rewardkg.spec.models import RewardSpec

_Steps = Annotated[int, typer.Option(min=1, help="The most steps of the simulator for a probe.")]
_Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
_Good = Annotated[
    list[str] | None,
    typer.Option(metavar="RUN_LOG_OR_POLICY", help="A behaviour that is known to do the task, as `evaluate` takes it."),
]
_NoRecord = Annotated[bool, typer.Option("--no-record", help="Store nothing.")]
_SECONDS_BETWEEN_LINES = 5.0
_ADVICE = {
    "exploit": "`rewardkg tune` looks for weights that rank them the right way.",
    "none-found": "That is no proof: training may find what this search did not.",
    "inconclusive": "That says nothing for the reward, or against it.",
    "risk": "`rewardkg tune` looks for weights without that risk, and `train --steer` finds them while it trains.",
}


def _progress(budget: int) -> Callable[[str, int], None]:
    """A line for each new stage, and more while a slow one lasts."""
    last = "", time.monotonic()

    def show(stage: str, steps: int) -> None:
        nonlocal last
        if stage and (stage != last[0] or time.monotonic() - last[1] > _SECONDS_BETWEEN_LINES):
            typer.echo(f"{steps:>9,} of at most {budget:,} steps: {stage}", err=True)
            last = stage, time.monotonic()

    return show


def probe(
    spec: Spec,
    steps: _Steps = STEPS,
    seed: _Seed = 0,
    good: _Good = None,
    env: EnvOption = None,
    normalize: NormalizeOption = None,
    frame_stack: FrameStackOption = None,
    action_scale: ActionScaleOption = None,
    overrides: SetOption = None,
    no_record: _NoRecord = False,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Search the simulator for a reward hack. Exits with 1 on an exploit, and with 3 if it fails."""
    from rewardkg.exploits.probe import Request, probe_and_record, result_of
    from rewardkg.simulators.policies.policy import Stated
    from rewardkg.store.store import open_store

    with failing_with(CRASHED):
        kept = open_store(store)
        reward = checked_aloud(spec, kept, overrides)
        with contextlib.redirect_stdout(sys.stderr):
            request = Request(steps, seed, good or (), env, Stated(normalize, frame_stack, action_scale))
            found = probe_and_record(reward, request, kept, not no_record, _progress(steps))
    result = result_of(found, not no_record)
    if format == "json":
        print_json(dataclasses.asdict(result))
    else:
        _print_probe(reward.spec, result)
        advice = _ADVICE["risk" if result.risks else result.result]
        typer.echo(advice + (f" To see it: rewardkg report {result.probe}" if result.probe else ""))
    raise typer.Exit(int(result.result == "exploit"))


def _print_probe(spec: RewardSpec, result: ProbeResult) -> None:
    title = f"Probe {result.probe}" if result.probe else "Not recorded"
    typer.secho(f"{title}: {spec.name} {spec.version}, {result.steps:,} steps in {result.seconds:.0f} s\n", bold=True)
    sides = {"meets the objective": result.good, "misses it": result.bad}
    found = {title: conduct for title, conduct in sides.items() if conduct}
    if found:
        rows = [["behaviour", *(one.name for one in found.values()), ""]]
        for name, metric in spec.objective.metrics.items():
            rows.append([name, *(f"{one.metrics[name].mean:.4g}" for one in found.values()), metric.target])
        for name in next(iter(found.values())).terms:
            rows.append([f"return from {name}", *(f"{one.terms[name].mean:.4g}" for one in found.values()), ""])
        rows.append(["total return", *(f"{one.value.mean:.4g}" for one in found.values()), ""])
        print_table(("", *found, "target"), rows)
        typer.echo(f"\nReturns here are {result.ranked_by}.")
    typer.secho(printable(f"Result: {result.result}; {result.reason}."), bold=True)
    _print_risks(result)
    for note in result.notes:
        typer.echo(f"note: {printable(note)}")


def _print_risks(result: ProbeResult) -> None:
    for risk in result.risk_details:
        typer.echo("\n".join(map(printable, str(risk).split("\n"))))


def tune(
    spec: Spec,
    free: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="A weight that may change; by default, all.")
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Set the new weights in the file.")] = False,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="Take the weights that this steered run found.")
    ] = None,
    steps: _Steps = STEPS,
    seed: _Seed = 0,
    good: _Good = None,
    env: EnvOption = None,
    normalize: NormalizeOption = None,
    frame_stack: FrameStackOption = None,
    action_scale: ActionScaleOption = None,
    no_record: _NoRecord = False,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Find the least change of weights that leaves no exploit. Exits with 1 if there is none."""
    from rewardkg.exploits.probe import Request
    from rewardkg.exploits.tune import tune as tune_in_python, tune_and_record
    from rewardkg.importing.syncing.way_back import CodeEdits
    from rewardkg.simulators.policies.policy import Stated
    from rewardkg.store.store import open_store

    kept = open_store(store)
    reward = checked_aloud(spec, kept)
    show = _progress(steps)

    def on_round(number: int, stage: str, done: int) -> None:
        show(stage and f"probe {number + 1}, {stage}", done)

    with contextlib.redirect_stdout(sys.stderr):
        request = Request(steps, seed, good or (), env, Stated(normalize, frame_stack, action_scale))
        if run is None:
            result = tune_and_record(reward, free or (), write, request, kept, not no_record, on_round)
        else:
            result = tune_in_python(reward, free or (), write, run=run, store=kept, good=good or ())
    if format == "json":
        plain = {name: value for name, value in vars(result).items() if name != "spec"}
        print_json(plain | {"probes": list(map(dataclasses.asdict, result.probes))})
        raise typer.Exit(int(not result.repaired))
    for number, one in enumerate(result.probes, 1):
        typer.echo(printable(f"Probe {number}: {one.result}; {one.reason}."))
        _print_risks(one)
    if result.changed:
        typer.echo()
        print_table(("term", "was", "now"), ((n, f"{old:g}", result.now(n)) for n, old in result.changed.items()))
    typer.echo()
    typer.secho(printable(f"{'Repaired' if result.repaired else 'Not repaired'}: {result.reason}."), bold=True)
    for note in result.notes:
        typer.echo(f"note: {printable(note)}")
    if result.changed:
        is_revised = result.spec.version != reward.spec.version
        wrote = f"Wrote {spec}, as version {result.spec.version}." if is_revised else f"Wrote {spec}."
        advice = "" if run else " If it is published, `revise` it next."
        typer.echo(printable(wrote + advice if write else "To keep them, add --write."))
    if edits := str(CodeEdits([], result.patch, result.by_hand)):
        typer.echo("\n".join(["", *map(printable, edits.split("\n"))]))
    raise typer.Exit(int(not result.repaired))


COMMANDS = (probe, tune)
