"""`FILE.py:NAME`: a spec that is written as Pydantic models. The file is run, so it is read only when it is named."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rewardkg.common.findings import InvalidReward, KeyPath, Place, SpecNotFound, did_you_mean, invalid
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.spec.sources import Sources


def python_spec(source: object) -> tuple[Path, str] | None:
    """The file and the name, if the source has this form."""
    found = re.fullmatch(r"(.+\.py):(\w+)", os.fspath(source)) if isinstance(source, str | os.PathLike) else None
    return (Path(found[1]), found[2]) if found else None


def run_spec(path: Path, name: str) -> RewardSpec:
    """Run a Python file, and give its spec.

    `name` is a RewardSpec in the file, or a function that makes one from no arguments.
    """
    if not path.is_file():
        raise SpecNotFound(f"{path}: no such file")
    sys.path.insert(0, folder := str(path.parent.resolve()))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what it prints must not get into a command's JSON
            names = runpy.run_path(str(path))
            found = names.get(name)
            spec = found() if callable(found) else found
    except (Exception, SystemExit) as fault:  # the user's own code may raise anything
        raise _refusal(path, fault) from fault
    finally:
        sys.path.remove(folder)
    if not isinstance(spec, RewardSpec):
        specs = [key for key, value in names.items() if isinstance(value, RewardSpec)]
        hint = did_you_mean(name, specs) or f"its specs are: {', '.join(specs) or 'none'}"
        raise SpecNotFound(f"{path} has no RewardSpec `{name}`; {hint}")
    return spec


def _refusal(path: Path, fault: BaseException) -> InvalidReward:
    lines = [frame.lineno for frame in traceback.extract_tb(fault.__traceback__) if frame.filename == str(path)]
    messages = [f"running it raised {type(fault).__name__}: {fault}"]
    if isinstance(fault, ValidationError):
        messages = [f"{'.'.join(map(str, (fault.title, *one['loc'])))}: {one['msg']}" for one in fault.errors()]
    line = lines[-1] if lines else getattr(fault, "lineno", None)
    return InvalidReward(
        dataclasses.replace(invalid(text, Place()), file=str(path), line=line, column=1) for text in messages
    )


def refuse_unvalidated(spec: RewardSpec) -> None:
    """Validate a spec again. `model_copy` checks nothing, so it can make a spec that no file could hold."""
    validated = validate(RewardSpec, spec.model_dump(warnings=False), Sources())
    faults = [
        invalid(f"`{path[-1]}`: expected a rewardkg.{kind}, since `model_copy` converts nothing", Place(path))
        for path, kind in _unconverted(spec, validated, ())
    ]
    if faults:
        raise InvalidReward(map(sources_of(spec).locate, faults))


def _unconverted(given: Any, validated: Any, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    if isinstance(validated, BaseModel):
        if not isinstance(given, BaseModel):
            yield path, type(validated).__name__
            return
        for name, field in type(validated).model_fields.items():
            yield from _unconverted(getattr(given, name), getattr(validated, name), (*path, field.alias or name))
    elif isinstance(validated, Mapping) and isinstance(given, Mapping):
        for key in validated.keys() & given.keys():
            yield from _unconverted(given[key], validated[key], (*path, key))
