"""Which terms pay for which target, from how they vary together across the episodes of one policy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from rewardkg.expr.nodes import Array

_FEWEST = 8  # episodes that have a figure


class Evidence:
    """Pools the periods, each by how much a figure varied in it. Within one, no trend of the training misleads."""

    def __init__(self, terms: Sequence[str], figures: Sequence[str], per_step: Collection[str]) -> None:
        """A figure that is a mean `per_step` is held against what the terms pay a step."""
        self._terms, self._per_step = list(terms), per_step
        # By figure, sums over the periods: of each term's correlation with it, and slope on it; and their weights.
        self.sums = {figure: np.zeros((3, len(terms))) for figure in figures}
        self.deviations = dict.fromkeys(terms, 0.0)  # of each term's sum over an episode, in the last period

    @np.errstate(all="ignore")
    def add(self, samples: Mapping[str, Array]) -> None:
        paid = np.array([samples[f"terms/{name}"] for name in self._terms])
        self.deviations = dict(zip(self._terms, np.nan_to_num(paid.std(1)).tolist(), strict=True))
        for figure, sums in self.sums.items():
            is_known = np.isfinite(samples[figure]) & np.isfinite(paid).all(0)
            values, own = samples[figure][is_known], paid[:, is_known]
            if len(values) < _FEWEST or values.std() <= 1e-6 * np.abs(values).max():
                continue
            if figure in self._per_step:
                own = own * (samples["steps"].mean() / samples["steps"][is_known])
            together = (own - own.mean(1, keepdims=True)) @ (values - values.mean()) / len(values)
            varies = own.std(1) > 1e-6 * np.abs(own).max(1)
            sums[0] += np.where(varies, together / own.std(1), 0)
            sums[1] += together / values.std()
            sums[2] += values.std()

    def correlations(self, figure: str) -> dict[str, float]:
        return self._means(figure, 0)

    def slopes(self, figure: str) -> dict[str, float]:
        """How much more each term pays an episode for one unit more of the figure, under the spec's weights."""
        return self._means(figure, 1)

    def _means(self, figure: str, row: int) -> dict[str, float]:
        sums = self.sums[figure]
        return dict(zip(self._terms, (sums[row] / np.maximum(sums[2], 1e-300)).tolist(), strict=True))
