"""Read a spec's signals out of what a Gymnasium environment returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import create_empty_array

from rewardkg.common.findings import RewardError, did_you_mean
from rewardkg.expr.nodes import Array
from rewardkg.spec.environment import Environment
from rewardkg.spec.origins import Accessor, Index, Origin, Step, parse_origin

Roots = Mapping[str, Any]  # obs, info, action and reward, as far as they exist at this moment


class _NoKey(LookupError):
    pass


class SignalReader:
    """Gives float64 arrays with a batch axis, from an Env or a VectorEnv."""

    def __init__(self, env: Any, declared: Environment, needed: Iterable[str]) -> None:
        self._env, self._declared = env, declared
        self._is_vector = isinstance(env, VectorEnv)
        self._count = env.num_envs if self._is_vector else 1
        self.origins = {
            name: parse_origin(signal.from_ or "action")
            for name, signal in declared.signals.items()
            if signal.from_ or declared.is_action(name)
        }
        for name in needed:
            if name not in self.origins:
                raise RewardError(f"signal `{name}` has no `from`, so it cannot be read from an environment")
        self._slices: dict[str, tuple[str, tuple[int, ...], Any]] = {}  # a root, its shape, and an index into it
        self._check_spaces()

    def _check_spaces(self) -> None:
        prefix = "single_" if self._is_vector else ""
        for root, attribute in (("obs", "observation_space"), ("action", "action_space")):
            blank = create_empty_array(getattr(self._env, prefix + attribute), self._count)
            for name, origin in self.origins.items():
                if origin.root == root and blank is not None:
                    self._one(name, follow, blank, origin.path, True)
                    if self._is_vector and isinstance(blank, np.ndarray) and len(path := origin.path) <= 1:
                        self._slices[name] = (
                            root,
                            blank.shape,
                            (slice(None), *(path[0] if path and isinstance(path[0], tuple) else ())),
                        )

    def read(self, names: Iterable[str], roots: Roots, active: Array | None = None) -> dict[str, Array]:
        """Read some signals.

        `active` marks the environments that must have the signals. The others may get anything.
        """
        signals = {}
        for name in names:
            root, shape, index = self._slices.get(name, ("", None, None))
            if type(whole := roots.get(root)) is np.ndarray and whole.shape == shape and whole.dtype.kind in "biuf":
                signals[name] = whole[index].astype(np.float64)  # the space has vouched for this already
            else:
                signals[name] = self._one(name, self._fetch, name, roots, active)
        return signals

    def _one(self, name: str, fetch: Callable[..., Any], *args: Any) -> Array:
        signal = self._declared.signals[name]
        try:
            found = np.asarray(fetch(*args))
            if found.dtype.kind not in "biuf":
                raise TypeError("it does not hold numbers")
        except (LookupError, AttributeError, TypeError, ValueError) as fault:
            cause = fault.args[0] if fault.args else repr(fault)
            raise RewardError(f"signal `{name}` cannot be read from `{signal.from_ or 'action'}`: {cause}") from None
        if found.shape != (self._count, *signal.shape):
            raise RewardError(
                f"signal `{name}` is declared with shape {list(signal.shape)}, "
                f"but `{signal.from_ or 'action'}` has shape {list(found.shape[1:])}"
            )
        return found.astype(np.float64)

    def _fetch(self, name: str, roots: Roots, active: Array | None) -> Any:
        origin, signal = self.origins[name], self._declared.signals[name]
        if signal.default is not None:
            is_given = _has_key(roots["info"], origin.path, self._count)
            default = np.broadcast_to(signal.default, (self._count, *signal.shape))
            if not is_given.any():
                return default
            found = np.asarray(self._follow(origin, roots, is_given))
            return (
                np.where(is_given.reshape(-1, *[1] * len(signal.shape)), found, default)
                if found.shape == default.shape
                else found
            )
        try:
            return self._follow(origin, roots, active)
        except (_NoKey, AttributeError) as fault:
            if "action" not in roots:
                raise LookupError(f"{fault}; if it is first set by a step, give the signal an `initial`") from None
            if origin.root == "info":
                raise LookupError(f"{fault}; if only some steps have it, give the signal a `default`") from None
            raise

    def _follow(self, origin: Origin, roots: Roots, active: Array | None) -> Any:
        if origin.root == "env":
            return self._attribute(origin)
        if origin.root not in roots:
            raise LookupError("a reset has none; give the signal an `initial`")
        if self._is_vector:
            return follow(roots[origin.root], origin.path, batched=True, active=active)
        return [follow(roots[origin.root], origin.path)]

    def _attribute(self, origin: Origin) -> Any:
        base = self._env.unwrapped
        if isinstance(base, SyncVectorEnv):
            return [follow(one.unwrapped, origin.path, attributes=True) for one in base.envs]
        if isinstance(base, AsyncVectorEnv):
            # Asking for the attribute by its own name would call it, were it a method.
            firsts = base.call("get_wrapper_attr", origin.path[0])
            return [follow(first, origin.path[1:], attributes=True) for first in firsts]
        if not self._is_vector:
            return [follow(base, origin.path, attributes=True)]
        if hasattr(base, "single_robots") and origin.path[:2] not in base.BATCHED_ATTRIBUTES:
            return [follow(robot, origin.path, attributes=True) for robot in base.single_robots()]
        found = follow(base, origin.path, batched=True, attributes=True)
        return found if found.ndim else np.full(self._count, found)  # a setting, such as dt, is one for all


def refuse_lost_attributes(reader: Any, names: Iterable[str]) -> None:
    for name in names:
        if reader.origins[name].root == "env":
            raise RewardError(
                f"signal `{name}` is read from the environment's attributes, but under same-step autoreset "
                "an episode's last state is gone by then; use another autoreset mode, or read it from obs or info"
            )


def _has_key(info: Any, path: Iterable[Step], count: int) -> Array:
    """For each environment. In a batch's info, `_key` says which have `key`."""
    has = np.ones(count, bool)
    for step in path:
        if not isinstance(step, str) or not isinstance(info, Mapping):
            break
        if step not in info:
            return np.zeros(count, bool)
        has, info = has & info.get(f"_{step}", True), info[step]
    return has


