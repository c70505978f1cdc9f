"""The `demo` command, which is the other commands in the order that a user would run them."""

from __future__ import annotations

import contextlib
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rewardkg.cli import checking, history, probing, versions
from rewardkg.cli.common import print_table
from rewardkg.cli.demo_spec import write_walk
from rewardkg.cli.training import SEED_OPTION, STEPS_OPTION, train_with_progress
from rewardkg.training.settings import STEPS

if TYPE_CHECKING:
    from rewardkg.verdicts.records import Run


def demo(
    story: Annotated[
        Literal["effort", "height"],
        typer.Argument(help="effort: a hack that is found before training. height: one that is found after it."),
    ] = "effort",
    steps: Annotated[int, STEPS_OPTION] = STEPS,
    seed: Annotated[int, SEED_OPTION] = 0,
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, a new temporary folder.")] = None,
) -> None:
    """Find the hack in a quadruped's reward, repair it, train, and write the report."""
    folder = Path(tempfile.mkdtemp(prefix="rewardkg-demo-"))
    stage = _Demo(folder / "walk.reward.yaml", store or folder / "reward-store", steps, seed)
    runs = stage.effort() if story == "effort" else stage.height()
    _heading("Write the report: rewardkg report")
    history.log("walk", store=stage.store)
    rows = []
    for label, run in runs.items():
        distance = run.trained.metrics["distance"]
        rows.append(
            (label, f"{run.trained.paid.mean:.1f}", f"{distance.mean:.2f} m", distance.interval, run.verdict.word)
        )
    print_table(("trained on", "reward per episode", "walked", "95% interval", "verdict"), rows)
    typer.echo()
    versions.report(["walk"], folder / "report.html", store=stage.store)


def _heading(text: str) -> None:
    typer.secho(f"\n== {text}", bold=True)


@dataclass(frozen=True)
class _Demo:
    """Each story gives the runs that it trained."""

    file: Path
    store: Path
    steps: int
    seed: int

    def effort(self) -> dict[str, Run]:
        _heading("A reward for walking, in which the checker finds nothing: rewardkg check")
        write_walk(self.file, "quadruped-effort")
        typer.echo(self.file.read_text(encoding="utf-8"))
        with contextlib.suppress(typer.Exit):
            checking.check([str(self.file)], store=self.store)
        versions.publish(str(self.file), self.store)
        _heading("Search the simulator for reward hacking, with no training: rewardkg probe")
        with contextlib.suppress(typer.Exit):
            probing.probe(str(self.file), seed=self.seed, store=self.store)
        _heading("Repair the weights: rewardkg tune --write")
        with contextlib.suppress(typer.Exit):
            probing.tune(str(self.file), write=True, seed=self.seed, no_record=True, store=self.store)
        _heading("Keep the repair as a new version, with the probe as its evidence: rewardkg revise")
        versions.revise(self.file, "Standing still earned more than walking.", author="rewardkg", store=self.store)
        _heading("Train with PPO, and judge the policy: rewardkg train")
        return {"the repaired reward": self._publish_and_train()}

    def height(self) -> dict[str, Run]:
        _heading("Check the four designs")
        designs = [f"quadruped-{design}" for design in ("sparse", "shaped", "curriculum", "hack")]
        with contextlib.suppress(typer.Exit):
            checking.check(designs, store=self.store)
        _heading("Silence the warning about quadruped-hack, which rewards height, and train on it")
        write_walk(self.file, "quadruped-hack", "allow: {blind-to-objective: To see what happens.}\n")
        hacked = self._publish_and_train()
        _heading("Put in the terms of quadruped-shaped, with that run as evidence, and train again")
        write_walk(self.file, "quadruped-shaped")
        reason = "It was rewarded for height, and never walked."
        versions.revise(self.file, reason, [hacked.id], author="rewardkg", store=self.store)
        shaped = self._publish_and_train()
        _heading(f"Ask for the history: rewardkg query gamed-versions --store {self.store}")
        versions.query("gamed-versions", store=self.store)
        return {"quadruped-hack": hacked, "quadruped-shaped": shaped}

    def _publish_and_train(self) -> Run:
        from rewardkg.checking import api
        from rewardkg.store.store import open_store
        from rewardkg.training.ppo.jobs import plan
        from rewardkg.training.train import Start

        versions.publish(str(self.file), self.store)
        kept = open_store(self.store)
        run = train_with_progress(Start(plan(api.load(self.file), kept, self.steps, self.seed, episodes=10)), kept)
        typer.echo(f"Run {run.id} is {run.verdict.word}: {run.verdict.reason}.")
        return run


COMMANDS = (demo,)
