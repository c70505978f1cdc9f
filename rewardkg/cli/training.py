"""The commands that train: `train` and `compare`."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING, Annotated

import typer

from rewardkg.cli import comparison_output, training_output
from rewardkg.cli.common import Spec, StoreOption, TextOrJson, pairs, print_json
from rewardkg.cli.diagnostics import as_text, printable
from rewardkg.findings import Interrupted, RewardKGError

if TYPE_CHECKING:
    from rewardkg.api import CheckedReward
    from rewardkg.audit.records import Run
    from rewardkg.store.store import Store
    from rewardkg.workflows.training import Start

STEPS, _EPISODES = 400_000, 10
STEPS_OPTION = typer.Option(
    min=1, help="Environment steps to train for, rounded up to whole rollouts.  [default: 400000]", show_default=False
)
SEED_OPTION = typer.Option(
    min=0, max=2**32 - 1, help="The same seed gives the same result.  [default: 0]", show_default=False
)
_EPISODES_OPTION = typer.Option(
    min=2, max=1000, help="Held-out episodes to measure on.  [default: 10]", show_default=False
)


def train(
    spec: Spec,
    steps: Annotated[int | None, STEPS_OPTION] = None,
    seed: Annotated[int | None, SEED_OPTION] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A parameter or a term's weight, for this run."),
    ] = None,
    episodes: Annotated[int | None, _EPISODES_OPTION] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with this reward's unfinished run.")] = False,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Train PPO on a reward, judge the policy on held-out seeds, and record the run."""
    from rewardkg.store.store import open_store

    kept, overrides = open_store(store), overrides or []
    reward = _checked(spec, kept, overrides)

    from rewardkg.workflows.jobs import plan
    from rewardkg.workflows.lineage import confidence_in, runs_on
    from rewardkg.workflows.training import Start, resumption

    if resume:
        start = resumption(reward, kept, steps, seed, episodes, overrides)
        typer.echo(f"Resuming run {start.progress.run} after {start.progress.done:,} steps.", err=True)
    else:
        start = Start(plan(reward, kept, steps or STEPS, seed or 0, episodes or _EPISODES, overrides))
    run = train_with_progress(start, kept)
    trust = confidence_in(reward, runs_on(kept, reward.spec))
    if format == "json":
        print_json(training_output.as_json(reward.spec, run, trust, kept))
    else:
        training_output.print_run(reward.spec, run, trust, kept)


def compare(
    specs: Annotated[list[str], typer.Argument(metavar="SPEC...", help="Files, bundled names or stored name@version.")],
    seeds: Annotated[int, typer.Option(min=2, max=100, help="Runs of each design, on seeds from 0.")] = 5,
    steps: Annotated[int, STEPS_OPTION] = STEPS,
    episodes: Annotated[int, _EPISODES_OPTION] = _EPISODES,
    workers: Annotated[int | None, typer.Option(min=1, help="Local processes; by default, one a core.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Train on this Ray cluster instead.")] = None,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Train designs side by side over the same seeds, and say which is better by the objective."""
    from rewardkg.store.store import open_store

    if ray is not None and (workers or not ray.strip()):
        raise RewardKGError("`--ray` takes an address, and no `--workers`: a cluster gives each run one of its cores")
    kept = open_store(store)
    checked = [_checked(spec, kept) for spec in specs]

    from rewardkg.workflows.comparing import compare_and_record, labelled
    from rewardkg.workflows.lineage import confidence_in, runs_on

    designs, finished = labelled(specs, checked), []

    def on_run(label: str, run: Run, is_old: bool) -> None:
        finished.append(run)
        how = "already recorded" if is_old else f"{run.seconds:.0f} s"
        line = f"[{len(finished)}/{len(designs) * seeds}] {label}, seed {run.seed}: {run.verdict.word} ({how})"
        typer.echo(printable(line), err=True)

    typer.echo(f"Training {printable(', '.join(designs))} on {seeds} seeds of {steps:,} steps.", err=True)
    try:
        comparison_id, comparison = compare_and_record(designs, kept, steps, seeds, episodes, workers, ray, on_run)
    except KeyboardInterrupt:
        raise Interrupted(
            "stopped; the finished runs are recorded, and the same command goes on", signal.SIGINT
        ) from None
    trust = {label: confidence_in(reward, runs_on(kept, reward.spec)) for label, reward in designs.items()}
    if format == "json":
        print_json(comparison_output.as_json(comparison_id, comparison, trust))
    else:
        comparison_output.print_comparison(comparison, trust)


def _checked(source: str, store: Store, overrides: list[str] | None = None) -> CheckedReward:
    """Warnings are shown, and do not stop the run. No rule of the store is run: an edited version is a draft."""
    from rewardkg import api

    reward = api.checked(source, store, overrides=pairs("--set", overrides), with_warnings=True)
    for finding in api.check(reward).findings:
        typer.echo(as_text(finding), err=True)
    return reward


def train_with_progress(start: Start, store: Store) -> Run:
    from rewardkg.workflows.training import train_and_record

    with training_output.progress_bar(start.job) as on_figures:
        return train_and_record(start, store, on_figures)


COMMANDS = (train, compare)
