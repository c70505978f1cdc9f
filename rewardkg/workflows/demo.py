"""The demo's reward, `walk`, before and after the edit that a user would make."""

from __future__ import annotations

from pathlib import Path

from rewardkg.library import bundled


def _as_walk(name: str) -> str:
    text = bundled("reward")[name].read_text(encoding="utf-8")
    return text[text.index("rewardkg: 1") :].replace(f"name: {name}", "name: walk")


def write_hack(path: Path) -> None:
    path.write_text(
        _as_walk("quadruped-hack") + "allow: {blind-to-objective: To see what happens.}\n", encoding="utf-8"
    )


def mend_hack(path: Path) -> None:
    path.write_text(_as_walk("quadruped-shaped"), encoding="utf-8")
