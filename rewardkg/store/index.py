"""A large store's triples in an Oxigraph database on disk, brought up to date before each use.

The database lists the files that it holds, in a graph of its own. A file's triples and its line in that list are added
in one transaction, so a kill cannot part them. Records are never changed, so if one that is listed is no longer as it
was, as after a git checkout, the database is built anew.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import pyoxigraph as ox
from filelock import FileLock

from rewardkg.common.findings import StoreError
from rewardkg.store.binding import Binding
from rewardkg.store.catalogue import make_index_folder, read_cache, write_cache
from rewardkg.store.completing import as_queried

Result = TypeVar("Result")
_LIST = ox.NamedNode("urn:rewardkg:index")
_MOST_WAITED = 30  # seconds
_FILES_AT_ONCE = 500  # more than this are loaded in bulk, which is quicker but no transaction


@functools.cache
def _first_user() -> int:
    return os.getpid()


def with_index(binding: Binding, digests: dict[str, str], use: Callable[[ox.Store], Result]) -> Result | None:
    """None if the index cannot be had: the store is read-only, the disk is full, or another process keeps it."""
    if _first_user() != os.getpid():  # a forked copy lacks the database's threads, and would wait for them for ever
        return None
    files = binding.files
    wanted = {f"{digest} {name}": name for name, digest in digests.items()}
    with contextlib.suppress(OSError, StoreError):  # a time-out is an OSError too
        make_index_folder(files)
        # Oxigraph allows no reader beside a writer. The system frees this lock when its holder dies.
        with FileLock(files.index / "lock", timeout=_MOST_WAITED):
            for is_broken in (False, True):
                with contextlib.suppress(OSError, RuntimeError):
                    if is_broken or not _brought_up_to_date(binding, wanted):
                        _rebuild(binding, wanted)
                    return use(ox.Store.read_only(str(files.index / "graph")))
            for folder in ("graph", "building"):
                shutil.rmtree(files.index / folder, ignore_errors=True)
    return None


def _brought_up_to_date(binding: Binding, wanted: dict[str, str]) -> bool:
    """False if adding some files will not do."""
    files, path = binding.files, binding.files.index / "graph"
    if not path.is_dir() or read_cache(files, "checksums") != _checksums(path):
        return False
    listed = ox.Store.read_only(str(path)).quads_for_pattern(None, None, None, _LIST)
    held = {str(getattr(quad.object, "value", "")) for quad in listed}
    new = wanted.keys() - held
    if held - wanted.keys() or len(new) > _FILES_AT_ONCE:
        return False
    if new:
        database = ox.Store(path)
        database.load(_as_trig(binding, wanted, new), ox.RdfFormat.TRIG, lenient=True)
        database.flush()
        del database
        write_cache(files, "checksums", _checksums(path))
    return True


def _rebuild(binding: Binding, wanted: dict[str, str]) -> None:
    """Under another name until it is whole."""
    files = binding.files
    path, building = files.index / "graph", files.index / "building"
    shutil.rmtree(building, ignore_errors=True)
    if path.exists():
        path.rename(building)  # so that a kill leaves no half of it in use
        shutil.rmtree(building)
    database, lines = ox.Store(building), list(wanted)
    for start in range(0, len(lines), _FILES_AT_ONCE):
        some = lines[start : start + _FILES_AT_ONCE]
        database.bulk_load(_as_trig(binding, wanted, some), ox.RdfFormat.TRIG, lenient=True)
    database.optimize()
    del database  # which closes it
    building.rename(path)
    write_cache(files, "checksums", _checksums(path))


def _checksums(folder: Path) -> dict[str, int]:
    """Oxigraph takes a damaged block for a missing one, or runs out of memory on it, so each use looks first."""
    found = {}
    for path in folder.iterdir():
        if not path.name.startswith("LO"):  # its log and its lock
            with path.open("rb") as file:
                blocks = iter(functools.partial(file.read, 2**20), b"")
                found[path.name] = functools.reduce(lambda crc, block: zlib.crc32(block, crc), blocks, 0)
    return found


def _as_trig(binding: Binding, wanted: dict[str, str], lines: Iterable[str]) -> bytes:
    parts = []
    for line in lines:
        parts += [as_queried(binding, wanted[line]), f"{_LIST} {{ {_LIST} {_LIST} {ox.Literal(line)} }}".encode()]
    return b"\n".join(parts)
