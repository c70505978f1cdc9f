"""How a change of reward would move what the episodes of its parent were paid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.expr.nodes import Array
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import resolve_whole
from rewardkg.store.episodes import StoredLog
from rewardkg.store.probes import probe_attachment
from rewardkg.store.runs import attachment
from rewardkg.store.store import Store
from rewardkg.validators.exploits import same_simulator
from rewardkg.verdicts.ranking import BehaviourScorer
from rewardkg.versions.lineage import probes_on, runs_on

_MOST_RECORDS = 10  # of each kind, the newest


@dataclass(frozen=True)
class Rescored:
    episodes: int
    terms: dict[
        str, tuple[float, float]
    ]  # the mean sum over an episode, before and after; 0 where there is no such term
    total: tuple[float, float]
    pairs: int  # of episodes whose returns differed before
    swapped: int  # those that are now the other way round
    same_best: bool


def rescored(store: Store, old: RewardSpec, new: RewardSpec) -> Rescored | str | None:
    """None if the store has no episodes of `old`. Text says why those that it has cannot be used."""
    logs = []
    for run in runs_on(store, old, any_code=True)[-_MOST_RECORDS:]:
        logs += [attachment(store, run, "episodes")] if "episodes" in run.hashes else []
    for probe in probes_on(store, old, any_code=True)[-_MOST_RECORDS:]:
        logs += [probe_attachment(store, probe, ending) for ending in probe.hashes if ending.endswith(".csv")]
    if not logs:
        return None
    if not same_simulator(old.environment, new.environment):
        return "they are of another simulator"
    scorers = [BehaviourScorer(resolve_whole(spec)) for spec in (old, new)]
    usable, lacking = [], None
    for log in logs:
        both = [StoredLog(log).episodes(old.environment, spec.environment) for spec in (old, new)]
        if missing := scorers[0].lacking(both[0]) or scorers[1].lacking(both[1]):
            lacking = missing
        else:
            usable.append(both)
    if not usable:
        return f"they lack the signal `{lacking}`"
    before, after = (_paid(scorer, [both[side] for both in usable]) for side, scorer in enumerate(scorers))
    was, now = (np.sign(np.subtract.outer(one["#return"], one["#return"]).round(9)) for one in (before, after))
    means = {name: (_mean(before, name), _mean(after, name)) for name in before | after}
    return Rescored(
        episodes=len(was),
        terms={name: pair for name, pair in means.items() if name not in ("#return", "#paid")},
        total=means["#paid"],
        pairs=int((was > 0).sum()),
        swapped=int(((was > 0) & (now < 0)).sum()),
        same_best=bool((now[before["#return"].argmax()] >= 0).all()),
    )


def _paid(scorer: BehaviourScorer, parts: list[Episodes]) -> dict[str, Array]:
    """For each episode: each term's sum, the whole sum, and the return."""
    figures = [scorer.score(episodes).figures() for episodes in parts]
    tables = [one.terms | {"#paid": one.paid, "#return": one.returns["total"]} for one in figures]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _mean(table: dict[str, Array], name: str) -> float:
    return float(table[name].mean()) if name in table else 0.0
