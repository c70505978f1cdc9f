"""Show a model the observations as its training did: normalised by its own statistics, and stacked."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.common.findings import RewardError, RewardKGError, SpecNotFound, import_extra
from rewardkg.simulators.policies.policy import Stated, observation_space_of, refuse_blank_normaliser
from rewardkg.simulators.protocol import Simulator
from rewardkg.simulators.setups import NORMALISERS, Setup

STACK = "VecFrameStack"
Stage = Callable[[Any], Any]
_GIVE_ENV = "give as `env` the environment that it trained in, or the function that made it (--env module:function)"


@dataclass
class Training:
    """What is known of the environment that a model trained in."""

    setup: Setup | None = None
    parts: dict[str, Any] = field(default_factory=dict)  # by a wrapper's name: its statistics, or its number of frames
    doubt: str | None = None  # where the setup is unknown, why it may have had a normaliser


def preprocessing(model: str, training: Training, stated: Stated, simulator: Simulator) -> tuple[Stage, Any]:
    """Give, for one batch of episodes, the way from the simulator's observations to the model's, and the space of
    those.
    """
    space, parts = observation_space_of(simulator), dict(training.parts)
    is_declined = str(stated.normalize) == "none" and not Path("none").exists()
    if stated.normalize is not None:
        parts = {name: part for name, part in parts.items() if name not in NORMALISERS}
        parts |= {} if is_declined else _statistics(Path(stated.normalize))
    if stated.frame_stack:
        parts[STACK] = stated.frame_stack

    has_normaliser = any(name in NORMALISERS for name in simulator.setup.wrappers)
    if training.setup:
        names = _lacking(model, training.setup, simulator.setup)
    elif training.doubt and stated.normalize is None and not has_normaliser:
        raise RewardKGError(
            f"{model} {training.doubt}; give its statistics as --normalize FILE, or else --normalize none"
        )
    else:
        names = [name for name in (*NORMALISERS, STACK) if name in parts and name not in simulator.setup.wrappers]
        if "VecNormalize" in names and parts["VecNormalize"].observation_space.shape != space.shape:
            names.reverse()  # it normalised whole stacks
    if stated.normalize is not None and not is_declined and not any(name in NORMALISERS for name in names):
        raise RewardKGError("the model needs no more normalising than the environment does; leave out --normalize")
    if not any(name in NORMALISERS for name in names) and not is_declined:
        refuse_blank_normaliser(simulator)

    stages = []
    for name in names:
        if name in parts:
            stage, space = _STAGES[name](parts[name], space, simulator.num_envs)
            stages.append(stage)
        elif not is_declined:
            raise RewardKGError(
                f"{model} was trained under {name}, whose statistics it does not hold; give the file that has them as "
                f"--normalize FILE, or {_GIVE_ENV}"
            )
    return lambda observations: _through(stages, observations), space


def _through(stages: Sequence[Stage], observations: Any) -> Any:
    for stage in stages:
        observations = stage(observations)
    return observations


def _lacking(model: str, trained: Setup, judged: Setup) -> list[str]:
    """The outermost wrappers of training that the simulator lacks. The user answers for the rest of an `env`."""
    if not judged.is_users:
        _refuse_other_task(model, trained, judged)
    present = [place for place, name in enumerate(trained.wrappers) if name in judged.wrappers]
    absent = {place: name for place, name in enumerate(trained.wrappers) if name not in judged.wrappers}
    for place, name in absent.items():
        if place < max(present, default=0) if name in _STAGES else not judged.is_users:
            raise RewardKGError(f"{model} was trained behind {name}, which this environment lacks; {_GIVE_ENV}")
    if not judged.is_users and (added := [name for name in judged.wrappers if name not in trained.wrappers]):
        raise RewardKGError(f"{model} was trained without {added[0]}, which the spec adds; {_GIVE_ENV}")
    return [name for name in absent.values() if name in _STAGES]


def _refuse_other_task(model: str, trained: Setup, judged: Setup) -> None:
    if trained.task and judged.task and trained.task != judged.task:
        raise RewardKGError(f"{model} was trained on {trained.task}, and the spec names {judged.task}; {_GIVE_ENV}")
    if trained.options is None or judged.options is None:
        raise RewardKGError(f"the options that {model} was trained with are hidden in other processes; {_GIVE_ENV}")
    for name in sorted(trained.options.keys() & judged.options.keys()):
        if trained.options[name] != judged.options[name]:
            raise RewardKGError(
                f"{model} was trained with {name}={trained.options[name]}, and the spec's simulator has "
                f"{judged.options[name]}; set it under the spec's `options`, or {_GIVE_ENV}"
            )


def _statistics(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise SpecNotFound(f"{path}: no such file")
    try:
        loaded = pickle.loads(path.read_bytes())
    except Exception:  # unpickling may raise anything
        loaded = None
    if hasattr(type(loaded), "normalize_obs"):
        return {"VecNormalize": loaded}
    if hasattr(loaded, "mean") and hasattr(loaded, "count"):
        return {"NormalizeObservation": loaded}
    raise RewardError(
        f"{path} is not a file that `VecNormalize.save` wrote, or NormalizeObservation's `obs_rms`, pickled"
    )


def _vec_normalize(normaliser: Any, space: Any, count: int) -> tuple[Stage, Any]:
    if spaces.flatdim(normaliser.observation_space) != spaces.flatdim(space):
        raise RewardError(f"the statistics are of the observations {normaliser.observation_space}, not {space}")
    return normaliser.normalize_obs, normaliser.observation_space


def _normalize_observation(statistics: Any, space: Any, count: int) -> tuple[Stage, Any]:
    if np.shape(statistics.mean) != space.shape:
        raise RewardError(f"the statistics are of observations of shape {np.shape(statistics.mean)}, not of {space}")
    deviation = np.sqrt(statistics.var + 1e-8)
    return lambda seen: np.float32((seen - statistics.mean) / deviation), spaces.Box(-np.inf, np.inf, space.shape)


def _frame_stack(frames: int, space: Any, count: int) -> tuple[Stage, Any]:
    stack = import_extra("stable_baselines3.common.vec_env", "sb3").StackedObservations(count, frames, space)
    is_started = False

    def stacked(observations: Any) -> Any:
        nonlocal is_started
        was_started, is_started = is_started, True
        return (
            stack.update(observations, np.zeros(count, bool), [{}] * count)[0]
            if was_started
            else stack.reset(observations)
        )

    return stacked, stack.stacked_observation_space


_STAGES: dict[str, Callable[[Any, Any, int], tuple[Stage, Any]]] = {
    "VecNormalize": _vec_normalize,
    "NormalizeObservation": _normalize_observation,
    STACK: _frame_stack,
}


def advice_on_shape(wanted: int, given: int) -> str:
    """Say what to try for a model that takes `wanted` values, where an observation has `given`."""
    if given and wanted > given and wanted % given == 0:
        return f"if it was trained under VecFrameStack, say --frame-stack {wanted // given}; or else {_GIVE_ENV}"
    return f"give the spec the `wrappers` that it was trained with, or {_GIVE_ENV}"
