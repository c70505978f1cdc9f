"""Find the specs that a command line names, the rewards that depend on them, and the store that each belongs to."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rewardkg.common.findings import InvalidReward, SpecNotFound
from rewardkg.common.git import files_in, git, repository_root
from rewardkg.common.settings import folders_above, settings_for
from rewardkg.library import bundled
from rewardkg.spec.loader import files_used, find, read_reward
from rewardkg.spec.models import sources_of
from rewardkg.spec.python_specs import python_spec
from rewardkg.store.files import DEFAULT_STORE, is_store
from rewardkg.store.store import Store, open_store, stored_name

ENVIRONMENT_ENDINGS = (".env.yaml", ".env.yml")
REWARD_ENDINGS = tuple(f".reward.{syntax}" for syntax in ("yaml", "yml", "ttl", "nt", "jsonld"))
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "build")


def spec_files(names: Iterable[str], with_dependents: bool = False, may_be_gone: bool = False) -> list[Path | str]:
    """An environment that is named brings the rewards that use it. With `with_dependents`, so does a reward.

    A Python file brings the specs that were imported from it. With `may_be_gone`, a folder need hold no spec.
    """
    files: list[Path | str] = []
    named = []
    for name in names:
        if stored_name(name):
            files.append(name)
        elif python_spec(name):
            files.append(Path(name))
        elif name.endswith(".py") and with_dependents:
            named.append(Path(name))
        elif may_be_gone and name not in bundled("reward") and not os.path.exists(name):  # noqa: PTH110 (any text)
            continue
        elif not (path := find(name, "reward")).is_dir() or is_store(path):
            files.append(path)
            if path.is_file() and (with_dependents or path.name.lower().endswith(ENVIRONMENT_ENDINGS)):
                named.append(path)
        elif found := sorted({*_specs_under(path), *_tracked_under(path)}):
            files.extend(found)
        elif not may_be_gone:
            raise SpecNotFound(f"{name}: this folder holds no *.reward.yaml or *.env.yaml file")
    listed = {Path(file).resolve() for file in files}
    return list(dict.fromkeys([*files, *(file for file in _dependents(named) if file.resolve() not in listed)]))


def _walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    for parent, folders, files in os.walk(folder):
        is_passed_over = "store.json" in files and is_store(Path(parent))
        folders[:] = [n for n in folders if not (is_passed_over or n.startswith(".") or n in _SKIPPED_FOLDERS)]
        yield Path(parent), files


def _specs_under(folder: Path) -> Iterator[Path]:
    for parent, files in _walk(folder):
        specs = (name for name in files if name.lower().endswith(REWARD_ENDINGS + ENVIRONMENT_ENDINGS))
        yield from (parent / name for name in specs if not name.startswith("."))


def _tracked_under(folder: Path) -> Iterator[Path]:
    """A spec that is committed is checked, even in a folder that the walk passes over."""
    for name in (git("ls-files", "-z", "*.reward.*", "*.env.*", folder=folder) or "").split("\0"):
        if name.lower().endswith(REWARD_ENDINGS + ENVIRONMENT_ENDINGS) and (folder / name).is_file():
            yield folder / name


def _dependents(files: list[Path]) -> Iterator[Path]:
    """They are looked for in the git repository, or else under the file's own folder."""
    wanted = {file.resolve() for file in files}
    candidates, gone = set(), set()
    for folder in {file.parent for file in files}:
        root = repository_root(folder)
        candidates |= set(
            files_in(root, "*.reward.yaml", "*.reward.yml") if root else [*_specs_under(folder), *_specs_under(Path())]
        )
        deleted = git("diff", "HEAD", "--name-only", "--no-renames", "--diff-filter=D", "-z", folder=folder)
        gone |= {Path(name).name for name in (deleted or "").split("\0") if name}
    for candidate in sorted(one for one in candidates if one.name.lower().endswith(REWARD_ENDINGS[:2])):
        try:
            code = _code_of(candidate) if any(file.suffix == ".py" for file in files) else []
            if not wanted.isdisjoint(path.resolve() for path in (*files_used(candidate), *code)) or not all(
                map(Path.exists, code)
            ):
                yield candidate
        except (InvalidReward, SpecNotFound) as fault:  # it may name a file that has just been moved
            if any(f"{name}: no such file" in str(fault) for name in gone):
                yield candidate


def _code_of(spec: Path) -> list[Path]:
    holder = sources_of(read_reward(spec)).of_the_import()
    return list(holder.imported.code) if holder and holder.imported else []


class Stores:
    """A store that is named holds for all specs. Else each has that of its pyproject.toml, or the nearest."""

    def __init__(self, named: Path | None, searched: Iterable[str]) -> None:
        self._named = named or os.environ.get("REWARDKG_STORE")
        self._searched = [Path(name) for name in searched if os.path.isdir(name)]  # noqa: PTH112 (it takes any text)
        self._repositories: dict[Path, list[Path]] = {}

    def of(self, file: Path | str) -> Store:
        if self._named or isinstance(file, str) or file in bundled("reward").values():
            return open_store(self._named or None)
        if configured := settings_for(file.parent).store:
            return open_store(configured)
        above = folders_above(file.parent)
        usual = [folder / DEFAULT_STORE for folder in (*above, Path.cwd())]
        stores = {*filter(is_store, usual), *self._under_the_searched, *self._in_repository(above[-1])}

        def distance(store: Path) -> tuple[int, int, bool, Path]:
            steps_up = next((n for n, folder in enumerate(above) if store.is_relative_to(folder)), len(above))
            return steps_up, len(store.parts), store.name != DEFAULT_STORE, store

        return open_store(min(stores, key=distance, default=None))

    @functools.cached_property
    def _under_the_searched(self) -> list[Path]:
        found = (folder for root in self._searched for folder, files in _walk(root) if "store.json" in files)
        return [folder.resolve() for folder in found if is_store(folder)]

    def _in_repository(self, root: Path) -> list[Path]:
        if root not in self._repositories:
            markers = files_in(root, "*/store.json") if (root / ".git").exists() else []
            self._repositories[root] = [marker.parent for marker in markers if is_store(marker.parent)]
        return self._repositories[root]
