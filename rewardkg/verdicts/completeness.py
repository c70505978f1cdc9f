"""What keeps some episodes from showing that a policy meets its objective, or is safe."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rewardkg.expr.nodes import Array, ordered
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.resolved import ResolvedReward


class Gap(NamedTuple):
    """Something that was not measured. With one, no verdict is `met`, and no policy is called safe."""

    reason: str
    voids_a_miss: bool = False  # whether the figures may also be worse than the truth


@dataclass(frozen=True)
class Ends:
    """How some episodes ended. Each array has an entry for each episode."""

    steps: Array
    terminated: Array
    truncated: Array

    def are_finished(self, max_steps: int | None) -> Array:
        return np.asarray(self.terminated | self.truncated | (self.steps >= (max_steps or np.inf)))


def gaps_in_length(ends: Ends, max_steps: int | None, has_no_more: bool) -> Iterator[Gap]:
    """Find where episodes do not span the task.

    `has_no_more` is true of a log, in which an episode is over when its rows are.
    """
    is_open = ~ends.are_finished(max_steps)
    if max_steps is None:
        if is_open.any() and not has_no_more:
            yield Gap(
                f"{is_open.sum():,} of {len(is_open):,} episodes were still going after {ends.steps.max():,} steps, "
                "and the task has no time limit; give the spec the `max_steps` that it is to be judged over"
            )
        return
    is_short = is_open if ends.steps.max() >= max_steps else ~ends.terminated
    if is_short.any():
        yield Gap(
            f"{is_short.sum():,} of {len(is_short):,} episodes stop with no ending after at most "
            f"{ends.steps[is_short].max():,} steps, short of the spec's `max_steps` of {max_steps:,}"
        )


def gaps_in_signals(resolved: ResolvedReward, not_numbers: Collection[str]) -> Iterator[Gap]:
    """A comparison with NaN is false, which would pass for an answer. A formula that asks `isfinite` expects some."""
    if not not_numbers:
        return
    spec = resolved.spec
    targets = [name for name, metric in spec.objective.metrics.items() if metric.has_target]
    for name, node in (*resolved.violations.items(), *((n, node) for n in targets for node in resolved.measuring(n))):
        guarded = {leaf for one in ordered([node]) if one.op.name == "isfinite" for leaf in one.inputs}
        for leaf in resolved.inputs([node]):
            if leaf.detail.kind == "signal" and leaf.detail.name in not_numbers and leaf not in guarded:
                yield Gap(f"`{name}` reads `{leaf.detail.name}`, which is not a number on some step", voids_a_miss=True)
                break


def gaps_in_conditions(spec: RewardSpec, by_episode: Mapping[str, Sequence[float]], episodes: int) -> Iterator[Gap]:
    for name, values in by_episode.items():
        metric = spec.objective.metrics[name]
        if metric.has_target and metric.when and len(values) < 2:
            yield Gap(
                f"`{name}` is measured when `{metric.when}`, which held in {len(values)} of {episodes:,} episodes"
            )


def cut_off(ends: Ends, is_at_the_end: Array, max_steps: int | None, marks_every_end: bool) -> tuple[Array, list[Gap]]:
    """Which of a log's episodes the end of the recording cut off, and whether the others can speak for them.

    `marks_every_end` says that the log has flags for both terminations and time limits.
    """
    is_open = ~ends.are_finished(max_steps)
    is_longest = ends.steps == ends.steps.max()
    if (
        max_steps is None
        and np.count_nonzero(is_open & is_longest) > 1
        and (is_longest & ~is_at_the_end & is_open).any()
    ):
        is_open &= ~is_longest  # the logger's own time limit
    elif max_steps is None and not marks_every_end:
        is_open &= ~is_longest
        is_open &= (~is_open & ends.are_finished(None)).any()
    stopped = is_open & ~is_at_the_end
    if is_open.all() or (stopped.any() and not marks_every_end):
        return np.zeros_like(is_open), []
    cut, gaps = is_open & is_at_the_end, []
    if stopped.any():
        gaps.append(
            Gap(f"{stopped.sum():,} episodes stop in the middle of the log with no end flag", voids_a_miss=True)
        )
    if cut.any() and ends.steps[cut].max() > ends.steps[~cut].max():
        reason = "the log ends during an episode that is longer than any whole one, so those are no fair sample"
        gaps.append(Gap(reason, voids_a_miss=True))
    return cut, gaps
