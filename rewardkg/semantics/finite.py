"""Every step that a finite environment can really take, so that questions about it have exact answers.

A state here is the environment's state together with what the reward carries: memory, and past values for `prev`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rewardkg.compiler.numpy_backend import numpy_kernel
from rewardkg.compiler.program import Program, is_current_signal
from rewardkg.compiler.state import StateLayout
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


# The columns of a move in the table.
_ACTION, _NEXT_STATE, _PROBABILITY, _REWARD, _TERMINATED = range(5)
State = tuple[float, ...]  # the environment's, then every element of what the reward carries


class _Transition(NamedTuple):
    source: int
    move: tuple[Any, ...]
    target: int
    is_terminal: bool


class FiniteSteps:
    def __init__(self, resolved: ResolvedReward, table: Table) -> None:
        self._resolved = resolved
        self._table = table
        env = resolved.spec.environment
        columns = {"obs": _NEXT_STATE, "action": _ACTION}
        if table.has_rewards:
            columns["reward"] = _REWARD
        self._columns = {}
        for name, signal in env.signals.items():
            origin = "action" if env.is_action(name) else signal.from_
            if origin in columns and not signal.shape:
                self._columns[name] = columns[origin]

        self._layout = layout = StateLayout(resolved, [resolved.incentive, resolved.terminated])
        if unknown := [name for name in layout.signals if name not in self._columns]:
            raise NotFinite(f"the table does not give the signal `{unknown[0]}`")
        if sum(one.node.size for one in layout.carried) > _WIDEST_STATE:
            raise NotFinite("the reward carries too much memory")
        self._explore()

    def _first_states(self) -> list[State]:
        layout = self._layout
        labels = np.array(list(self._table.starts), float)
        at_reset = []
        for name in layout.reset_signals:
            at_reset.append(np.full(len(labels), layout.initial[name]) if name in layout.initial else labels)
        return _states(labels, numpy_kernel(layout.start_program())(len(labels), *at_reset))

    def _inputs(self, states: Array, moves: Array) -> list[Array]:
        """The kernel's inputs for these moves, [steps, 5], out of these states, [steps, width]."""
        never = np.zeros(len(moves), bool)
        inputs = [moves[:, _TERMINATED] != 0, never, never, np.ones(len(moves))]
        inputs += [moves[:, self._columns[name]] for name in self._layout.signals]
        at = 1
        for one in self._layout.carried:
            inputs.append(states[:, at : at + one.node.size].T.reshape(*one.node.shape, -1))
            at += one.node.size
        return inputs

    def _explore(self) -> None:
        """Breadth first, so that the way to each state is a shortest one."""
        updates = [one.update for one in self._layout.carried]
        step = numpy_kernel(Program(self._layout.inputs, (self._resolved.terminated, *updates)))
        frontier = self._first_states()
        known = {state: number for number, state in enumerate(frontier)}
        self.starts = np.array(list(self._table.starts.values()))
        self._reached_by: list[int | None] = [None] * len(known)
        transitions: list[_Transition] = []
        for _ in range(_MOST_ROUNDS):
            found = [(state, move) for state in frontier for move in self._table.moves.get(int(state[0]), ())]
            if not found or len(transitions) + len(found) > _MOST_TRANSITIONS:
                break
            states = np.array([state for state, _ in found], float)
            moves = np.array([move for _, move in found], float)
            terminal, *carried = step(len(found), *self._inputs(states, moves))
            next_states = _states(moves[:, _NEXT_STATE], carried)
            frontier = []
            for (state, move), is_terminal, after in zip(found, terminal, next_states, strict=True):
                if not is_terminal and after not in known:
                    known[after] = len(known)
                    self._reached_by.append(len(transitions))
                    frontier.append(after)
                target = known[state] if is_terminal else known[after]
                transitions.append(_Transition(known[state], move, target, is_terminal))
        if found or not transitions:
            raise NotFinite(f"its budget of {_MOST_TRANSITIONS:,} transitions, {_MOST_ROUNDS:,} steps deep, ran out")
        self._states = np.array(list(known), float)
        self._moves = np.array([one.move for one in transitions], float)
        self.source = np.array([one.source for one in transitions])
        self.target = np.array([one.target for one in transitions])
        self.terminal = np.array([one.is_terminal for one in transitions])

    def covers(self, nodes: Iterable[Node]) -> bool:
        tabulated = {SIMULATOR_TERMINATED, *(one.node for one in self._layout.carried)}
        return all(
            leaf in tabulated or (is_current_signal(leaf) and leaf.detail.name in self._columns)
            for node in nodes
            for leaf in node.inputs
        )

    def values(self, node: Node) -> Array:
        """A node on every step."""
        extra = [leaf for leaf in node.inputs if leaf not in self._layout.inputs]
        inputs = self._inputs(self._states[self.source], self._moves)
        inputs += [self._moves[:, self._columns[leaf.detail.name]] for leaf in extra]
        kernel = numpy_kernel(Program((*self._layout.inputs, *extra), (node,)))
        result: Array = kernel(len(self.source), *inputs)[0]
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
        start = {
            name: self.label(self.source[path[0]]) for name, column in self._columns.items() if column == _NEXT_STATE
        }
        steps = [
            {name: float(move[column]) for name, column in self._columns.items()}
            | ({"terminated": True} if move[_TERMINATED] else {})
            for move in self._moves[path]
        ]
        return {"start": start, "steps": steps}

    def label(self, state: int) -> int:
        """The environment's own number for a state."""
        return int(self._states[state, 0])

    def arrival(self, step: int) -> int:
        return int(self._moves[step, _NEXT_STATE])

    def mdp(self, reward: Node) -> FiniteMDP:
        _, actions = np.unique(self._moves[:, _ACTION], return_inverse=True)
        if len(self._states) * (actions.max() + 1) > 10 * _MOST_TRANSITIONS:
            raise NotFinite("its budget ran out: there are too many pairs of state and action")
        rewards = self.values(substitute(reward, MIDWAY)) * 1.0
        if not np.isfinite(rewards).all():
            raise NotFinite("the reward is not finite on every step")
        return FiniteMDP(self.source, actions, self.target, self._moves[:, _PROBABILITY], rewards, self.terminal)


def _states(labels: Array, carried: Iterable[Array]) -> list[State]:
    columns = [labels, *(values.reshape(-1, len(labels)).T for values in carried)]
    return list(map(tuple, np.column_stack(columns).tolist()))
