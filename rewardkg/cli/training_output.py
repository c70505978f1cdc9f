"""What training prints: its progress, and its result."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import typer

from rewardkg.cli.common import print_table
from rewardkg.cli.diagnostics import printable

if TYPE_CHECKING:
    from rewardkg.returns import Estimate
    from rewardkg.spec.models import Metric
    from rewardkg.training.evaluation import Evaluation
    from rewardkg.training.ppo import Progress
    from rewardkg.workflows.training import Result


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal; in a log, a line for each tenth."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn(title),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.description}"),
    )
    with bars.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task, tenths = bar.add_task("", total=None), set()

        def advance(now: Progress) -> None:
            text = f"{now.steps:,} steps" + (
                "" if now.episode_reward is None else f", paid {now.episode_reward:.1f} an episode"
            )
            bar.update(task, completed=now.steps, total=now.total_steps, description=text)
            if not console.is_terminal and (tenth := 10 * now.steps // now.total_steps) not in tenths:
                tenths.add(tenth)
                typer.echo(f"{title}: {now.steps / now.total_steps:.0%}, {text}", err=True)

        yield advance


def interval(estimate: Estimate) -> str:
    return f"[{estimate.low:.4g}, {estimate.high:.4g}]"


def _target(metric: Metric) -> str:
    limits = (("at least", metric.at_least), ("at most", metric.at_most))
    return ", ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)


def print_result(run: str, result: Result) -> None:
    spec, found = result.spec, result.evaluation
    title = (
        f"Run {run}: {spec.name} {spec.version}, seed {result.seed}, {result.steps:,} steps in {result.seconds:.0f} s"
    )
    typer.secho(title, bold=True)
    typer.echo(
        f"Means over {found.paid.samples} held-out episodes of {found.steps.mean:.0f} steps, without exploration.\n"
    )

    def row(label: str, pick: Callable[[Evaluation], Estimate], remark: str = "") -> tuple[str, ...]:
        others = (f"{pick(baseline).mean:.4g}" for baseline in result.baselines.values())
        return label, f"{pick(found).mean:.4g}", interval(pick(found)), *others, remark

    def rows(group: str, remarks: dict[str, str], suffix: str = "") -> list[tuple[str, ...]]:
        return [row(name + suffix, functools.partial(_entry, group, name), remark) for name, remark in remarks.items()]

    columns = "mean", "95% interval", *result.baselines
    done = rows("metrics", {name: _target(metric) for name, metric in spec.objective.metrics.items()})
    done += rows("violations", dict.fromkeys(spec.constraints, "no step breaks it"))
    if done:
        print_table(("what it did", *columns, "target"), done)
        typer.echo()
    paid = [*rows("terms", {name: role for role, name, _ in spec.terms()}), row("in all", lambda one: one.paid)]
    print_table(
        ("what it was paid", *columns, ""),
        paid + rows("returns", dict.fromkeys(found.returns, spec.return_.kind), " return"),
    )
    typer.secho(f"\nVerdict: {result.verdict.word}; {printable(result.verdict.reason)}.", bold=True)


def _entry(group: str, name: str, evaluation: Evaluation) -> Estimate:
    estimates: dict[str, Estimate] = getattr(evaluation, group)
    return estimates[name]
