"""A Stable-Baselines3 model, or its zip. Opening a zip unpickles it, which runs code."""

from __future__ import annotations

import inspect
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rewardkg.common.findings import RewardError, import_extra
from rewardkg.simulators.policies.policy import Origin, Policy, Stated, file_hash
from rewardkg.simulators.policies.preprocessing import Training, advice_on_shape, preprocessing
from rewardkg.simulators.policies.sb3_training import saved_training, stamped_monitor, stamped_reward, training_in
from rewardkg.simulators.protocol import Simulator, to_numpy
from rewardkg.simulators.rollout import Act
from rewardkg.source.modules import short_hash
from rewardkg.verdicts.training_records import Watched

_PACKAGE = "stable-baselines3"
_FAMILIES = {name.lower(): name for name in ("ARS", "CrossQ", "DQN", "QRDQN", "SAC", "TD3", "TQC")}
_FAMILIES |= {"maskable": "MaskablePPO", "recurrent": "RecurrentPPO"}
_SETTINGS = (
    *("gamma", "learning_rate", "n_envs", "n_steps", "batch_size", "n_epochs", "gae_lambda", "ent_coef", "vf_coef"),
    *("max_grad_norm", "buffer_size", "learning_starts", "tau", "gradient_steps"),
)


class SB3Policy(Policy):
    """A Stable-Baselines3 model, which acts deterministically."""

    takes = ("normalize", "frame_stack")

    def __init__(self, network: Any, origin: Origin, training: Training, stated: Stated) -> None:
        super().__init__(origin)
        self._network, self._training, self._stated = network, training, stated

    def start(self, simulator: Simulator) -> Act:
        network, name = self._network, self.origin.name or "the model"
        if network.action_space != simulator.action_space:
            raise RewardError(
                f"{name} was trained on the actions {network.action_space}, not {simulator.action_space}; "
                + advice_on_shape(0, 0)
            )
        prepared, space = preprocessing(name, self._training, self._stated, simulator)
        if not _is_same_view(network.observation_space, space):
            advice = advice_on_shape(*(math.prod(one.shape or ()) for one in (network.observation_space, space)))
            raise RewardError(
                f"{name} was trained on the observations {network.observation_space}, not {space}; {advice}"
            )
        is_masked = "action_masks" in inspect.signature(network.predict).parameters
        if is_masked and not simulator.has_masks:
            raise RewardError(
                f"{name} was trained with action masks, and the environment has no `action_masks`; give as `env` the "
                "function that made it, with its ActionMasker (--env module:function)"
            )
        hidden_state = None  # of a recurrent policy

        def act(observations: Any) -> Any:
            nonlocal hidden_state
            masks = {"action_masks": to_numpy(simulator.action_masks())} if is_masked else {}
            actions, hidden_state = network.predict(prepared(observations), hidden_state, deterministic=True, **masks)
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


def from_model(model: Any, stated: Stated) -> SB3Policy:
    version = import_extra("stable_baselines3", "sb3").__version__
    training = saved_training(vars(model)) if model.get_env() is None else training_in(model.get_env())
    return SB3Policy(model.policy, _origin(vars(model), type(model).__name__, version), training, stated)


def from_zip(path: Path, stated: Stated) -> SB3Policy:
    saving = import_extra("stable_baselines3.common.save_util", "sb3")
    try:
        with zipfile.ZipFile(path) as archive:
            version = archive.read("_stable_baselines3_version").decode().strip()
        data, parameters, _ = saving.load_from_zip_file(path, device="cpu")
        options = dict(data["policy_kwargs"]) | ({"use_sde": True} if data.get("use_sde") else {})
        if "n_delta" not in data:  # ARS follows no gradient
            options["lr_schedule"] = lambda _: 0.0
        network = data["policy_class"](data["observation_space"], data["action_space"], **options)
        network.load_state_dict(parameters["policy"])
    except Exception as fault:  # unpickling may raise anything
        raise RewardError(f"{path} is not a model that Stable-Baselines3 can load: {str(fault)[:300]}") from None
    origin = _origin(data, _algorithm(data), version)
    origin.name = path.name
    origin.sha256 = file_hash(path)
    return SB3Policy(network, origin, saved_training(data), stated)


def _algorithm(data: Mapping[str, Any]) -> str:
    """A zip does not say, but its policy's module and its settings do."""
    modules = [kind.__module__.split(".") for kind in data["policy_class"].__mro__]
    family = next((part for module in modules for part in module if part in _FAMILIES), None)
    if family:
        return "DDPG" if family == "td3" and data.get("policy_delay") == 1 else _FAMILIES[family]
    return "TRPO" if "cg_max_steps" in data else "PPO" if "clip_range" in data else "A2C"


def _origin(data: Mapping[str, Any], algorithm: str, version: str) -> Origin:
    settings = {name: data[name] for name in _SETTINGS if type(data.get(name)) in (int, float)}
    return Origin(
        trainer=f"{_PACKAGE} {algorithm}".strip(),
        seed=None if data.get("seed") is None else int(data["seed"]),
        steps=int(data.get("num_timesteps", 0)),
        settings=settings,
        packages={_PACKAGE: version},
        trained_on=stamped_reward(data),
        watched=Watched.from_data(state["record"]) if (state := stamped_monitor(data)) else None,
        training=short_hash(str(data["start_time"]), 12) if data.get("start_time") else None,
    )
