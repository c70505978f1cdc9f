"""Short made-up episodes, side by side, from which a witness is picked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rewardkg.compiler.episodes import Episodes
from rewardkg.expr.nodes import Array, Node, ordered
from rewardkg.spec.environment import Environment
from rewardkg.spec.fields import element_ends


def landmarks(nodes: list[Node]) -> Array:
    """The constants in some expressions: thresholds and targets, near which their behaviour changes."""
    values = [node.value.ravel()[:8] for node in ordered(nodes, folded=True) if node.value is not None]
    found: Array = np.unique(np.concatenate([[0.0, 1.0], *values[:200]]))
    return found[np.abs(found) < 1e12]


@dataclass
class Draws:
    """All of one length. Row 0 of a signal is its value at reset."""

    signals: dict[str, Array]  # [steps + 1, episodes, *shape]
    terminated: Array  # [steps, episodes]
    truncated: Array  # [steps, episodes]
    progress: Array  # [episodes]

    def as_episodes(self) -> Episodes:
        steps, count = self.terminated.shape
        start = {name: values[0] for name, values in self.signals.items()}
        after = {name: values[1:] for name, values in self.signals.items()}
        episodes = Episodes.from_lengths(np.full(count, steps), start, after, self.terminated, self.truncated)
        return replace(episodes, progress=self.progress.repeat(steps))

    def picked(self, episodes: Any) -> Draws:
        signals = {name: values[:, episodes] for name, values in self.signals.items()}
        return Draws(signals, self.terminated[:, episodes], self.truncated[:, episodes], self.progress[episodes])

    def with_signal(self, name: str, values: Array) -> Draws:
        return replace(self, signals={**self.signals, name: values})

    def as_example(self, env: Environment, steps: int, with_progress: bool) -> dict[str, Any]:
        """The first episode's first steps."""
        # The signals that play no part are given too, so that the example can be run as it is.
        idle = {name: np.clip(0.0, *element_ends(one.range, one.shape)).tolist() for name, one in env.signals.items()}
        start, *rows = (
            idle | {name: values[t, 0].tolist() for name, values in self.signals.items()} for t in range(steps + 1)
        )
        rows[-1] |= {name: True for name in ("terminated", "truncated") if getattr(self, name)[steps - 1, 0]}
        return {"start": start, "steps": rows} | ({"progress": float(self.progress[0])} if with_progress else {})
