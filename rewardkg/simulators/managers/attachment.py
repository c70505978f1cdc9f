"""Run a spec inside an environment's reward manager: beside the manager's own terms, or in their place."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Literal

import torch

from rewardkg.checking import api
from rewardkg.common.findings import RewardKGError
from rewardkg.common.patching import replaced
from rewardkg.common.ranks import Ranks
from rewardkg.compiler.results import RewardOutput
from rewardkg.compiler.reward import CompiledReward, Guard
from rewardkg.compiler.schedules import FollowsSchedules
from rewardkg.compiler.state import StateLayout
from rewardkg.simulators.managers.curricula import Curricula, refuse_other_weights
from rewardkg.simulators.managers.paths import (
    SignalReader,
    called_term,
    check_breakdown,
    computed_term,
    dt_factor,
    simulator_of,
)
from rewardkg.simulators.managers.shadow import REST, TOLERANCE, Shadow
from rewardkg.simulators.managers.stages import weight_after
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.overrides import overridden
from rewardkg.spec.resolver import SIMULATOR_TERMINATED
from rewardkg.verdicts.verification import Verification

Mode = Literal["shadow", "replace"]
_STEPS_BETWEEN_LOOKS = 100  # at what would make the host wait for the device


def _without_redundant_limit(spec: RewardSpec, env: Any) -> RewardSpec:
    """Where the environment's own time limit comes no later, the spec need not count steps."""
    declared, manager = spec.environment, env.termination_manager
    configs = map(manager.get_term_cfg, manager.active_terms)
    has_limit = any(config.time_out and getattr(config.func, "__name__", "") == "time_out" for config in configs)
    if declared.time_limit != "truncate" or not has_limit or declared.max_steps < env.max_episode_length:
        return spec
    return spec.model_copy(update={"environment": declared.model_copy(update={"max_steps": None, "time_limit": None})})


def attached_to(env: Any) -> AttachedSpec | None:
    manager = getattr(getattr(env, "unwrapped", env), "reward_manager", None)
    attachment = getattr(getattr(manager, "compute", None), "__self__", None)
    return attachment if isinstance(attachment, AttachedSpec) else None


@contextlib.contextmanager
def suspended(env: Any) -> Iterator[None]:
    """Keep steps that are no part of training from an attached spec, with its memory and its sums."""
    attachment = attached_to(env)
    if attachment:
        attachment._hooks.close()
    try:
        yield
    finally:
        if attachment:
            attachment._hook()


