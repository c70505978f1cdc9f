"""A stand-in for the environment, which makes a signal of each tensor that a term reads from it."""

from __future__ import annotations

import math
import types
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from rewardkg.importing.arrays.libraries import as_numpy, shares_memory
from rewardkg.importing.formulas import Leaf, applied, reading
from rewardkg.importing.interpreter.values import Handle, Traced
from rewardkg.importing.known_ranges import range_in_managers
from rewardkg.importing.slots import Slot
from rewardkg.importing.tracing.sources import Feed, SignalSource
from rewardkg.simulators.managers.paths import SENSOR_METHODS, follow, is_proxy, labels_at, written
from rewardkg.spec.origins import Key

Path = tuple[Any, ...]
_MANAGERS = ("command_manager", "action_manager", "termination_manager")
_ACTION = ("action_manager", "action")
_EARLIER_ACTIONS = {("action_manager", "prev_action"): 1, ("action_manager", "prev_prev_action"): 2}
_FIXED_NUMBERS = ("num_", "max_episode_length", "physics_dt", "action_dim", "total_action_dim")
_FRAMES = {"_b": "body", "_w": "world"}  # as both frameworks end their names
_PLAIN = (type(None), bool, str, slice, torch.device, torch.dtype, type)


@dataclass
class EnvironmentSource(SignalSource):
    env: Any = None
    _known: dict[int, Path] = field(default_factory=dict)  # by id: what a term may have kept a reference to
    _handed_out: list[tuple[Path, Any, Traced]] = field(default_factory=list)
    _side_effect: str | None = None

    def __post_init__(self) -> None:
        self._kept_alive = []
        # Where the environment's own methods are followed, only what is in its scene is stood in for.
        for path in (one for one in _well_known(self.env) if one or self.owner is None):
            owner = follow(self.env, path)
            self._kept_alive.append(owner)
            self._known.setdefault(id(owner), path)
            for name, value in getattr(owner, "__dict__", {}).items():
                for array in (value, value.torch) if is_proxy(value) else [value] * isinstance(value, torch.Tensor):
                    self._kept_alive.append(array)
                    self._known.setdefault(id(array), (*path, name))

    @property
    def apart(self) -> Container[int]:
        return self._known

    def supply(self, value: Any, feed: Feed) -> Any:
        return self.seen(value, self._known[id(value)], feed) if id(value) in self._known else NotImplemented

    def signal_at(self, slot: Slot, shape: tuple[int, ...], is_flag: bool) -> Leaf | None:
        # No path leads from the environment to what a manager's term holds.
        return None if self.owner is None else super().signal_at(slot, shape, is_flag)

    def side_effect(self) -> str | None:
        for path, value, stand_in in self._handed_out:
            if stand_in.now.value is not value and shares_memory(value, follow(self.env, path)):
                self.note_side_effect(f"it changes `{written(path)}`")
        self._handed_out = []
        cause, self._side_effect = self._side_effect, None
        return cause

    def note_side_effect(self, cause: str) -> None:
        self._side_effect = self._side_effect or cause

    def seen(self, value: Any, path: Path, feed: Feed) -> Any:
        """What the term gets for this value of the environment."""
        if path[:2] == ("scene", "sensors") and len(path) == 3:
            path = "scene", path[2]
        if is_proxy(value):
            tensor = self._tensor(value.torch, path, feed)
            if isinstance(tensor, torch.Tensor):
                tensor.torch = tensor  # type: ignore[attr-defined]  # a term may take it as the tensor, or ask it for that
            return tensor
        if isinstance(value, torch.Tensor):
            return self._tensor(value, path, feed)
        if isinstance(value, _PLAIN) or (isinstance(value, list | tuple) and _is_plain(value)):
            return value
        if isinstance(value, int | float):
            return self._number(value, path, feed)
        return Watched(self, value, path, feed)

    def _number(self, value: float, path: Path, feed: Feed) -> Any:
        if path == ("step_dt",):
            return feed(self.signals.setdefault(path, Leaf("parameter", ["step_dt"], (), value, written="dt")), value)
        if "cfg" not in path and not str(path[-1]).startswith(_FIXED_NUMBERS):
            return feed(
                Leaf("unknown", ["unknown"], (), cause=f"it reads `{written(path)}`, a number that may change"), value
            )
        if isinstance(value, float) and math.isfinite(value):
            return feed(
                self.signals.setdefault(
                    path, Leaf("parameter", _names(path[-1:], False) + _names(path, False), (), value)
                ),
                value,
            )
        return value

    def _tensor(self, value: torch.Tensor, path: Path, feed: Feed) -> Any:
        has_rows = value.shape[:1] == (self.size,)
        is_public = all(isinstance(step, str) and not step.startswith("_") for step in path)
        if has_rows and is_public and value[0].numel():
            given = feed(self._signal(path, value), value)
            if isinstance(given, Traced):
                self._handed_out.append((path, value, given))
            return given
        if not has_rows and not value.is_floating_point():
            return value.clone()  # a list of indices
        why = "is private" if has_rows else "has no row for each environment"
        shape = tuple(value.shape[has_rows:])
        return feed(Leaf("unknown", ["unknown"], shape, cause=f"it reads `{written(path)}`, which {why}"), value)

    def _joint_limits(self, path: Path) -> Any:
        is_of_joints = path[0] == "scene" and path[2:] == ("data", "joint_pos")
        limits = getattr(self.env.scene[path[1]].data, "joint_pos_limits", None) if is_of_joints else None
        return None if limits is None else as_numpy(getattr(limits, "torch", limits))

    def _signal(self, path: Path, value: torch.Tensor) -> Leaf:
        if path not in self.signals:
            shape = tuple(value.shape[1:])
            keys: dict[str, Any] = {"from": "action" if path == _ACTION else written(path)}
            if shape and (labels := labels_at(self.env, path, shape[0])):
                keys["labels"] = labels
            if frame := _FRAMES.get(str(path[-1])[-2:]):
                keys["frame"] = frame
            if value.dtype == torch.bool:
                keys["range"] = 0, 1
            elif bounds := range_in_managers(str(path[-1]), as_numpy(value), self._joint_limits(path)):
                keys["range"] = bounds
            is_sensor = path[0] == "scene" and len(path) > 1 and path[1] in self.env.scene.sensors
            leaf = self.signals[path] = Leaf("signal", _names(path, is_sensor), shape, keys=keys)
            if path in _EARLIER_ACTIONS:
                leaf.written = reading(self._signal(_ACTION, value))
                for _ in range(_EARLIER_ACTIONS[path]):
                    leaf.written = applied("prev", shape, leaf.written)
            elif path == ("termination_manager", "terminated") and not self.env.cfg.is_finite_horizon:
                leaf.written = "terminated"
        return self.signals[path]


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, (*_PLAIN, int, float))


