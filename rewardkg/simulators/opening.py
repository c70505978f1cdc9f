"""Whatever a user gives as `env`, or a spec names, as a `Simulator`. Only here is its kind asked."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from rewardkg.checking.api import CheckedReward
from rewardkg.common.findings import RewardKGError
from rewardkg.compiler.state import SignalNames, signal_names
from rewardkg.simulators.protocol import Simulator
from rewardkg.source.identity import code_of
from rewardkg.spec.origins import parse_origin
from rewardkg.spec.user_code import allow_imports_beside, imported

_SMALLEST_MJLAB_BATCH = 16  # it costs little more than one environment, and has more of the terrain


@contextlib.contextmanager
def open_simulator(
    reward: CheckedReward, env: Any, width: int, threads: int = 0, reads_all: bool = False
) -> Iterator[Simulator]:
    """What is made here has `width` environments, and is closed. What the user holds is left as it was.

    `reads_all` adds the signals that the spec declares and does not use.
    """
    declared = reward.spec.environment
    needs = _every_signal(reward) if reads_all else signal_names(reward.resolved)
    with contextlib.ExitStack() as undo:
        if env is not None:
            simulator = _given(env, needs, width, undo)
        elif declared.mjlab:
            from rewardkg.simulators.managers.mjlab_tasks import made

            allow_imports_beside(reward.spec)
            made_here = undo.enter_context(made(declared.mjlab, max(width, _SMALLEST_MJLAB_BATCH), declared.options))

            from rewardkg.simulators.managers.simulator import ManagerSimulator

            simulator = ManagerSimulator(made_here, needs, undo, is_ours=True)
        elif declared.gymnasium:
            from rewardkg.simulators.gym.opening import named_by_spec

            simulator = named_by_spec(needs, width, threads, undo)
        else:
            raise RewardKGError(
                "the spec's environment has no `gymnasium` or `mjlab` id, so there is nothing to run; give it one, "
                "or `gymnasium: module:Class`, or pass the simulator as `env` (--env module:function). "
                "`replay` and `evaluate --log` take a log instead"
            )
        task = None if env is not None else declared.mjlab or declared.gymnasium
        undo.callback(setattr, simulator, "setup", simulator.setup)
        code = code_of(simulator.code_parts(), task)
        simulator.setup = dataclasses.replace(simulator.setup, is_users=env is not None, code=code)
        yield simulator


def _given(env: Any, needs: SignalNames, width: int, undo: contextlib.ExitStack) -> Simulator:
    if isinstance(env, str):
        if ":" not in env:
            raise RewardKGError(f"`env` is module:function, not `{env}`; a task's id goes in the spec's `gymnasium`")
        allow_imports_beside(needs.spec)
        env = imported(env.replace(".py:", ":"))
    make = env if isinstance(env, type) or (callable(env) and not hasattr(env, "step")) else None
    if make:
        env = make()
        undo.callback(getattr(env, "close", lambda: None))
    if isinstance(env, Simulator):
        if lacking := [name for name in ("num_envs", "action_space") if not hasattr(env, name)]:
            raise RewardKGError(f"{type(env).__name__} is a Simulator, and must set `{lacking[0]}`")
        return env
    if hasattr(getattr(env, "unwrapped", env), "reward_manager"):
        from rewardkg.simulators.managers.simulator import ManagerSimulator

        return ManagerSimulator(env, needs, undo)
    from rewardkg.simulators.gym.opening import given_by_user

    return given_by_user(env, make, needs, width, undo)


def _every_signal(reward: CheckedReward) -> SignalNames:
    """An `info` key may be missing from some steps, so only those that are used are read."""
    used, declared = signal_names(reward.resolved), reward.spec.environment
    more = [
        name
        for name, signal in declared.signals.items()
        if signal.from_ and parse_origin(signal.from_).root in ("obs", "env", "action")
    ]
    at_reset = [name for name in more if declared.initial(name) is None]
    return SignalNames(used.spec, (*dict.fromkeys([*used.signals, *more]),), (*{*used.reset_signals, *at_reset},))
