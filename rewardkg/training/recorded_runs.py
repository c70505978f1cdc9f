"""Compare designs by the runs that a store has already, from any trainer."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence

from rewardkg.checking import api
from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import RewardKGError
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.store.comparisons import add_comparison
from rewardkg.store.runs import has_run, load_run
from rewardkg.store.store import Store, stored_name
from rewardkg.verdicts.comparison import compare
from rewardkg.verdicts.confidence import longest
from rewardkg.verdicts.records import Comparison, Run
from rewardkg.versions.lineage import runs_on


def labelled(given: Sequence[api.Source], rewards: Sequence[CheckedReward]) -> dict[str, CheckedReward]:
    """Label each reward by the shortest of name, name@version and source that tells them apart."""
    specs = [reward.spec for reward in rewards]
    sources = [_name_of(one, place) for place, one in enumerate(given, 1)]
    meanings: dict[str, str] = {}
    for source, spec in zip(sources, specs, strict=True):
        if (fingerprint := meaning_of(spec).fingerprint) in meanings:
            raise RewardKGError(f"{meanings[fingerprint]} and {source} mean the same, so there is nothing to compare")
        meanings[fingerprint] = source
    options = [spec.name for spec in specs], [f"{spec.name}@{spec.version}" for spec in specs], sources
    labels = next(labels for labels in options if max(Counter(labels).values()) == 1)
    return dict(zip(labels, rewards, strict=True))


def _name_of(source: api.Source, place: int) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"design {place}"


def rank_recorded(
    subjects: Sequence[api.Source], store: Store, steps: int | None = None
) -> tuple[str, Comparison, dict[str, CheckedReward]]:
    """Compare recorded runs.

    Each subject is a run's id, or a spec, which stands for its longest runs or those of `steps`.
    """
    sources: dict[str, api.Source] = {}  # each is by fingerprint
    rewards: dict[str, CheckedReward] = {}
    found: dict[str, list[Run]] = {}
    for subject in subjects:
        reward, runs = _runs_named(subject, store, steps)
        fingerprint = meaning_of(reward.spec).fingerprint
        sources.setdefault(fingerprint, subject)
        rewards.setdefault(fingerprint, reward)
        found.setdefault(fingerprint, []).extend(runs)
    designs = labelled(list(sources.values()), list(rewards.values()))

    notes = []
    samples = {}
    for label, runs in zip(designs, found.values(), strict=True):
        samples[label] = _one_for_each_training(runs)
        if repeats := len({run.id for run in runs}) - len(samples[label]):
            notes.append(f"left out of {label}: {repeats} older run(s) of the same seed, training or file")
        if (unknown := sum(run.seed is None for run in samples[label])) and len(samples[label]) > 1:
            notes.append(f"{unknown} run(s) of {label} have no training seed, and are taken to be separate trainings")
    if len({run.code and run.code.hash for runs in samples.values() for run in runs} - {None}) > 1:
        notes.append("the simulator's code was edited between these runs, so more than the reward may differ")
    comparison = compare({label: reward.spec for label, reward in designs.items()}, samples)
    comparison.notes.extend(notes)
    return add_comparison(store, comparison), comparison, designs


def _runs_named(subject: api.Source, store: Store, steps: int | None) -> tuple[CheckedReward, list[Run]]:
    if isinstance(subject, str) and has_run(store, subject):
        run = load_run(store, subject)
        if run.reevaluates:
            raise RewardKGError(f"run {run.id} trained nothing; compare the run whose policy it was, {run.reevaluates}")
        if run.steered:
            raise RewardKGError(f"run {run.id} was steered, so it says nothing of the weights of {run.version}")
        if run.was_trained_elsewhere:
            raise RewardKGError(f"run {run.id} was trained on {run.trained_on}, so it says nothing of {run.version}")
        return api.checked(store.read_spec(run.version.file)), [run]
    reward = api.checked(subject, store)
    trained = [run for run in runs_on(store, reward.spec, any_code=True) if not run.reevaluates]
    if trained and isinstance(subject, str) and stored_name(subject):  # it is history, so its newest code stands
        trained = [run for run in trained if run.code == trained[-1].code]
    elif trained and not (trained := [run for run in trained if not run.is_of_other_code]):
        raise RewardKGError(
            f"every run of {reward.spec.name} is of other code, since its simulator has been edited; train it again, "
            "or name the runs by their ids"
        )
    runs = longest(trained) if steps is None else [run for run in trained if run.steps == steps]
    if not runs:
        lengths = ", ".join(f"{length:,}" for length in sorted({run.steps for run in trained if run.steps}))
        advice = f"its runs have {lengths} steps" if lengths else "`evaluate` or `train` records one"
        name = subject if isinstance(subject, str) else reward.spec.name
        which = "" if steps is None else f" at {steps:,} steps"
        raise RewardKGError(f"{store.files.root} has no run of {name}{which}; {advice}")
    return reward, runs


def _one_for_each_training(runs: Sequence[Run]) -> list[Run]:
    """A policy that was judged twice is still one sample. The newest verdict stands."""
    newest = {}
    for run in sorted(runs, key=lambda run: run.started):
        newest[
            (run.trainer, run.seed) if run.seed is not None else (run.training or run.evaluated_sha256 or run.id,)
        ] = run
    return list(newest.values())
