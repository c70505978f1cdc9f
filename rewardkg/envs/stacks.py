"""The wrappers that an environment has already. Some of them only work outside the reward."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit

from rewardkg.compiler.reward import CompiledReward
from rewardkg.findings import RewardKGError

# By name, so that Gymnasium's single and vector wrappers and Stable-Baselines3's are all known without an import.
_RECORDERS = ("Monitor", "RecordEpisodeStatistics")
_NORMALISERS = {"NormalizeObservation": "obs", "NormalizeReward": "reward"}


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the simulator. A synchronous batch goes on into its first environment."""
    yield env
    if isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield from layers(env.env)
    elif isinstance(env, SyncVectorEnv):
        yield from layers(env.envs[0])


def _is_a(layer: Any, *names: str) -> bool:
    return any(kind.__name__ in names for kind in type(layer).__mro__)


def outer_recorder(env: gymnasium.Env[Any, Any]) -> gymnasium.Wrapper[Any, Any, Any, Any] | None:
    """Of the episode recorders that are outermost, the last. The reward is paid beneath it, so that they log it."""
    found = None
    for layer in layers(env):
        if not _is_a(layer, *_RECORDERS):
            break
        found = layer
    return found


def check_inner_wrappers(env: Any, reward: CompiledReward) -> None:
    """Refuse those that would change the pay, and warn of those that would log another reward."""
    signals = reward.spec.environment.signals
    for layer in layers(env):
        name = type(layer).__name__
        advice = f"wrap first, as in {name}(rewardkg.wrap(env, spec))"
        if _is_a(layer, *_RECORDERS):
            warnings.warn(f"{name} is inside `wrap`, so it logs the simulator's own reward; {advice}", stacklevel=4)
        if _is_a(layer, "Autoreset"):
            raise RewardKGError(f"{name} is inside `wrap`, which would then miss the start of an episode; {advice}")
        if _is_a(layer, "DictInfoToList"):
            raise RewardKGError(f"{name} is inside `wrap`, which reads and adds to `info` as a dictionary; {advice}")
        for normaliser, root in _NORMALISERS.items():
            changed = [signal for signal in reward.signals if (signals[signal].from_ or "").startswith(root)]
            if changed and _is_a(layer, normaliser):
                raise RewardKGError(f"{name} is inside `wrap`, so `{changed[0]}` would be read normalised; {advice}")


def allow_steps(env: Any, max_steps: int | None) -> None:
    """Raise the task's registered time limit to the spec's. A shorter one that the user chose stays, with a warning."""
    base = env.unwrapped
    if not max_steps:
        return
    if isinstance(base, SyncVectorEnv):
        for one in base.envs:
            allow_steps(one, max_steps)
    elif isinstance(base, VectorEnv):
        if hasattr(base, "get_attr"):  # its environments are in other processes
            base = base.get_attr("spec")[0]
        _warn_if_shorter(getattr(base, "max_episode_steps", None), max_steps)
    else:
        registered = gymnasium.registry.get(base.spec.id) if base.spec else None
        for layer in layers(env):
            if isinstance(layer, TimeLimit):
                if registered and layer._max_episode_steps == registered.max_episode_steps:
                    layer._max_episode_steps = max(layer._max_episode_steps, max_steps)
                    layer._cached_spec = None
                _warn_if_shorter(layer._max_episode_steps, max_steps)


def _warn_if_shorter(limit: int | None, max_steps: int) -> None:
    if limit and limit < max_steps:
        warnings.warn(
            f"the environment cuts episodes at {limit} steps, before the spec's `max_steps` of {max_steps}; "
            f"make it with max_episode_steps={max_steps}",
            stacklevel=5,
        )
