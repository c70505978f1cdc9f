"""A manager-based environment of mjlab or Isaac Lab as a `Simulator`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import RewardKGError
from rewardkg.common.patching import replaced
from rewardkg.compiler.episodes import Episodes
from rewardkg.compiler.state import SignalNames
from rewardkg.expr.nodes import Array
from rewardkg.simulators.managers.attachment import AttachedSpec, suspended
from rewardkg.simulators.managers.paths import SignalReader, check_breakdown, computed_term, simulator_of
from rewardkg.simulators.managers.shadow import TOLERANCE
from rewardkg.simulators.managers.snapshot import restored_afterwards
from rewardkg.simulators.protocol import Signals, Simulator, to_numpy
from rewardkg.simulators.reward_checks import RewardCheck
from rewardkg.source.loaded import parts_of_simulator
from rewardkg.verdicts.verification import Verification


@dataclass(frozen=True)
class Unbounded:
    """The managers' action space. mjlab has no Gymnasium to say so with."""

    shape: tuple[int, ...]
    low: float = -np.inf
    high: float = np.inf
    dtype: Any = np.float32


class ManagerSimulator(Simulator):
    """An mjlab or Isaac Lab environment as a simulator.

    Its curricula stand still. Unless rewardkg made it, `undo` puts back its whole state.
    """

    def __init__(self, env: Any, needs: SignalNames, undo: contextlib.ExitStack, is_ours: bool = False) -> None:
        self.env, self.base, self._needs, self._is_ours = env, simulator_of(env), needs, is_ours
        base = self.base
        self.num_envs, self.max_steps = base.num_envs, base.max_episode_length
        self.action_space = Unbounded(tuple(base.action_manager.action.shape[1:]))
        own_term = functools.partial(computed_term, base)
        self._reader = SignalReader(base, needs.spec.environment, needs.signals, own_term)
        self._clock = base.common_step_counter

        device = torch.device(base.device)
        undo.enter_context(torch.random.fork_rng([device] * (device.type == "cuda")))
        # Once a trainer has stepped the environment in inference mode, its tensors can be written only in that mode.
        is_inference = getattr(base, "reset_buf", None) is not None and base.reset_buf.is_inference()
        undo.enter_context(torch.inference_mode(is_inference))
        undo.enter_context(torch.no_grad())
        undo.enter_context(suspended(base))
        if not is_ours:
            undo.enter_context(restored_afterwards(base))
        self._advance_curricula = base.curriculum_manager.compute
        undo.enter_context(replaced(base.curriculum_manager, "compute", lambda *_, **__: None))
        if not getattr(base.cfg, "auto_reset", True):
            undo.enter_context(replaced(base.cfg, "auto_reset", True))

    def code_parts(self) -> list[Any]:
        return parts_of_simulator(self.base)

    def catch_up(self, clock: int) -> None:
        """Bring a new environment's curricula to where a checkpoint's training was. A live one stays where it is."""
        if self._is_ours:
            self._clock = self.base.common_step_counter = clock
            self._advance_curricula(env_ids=self.base.episode_length_buf[:0])  # no robot's terrain moves

    def reset(self, seeds: Sequence[int]) -> tuple[Any, Signals]:
        base = self.base
        torch.manual_seed(min(seeds))
        base.common_step_counter = self._clock
        base.episode_length_buf += 1
        result = self.env.reset()
        if base.episode_length_buf.any():
            raise RewardKGError(
                f"the `reset` of {type(self.env).__name__} did not reset the simulator; give `env.unwrapped`, "
                "and a policy that takes its observations"
            )
        return result[0] if isinstance(result, tuple) else result, self._reader.read(self._needs.reset_signals)

    def step(self, actions: Any, running: Array) -> tuple[Any, Any, Any, Any, Signals]:
        manager, flags = self.base.reward_manager, self.base.termination_manager
        compute, seen = manager.compute, []

        def compute_and_read(dt: float) -> Any:
            """Only here does the simulator still show the last state of an episode."""
            total = compute(dt)
            if self.base.common_step_counter == self._clock + 1:
                check_breakdown(self.base, total)
            signals = {name: tensor.clone() for name, tensor in self._reader.read(self._needs.signals).items()}
            seen.extend([total.clone(), flags.terminated.clone(), flags.time_outs.clone(), signals])
            return total

        with replaced(manager, "compute", compute_and_read):
            observations = self.env.step(torch.as_tensor(actions, device=self.base.device))[0]
        rewards, terminated, truncated, signals = seen
        return observations, rewards, terminated, truncated, signals

    def features(self, observations: Any) -> Array:
        """The actor's group of observations, which is the first that is one vector."""
        groups = observations.values() if isinstance(observations, Mapping) else [observations]
        vectors = [group for group in groups if getattr(group, "ndim", 0) == 2]
        return to_numpy(vectors[0]) if vectors else np.zeros((self.num_envs, 0))

    @contextlib.contextmanager
    def reward_check(
        self, reward: CheckedReward, tolerance: float | None, skip: Collection[str]
    ) -> Iterator[RewardCheck]:
        guard: Any = "zero" if type(self.base.reward_manager).__module__.startswith("mjlab") else False
        allowed = TOLERANCE if tolerance is None else tolerance
        attachment = AttachedSpec(self.base, reward, "shadow", guard, tolerance=allowed, is_training=False)
        try:
            yield _TermCheck(attachment, skip)
        finally:
            attachment.detach()


@dataclass(frozen=True)
class _TermCheck:
    attachment: AttachedSpec
    skip: Collection[str]

    def take_in(self, episodes: Episodes) -> None:
        """Shadow mode has compared each term of these steps already, on the device."""

    def verification(self) -> Verification:
        return self.attachment.report(self.skip)
