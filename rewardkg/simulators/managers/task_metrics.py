"""The measures that a manager-based task keeps of itself, as functions that can be traced like its terms.

They live outside `rewardkg.importing`, whose own functions the interpreter calls and does not follow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Measure:
    """One of a task's own measures. `func` and `params` are as in a term's config."""

    name: str
    over: str
    func: Callable[..., Any]
    params: dict[str, Any] = field(default_factory=dict)
    at_most: float | None = None  # where the task itself says what success is


def measures_of(env: Any) -> Iterator[Measure]:
    metrics = getattr(env, "metrics_manager", None)
    for name, config in zip(getattr(metrics, "active_terms", ()), getattr(metrics, "_term_cfgs", ()), strict=False):
        if not config.per_substep:  # a spec sees whole steps
            yield Measure(name, config.reduce, config.func, config.params)
    for name in env.reward_manager.active_terms:
        if type(env.reward_manager.get_term_cfg(name).func).__name__ == "survival_success_rate":
            yield Measure("success_rate", "last", _survived)
    for name in getattr(env.command_manager, "active_terms", ()):
        yield from _of_command(name, env.command_manager.get_term(name))


def _of_command(name: str, command: Any) -> Iterator[Measure]:
    given, config = {"command": name}, command.cfg
    if "episode_success" in getattr(command, "metrics", ()):
        yield Measure("success_rate", "last", _has_succeeded, given)
    elif getattr(command, "_track_success", False) and hasattr(command, "_compute_success"):
        yield Measure("success_rate", "max", _is_at_pose, given)
    elif hasattr(config, "vel_xy_success_threshold"):  # Isaac Lab's success is both means within their limits
        yield Measure("error_vel_xy", "mean", _error_vel_xy, given, config.vel_xy_success_threshold)
        yield Measure("error_vel_yaw", "mean", _error_vel_yaw, given, config.vel_yaw_success_threshold)


def _survived(env: Any) -> Any:
    return env.termination_manager.time_outs


def _has_succeeded(env: Any, command: str) -> Any:
    return env.command_manager.get_term(command).episode_success > 0


def _is_at_pose(env: Any, command: str) -> Any:
    term = env.command_manager.get_term(command)
    return term._compute_success(*term._compute_error())


def _error_vel_xy(env: Any, command: str) -> Any:
    term = env.command_manager.get_term(command)
    return (term.command[:, :2] - term.robot.data.root_lin_vel_b.torch[:, :2]).norm(dim=-1)


def _error_vel_yaw(env: Any, command: str) -> Any:
    term = env.command_manager.get_term(command)
    return (term.command[:, 2] - term.robot.data.root_ang_vel_b.torch[:, 2]).abs()
