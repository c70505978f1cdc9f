"""The one loop that steps a simulator to judge, probe or verify."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.compiler.episodes import Episodes, joined, steps_to_run
from rewardkg.compiler.reward import CompiledReward
from rewardkg.compiler.state import signal_names
from rewardkg.expr.nodes import Array
from rewardkg.simulators.actions import Actions
from rewardkg.simulators.protocol import Signals, Simulator, to_numpy
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.spec.resolver import SIMULATOR_TERMINATED

Act = Callable[[Any], Any]  # from a batch of observations to a batch of actions
# Called before each batch of episodes, with the number of the episode that each environment will play.
Player = Callable[[Array], Act]
OnStep = Callable[[int, Array], None]  # the step that comes next, and which episodes are running in which environment
TRAINING_SEEDS = 2**30  # training seeds its environments below this, and evaluation from here up
OWN_REWARD = "#reward"  # among an episode's signals, with each `reward_TERM` that the simulator gives beside it


class Rollout:
    """Plays episodes, a batch at a time. `steps` counts those of the episodes, and not of environments that wait."""

    def __init__(self, simulator: Simulator, resolved: ResolvedReward, keeps_own_reward: bool = False) -> None:
        self.simulator, self._declared = simulator, resolved.spec.environment
        self.actions = Actions(simulator.action_space, self._declared.idle)
        self.horizon = steps_to_run(self._declared.max_steps, simulator.max_steps)
        self.steps = 0
        self._needs = signal_names(resolved)
        self._own_terms = [f"reward_{name}" for _, name, _ in resolved.spec.terms()] if keeps_own_reward else None
        self._endings = None
        if resolved.terminated is not SIMULATOR_TERMINATED:
            self._endings = CompiledReward(dataclasses.replace(resolved, payments=[]), "numpy", False, False)

    def play(self, player: Player, seeds: Sequence[int], horizon: int, on_step: OnStep | None = None) -> Episodes:
        return joined(list(self.batches(player, seeds, horizon, on_step)))

    def batches(
        self, player: Player, seeds: Sequence[int], horizon: int, on_step: OnStep | None = None
    ) -> Iterator[Episodes]:
        """An episode for each seed, in their order. The same seeds give the same starts, on the same ground."""
        width = self.simulator.num_envs
        for first in range(0, len(seeds), width):
            own = seeds[first : first + width]
            rows = spread(own, width)
            episodes = np.full(width, first)  # an environment that is not needed repeats the first
            episodes[rows] = first + np.arange(len(own))
            act = player(episodes)
            yield self._batch(act, episodes, rows, [int(seeds[number]) for number in episodes], horizon, on_step)

    def _batch(
        self, act: Act, episodes: Array, rows: Array, seeds: list[int], horizon: int, on_step: OnStep | None
    ) -> Episodes:
        observations, given = self.simulator.reset(seeds)
        start = self._kept(given, rows, self._needs.reset_signals, "`reset`")
        if self._endings:
            self._endings.reset(start | {"#": rows})  # which sizes the batch, where nothing is read
        running = np.isin(np.arange(len(seeds)), rows)
        lengths, steps = np.full(len(rows), horizon), []
        for number in range(1, horizon + 1):
            if on_step:
                on_step(number, np.where(running, episodes, -1))
            actions = self._actions(act, observations, episodes, running, number)
            asked = actions.copy() if isinstance(actions, np.ndarray) else actions  # it may clip them in place
            observations, rewards, *flags, given = self.simulator.step(actions, running)
            signals = self._kept(given, rows, self._needs.signals, "`step`", asked)
            ends = np.array(list(map(to_numpy, flags)), bool).take(rows, 1)  # terminated, and truncated
            steps.append(signals | self._own_reward(rewards, given, rows) | {"#": ends})
            terminated = self._endings.step(signals, ends[0], ends[1]).terminated if self._endings else ends[0]
            if np.count_nonzero(ended := terminated | ends[1]):
                lengths[ended & running[rows]] = number
                running[rows[ended]] = False
                if not running.any():
                    break
        self.steps += int(lengths.sum())
        shared = [name for name in steps[0] if all(name in step for step in steps)]
        columns = {name: np.array([step[name] for step in steps]) for name in shared}  # [steps, episodes, ...]
        ends = columns.pop("#")
        return Episodes.from_lengths(lengths, start, columns, ends[:, 0], ends[:, 1])

    def _actions(self, act: Act, observations: Any, episodes: Array, running: Array, step: int) -> Any:
        try:
            return self.actions.checked(act(observations), episodes, running)
        except RewardKGError as fault:
            raise RewardError(f"at step {step}, {fault}") from fault
        except Exception as fault:  # the user's own code may raise anything
            raise RewardError(
                f"at step {step}, the policy raised {type(fault).__name__}: {fault} "
                f"(it was given a batch of {len(running)} observations)"
            ) from fault

    def _kept(
        self, given: Signals, rows: Array, needed: Sequence[str], method: str, actions: Any = None
    ) -> dict[str, Array]:
        """Copies of all that the spec declares, since a later version of it may read more than this one."""
        kept, count = {}, self.simulator.num_envs
        for name, signal in self._declared.signals.items():
            if name in given:
                values = to_numpy(given[name])
            elif name not in needed:
                continue
            elif signal.default is not None:
                values = np.broadcast_to(signal.default, (count, *signal.shape))
            elif actions is not None and (signal.from_ or name) == "action":
                values = actions
            else:
                hint = "; give it an `initial`" if actions is None else ""
                raise RewardError(f"the simulator's {method} gave no signal `{name}`{hint}")
            if values.shape != (count, *signal.shape):
                raise RewardError(
                    f"signal `{name}` is declared with shape {list(signal.shape)}, so {count} environments need "
                    f"{[count, *signal.shape]}, but the simulator's {method} gave {list(values.shape)}"
                )
            kept[name] = values.take(rows, 0).astype(float, copy=False)
        return kept

    def _own_reward(self, rewards: Any, given: Signals, rows: Array) -> dict[str, Array]:
        if self._own_terms is None:
            return {}
        if rewards is None:
            raise RewardError("the simulator's `step` gave no reward of its own, so there is nothing to compare")
        parts = {OWN_REWARD: rewards} | {f"#{name}": given[name] for name in self._own_terms if name in given}
        return {name: to_numpy(values)[rows].astype(float) for name, values in parts.items()}


def spread(seeds: Sequence[int], width: int) -> Array:
    """The environment for each episode: one drawn from each of as many equal parts of the batch.

    Simulators assign terrain and objects by position in the batch, in blocks or in turn. Equal seeds lie side by side.
    """
    edges = np.arange(len(seeds) + 1) * width // len(seeds)
    drawn = np.random.default_rng(int(min(seeds))).integers(edges[:-1], edges[1:])
    return np.asarray(drawn[np.argsort(np.argsort(seeds, kind="stable"))])
