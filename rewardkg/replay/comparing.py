"""How differently two rewards judge the same episodes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rewardkg import api
from rewardkg.compiler.episodes import numpy_kernel
from rewardkg.expr.nodes import Array
from rewardkg.replay.replaying import opened, replay
from rewardkg.replay.scoring import Scorer
from rewardkg.replay.transitions import TransitionReader

_TRANSITIONS, _PARTNERS = 2048, 128


@dataclass(frozen=True)
class Agreement:
    """A figure is None where it is not defined, and `notes` says why."""

    episodes: int
    kendall_tau: float | None  # tau-b of the episodes' returns: 1 for the same order, -1 for the reverse
    epic: float | None  # 0 for rewards that differ by potential shaping and a positive factor; at most 1
    notes: list[str] = field(default_factory=list)


def agreement(
    old: api.Source, new: api.Source, log: str | os.PathLike[str], *, columns: Mapping[str, str] | None = None
) -> Agreement:
    """How differently two rewards judge the episodes of one log."""
    from scipy.stats import kendalltau

    # Rounded, so that the last bit of a sum does not break a tie.
    returns = [
        np.array([float(f"{value:.12g}") for value in replay(spec, log, columns=columns).episodes["return"]])
        for spec in (old, new)
    ]
    notes, tau, epic = [], None, None
    if len(returns[0]) == len(returns[1]) and all(np.ptp(values) for values in returns):
        tau = float(kendalltau(*returns, variant="b").statistic)
    else:
        notes.append("Kendall's tau needs episodes that each reward tells apart")
    first, second = (_canonical(spec, log, columns) for spec in (old, new))
    if first is None or second is None or len(first) != len(second):
        notes.append("EPIC needs rewards with no memory and no nested `prev`, that are finite and vary over the log")
    else:
        epic = float(np.sqrt(np.mean((first - second) ** 2)) / 2)  # the Pearson distance, sqrt((1 - correlation) / 2)
    return Agreement(len(returns[0]), tau, epic, notes)


def _canonical(spec: api.Source, log: str | os.PathLike[str], columns: Mapping[str, str] | None) -> Array | None:
    """R(s, a, s') + E[gamma R(s', A, S') - R(s, A, S')], standardised, on a sample of the log (Gleave et al., 2021).

    A and S' are drawn from the log independently. Declared potentials would cancel, and are left out.
    """
    with opened(spec, log, columns) as (resolved, table, fixed):
        env, scorer = resolved.spec.environment, Scorer(resolved, [resolved.incentive])
        reads = scorer.reads
        if reads.memory or len(reads.history) > len(scorer.looked_back):
            return None
        earlier = [leaf.detail.name for leaf in reads.history]
        reader = TransitionReader(table, env, scorer.signals, scorer.looked_back, fixed)
        random, parts = np.random.default_rng(0), []
        for steps in reader:
            picked = random.random(len(steps.row)) < _TRANSITIONS / reader.count
            sampled = [
                steps.terminated,
                *(steps.after[name] for name in scorer.signals),
                *(steps.before[name] for name in earlier),
            ]
            parts.append([column[picked] for column in sampled])
    terminated, *sampled = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
    after, before = dict(zip(scorer.signals, sampled, strict=False)), sampled[len(scorer.signals) :]
    count, kernel = len(terminated), numpy_kernel(reads.inputs, [resolved.incentive])

    def reward(start: list[Array], actions: Array, states: Array) -> Array:
        outcome = (values[actions if env.is_action(name) else states] for name, values in after.items())
        never = np.zeros(count, bool)
        return np.asarray(kernel(count, terminated[states], never, never, np.ones(count), *outcome, *start)[0])

    paid, reached = reward(before, np.arange(count), np.arange(count)), [after[name] for name in earlier]
    canonical, scale = paid.copy(), np.abs(paid).max()
    for pair in np.random.default_rng(1).integers(count, size=(_PARTNERS, 2)):
        partner = [np.full(count, index) for index in pair]
        canonical += (resolved.spec.return_.discount * reward(reached, *partner) - reward(before, *partner)) / _PARTNERS
    if not np.isfinite(canonical).all() or canonical.std() <= 1e-12 * scale:
        return None
    return np.asarray((canonical - canonical.mean()) / canonical.std())
