"""A reward on whole episodes: what each step is paid, and each episode's figures.

Examples, replay and evaluation all come through here, so a return is summed in one place.
"""

from __future__ import annotations

import functools
from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.scorer import Scorer
from rewardkg.expr.nodes import Array, Node
from rewardkg.returns import discounted_returns
from rewardkg.returns.episodes import over_episodes
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import ResolvedReward


@dataclass(frozen=True)
class EpisodeFigures:
    """What each episode did and was paid. Each array has an entry for each episode."""

    steps: Array
    paid: Array  # the plain sum of the rewards
    returns: dict[str, Array]  # under the spec's own definition: total, and base and shaping before any clip
    terms: dict[str, Array]  # plain sums
    metrics: dict[str, Array]
    violations: dict[str, Array]  # the steps on which each constraint was broken
    measured: dict[str, Array]  # whether the episode has a figure for each metric, which its `when` may deny it


@dataclass
class ScoredEpisodes:
    """Episodes with their rewards.

    Each array has an entry for each step of `episodes`, which stop where the spec ends them.
    """

    resolved: ResolvedReward
    episodes: Episodes
    kept: Array  # which of the steps that were given are here
    rewards: Array
    terminated: Array
    terms: dict[str, Array]
    violations: dict[str, Array]
    metrics: dict[str, Array]
    measured: dict[str, Array]  # of the metrics that have a `when`
    extras: dict[str, Array]
    violations_as_given: dict[str, Array]  # for each step that was given, also after an ending

    @property
    def spec(self) -> RewardSpec:
        return self.resolved.spec

    def refuse_non_finite(self) -> None:
        for name, paid in self.terms.items():
            for row in np.flatnonzero(~np.isfinite(paid))[:1]:
                raise RewardError(f"term `{name}` is {paid[row]} on step {self.episodes.step_numbers[row] + 1}")

    def paid_by(self, names: Mapping[str, object]) -> Array:
        return sum((self.terms[name] for name in names), np.zeros(len(self.rewards)))

    def sum_of(self, values: Array) -> Array:
        """Sum the steps' values for each episode."""
        return over_episodes("sum", values.astype(float, copy=False), self.episodes.first)

    def steps_measured(self, metric: str) -> Array:
        return self.measured.get(metric, np.ones(len(self.rewards), bool))

    def metric_of(self, name: str) -> Array:
        """Give a metric's value for each episode."""
        over = self.spec.objective.metrics[name].over
        return over_episodes(over, self.metrics[name], self.episodes.first, self.measured.get(name))

    def return_of(self, rewards: Array) -> Array:
        """Give the return for each episode, under the spec's definition of the return."""
        return self.sum_of(self._step_weights * rewards)

    @functools.cached_property
    def _step_weights(self) -> Array:
        lengths = self.episodes.lengths
        if self.spec.return_.kind == "average":
            return np.repeat(1 / lengths, lengths)
        discounts = self.spec.return_.discount ** np.arange(lengths.max())
        return np.asarray(discounts[self.episodes.step_numbers])

    @functools.cached_property
    def returns(self) -> Array:
        """The return from each step to the end of its episode."""
        is_last = np.roll(self.episodes.step_numbers == 0, -1)
        returns = discounted_returns(self.rewards, self.spec.return_.discount, is_last)
        if self.spec.return_.kind == "average":
            returns /= discounted_returns(np.ones(len(returns)), 1.0, is_last)
        return returns

    @np.errstate(invalid="ignore", over="ignore")  # a metric may be no number, which a verdict then says
    def figures(self) -> EpisodeFigures:
        spec = self.spec
        rewards = {"total": self.rewards, "base": self.paid_by(spec.base), "shaping": self.paid_by(spec.shaping)}
        measured = {name: np.ones(len(self.episodes.first), bool) for name in self.metrics}
        for name, steps in self.measured.items():
            if spec.objective.metrics[name].over != "sum":
                measured[name] = self.sum_of(steps) > 0
        return EpisodeFigures(
            steps=self.episodes.lengths,
            paid=self.sum_of(self.rewards),
            returns={part: self.return_of(paid) for part, paid in rewards.items()},
            terms={name: self.sum_of(paid) for name, paid in self.terms.items()},
            metrics={name: self.metric_of(name) for name in self.metrics},
            measured=measured,
            violations={name: self.sum_of(broken) for name, broken in self.violations.items()},
        )


class RewardScorer:
    """Scores whole episodes.

    `metrics` and `constraints` name those to measure, by default all. `extras` are more nodes to evaluate.
    """

    def __init__(
        self,
        resolved: ResolvedReward,
        metrics: Container[str] | None = None,
        constraints: Container[str] | None = None,
        extras: Mapping[str, Node] | None = None,
    ) -> None:
        self._resolved = resolved
        self._sections = [
            {payment.name: payment.paid for payment in resolved.payments},
            {name: node for name, node in resolved.violations.items() if constraints is None or name in constraints},
            {name: node for name, node in resolved.metrics.items() if metrics is None or name in metrics},
            {name: node for name, node in resolved.measured_when.items() if metrics is None or name in metrics},
            dict(extras or {}) | ({} if resolved.by is None else {"by": resolved.by}),
        ]
        nodes = [resolved.total(resolved.payments), resolved.terminated, resolved.truncated]
        for section in self._sections:
            nodes += section.values()
        self.scorer = Scorer(resolved, nodes)
        self.layout = self.scorer.layout

    def score(self, episodes: Episodes) -> ScoredEpisodes:
        """The spec may end an episode before the simulator did. What follows would never have happened."""
        values = self.scorer.values(episodes)
        kept = episodes.up_to(values[1] | values[2])
        terms, constraints = self._sections[:2]
        as_given = dict(zip(constraints, values[3 + len(terms) :], strict=False))
        if not kept.all():
            episodes = episodes.only(kept)
            values = tuple(column[kept] for column in values)
        rewards, terminated, _, *others = values
        columns = iter(others)
        sections = [{name: next(columns) for name in section} for section in self._sections]
        paid, violations, metrics, measured, extras = sections
        return ScoredEpisodes(
            self._resolved, episodes, kept, rewards, terminated, paid, violations, metrics, measured, extras, as_given
        )
