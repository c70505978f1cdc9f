"""A flag for each setting of the built-in PPO."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from rewardkg.training.settings import Settings, flag


def with_ppo_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command takes them as `**flags`, where one that was not given is None."""
    signature = inspect.signature(command, eval_str=True)
    parameters = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    for field in dataclasses.fields(Settings):
        kind: Any = int if field.type == "int" else float
        option = typer.Option(
            flag(field.name),
            help=f"PPO: {field.metadata['meaning']}  [default: {field.default:g}]",
            show_default=False,
        )
        annotation = Annotated[kind | None, option]
        parameters.append(
            inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        )
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
