"""Make the environments that a spec names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from rewardkg.envs.divergence import DivergenceGuard
from rewardkg.envs.importing import allow_imports_beside, names_modules
from rewardkg.envs.stacks import layers, outer_recorder
from rewardkg.envs.taps import tapped
from rewardkg.envs.wrappers import RewardWrapper
from rewardkg.findings import RewardKGError
from rewardkg.registration import QUADRUPED
from rewardkg.spec.environment import Environment
from rewardkg.spec.models import RewardSpec

EnvFactory = Callable[[], gymnasium.Env[Any, Any]]


def make_batch(
    spec: RewardSpec, count: int, threads: int = 0, factory: EnvFactory | None = None
) -> VectorEnv[Any, Any, Any]:
    """Environments that never reset by themselves, so that each episode's last state can be read.

    `factory` makes one simulator, in place of the spec's `gymnasium` id.
    """
    declared = spec.environment
    if names_modules(spec):
        allow_imports_beside(spec)
    if factory is not None:
        return _side_by_side([_from_factory(factory, declared) for _ in range(count)])
    if declared.mjlab:
        raise RewardKGError("an mjlab task is trained by its own trainer; see rewardkg.integrations.mjlab.attach")
    if declared.gymnasium is None:
        raise RewardKGError("the spec's environment has no `gymnasium` id, so there is nothing to run")
    options: dict[str, Any] = {"max_episode_steps": declared.max_steps} if declared.max_steps else {}
    options |= declared.options
    try:
        if declared.gymnasium == QUADRUPED and not declared.wrappers:
            options = {"threads": threads, **options, "autoreset_mode": AutoresetMode.DISABLED}
            return DivergenceGuard(gymnasium.make_vec(QUADRUPED, count, **options))
        simulators = [gymnasium.make(declared.gymnasium, **options) for _ in range(count)]
    except RewardKGError:
        raise
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError) as fault:
        raise RewardKGError(f"cannot make `{declared.gymnasium}`: {fault}") from fault
    return _side_by_side([tapped(one, declared) if declared.wrappers else one for one in simulators])


def _side_by_side(envs: list[gymnasium.Env[Any, Any]]) -> VectorEnv[Any, Any, Any]:
    def maker(env: gymnasium.Env[Any, Any]) -> EnvFactory:
        return lambda: env

    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise RewardKGError("`env` gave the same environment twice; it must make a new one on each call")
    return DivergenceGuard(SyncVectorEnv(list(map(maker, envs)), autoreset_mode=AutoresetMode.DISABLED))


def _from_factory(factory: EnvFactory, declared: Environment) -> gymnasium.Env[Any, Any]:
    """The function that a trainer uses will do: its `wrap` is taken out, and what is around that is kept."""
    if not callable(factory):
        raise RewardKGError(f"`env` is a function that makes one environment, as `lambda: ...`, not {factory}")
    env = factory()
    if not isinstance(env, gymnasium.Env):
        raise RewardKGError(f"`env` must make one Gymnasium Env, but made a {type(env).__name__}")
    if recorder := outer_recorder(env):
        env = recorder.env
    stack = list(layers(env))
    for depth, layer in enumerate(stack):
        if isinstance(layer, RewardWrapper):
            unpaid = tapped(layer.simulator, declared)
            if depth == 0:
                return unpaid
            stack[depth - 1].env = unpaid
            return env
    return tapped(env, declared) if declared.wrappers else env
