"""The `train` command."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rewardkg.cli.common import Spec, StoreOption, TextOrJson, print_json
from rewardkg.cli.diagnostics import as_text
from rewardkg.cli.training_output import print_result, progress_bar
from rewardkg.findings import InvalidReward

if TYPE_CHECKING:
    from rewardkg.spec.models import RewardSpec
    from rewardkg.training.evaluation import Evaluation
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
    run, result = train_with_progress(
        _checked(spec, store, overrides or []), store, steps, seed, episodes, overrides or []
    )
    if format == "text":
        print_result(run, result)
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


def train_with_progress(
    spec: RewardSpec, store: Path | None, steps: int, seed: int, episodes: int = 10, overrides: Sequence[str] = ()
) -> tuple[str, Result]:
    from rewardkg.store.store import open_store
    from rewardkg.workflows.training import train_and_record

    with progress_bar(f"{spec.name} {spec.version}") as on_progress:
        return train_and_record(spec, open_store(store), steps, seed, episodes, overrides, on_progress)


COMMANDS = (train,)
