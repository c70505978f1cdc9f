"""Make a task that mjlab has registered."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import io
from collections.abc import Iterator, Mapping
from typing import Any

from rewardkg.common.findings import RewardKGError, cause_of, did_you_mean, import_extra


def _registry(task: str) -> tuple[Any, str]:
    """A task that another package registers is written `module:Id`."""
    import_extra("mjlab.tasks", "mjlab")
    registry = import_extra("mjlab.tasks.registry", "mjlab")
    module, _, name = task.rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except ImportError as fault:
            raise RewardKGError(f"cannot import `{module}`, which is to register {name}: {fault}") from fault
    if name not in registry.list_tasks():
        hint = did_you_mean(name, registry.list_tasks()) or f"it has {', '.join(registry.list_tasks())}"
        raise RewardKGError(f"mjlab has no task `{name}`; {hint}")
    return registry, name


def agent_of(task: str) -> Any:
    registry, name = _registry(task)
    return registry.load_rl_cfg(name)


def runner_class_of(task: str) -> Any:
    registry, name = _registry(task)
    return registry.load_runner_cls(name) or import_extra("mjlab.rl", "mjlab").MjlabOnPolicyRunner


def gamma_of(task: str) -> float | None:
    return getattr(getattr(agent_of(task), "algorithm", None), "gamma", None)


@contextlib.contextmanager
def made(task: str, count: int, options: Mapping[str, Any]) -> Iterator[Any]:
    """Make a task's environment, on a GPU if there is one. mjlab's own tables and Warp's messages are not printed."""
    with contextlib.redirect_stdout(io.StringIO()):
        registry, name = _registry(task)
        config = registry.load_env_cfg(name)
        for key, value in options.items():
            _set(config, key, value)
        config.scene.num_envs = count
        config.seed = 0
        device = "cuda:0" if import_extra("torch", "mjlab").cuda.is_available() else "cpu"
        try:
            env = import_extra("mjlab.envs", "mjlab").ManagerBasedRlEnv(config, device)
        except Exception as fault:  # a task's constructor may raise anything
            raise RewardKGError(
                f"mjlab cannot make `{name}`: {cause_of(fault)}. If its config lacks something, "
                "such as a motion, give it as an option: commands.motion.motion_file=FILE"
            ) from fault
        with contextlib.closing(env):
            env.reset()
            yield env


def _set(config: Any, key: str, value: Any) -> None:
    """`key` is a path of fields and entries, as in rewards.upright.weight."""
    holder = config
    for step in key.split("."):
        entries = holder if isinstance(holder, dict) else vars(holder) if dataclasses.is_dataclass(holder) else {}
        if step not in entries:
            hint = did_you_mean(step, entries)
            raise RewardKGError(f"the option `{key}` is not in the task's config" + (f"; {hint}" if hint else ""))
        holder = entries[step]
    entries[step] = value
