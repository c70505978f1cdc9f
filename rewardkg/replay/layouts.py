"""Work out where a step's state is, in a log that has one value of each signal on a row.

The first row of an episode is its reset, unless the log shows otherwise. Where it does, and more than one layout
fits, the user is asked.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.compiler.scorer import Scorer
from rewardkg.compiler.state import StateLayout
from rewardkg.expr.functions import FALSE, any_of
from rewardkg.expr.nodes import Array, Node, substitute
from rewardkg.replay.columns import FLAGS
from rewardkg.replay.transitions import Layout, LoggedRows, TransitionReader
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import SIMULATOR_TERMINATED

MEANINGS: dict[Layout, str] = {
    "reset-row": "each episode's first row is its reset state, and each later row the state after a step",
    "after": "each row is a step, with the state after it",
    "before": "each row is a step, with the state before it",
    "final-row": "each row is a step with the state before it, and each episode's last row is its final state",
}
_TOLERANCE, _FITS = 1e-3, 0.9  # of a logged reward; the share of the steps that must be within it
# D4RL, RLDS, LeRobot and RLlib, whose rows hold the state before the step.
_OFFLINE_NAMES = {
    "terminated": ("terminals", "terminateds"),
    "truncated": ("timeouts",),
    "done": ("next_done", "is_last"),
    "step": ("frame_index",),
}


def own_ending(resolved: ResolvedReward) -> Node:
    """Whether one of the spec's endings holds, whatever the log's flag says."""
    any_ending = any_of([*resolved.endings.values(), *resolved.fatal_violations])
    return substitute(any_ending, {SIMULATOR_TERMINATED: FALSE})


def reads_states(log: LoggedRows, resolved: ResolvedReward) -> bool:
    nodes = [resolved.total(resolved.payments), resolved.terminated, *resolved.violations.values()]
    read = StateLayout(resolved, [*nodes, *resolved.measuring(*resolved.metrics)]).signals
    return any(not log.is_of_the_step(name) and name not in log.fixed for name in read)


def layout_of(log: LoggedRows, resolved: ResolvedReward) -> Layout:
    """Raises RewardError, which names the choices, where the log does not settle it."""
    return "after" if log.table.header.has_pairs else _Clues(log, resolved).layout()


class _Fit(NamedTuple):
    rewards: bool | None = None  # whether the logged rewards are the spec's
    endings: bool | None = None  # whether an ending of the spec's ever holds where the log has a termination


class _Clues:
    def __init__(self, log: LoggedRows, resolved: ResolvedReward) -> None:
        self._log, self._resolved = log, resolved
        self._table, self._header, self._order = log.table, log.table.header, log.order
        special, order = self._header.special, log.order
        self._actions = self._header.actions
        self._rewards = [special["reward"]] if "reward" in special else []
        self._flags = [special[flag] for flag in FLAGS if flag in special]
        is_whole = ~order.starts_late
        self._firsts = order.rows[order.first[is_whole]]
        self._seconds = order.rows[np.minimum(order.first + 1, order.last)]
        self._lasts = order.rows[
            order.last[(order.last > order.first) & (~order.is_at_the_end | order.is_at_the_end.all())]
        ]

    def layout(self) -> Layout:
        of_a_step = self._actions + self._rewards
        if self._are_blank(of_a_step + self._flags, self._firsts):
            return "reset-row"
        if self._are_blank(of_a_step, self._lasts):
            return "final-row"
        if proof := self._why_first_rows_are_steps():
            return self._with_an_extra_row(proof) if self._may_have_an_extra_row else self._after_or_before(proof)
        if doubt := self._why_first_rows_may_be_steps():
            if not self._may_have_an_extra_row:
                raise self._ambiguous(doubt, "after", "before", "reset-row")
            if self._last_rows_are_idle or self._header.is_named("done", "is_last"):
                return self._with_an_extra_row(doubt)
        return "reset-row"

    def _are_blank(self, columns: list[int], rows: Array) -> bool:
        return bool(len(rows) and np.isnan(self._table.cells(columns, rows)).any(0).all())

    def _nonzero(self, columns: list[int], rows: Array) -> Array:
        return np.asarray(np.nan_to_num(self._table.cells(columns, rows)).any(0))

    @functools.cached_property
    def _first_rows_are_idle(self) -> bool:
        """Zeros stand for no action or no reward, if the steps that follow seldom have them."""
        return any(
            not self._nonzero(columns, self._firsts).any() and self._nonzero(columns, self._seconds).mean() > 0.5
            for columns in (self._actions, self._rewards)
        )

    @functools.cached_property
    def _last_rows_are_idle(self) -> bool:
        of_a_step = self._actions + self._rewards
        is_usual = self._nonzero(of_a_step, self._firsts).sum() > len(self._firsts) / 2
        return bool(is_usual and len(self._lasts) and not self._nonzero(of_a_step, self._lasts).any())

    @functools.cached_property
    def _has_a_row_too_many(self) -> bool:
        return bool(self._order.lengths.max() - 1 == self._log.env.max_steps)

    @functools.cached_property
    def _may_have_an_extra_row(self) -> bool:
        is_rlds = self._header.is_named("done", "is_last")
        follows_flag = self._order.last - self._order.end == 1
        return bool(self._has_a_row_too_many or is_rlds or self._last_rows_are_idle or follows_flag.mean() > 0.5)

    @property
    def _timed_out(self) -> Array:
        """For each episode. With `done` alone, the longest are taken to have."""
        order, special = self._order, self._header.special
        flag = [special[role] for role in ("truncated", "done") if role in special][:1]
        is_flagged = self._nonzero(flag, order.rows[order.end]) & ~order.starts_late
        return is_flagged if "truncated" in special else is_flagged & (order.lengths == order.lengths.max())

    def _why_first_rows_are_steps(self) -> str | None:
        order = self._order
        for what, columns in (("an end flag", self._flags), ("a reward", self._rewards)):
            if (found := self._nonzero(columns, self._firsts)).any():
                return f"{self._table.place(int(self._firsts[found.argmax()]))} starts an episode, and has {what}"
        timed_out = order.lengths[self._timed_out]
        if len(timed_out) > 1 and (timed_out == self._log.env.max_steps).all() and not self._has_a_row_too_many:
            return f"the time limit of {self._log.env.max_steps} steps comes after as many rows"
        if order.first_step == 1 and not self._first_rows_are_idle and not self._has_a_row_too_many:
            return f"{self._header.quoted('step')} starts at 1"
        return None

    def _why_first_rows_may_be_steps(self) -> str | None:
        """A logger may leave a stale action on a reset row, so an action alone proves nothing."""
        acted = self._nonzero(self._actions, self._firsts)
        has_flags = self._nonzero(self._flags, self._order.rows[self._order.end]).any()
        if not acted.any() or not has_flags or self._first_rows_are_idle:
            return None
        needs_resets = self._needs_resets
        if needs_resets and not self._has_offline_names and self._fit("reset-row").endings is not False:
            return None
        return f"{self._table.place(int(self._firsts[acted.argmax()]))} starts an episode, and has an action"

    @property
    def _needs_resets(self) -> bool:
        needed = StateLayout(self._resolved, [self._resolved.total(self._resolved.payments)])
        logged = [name for name in needed.reset_signals if self._header.sources[name].columns]
        return any(name not in needed.initial and name not in self._log.fixed for name in logged)

    @property
    def _has_offline_names(self) -> bool:
        return any(self._header.is_named(role, *names) for role, names in _OFFLINE_NAMES.items())

    def _with_an_extra_row(self, clue: str) -> Layout:
        above, below = self._fit("reset-row").rewards, self._fit("final-row").rewards
        is_certain = self._has_a_row_too_many or self._header.is_named("done", "is_last")
        if below and not above and is_certain:
            return "final-row"
        if self._last_rows_are_idle and is_certain and not above:
            return "final-row"
        has_no_flag_first = not self._nonzero(self._flags, self._firsts).any()
        if self._has_a_row_too_many and has_no_flag_first and above and not (below and self._actions):
            return "reset-row"
        if above and not below and not is_certain:
            return "after"
        raise self._ambiguous(clue, *(("reset-row", "final-row") if self._has_a_row_too_many else MEANINGS))

    def _after_or_before(self, proof: str) -> Layout:
        if not reads_states(self._log, self._resolved):
            return "after"
        # A reset row has the same alignment as "after", and can be scored where that lacks the state at reset.
        after, before = self._fit("reset-row" if self._needs_resets else "after"), self._fit("before")
        if before.rewards and not after.rewards:
            raise self._ambiguous(f"{proof}; the rewards fit the state on the row below", "before", "final-row")
        is_plain = after.endings is None and not self._actions and not self._has_offline_names
        if (after.rewards and not before.rewards) or after.endings or is_plain:
            return "after"
        raise self._ambiguous(proof, "after", "before", "reset-row")

    def _fit(self, layout: Layout) -> _Fit:
        """On the log's first episodes."""
        resolved = self._resolved
        ending = own_ending(resolved)
        scorer = Scorer(resolved, [resolved.total(resolved.payments), ending])
        try:
            logged = next(iter(TransitionReader(dataclasses.replace(self._log, layout=layout), scorer.layout)))
        except RewardError:
            return _Fit()
        paid, ends = scorer.values(logged.episodes)
        rewards = None
        if logged.rewards is not None:
            # Steps that pay the usual amount fit any layout, so the rare ones must fit too.
            is_close = np.isclose(logged.rewards, paid, _TOLERANCE, _TOLERANCE)
            is_rare = (logged.rewards != np.median(logged.rewards)) | ~is_close
            rewards = not is_rare.any() or bool(is_close[is_rare].mean() >= _FITS)
        terminated = logged.episodes.terminated
        can_tell = ending.value is None and terminated.any()
        return _Fit(rewards, bool(ends[terminated].any()) if can_tell else None)

    def _ambiguous(self, clue: str, *layouts: Layout) -> RewardError:
        choices = "; ".join(f"`--layout {layout}` if {MEANINGS[layout]}" for layout in layouts)
        return RewardError(f"{clue}, so the layout of the rows is in doubt; give {choices}")