def _well_known(env: Any) -> Iterator[Path]:
    yield from ((), ("scene",))
    for manager in (name for name in _MANAGERS if hasattr(env, name)):
        yield (manager,)
        if manager != "termination_manager":
            yield from ((manager, Key(name)) for name in getattr(env, manager).active_terms)
    scene = env.scene
    for name in scene.keys() if hasattr(scene, "keys") else [*scene.entities, *scene.sensors]:
        yield "scene", Key(name)
        if name not in scene.sensors and hasattr(scene[name], "data"):
            yield "scene", Key(name), "data"


def _names(path: Path, sensor: bool) -> list[str]:
    """A short one, and one that says what it belongs to."""
    words = [
        str(step) for step in path if isinstance(step, Key) or step not in ("scene", "data", "actuators", *_MANAGERS)
    ]
    shortest = words[1:] if words[0] == "robot" or words[-1] == "command" else words
    if sensor and len(words) == 2:
        shortest = [words[1]] if "_" in words[1] else [words[0].rpartition("_")[2], words[1]]
    return ["_".join(shortest or words).removeprefix("robot/"), "_".join(words)]


class Watched(Handle):
    """An object of the environment. Its own methods run on this stand-in, so what they read is seen too."""

    __slots__ = ("_watched",)
    _watched: tuple[EnvironmentSource, Any, Path, Feed]

    def __init__(self, source: EnvironmentSource, target: Any, path: Path, feed: Feed) -> None:
        object.__setattr__(self, "_watched", (source, target, path, feed))

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that a term's `isinstance` holds
        return type(self._watched[1])

    def __getattr__(self, name: str) -> Any:
        source, target, path, feed = self._watched
        if not path and name in ("extras", "unwrapped"):
            return {"log": {}} if name == "extras" else self  # what a term logs is no part of the reward
        value = getattr(target, name)
        if not isinstance(value, types.MethodType):
            return source.seen(value, (*path, name), feed)
        if name in ("get_term", "get_command"):
            return lambda *args, **named: _term(self, name, *args, *named.values())
        if name in SENSOR_METHODS.values():
            return lambda *args, **named: _since_last_step(self, name, args, named)
        return types.MethodType(value.__func__, self) if value.__self__ is target else value

    def __setattr__(self, name: str, value: Any) -> None:
        source, _, path, _ = self._watched
        source.note_side_effect(f"it changes `{written((*path, name))}`")

    def __call__(self, *args: Any, **named: Any) -> Any:
        source, target, path, _ = self._watched
        source.note_side_effect(f"it calls `{written(path)}`, which could read anything")
        return target(*args, **named)

    def __getitem__(self, key: Any) -> Any:
        source, target, path, feed = self._watched
        return source.seen(target[key], (*path, Key(key) if isinstance(key, str) else key), feed)

    def __iter__(self) -> Iterator[Any]:
        target = self._watched[1]
        return (self[i] for i in range(len(target))) if isinstance(target, list | tuple) else iter(target)

    def __len__(self) -> int:
        return len(self._watched[1])

    def __bool__(self) -> bool:
        return bool(self._watched[1])

    def __contains__(self, key: Any) -> bool:
        return key in self._watched[1]

    def __eq__(self, other: object) -> bool:
        return bool(self._watched[1] == (other._watched[1] if type(other) is Watched else other))

    def __hash__(self) -> int:
        return hash(self._watched[1])


def _term(manager: Watched, method: str, name: str) -> Any:
    source, target, path, feed = manager._watched
    path = (*path, Key(name), "command") if method == "get_command" else (*path, Key(name))
    return source.seen(getattr(target, method)(name), path, feed)


def _since_last_step(sensor: Watched, method: str, args: tuple[Any, ...], named: dict[str, Any]) -> Any:
    source, target, path, feed = sensor._watched
    if [*args, *named.values()] != [source.env.step_dt]:
        cause = f"it calls `{method}` with another time than that of a step"
        value = getattr(target, method)(*args, **named)
        return feed(Leaf("unknown", ["unknown"], tuple(value.shape[1:]), cause=cause), value)
    attribute = next(short for short, whole in SENSOR_METHODS.items() if whole == method)
    return source.seen(getattr(target, method)(source.env.step_dt), (*path, attribute), feed)
