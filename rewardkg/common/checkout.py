"""In a clone, three subpackages sit beside this one. Python started there imports the clone, not what is installed."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_BESIDE = ("rewardkg.ontology", "rewardkg.shapes", "rewardkg.validators")


class _Finder:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        if name not in _BESIDE:
            return None
        return importlib.util.spec_from_file_location(name, _ROOT / name.partition(".")[2] / "__init__.py")


def find_subpackages_beside() -> None:
    if (_ROOT / "ontology" / "rewardkg.ttl").is_file():
        sys.meta_path.insert(0, _Finder)
