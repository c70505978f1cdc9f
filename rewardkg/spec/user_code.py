"""Import the user's own code that a spec or a command names. Checking and querying never come here."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from rewardkg.common.findings import RewardKGError
from rewardkg.common.settings import project_folder
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.spec.sources import Sources


def allow_imports_beside(spec: RewardSpec | None) -> None:
    """Let modules be found beside the spec, in the working folder and in the project's, after all that is installed."""
    for folder in folders_of(spec):
        if str(folder.resolve()) not in sys.path:
            sys.path.append(str(folder.resolve()))
    importlib.invalidate_caches()


def folders_of(spec: RewardSpec | None) -> list[Path]:
    sources = sources_of(spec) if spec else Sources()
    beside = [Path(document.file).parent for document in (sources.reward, sources.environment) if document]
    return [*beside, Path(), project_folder(*beside[:1])]


def names_modules(spec: RewardSpec) -> bool:
    return ":" in (spec.environment.gymnasium or "") or bool(spec.environment.wrappers)


def is_taken(file: Path) -> bool:
    """Whether its name would import some other module."""
    loaded = getattr(sys.modules.get(file.stem), "__spec__", None)
    found = loaded or (importlib.util.find_spec(file.stem) if file.stem not in sys.modules else None)
    return found is not None and Path(found.origin or "").resolve() != file.resolve()


def module_named(name: str, spec: RewardSpec) -> Any:
    """A module's dotted name, or the path of a Python file, from beside the spec or from the working folder."""
    if not name.endswith(".py"):
        return __import__(name, fromlist=["_"])
    folders = [*folders_of(spec), *map(Path, sys.path)]
    file = next((path.resolve() for folder in folders if (path := folder / name).is_file()), None)
    if file is None:
        raise RewardKGError(f"there is no file {name}")
    top = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    if str(top) not in sys.path:
        sys.path.append(str(top))  # as when the file is run, what is beside it can be imported
    if top == file.parent and is_taken(file):
        raise RewardKGError(
            f"{name} has the name of another module, `{file.stem}`, which Python finds first; rename it"
        )
    return importlib.import_module(".".join(file.relative_to(top).with_suffix("").parts))


def place_of(fault: BaseException) -> str:
    """Such as " (my_env.py, line 12)", for the last line of the user's own code on the way to it."""
    ours = (str(Path(__file__).parents[1]), sys.base_prefix, sys.prefix, "<")
    frames = [one for one in traceback.extract_tb(fault.__traceback__) if not one.filename.startswith(ours)]
    return (
        f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
        if frames and not isinstance(fault, SyntaxError)
        else ""
    )


def imported(path: str) -> Any:
    """The object at `module:name`."""
    module, _, name = path.partition(":")
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError, SyntaxError) as fault:
        raise RewardKGError(f"cannot import `{path}`: {fault}") from fault
