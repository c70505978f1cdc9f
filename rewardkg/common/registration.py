"""Register `rewardkg/Quadruped-v0` with Gymnasium, whichever of the two is imported first.

Importing Gymnasium here would slow every `check`, and the base install does not have it.
"""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

QUADRUPED = "rewardkg/Quadruped-v0"


def _register(gymnasium: ModuleType) -> None:
    if QUADRUPED not in gymnasium.registry:
        gymnasium.register(
            QUADRUPED,
            entry_point="rewardkg.envs.quadruped:QuadrupedEnv",
            vector_entry_point="rewardkg.envs.quadruped:make_quadrupeds",
            max_episode_steps=500,
        )


class _AfterGymnasium:
    """An import finder that finds nothing of its own."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            run = spec.loader.exec_module

            def run_then_register(module: ModuleType) -> None:
                run(module)
                _register(module)

            spec.loader.exec_module = run_then_register  # type: ignore[method-assign]
        return spec


def register_environments() -> None:
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    else:
        sys.meta_path.insert(0, _AfterGymnasium())
