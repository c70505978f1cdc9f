"""Import the user's own code that a spec or a command names. Checking and querying never come here."""

from __future__ import annotations

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

from rewardkg.common.findings import RewardKGError
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.spec.sources import Sources


def allow_imports_beside(spec: RewardSpec | None) -> None:
    """Let modules be found beside the spec's files and in the working folder, after all that is installed."""
    sources = sources_of(spec) if spec else Sources()
    folders = [Path(document.file).parent for document in (sources.reward, sources.environment) if document]
    for folder in (*folders, Path()):
        if str(folder.resolve()) not in sys.path:
            sys.path.append(str(folder.resolve()))
    importlib.invalidate_caches()


def names_modules(spec: RewardSpec) -> bool:
    return ":" in (spec.environment.gymnasium or "") or bool(spec.environment.wrappers)


def imported(path: str) -> Any:
    """The object at `module:name`."""
    module, _, name = path.partition(":")
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError, SyntaxError) as fault:
        raise RewardKGError(f"cannot import `{path}`: {fault}") from fault
