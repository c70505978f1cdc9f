"""The commands that run an environment."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rewardkg.cli import authoring, history
from rewardkg.cli.common import Spec, StoreOption, TextOrJson, print_json, print_table
from rewardkg.cli.diagnostics import as_text, printable
from rewardkg.findings import InvalidReward

if TYPE_CHECKING:
    from rewardkg.returns import Estimate
    from rewardkg.spec.models import Metric, RewardSpec
    from rewardkg.training.evaluation import Evaluation
    from rewardkg.training.ppo import Progress
    from rewardkg.workflows.training import Result

Steps = Annotated[int, typer.Option(min=1, help="Environment steps to train for, rounded up to whole rollouts.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]


def train(
    spec: Spec,
    steps: Steps = 400_000,
    seed: Seed = 0,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A parameter or a term's weight, for this run."),
    ] = None,
    episodes: Annotated[int, typer.Option(min=2, max=1000, help="Held-out episodes to measure on.")] = 10,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Train PPO on a reward, measure the objective on held-out seeds, and record the run."""
    run, result = _train(_checked(spec, store, overrides or []), store, steps, seed, episodes, overrides or [])
    if format == "text":
        _print_result(run, result)
        typer.echo(f"The episodes, for `rewardkg replay`: {_episodes_file(store, run)}")
        return
    figures = _figures(result.evaluation) | {"episodes": str(_episodes_file(store, run))}
    summary = {
        "run": run,
        "name": result.spec.name,
        "version": result.spec.version,
        "seed": seed,
        "steps": result.steps,
    }
    verdict = {"verdict": result.verdict.word, "reason": result.verdict.reason}
    baselines = {name: _figures(baseline) for name, baseline in result.baselines.items()}
    print_json({**summary, "seconds": result.seconds, **verdict, **figures, "baselines": baselines})


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    figures = dataclasses.asdict(dataclasses.replace(evaluation, episodes=[]))
    return {"episode_steps" if key == "steps" else key: value for key, value in figures.items() if key != "episodes"}


def _episodes_file(store: Path | None, run: str) -> Path:
    from rewardkg.store.files import open_files
    from rewardkg.store.runs import episodes_file

    return open_files(store).root / episodes_file(run)


def demo(
    steps: Steps = 400_000,
    seed: Seed = 0,
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, a new temporary folder.")] = None,
) -> None:
    """Train the quadruped on a wrong reward, find it out, revise it, and train again."""
    from rewardkg import api
    from rewardkg.workflows.demo import mend_hack, write_hack

    def heading(text: str) -> None:
        typer.secho(f"\n== {text}", bold=True)

    folder = Path(tempfile.mkdtemp(prefix="rewardkg-demo-"))
    file, store, rows = folder / "walk.reward.yaml", store or folder / "reward-store", []

    def publish_and_train(label: str) -> str:
        history.publish(str(file), store)
        run, result = _train(api.load(file), store, steps, seed)
        distance = result.evaluation.metrics["distance"]
        typer.echo(f"Run {run} is {result.verdict.word}: {result.verdict.reason}.")
        rows.append(
            (
                label,
                f"{result.evaluation.paid.mean:.1f}",
                f"{distance.mean:.2f} m",
                _interval(distance),
                result.verdict.word,
            )
        )
        return run

    heading("Check the four designs")
    with contextlib.suppress(typer.Exit):
        authoring.check([f"quadruped-{design}" for design in ("sparse", "shaped", "curriculum", "hack")], store=store)
    heading("Silence the warning about quadruped-hack, which pays for height, and train on it")
    write_hack(file)
    run = publish_and_train("quadruped-hack")
    heading("Put in the terms of quadruped-shaped, with that run as evidence, and train again")
    mend_hack(file)
    history.revise(file, "It was paid for height, and never walked.", [run], store=store)
    publish_and_train("quadruped-shaped")
    heading(f"Ask for the history: rewardkg query gamed-versions --store {store}")
    history.query("gamed-versions", store=store)
    typer.echo()
    history.log("walk", store)
    print_table(("terms of", "paid an episode", "walked", "95% interval", "verdict"), rows)


def _checked(source: str, store: Path | None, overrides: list[str]) -> RewardSpec:
    """Warnings are shown, and do not stop the run. No rule of the store is run: an edited design is a draft."""
    from rewardkg import api
    from rewardkg.spec.overrides import overridden

    spec = overridden(api.load(source, store), overrides)
    report = api.check(spec if overrides or not Path(source).is_file() else source)
    if not report.ok:
        raise InvalidReward(report.findings)
    for finding in report.findings:
        typer.echo(as_text(finding), err=True)
    return spec


def _train(
    spec: RewardSpec, store: Path | None, steps: int, seed: int, episodes: int = 10, overrides: Sequence[str] = ()
) -> tuple[str, Result]:
    from rewardkg.store.store import open_store
    from rewardkg.workflows.training import train_and_record

    with progress_bar(f"{spec.name} {spec.version}") as on_progress:
        return train_and_record(spec, open_store(store), steps, seed, episodes, overrides, on_progress)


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


def _print_result(run: str, result: Result) -> None:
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
        return label, f"{pick(found).mean:.4g}", _interval(pick(found)), *others, remark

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


COMMANDS = (train, demo)
