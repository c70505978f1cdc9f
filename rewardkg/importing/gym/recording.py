"""Really step an environment, and keep what some of its slots held after each reset and each step."""

from __future__ import annotations

import copy
import functools
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.common.findings import RewardKGError, cause_of
from rewardkg.expr import limits
from rewardkg.expr.nodes import Array
from rewardkg.importing.arrays.libraries import as_numpy, is_numeric, is_writable
from rewardkg.importing.interpreter import heap
from rewardkg.importing.interpreter.values import is_container
from rewardkg.importing.known_ranges import range_as_observed, range_of_positions
from rewardkg.importing.slots import Root, Slot, fetch
from rewardkg.spec.origins import Key
from rewardkg.spec.user_code import place_of

_STEPS, _SECONDS = 500, 0.7  # whichever comes first
_FEWEST_STEPS = 5
_LENGTHS = (2, 3, 10, 30, 300)  # of the episodes, at most, so that even a short recording has several starts
_HOLDS = (1, 1, 4, 1, 20, 1, 8)  # steps for which an action is kept; holding one reaches further states


class Series:
    """One slot's value in each state: an array if it is made of numbers, and else what kind of thing it is."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.values: list[Any] = []
        self._identities: list[int] = []
        self._last: Any = None  # kept alive, so that its successor has another id

    def take(self, value: Any) -> None:
        table = heap.as_table(value)
        summary: Any
        if table is not None and 0 < np.size(as_numpy(table)) <= limits.ELEMENTS:
            summary = np.array(as_numpy(table))
        elif is_container(value):
            summary = (type(value), frozenset(value) if isinstance(value, set | dict) else len(value))
        else:
            summary = value if heap.is_constant(value) and not callable(value) else (type(value),)
        self.values.append(summary)
        self._identities.append(id(value) if is_writable(value) or not heap.is_constant(value) else 0)
        self._last = value

    def at(self, states: Any) -> Array | None:
        """None unless it is made of numbers, in one shape, in all these states."""
        found = [self.values[state] for state in states]
        is_regular = all(type(one) is np.ndarray and one.shape == found[0].shape for one in found)
        return np.array(found) if found and is_regular else None

    @functools.cached_property
    def before(self) -> Array | None:
        return self.at(self._recording.before)

    @functools.cached_property
    def after(self) -> Array | None:
        return self.at(self._recording.after)

    @functools.cached_property
    def varies(self) -> bool:
        return self.varies_in(range(len(self.values)))

    def varies_in(self, states: Any) -> bool:
        return not all(_same(self.values[state], self.values[states[0]]) for state in states)

    @functools.cached_property
    def changes_in_steps(self) -> bool:
        return not all(_same(self.values[state], self.values[state - 1]) for state in self._recording.after)

    @functools.cached_property
    def is_replaced_in_steps(self) -> bool:
        return any(self._identities[state] != self._identities[state - 1] for state in self._recording.after)

    @functools.cached_property
    def is_none_at_resets(self) -> bool:
        return self.after is not None and all(self.values[state] is None for state in self._recording.resets)


def _same(a: Any, b: Any) -> bool:
    if type(a) is np.ndarray or type(b) is np.ndarray:
        return type(a) is type(b) and np.array_equal(a, b, equal_nan=True)
    return a is b or bool(a == b)


class Recording:
    """An environment's values over some episodes.

    `latest` is the root of what the last step or reset gave: obs, info, action, reward and terminated.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._latest: dict[str, Any] = {}
        self.latest = Root.of(self._latest)
        self.series: dict[Slot, Series] = {}
        self.steps_a_second = 0.0
        self.seconds = 0.0  # that all recordings have taken
        self.may_end = True
        self.after: list[int] = []  # the states that a step led to
        self.resets: list[int] = []
        self.step_numbers: list[int] = []  # of each step, within its episode
        self.infos: list[dict[Any, Array]] = []  # the numbers in each state's

    def given(self, *keys: Any) -> Slot:
        return (self.latest, *(Key(key) if type(key) is str else key for key in keys))

    @property
    def before(self) -> list[int]:
        return [state - 1 for state in self.after]

    @property
    def _has_flat_observations(self) -> bool:
        return hasattr(space := self._env.observation_space, "low") and len(space.shape) == 1

    def known_range(self, slot: Slot, origin: str) -> Any:
        """Give a slot's range, from the model's limits, or from the bounds of the observations that repeat the slot's
        values.
        """
        states = range(len(self.infos))
        seen, model = self.series[slot].at(states), getattr(self._env.unwrapped, "model", None)
        if seen is None or not origin.startswith("env"):
            return None
        if origin == "env.data.qpos" and hasattr(model, "jnt_limited"):
            return range_of_positions(model, seen)
        observed = self.series[self.given("obs")].at(states) if self._has_flat_observations else None
        space = self._env.observation_space
        is_usable = observed is not None and observed.shape[1:] == space.shape
        return range_as_observed(seen, observed, space.low, space.high) if observed is not None and is_usable else None

    def record(self, slots: Iterable[Slot]) -> None:
        """Record these slots, on the same episodes each time. The environment is left in the middle of one."""
        always = [self.given(name) for name in ("reward", "terminated", *["obs"] * self._has_flat_observations)]
        self.series = {slot: Series(self) for slot in (*always, *self.series, *slots)}
        steps, began = len(self.after), time.perf_counter()
        self.after, self.resets, self.step_numbers, self.infos = [], [], [], []
        space = self._space()

        def is_enough() -> bool:
            is_late = len(self.after) >= _FEWEST_STEPS and time.perf_counter() - began > _SECONDS
            return len(self.after) >= (steps or _STEPS) or (not steps and is_late)

        while not is_enough():
            episode = len(self.resets)
            self.resets.append(len(self.infos))
            self._reset(episode, space)
            for number in range(_LENGTHS[min(episode, len(_LENGTHS) - 1)]):
                action = space.sample() if number % _HOLDS[episode % len(_HOLDS)] == 0 else self._latest["action"]
                self.after.append(len(self.infos))
                self.step_numbers.append(number + 1)
                if self._step(action) or is_enough():
                    break
        self.steps_a_second = len(self.after) / (time.perf_counter() - began)
        self.start()
        self.seconds += time.perf_counter() - began

    def start(self) -> None:
        """Leave the environment in the middle of an episode."""
        space = self._space()
        series, infos, self.series, self.infos = self.series, self.infos, {}, []
        for seed in range(5):
            self._reset(seed, space)
            if not self._step(space.sample()):
                break
        self.series, self.infos = series, infos

    def _space(self) -> Any:
        space = copy.deepcopy(self._env.action_space)
        space.seed(0)
        return space

    def _reset(self, seed: int, space: Any) -> None:
        given = self._running("reset", lambda: self._env.reset(seed=seed))
        if not isinstance(given, tuple) or len(given) != 2:
            raise RewardKGError(
                "the environment's `reset` must give an observation and an info, as Gymnasium's API asks"
            )
        is_plain = isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        no_action = np.zeros(space.shape) if is_plain else None
        self._keep(obs=given[0], info=given[1], action=no_action, reward=None, terminated=False)

    def _step(self, action: Any) -> bool:
        given = self._running("step", lambda: self._env.step(copy.deepcopy(action)))
        if not isinstance(given, tuple) or len(given) != 5:
            raise RewardKGError(
                "the environment's `step` must give an observation, a reward, terminated, truncated and an info, "
                "as Gymnasium's API asks"
            )
        if (reward := heap.as_table(given[1])) is None or np.size(as_numpy(reward)) != 1:
            raise RewardKGError(
                f"the environment's `step` must give one number as its reward, and gave {given[1]!r:.60}"
            )
        ended = bool(given[2])
        self._keep(obs=given[0], info=given[4], action=action, reward=as_numpy(reward).item(), terminated=ended)
        return ended or bool(given[3])

    def _keep(self, **given: Any) -> None:
        self._latest.update(given)
        info = given["info"] if isinstance(given["info"], dict) else {}
        self.infos.append({key: np.array(as_numpy(one)) for key, one in info.items() if is_numeric(one)})
        for slot, series in self.series.items():
            series.take(fetch(slot))

    @staticmethod
    def _running(method: str, work: Any) -> Any:
        try:
            return work()
        except Exception as fault:  # the user's code may raise anything
            raise RewardKGError(
                f"the environment crashed in `{method}`: {cause_of(fault)}{place_of(fault)}; importing steps it with "
                "random actions from its action space, so mend that first"
            ) from fault
