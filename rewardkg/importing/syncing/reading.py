"""Import a spec's task again, from its files as they are now."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path

from rewardkg.common.findings import RewardKGError
from rewardkg.common.git import files_in, repository_root
from rewardkg.importing.assembly import Import
from rewardkg.importing.tasks import import_apart, split_source
from rewardkg.source.loaded import absolute
from rewardkg.source.modules import read_module
from rewardkg.source.reach import is_users, top_folder
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.spec.user_code import folders_of


def read_again(spec: RewardSpec, source: str | None) -> Import:
    environment, record = spec.environment, sources_of(spec).imported
    kind = "mjlab" if environment.mjlab else "gymnasium"
    if source is None and not (task := environment.mjlab or environment.gymnasium):
        raise RewardKGError(
            "the spec names no `gymnasium` or `mjlab` task to read; give one with --from, or in Python call "
            "rewardkg.sync(spec, env) with the live environment, or with what `trace` gives"
        )
    if source is None:
        source = f"{kind}:{_where_it_is_now(spec, task or '')}"
    for file in record.code if record else ():
        # Python would take an edit of the same length, within the same second, for none.
        with contextlib.suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    tops = [top_folder(root.file) for root in record.roots if root.file.is_file()] if record else []
    return import_apart(source, environment.options, folders=[*folders_of(spec), *tops])


def _where_it_is_now(spec: RewardSpec, task: str) -> str:
    """The same, unless the file that defined the task is gone, and just one other file of the project defines it."""
    record, (module, _, name) = sources_of(spec).imported, task.rpartition(":")
    roots = [root for root in record.roots if root.name == name] if record else []
    if not module or not roots or any(_defines(root.file, name, is_recorded=True) for root in roots):
        return task
    found = sorted({file for file in _project_files(folders_of(spec)[0]) if _defines(file, name)})
    if len(found) > 1:
        raise RewardKGError(
            f"`{name}` is no longer in {os.path.relpath(roots[0].file)}, and several files have one: "
            f"{', '.join(map(os.path.relpath, found[:5]))}; say which with --from FILE.py:{name}"
        )
    if not found:
        raise RewardKGError(
            f"`{name}` is no longer in {os.path.relpath(roots[0].file)}, nor in another file of the project; "
            "say where the reward is now, with --from FILE.py:NAME"
        )
    if spec.environment.mjlab:
        parts = found[0].relative_to(top_folder(found[0])).with_suffix("").parts
        return f"{'.'.join(part for part in parts if part != '__init__')}:{name}"
    return split_source(f"{found[0]}:{name}")[1]


def _defines(file: Path, name: str, is_recorded: bool = False) -> bool:
    """The file that was recorded may put a task's id together from parts."""
    try:
        is_named = name.encode() in file.read_bytes()
        module = read_module(file) if is_named or (is_recorded and not name.isidentifier()) else None
    except OSError:
        return False
    except (SyntaxError, ValueError):  # importing it will say what is wrong
        return True
    if module is None or name in module.definitions:
        return module is not None
    is_quoted = any(f"{quote}{name}{quote}" in line for line in module.lines for quote in "'\"")
    return (is_quoted or not is_named) and module.registration(name) is not None


def _project_files(folder: Path) -> Iterator[Path]:
    if root := repository_root(folder):
        yield from filter(is_users, files_in(root, "*.py"))
        return
    for parent, folders, files in (step for top in {absolute(folder), Path.cwd()} for step in os.walk(top)):
        folders[:] = [one for one in folders if not one.startswith(".") and one not in ("site-packages", "build")]
        yield from (Path(parent, one) for one in files if one.endswith(".py"))
