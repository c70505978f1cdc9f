"""Blocks from single environments, each of which reports its step in its `info`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rewardkg.envs.wrappers import REPORTED_STEP
from rewardkg.expr.nodes import Array
from rewardkg.spec.models import RewardSpec
from rewardkg.training.watching.blocks import STEPS_BEFORE_A_SPIKE, Block, Columns, steps_in_a_block


class ReportedSteps:
    def __init__(self, spec: RewardSpec, environments: int) -> None:
        self._length = steps_in_a_block(environments)
        self._unreported = np.zeros(Columns(spec).count), None  # by an episode that began before the monitor did
        self._reports: list[list[Any]] = []
        self._earlier: list[list[Any]] = []
        self._ended: list[Array] = []
        self._actions: list[Array] = []

    def __len__(self) -> int:
        return len(self._reports)

    def add(self, infos: Sequence[Mapping[str, Any]], ended: Array, actions: Array) -> bool:
        """Says whether a block is full."""
        self._reports.append([info.get(REPORTED_STEP, self._unreported) for info in infos])
        self._ended.append(ended.copy())
        self._actions.append(actions.copy())
        return len(self._reports) == self._length

    def taken(self) -> Block | None:
        if not self._reports:
            return None
        reports, recent = self._reports, self._earlier + self._reports
        values = np.array([[row for row, _ in step] for step in reports]).transpose(0, 2, 1)
        is_idle = np.array([[signals is None for _, signals in step] for step in reports])
        # A wrapper further out may have ended the episode.
        values[:, Columns.TRUNCATED] = np.array(self._ended) & ~is_idle & (values[:, Columns.TERMINATED] == 0)
        actions = np.array(self._actions, float).reshape(*is_idle.shape, -1)
        self._reports, self._ended, self._actions, self._earlier = [], [], [], recent[-STEPS_BEFORE_A_SPIKE:]

        def recall(environment: int, back: int) -> list[dict[str, Array]]:
            steps = (step[environment][1] for step in recent[: len(recent) - back][-STEPS_BEFORE_A_SPIKE:])
            return [{name: one[0] for name, one in signals.items()} for signals in steps if signals is not None]

        return Block(values, actions, recall, is_idle if is_idle.any() else None)
