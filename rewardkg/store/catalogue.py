"""What is remembered of a large store's files, so that those which have not changed need not be read.

Everything under local/index is a cache. Failing to read or to write it costs time and nothing else.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from rewardkg.common.atomic_files import replacing
from rewardkg.common.findings import RewardKGError, StoreError
from rewardkg.store.files import Files
from rewardkg.store.identity import Identity, identity_of

FEWEST_INDEXED = 100  # records; fewer are quicker to read than to keep track of
# A file that was changed this lately could be changed again with no new time stamp.
_SETTLED_NANOSECONDS = 2_000_000_000


class Entry(NamedTuple):
    stamp: list[int]  # the file's size, times and inode; any edit changes them
    digest: str
    identity: Identity


def read_cache(files: Files, name: str) -> dict[str, Any]:
    with contextlib.suppress(OSError):
        digest, _, body = (files.index / f"{name}.json").read_bytes().partition(b"\n")
        if digest.decode(errors="replace") == hashlib.sha256(body).hexdigest():
            return dict(json.loads(body))
    return {}


def write_cache(files: Files, name: str, content: dict[str, Any]) -> None:
    """Write a cache. Of several writers the last wins, and what any of them wrote is true."""
    body = json.dumps(content).encode()
    with contextlib.suppress(OSError, RewardKGError):
        make_index_folder(files)
        with replacing(files.index / f"{name}.json") as partial:
            partial.write_bytes(hashlib.sha256(body).hexdigest().encode() + b"\n" + body)


def make_index_folder(files: Files) -> None:
    if not files.has("local/.gitignore"):
        files.make_local()
    files.index.mkdir(exist_ok=True)


def catalogue(files: Files, section: str, on_damage: Callable[[StoreError], None] | None = None) -> dict[str, Entry]:
    """List each record of a section, as it is now. A damaged one raises, unless `on_damage` takes it."""
    names = files.names(section)
    cached = read_cache(files, f"of-{section}").items()
    known = {name: Entry(stamp, digest, Identity(*identity)) for name, (stamp, digest, identity) in cached}
    settled_before = time.time_ns() - _SETTLED_NANOSECONDS
    found, settled = {}, {}
    for name in names:
        stamp = _stamp(files.root / name)
        if name in known and known[name].stamp == stamp:
            found[name] = settled[name] = known[name]
            continue
        try:
            body = files.read(name)
        except StoreError as damage:
            if on_damage is None:
                raise
            on_damage(damage)
            continue
        found[name] = Entry(stamp, hashlib.sha256(body).hexdigest(), identity_of(name, body))
        if stamp and max(stamp[:2]) < settled_before:
            settled[name] = found[name]
    if settled != known and len(names) >= FEWEST_INDEXED:
        write_cache(files, f"of-{section}", settled)
    return found


def records_of(files: Files, section: str, reward: str) -> list[str]:
    """The runs, probes or marks that may be of this reward; or all, for none."""
    entries = catalogue(files, section)
    return [name for name, entry in entries.items() if reward in ("", *entry.identity.rewards)]


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except OSError:
        return []  # reading it will say why
    return [status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino]
