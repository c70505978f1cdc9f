"""The parts of a spec that code can supply, as flat entries that can be compared one key at a time."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

import numpy as np

from rewardkg.expr import syntax
from rewardkg.source.modules import short_hash
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.yaml_writer import as_data

Key = tuple[str, str]  # a section and a name
Entries = dict[Key, dict[str, Any]]
EXPRESSIONS = ("expr", "potential", "when", "update")
# The code owns these. Any other key is the user's, even where `import` made a first guess at it.
OF_THE_CODE = (*EXPRESSIONS, "weight", "per", "after_clip", "value", "from", "shape", "labels", "code", "initial")
SETTINGS = {
    "dt": ("environment", "dt"),
    "max_steps": ("environment", "max_steps"),
    "time_limit": ("environment", "time_limit"),
    "clip": ("clip",),
    "gamma": ("return", "gamma"),
}


def entries_of(spec: RewardSpec) -> Entries:
    """Without the keys that have their defaults, but for a term's weight."""
    data = as_data(spec)
    environment = data["environment"]
    sections = {
        "terms": {name: {"weight": 1.0} | data[role][name] for role, name, _ in spec.terms()},
        "parameters": {
            name: one if isinstance(one, dict) and "unit" in one else {"value": one}
            for name, one in (environment.get("parameters", {}) | data.get("parameters", {})).items()
        },
        "define": {name: {"expr": text} for name, text in spec.define.items()},
        "memory": data.get("memory", {}),
        "signals": environment.get("signals", {}),
        "endings": environment.get("endings", {}),
        "settings": {},
    }
    for name, (*holder, key) in SETTINGS.items():
        if (value := (data[holder[0]] if holder else data).get(key)) is not None:
            sections["settings"][name] = {"value": value}
    return {(section, name): keys for section, entries in sections.items() for name, keys in entries.items()}


def token(key: str, value: Any) -> str | None:
    """Short text that is equal just where two values are. Only a number's can be read back.

    A number is in scientific notation, so that a search and replace in the spec leaves it alone.
    """
    if value is None:
        return None
    if isinstance(value, int | float) and key in ("weight", "value"):
        return np.format_float_scientific(float(value) + 0.0, trim="-")
    if key in EXPRESSIONS:
        with contextlib.suppress(syntax.ExpressionError):
            value = syntax.unparse(syntax.parse(value))
    elif key == "description":  # an opaque term's names a line, which a new comment moves
        value = re.sub(r"line \d+", "", value)
    return short_hash(json.dumps(value, sort_keys=key != "value"), 5)


def tokens(keys: dict[str, Any]) -> dict[str, str]:
    return {key: found for key, value in keys.items() if (found := token(key, value))}


def number_in(token: str | None) -> float | None:
    return float(token) if token and re.fullmatch(r"-?[\d.]+e[+-]\d+", token) else None
