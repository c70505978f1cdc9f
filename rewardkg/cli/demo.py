"""The `demo` command, which is the other commands in the order that a user would run them."""

from __future__ import annotations

import contextlib
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rewardkg.cli import checking, probing, versions
from rewardkg.cli.common import print_table
from rewardkg.cli.training import SEED_OPTION, STEPS_OPTION, train_with_progress
from rewardkg.library import bundled
from rewardkg.training.settings import STEPS

if TYPE_CHECKING:
    from rewardkg.verdicts.records import Run


def demo(
    steps: Annotated[int, STEPS_OPTION] = STEPS,
    seed: Annotated[int, SEED_OPTION] = 0,
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, a new temporary folder.")] = None,
) -> None:
    """Find the hack in a quadruped's reward, get past it by steering and by tuning, and write the report."""
    folder = Path(tempfile.mkdtemp(prefix="rewardkg-demo-"))
    file, store = folder / "walk.reward.yaml", store or folder / "reward-store"
    _heading("A reward for walking, in which the checker finds nothing: rewardkg check")
    file.write_text(_walk(), encoding="utf-8")
    typer.echo(_walk())
    with contextlib.suppress(typer.Exit):
        checking.check([str(file)], store=store)
    versions.publish(str(file), store)

    _heading("Search the simulator for reward hacking: rewardkg probe")
    with contextlib.suppress(typer.Exit):
        probing.probe(str(file), seed=seed, store=store)
    _heading("One way out is to find the weights while it trains: rewardkg train --steer")
    runs = {"the flawed reward, steered": _train(file, store, steps, seed, steer=True)}

    _heading("Another is to repair the weights first: rewardkg tune --write")
    with contextlib.suppress(typer.Exit):
        probing.tune(str(file), write=True, seed=seed, store=store)
    _heading("Keep the repair as a new version, with the probe as its evidence: rewardkg revise")
    versions.revise(file, "Standing still earned more than walking.", author="rewardkg", store=store)
    versions.publish(str(file), store)
    _heading("Train on it, and judge the policy: rewardkg train")
    runs["the repaired reward"] = _train(file, store, steps, seed, steer=False)

    _heading("Write the report: rewardkg report")
    walked = {label: run.trained.metrics["distance"] for label, run in runs.items()}
    rows = [(label, f"{one.mean:.2f} m", one.interval, runs[label].verdict.word) for label, one in walked.items()]
    print_table(("trained on", "walked", "95% interval", "verdict"), rows)
    typer.echo()
    versions.report(["walk"], folder / "report.html", store=store)


def _heading(text: str) -> None:
    typer.secho(f"\n== {text}", bold=True)


def _walk() -> str:
    """A bundled reward, without the comment and the description that give its flaw away."""
    text = bundled("reward")["quadruped-effort"].read_text(encoding="utf-8")
    text = text[text.index("rewardkg: 1") :].replace("name: quadruped-effort", "name: walk")
    return re.sub(r"(?m)^description: .*\n", "", text)


def _train(file: Path, store: Path, steps: int, seed: int, steer: bool) -> Run:
    from rewardkg.checking import api
    from rewardkg.store.store import open_store
    from rewardkg.training.ppo.jobs import plan
    from rewardkg.training.train import Start, watched

    kept = open_store(store)
    start = Start(plan(api.load(file), kept, steps, seed, episodes=10))
    run = train_with_progress(watched(start, steer, (), False), kept)
    typer.echo(f"Run {run.id} is {run.verdict.word}: {run.verdict.reason}.")
    return run


COMMANDS = (demo,)
