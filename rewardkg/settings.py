"""A project's settings: `[tool.rewardkg]` in the nearest pyproject.toml that has it."""

from __future__ import annotations

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from rewardkg.findings import RewardKGError, did_you_mean

_KEYS = ("shapes", "store")


@dataclass(frozen=True)
class Settings:
    """Each path is written relative to the pyproject.toml."""

    store: Path | None = None
    shapes: tuple[Path, ...] = ()


def cache_folder() -> Path:
    return Path(os.environ.get("REWARDKG_CACHE") or platformdirs.user_cache_dir("rewardkg"))


def folders_above(folder: Path) -> list[Path]:
    """Nearest first, and no further than the root of a git repository."""
    folders = []
    for one in (folder.resolve(), *folder.resolve().parents):
        folders.append(one)
        if os.path.exists(one / ".git"):  # noqa: PTH110 (a folder that may not be searched has none)
            break
    return folders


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
    if not isinstance(table, dict):
        raise RewardKGError(f"{file}: `tool.rewardkg` is a table, with the keys {' and '.join(_KEYS)}")
    for key in table.keys() - _KEYS:
        hint = did_you_mean(key, _KEYS) or f"its keys are {' and '.join(_KEYS)}"
        raise RewardKGError(f"{file}: [tool.rewardkg] has no key `{key}`; {hint}")
    store, shapes = table.get("store"), table.get("shapes", [])
    shapes = shapes if isinstance(shapes, list) else [shapes]
    if not isinstance(store, str | None) or not all(isinstance(one, str) for one in shapes):
        raise RewardKGError(f"{file}: under [tool.rewardkg], `store` is a path, and `shapes` a path or a list of them")
    return Settings(file.parent / store if store else None, tuple(file.parent / one for one in shapes))
