"""Every step that a finite environment can really take, so that questions about it have exact answers.

A state here is the environment's state together with what the reward carries: memory, and history for `prev`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from rewardkg.compiler.episodes import numpy_kernel
from rewardkg.compiler.lowering import Reads
from rewardkg.expr.functions import FALSE, ONE
from rewardkg.expr.nodes import Array, Node, substitute
from rewardkg.returns import FiniteMDP
from rewardkg.semantics.dynamics import Table
from rewardkg.semantics.witness import Witness
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import AT_TIME_LIMIT, PROGRESS, SIMULATOR_TERMINATED, SIMULATOR_TRUNCATED

_MOST_TRANSITIONS, _MOST_ROUNDS, _WIDEST_STATE = 100_000, 5_000, 64
MIDWAY = {SIMULATOR_TRUNCATED: FALSE, AT_TIME_LIMIT: FALSE, PROGRESS: ONE}


class NotFinite(Exception):
    """The reward cannot be tabulated; the message says why."""


class FiniteSteps:
    def __init__(self, resolved: ResolvedReward, table: Table) -> None:
        self._resolved, self._table = resolved, table
        env = resolved.spec.environment
        columns = {"obs": 1, "action": 0} | ({"reward": 3} if table.has_rewards else {})
        origins = {
            name: "action" if env.is_action(name) else signal.from_
            for name, signal in env.signals.items()
            if not signal.shape
        }
        self._columns = {name: columns[origin] for name, origin in origins.items() if origin in columns}
        self._reads = reads = Reads(resolved, [resolved.incentive, resolved.terminated])
        if unknown := [leaf.detail.name for leaf in reads.current if leaf.detail.name not in self._columns]:
            raise NotFinite(f"the table does not give the signal `{unknown[0]}`")
        if sum(leaf.size for leaf in (*reads.history, *reads.memory)) > _WIDEST_STATE:
            raise NotFinite("the reward carries too much memory")
        self._explore()

    def _first_state(self, state: int) -> tuple[float, ...]:
        env, memory = self._resolved.spec.environment, self._resolved.spec.memory
        history = [env.initial(leaf.detail.name) for leaf in self._reads.history]
        carried = (np.broadcast_to(memory[leaf.detail.name].initial, leaf.shape).ravel() for leaf in self._reads.memory)
        return (
            state,
            *(state if value is None else value for value in history),
            *(value for part in carried for value in part),
        )

    def _inputs(self, states: Array, moves: Array) -> list[Array]:
        """The kernel's inputs for these moves, [steps, 5], out of these states, [steps, width]."""
        never, reads = np.zeros(len(moves), bool), self._reads
        inputs = [moves[:, 4] != 0, never, never, np.ones(len(moves))]
        inputs += [moves[:, self._columns[leaf.detail.name]] for leaf in reads.current]
        at = 1
        for leaf in (*reads.history, *reads.memory):
            inputs.append(states[:, at : at + leaf.size].T.reshape(*leaf.shape, -1))
            at += leaf.size
        return inputs

    def _explore(self) -> None:
        reads = self._reads
        kernel = numpy_kernel(reads.inputs, [self._resolved.terminated, *reads.updates])
        known = {self._first_state(state): i for i, state in enumerate(self._table.starts)}
        self.starts = np.array(list(self._table.starts.values()))
        self._reached_by: list[int | None] = [None] * len(known)
        frontier, rows = list(known), list[tuple[Any, ...]]()
        for _ in range(_MOST_ROUNDS):
            found = [(state, move) for state in frontier for move in self._table.moves.get(int(state[0]), ())]
            if not found or len(rows) + len(found) > _MOST_TRANSITIONS:
                break
            states, moves = (np.array(column, float) for column in zip(*found, strict=True))
            over, *memory = kernel(len(found), *self._inputs(states, moves))
            history = (
                states[:, i] if leaf.detail.lag > 1 else moves[:, self._columns[leaf.detail.name]]
                for i, leaf in enumerate(reads.history)
            )
            following = np.column_stack([moves[:, 1], *history, *(part.reshape(-1, len(found)).T for part in memory)])
            frontier = []
            for (state, move), ends, after in zip(found, over, map(tuple, following.tolist()), strict=True):
                if not ends and after not in known:
                    known[after] = len(known)
                    self._reached_by.append(len(rows))
                    frontier.append(after)
                rows.append((known[state], move, known[state if ends else after], ends))
        if found or not rows:
            raise NotFinite(f"its budget of {_MOST_TRANSITIONS:,} transitions, {_MOST_ROUNDS:,} steps deep, ran out")
        self._states = np.array(list(known), float)
        self.source, self._moves, self.target, self.terminal = (np.array(column) for column in zip(*rows, strict=True))
        self._moves = self._moves.astype(float)

    def covers(self, nodes: Iterable[Node]) -> bool:
        tabulated = {*self._reads.history, *self._reads.memory, SIMULATOR_TERMINATED}
        return all(
            leaf in tabulated
            or (leaf.detail.kind == "signal" and leaf.detail.name in self._columns and not leaf.detail.lag)
            for node in nodes
            for leaf in node.inputs
        )

    def values(self, node: Node) -> Array:
        """A node on every step."""
        extra = [leaf for leaf in node.inputs if leaf not in self._reads.inputs]
        inputs = self._inputs(self._states[self.source], self._moves) + [
            self._moves[:, self._columns[leaf.detail.name]] for leaf in extra
        ]
        result: Array = numpy_kernel((*self._reads.inputs, *extra), [node])(len(self.source), *inputs)[0]
        return result

    def scores(self, node: Node, when: Node, steady: bool) -> Array:
        values, allowed = self.values(node) * 1.0, self.values(when)
        if steady:
            allowed = allowed & (self.source == self.target) & ~self.terminal
        return np.where(allowed & ~np.isnan(values), values, -np.inf)

    def witness(self, step: int, value: float) -> Witness:
        """The shortest episode that ends with this step."""
        path = [step]
        while (earlier := self._reached_by[self.source[path[-1]]]) is not None:
            path.append(earlier)
        return Witness(value, self.example(path[::-1]))

    def example(self, path: list[int]) -> dict[str, Any]:
        start = {name: self.label(self.source[path[0]]) for name, column in self._columns.items() if column == 1}
        steps = [
            {name: float(move[column]) for name, column in self._columns.items()}
            | ({"terminated": True} if move[4] else {})
            for move in self._moves[path]
        ]
        return {"start": start, "steps": steps}

    def label(self, state: int) -> int:
        """The environment's own number for a state."""
        return int(self._states[state, 0])

    def arrival(self, step: int) -> int:
        return int(self._moves[step, 1])

    def mdp(self, reward: Node) -> FiniteMDP:
        _, actions = np.unique(self._moves[:, 0], return_inverse=True)
        if len(self._states) * (actions.max() + 1) > 10 * _MOST_TRANSITIONS:
            raise NotFinite("its budget ran out: there are too many pairs of state and action")
        rewards = self.values(substitute(reward, MIDWAY)) * 1.0
        if not np.isfinite(rewards).all():
            raise NotFinite("the reward is not finite on every step")
        return FiniteMDP(self.source, actions, self.target, self._moves[:, 2], rewards, self.terminal)
