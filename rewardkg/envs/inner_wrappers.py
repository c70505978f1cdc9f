"""Which wrappers may stand between a simulator and its reward: only those that are known to leave its signals alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.vector import VectorWrapper

from rewardkg.common.findings import RewardKGError
from rewardkg.common.known_wrappers import changed_by
from rewardkg.compiler.reward import CompiledReward
from rewardkg.envs.stacks import is_marked, is_recorder, layers
from rewardkg.spec.origins import parse_origin

_NEVER_INSIDE = {
    "Autoreset": "which would then miss the start of an episode",
    "DictInfoToList": "which reads and adds to `info` as a dictionary",
}


def check_inner_wrappers(env: Any, reward: CompiledReward) -> None:
    """Raises RewardKGError for a wrapper of `env` that may change what the reward reads."""
    signals = reward.spec.environment.signals
    read = {parse_origin(signals[name].from_ or "action").root: name for name in reward.signals}
    for layer in added_by_the_user(env):
        name = type(layer).__name__
        if name in _NEVER_INSIDE:
            raise RewardKGError(f"{name} is inside `wrap`, {_NEVER_INSIDE[name]}; {_advice(layer)}")
        changed = changes(layer)
        if changed is None:
            cause = "it is not known to leave each step as it is"
        elif changed & read.keys():
            cause = f"it changes what `{read[min(changed & read.keys())]}` is read from"
        else:
            continue
        raise RewardKGError(
            f"{name} is inside `wrap`, and {cause}; {_advice(layer)}. "
            f"If the spec is written for what {name} gives, say so with rewardkg.as_simulator(env)"
        )


def refuse_inner_recorders(env: Any) -> None:
    """A trainer would plot the simulator's own reward as the spec's, and keep the model that is best by it."""
    for layer in filter(is_recorder, added_by_the_user(env)):
        raise RewardKGError(
            f"{type(layer).__name__} is inside `wrap`, so it would log the simulator's own reward; {_advice(layer)}"
        )


def _advice(layer: Any) -> str:
    return f"wrap first, as in {type(layer).__name__}(rewardkg.wrap(env, spec))"


def changes(layer: Any) -> set[str] | None:
    """Say which of obs, action and reward a wrapper changes. None if it could be anything."""
    step, reset = (next(kind for kind in type(layer).__mro__ if name in vars(kind)) for name in ("step", "reset"))
    changed = changed_by(step.__module__, step.__name__)
    if changed is None:
        return None
    at_reset = changed_by(reset.__module__, reset.__name__)
    return changed | ({"obs", "info"} if at_reset is None else at_reset)


def added_by_the_user(env: Any) -> Iterator[Any]:
    """Wrappers that a task is registered with, or that its own entry point adds, are the task."""
    task = getattr(env.unwrapped.spec, "id", None)
    registered = gymnasium.registry.get(task) if task else None
    own = [wrapper.name for wrapper in registered.additional_wrappers] if registered else []
    entry_point = getattr(registered, "entry_point", None)
    made_by = str(getattr(entry_point, "__name__", entry_point)).rpartition(":")[2]
    may_wrap_itself = entry_point is not None and made_by != type(env.unwrapped).__name__
    for layer in layers(env):
        name = type(layer).__name__
        if is_marked(layer) or (may_wrap_itself and name in ("OrderEnforcing", "PassiveEnvChecker")):
            return
        if name in own:
            own.remove(name)
        elif isinstance(layer, gymnasium.Wrapper | VectorWrapper):
            yield layer
