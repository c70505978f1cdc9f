"""Experiments on a reward: ordinary steps are scored, one signal is changed, and they are scored again.

Each step is the last of a short episode from a reset, so memory and `prev` hold values that they really can. The
draws are seeded, so the same spec always gets the same answer.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from rewardkg.compiler.scorer import Scorer
from rewardkg.expr.nodes import Array, Node, as_number
from rewardkg.semantics.dependence import signals_read
from rewardkg.semantics.draws import Draws, landmarks
from rewardkg.semantics.witness import Witness
from rewardkg.spec.fields import element_ends
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import PROGRESS, SIMULATOR_TERMINATED

_EPISODES, _MOST_ELEMENTS = 512, 4_000_000
_STEPS_FOR_MEMORY = 3
_SIZES = (0.03, 2.0)  # of a value with no range. Far beyond these, a kernel such as exp(-x**2) is simply zero.
_DIGITS = 3  # so that a person can check a witness


class Trials:
    def __init__(self, resolved: ResolvedReward, nodes: Sequence[Node]) -> None:
        self._resolved = resolved
        self._env = resolved.spec.environment
        self._nodes = list(dict.fromkeys(nodes))
        self._inputs = set(resolved.inputs(nodes))
        self._scorer = Scorer(resolved, [*map(as_number, self._nodes), resolved.terminated | resolved.truncated])
        layout = self._scorer.layout
        self.steps = max((one.node.detail.lag for one in layout.past), default=1)
        if layout.memory:
            self.steps += _STEPS_FOR_MEMORY
        if layout.initial:  # so that `prev` of these is not always their initial value
            self.steps += 1
        each = (self.steps + 1) * (self._scorer.work + self._scorer.footprint)
        self.count = min(_EPISODES, _MOST_ELEMENTS // each)
        self.cost = each * self.count
        marks = landmarks([*nodes, resolved.terminated])
        self._marks = np.concatenate([marks, -marks])
        self._random = np.random.default_rng(0)

    @np.errstate(all="ignore")
    def values(self, draws: Draws) -> dict[Node, Array]:
        """Evaluate each node on each episode's last step, as [..., episodes].

        NaN where the episode had ended before.
        """
        steps = len(draws.terminated)
        episodes = draws.as_episodes()
        *values, ended = self._scorer.values(episodes)
        is_reached = episodes.up_to(ended)[steps - 1 :: steps]
        last = (np.where(is_reached, one[..., steps - 1 :: steps], np.nan) for one in values)
        return dict(zip(self._nodes, last, strict=True))

    @functools.cached_property
    def ordinary(self) -> Draws:
        """Episodes within the declared ranges, most of which reach their last step."""
        draws = self.at_rest(self.count)
        sizes = np.exp(self._random.uniform(np.log(_SIZES[0]), np.log(_SIZES[1]), self.count))
        for name in draws.signals:
            draws.signals[name] = self._drawn(name, sizes)
        if self.steps > 1:
            self._keep_going(draws)
        if SIMULATOR_TERMINATED in self._inputs:
            draws.terminated[-1] = self._random.random(self.count) < 0.2
        return draws

    def at_rest(self, count: int) -> Draws:
        """Every signal is as near to zero as its range allows."""
        signals = {}
        for name, node in self._scorer.layout.signals.items():
            signals[name] = self.within_range(name, np.zeros((self.steps + 1, count, *node.shape)))
        flags = np.zeros((self.steps, count), bool)
        return Draws(signals, flags, flags.copy(), np.ones(count))

    def moved(self, draws: Draws, name: str, elements: Array, throughout: bool) -> Draws:
        """Vary the draws.

        In each episode, one of these elements of a signal is changed: on the last step, or on all.
        """
        random, old = self._random, draws.signals[name]
        shape = old.shape[1:]  # [episodes, *shape]
        nudged = old[-1] + random.standard_normal(shape) * 10 ** random.uniform(-2, 0, shape)
        redrawn = self._drawn(name, np.ones(self.count))[-1]
        change = np.where(random.random(shape) < 0.5, nudged.round(_DIGITS), redrawn) - old[-1]
        chosen = np.zeros((self.count, elements.size))
        chosen[np.arange(self.count), random.choice(np.flatnonzero(elements), self.count)] = 1
        new = old.copy()
        new[0 if throughout else -1 :] += change * chosen.reshape(shape)
        return draws.with_signal(name, self.within_range(name, new.round(_DIGITS + 6)))

    def witness(self, draws: Draws, episode: int, value: float) -> Witness:
        example = draws.picked([episode]).as_example(self._env, self.steps, PROGRESS in self._inputs)
        return Witness(float(value), example)

    def within_range(self, name: str, values: Array) -> Array:
        signal = self._env.signals[name]
        return np.asarray(values.clip(*element_ends(signal.range, signal.shape)))

    @np.errstate(all="ignore")
    def _drawn(self, name: str, sizes: Array) -> Array:
        """Each element is at or near zero, near a constant of the reward, anywhere in its range, or at an end of it."""
        random, signal = self._random, self._env.signals[name]
        shape = self.count, *signal.shape
        each_episode = self.count, *[1] * len(signal.shape)
        lo, hi = (np.broadcast_to(end, shape) for end in element_ends(signal.range, signal.shape))
        noise = sizes.reshape(each_episode) * random.standard_normal(shape)
        near_zero = np.clip(0.0, lo, hi) + np.where(lo >= 0, abs(noise), np.where(hi <= 0, -abs(noise), noise))
        near_a_mark = random.choice(self._marks, shape) + noise * random.choice([0, 0.1], shape)
        share = random.random(shape)
        styles = [
            near_zero,
            near_zero,
            near_zero * 0,
            near_a_mark,
            lo * (1 - share) + hi * share,
            np.where(share < 0.5, lo, hi),
        ]
        values = np.choose(random.integers(len(styles), size=each_episode), styles)
        values = np.where(np.isfinite(values), values, near_zero)
        drift = sizes.reshape(each_episode) * random.standard_normal((self.steps + 1, *shape))
        return self.within_range(name, (values + drift * random.choice([0, 0.3], each_episode)).round(_DIGITS))

    def _keep_going(self, draws: Draws) -> None:
        """Before its last step, an episode that ends too soon borrows what the endings read from one that does not."""
        is_reached = ~np.isnan(self.values(draws)[self._nodes[0]]).reshape(-1, self.count).all(0)
        if is_reached.any():
            lenders = self._random.choice(np.flatnonzero(is_reached), np.count_nonzero(~is_reached))
            for name in signals_read(self._resolved, [self._resolved.terminated]):
                draws.signals[name][:-1, ~is_reached] = draws.signals[name][:-1, lenders]
