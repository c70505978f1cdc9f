"""What a Stable-Baselines3 model trained in, from its live environment or from `RewardCallback`'s stamp."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.common.known_wrappers import changed_by
from rewardkg.simulators.gym.factory import creator_of
from rewardkg.simulators.policies.preprocessing import STACK, Training
from rewardkg.simulators.setups import Setup, noticeable, options_of, vec_layers, wrapper_names
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources

_STAMP = "rewardkg_trained_on"


def training_in(env: Any) -> Training:
    inner = wrapper_names(env.env_method("__str__", indices=0)[0])
    parts: dict[str, Any] = {}
    if "NormalizeObservation" in inner:
        parts["NormalizeObservation"] = env.get_attr("obs_rms", 0)[0]
    names = list(inner)
    for layer in vec_layers(env):
        if "norm_obs" not in vars(layer):
            names.append(type(layer).__name__)
        elif layer.norm_obs:
            names.append("VecNormalize")
            parts["VecNormalize"] = layer
        if type(layer).__name__ == STACK:
            parts[STACK] = layer.stacked_obs.n_stack
    return Training(dataclasses.replace(_task_of(env.unwrapped, inner), wrappers=noticeable(names)), parts)


def _task_of(batch: Any, wrappers: list[str]) -> Setup:
    if hasattr(batch, "envs"):
        simulator = batch.envs[0].unwrapped
        if simulator.spec is None:  # a class most often keeps its arguments under their names
            arguments = inspect.signature(type(simulator)).parameters
            kept = {name: value for name, value in vars(simulator).items() if name in arguments}
            return Setup(None, {name: text for name, text in options_of(type(simulator), kept).items() if name in kept})
        task = simulator.spec
    else:
        # A spec that holds a function cannot be pickled, and asking for it would kill the user's worker.
        is_plain = all(_holds_no_function(name) for name in wrappers)
        if not is_plain or (task := batch.get_attr("spec", 0)[0]) is None:
            return Setup(None, None)
    with contextlib.suppress(ImportError, AttributeError):
        return Setup(task.id, options_of(creator_of(task), task.kwargs))
    return Setup(task.id)


def _holds_no_function(wrapper: str) -> bool:
    is_ours = wrapper in ("RewardWrapper", "_BeneathRecorder")
    return is_ours or (
        changed_by("gymnasium.", wrapper) is not None and not wrapper.startswith(("Transform", "RecordV"))
    )


@dataclasses.dataclass(frozen=True, repr=False)
class _WhenSaved:
    """Is pickled as the plain dictionary that it then gives, so a model's file needs no rewardkg to open."""

    make: Callable[[], dict[str, Any]]

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.make(),)


def stamp_of(spec: RewardSpec, env: Any, monitor_state: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    training = training_in(env)
    assert training.setup
    setup = {key: getattr(training.setup, key) for key in ("task", "options", "wrappers")}
    return {
        "spec": spec.model_dump_json(exclude_defaults=True),
        "setup": setup,
        "frames": training.parts.get(STACK),
        "monitor": _WhenSaved(monitor_state),
    }


def stamp(model: Any, facts: Mapping[str, Any]) -> None:
    """Leave on a model the reward and the environment that it is training under. Saving the model keeps them."""
    setattr(model, _STAMP, {**facts, "steps": int(model.num_timesteps)})


def _current_stamp(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Empty if it has trained further without the callback. A checkpoint may be saved one step ahead of the stamp."""
    found = data.get(_STAMP)
    return found if found and 0 <= data["num_timesteps"] - found["steps"] <= data["n_envs"] else {}


def stamped_reward(data: Mapping[str, Any]) -> RewardSpec | None:
    found = _current_stamp(data)
    return validate(RewardSpec, json.loads(found["spec"]), Sources()) if found else None


def stamped_monitor(data: Mapping[str, Any]) -> Mapping[str, Any] | None:
    state = _current_stamp(data).get("monitor")
    return state.make() if isinstance(state, _WhenSaved) else state


def saved_training(data: Mapping[str, Any]) -> Training:
    """A saved model keeps no statistics, but may show that it was trained with some."""
    if setup := (found := _current_stamp(data)).get("setup"):
        known = Setup(setup["task"], setup["options"], tuple(setup["wrappers"]))
        return Training(known, {STACK: found["frames"]} if found["frames"] else {})
    seen = data["observation_space"]
    if "buffer_size" in data:  # an off-policy algorithm keeps its last raw observation in any case
        return Training(
            doubt="is of an off-policy algorithm, and does not show whether it was trained under VecNormalize"
        )
    if data.get("_last_original_obs") is not None:
        return Training(doubt="was trained under VecNormalize, which may have normalised its observations")
    if isinstance(seen, spaces.Box) and seen.dtype == np.float32 and np.isinf([seen.low, seen.high]).all():
        return Training(
            doubt="has the space that Gymnasium's NormalizeObservation gives, and may have trained behind it"
        )
    return Training()
