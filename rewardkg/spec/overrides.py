"""`NAME=VALUE`: a spec with one parameter or weight set for a single run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from rewardkg.findings import InvalidReward, RewardKGError, did_you_mean
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec, Signal
from rewardkg.spec.sources import Document, Sources
from rewardkg.spec.yaml_reader import read_yaml


def signal_values(spec: RewardSpec, settings: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The settings that fix a signal, and the others."""
    fixed, others = {}, []
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if equals and name in spec.environment.signals:
            with _blaming(setting):
                fixed[name] = validate(Signal, {"initial": read_yaml(Document("--set", text))}, Sources()).initial
        else:
            others.append(setting)
    return fixed, others


@contextlib.contextmanager
def _blaming(setting: str) -> Iterator[None]:
    try:
        yield
    except InvalidReward as fault:
        raise RewardKGError(f"--set {setting}: {fault.findings[0].message.split('`: ')[-1]}") from None


def overridden(spec: RewardSpec, settings: Sequence[str]) -> RewardSpec:
    """Examples and preferences are left out, since they test the values that the file has."""
    if not settings:
        return spec
    data = spec.model_dump(mode="json", exclude={"examples", "preferences"})
    slots: dict[str, tuple[dict[str, Any], str]] = {}
    for parameters in (data["environment"]["parameters"], data["parameters"]):
        slots |= {f"{name}.value": (parameter, "value") for name, parameter in parameters.items()}
    slots |= {f"{name}.weight": (term, "weight") for name, term in (data["base"] | data["shaping"]).items()}
    for setting in settings:
        name, equals, text = (part.strip() for part in setting.partition("="))
        found = [key for key in (name, f"{name}.value", f"{name}.weight") if key in slots]
        if not equals:
            raise RewardKGError(f"--set {setting}: write NAME=VALUE")
        if not found:
            hint = did_you_mean(name, (key.rpartition(".")[0] for key in slots))
            raise RewardKGError(
                f"--set {setting}: there is no parameter or term `{name}`" + (f"; {hint}" if hint else "")
            )
        if len(found) > 1:
            raise RewardKGError(f"--set {setting}: `{name}` is a parameter and a term; write {' or '.join(found)}")
        holder, key = slots[found[0]]
        with _blaming(setting):
            holder[key] = read_yaml(Document("--set", text))
            spec = validate(RewardSpec, data, Sources())
    return spec
