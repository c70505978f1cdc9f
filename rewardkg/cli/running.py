"""The commands that run an environment."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from rewardkg.cli.common import Spec, TextOrJson, print_json, print_table
from rewardkg.cli.diagnostics import as_text
from rewardkg.findings import InvalidReward

if TYPE_CHECKING:
    from rewardkg.spec.models import Metric, RewardSpec
    from rewardkg.training.evaluation import Estimate
    from rewardkg.training.ppo import Progress
    from rewardkg.workflows.training import Result

Steps = Annotated[int, typer.Option(min=1, help="Environment steps to train for, rounded up to whole rollouts.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]


def train(
    spec: Spec,
    steps: Steps = 400_000,
    seed: Seed = 0,
    episodes: Annotated[int, typer.Option(min=2, max=1000, help="Held-out episodes to measure on.")] = 10,
    format: TextOrJson = "text",
) -> None:
    """Train PPO on a reward, then measure the objective's metrics on held-out seeds."""
    reward = _checked(spec, to_stderr=True)
    from rewardkg.workflows.training import train_and_evaluate

    with progress_bar(reward.name) as on_progress:
        result = train_and_evaluate(reward, steps, seed, episodes, on_progress)
    if format == "json":
        figures = {key.rstrip("_"): value for key, value in dataclasses.asdict(result.evaluation).items()}
        figures["episode_steps"] = figures.pop("steps")
        print_json(
            {
                "name": reward.name,
                "version": reward.version,
                "seed": seed,
                "steps": result.steps,
                "seconds": result.seconds,
                **figures,
            }
        )
    else:
        _print_result(result)


def demo(steps: Steps = 400_000, seed: Seed = 0) -> None:
    """Check the quadruped's rewards, then train on a wrong one and a right one."""
    from rewardkg.workflows.training import train_and_evaluate

    specs = {}
    for design in ("sparse", "shaped", "curriculum", "hack"):
        typer.secho(f"$ rewardkg check quadruped-{design}", bold=True)
        specs[design] = _checked(f"quadruped-{design}", to_stderr=False)
    rows = []
    for spec in (specs["hack"], specs["shaped"]):
        with progress_bar(spec.name) as on_progress:
            evaluation = train_and_evaluate(spec, steps, seed, on_progress=on_progress).evaluation
        distance = evaluation.metrics["distance"]
        rows.append((spec.name, f"{evaluation.paid.mean:.1f}", f"{distance.mean:.2f} m", _interval(distance)))
    typer.echo()
    print_table(("reward", "paid an episode", "walked", "95% interval"), rows)


def _checked(source: str, to_stderr: bool) -> RewardSpec:
    """Warnings are shown, and do not stop the run."""
    from rewardkg import api

    report = api.check(source)
    if not report.ok:
        raise InvalidReward(report.findings)
    for finding in report.findings:
        typer.echo(as_text(finding), err=to_stderr)
    if not report.findings and not to_stderr:
        typer.echo("No findings.\n")
    return api.load(source)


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


def _interval(estimate: Estimate) -> str:
    return f"[{estimate.low:.4g}, {estimate.high:.4g}]"


def _target(metric: Metric) -> str:
    limits = (("at least", metric.at_least), ("at most", metric.at_most))
    return ", ".join(f"{words} {limit:g}" for words, limit in limits if limit is not None)


def _print_result(result: Result) -> None:
    spec, found = result.spec, result.evaluation
    typer.secho(
        f"{spec.name} {spec.version}, seed {result.seed}: {result.steps:,} steps in {result.seconds:.0f} s",
        bold=True,
    )
    typer.echo(
        f"Means over {found.paid.samples} held-out episodes of {found.steps.mean:.0f} steps, without exploration.\n"
    )

    def row(name: str, estimate: Estimate, *more: str) -> tuple[str, ...]:
        return name, f"{estimate.mean:.4g}", _interval(estimate), *more

    done = [row(name, found.metrics[name], _target(metric)) for name, metric in spec.objective.metrics.items()]
    done += [row(name, broken, "no step breaks it") for name, broken in found.violations.items()]
    if done:
        print_table(("what it did", "mean", "95% interval", "target"), done)
        typer.echo()
    paid = [row(name, found.terms[name], role) for role, name, _ in spec.terms()]
    print_table(
        ("what it was paid", "mean", "95% interval", ""),
        [*paid, row("total", found.paid, ""), row("return", found.return_, spec.return_.kind)],
    )


COMMANDS = (train, demo)
