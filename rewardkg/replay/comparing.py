"""How differently two rewards judge the same episodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rewardkg.checking import api
from rewardkg.common.findings import RewardError
from rewardkg.compiler.program import is_current_signal
from rewardkg.compiler.scorer import Scorer
from rewardkg.compiler.state import StateLayout
from rewardkg.expr.nodes import Array, Node
from rewardkg.replay.logs import Hints, Log
from rewardkg.replay.replaying import opened, replay
from rewardkg.replay.transitions import TransitionReader
from rewardkg.spec.resolver import AT_TIME_LIMIT, SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED

_TRANSITIONS, _PARTNERS = 2048, 128


@dataclass(frozen=True)
class Agreement:
    """The result of `agreement`. A figure is None where it is not defined, and `notes` says why."""

    episodes: int
    kendall_tau: float | None  # tau-b of the episodes' returns: 1 for the same order, -1 for the reverse
    epic: float | None  # 0 for rewards that differ by potential shaping and a positive factor; at most 1
    notes: list[str] = field(default_factory=list)


def agreement(
    old: api.Source, new: api.Source, log: Log, *, columns: Mapping[str, str] | None = None, layout: str | None = None
) -> Agreement:
    """How differently two rewards judge the episodes of one log.

    Args:
        old: Anything that `check` takes.
        new: The same.
        log: As for `replay`, as are `columns` and `layout`.

    Raises:
        RewardError: If the log cannot be read, or lacks a signal of either reward.
    """
    from scipy.stats import kendalltau

    old, new = api.checked(old, may_be_stale=True), api.checked(new)
    hints = _settled(old, new, log, Hints(columns or {}, layout))
    # Rounded, so that the last bit of a sum does not break a tie.
    returns = [
        np.array(
            [
                float(f"{value:.12g}")
                for value in replay(spec, log, columns=columns, layout=hints.layout).episodes["return"]
            ]
        )
        for spec in (old, new)
    ]
    notes, tau, epic = [], None, None
    if len(returns[0]) == len(returns[1]) and all(np.ptp(values) for values in returns):
        tau = float(kendalltau(*returns, variant="b").statistic)
    else:
        notes.append("Kendall's tau needs episodes that each reward tells apart")
    first, second = (_canonical(spec, log, hints) for spec in (old, new))
    if first is None or second is None or len(first) != len(second):
        notes.append("EPIC needs rewards that end episodes alike, and that are finite and vary over the log")
    else:
        epic = float(np.sqrt(np.mean((first - second) ** 2)) / 2)  # the Pearson distance, sqrt((1 - correlation) / 2)
    return Agreement(len(returns[0]), tau, epic, notes)


def _settled(old: api.Source, new: api.Source, log: Log, hints: Hints) -> Hints:
    """Both must read the rows alike, and only the reward that was logged may show how they are laid out."""

    def by(spec: api.Source) -> Hints:
        with opened(spec, log, hints) as (_, rows):
            return Hints(hints.columns, f"{hints.rows or rows.layout},{hints.repeated_ids or ''}")

    try:
        return by(old)
    except RewardError:
        return by(new)


def _canonical(spec: api.Source, log: Log, hints: Hints) -> Array | None:
    """R(s, a, s') + E[gamma R(s', A, S') - R(s, A, S')], standardised, on a sample of the log (Gleave et al., 2021).

    A and S' are drawn from the log independently. Declared potentials would cancel, and are left out. Memory and
    `prev` are part of the state s, and hold what they really held in the log.
    """
    with opened(spec, log, hints) as (resolved, rows):
        env = resolved.spec.environment
        carried = StateLayout(resolved, [resolved.incentive]).carried
        scorer = Scorer(resolved, [resolved.incentive, *(one.update for one in carried)])
        layout = scorer.layout
        sample = _sampled(scorer, TransitionReader(rows, layout))
    count = len(sample[SIMULATOR_TERMINATED])
    sample[SIMULATOR_TRUNCATED] = sample[AT_TIME_LIMIT] = np.zeros(count, bool)

    def reward(start: Mapping[Node, Array], actions: Array, states: Array) -> Array:
        """From these starts, with the actions of some of the sampled steps and the next states of others."""
        outcome = {SIMULATOR_TERMINATED: sample[SIMULATOR_TERMINATED][states]}
        for name, node in layout.signals.items():
            outcome[node] = sample[node][actions if env.is_action(name) else states]
        return scorer.on_inputs({**sample, **outcome, **start})[0]

    paid, *updates = scorer.on_inputs(sample)
    from_reached = {one.node: update for one, update in zip(carried, updates, strict=True)}
    canonical = paid.copy()
    scale = np.abs(paid).max()
    for action, state in np.random.default_rng(1).integers(count, size=(_PARTNERS, 2)):
        partner = np.full(count, action), np.full(count, state)
        shift = resolved.spec.return_.discount * reward(from_reached, *partner) - reward({}, *partner)
        canonical += shift / _PARTNERS
    if not np.isfinite(canonical).all() or canonical.std() <= 1e-12 * scale:
        return None
    return np.asarray((canonical - canonical.mean()) / canonical.std())


def _sampled(scorer: Scorer, reader: TransitionReader) -> dict[Node, Array]:
    """The scorer's inputs on some of the log's steps."""
    random = np.random.default_rng(0)
    step_axes = {node: 0 if is_current_signal(node) else -1 for node in scorer.layout.inputs}
    parts: dict[Node, list[Array]] = {node: [] for node in step_axes}
    for logged in reader:
        picked = random.random(logged.episodes.steps) < _TRANSITIONS / reader.count
        for node, values in scorer.inputs(logged.episodes).items():
            parts[node].append(values.compress(picked, step_axes[node]))
    return {node: np.concatenate(pieces, step_axes[node]) for node, pieces in parts.items()}
