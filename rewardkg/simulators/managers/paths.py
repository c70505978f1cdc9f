"""Read a signal's `from` in a manager-based environment. A path follows attributes and keys, and names no function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.spec.environment import Environment
from rewardkg.spec.origins import Accessor, Key, Step, parse_origin

Path = tuple[Step, ...]
# Values that a contact sensor gives only by a method, which is called with the length of a step.
SENSOR_METHODS = {"first_contact": "compute_first_contact", "first_air": "compute_first_air"}
# A word in the name of an array, and the attribute of its entity that names its rows.
_ROW_NAMES = {
    "joint": "joint_names",
    "qfrc": "joint_names",
    "applied_torque": "joint_names",
    "computed_torque": "joint_names",
    "_effort": "joint_names",
    "actuator": "actuator_names",
    "body": "body_names",
    "site": "site_names",
    "geom": "geom_names",
    "target": "target_frame_names",
}


def simulator_of(env: Any) -> Any:
    """The environment inside any wrappers."""
    base = getattr(env, "unwrapped", env)
    if not all(hasattr(base, name) for name in ("reward_manager", "termination_manager", "action_manager")):
        raise RewardKGError(
            f"this needs a manager-based RL environment, and a {type(base).__name__} has no reward manager; "
            "for a reward that is one function, use rewardkg.trace"
        )
    return base


def dt_factor(env: Any) -> float:
    """What the manager multiplies each weighted term by."""
    return float(env.step_dt) if getattr(env.reward_manager, "_scale_by_dt", True) else 1.0


def check_breakdown(env: Any, total: torch.Tensor | None = None) -> None:
    """Check that the manager's terms can be read.

    Each term's value is only in a private field of the manager. `total` is what its `compute` has just given.
    """
    manager = env.reward_manager
    rates = getattr(manager, "_step_reward", None)
    is_there = isinstance(rates, torch.Tensor) and rates.shape == (env.num_envs, len(manager.active_terms))
    if is_there and total is not None:
        paid = manager._step_reward * dt_factor(env)
        is_there = not ((paid.sum(1) - total).abs() > 1e-4 * (paid.abs().sum(1) + total.abs())).any()
    if not is_there:
        kind = type(manager)
        raise RewardKGError(
            f"{kind.__module__}.{kind.__name__} does not keep each term's rate in `_step_reward`, as in mjlab 1.6 and "
            "Isaac Lab 2.3 and 3.0, so its terms cannot be read; use one of those, or a later rewardkg"
        )


def is_proxy(value: Any) -> bool:
    """Isaac Lab 3 gives each array as a proxy, whose `torch` is the tensor."""
    return isinstance(getattr(type(value), "torch", None), property)


def follow(env: Any, path: Iterable[Step]) -> Any:
    value = env
    for step in path:
        if isinstance(step, tuple):
            value = value[(slice(None), *step)]
        elif isinstance(step, Accessor):
            raise TypeError(f"`{step.method}(...)` is for the data of a single MuJoCo environment")
        elif isinstance(step, Key):
            value = value.get_term(str(step)) if hasattr(value, "get_term") else value[str(step)]
        elif step in SENSOR_METHODS and hasattr(value, SENSOR_METHODS[step]):
            value = getattr(value, SENSOR_METHODS[step])(env.step_dt)
        elif step != "torch" or not isinstance(value, torch.Tensor):
            value = getattr(value, step)
        value = value.torch if is_proxy(value) else value
    return value


def written(path: Sequence[Any]) -> str:
    return "env" + "".join(f'["{step}"]' if isinstance(step, Key) else f".{step}" for step in path)


def labels_at(env: Any, path: Path, rows: int) -> tuple[str, ...]:
    """The simulator's names for the rows of an array of an entity or a sensor, if it has any."""
    path = path[:-1] if path[-1:] == ("torch",) else path
    if len(path) < 3 or path[0] != "scene" or not all(isinstance(step, str) for step in path):
        return ()
    owner, name = follow(env, path[:2]), str(path[-1])
    if hasattr(owner, "primary_names"):
        attribute = "primary_names"
    elif hasattr(owner, "compute_first_contact"):
        attribute = "" if "history" in name else "body_names"  # there the first axis is time
    else:
        attribute = next((names for word, names in _ROW_NAMES.items() if word in name), "")
    labels = tuple(getattr(owner, attribute, None) or ())
    return labels if len(set(labels)) == len(labels) == rows else ()


