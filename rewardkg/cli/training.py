"""The commands that train: `train` and `compare`."""

from __future__ import annotations

import dataclasses
import signal
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rewardkg.cli import comparison_output, training_output
from rewardkg.cli.common import Spec, StoreOption, TextOrJson, pairs, print_json
from rewardkg.cli.diagnostics import as_text, printable
from rewardkg.cli.ppo_flags import given, with_ppo_flags
from rewardkg.cli.progress import meter
from rewardkg.common.findings import Interrupted, RewardKGError, StoreError
from rewardkg.training.settings import STEPS, Settings, flag

if TYPE_CHECKING:
    from rewardkg.checking.api import CheckedReward
    from rewardkg.store.store import Store
    from rewardkg.training.train import Start
    from rewardkg.verdicts.confidence import Confidence
    from rewardkg.verdicts.records import Comparison, Probe, Run

_EPISODES = 10
STEPS_OPTION = typer.Option(
    min=1, help="Environment steps to train for, rounded up to whole rollouts.  [default: 400000]", show_default=False
)
SEED_OPTION = typer.Option(
    min=0, max=2**32 - 1, help="The same seed gives the same result.  [default: 0]", show_default=False
)
_EPISODES_OPTION = typer.Option(
    min=2, max=1000, help="Held-out episodes to measure on.  [default: 10]", show_default=False
)


SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A parameter or a term's weight, for this run.")
]


@with_ppo_flags
def train(
    spec: Spec,
    steps: Annotated[int | None, STEPS_OPTION] = None,
    seed: Annotated[int | None, SEED_OPTION] = None,
    overrides: SetOption = None,
    episodes: Annotated[int | None, _EPISODES_OPTION] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with this reward's unfinished run.")] = False,
    steer: Annotated[
        bool, typer.Option("--steer", help="Move the weights where a target stalls. It may take twice the steps.")
    ] = False,
    free: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="A weight that steering may move; by default, all.")
    ] = None,
    stop_on_alarm: Annotated[
        bool, typer.Option("--stop-on-alarm", help="End the training at the first alarm.")
    ] = False,
    store: StoreOption = None,
    format: TextOrJson = "text",
    **flags: float | None,
) -> None:
    """Train PPO on a reward, judge the policy on held-out seeds, and record the run."""
    from rewardkg.store.store import open_store

    kept, overrides = open_store(store), overrides or []
    reward = checked_aloud(spec, kept, overrides)

    from rewardkg.training.train import start_of, watched

    start = start_of(reward, kept, steps, seed, episodes, overrides, given(flags), resume)
    start = watched(start, steer, free or (), stop_on_alarm)
    if resume:
        typer.echo(f"Resuming run {start.progress.run} after {start.progress.done:,} steps.", err=True)
    show_run(reward, train_with_progress(start, kept), kept, format)


@with_ppo_flags
def compare(
    context: typer.Context,
    specs: Annotated[
        list[str],
        typer.Argument(metavar="SPEC...", help="Files, bundled names or stored name@version; or the ids of runs."),
    ],
    seeds: Annotated[int, typer.Option(min=2, max=100, help="Runs of each design, on seeds from 0.")] = 5,
    steps: Annotated[int, STEPS_OPTION] = STEPS,
    episodes: Annotated[int, _EPISODES_OPTION] = _EPISODES,
    recorded: Annotated[
        bool, typer.Option("--recorded", help="Train nothing: rank the longest recorded runs, or those of --steps.")
    ] = False,
    workers: Annotated[int | None, typer.Option(min=1, help="Local processes; by default, one a core.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Train on this Ray cluster instead.")] = None,
    store: StoreOption = None,
    format: TextOrJson = "text",
    **flags: float | None,
) -> None:
    """Say which design is better by the objective: train them over the same seeds, or rank their recorded runs."""
    from rewardkg.store.runs import has_run
    from rewardkg.store.store import open_store
    from rewardkg.training.recorded_runs import labelled, rank_recorded

    if ray is not None and (workers or not ray.strip()):
        raise RewardKGError("`--ray` takes an address, and no `--workers`: a cluster gives each run one of its cores")
    kept = open_store(store)
    if recorded or any(has_run(kept, spec) for spec in specs):
        typed = {
            name for name in context.params if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"
        }
        if unused := typed & {"seeds", "episodes", "workers", "ray", *flags}:
            raise RewardKGError(f"recorded runs are ranked without training, so leave out {flag(min(unused))}")
        comparison_id, comparison, designs = rank_recorded(specs, kept, steps if "steps" in typed else None)
    else:
        settings = Settings.chosen(**given(flags))
        designs = labelled(specs, [checked_aloud(spec, kept) for spec in specs])
        comparison_id, comparison = _train_side_by_side(designs, kept, steps, seeds, episodes, workers, ray, settings)
    confidence = {label: _confidence(reward, kept) for label, reward in designs.items()}
    if format == "json":
        print_json(comparison_output.as_json(comparison_id, comparison, confidence))
    else:
        comparison_output.print_comparison(comparison, confidence)


