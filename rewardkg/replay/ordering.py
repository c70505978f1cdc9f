"""Which of a log's rows make up each episode, and in which order: from its ids, its step column and its flags."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from rewardkg.common.findings import RewardError
from rewardkg.expr.nodes import Array
from rewardkg.replay.columns import FLAGS, GROUPS
from rewardkg.replay.steps import by_step
from rewardkg.replay.table import Table


@dataclass(frozen=True)
class Order:
    """A log's rows, sorted into episodes.

    `rows` are the file's, episode after episode. The other arrays have an entry for each episode.
    """

    rows: Array
    first: Array  # places in `rows`
    end: Array  # its first row with an end flag, or else its last
    last: Array  # later than `end` where padding or a final state follows
    names: list[str] | None
    is_at_the_end: Array  # whether the recording stops with it
    starts_late: Array  # whether the recording begins in the middle of it
    first_step: float | None  # the number on each episode's first row, where they share one
    uses_steps: bool

    @property
    def lengths(self) -> Array:
        return np.asarray(self.end - self.first + 1)


def order_of(table: Table, repeated_ids: str | None) -> Order:
    """Sort a table's rows into episodes.

    `repeated_ids` is "joined" or "interleaved", where the user has said what an id that comes back means.
    """
    special = table.header.special
    ids = {role: _ids(table, special[role]) for role in GROUPS if role in special}
    key = np.zeros(table.count, np.int64)
    for codes, labels in ids.values():
        key = key * len(labels) + codes
    ended = np.zeros(table.count, bool)
    for flag in special.keys() & FLAGS:
        ended |= table.column(special[flag]) == 1

    steps = by_step(table, key, ended) if "step" in special else None
    rows, starts = (steps.rows, steps.starts) if steps else _by_id(table, key, ended, repeated_ids)
    if "first" in special:
        starts |= table.column(special["first"])[rows] == 1
    are_marked = "episode" in special or "first" in special or bool(steps and steps.restart)
    starts |= _after_flags(table, rows, starts, ended[rows], are_marked and repeated_ids != "joined")

    first = np.flatnonzero(starts)
    lengths = np.diff(first, append=len(rows))
    late = steps.starts_late(first) if steps else np.zeros(len(first), bool)
    first_step = steps.shared_start(first[~late]) if steps else None
    written = np.arange(len(rows))[::-1] if steps and steps.is_reversed else np.arange(len(rows))
    by_start = np.argsort(np.minimum.reduceat(written[rows], first), kind="stable")
    if (np.diff(by_start) < 0).any():
        first, lengths, late = first[by_start], lengths[by_start], late[by_start]
        rows = rows[np.arange(len(rows)) + np.repeat(first - (np.cumsum(lengths) - lengths), lengths)]
        first = np.cumsum(lengths) - lengths
    last = first + lengths - 1
    flagged = np.append(np.flatnonzero(ended[rows]), len(rows))
    names = None
    if "episode" in ids:
        parts = [np.array(labels, object)[codes[rows[first]]] for codes, labels in ids.values()]
        names = list(map("/".join, zip(*parts, strict=True)))
    envs = ids["env"][0][rows[first]] if "env" in ids else np.zeros(len(first), int)
    at_end = _is_at_the_end(written[rows], first, last, envs, key[rows[first]] if names else None)
    end = np.minimum(flagged[np.searchsorted(flagged, first)], last)
    return Order(rows, first, end, last, names, at_end, late & _is_first_of(envs), first_step, steps is not None)


def _ids(table: Table, column: int) -> tuple[Array, list[str]]:
    """A code for each row, and their labels. A whole number is one id, however it is written."""
    codes: dict[str, int] = {}
    same = [codes.setdefault(_plain(label), len(codes)) for label in table.labels[column]]
    found = np.array(same, np.int32)[table.column(column).astype(np.int32)]
    if "" in codes and len(blank := np.flatnonzero(found == codes[""])):
        raise table.bad_cell(int(blank[0]), column, "an id")
    return found, list(codes)


def _plain(label: str) -> str:
    label = label.strip()
    if (
        re.fullmatch(r"-?\d+[.,]\d+([eE][-+]?\d\d?)?", label)
        and (number := float(label.replace(",", "."))).is_integer()
    ):
        return str(int(number))
    return "" if label == "nan" else label


def _by_id(table: Table, key: Array, ended: Array, repeated_ids: str | None) -> tuple[Array, Array]:
    """The rows with each id together, and which of them start another id."""
    starts = np.append(True, key[1:] != key[:-1])
    if not ended.any():  # a file that starts as the first one did is another recording
        starts[[row for row in table.parts if row < len(key) and key[row] == key[0]]] = True
    blocks = np.flatnonzero(starts)
    sizes = np.diff(blocks, append=len(key))
    goes_on = ~_is_first_of(key[blocks][::-1])[::-1] & ~ended[blocks + sizes - 1]
    goes_on &= np.append(key[blocks][1:] != key[blocks][:-1], False)
    if repeated_ids == "joined" or not goes_on.any():
        return np.arange(len(key)), starts
    if not repeated_ids and "episode" in table.header.special and np.median(sizes[goes_on]) > 1:
        if table.parts and not ended.any() and all(starts[row] and key[row] == key[0] for row in table.parts):
            return np.arange(len(key)), starts
        block = blocks[goes_on.argmax()]
        again = next(int(row) for row in blocks if row > block and key[row] == key[block])
        raise RewardError(
            f"the episode of {table.place(int(block))} comes back at {table.place(again)}, with no end flag and no "
            "step column; give `--layout joined` if that is another recording, or `--layout interleaved` if it goes on"
        )
    rows = np.argsort(key, kind="stable")
    return rows, np.append(True, np.diff(key[rows]) != 0)


def _after_flags(table: Table, rows: Array, starts: Array, ended: Array, are_marked: bool) -> Array:
    """The rows that start an episode because the one before has an end flag."""
    after: Array = np.append(False, ended[:-1]) & ~starts
    if not are_marked or not after.any():
        return after
    # Within an episode that is marked otherwise, they may be padding that keeps the flag, or one final state.
    places = np.flatnonzero(after)
    bounds = np.append(np.flatnonzero(starts), len(rows))
    run = np.searchsorted(bounds, places, "right")
    unflagged = np.cumsum(~ended)
    is_spare = (unflagged[bounds[run] - 1] == unflagged[places - 1]) | (bounds[run] - 1 == places)
    if len(early := places[~is_spare & (bounds[run - 1] == places - 1)]):
        flag = next(role for role in FLAGS if role in table.header.special)
        name = table.header.names[table.header.special[flag]].strip()
        raise RewardError(
            f"{table.place(int(rows[early[0] - 1]))} starts an episode with an end flag, and the episode goes on; if "
            f"the flag marks a start, give `--column first={name} --column {flag}=`; if ids repeat, `--layout joined`"
        )
    after[places[is_spare]] = False
    return after


def _is_first_of(values: Array) -> Array:
    found = np.zeros(len(values), bool)
    found[np.unique(values, return_index=True)[1]] = True
    return found


def _is_at_the_end(written: Array, first: Array, last: Array, envs: Array, ids: Array | None) -> Array:
    """No episode takes two more steps after such a one, or it is the last of several of its environment's."""
    at_end = written[last] > written[last[last > first] - 1].max(initial=-1)
    if (written[first[1:]] > written[last[:-1]]).all():  # one episode after another
        at_end |= _is_first_of(envs[::-1])[::-1] & ~_is_first_of(envs)
        if ids is not None:
            at_end[:-1] |= ids[1:] == ids[0]  # another recording begins
    return np.asarray(at_end)
