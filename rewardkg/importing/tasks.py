"""`import`: a task's reward as a spec, verified on a rollout."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rewardkg.common.findings import RewardKGError, import_extra
from rewardkg.common.privacy import within_project
from rewardkg.importing.writer import SpecWriter, skeleton
from rewardkg.simulators.verify import verify
from rewardkg.spec.authors import default_author
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources
from rewardkg.spec.user_code import allow_imports_beside
from rewardkg.verdicts.verification import Verification

if TYPE_CHECKING:
    from rewardkg.importing.managers import Imported

_MJLAB_ENVIRONMENTS = 16
OBJECTIVE_COMMENT = """\
TODO: this part is yours to write. Until a metric has a target, a policy can get no verdict. For example:
  metrics:
    survival: {expr: 1, over: sum, at_least: 900}"""


@dataclass(frozen=True)
class Import:
    spec: RewardSpec
    opaque: Mapping[str, str]  # each term that has no formula, and why
    notes: list[str]
    verification: Verification


def import_reward(env: Any, options: Mapping[str, Any] | None = None, *, gamma: float | None = None) -> RewardSpec:
    """Read a simulator's reward and endings as a spec, as `rewardkg import` does. This runs the simulator's code.

    Warnings name the terms that are opaque, and all that was assumed. `rewardkg.save` writes the result.

    Args:
        env: `gymnasium:ID` or `mjlab:TASK`; a manager-based environment, which is not stepped or changed; or a
            Gymnasium `Env`, which is reset and stepped.
        options: For a task that is given by name, as `--option` takes them.
        gamma: The discount that you train with.

    Raises:
        RewardKGError: If the simulator cannot be made, or is of a kind that cannot be read.
    """
    if isinstance(env, str):
        imported = import_task(env, options or {}, gamma)
    elif options:
        raise RewardKGError("`options` are for a task that is given by name; this one has been made already")
    elif hasattr(getattr(env, "unwrapped", env), "reward_manager"):
        from rewardkg.importing.managers import import_managers

        return announced(import_managers(env, getattr(getattr(env.unwrapped, "spec", None), "id", "task"), gamma))
    else:
        imported = _from_live_env(env, gamma)
    for finding in imported.verification.findings:
        warnings.warn(finding.message, stacklevel=2)
    return announced(imported)


def announced(imported: Import | Imported) -> RewardSpec:
    for name, cause in imported.opaque.items():
        warnings.warn(f"the term `{name}` is opaque, because {cause}", stacklevel=3)
    for note in imported.notes:
        warnings.warn(note, stacklevel=3)
    return imported.spec


def split_source(source: str) -> tuple[str, str]:
    kind, _, task = source.strip().partition(":")
    if kind.lower() == "isaaclab":
        raise RewardKGError(
            "Isaac Lab runs only inside its own app, so in your script call "
            "rewardkg.integrations.isaaclab.import_reward(env), and rewardkg.save"
        )
    if kind.lower() not in ("mjlab", "gymnasium") or not task.strip():
        raise RewardKGError(
            f"cannot import `{source}`; write mjlab:TASK or gymnasium:ID, or in Python use rewardkg.trace"
        )
    return kind.lower(), task.strip()


def import_task(source: str, options: Mapping[str, Any], gamma: float | None = None) -> Import:
    kind, task = split_source(source)
    options = {key: _portable(value) for key, value in options.items()}
    return (_from_mjlab if kind == "mjlab" else _from_gymnasium)(task, options, gamma)


def _portable(option: Any) -> Any:
    """A file of the project is written from the working folder, so that the spec can be recorded and shared."""
    is_path = isinstance(option, str) and Path(option).is_absolute() and Path(option).exists()
    return f"./{inside}" if is_path and (inside := within_project(option)) else option


def _from_mjlab(task: str, options: Mapping[str, Any], gamma: float | None) -> Import:
    from rewardkg.simulators.managers.mjlab_tasks import gamma_of, made

    allow_imports_beside(None)
    with made(task, _MJLAB_ENVIRONMENTS, options) as env:
        from rewardkg.importing.managers import import_managers

        arguments = (
            env,
            task.rpartition(":")[2],
            gamma_of(task) if gamma is None else gamma,
            {"mjlab": task, "options": options},
        )
        imported = import_managers(*arguments)
        verification = verify(imported.spec, env=env)
        if verification.unexplained:
            cause = "its traced formula differed from it on a rollout"
            imported = import_managers(*arguments, dict.fromkeys(verification.unexplained, cause))
            verification = verify(imported.spec, env=env)
    return Import(imported.spec, imported.opaque, imported.notes, verification)


def _from_gymnasium(task: str, options: Mapping[str, Any], gamma: float | None) -> Import:
    from rewardkg.simulators.gym.factory import make_one

    simulator = {"gymnasium": task, "options": options}
    with contextlib.closing(
        make_one(validate(RewardSpec, skeleton("task") | {"environment": simulator}, Sources()))
    ) as env:
        return _scaffolded(env, task, simulator, gamma, is_live=False)


def _from_live_env(env: Any, gamma: float | None) -> Import:
    if not isinstance(env, import_extra("gymnasium", "sim").Env):
        raise RewardKGError(f"cannot import a {type(env).__name__}; for a reward function, use rewardkg.trace")
    return _scaffolded(env, getattr(env.spec, "id", type(env.unwrapped).__name__), {}, gamma, is_live=True)


def _scaffolded(env: Any, task: str, simulator: dict[str, Any], gamma: float | None, is_live: bool) -> Import:
    from rewardkg.importing.scaffold import declared_by

    data = skeleton(task.rpartition(":")[2], default_author())
    if gamma is not None:
        data["return"]["gamma"] = gamma
    declared, notes = declared_by(env.unwrapped if is_live else env)
    names = SpecWriter({})
    signals = {names.name(["own_reward"]): {"from": "reward", "kind": "reward"}}
    for origin, keys in declared["signals"].items():
        words = re.findall(r"\w+", origin)
        is_keyed = len(words) > 1 and not words[1].isdigit()
        signals[names.name(["_".join(words[is_keyed:]), "_".join(words)])] = {"from": origin, **keys}
    cause = "it is the task's own reward, as one number; write its terms in its place, and `verify` them"
    data["provenance"]["source"] = f"Imported from {task}"
    data["environment"] = simulator | declared | {"signals": signals}
    data["base"] = {"original": {"expr": "own_reward", "description": f"Opaque, because {cause}."}}
    spec = validate(RewardSpec, data, Sources())
    if gamma is None:
        notes.append(f"a task does not say its gamma, so that is {spec.return_.gamma}; set the one that you train with")
    return Import(spec, {"original": cause}, notes, verify(spec, steps=400, env=env if is_live else None))
