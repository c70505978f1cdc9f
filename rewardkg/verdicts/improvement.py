"""The probability that a run of one design beats a run of another."""

from __future__ import annotations

from typing import Any

from rewardkg.returns.estimate import Z_95, Estimate

_MOST_PERMUTATIONS = 50_000  # all of them, up to nine seeds a side


def probability_of_improvement(first: Any, second: Any) -> tuple[Estimate, float]:
    """The share of all pairs that the first wins, a tie counting half; and the exact Mann-Whitney test's p-value.

    The interval is Newcombe's score interval, which unlike a bootstrap does not shrink to a point on a clean sweep.
    """
    from scipy.optimize import brentq
    from scipy.stats import PermutationMethod, mannwhitneyu

    has_ties = len({*first, *second}) < len(first) + len(second)
    if has_ties and min(len(first), len(second)) > 1:  # the tabulated distribution takes all values to differ
        test = mannwhitneyu(first, second, method=PermutationMethod(_MOST_PERMUTATIONS, rng=0))
    else:
        test = mannwhitneyu(first, second, method="exact")
    pairs = len(first) * len(second)
    share = float(test.statistic) / pairs
    others = (len(first) + len(second)) / 2 - 1

    def low_end(found: float) -> float:
        def excess(true: float) -> float:
            variance = true * (1 - true) * (1 + others * ((1 - true) / (2 - true) + true / (1 + true))) / pairs
            return (found - true) ** 2 - Z_95**2 * variance

        return float(brentq(excess, 0, found - 1e-9)) if found else 0.0

    return Estimate(share, low_end(share), 1 - low_end(1 - share), min(len(first), len(second))), float(test.pvalue)
