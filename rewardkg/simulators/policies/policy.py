"""What every kind of policy has in common, and the policy that is a function."""

from __future__ import annotations

import copy
import dis
import hashlib
import inspect
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardKGError
from rewardkg.simulators.protocol import Simulator, to_numpy
from rewardkg.simulators.rollout import Act
from rewardkg.spec.models import RewardSpec
from rewardkg.verdicts.training_records import Watched

_WRITES = {"STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR"}


@dataclass
class Origin:
    """What is known of where a policy, or a log of one, came from."""

    trainer: str
    name: str | None = None
    sha256: str | None = None
    seed: int | None = None
    steps: int | None = None
    settings: dict[str, float] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    run: str | None = None  # the recorded run that trained it
    trained_on: RewardSpec | None = None
    watched: Watched | None = None  # if a monitor rode in its training
    training: str | None = None  # the same for the checkpoints of one training, where no monitor says so


@dataclass(frozen=True)
class Stated:
    """What the user says of a policy, where its file cannot show it."""

    normalize: Any = None  # a file of statistics, or "none"
    frame_stack: int | None = None
    action_scale: str | None = None
    trainer: str | None = None

    def __post_init__(self) -> None:
        if self.frame_stack is not None and not (isinstance(self.frame_stack, int) and 1 <= self.frame_stack <= 1000):
            raise RewardKGError(f"`frame_stack` must be a whole number from 1 to 1,000, not {self.frame_stack!r}")
        if self.action_scale not in (None, "bounds", "none"):
            raise RewardKGError(f'`action_scale` is "bounds" or "none", not {self.action_scale!r}')

    @property
    def given(self) -> list[str]:
        return [name for name in ("normalize", "frame_stack", "action_scale") if getattr(self, name) is not None]


class Policy:
    """Anything that gives actions. Its `notes` say how its outputs were taken, where that was in doubt."""

    takes: tuple[str, ...] = ()  # of `Stated`

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.notes: set[str] = set()

    def start(self, simulator: Simulator) -> Act:
        """Give the function that acts for a new batch of episodes.

        Raises RewardKGError if it would not see the simulator as it did in training.
        """
        raise NotImplementedError


class FunctionPolicy(Policy):
    def __init__(self, act: Act, name: str | None = None) -> None:
        is_rsl_rl = type(getattr(act, "__self__", act)).__module__.startswith("rsl_rl")
        trainer = "rsl_rl" if is_rsl_rl else "unknown (a Python function)"
        super().__init__(Origin(trainer, name or getattr(act, "__name__", type(act).__name__)))
        self._act = act
        self._reset = getattr(act, "reset", None) or getattr(getattr(act, "__self__", None), "reset", None)
        self._first: tuple[Any, Any] | None = None  # observations, and the actions for them

    def start(self, simulator: Simulator) -> Act:
        refuse_blank_normaliser(simulator)
        if self._reset:
            self._reset()
        elif self._first and not np.array_equal(to_numpy(self._act(self._first[0])), self._first[1], equal_nan=True):
            raise RewardKGError(
                "the policy carries state from one batch of episodes into the next; give it a `reset()` that clears "
                "it, as in `policy.reset = clear`"
            )
        return self._act if self._reset or not _may_keep_state(self._act) else self._noting_the_first

    def _noting_the_first(self, observations: Any) -> Any:
        seen = None if self._first else copy.deepcopy(observations)
        actions = self._act(observations)
        if seen is not None and (hasattr(actions, "shape") or isinstance(actions, list)):
            self._first = seen, to_numpy(actions).copy()
        return actions


def _may_keep_state(act: Any) -> bool:
    """By its code, so that one that only draws random numbers is not taken for it."""
    function = act if inspect.isroutine(act) else getattr(act, "forward", act.__call__)
    return hasattr(function, "__code__") and any(one.opname in _WRITES for one in dis.get_instructions(function))


def refuse_blank_normaliser(simulator: Simulator) -> None:
    if name := simulator.setup.blank_normaliser:
        raise RewardKGError(
            f"the environment's {name} has no statistics, so the policy would not see what it was trained on; "
            "give as `env` the one that it trained in, or a function that loads them. "
            "The built-in PPO needs no such wrapper"
        )


def observation_space_of(simulator: Simulator) -> Any:
    if simulator.observation_space is None:
        raise RewardKGError(
            f"this policy must be held to an `observation_space`, and {type(simulator).__name__} has none"
        )
    return simulator.observation_space


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
