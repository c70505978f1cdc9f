"""Put a log's rows in the order of its step column, which also shows where episodes start and rows are lost."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.expr.nodes import Array
from rewardkg.replay.columns import CLOCKS
from rewardkg.replay.table import Table


@dataclass(frozen=True)
class Steps:
    rows: Array  # the file's, with each id together
    numbers: Array  # for each of `rows`
    starts: Array  # whether another id starts there, or the count starts again
    restart: bool  # whether it ever does so within an id
    is_reversed: bool  # whether the file has the newest row first

    def shared_start(self, first: Array) -> float | None:
        numbers = self.numbers[first]
        return float(numbers[0]) if len(numbers) and (numbers == numbers[0]).all() else None

    def starts_late(self, first: Array) -> Array:
        """Nothing does where the count runs on from one episode to the next."""
        numbers = self.numbers[first]
        is_late = numbers > numbers.min()
        return np.asarray(is_late & (len(np.unique(numbers[is_late])) <= np.count_nonzero(~is_late) > 1))


def by_step(table: Table, key: Array, ended: Array) -> Steps | None:
    """None for a column such as `t` that turns out not to count the steps."""
    header = table.header
    column = header.special["step"]
    numbers = table.column(column)
    is_clock = header.is_named("step", *CLOCKS)
    is_a_guess = is_clock and "step" not in table.header_of.renamed
    if np.isnan(numbers).any():
        if is_a_guess:
            return None
        numbers = _with_blank_resets(table, numbers)
    steps = _sorted(key, numbers, ended)
    fault = _first_fault(steps, key[steps.rows], ended[steps.rows], is_a_guess or not is_clock)
    if fault is None:
        changes_nothing = not steps.restart and (np.diff(steps.rows)[~steps.starts[1:]] > 0).all()
        return None if is_a_guess and changes_nothing and not header.is_named("step", "t") else steps
    name = header.names[column].strip()
    if not is_a_guess:
        place, cause = fault
        raise RewardError(
            f"`{name}` goes from {steps.numbers[place - 1]:.12g} to {steps.numbers[place]:.12g} at "
            f"{table.place(int(steps.rows[place]))}, so {cause}; if it does not count the steps, give `--column step=`"
        )
    rows = np.argsort(key, kind="stable")
    back = np.flatnonzero((np.diff(numbers[rows]) < 0) & (np.diff(key[rows]) == 0) & ~ended[rows][:-1])
    if len(back) and not (header.is_named("step", "t") and len(rows) / 4 < len(back) < 3 * len(rows) / 4):
        raise RewardError(
            f"`{name}` goes back at {table.place(int(rows[back[0] + 1]))}; give `--column step={name}` to put the rows "
            "in its order, or `--column step=` to take them as they lie"
        )
    return None


def _with_blank_resets(table: Table, numbers: Array) -> Array:
    """A reset may have no number. It is then one less than the lowest."""
    is_blank = np.isnan(numbers)
    if is_blank.all():
        raise table.bad_cell(0, table.header.special["step"], "a number; `--column step=` ignores the column")
    return np.where(is_blank, numbers[~is_blank].min() - 1, numbers)


def _sorted(key: Array, numbers: Array, ended: Array) -> Steps:
    rows = np.argsort(key, kind="stable")
    starts = np.append(True, np.diff(key[rows]) != 0)
    changes = np.diff(numbers[rows])[~starts[1:]]
    is_reversed = np.count_nonzero(changes < 0) > np.count_nonzero(changes > 0) and not _restarts_at_flags(
        numbers[rows], starts, ended[rows]
    )
    if is_reversed:
        rows = np.argsort(-key, kind="stable")[::-1]
    again = np.append(False, np.diff(numbers[rows]) <= 0) & ~starts
    if again.any():
        # The rows of an id are one episode, in whatever order, if no number comes twice.
        by_number = rows[np.lexsort((numbers[rows], key[rows]))]
        twice = np.append(False, np.diff(numbers[by_number]) == 0) & ~starts
        is_one_episode = ~np.isin(key[rows], key[by_number][twice])
        rows = np.where(is_one_episode, by_number, rows)
        again &= ~is_one_episode
    return Steps(rows, numbers[rows], starts | again, bool(again.any()), bool(is_reversed))


def _restarts_at_flags(numbers: Array, starts: Array, ended: Array) -> bool:
    return bool(ended[:-1][(np.diff(numbers) < 0) & ~starts[1:]].all())


def _first_fault(steps: Steps, key: Array, ended: Array, is_even: bool) -> tuple[int, str] | None:
    """A place in `steps.rows` at which the count does not go on as it does elsewhere, and what that means."""
    changes = np.diff(steps.numbers, prepend=np.nan)
    after_flag = np.append(False, ended[:-1])
    within = ~steps.starts & ~after_flag
    stride = changes[within].min(initial=np.inf)
    again = np.flatnonzero(steps.starts & np.append(False, np.diff(key) == 0))
    if len(again) and is_even:
        is_repeat = (steps.numbers[again] > steps.numbers.min() + min(stride, 1e300) / 2) | (
            changes[again] == 0
        ) & ~after_flag[again]
        if is_repeat.any():
            return int(again[is_repeat.argmax()]), "a row is repeated or out of order"
    if is_even and len(gaps := np.flatnonzero(within & (changes > 1.5 * stride))):
        return int(gaps[0]), "rows are missing"
    return None