class SignalReader:
    """Raises RewardError if one of the signals cannot be read as it is declared.

    `own_term` gives a term of the simulator's reward, before its weight.
    """

    def __init__(self, env: Any, declared: Environment, names: Iterable[str], own_term: Callable[[str], Any]) -> None:
        if declared.dt and abs(declared.dt - env.step_dt) > 1e-6 * env.step_dt:
            raise RewardError(f"the spec's dt is {declared.dt:g} s, but the environment's is {env.step_dt:g} s")
        check_breakdown(env)
        self._env, self._own_term = env, own_term
        self._paths: dict[str, Path] = {}
        self.own_terms: dict[str, str] = {}  # by signal
        for name in names:
            text = declared.signals[name].from_ or ("action" if declared.is_action(name) else None)
            origin = parse_origin(text) if text else None
            if origin and origin.root == "reward" and len(origin.path) == 1:
                self.own_terms[name] = str(origin.path[0])
                if origin.path[0] not in env.reward_manager.active_terms:
                    raise RewardError(f"signal `{name}` is the term `{origin.path[0]}`, which this environment lacks")
            elif origin and origin.root in ("env", "action"):
                self._paths[name] = (*(("action_manager", "action") if origin.root == "action" else ()), *origin.path)
                self._check(name, declared)
            else:
                raise RewardError(
                    f"signal `{name}` needs a `from` that this environment has: action, "
                    'reward["TERM"], or a path such as env.scene["robot"].data.joint_pos'
                )

    def _check(self, name: str, declared: Environment) -> None:
        signal, path = declared.signals[name], self._paths[name]
        try:
            value = self._at(path)
        except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as fault:
            raise RewardError(f"signal `{name}` cannot be read from `{signal.from_}`: {fault}") from None
        if tuple(value.shape) != (self._env.num_envs, *signal.shape):
            raise RewardError(
                f"signal `{name}` is declared with shape {list(signal.shape)}, "
                f"but `{signal.from_}` has shape {list(value.shape[1:])} in each environment"
            )
        actual = labels_at(self._env, path, len(signal.labels))
        if actual and actual != signal.labels and set(actual) & set(signal.labels):
            raise RewardError(f"the labels of `{name}` are not the simulator's, which are {', '.join(actual)}")

    def _at(self, path: Path) -> torch.Tensor:
        value = follow(self._env, path)
        if isinstance(value, torch.Tensor):
            return value
        if not isinstance(value, int | float):
            raise TypeError(f"it is a {type(value).__name__}, and no tensor")
        return torch.full((self._env.num_envs,), float(value), device=self._env.device)

    def read(self, names: Iterable[str]) -> dict[str, torch.Tensor]:
        return {
            name: self._at(self._paths[name]) if name in self._paths else self._own_term(self.own_terms[name])
            for name in names
        }


def called_term(env: Any, name: str) -> torch.Tensor:
    config = env.reward_manager.get_term_cfg(name)
    value: torch.Tensor = config.func(env, **config.params)
    return value.float()


def computed_term(env: Any, name: str) -> torch.Tensor:
    """After the manager's own `compute`. A term with state must not be called twice in a step."""
    manager = env.reward_manager
    weight = manager.get_term_cfg(name).weight
    if weight == 0:
        return called_term(env, name)
    value: torch.Tensor = manager._step_reward[:, manager.active_terms.index(name)] / weight
    return value