class AttachedSpec(FollowsSchedules):
    """A spec that runs inside a reward manager. `progress`, from 0 to 1, drives its schedules."""

    def __init__(
        self,
        env: Any,
        spec: api.Source,
        mode: Mode,
        guard: Guard,
        total_steps: int | None = None,
        tolerance: float = TOLERANCE,
        is_training: bool = True,
        live: Iterable[str] = (),
    ) -> None:
        if mode not in ("shadow", "replace"):
            raise RewardKGError(f'`mode` is "shadow" or "replace", not {mode!r}')
        env = self._env = simulator_of(env)
        manager = env.reward_manager
        if "compute" in vars(manager):
            raise RewardKGError("a spec is already attached to this environment; call `detach` on that one first")
        resolved = api.checked(spec, may_be_stale=mode == "shadow").resolved
        self.spec = resolved.spec
        self._is_training = is_training
        if mode == "replace":
            refuse_other_weights(env, self.spec)

        self._curricula = Curricula(env, self.spec)
        first = {f"{name}.weight": weight_after(0, one) for name, one in self._curricula.schedules.items()}
        paid = _without_redundant_limit(overridden(self.spec, first), env)
        self._adds_endings = resolved.terminated is not SIMULATOR_TERMINATED
        self._adds_limit = paid.environment.max_steps is not None
        computed = [resolved.terminated, *(one.raw for one in resolved.payments), *resolved.violations.values()]
        self._has_state = self._adds_limit or bool(
            StateLayout(resolved, [*computed, *resolved.measuring(*resolved.metrics)]).carried
        )
        try:
            self._reward = CompiledReward(paid, "torch", guard, is_training, [*self._curricula.live, *live])
        except RewardKGError:  # some parameter must be a constant
            self._curricula.keep_only([name for name in self._curricula.live if name.endswith(".weight")])
            self._reward = CompiledReward(paid, "torch", guard, is_training, [*self._curricula.live, *live])
        self._follow(is_training and self._reward.is_scheduled, total_steps)
        own_term = functools.partial(computed_term if mode == "shadow" else called_term, env)
        self._reader = SignalReader(env, self.spec.environment, self._reward.signals, own_term)
        if early := self._reader.own_terms.keys() & self._reward.reset_signals:
            raise RewardKGError(
                f"`prev` reads `{min(early)}`, a term that has no value at a reset; give it an `initial`"
            )
        self._restarting = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
        self._has_restarts = False
        self._is_started = False
        self._steps = 0
        self._warned: set[str] = set()
        self._shadow = Shadow(env, resolved, tolerance) if mode == "shadow" else None

        self._own_compute, self._own_reset = manager.compute, manager.reset
        self._own_process = env.action_manager.process_action
        self._undo, self._hooks = contextlib.ExitStack(), contextlib.ExitStack()
        self._undo.enter_context(self._hooks)
        self._hook()
        if mode == "replace":
            self._take_over_logging()

    def _hook(self) -> None:
        manager = self._env.reward_manager
        self._hooks.enter_context(replaced(manager, "compute", self._compare if self._shadow else self._pay))
        self._hooks.enter_context(replaced(manager, "reset", self._reset))
        self._hooks.enter_context(replaced(self._env.action_manager, "process_action", self._begin_step))

    @property
    def has_paid(self) -> bool:
        """Whether it has paid any step in place of the environment's own reward."""
        return self._shadow is None and self._steps > 0

    def detach(self) -> None:
        """Give the environment its own reward back."""
        self._undo.close()

    def report(self, skip: Collection[str] = ()) -> Verification:
        """Say, in shadow mode, how the spec and the manager have differed so far, by term. `skip` leaves terms out."""
        if self._shadow is None:
            raise RewardKGError('only mode="shadow" compares the spec with the manager')
        return self._shadow.verification(skip)

    def _take_over_logging(self) -> None:
        manager = self._env.reward_manager
        terms = self._terms = [name for _, name, _ in self.spec.terms()]
        self._sums = torch.zeros(len(terms), self._env.num_envs, device=self._env.device)
        # The manager's `_step_reward` has a column of rates for each of its own terms.
        shared = [name for name in manager.active_terms if name in terms]
        self._rows = torch.tensor([terms.index(name) for name in shared], dtype=torch.long, device=self._env.device)
        self._columns = self._rows.new_tensor([manager.active_terms.index(name) for name in shared])
        self._has_same_terms = terms == manager.active_terms
        self._dt_factor = dt_factor(self._env)
        manager._step_reward.zero_()

    def _reset(self, env_ids: Any = None) -> dict[str, Any]:
        logged: dict[str, Any] = self._own_reset(env_ids)
        if self._is_training:  # the task's curricula stand still while it is verified
            self._curricula.advance()
        ids = slice(None) if env_ids is None else env_ids
        if self._has_state:
            self._restarting[ids] = True
            self._has_restarts = True
        if self._shadow is None:
            # The manager's own sums stand still, and hold only what it paid before the spec took over.
            means = self._sums[:, ids].mean(1) / self._env.max_episode_length_s
            self._sums[:, ids] = 0
            for name, mean in zip(self._terms, means, strict=True):
                logged[f"Episode_Reward/{name}"] = logged.get(f"Episode_Reward/{name}", 0) + mean
        else:
            self._shadow.restart(ids)
            errors = zip(self._shadow.names, self._shadow.largest, strict=True)
            logged |= {f"Reward_Mismatch/{'rest' if name == REST else name}": error for name, error in errors}
        return {**logged, **self._figures()}

    def _figures(self) -> Mapping[str, torch.Tensor]:
        """More for the trainer's log."""
        return {}

    def _live_values(self) -> Mapping[str, float]:
        """Those that have changed since the last step."""
        return self._curricula.changes()

    def _on_step(self, out: RewardOutput, signals: Mapping[str, torch.Tensor], progress: float) -> None:
        """For a subclass that watches the training."""

    def _begin_step(self, action: torch.Tensor) -> Any:
        """Episodes start here, since in the manager's `reset` the simulator still shows the state before it."""
        if not self._is_started:
            sized = {"#": self._restarting.float()}  # for a reward that reads nothing at a reset
            self._reward.reset(sized | self._reader.read(self._reward.reset_signals))
        elif self._has_restarts:
            self._reward.reset(self._reader.read(self._reward.reset_signals), self._restarting)
        if self._has_restarts:
            self._restarting.zero_()
        self._is_started, self._has_restarts = True, False
        return self._own_process(action)

    def _scored(self) -> RewardOutput:
        env = self._env
        if changes := self._live_values():
            self._reward.set(changes)
        progress = self._progress_after(env.common_step_counter * env.num_envs * Ranks().count)
        self._steps += 1
        if self._is_training and self._steps % _STEPS_BETWEEN_LOOKS == 0:
            self._warn()
        flags = env.termination_manager
        signals = self._reader.read(self._reward.signals)
        out = self._reward.step(signals, flags.terminated, flags.time_outs, progress)
        self._on_step(out, signals, progress)
        return out

    def _warn(self) -> None:
        for change in self._curricula.not_followed():
            if not self._shadow:
                raise RewardKGError(f"{change}; make it a parameter of the spec, or leave the term opaque")
            warnings.warn(change, stacklevel=1)
        for finding in self.report().findings if self._shadow else ():
            if str(finding.place) not in self._warned:
                self._warned.add(str(finding.place))
                warnings.warn(f"rewardkg: {finding.message}", stacklevel=1)

    def _compare(self, dt: float) -> torch.Tensor:
        assert self._shadow
        total: torch.Tensor = self._own_compute(dt)
        if not self._steps:
            check_breakdown(self._env, total)
        self._shadow.take_in(self._scored(), total)
        return total

    def _pay(self, dt: float) -> torch.Tensor:
        env, manager = self._env, self._env.reward_manager
        out = self._scored()
        if out.terms:
            paid = torch.stack(list(out.terms.values())).float()  # [terms, envs]
            self._sums += paid
            if self._has_same_terms:
                torch.div(paid.T, self._dt_factor, out=manager._step_reward)
            else:
                manager._step_reward[:, self._columns] = paid[self._rows].T / self._dt_factor
        # The environment goes on to read these same tensors, and so resets where only the spec ends an episode.
        flags = env.termination_manager
        if self._adds_endings:
            flags.terminated.logical_or_(out.terminated > flags.time_outs)  # and not timed out
            env.reset_buf.logical_or_(out.terminated)
        if self._adds_limit:
            flags.time_outs.logical_or_(out.truncated)
            env.reset_buf.logical_or_(out.truncated)
        total: torch.Tensor = out.total.float()
        return total
