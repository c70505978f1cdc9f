"""Whole episodes of any lengths, lying end to end."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rewardkg.expr.nodes import Array

_WITH_NO_LIMIT, _LONGEST_LIMIT = 10_000, 1_000_000  # steps


def steps_to_run(max_steps: int | None, own_limit: float | None) -> int:
    """The spec's time limit, or else the simulator's. A huge one is how some say that they have none."""
    return max_steps or (int(own_limit) if own_limit and own_limit <= _LONGEST_LIMIT else _WITH_NO_LIMIT)


def element_names(stem: str, shape: tuple[int, ...]) -> list[str]:
    """The columns of an array, in a log of episodes."""
    return ["_".join([stem, *map(str, index)]) for index in np.ndindex(*shape)]


@dataclass
class Episodes:
    """The signals and flags of some episodes, end to end.

    `first` and the arrays of `start` have an entry for each episode. All others have one for each step.
    """

    first: Array  # the row of each episode's first step
    start: Mapping[str, Array]  # signals at reset
    signals: Mapping[str, Array]  # after each step
    terminated: Array  # as the simulator says
    truncated: Array
    progress: Array | float = 1.0
    before: Mapping[str, Array] = field(default_factory=dict)  # where a log says what a signal was before each step

    @staticmethod
    def from_lengths(
        lengths: Array, start: Mapping[str, Array], signals: Mapping[str, Array], terminated: Array, truncated: Array
    ) -> Episodes:
        """Make episodes from a batch that was stepped side by side, [steps, episodes, ...].

        Steps past a length are dropped.
        """
        is_real = np.arange(len(terminated)) < lengths[:, None]  # [episodes, steps]

        def end_to_end(values: Array) -> Array:
            return np.asarray(values.swapaxes(0, 1)[is_real])

        first = np.cumsum(lengths) - lengths
        flat = {name: end_to_end(values) for name, values in signals.items()}
        return Episodes(first, start, flat, end_to_end(terminated), end_to_end(truncated))

    @property
    def steps(self) -> int:
        return len(self.terminated)

    @functools.cached_property
    def lengths(self) -> Array:
        return np.diff(self.first, append=self.steps)

    @property
    def last(self) -> Array:
        """The row of each episode's last step."""
        return np.asarray(self.first + self.lengths - 1)

    @functools.cached_property
    def step_numbers(self) -> Array:
        """Give each step's place in its episode, from 0."""
        return np.asarray(np.arange(self.steps) - np.repeat(self.first, self.lengths))

    def up_to(self, ended: Array) -> Array:
        """Which steps come no later than the first of their episode on which `ended` is true."""
        ends_before = np.cumsum(ended) - ended
        return np.asarray(ends_before == np.repeat(ends_before[self.first], self.lengths))

    def only(self, kept: Array) -> Episodes:
        """Give the episodes with only these steps, which must be the first few of each episode."""
        return Episodes(
            first=np.flatnonzero(self.step_numbers[kept] == 0),
            start=self.start,
            signals={name: values[kept] for name, values in self.signals.items()},
            terminated=self.terminated[kept],
            truncated=self.truncated[kept],
            progress=self.progress[kept] if isinstance(self.progress, np.ndarray) else self.progress,
            before={name: values[kept] for name, values in self.before.items()},
        )


def joined(parts: list[Episodes], most: int | None = None) -> Episodes:
    """The first `most` episodes of all these. Of `before`, only each episode's start is kept."""
    lengths = np.concatenate([part.lengths for part in parts])[:most]
    steps = int(lengths.sum())
    starts = [{**part.start, **{name: values[part.first] for name, values in part.before.items()}} for part in parts]
    return Episodes(
        first=np.cumsum(lengths) - lengths,
        start={name: np.concatenate([start[name] for start in starts])[:most] for name in starts[0]},
        signals={name: np.concatenate([part.signals[name] for part in parts])[:steps] for name in parts[0].signals},
        terminated=np.concatenate([part.terminated for part in parts])[:steps],
        truncated=np.concatenate([part.truncated for part in parts])[:steps],
    )