def _train_side_by_side(
    designs: dict[str, CheckedReward],
    store: Store,
    steps: int,
    seeds: int,
    episodes: int,
    workers: int | None,
    ray: str | None,
    settings: Settings,
) -> tuple[str, Comparison]:
    from rewardkg.training.side_by_side import compare_and_record

    finished = []

    def on_run(label: str, run: Run, is_old: bool) -> None:
        finished.append(run)
        how = "already recorded" if is_old else f"{run.seconds:.0f} s"
        line = f"[{len(finished)}/{len(designs) * seeds}] {label}, seed {run.seed}: {run.verdict.word} ({how})"
        typer.echo(printable(line), err=True)

    typer.echo(f"Training {printable(', '.join(designs))} on {seeds} seeds of {steps:,} steps.", err=True)
    try:
        return compare_and_record(designs, store, steps, seeds, episodes, workers, ray, on_run, settings)
    except KeyboardInterrupt:
        raise Interrupted(
            "stopped; the finished runs are recorded, and the same command goes on", signal.SIGINT
        ) from None


def checked_aloud(source: str, store: Store, overrides: list[str] | None = None) -> CheckedReward:
    """Warnings are shown, and do not stop the run. No rule of the store is run: an edited version is a draft."""
    from rewardkg.checking import api

    reward = api.checked(source, store, overrides=pairs("--set", overrides), with_warnings=True)
    for finding in api.own_findings(reward).findings:
        typer.echo(as_text(finding), err=True)
    return reward


def train_with_progress(start: Start, store: Store) -> Run:
    from rewardkg.training.train import train_and_record

    with meter(start.job.spec, start.job.steps) as shown:
        return train_and_record(start, store, shown.on_figures, shown.on_step)


def show_run(reward: CheckedReward, run: Run, store: Store, format: str, is_recorded: bool = True) -> None:
    from rewardkg.verdicts.confidence import why_missed

    confidence = _confidence(reward, store, [run]) if is_recorded else None
    run = dataclasses.replace(run, notes=(*run.notes, *why_missed(run, _probes(reward, store))))
    if format == "json":
        print_json(training_output.as_json(reward.spec, run, confidence, store))
    else:
        training_output.print_run(reward.spec, run, confidence, store)


def _confidence(reward: CheckedReward, store: Store, in_hand: Sequence[Run] = ()) -> Confidence:
    """Damage elsewhere in the store must not cost the user the result that they waited for."""
    from rewardkg.versions.lineage import confidence_in, runs_on

    def warn(damage: StoreError) -> None:
        typer.echo(printable(f"warning: {damage}; the confidence is worked out without it"), err=True)

    try:
        runs = runs_on(store, reward.spec, warn)
    except StoreError as damage:
        warn(damage)
        runs = list(in_hand)
    return confidence_in(reward, runs, _probes(reward, store))


def _probes(reward: CheckedReward, store: Store) -> list[Probe]:
    from rewardkg.versions.lineage import probes_on

    try:
        return probes_on(store, reward.spec)
    except StoreError as damage:
        typer.echo(printable(f"warning: {damage}; the probes are left out"), err=True)
        return []


COMMANDS = (train, compare)
