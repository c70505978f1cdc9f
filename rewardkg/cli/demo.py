"""The `demo` command, which is the other commands in the order that a user would run them."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rewardkg.cli import authoring, history
from rewardkg.cli.common import print_table
from rewardkg.cli.training import Seed, Steps, train_with_progress
from rewardkg.cli.training_output import interval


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
        run, result = train_with_progress(api.load(file), store, steps, seed)
        distance = result.evaluation.metrics["distance"]
        typer.echo(f"Run {run} is {result.verdict.word}: {result.verdict.reason}.")
        rows.append(
            (
                label,
                f"{result.evaluation.paid.mean:.1f}",
                f"{distance.mean:.2f} m",
                interval(distance),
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


COMMANDS = (demo,)
