"""What a constant reward adds up to."""

from __future__ import annotations

import math


def discounted_steps(gamma: float, steps: float | None = None) -> float:
    """1 + gamma + ... over this many steps, or for ever: the return of a reward of 1."""
    steps = math.inf if steps is None else steps
    return steps if gamma == 1 else float((1 - gamma**steps) / (1 - gamma))
