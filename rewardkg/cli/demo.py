"""The `demo` command, which is the other commands in the order that a user would run them."""

from __future__ import annotations

import contextlib
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rewardkg.cli import authoring, versions
from rewardkg.cli.common import print_table
from rewardkg.cli.training import SEED_OPTION, STEPS, STEPS_OPTION, train_with_progress


def demo(
    steps: Annotated[int, STEPS_OPTION] = STEPS,
    seed: Annotated[int, SEED_OPTION] = 0,
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, a new temporary folder.")] = None,
) -> None:
    """Train the quadruped on a wrong reward, find it out, revise it, and train again."""
    from rewardkg import api
    from rewardkg.store.store import open_store
    from rewardkg.workflows.demo import mend_hack, write_hack
    from rewardkg.workflows.jobs import plan
    from rewardkg.workflows.training import Start

    def heading(text: str) -> None:
        typer.secho(f"\n== {text}", bold=True)

    folder = Path(tempfile.mkdtemp(prefix="rewardkg-demo-"))
    file, store, rows = folder / "walk.reward.yaml", store or folder / "reward-store", []

    def publish_and_train(label: str) -> str:
        versions.publish(str(file), store)
        kept = open_store(store)
        run = train_with_progress(Start(plan(api.load(file), kept, steps, seed, episodes=10)), kept)
        paid, distance = run.trained.paid, run.trained.metrics["distance"]
        typer.echo(f"Run {run.id} is {run.verdict.word}: {run.verdict.reason}.")
        rows.append((label, f"{paid.mean:.1f}", f"{distance.mean:.2f} m", distance.interval, run.verdict.word))
        return run.id

    heading("Check the four designs")
    with contextlib.suppress(typer.Exit):
        authoring.check([f"quadruped-{design}" for design in ("sparse", "shaped", "curriculum", "hack")], store=store)
    heading("Silence the warning about quadruped-hack, which pays for height, and train on it")
    write_hack(file)
    run = publish_and_train("quadruped-hack")
    heading("Put in the terms of quadruped-shaped, with that run as evidence, and train again")
    mend_hack(file)
    versions.revise(file, "It was paid for height, and never walked.", [run], store=store)
    publish_and_train("quadruped-shaped")
    heading(f"Ask for the history: rewardkg query gamed-versions --store {store}")
    versions.query("gamed-versions", store=store)
    typer.echo()
    versions.log("walk", store)
    print_table(("terms of", "paid an episode", "walked", "95% interval", "verdict"), rows)
    typer.echo()
    versions.report(["walk"], folder / "report.html", store)


COMMANDS = (demo,)