def follow(
    value: Any,
    path: Iterable[Step],
    batched: bool = False,
    attributes: bool = False,
    active: Array | None = None,
) -> Any:
    for step in path:
        if isinstance(step, Accessor):
            if not type(value).__module__.startswith("mujoco"):
                raise TypeError(f"`{step.method}(...)` is for MuJoCo's data, and this is a {type(value).__name__}")
            value = getattr(value, step.method)(step.argument)
        elif isinstance(step, tuple):
            if batched and isinstance(value, tuple):  # a Tuple space is batched part by part
                value = value[step[0]]
                value, step = np.stack(value, axis=1) if isinstance(step[0], slice) else value, step[1:]
                if not step:
                    continue
            elif isinstance(value, tuple | list | Mapping) and len(step) == 1:
                value = value[step[0]]
                continue
            value = _indexed(_numeric(value) if batched else np.asarray(value), step, batched)
        elif isinstance(value, Mapping):
            if step not in value:
                hint = did_you_mean(step, map(str, value))
                raise _NoKey(f"there is no key `{step}`" + (f" ({hint})" if hint else ""))
            lacking = np.logical_not(value.get(f"_{step}", True))
            if batched and np.count_nonzero(lacking) and (active is None or (lacking & active).any()):
                raise _NoKey(f"not every environment gave the key `{step}`")
            value = value[step]
        elif attributes:
            value = getattr(value, step)
        else:
            raise TypeError(f"it is not a mapping, so it has no key `{step}`")
    return _numeric(value) if batched else value


def _indexed(array: Array, index: Index, batched: bool) -> Any:
    shape = array.shape[batched:]
    for part, size in zip(index, shape, strict=False):
        if not -size <= part < size if isinstance(part, int) else (part.stop or 0) > size:
            raise IndexError(f"that is outside its shape, {list(shape)}")
    if len(index) > len(shape):
        raise IndexError(f"that is too many indices for its shape, {list(shape)}")
    return array[(slice(None), *index) if batched else index]


def _numeric(value: Any) -> Any:
    """Gymnasium batches lists and NumPy booleans as objects, with None for an environment that has none."""
    if isinstance(value, tuple):
        return np.stack(value, axis=1)
    if isinstance(value, np.ndarray) and value.dtype == object:
        stand_in = next((item for item in value if item is not None), None)
        return np.array([stand_in if item is None else item for item in value])
    return np.asarray(value)
