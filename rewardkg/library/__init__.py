"""Bundled rewards and environments, which a spec or a command may name instead of a file."""

from pathlib import Path
from typing import Literal


def bundled(kind: Literal["reward", "env"]) -> dict[str, Path]:
    suffix = f".{kind}.yaml"
    return {path.name.removesuffix(suffix): path for path in sorted(Path(__file__).parent.glob(f"*{suffix}"))}
