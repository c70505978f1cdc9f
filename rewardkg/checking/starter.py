"""Write a starter spec."""

from __future__ import annotations

import json
import re
from pathlib import Path

from rewardkg.common.findings import RewardKGError
from rewardkg.spec.authors import default_author


def write_starter(target: str) -> Path:
    """Write a starter spec.

    `target` is a name, a file to create, or a folder to create it in. An existing file is never replaced.
    """
    path = Path(target)
    if path.is_dir():
        path /= "my-reward"
    if path.suffix.lower() not in (".yaml", ".yml"):
        path = path.with_name(f"{path.name.removesuffix('.reward')}.reward.yaml")
    name = re.sub(r"[^a-z0-9_-]+", "-", path.name.split(".")[0].lower()).strip("_-")[:100] or "my-reward"
    template = Path(__file__).with_name("starter.yaml").read_text(encoding="utf-8")
    text = template.replace(
        "NAME", name if name[0].isalpha() and name not in ("true", "false", "null") else f'"{name}"'
    ).replace("AUTHOR", json.dumps(default_author(), ensure_ascii=False))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise RewardKGError(f"{path} already exists; give another name") from None
    except OSError as fault:
        path.unlink(missing_ok=True)  # half a spec would be in the way of the next try
        raise RewardKGError(f"cannot write {path}: {fault.strerror}") from None
    return path
