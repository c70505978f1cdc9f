"""`compare`: which design is better by the objective."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError
from rewardkg.evaluation.evaluate import EPISODES, check_whole
from rewardkg.returns.estimate import Estimate
from rewardkg.store.runs import has_run
from rewardkg.store.store import open_store
from rewardkg.training.recorded_runs import labelled, rank_recorded
from rewardkg.training.settings import STEPS, Settings
from rewardkg.verdicts.comparison import outcome

SEEDS = 5


@dataclass(frozen=True)
class ComparisonResult:
    """The result of `compare`. Designs go by their names, best first, and each estimate is over the seeds."""

    winner: str | None  # the design that is preferred to every other
    preferences: list[tuple[str, str]]  # the better and the worse
    metrics: dict[str, dict[str, Estimate]]
    runs: dict[str, list[str]]  # their ids in the store
    findings: list[str]  # on each pair of designs, in words
    notes: list[str]
    comparison: str  # its id in the store

    def __str__(self) -> str:
        lines = [
            f"{label}: " + ", ".join(f"{name} {found.mean:.4g} {found.interval}" for name, found in metrics.items())
            for label, metrics in self.metrics.items()
        ]
        return "\n".join([*lines, *self.findings, *(f"note: {note}" for note in self.notes)])


def compare(
    specs: Sequence[api.Source],
    seeds: int | None = None,
    steps: int | None = None,
    store: api.StoreLike | None = None,
    *,
    episodes: int | None = None,
    recorded: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    **settings: float,
) -> ComparisonResult:
    """Say which design is better by the objective: train them over the same seeds, or rank their recorded runs.

    Args:
        specs: Anything that `check` takes; or the ids of runs.
        seeds: Runs of each design, on seeds from 0. By default 5.
        steps, episodes, settings: As for `train`.
        store: Where the runs and the comparison are recorded. A run that it has already is not made again.
        recorded: Train nothing, and rank the longest recorded runs, or those of `steps`.
        workers: Local processes; by default, one a core.
        ray: The address of a Ray cluster to train on instead.

    Raises:
        RewardKGError: If the designs share no metric with a target, or a run fails.
    """
    if not isinstance(specs, list | tuple) or not specs:
        raise RewardKGError("`specs` is a list of the designs to compare")
    kept = open_store(store)
    if recorded or any(isinstance(spec, str) and has_run(kept, spec) for spec in specs):
        for_training = {"seeds": seeds, "episodes": episodes, "workers": workers, "ray": ray, **settings}
        if unused := [name for name, value in for_training.items() if value is not None]:
            raise RewardKGError(f"recorded runs are ranked without training, so leave out `{unused[0]}`")
        comparison_id, found, _ = rank_recorded(specs, kept, steps)
    else:
        from rewardkg.training.side_by_side import compare_and_record

        seeds, steps = SEEDS if seeds is None else seeds, STEPS if steps is None else steps
        check_whole("seeds", seeds, 2, 100)
        designs = labelled(specs, [api.checked(spec, kept) for spec in specs])
        chosen = Settings.chosen(**settings)
        comparison_id, found = compare_and_record(
            designs, kept, steps, seeds, episodes or EPISODES, workers, ray, lambda *_: None, chosen
        )
    return ComparisonResult(
        winner=found.winner,
        preferences=found.preferences,
        metrics={one.label: one.metrics for one in found.standings},
        runs={one.label: [run.id for run in one.runs] for one in found.standings},
        findings=list(map(outcome, found.contests)),
        notes=found.notes,
        comparison=comparison_id,
    )
