"""What `train` prints: its progress, and its result."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import typer

from rewardkg.cli.common import print_table
from rewardkg.cli.diagnostics import printable

if TYPE_CHECKING:
    from rewardkg.audit.confidence import Confidence
    from rewardkg.audit.evaluation import Evaluation
    from rewardkg.audit.records import Run
    from rewardkg.returns.estimate import Estimate
    from rewardkg.spec.models import RewardSpec
    from rewardkg.store.store import Store
    from rewardkg.workflows.jobs import Job


@contextlib.contextmanager
def progress_bar(job: Job) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """A bar on a terminal; in a log, a line for each tenth."""
    from rich import progress as bars
    from rich.console import Console

    console, title = Console(stderr=True), f"{job.spec.name} {job.spec.version}"
    meant = [name for name, metric in job.spec.objective.metrics.items() if metric.has_target][:1]
    shown = {"paid": "episode/paid"} | {printable(name): f"episode/metrics/{name}" for name in meant}
    columns = (
        bars.TextColumn(title),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, tenths = bar.add_task("", total=job.steps), set()

        def advance(figures: Mapping[str, float]) -> None:
            done = int(figures["steps"])
            text = f"{done:,} steps" + "".join(
                f", {name} {figures[key]:.4g}" for name, key in shown.items() if key in figures
            )
            bar.update(task, completed=done, description=text)
            if not console.is_terminal and (tenth := 10 * done // job.steps) not in tenths:
                tenths.add(tenth)
                typer.echo(f"{title}: {done / job.steps:.0%}, {text}", err=True)

        yield advance


def print_run(spec: RewardSpec, run: Run, trust: Confidence, store: Store) -> None:
    found, everyone = run.trained, [run.trained, *run.baselines.values()]
    title = f"Run {run.id}: {spec.name} {spec.version}, seed {run.seed}, {run.steps:,} steps in {run.seconds:.0f} s"
    typer.secho(title, bold=True)
    typer.echo(
        f"Means over {found.paid.samples} held-out episodes of {found.steps.mean:.0f} steps, without exploration.\n"
    )

    def row(label: str, estimates: list[Estimate], *remarks: str) -> tuple[str, ...]:
        means = [f"{estimate.mean:.4g}" for estimate in estimates]
        return label, means[0], estimates[0].interval, *means[1:], *remarks

    columns = "mean", "95% interval", *run.baselines
    done = [row(name, [one.metrics[name] for one in everyone], m.target) for name, m in spec.objective.metrics.items()]
    done += [row(name, [one.violations[name] for one in everyone], "no step breaks it") for name in spec.constraints]
    if done:
        print_table(("what it did", *columns, "target"), done)
        typer.echo()
    paid = [
        *(row(n, [one.terms[n] for one in everyone], f"{found.shares[n]:.1%}", role) for role, n, _ in spec.terms()),
        row("in all", [one.paid for one in everyone], "", ""),
        *(row(f"{n} return", [one.returns[n] for one in everyone], "", spec.return_.kind) for n in found.returns),
    ]
    print_table(("what it was paid", *columns, "share", ""), paid)
    typer.secho(f"\nVerdict: {run.verdict.word}; {printable(run.verdict.reason)}.", bold=True)
    for remark in run.verdict.remarks:
        typer.echo(f"note: {remark}")
    print_confidence(trust)
    files = _files(run, store)
    typer.echo(f"\nTo see it: rewardkg report {run.id}, or tensorboard --logdir {files['tensorboard']}")
    typer.echo(f"The episodes, for `rewardkg replay`: {files['episodes']}")


def print_confidence(trust: Confidence, title: str = "Confidence in this version") -> None:
    typer.echo(f"{printable(title)}: {trust.level}")
    for reason in trust.reasons:
        typer.echo(printable(f"  {'+' if reason.raises else '-'} {reason.factor}: {reason.text}"))


def as_json(spec: RewardSpec, run: Run, trust: Confidence, store: Store) -> dict[str, Any]:
    return {
        "run": run.id,
        "name": spec.name,
        "version": spec.version,
        "seed": run.seed,
        "steps": run.steps,
        "seconds": run.seconds,
        "resumed_at": run.resumed_at,
        "verdict": run.verdict.word,
        "reason": run.verdict.reason,
        "exploited": run.verdict.exploited and run.verdict.exploited[1],
        "remarks": run.verdict.remarks,
        "confidence": dataclasses.asdict(trust),
        **_figures(run.trained),
        "baselines": {name: _figures(baseline) for name, baseline in run.baselines.items()},
        **_files(run, store),
    }


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    return {"episode_steps" if key == "steps" else key: value for key, value in dataclasses.asdict(evaluation).items()}


def _files(run: Run, store: Store) -> dict[str, str]:
    from rewardkg.store.runs import attachment_file

    files = {kind: str(store.files.root / attachment_file(run.id, kind)) for kind in ("policy", "episodes")}
    return files | {"tensorboard": str(store.files.tensorboard)}
