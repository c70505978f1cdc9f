"""The figures of some episodes, with their intervals, whoever made the episodes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rewardkg.compiler.scoring import EpisodeFigures, ScoredEpisodes
from rewardkg.expr.nodes import Array
from rewardkg.returns.estimate import Estimate
from rewardkg.semantics.ranges import extent_is_outside, outside
from rewardkg.spec.fields import is_by_element
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.verdicts.completeness import Ends, Gap, gaps_in_conditions, gaps_in_length, gaps_in_signals
from rewardkg.verdicts.shares import metric_estimate
from rewardkg.verdicts.slices import Slice, slices_of

_ALL = slice(None)


@dataclass(frozen=True)
class Evaluation:
    """A player's mean figures for one episode.

    `paid` and `terms` are plain sums; `returns` are under the spec's own definition.
    """

    paid: Estimate
    steps: Estimate
    returns: dict[str, Estimate] = field(default_factory=dict)  # total, and base and shaping before any clip
    terms: dict[str, Estimate] = field(default_factory=dict)
    metrics: dict[str, Estimate] = field(default_factory=dict)
    violations: dict[str, Estimate] = field(default_factory=dict)  # steps on which each constraint was broken
    shares: dict[str, float] = field(default_factory=dict)  # each term's, of all that was paid or charged
    by_episode: dict[str, list[float]] = field(default_factory=dict)  # each metric's values
    gaps: tuple[Gap, ...] = field(default=(), compare=False)  # a record keeps them as its verdict's reason and notes
    slices: tuple[Slice, ...] = field(default=(), compare=False)  # not recorded


Extents = dict[str, tuple[float, float]]  # the lowest and the highest value of each signal


class Measurement:
    """Takes in episodes some at a time, as a long log gives them."""

    def __init__(self, resolved: ResolvedReward, is_of_a_log: bool = False) -> None:
        self._is_of_a_log = is_of_a_log
        self._resolved, self._spec = resolved, resolved.spec
        self._parts: list[EpisodeFigures] = []
        self._scored: list[ScoredEpisodes] = []  # only if they are to be sliced
        self._sizes: list[dict[str, Array]] = []
        self._ends: list[dict[str, Array]] = []
        self._not_numbers: set[str] = set()
        self.extents: Extents = {}

    @property
    def ends(self) -> Ends:
        return Ends(**_joined(self._ends))

    @property
    def episodes(self) -> int:
        return sum(len(part.steps) for part in self._parts)

    def take_in(self, scored: ScoredEpisodes) -> Measurement:
        self._parts.append(scored.figures())
        if self._resolved.by is not None:
            self._scored.append(scored)
        self._sizes.append({name: scored.sum_of(np.abs(paid)) for name, paid in scored.terms.items()})
        episodes = scored.episodes
        flags = {"terminated": scored.terminated[episodes.last], "truncated": episodes.truncated[episodes.last]}
        self._ends.append({"steps": episodes.lengths, **flags})
        for name, values in episodes.signals.items():
            if np.isnan(values).any():
                self._not_numbers.add(name)
            parts = {name: values}
            if name in self._spec.environment.signals and is_by_element(self._spec.environment.signals[name].range):
                parts |= {f"{name}[{i}]": column for i, column in enumerate(values.reshape(len(values), -1).T)}
            for key, part in parts.items():
                low, high = self.extents.get(key, (math.inf, -math.inf))
                self.extents[key] = min(low, float(part.min())), max(high, float(part.max()))
        return self

    @np.errstate(invalid="ignore", over="ignore")  # a metric may be no number, which the verdict then says
    def evaluation(self, kept: Array | slice = _ALL) -> Evaluation:
        """Give the figures of the episodes that are `kept`."""
        spec, parts = self._spec, self._parts
        sizes = {name: float(values.sum()) for name, values in _joined(self._sizes, kept).items()}
        whole = sum(sizes.values()) or 1.0
        metrics, measured = (_joined(own, kept) for own in ([p.metrics for p in parts], [p.measured for p in parts]))
        by_episode = {name: values[measured[name]].tolist() for name, values in metrics.items()}
        ends = Ends(**_joined(self._ends, kept))
        return Evaluation(
            paid=Estimate.of(np.concatenate([part.paid for part in parts])[kept]),
            steps=Estimate.of(ends.steps),
            returns=_estimates([part.returns for part in parts], kept),
            terms=_estimates([part.terms for part in parts], kept),
            metrics={
                name: metric_estimate(self._resolved, name, values, values) for name, values in by_episode.items()
            },
            violations=_estimates([part.violations for part in parts], kept),
            shares={name: size / whole for name, size in sizes.items()},
            by_episode=by_episode,
            gaps=(
                *gaps_in_signals(self._resolved, self._not_numbers),
                *gaps_in_length(ends, spec.environment.max_steps, self._is_of_a_log),
                *gaps_in_conditions(spec, by_episode, len(ends.steps)),
            ),
            slices=tuple(slices_of(self._resolved, self._scored, kept)) if self._scored else (),
        )


def measure(scored: ScoredEpisodes) -> Evaluation:
    return Measurement(scored.resolved).take_in(scored).evaluation()


def _joined(parts: Sequence[Mapping[str, Array]], kept: Array | slice = _ALL) -> dict[str, Array]:
    return {name: np.concatenate([part[name] for part in parts])[kept] for name in parts[0]}


def _estimates(parts: Sequence[Mapping[str, Array]], kept: Array | slice) -> dict[str, Estimate]:
    return {name: Estimate.of(values) for name, values in _joined(parts, kept).items()}


def beyond_ranges(spec: RewardSpec, extents: Extents) -> tuple[str, ...]:
    """The signals that broke an assumption of the checker's proofs."""
    strayed = []
    for name in sorted(extents.keys() & spec.environment.signals):
        signal = spec.environment.signals[name]
        elements = [f"{name}[{i}]" for i in range(math.prod(signal.shape))]
        if is_by_element(signal.range) and all(element in extents for element in elements):
            reached = np.array([extents[element] for element in elements]).T.reshape(2, *signal.shape)
            is_beyond = bool(outside(signal, reached).any())
        else:
            is_beyond = extent_is_outside(signal, *extents[name])
        if is_beyond:
            strayed.append(name)
    return tuple(strayed)
