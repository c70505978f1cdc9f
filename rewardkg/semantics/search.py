"""Look for a witness by running the compiled reward on short episodes within the declared ranges.

Episodes start from a reset, so memory and `prev` take only values that they really can. The search is seeded:
the same spec always gets the same answer.
"""

from __future__ import annotations

import numpy as np

from rewardkg.compiler.scorer import Scorer
from rewardkg.expr.functions import any_of
from rewardkg.expr.nodes import Array, Node, as_number, call, ordered
from rewardkg.semantics.draws import Draws, landmarks
from rewardkg.semantics.witness import Witness
from rewardkg.spec.fields import element_ends, ends
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import PROGRESS, SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED

_ROUNDS, _EPISODES = 16, 192
_ELEMENTS_A_ROUND = 2_000_000
_STEPS_FOR_MEMORY = 7


class Search:
    """A search for the highest value of `node` on a step where `when` holds. `steady` holds every signal still."""

    def __init__(self, resolved: ResolvedReward, node: Node, when: Node, steady: bool) -> None:
        self._resolved, self._steady = resolved, steady
        if steady:
            memory = [leaf for leaf in resolved.inputs([node, when]) if leaf.detail.kind == "memory"]
            when &= ~any_of(call("any", call("!=", leaf, resolved.updates[leaf.detail.name])) for leaf in memory)
        self._free = node.inputs | when.inputs
        self._scorer = Scorer(resolved, [as_number(node), when, resolved.terminated | resolved.truncated])
        layout = self._scorer.layout
        self._shapes = {name: signal.shape for name, signal in layout.signals.items()}
        self._steps = 1 + max((one.node.detail.lag for one in layout.past), default=0)
        if layout.memory:
            self._steps += _STEPS_FOR_MEMORY
        each = (self._steps + 1) * (self._scorer.work + self._scorer.footprint)
        self._count = min(_EPISODES, _ELEMENTS_A_ROUND // each)
        self.cost = _ROUNDS * (each * max(self._count, 1) + 1000 * len(ordered([node, when])) * self._steps)
        self.is_feasible = self._count >= 2
        marks = landmarks([node, when, *(one.update for one in layout.memory)])
        self._marks = np.concatenate([marks, -marks, *(marks + step for step in (-1, -0.01, 0.01, 1))])
        self._reach = 10 * max(1.0, np.abs(marks).max())
        self._random = np.random.default_rng(0)

    @np.errstate(all="ignore")
    def run(self, above: float, optimise: bool) -> Witness | None:
        if not all(lo <= hi for lo, hi in map(self._limits, self._shapes)):
            return None
        best, episodes = None, self._drawn()
        for _ in range(_ROUNDS):
            values = self._scores(episodes).max(axis=0)
            pick = int(values.argmax())
            if not optimise and values[pick] > above:
                return self._plainest(episodes.picked([(values > above).argmax()]), above)
            best = values[pick], episodes.picked([pick])
            episodes = self._drawn(near=best[1] if values[pick] > -np.inf else None)
        assert best is not None
        return self._plainest(best[1], max(above, best[0] - 1e-3 * abs(best[0]) - 1e-300)) if best[0] > above else None

    def _limits(self, name: str) -> tuple[float, float]:
        signal = self._resolved.spec.environment.signals[name]
        lo, hi = ends(signal.range)
        if self._steady and signal.rate_of:
            lows, highs = element_ends(signal.range, signal.shape)
            lo, hi = np.max(lows), np.min(highs)  # every element must be able to rest
            return max(lo, 0.0), min(hi, 0.0)
        lowest = min(hi, 0) - self._reach if lo == -np.inf else lo
        highest = max(lo, 0) + self._reach if hi == np.inf else hi
        return lowest, highest

    def _within(self, name: str, values: Array) -> Array:
        signal = self._resolved.spec.environment.signals[name]
        return np.asarray(values.clip(*self._limits(name)).clip(*element_ends(signal.range, signal.shape)))

    def _scores(self, draws: Draws) -> Array:
        """[steps, episodes], with -inf on a step that does not count."""
        episodes = draws.as_episodes()
        values, allowed, ended = self._scorer.values(episodes, count_steps=not self._steady)
        allowed = allowed & np.isfinite(values) & episodes.up_to(ended)
        return np.where(allowed, values, -np.inf).reshape(-1, self._steps).T

    def _drawn(self, near: Draws | None = None) -> Draws:
        """A batch of episodes. With `near`, the first is that one and most of the others are close to it."""
        random, steps, count = self._random, self._steps, self._count
        rows = 1 if self._steady else steps + 1
        signals = {}
        for name, shape in self._shapes.items():
            lo, hi = self._limits(name)
            full, whole = (rows, count, *shape), (rows, count, *[1] * len(shape))
            pool = np.concatenate([[lo, hi, 0.0] * (len(self._marks) // 4), self._marks])
            share = random.random(full)
            style = random.integers(4, size=whole)
            values = np.choose(
                style,
                [
                    random.choice(pool, whole),
                    random.choice(pool, whole),
                    random.choice(pool, full),
                    lo * (1 - share) + hi * share,
                ],
            )
            values = np.where(random.random((1, *whole[1:])) < 0.25, values[:1], values)
            if near is not None:
                old = near.signals[name][:rows]
                stride = (hi / 2 - lo / 2) * 10 ** random.uniform(-5, 0, whole)
                moved = np.where(random.random(whole) < 0.3, values, old + stride * random.standard_normal(full))
                values = np.where(random.random(whole) < 0.5, old, moved)
                values[:, 0] = old[:, 0]
            signals[name] = np.broadcast_to(self._within(name, values), (steps + 1, count, *shape)).copy()

        def flag(leaf: Node) -> Array:
            return (random.random((steps, count)) < 0.5 / steps) & (leaf in self._free and not self._steady)

        progress = np.clip(random.choice(np.concatenate([self._marks, random.random(8)]), count), 0, 1)
        drawn = Draws(
            signals,
            flag(SIMULATOR_TERMINATED),
            flag(SIMULATOR_TRUNCATED),
            progress if PROGRESS in self._free else np.ones(count),
        )
        if near is not None:
            kept = max(1, count * 3 // 4)
            drawn.terminated[:, :kept] = near.terminated
            drawn.truncated[:, :kept] = near.truncated
            drawn.progress[:kept] = near.progress
        return drawn

    def _plainest(self, episode: Draws, above: float) -> Witness:
        """The same fault with rounder numbers, so that a person can check it."""
        for name in list(episode.signals)[:20]:
            for digits in (-20, 0, 1, 2, 3, 4):  # the first makes everything zero
                values = self._within(name, episode.signals[name].round(digits))
                trial = episode.with_signal(name, values)
                if self._scores(trial).max() > above:
                    episode = trial
                    break
        scores = self._scores(episode)[:, 0]
        last = int((scores > above).argmax())
        example = episode.as_example(self._resolved.spec.environment, last + 1, PROGRESS in self._free)
        return Witness(float(scores[last]), example)
