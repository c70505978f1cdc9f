"""The means of each step's figures, for a logger and for the run's curve."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rewardkg.expr.nodes import Array
from rewardkg.training.watching.blocks import Block, Columns


class StepFigures:
    """Sums a block up, as a row of totals over a row of counts. Such sums add up over any stretch of training."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._places = {"step/paid": Columns.PAID}
        for prefix, group in (
            ("terms", columns.terms),
            ("violations", columns.violations),
            ("step/metrics", columns.metrics),
        ):
            self._places |= {f"{prefix}/{name}": place for name, place in group.items()}
        self.not_finite: dict[str, int] = {}  # on how many steps each metric has been

    @property
    def nothing(self) -> Array:
        return np.zeros((2, self._columns.count + 1))

    @np.errstate(invalid="ignore", over="ignore")
    def sums(self, block: Block) -> Array:
        values, columns, sums = block.values, self._columns, self.nothing
        is_real = np.ones((len(values), values.shape[2]), bool) if block.is_idle is None else ~block.is_idle
        sums[0, :-1], sums[1, :-1] = values.sum((0, 2)), np.count_nonzero(is_real)
        for name, place in columns.metrics.items():
            if name in columns.measured or not np.isfinite(sums[0, place]):
                is_measured = values[:, columns.measured[name]] > 0 if name in columns.measured else is_real
                measured = values[:, place][is_measured]
                finite = measured[np.isfinite(measured)]
                sums[:, place] = finite.sum(), len(finite)
                if len(finite) < len(measured):
                    self.not_finite[name] = self.not_finite.get(name, 0) + len(measured) - len(finite)
        if block.actions is not None:
            # Between neighbouring steps, an action changes mostly by its noise. That has twice the noise's variance.
            changes = (block.actions[1:] - block.actions[:-1]).ravel()
            sums[:, -1] = np.einsum("i,i", changes, changes) / 2, len(changes)
        return sums

    def means(self, sums: Array) -> Iterator[tuple[str, float]]:
        totals, counts = sums.tolist()
        yield from ((name, totals[place] / counts[place]) for name, place in self._places.items() if counts[place])
        if counts[-1]:
            yield "actions/spread", (totals[-1] / counts[-1]) ** 0.5
