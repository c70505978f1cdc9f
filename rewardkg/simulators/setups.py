"""What stands between a task and a policy, so that the one it was trained in can be held to the one it is judged in."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rewardkg.common.known_wrappers import changed_by
from rewardkg.common.patching import replaced
from rewardkg.source.identity import SimulatorCode

NORMALISERS = ("NormalizeObservation", "VecNormalize")
# These leave alone what a policy sees and does. Stable-Baselines3 moves an image's channels by itself.
_UNSEEN = {"RewardWrapper", "_BeneathRecorder", "ActionMasker", "VecMonitor", "VecCheckNan", "VecTransposeImage"}
_UNSEEN |= {"VecVideoRecorder", "DictInfoToList", "VectorRewardWrapper", "_Skippable"}
_HARMLESS = (set[str](), {"reward"})
_OF_DRAWING = re.compile(r"render.*|width|height|(default_)?camera.*|screen.*")


@dataclass(frozen=True)
class Setup:
    task: str | None = None  # its Gymnasium id
    options: Mapping[str, str] | None = field(default_factory=dict)  # as text; None if they could not be asked for
    wrappers: tuple[str, ...] = ()  # the names of those that a policy would notice, innermost first
    blank_normaliser: str | None = None  # one that had no statistics, and so was switched off
    is_users: bool = False  # whether the user gave it as `env`
    code: SimulatorCode | None = None  # if it is the user's own


def noticeable(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in names if name not in _UNSEEN and changed_by("gymnasium.", name) not in _HARMLESS)


def wrapper_names(description: str) -> list[str]:
    """Innermost first, from `str(env)`, which is all that an environment in another process can safely be asked."""
    return re.findall(r"<(\w+)(?=<\w+[< ])", description)[::-1]


def options_of(creator: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, str]:
    """Give a simulator's options with the defaults filled in, so that one that is written out makes no difference."""
    defaults = {}
    with contextlib.suppress(TypeError, ValueError):  # compiled code has no signature
        parameters = inspect.signature(creator).parameters.values()
        defaults = {one.name: one.default for one in parameters if one.default is not one.empty}
    texts = {name: _as_text(value) for name, value in (defaults | dict(given)).items()}
    return {name: text for name, text in texts.items() if " at 0x" not in text and not _OF_DRAWING.fullmatch(name)}


def _as_text(value: Any) -> str:
    if hasattr(value, "tolist"):
        return _as_text(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_as_text, value))}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_as_text(value[key])}" for key in sorted(value, key=str)) + "}"
    return f"{value:.12g}" if type(value) in (int, float) else repr(value)


def freeze_normalisers(layers: Iterable[Any], undo: contextlib.ExitStack) -> str | None:
    """Keep judging from changing their statistics. Gives the name of one that has none, and now changes nothing."""
    blank = None
    for layer in layers:
        own = vars(layer)
        if "_update_running_mean" in own:
            undo.enter_context(replaced(layer, "_update_running_mean", False))
        elif "ret_rms" in own:
            undo.enter_context(replaced(layer, "training", False))
        statistics = own.get("obs_rms")
        parts = statistics.values() if isinstance(statistics, Mapping) else [statistics]
        if statistics is not None and own.get("norm_obs", True) and all(part.count < 1 for part in parts):
            blank = type(layer).__name__
            if "norm_obs" in own:
                undo.enter_context(replaced(layer, "norm_obs", False))
    return blank


def vec_layers(env: Any) -> list[Any]:
    """The wrappers around a Stable-Baselines3 batch, innermost first."""
    return [*vec_layers(env.venv), env] if "venv" in vars(env) else []
