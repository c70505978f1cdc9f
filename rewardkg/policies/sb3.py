"""A Stable-Baselines3 model, or its zip. Opening a zip unpickles it, which runs code."""

from __future__ import annotations

import json
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.findings import RewardError, RewardKGError, import_extra
from rewardkg.policies.policy import Act, AnyPolicy, Origin, file_hash
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources

_PACKAGE = "stable-baselines3"
_STAMP = "rewardkg_trained_on"
_SETTINGS = (
    *("gamma", "learning_rate", "n_envs", "n_steps", "batch_size", "n_epochs", "gae_lambda", "ent_coef", "vf_coef"),
    *("max_grad_norm", "buffer_size", "learning_starts", "tau", "gradient_steps"),
)


class SB3Policy(AnyPolicy):
    """It acts deterministically. `normaliser` is the VecNormalize that it was trained under, if any."""

    def __init__(self, network: Any, origin: Origin, normaliser: Any = None) -> None:
        super().__init__(origin)
        self._network = network
        self._normaliser = normaliser

    def acting_in(self, observation_space: Any, action_space: Any) -> Act:
        advice = "give the spec the `wrappers` that it was trained with, or pass the function that made them as `env`"
        if self._network.action_space != action_space:
            raise RewardError(
                f"the model was trained on the actions {self._network.action_space}, not {action_space}; {advice}"
            )
        seen = self._network if self._normaliser is None else self._normaliser
        if not _is_same_view(seen.observation_space, observation_space):
            raise RewardError(
                f"the model was trained on the observations {seen.observation_space}, not {observation_space}; {advice}"
            )
        hidden_state = None  # of a recurrent policy

        def act(observations: Any) -> Any:
            nonlocal hidden_state
            if self._normaliser is not None:
                observations = self._normaliser.normalize_obs(observations)
            actions, hidden_state = self._network.predict(observations, hidden_state, deterministic=True)
            return actions

        return act


def _is_same_view(trained: spaces.Space[Any], given: spaces.Space[Any]) -> bool:
    """Stable-Baselines3 moves an image's channels to the front by itself."""
    if isinstance(trained, spaces.Dict) and isinstance(given, spaces.Dict):
        return trained.keys() == given.keys() and all(_is_same_view(trained[key], given[key]) for key in trained)
    if isinstance(given, spaces.Box) and given.dtype == np.uint8 and len(given.shape) == 3:
        height, width, channels = given.shape
        return trained.shape in (given.shape, (channels, height, width))
    return trained == given


def from_model(model: Any, normalize: Path | None = None) -> SB3Policy:
    version = import_extra("stable_baselines3", "sb3").__version__
    origin = _origin(vars(model), type(model).__name__, version)
    if model.get_vec_normalize_env() is not None and not normalize:
        return SB3Policy(model.policy, origin, model.get_vec_normalize_env())
    return _normalised("the model", vars(model), model.policy, origin, normalize, model.get_env() is not None)


def from_zip(path: Path, normalize: Path | None = None) -> SB3Policy:
    saving = import_extra("stable_baselines3.common.save_util", "sb3")
    try:
        with zipfile.ZipFile(path) as archive:
            version = archive.read("_stable_baselines3_version").decode().strip()
        data, parameters, _ = saving.load_from_zip_file(path, device="cpu")
        options = dict(data["policy_kwargs"]) | ({"use_sde": True} if data.get("use_sde") else {})
        network = data["policy_class"](data["observation_space"], data["action_space"], lambda _: 0.0, **options)
        network.load_state_dict(parameters["policy"])
    except Exception as fault:  # unpickling may raise anything
        raise RewardError(f"{path} is not a model that Stable-Baselines3 can load: {str(fault)[:300]}") from None
    origin = _origin(data, _algorithm(data), version)
    origin.name = path.name
    origin.sha256 = file_hash(path)
    return _normalised(str(path), data, network, origin, normalize, has_env=False)


def _algorithm(data: Mapping[str, Any]) -> str:
    """A zip does not say, but its policy's module and its settings do."""
    family = data["policy_class"].__module__.split(".")[-2:][0]
    if family == "td3" and data.get("policy_delay") == 1:
        return "DDPG"
    if family in ("sac", "td3", "dqn", "tqc", "qrdqn"):
        return str(family.upper())
    if "clip_range" in data:
        return "PPO"
    return "A2C" if family == "common" else ""


def _origin(data: Mapping[str, Any], algorithm: str, version: str) -> Origin:
    settings = {name: data[name] for name in _SETTINGS if type(data.get(name)) in (int, float)}
    return Origin(
        trainer=f"{_PACKAGE} {algorithm}".strip(),
        seed=None if data.get("seed") is None else int(data["seed"]),
        steps=int(data.get("num_timesteps", 0)),
        settings=settings,
        packages={_PACKAGE: version},
        trained_on=_stamped_reward(data),
    )


def stamp(model: Any, spec_as_json: str) -> None:
    """Leave on a model the reward that it is training under. Saving the model keeps it."""
    setattr(model, _STAMP, {"spec": spec_as_json, "steps": int(model.num_timesteps)})


def _stamped_reward(data: Mapping[str, Any]) -> RewardSpec | None:
    """None if it has trained further without the callback. A checkpoint may be saved one step ahead of the stamp."""
    found = data.get(_STAMP)
    if not found or not 0 <= data["num_timesteps"] - found["steps"] <= data["n_envs"]:
        return None
    return validate(RewardSpec, json.loads(found["spec"]), Sources())


def _normalised(
    model: str, data: Mapping[str, Any], network: Any, origin: Origin, normalize: Path | None, has_env: bool
) -> SB3Policy:
    """A model keeps no statistics, but may show that it was trained with some."""
    if normalize:
        is_declined = str(normalize) == "none" and not normalize.exists()
        return SB3Policy(network, origin, None if is_declined else _load_normaliser(normalize))
    if "buffer_size" in data:  # an off-policy algorithm keeps its last raw observation in any case
        if not has_env:
            raise RewardKGError(
                f"{model} is of an off-policy algorithm, and does not show whether it was trained under VecNormalize; "
                "give the file that `VecNormalize.save` wrote, as --normalize FILE, or else --normalize none"
            )
    elif data.get("_last_original_obs") is not None:
        raise RewardKGError(
            f"{model} was trained under VecNormalize, whose statistics it does not hold; give the file that "
            "`VecNormalize.save` wrote, as --normalize FILE, or --normalize none if only rewards were normalised"
        )
    return SB3Policy(network, origin)


def _load_normaliser(path: Path) -> Any:
    data = path.read_bytes()
    try:
        normaliser = pickle.loads(data)
    except Exception:  # unpickling may raise anything
        normaliser = None
    if not hasattr(type(normaliser), "normalize_obs"):
        raise RewardError(f"{path} is not a file that `VecNormalize.save` wrote")
    return normaliser
