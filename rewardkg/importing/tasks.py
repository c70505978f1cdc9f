"""`import`: a task's reward as a spec, verified on a rollout."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from rewardkg.common.findings import RewardKGError, import_extra
from rewardkg.common.privacy import within_project
from rewardkg.common.processes import process_pools
from rewardkg.importing.assembly import Import
from rewardkg.importing.writer import skeleton
from rewardkg.simulators.verify import verify
from rewardkg.source.loaded import absolute
from rewardkg.source.reach import is_users
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.sources import Sources
from rewardkg.spec.user_code import allow_imports_beside, is_taken

_MJLAB_ENVIRONMENTS = 16
OBJECTIVE_COMMENT = """\
TODO: this part is yours to write. Until a metric has a target, a policy can get no verdict. For example:
  metrics:
    survival: {expr: 1, over: sum, at_least: 900}"""


def import_reward(env: Any, options: Mapping[str, Any] | None = None, *, gamma: float | None = None) -> RewardSpec:
    """Read a simulator's reward and endings as a spec, as `rewardkg import` does. This runs the simulator's code.

    Warnings name the terms that are opaque, and all that was assumed. `rewardkg.save` writes the result.

    Args:
        env: `my_env.py:MyEnv`, `my_env:MyEnv`, `gymnasium:ID` or `mjlab:TASK`. Or a live environment: a Gymnasium
            `Env`, of which a copy is stepped; or one with managers, in legged_gym's style or in Isaac Lab's direct
            one, which is not stepped.
        options: For a task that is given by name, as `--option` takes them.
        gamma: The discount that you train with.

    Raises:
        RewardKGError: If the simulator cannot be made, or is of a kind that cannot be read.
    """
    if isinstance(env, str):
        imported = import_task(env, options or {}, gamma)
    elif options:
        raise RewardKGError("`options` are for a task that is given by name; this one has been made already")
    else:
        imported = import_live(env, None, gamma)
    return announced(imported)


def import_live(env: Any, name: str | None, gamma: float | None) -> Import:
    from rewardkg.importing.vectorised import import_vectorised, style_of

    base = getattr(env, "unwrapped", env)
    name = name or getattr(getattr(env, "spec", None), "id", type(base).__name__)
    if hasattr(base, "reward_manager"):
        from rewardkg.importing.managers import import_managers

        return import_managers(env, name, gamma)
    if style := style_of(base):
        return import_vectorised(base, style, name, gamma)
    if not isinstance(env, import_extra("gymnasium", "sim").Env):
        raise RewardKGError(
            f"cannot import a {type(env).__name__}, which is no Gymnasium Env and has no reward manager, "
            "`compute_reward` or `_get_rewards`; for a reward function, use rewardkg.trace"
        )
    from rewardkg.importing.gym.copies import spare_of
    from rewardkg.importing.gym.importing import import_environment

    spare, notes = spare_of(env)
    imported = import_environment(spare, name.rpartition(":")[2], {}, gamma)
    return dataclasses.replace(imported, notes=[*notes, *imported.notes])


def announced(imported: Import) -> RewardSpec:
    for finding in imported.verification.findings if imported.verification else ():
        warnings.warn(finding.message, stacklevel=3)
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
    if not kind or not task.strip():
        raise RewardKGError(
            f"cannot import `{source}`; write my_env.py:MyEnv, mjlab:TASK or gymnasium:ID, "
            "or in Python use rewardkg.trace"
        )
    if kind.lower() in ("mjlab", "gymnasium"):
        return kind.lower(), task.strip()
    module, _, name = source.strip().rpartition(":")
    if module.endswith(".py"):  # the spec names it from the working folder, so that it can be shared
        module = os.path.relpath(module)
        module = (
            Path(module).stem
            if Path(module).stem.isidentifier()
            and Path(module).name == module
            and Path(module).is_file()
            and not is_taken(Path(module))
            else module
        )
    return "gymnasium", f"{module}:{name}"


def import_task(source: str, options: Mapping[str, Any], gamma: float | None = None) -> Import:
    """A module of the user's that is loaded already may have been edited since, so it is read in a new process."""
    module = split_source(source)[1].rpartition(":")[0]
    loaded = sys.modules.get(Path(module).stem if module.endswith(".py") else module)
    is_loaded = module != "__main__" and is_users(absolute(getattr(loaded, "__file__", None) or ""))
    return import_apart(source, options, gamma) if is_loaded else _import_here(source, options, gamma)


def import_apart(
    source: str, options: Mapping[str, Any], gamma: float | None = None, folders: Sequence[Path] = ()
) -> Import:
    """Import a task in a new process, which can also import from these folders."""
    with process_pools() as start_pool:
        try:
            return start_pool(1).submit(_import_here, source, dict(options), gamma, folders).result()
        except BrokenExecutor:
            raise RewardKGError(f"the process that was reading `{source}` died; try making the task yourself") from None


def _import_here(source: str, options: Mapping[str, Any], gamma: float | None, folders: Sequence[Path] = ()) -> Import:
    sys.path += [str(folder.resolve()) for folder in folders]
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
            gamma is None,
        )
        imported = import_managers(*arguments)
        verification = verify(imported.spec, env=env)
        if verification.unexplained:
            cause = "its traced formula differed from it on a rollout"
            imported = import_managers(*arguments, dict.fromkeys(verification.unexplained, cause))
            verification = verify(imported.spec, env=env)
    return dataclasses.replace(imported, verification=verification)


def _from_gymnasium(task: str, options: Mapping[str, Any], gamma: float | None) -> Import:
    gymnasium = import_extra("gymnasium", "sim")
    from rewardkg.importing.gym.importing import import_environment
    from rewardkg.simulators.gym.factory import make_one, maker_of

    simulator = {"gymnasium": task, "options": options}
    named = validate(RewardSpec, skeleton("task") | {"environment": simulator}, Sources())
    env = make_one(named)
    if not isinstance(env, gymnasium.Env):
        raise RewardKGError(
            f"`{task}` makes a {type(env).__name__}, which is no Gymnasium Env; in Python, give a live environment "
            "to rewardkg.import_reward, or a function to rewardkg.trace"
        )
    with contextlib.closing(env):
        return import_environment(env, task.rpartition(":")[2], simulator, gamma, [maker_of(named)])
