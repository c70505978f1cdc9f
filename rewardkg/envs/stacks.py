"""Look into an environment: its wrappers, and the single environments of a batch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, TypeVar

import gymnasium
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv, VectorWrapper

Env = TypeVar("Env")
_MARK = "_is_rewardkg_simulator"


def as_simulator(env: Env) -> Env:
    """Say that a spec is written for this environment as it is, with its wrappers, so that `wrap` accepts them.

    Args:
        env: A Gymnasium `Env` or `VectorEnv`. Its signals are read from what it gives, and the spec's `dt` is trusted.

    Returns:
        The same environment.
    """
    recorder = outer_recorder(env) if isinstance(env, gymnasium.Env) else None
    setattr(recorder.env if recorder else env, _MARK, True)
    return env


def is_marked(layer: Any) -> bool:
    return _MARK in vars(layer)


def layers(env: Any) -> Iterator[Any]:
    """List an environment's layers, from the outermost wrapper to the simulator, or to the batch of them."""
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from layers(env.env)


@contextlib.contextmanager
def members(env: Any) -> Iterator[list[gymnasium.Env[Any, Any]]]:
    """The single environments of a batch. For those in other processes, one of each kind is made here."""
    base = env.unwrapped
    with contextlib.ExitStack() as made:
        if isinstance(base, AsyncVectorEnv):
            makers = dict(zip(base.call("__str__"), base.env_fns, strict=True))
            yield [made.enter_context(make()) for make in makers.values()]
        else:
            yield list(getattr(base, "envs", ())) if isinstance(base, VectorEnv) else []


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    stated = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))


def is_recorder(layer: Any) -> bool:
    """Say whether a wrapper records episodes.

    It goes by name, so that Gymnasium's single and vector wrappers and Stable-Baselines3's are known without an import.
    """
    return any(kind.__name__ in ("Monitor", "RecordEpisodeStatistics") for kind in type(layer).__mro__)


def outer_recorder(env: gymnasium.Env[Any, Any]) -> gymnasium.Wrapper[Any, Any, Any, Any] | None:
    """Find the last of the outermost episode recorders. The reward is paid beneath it, so that they log it."""
    found = None
    for layer in layers(env):
        if not is_recorder(layer):
            break
        found = layer
    return found
