"""A project's settings: `[tool.rewardkg]` in the nearest pyproject.toml that has it."""

from __future__ import annotations

import os
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ValidationError

from rewardkg.common.findings import RewardKGError, did_you_mean


class Settings(BaseModel, frozen=True, extra="forbid"):
    """The settings in pyproject.toml, where each path is relative to that file."""

    store: Path | None = None
    shapes: Annotated[tuple[Path, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = ()


def folders_above(folder: Path) -> list[Path]:
    """Nearest first, and no further than the root of a git repository."""
    folders = []
    for one in (folder.resolve(), *folder.resolve().parents):
        folders.append(one)
        if os.path.exists(one / ".git"):  # noqa: PTH110 (a folder that may not be searched has none)
            break
    return folders


def project_folder(folder: Path = Path()) -> Path:
    """The root of the git repository that holds a folder, or else the working folder."""
    top = folders_above(folder)[-1]
    return top if (top / ".git").exists() else Path.cwd()


def settings_for(folder: Path) -> Settings:
    for file in (above / "pyproject.toml" for above in folders_above(folder)):
        try:
            text = file.read_text(encoding="utf-8-sig") if os.path.isfile(file) else ""  # noqa: PTH113
            table = tomllib.loads(text).get("tool", {}).get("rewardkg") if "rewardkg" in text else None
        except ValueError as fault:
            raise RewardKGError(f"{file}: {fault}") from None
        if table is not None:
            return _read(file, table)
    return Settings()


def _read(file: Path, table: object) -> Settings:
    try:
        written = Settings.model_validate(table)
    except ValidationError as faults:
        fault = faults.errors()[0]
        if fault["type"] == "extra_forbidden":
            key = str(fault["loc"][0])
            hint = did_you_mean(key, Settings.model_fields) or "its keys are shapes and store"
            raise RewardKGError(f"{file}: [tool.rewardkg] has no key `{key}`; {hint}") from None
        raise RewardKGError(
            f"{file}: [tool.rewardkg] is a table, in which `store` is a path, and `shapes` a path or a list of them"
        ) from None
    store = file.parent / written.store if written.store else None
    return Settings(store=store, shapes=tuple(file.parent / one for one in written.shapes))
