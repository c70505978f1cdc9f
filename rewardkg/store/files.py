"""The store's files: each is created whole or not at all, is never replaced, and carries its own checksum."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rewardkg.common.atomic_files import replacing
from rewardkg.common.findings import RewardKGError, StoreError
from rewardkg.common.settings import settings_for
from rewardkg.store.upgrades import upgraded

STORE_FORMAT = 1
DEFAULT_STORE = "reward-store"
_MARKER = "store.json"
_EXACT_BYTES = "# Checksums are of exact bytes, so line endings must not be converted.\n* -text\n"
# The same bytes in every store, so that branches which each made one still merge.
_FURNITURE = {
    ".gitattributes": _EXACT_BYTES + "# Review tools fold these files.\n* linguist-generated gitlab-generated\n",
    ".gitignore": ".partial-*\n",
    _MARKER: json.dumps({"rewardkg-store": STORE_FORMAT}) + "\n",
}
SECTIONS = ("versions", "drafts", "runs", "comparisons", "probes", "marks")


def _seal(name: str, body: bytes) -> bytes:
    """The name is part of the checksum, so that a renamed or copied file is caught too."""
    return f"# Written by rewardkg; do not edit. sha256 {hashlib.sha256(name.encode() + body).hexdigest()}\n".encode()


def is_store(folder: Path) -> bool:
    return _is_there(folder / _MARKER) and any(_is_there(folder / section) for section in SECTIONS)


def open_files(root: str | os.PathLike[str] | None) -> Files:
    return Files(Path(root or os.environ.get("REWARDKG_STORE") or settings_for(Path()).store or DEFAULT_STORE))


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    """What cannot be read must never pass for what is not there."""
    try:
        yield
    except OSError as fault:
        raise StoreError(f"cannot read {fault.filename}: {fault.strerror}") from None


def _is_there(path: Path) -> bool:
    with _reading(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return bool(path.lstat())
    return False


@dataclass(frozen=True)
class Files:
    root: Path

    @property
    def checkpoints(self) -> Path:
        return self.root / "local" / "checkpoints"

    @property
    def spikes(self) -> Path:
        return self.root / "local" / "spikes"

    @property
    def tensorboard(self) -> Path:
        return self.root / "local" / "tensorboard"

    @property
    def index(self) -> Path:
        return self.root / "local" / "index"

    def fold_in_reviews(self) -> None:
        """Migrate the reviews of a store of release 0.1.0. Every branch makes the same change, so they still merge."""
        path = self.root / ".gitattributes"
        with contextlib.suppress(OSError, RewardKGError):
            if path.read_text(encoding="utf-8") == _EXACT_BYTES:
                with replacing(path) as partial:
                    partial.write_bytes(_FURNITURE[path.name].encode())

    def make_local(self) -> None:
        """The folder for what is no record, which git ignores. This also finds out whether the store can be written."""
        self.add_raw("local/.gitignore", b"*\n")

    def exists(self) -> bool:
        """Whether there is a store here. Raises if there is one that this release cannot read."""
        in_use = any(_is_there(self.root / section) for section in SECTIONS)  # first: the marker is made before them
        marker = self.root / _MARKER
        if not _is_there(marker):
            if in_use or self.root.is_file():
                raise StoreError(f"{self.root} is not a reward store, or has lost its {_MARKER}")
            return False
        try:
            found = json.loads(self.read_raw(_MARKER))["rewardkg-store"]
            is_newer = found > STORE_FORMAT
        except (ValueError, KeyError, TypeError):
            raise StoreError(f"{marker} is damaged; it should read {_FURNITURE[_MARKER].strip()}") from None
        if is_newer:
            raise StoreError(
                f"{self.root} has format {found}, and this release reads format {STORE_FORMAT}; upgrade rewardkg"
            )
        return True

    def names(self, *folders: str) -> list[str]:
        """Every record under these folders. Other files are the leftovers of a kill or a merge, or the system's own."""
        if not self.exists():
            return []
        found, pending = [], [folder for folder in folders or SECTIONS if _is_there(self.root / folder)]
        with _reading():
            while pending:
                for entry in os.scandir(self.root / (folder := pending.pop())):
                    if entry.is_dir():
                        if folder not in ("versions", "drafts"):  # nothing lies deeper, and a link may lead in a circle
                            continue
                        pending.append(f"{folder}/{entry.name}")
                    elif entry.name.endswith(".ttl") and not entry.name.startswith("."):
                        found.append(f"{folder}/{entry.name}")
        return sorted(found)

    def has(self, name: str) -> bool:
        return self.exists() and _is_there(self.root / name)

    def read_raw(self, name: str) -> bytes:
        path = self.root / name
        with _reading():
            if not path.is_file():
                raise StoreError(f"{path} is missing, or is not a regular file; restore it from git")
            return path.read_bytes()

    def read(self, name: str) -> bytes:
        return self.unsealed(name, self.read_raw(name))

    def unsealed(self, name: str, data: bytes) -> bytes:
        body = data.partition(b"\n")[2]
        if not data.startswith(_seal(name, body)):
            conflict = re.search(rb"(?m)^<{7} ", data)
            cause = "holds a merge conflict: two branches published this version; `rewardkg reconcile` keeps both"
            raise StoreError(
                f"{self.root / name} "
                f"{cause if conflict else 'is damaged, or was edited or renamed; restore it from git'}"
            )
        return upgraded(name, body)

    def add(self, name: str, body: bytes) -> bool:
        """False if the name is taken, in which case nothing changes."""
        return self.add_raw(name, _seal(name, body) + body)

    def add_raw(self, name: str, data: bytes) -> bool:
        if not self.exists():
            for furniture, text in _FURNITURE.items():
                self._create(furniture, text.encode())
        return self._create(name, data)

    def _create(self, name: str, data: bytes) -> bool:
        path = self.root / name
        partial = self.root / f".partial-{secrets.token_hex(8)}"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                _link(partial, path)
            except FileExistsError:
                return False
            finally:
                partial.unlink(missing_ok=True)
        except OSError as fault:
            raise StoreError(f"cannot write {path}: {fault.strerror}; the store is as it was") from None
        return True


def _link(partial: Path, path: Path) -> None:
    """A rename would overwrite a rival."""
    try:
        os.link(partial, path)
    except OSError as fault:
        if fault.errno in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            cause = "this file system has no hard links, which a store needs; name a folder elsewhere with --store"
            raise OSError(errno.EIO, cause) from None
        raise
