"""What `train` and `evaluate` print of a run."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import typer

from rewardkg.cli.common import print_table
from rewardkg.cli.diagnostics import printable

if TYPE_CHECKING:
    from rewardkg.returns.estimate import Estimate
    from rewardkg.spec.models import RewardSpec
    from rewardkg.store.store import Store
    from rewardkg.verdicts.confidence import Confidence
    from rewardkg.verdicts.evaluation import Evaluation
    from rewardkg.verdicts.records import Run


def print_run(spec: RewardSpec, run: Run, confidence: Confidence | None, store: Store) -> None:
    """Print a run's figures and verdict. `confidence` is None for a run that was not recorded."""
    from rewardkg.returns.estimate import percent

    found = run.trained
    everyone = [found, *run.baselines.values()]
    title = ", ".join([f"{spec.name} {spec.version}", *run.setup])
    seconds = "" if run.seconds is None else f" in {run.seconds:.0f} s"
    typer.secho(printable(f"{f'Run {run.id}' if confidence else 'Not recorded'}: {title}{seconds}"), bold=True)
    episodes = f"episodes of {found.steps.mean:.0f} steps"
    if "policy" in run.hashes:
        episodes = f"held-out {episodes}, without exploration"
    typer.echo(f"Means over {found.steps.samples:,} {episodes}.\n")

    def row(label: str, estimates: list[Estimate], *remarks: str) -> tuple[str, ...]:
        means = [f"{estimate.mean:.4g}" if estimate.samples else "-" for estimate in estimates]
        return label, means[0], estimates[0].interval if estimates[0].samples else "not measured", *means[1:], *remarks

    columns = "mean", "95% interval", *run.baselines
    metrics = spec.objective.metrics
    done = [row(name, [one.metrics[name] for one in everyone], metrics[name].target) for name in found.metrics]
    done += [
        row(name, [one.violations[name].of_a_count for one in everyone], "no step breaks it")
        for name in spec.constraints
    ]
    if done:
        print_table(("what it did", *columns, "target"), done)
        typer.echo()
    paid = [
        *(row(n, [one.terms[n] for one in everyone], percent(found.shares[n]), role) for role, n, _ in spec.terms()),
        row("total", [one.paid for one in everyone], "", ""),
        *(row(f"{n} return", [one.returns[n] for one in everyone], "", spec.return_.kind) for n in found.returns),
    ]
    print_table(("reward per episode", *columns, "share", ""), paid)
    _print_slices(found)
    _print_training(run)
    typer.secho(f"\nVerdict: {run.verdict.word}; {printable(run.verdict.reason)}.", bold=True)
    for note in (*run.verdict.remarks, *run.notes, *(run.steered.notes if run.steered else ())):
        typer.echo(f"note: {printable(note)}")
    has_simulator = spec.environment.gymnasium or spec.environment.mjlab
    if run.steered and confidence and run.verdict.word == "met" and len(run.steered.path) > 1:
        typer.echo(f"To keep these weights: rewardkg tune SPEC --run {run.id} --write")
    elif run.verdict.word == "missed" and not run.notes and not run.steered and has_simulator:
        typer.echo("`rewardkg probe` can tell whether the reward is at fault.")
    if confidence is None:
        return
    print_confidence(confidence)
    files = _files(run, store)
    board = f", or tensorboard --logdir {files['tensorboard']}" if files["tensorboard"] else ""
    typer.echo(f"\nTo see it: rewardkg report {run.id}{board}")
    if files["episodes"]:
        typer.echo(f"The episodes, for `rewardkg replay`: {files['episodes']}")


def _print_slices(found: Evaluation) -> None:
    if not found.slices:
        return
    first = found.slices[0]
    rows = [
        ("steps", *(f"{one.steps:,}" for one in found.slices)),
        *((name, *(f"{one.metrics[name].mean:.4g}" for one in found.slices)) for name in first.metrics),
        *((f"{name}, a step", *(f"{one.terms[name]:.4g}" for one in found.slices)) for name in first.terms),
    ]
    typer.echo()
    print_table(("by value", *(one.label for one in found.slices)), rows)


def _print_training(run: Run) -> None:
    if run.checkpoints:
        typer.echo()
        rows = ((one.name, f"{one.steps:,}", one.verdict, "best" * (one == run.best)) for one in run.checkpoints)
        print_table(("checkpoint", "steps", "verdict", ""), rows)
    if steered := run.steered:
        own = steered.path[0].weights
        typer.echo(f"\nSteering made {len(steered.path) - 1} move(s) and {steered.restarts} restart(s).", nl=False)
        typer.echo(" The rewards above are under the spec's weights.")
        print_table(
            ("term", "spec's weight", "steered to"), ((n, f"{own[n]:g}", f"{w:g}") for n, w in steered.weights.items())
        )
    for number, alarm in enumerate(run.alarms):
        typer.echo(
            "\n" * (not number) + printable(f"Alarm at step {alarm.step:,}: {alarm.rule}, through `{alarm.term}`")
        )


def print_confidence(confidence: Confidence, title: str = "Confidence in this version") -> None:
    typer.echo(f"{printable(title)}: {confidence.level}")
    for reason in confidence.reasons:
        typer.echo(printable(f"  {'+' if reason.raises else '-'} {reason.factor}: {reason.text}"))


def as_json(spec: RewardSpec, run: Run, confidence: Confidence | None, store: Store) -> dict[str, Any]:
    return {
        "run": run.id if confidence else None,
        "name": spec.name,
        "version": spec.version,
        "seed": run.seed,
        "steps": run.steps,
        "seconds": run.seconds,
        "trainer": run.trainer,
        "link": run.link,
        "settings": run.settings,
        "resumed_at": run.resumed_at,
        "verdict": run.verdict.word,
        "reason": run.verdict.reason,
        "exploited": run.verdict.exploited and run.verdict.exploited[1],
        "remarks": run.verdict.remarks,
        "notes": run.notes,
        "alarms": list(map(dataclasses.asdict, run.alarms)),
        "steered": run.steered and dataclasses.asdict(run.steered),
        "checkpoints": list(map(dataclasses.asdict, run.checkpoints)),
        "best": run.best and dataclasses.asdict(run.best),
        "slices": list(map(dataclasses.asdict, run.trained.slices)),
        "confidence": confidence and dataclasses.asdict(confidence),
        **_figures(run.trained),
        "baselines": {name: _figures(baseline) for name, baseline in run.baselines.items()},
        **_files(run, store),
    }


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    figures = dataclasses.asdict(evaluation)
    del figures["gaps"], figures["slices"]  # the gaps are in the verdict's reason and the notes
    return {"episode_steps" if key == "steps" else key: value for key, value in figures.items()}


def _files(run: Run, store: Store) -> dict[str, str | None]:
    from rewardkg.store.runs import attachment_file

    files: dict[str, str | None] = dict.fromkeys(("policy", "episodes", "tensorboard"))
    for kind in files.keys() & run.hashes.keys():
        files[kind] = str(store.files.root / attachment_file(run.id, kind))
    if "policy" in run.hashes:
        files["tensorboard"] = str(store.files.tensorboard)
    return files
