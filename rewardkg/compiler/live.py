"""Weights and parameters that are inputs of the kernel, so that they can change without compiling again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from rewardkg.common.findings import RewardError, RewardKGError
from rewardkg.compiler.backend import Backend, Kind
from rewardkg.expr.nodes import Array, Input, leaf
from rewardkg.spec.environment import Schedule
from rewardkg.spec.models import RewardSpec, value_of
from rewardkg.spec.overrides import Setting, find_setting
from rewardkg.spec.resolved import Resolvable, ResolvedReward, resolve_whole, resolve_with_live, spec_of
from rewardkg.spec.resolver import live_parameter

CheckSigns = Callable[[RewardSpec, Mapping[str, Any]], None]  # raises if these values break a term's `sign`


def live_settings(spec: RewardSpec, names: Iterable[str]) -> list[Setting]:
    settings = [find_setting(spec, name) for name in names]
    terms = {**spec.base, **spec.shaping}
    for name, key in settings:
        value = terms[name].weight if key == "weight" else spec.parameter(name).value
        if isinstance(value, Schedule):
            raise RewardKGError(f"`{name}` follows a schedule, so it cannot be live; give it one value in `overrides`")
    return list(dict.fromkeys(settings))


def resolved_with(reward: Resolvable, settings: Iterable[Setting]) -> ResolvedReward:
    parameters = [name for name, key in settings if key == "value"]
    if not parameters:
        return resolve_whole(reward)
    resolved = resolve_with_live(spec_of(reward), parameters)
    if resolved.findings:
        fault = resolved.findings[0]
        raise RewardKGError(f"a live parameter is read in {fault.place}, where it cannot be: {fault.message}")
    return resolved


class LiveValues:
    """The present values. The kernel takes one vector with every term's weight, then each live parameter."""

    def __init__(
        self, resolved: ResolvedReward, settings: Iterable[Setting] = (), check_signs: CheckSigns | None = None
    ) -> None:
        spec = self._spec = resolved.spec
        self.settings = list(settings)
        live_terms = {name for name, key in self.settings if key == "weight"}
        computed = [payment for payment in resolved.payments if payment.name in live_terms or not payment.is_off]
        # In this order, each sum in the total is of neighbouring rows.
        self.payments = sorted(computed, key=lambda payment: (payment.role, not payment.is_clipped))
        self.weights = leaf(Input("live", "#weights"), (len(computed),)) if live_terms else None

        self._scales = np.array([payment.fixed_scale for payment in self.payments])
        self._rows: dict[str, tuple[int, float]] = {}  # a live term's row, and what its weight is multiplied by
        self.values: dict[Setting, Any] = {}
        for row, payment in enumerate(self.payments):
            if payment.name in live_terms:
                self._rows[payment.name] = row, (spec.environment.dt or 1.0) if payment.term.per == "second" else 1.0
                self.values[Setting(payment.name, "weight")] = payment.term.weight
        self._parameters = {name: live_parameter(spec, name) for name, key in self.settings if key == "value"}
        for name in self._parameters:
            self.values[Setting(name, "value")] = np.array(value_of(spec, name), float)
        self.inputs = (*([self.weights] if self.weights else []), *self._parameters.values())
        self._by_name: dict[str, Setting] = {}
        self._check_signs = check_signs if any(term.sign for _, _, term in spec.terms()) else None
        self._sound_signs = {_signs(self.values)}

    def setting(self, name: str) -> Setting:
        if name not in self._by_name:
            setting = find_setting(self._spec, name)
            if setting not in self.values:
                raise RewardKGError(f"`{name}` is not live; compile the reward with live=[{name!r}]")
            self._by_name[name] = setting
        return self._by_name[name]

    def set(self, values: Mapping[str, Any]) -> None:
        """Nothing changes unless every value is good."""
        checked = {}
        for name, value in values.items():
            setting = self.setting(name)
            checked[setting] = self._on_host(setting, value)
        self._refuse_wrong_signs(checked)
        self.values.update(checked)
        self._scales = self._scales_with(checked)

    def _refuse_wrong_signs(self, changes: Mapping[Setting, Any]) -> None:
        """The checker is slow beside a step, so it is asked once for each pattern of signs."""
        if self._check_signs and (signs := _signs(values := {**self.values, **changes})) not in self._sound_signs:
            self._check_signs(self._spec, {str(key): np.asarray(value).tolist() for key, value in values.items()})
            self._sound_signs.add(signs)

    def arrays(self, backend: Backend, kind: Kind) -> list[Any]:
        """The kernel's inputs."""
        on_host = [self._scales] if self.weights else []
        for name in self._parameters:
            on_host.append(self.values[Setting(name, "value")])
        return [backend.from_host(backend.for_every_environment(array), kind) for array in on_host]

    def arrays_with(self, instead: Mapping[str, Any], backend: Backend, kind: Kind) -> list[Any]:
        """Give the live values as arrays, with some values replaced.

        The back end's own arrays are never read, so they may be traced.
        """
        on_host: dict[Setting, Any] = {}
        on_device: dict[Setting, Any] = {}
        for name, value in instead.items():
            setting = self.setting(name)
            if backend.is_device_array(value):
                self._check_shape(setting, tuple(value.shape))
                on_device[setting] = backend.convert(value, kind)
            else:
                on_host[setting] = self._on_host(setting, value)
        self._refuse_wrong_signs(on_host)

        arrays = []
        if self.weights:
            scales = backend.from_host(self._scales_with(on_host), kind)
            arrays.append(self._with_device_weights(backend, scales, on_device) if on_device else scales)
        for name, node in self._parameters.items():
            setting = Setting(name, "value")
            if setting in on_device:
                arrays.append(backend.xp.broadcast_to(on_device[setting], node.shape))
            else:
                arrays.append(backend.from_host(on_host.get(setting, self.values[setting]), kind))
        return [backend.for_every_environment(array) for array in arrays]

    def _scales_with(self, values: Mapping[Setting, Any]) -> Array:
        scales = self._scales.copy()
        for (name, key), value in values.items():
            if key == "weight":
                row, factor = self._rows[name]
                scales[row] = value * factor
        return scales

    def _with_device_weights(self, backend: Backend, scales: Any, values: Mapping[Setting, Any]) -> Any:
        rows = list(scales)
        for (name, key), value in values.items():
            if key == "weight":
                row, factor = self._rows[name]
                rows[row] = value * factor
        return backend.xp.stack(rows)

    def _on_host(self, setting: Setting, value: Any) -> Any:
        if setting.key == "weight" and type(value) is float and math.isfinite(value):
            return value  # the usual case, which a curriculum may bring on every step
        array = np.asarray(value.tolist() if hasattr(value, "tolist") else _evenly_nested(setting, value))
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise RewardError(f"`{setting.name}` must be set to finite numbers, not {value!r}")
        shape = self._check_shape(setting, array.shape)
        return float(array) if setting.key == "weight" else np.broadcast_to(array, shape).astype(float)

    def _check_shape(self, setting: Setting, given: tuple[int, ...]) -> tuple[int, ...]:
        shape = self._parameters[setting.name].shape if setting.key == "value" else ()
        if given not in ((), shape):
            wanted = f"has shape {list(shape)}" if shape else "is one number for the whole batch"
            raise RewardError(f"`{setting.name}` {wanted}, but was given shape {list(given)}")
        return shape


def _signs(values: Mapping[Setting, Any]) -> tuple[Any, ...]:
    return tuple((one > 0) - (one < 0) if type(one) is float else np.sign(one).tobytes() for one in values.values())


def _evenly_nested(setting: Setting, value: Any) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        raise RewardError(f"`{setting.name}` must be set to a number or to one array of numbers") from None
