"""`term-spike`: a term leaps far beyond its own history, though it stays finite."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from rewardkg.common.findings import StoreError
from rewardkg.compiler.episodes import Episodes
from rewardkg.expr.nodes import Array, ordered
from rewardkg.semantics.prover import Prover
from rewardkg.spec.environment import Schedule
from rewardkg.spec.resolved import Payment, ResolvedReward
from rewardkg.store.episodes import episodes_as_log
from rewardkg.store.store import Store
from rewardkg.training.watching.blocks import Block, Columns
from rewardkg.verdicts.training_records import Alarm

_LEAP = 100.0  # times the largest that any term has been
_LEAP_OF_A_BONUS = 10_000.0  # a goal's pay, or an ending's, may well be a hundred times an ordinary step's


class Spikes:
    def __init__(self, resolved: ResolvedReward, columns: Columns, store: Store | None, training: str) -> None:
        self._spec, self._columns, self._training = resolved.spec, columns, training
        self._store = store
        self._names = list(columns.terms)
        prover = Prover(resolved)
        self._expected = np.array([_expected(prover, one) for one in resolved.payments])
        self._allowance = np.array([_growth(one.term.weight) for one in resolved.payments])
        self.peaks = np.zeros(len(self._names))  # up to the last period, so that a blow-up cannot raise its own bar
        self._recent = np.zeros(len(self._names))
        self._relearning = np.zeros(len(self._names), int)  # periods until a term whose weight moved is judged again

    def close_period(self) -> None:
        self.peaks, self._recent = np.maximum(self.peaks, self._recent), np.zeros_like(self._recent)
        self._relearning = np.maximum(self._relearning - 1, 0)

    def relearn(self, term: str) -> None:
        self._relearning[self._names.index(term)] = 2

    def in_block(self, block: Block, factors: Array, step: int) -> Iterator[Alarm]:
        """Find the spikes in a block of steps.

        `factors` are what steering has multiplied each term by. `step` counts to the block's end.
        """
        terms = block.values[:, self._columns.of_terms]
        sizes = np.fmax(np.fmax.reduce(terms, (0, 2)), -np.fmin.reduce(terms, (0, 2))) / factors
        bars = np.maximum(_LEAP * self._allowance * self.peaks.max(initial=0), self._expected)
        is_suspect = (sizes > bars) & (self.peaks > 0) & (self._relearning == 0)
        self._recent = np.where(np.isfinite(sizes), np.maximum(self._recent, sizes), self._recent)
        for row in np.flatnonzero(is_suspect).tolist():
            paid = terms[:, row] / factors[row]
            may_be_bonus = (paid > 0) | (block.values[:, Columns.TERMINATED] > 0)
            leaps = np.isfinite(paid) & (np.abs(paid) > bars[row] * np.where(may_be_bonus, _LEAP_OF_A_BONUS / _LEAP, 1))
            for when, environment in np.argwhere(leaps)[:1].tolist():
                back = len(paid) - 1 - when
                yield self._alarm(block, row, when, environment, step - back * paid.shape[1], factors[row])

    def _alarm(self, block: Block, row: int, when: int, environment: int, step: int, factor: float) -> Alarm:
        term, value = self._names[row], block.values[when, self._columns.of_terms][row, environment]
        message = (
            f"`{term}` paid {value:.3g} in environment {environment}, where it had never passed "
            f"{self.peaks[row] * factor:.3g} in size; one such step can wreck the value function"
        )
        advice = f"clip `{term}`, or end the episode where its signals leave their range"
        steps = block.recall(environment, len(block.values) - 1 - when) if block.recall else []
        # Only this episode's steps: the flags of the earlier ones are known within the block.
        has_ended = block.values[:when, [Columns.TERMINATED, Columns.TRUNCATED], environment].any(1)
        since_reset = when - np.flatnonzero(has_ended)[-1] if has_ended.any() else len(steps)
        log = self._saved(steps[-since_reset:], term)
        if log:
            advice += f"; `rewardkg replay SPEC {log}` shows the steps before"
        return Alarm("term-spike", step, term, message, advice, environment, str(log) if log else None)

    def _saved(self, steps: list[dict[str, Array]], term: str) -> Path | None:
        """At once, since the training may not live to be recorded. The first step stands for the reset."""
        if len(steps) < 2 or self._store is None:
            return None
        never = np.zeros(len(steps) - 1, bool)
        start: Mapping[str, Array] = {name: values[None] for name, values in steps[0].items()}
        signals = {name: np.array([step[name] for step in steps[1:]]) for name in start}
        text = episodes_as_log(Episodes(np.zeros(1, int), start, signals, never, never))
        name = re.sub(r"\W", "_", term)
        path = self._store.files.spikes / f"{self._spec.name}-{self._training}-{name}.csv"
        with contextlib.suppress(OSError, StoreError):  # a full disk must not stop the training
            self._store.files.make_local()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            return path
        return None


def _growth(weight: float | Schedule) -> float:
    """How many times larger a schedule may make a term."""
    sizes = [abs(float(one)) for one in weight.schedule.values() if one] if isinstance(weight, Schedule) else []
    return max(sizes) / min(sizes) if sizes else 1.0


def _expected(prover: Prover, payment: Payment) -> float:
    """What is no surprise: any value within a formula's bounds, or else a prize that it writes out for an event."""
    if math.isfinite(bound := max(prover.highest(payment.paid), prover.highest(-payment.paid))):
        return 1.001 * bound
    nodes = ordered([payment.raw])
    numbers = [abs(node.scalar) for node in nodes if node.scalar is not None and math.isfinite(node.scalar)]
    return 2 * abs(payment.fixed_scale) * max(numbers, default=0) * any(node.boolean for node in nodes)
