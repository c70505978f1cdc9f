"""The demo's reward, `walk`, as a file that a user might have written."""

from __future__ import annotations

import re
from pathlib import Path

from rewardkg.library import bundled


def write_walk(path: Path, like: str, more: str = "") -> None:
    """A copy of a bundled reward, without the comment and the description that give its flaw away."""
    text = bundled("reward")[like].read_text(encoding="utf-8")
    text = text[text.index("rewardkg: 1") :].replace(f"name: {like}", "name: walk")
    path.write_text(re.sub(r"(?m)^description: .*\n", "", text) + more, encoding="utf-8")
