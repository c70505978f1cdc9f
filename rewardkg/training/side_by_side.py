"""Train several designs over the same seeds, and record how they compare."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable, Mapping

from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.evaluation.runs import package_versions
from rewardkg.store.comparisons import add_comparison
from rewardkg.store.runs import add_run
from rewardkg.store.store import Store
from rewardkg.training.cluster import on_ray
from rewardkg.training.ppo.job import Job
from rewardkg.training.ppo.jobs import plan
from rewardkg.training.settings import Settings
from rewardkg.training.tensorboard import tensorboard
from rewardkg.training.workers import in_processes
from rewardkg.verdicts.comparison import compare, shared_metrics
from rewardkg.verdicts.records import BUILT_IN_TRAINER, Comparison, Run
from rewardkg.versions.lineage import runs_on

OnRun = Callable[[str, Run, bool], None]  # the design's label, the run, and whether it was in the store already


def compare_and_record(
    designs: Mapping[str, CheckedReward],
    store: Store,
    steps: int,
    seeds: int,
    episodes: int,
    workers: int | None,
    ray: str | None,
    on_run: OnRun,
    settings: Settings | None = None,
) -> tuple[str, Comparison]:
    """Train the designs, and compare them.

    Each run is recorded as it finishes, and one that the store has already is not made again.
    """
    specs = {label: reward.spec for label, reward in designs.items()}
    shared_metrics(specs)
    runs: dict[str, list[Run]] = {label: [] for label in specs}
    labels, jobs, faults = {}, [], []
    for label, spec in specs.items():
        first = plan(designs[label], store, steps, 0, episodes, settings=settings)
        recorded = runs_on(store, spec)
        packages = package_versions()
        labels[first.version] = label
        for job in (dataclasses.replace(first, seed=seed) for seed in range(seeds)):
            # A cluster's packages are its own, so only a local run can be held to this machine's.
            same = (run for run in recorded if _is_run_of(job, run) and (ray or run.packages == packages))
            if found := next(same, None):
                runs[label].append(found)
                on_run(label, found, True)
            else:
                jobs.append(job)
    store.files.make_local()
    if jobs:
        with contextlib.closing(on_ray(jobs, ray) if ray else in_processes(jobs, workers)) as finished:
            for job, outcome in finished:
                if isinstance(outcome, RewardKGError):
                    faults.append(f"{labels[job.version]}, seed {job.seed}: {outcome}")
                    continue
                runs[labels[job.version]].append(run := add_run(store, *outcome))
                plot = tensorboard(store, job, run.id)
                for figures in json.loads(outcome.attachments["curve"]):
                    plot(figures)
                on_run(labels[job.version], run, False)
    if faults:
        raise RewardError(f"{len(faults)} of {len(jobs)} runs failed, and the others are recorded. {min(faults)}")
    comparison = compare(specs, runs)
    return add_comparison(store, comparison), comparison


def _is_run_of(job: Job, run: Run) -> bool:
    """A resumed run started new episodes on the way, so it is not what its seed gives."""
    if run.trainer != BUILT_IN_TRAINER or "policy" not in run.hashes or (job.code and not run.code):
        return False
    asked = job.steps, job.seed, job.episodes, dataclasses.asdict(job.settings), ()
    return (run.steps, run.seed, run.trained.steps.samples, run.settings, run.resumed_at) == asked
