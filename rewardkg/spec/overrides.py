"""Weights and parameters by name, and a spec with some of them replaced."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from rewardkg.common.findings import InvalidReward, RewardKGError, did_you_mean
from rewardkg.spec.environment import Signal
from rewardkg.spec.fields import shape_of
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec, sources_of, with_sources
from rewardkg.spec.sources import Document, Sources
from rewardkg.spec.yaml_reader import read_yaml


class Setting(NamedTuple):
    """A term's weight, or a parameter's value."""

    name: str
    key: Literal["weight", "value"]

    def __str__(self) -> str:
        return f"{self.name}.{self.key}"


def find_setting(spec: RewardSpec, name: str) -> Setting:
    """Find what an override's name stands for.

    `name` is a parameter's or a term's. Where it is both, it must end in `.value` or `.weight`.
    """
    settings = [Setting(parameter, "value") for parameter in (*spec.environment.parameters, *spec.parameters)]
    settings += [Setting(term, "weight") for term in {**spec.base, **spec.shaping}]
    found = [setting for setting in settings if name in (setting.name, str(setting))]
    if not found:
        hint = did_you_mean(str(name), (setting.name for setting in settings))
        raise RewardKGError(f"there is no parameter or term `{name}`" + (f"; {hint}" if hint else ""))
    if len(found) > 1:
        raise RewardKGError(f"`{name}` is a parameter and a term; write {' or '.join(map(str, found))}")
    return found[0]


def as_settings(weights: Mapping[str, Any]) -> dict[str, Any]:
    """Give weights as overrides, by names that cannot be taken for a parameter's."""
    return {str(Setting(term, "weight")): weight for term, weight in weights.items()}


def overridden(spec: RewardSpec, overrides: Mapping[str, Any] | None) -> RewardSpec:
    """Text is read as YAML. Examples and preferences are left out, since they test the values that the file has."""
    if not overrides:
        return spec
    sources = sources_of(spec)
    data = spec.model_dump(mode="json", exclude={"examples", "preferences"})
    holders = {
        "value": data["environment"]["parameters"] | data["parameters"],
        "weight": data["base"] | data["shaping"],
    }
    for name, value in overrides.items():
        setting = find_setting(spec, name)
        with _blaming(name):
            holders[setting.key][setting.name][setting.key] = _read(value)
            spec = validate(RewardSpec, data, Sources())
    return with_sources(spec, sources)


def signal_values(spec: RewardSpec, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Give the overrides that fix a signal."""
    fixed = {}
    for name, signal in spec.environment.signals.items():
        if name in overrides:
            with _blaming(name):
                fixed[name] = validate(Signal, {"initial": _read(overrides[name])}, Sources()).initial
            if shape_of(fixed[name]) not in ((), signal.shape):
                raise RewardKGError(f"cannot set `{name}`: the signal has shape {list(signal.shape)}")
    return fixed


def as_typed(name: str, text: str) -> Any:
    """A value from the command line, read as YAML."""
    with _blaming(name):
        return _read(text)


def _read(value: Any) -> Any:
    if isinstance(value, str):
        return read_yaml(Document("--set", value))
    return value.tolist() if hasattr(value, "tolist") else value


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InvalidReward as fault:
        raise RewardKGError(f"cannot set `{name}`: {fault.findings[0].message}") from None
