"""Designs side by side over seeds, by the metrics that they share. Return plays no part."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardKGError
from rewardkg.returns import cvar
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.models import Metric, RewardSpec
from rewardkg.spec.resolved import resolve_whole
from rewardkg.verdicts.improvement import probability_of_improvement
from rewardkg.verdicts.records import Comparison, Contest, Run, Standing
from rewardkg.verdicts.shares import metric_estimate

CVAR_SHARE = 0.2
_SIGNIFICANT = 0.05
_FEWEST_SEEDS = 4  # with 3 a side, even a clean sweep has p = 0.1


def shared_metrics(specs: Mapping[str, RewardSpec]) -> dict[str, Metric]:
    """The metrics that mean the same in every design. Raises unless all else is equal and one of them has a target."""
    (first_label, first), *others = specs.items()
    meaning, shared = meaning_of(first), dict(first.objective.metrics)
    for label, spec in others:
        other = meaning_of(spec)
        for key in ("gymnasium", "options", "wrappers", "dt", "max_steps"):
            if meaning.world.get(key) != other.world.get(key):
                raise RewardKGError(f"{first_label} and {label} are not in one environment: their `{key}` differs")
        ours, theirs = meaning.signals | meaning.actions, other.signals | other.actions
        if unlike := [name for name in ours if ours[name] != theirs.get(name, ours[name])]:
            raise RewardKGError(f"{first_label} and {label} read the signal `{unlike[0]}` differently")
        shared = {name: metric for name, metric in shared.items() if meaning.metrics[name] == other.metrics.get(name)}
    if not any(metric.has_target for metric in shared.values()):
        raise RewardKGError(
            "designs are compared by the objective, never by return, but no metric with a target has the same "
            f"name, expression and target in {', '.join(specs)}"
        )
    return shared


def compare(specs: Mapping[str, RewardSpec], runs: Mapping[str, Sequence[Run]]) -> Comparison:
    """Rank designs by their runs, which like the specs are by label.

    The standings are best first, by the first metric that has a target.
    """
    metrics = shared_metrics(specs)
    for run in itertools.chain(*runs.values()):  # a log may lack the signals of a metric that has no target
        metrics = {name: metric for name, metric in metrics.items() if name in run.trained.metrics}
    targets = {name: metric for name, metric in metrics.items() if metric.has_target}

    def merits(label: str, name: str) -> Any:
        found = _merit(targets[name], [run.trained.metrics[name].mean for run in runs[label]])
        return np.where(np.isnan(found), -math.inf, found)

    labels = sorted(specs, key=lambda label: -merits(label, next(iter(targets))).mean())
    repeated = [label for label in labels if len(runs[label]) > 1]
    contests = []
    for (one, other), name in itertools.product(itertools.combinations(repeated, 2), targets):
        if probability_of_improvement(merits(one, name), merits(other, name))[0].mean < 0.5:
            one, other = other, one
        chance, p_value = probability_of_improvement(merits(one, name), merits(other, name))
        contests.append(Contest(one, other, name, chance, p_value, p_value < _SIGNIFICANT and chance.low > 0.5))

    wins, preferences, notes = [(c.first, c.second) for c in contests if c.is_clear], [], []
    for better, worse in dict.fromkeys(wins):
        if any(run.verdict.word == "unsafe" for run in runs[better]):
            notes.append(f"{better} beats {worse}, but broke a constraint, so it is not preferred")
        elif (worse, better) not in wins:
            preferences.append((better, worse))
        elif better < worse:
            notes.append(f"{better} and {worse} each win on some metric, so neither is preferred")
    if left_out := sorted({name for spec in specs.values() for name in spec.objective.metrics} - metrics.keys()):
        notes.append(f"left out, as not the same in every design: {', '.join(left_out)}")
    if single := [label for label in labels if label not in repeated]:
        notes.append(
            f"one training each of {', '.join(single)}: its interval is over episodes, another seed may land far "
            "outside it, and no winner is claimed"
        )
    if contests and min(len(runs[label]) for label in repeated) < _FEWEST_SEEDS:
        notes.append(f"no difference can be shown with fewer than {_FEWEST_SEEDS} seeds")
    notes += _unlike_training([run for group in runs.values() for run in group])
    standings = [_standing(label, specs[label], runs[label], metrics) for label in labels]
    return Comparison(standings, contests, preferences, notes, {name: one.target for name, one in metrics.items()})


def _unlike_training(runs: Sequence[Run]) -> list[str]:
    notes = []
    if len(trainers := sorted({run.trainer for run in runs})) > 1:
        notes.append(f"the trainers differ ({', '.join(trainers)}), so a difference may not be the reward's")
    if len(lengths := sorted({run.steps for run in runs if run.steps is not None})) > 1:
        notes.append(f"the runs took from {lengths[0]:,} to {lengths[-1]:,} steps, so a difference may be of training")
    return notes


def outcome(contest: Contest) -> str:
    first, second, chance = contest.first, contest.second, contest.probability
    finding = f"{first} beats {second}" if contest.is_clear else f"cannot tell {first} from {second}"
    figures = f"probability {chance.mean:.2f} [{chance.low:.2f}, {chance.high:.2f}], p = {contest.p_value:.2g}"
    return f"On `{contest.metric}`, {finding}: {figures}"


def _merit(metric: Metric, values: Any) -> Any:
    """Higher is better. Between two limits, the middle is best."""
    if metric.at_least is not None and metric.at_most is not None:
        return -np.abs(np.asarray(values) - (metric.at_least + metric.at_most) / 2)
    return np.asarray(values) * (1 if metric.at_most is None else -1)


@np.errstate(invalid="ignore")
def _standing(label: str, spec: RewardSpec, runs: Sequence[Run], metrics: Mapping[str, Metric]) -> Standing:
    estimates, tails, resolved = {}, {}, resolve_whole(spec)
    for name, metric in metrics.items():
        episodes = [value for run in runs for value in run.trained.by_episode[name]]
        means = [run.trained.metrics[name].mean for run in runs]
        estimates[name] = metric_estimate(resolved, name, means if len(runs) > 1 else episodes, episodes)
        if metric.has_target and episodes:
            tails[name] = _worst(metric, np.array(episodes))
    by_seed = sorted(runs, key=lambda run: (run.seed is None, run.seed or 0, run.started))
    return Standing(label, by_seed, estimates, tails)


def _worst(metric: Metric, episodes: Any) -> float:
    """In the metric's own units. Between two limits, it is of the tail that lies further from the middle."""
    tails = float(cvar(episodes, CVAR_SHARE)), 0 - float(cvar(-episodes, CVAR_SHARE))
    return min(tails, key=lambda tail: float(_merit(metric, tail)))
