"""The `evaluate` command."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from rewardkg.cli.common import (
    ActionScaleOption,
    ColumnOption,
    EnvOption,
    FrameStackOption,
    LayoutOption,
    NormalizeOption,
    Spec,
    StoreOption,
    TextOrJson,
    pairs,
)
from rewardkg.cli.progress import meter
from rewardkg.cli.training import SetOption, checked_aloud, show_run
from rewardkg.common.findings import RewardKGError


def evaluate(
    spec: Spec,
    policy: Annotated[
        str | None,
        typer.Option(
            "--policy",
            metavar="POLICY",
            help="A run's id, an ONNX file; or, running its code, module:callable, an SB3 zip, an rsl_rl .pt or "
            "a folder of checkpoints.",
        ),
    ] = None,
    log: Annotated[
        Path | None, typer.Option("--log", metavar="LOG", help="Judge these episodes: a file or a Minari dataset.")
    ] = None,
    baseline: Annotated[
        list[str] | None, typer.Option(metavar="NAME=LOG", help="Episodes to judge the log against, as idle=idle.csv.")
    ] = None,
    simulate_baselines: Annotated[
        bool, typer.Option("--simulate-baselines", help="Run idle and random for a log, in the spec's simulator.")
    ] = False,
    column: ColumnOption = None,
    layout: LayoutOption = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="EXPR", help="Also give the figures for each value of this, such as a command."),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=2, max=1000, help="Held-out episodes; by default 10, or as many as the run had.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Which held-out episodes.")] = 0,
    overrides: SetOption = None,
    env: EnvOption = None,
    normalize: NormalizeOption = None,
    frame_stack: FrameStackOption = None,
    action_scale: ActionScaleOption = None,
    trainer: Annotated[str | None, typer.Option(metavar="NAME", help="For the record: what trained it.")] = None,
    trained_on: Annotated[
        str | None, typer.Option(metavar="SPEC", help="For the record: the reward that trained it, if it does not say.")
    ] = None,
    training_seed: Annotated[int | None, typer.Option(min=0, help="For the record: the seed of training.")] = None,
    steps: Annotated[int | None, typer.Option(min=0, help="For the record: the steps of training.")] = None,
    link: Annotated[str | None, typer.Option(metavar="URL", help="For the record: where the run is tracked.")] = None,
    no_record: Annotated[bool, typer.Option("--no-record", help="Give the verdict, and store nothing.")] = False,
    store: StoreOption = None,
    format: TextOrJson = "text",
) -> None:
    """Judge a policy from any trainer, or a log of its episodes, and record the run."""
    from rewardkg.evaluation.evaluate import Request, Training, evaluate_and_record, trained_reward
    from rewardkg.simulators.policies.policy import Stated
    from rewardkg.store.store import open_store

    baselines = pairs("--baseline", baseline)
    if len(baselines) < len(baseline or ()):
        raise RewardKGError("two baselines have the same name")
    kept = open_store(store)
    reward = checked_aloud(spec, kept, overrides)
    trained = reward.spec if trained_on == spec else trained_reward(trained_on, kept)
    training = Training(trainer, training_seed, steps, link, overrides=overrides or (), reward=trained)
    # Whatever the user's policy or simulator prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr), meter(reward.spec) as shown:
        request = Request(
            policy=policy,
            episodes=episodes,
            seed=seed,
            env=env,
            stated=Stated(normalize, frame_stack, action_scale, trainer),
            log=log,
            baselines=baselines,
            simulate_baselines=simulate_baselines,
            columns=pairs("--column", column),
            layout=layout,
            by=by,
            on_step=shown.on_step,
        )
        run = evaluate_and_record(reward, request, training, kept, not no_record)
    show_run(reward, run, kept, format, not no_record)


COMMANDS = (evaluate,)
