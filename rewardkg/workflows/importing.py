"""`import`: a task's reward as a spec, verified on a rollout."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rewardkg import api
from rewardkg.audit.verification import Verification
from rewardkg.findings import RewardKGError, import_extra
from rewardkg.privacy import within_project
from rewardkg.spec.authors import default_author
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources
from rewardkg.tracing.writing import SpecWriter, skeleton
from rewardkg.workflows.verifying import MJLAB_ENVIRONMENTS, verify, verify_in_mjlab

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


def import_task(source: str, options: Mapping[str, Any]) -> Import:
    kind, task = split_source(source)
    options = {key: _portable(value) for key, value in options.items()}
    return _from_mjlab(task, options) if kind == "mjlab" else _from_gymnasium(task, options)


def _portable(option: Any) -> Any:
    """A file of the project is written from the working folder, so that the spec can be recorded and shared."""
    is_path = isinstance(option, str) and Path(option).is_absolute() and Path(option).exists()
    return f"./{inside}" if is_path and (inside := within_project(option)) else option


def _from_mjlab(task: str, options: Mapping[str, Any]) -> Import:
    from rewardkg.managers.mjlab_tasks import gamma_of, made

    with made(task, MJLAB_ENVIRONMENTS, options) as env:
        from rewardkg.managers.importing import import_managers

        arguments = env, task.rpartition(":")[2], gamma_of(task), {"mjlab": task, "options": options}
        imported = import_managers(*arguments)
        verification = verify_in_mjlab(env, api.checked(imported.spec))
        if verification.unexplained:
            cause = "its traced formula differed from it on a rollout"
            imported = import_managers(*arguments, dict.fromkeys(verification.unexplained, cause))
            verification = verify_in_mjlab(env, api.checked(imported.spec))
    return Import(imported.spec, imported.opaque, imported.notes, verification)


def _from_gymnasium(task: str, options: Mapping[str, Any]) -> Import:
    gymnasium = import_extra("gymnasium", "train")
    from rewardkg.envs.importing import allow_imports_beside
    from rewardkg.envs.scaffolding import declared_by

    data = skeleton(task.rpartition(":")[2], default_author())
    simulator = {"gymnasium": task, "options": options}
    allow_imports_beside(validate(RewardSpec, data | {"environment": simulator}, Sources()))
    try:
        env = gymnasium.make(task, **options)
    except Exception as fault:  # a task's constructor may raise anything
        raise RewardKGError(f"cannot make `{task}`: {fault}") from fault
    with contextlib.closing(env):
        declared, notes = declared_by(env)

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
    notes.append(f"a task does not say its gamma, so that is {spec.return_.gamma}; set the one that you train with")
    return Import(spec, {"original": cause}, notes, verify(spec, steps=400))
