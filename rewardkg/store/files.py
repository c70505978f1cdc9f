"""The store's files: each is created whole or not at all, is never replaced, and carries its own checksum."""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from rewardkg.findings import StoreError

STORE_FORMAT = 1
_MARKER = "store.json"
# The same bytes in every store, so that branches which each made one still merge.
_FURNITURE = {
    ".gitattributes": "# Checksums are of exact bytes, so line endings must not be converted.\n* -text\n",
    ".gitignore": ".partial-*\n",
    _MARKER: json.dumps({"rewardkg-store": STORE_FORMAT}) + "\n",
}
_SECTIONS = ("versions", "drafts", "runs", "comparisons", "probes")


def _seal(name: str, body: bytes) -> bytes:
    """The name is part of the checksum, so that a renamed or copied file is caught too."""
    return f"# Written by rewardkg; do not edit. sha256 {hashlib.sha256(name.encode() + body).hexdigest()}\n".encode()


def is_store(folder: Path) -> bool:
    return (folder / _MARKER).is_file() and any((folder / section).is_dir() for section in _SECTIONS)


def open_files(root: str | os.PathLike[str] | None) -> Files:
    return Files(Path(root or os.environ.get("REWARDKG_STORE") or "reward-store"))


@dataclass(frozen=True)
class Files:
    root: Path

    @property
    def checkpoints(self) -> Path:
        return self.root / "local" / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.root / "local" / "tensorboard"

    def make_local(self) -> None:
        """The folder for what is no record, which git ignores. This also finds out whether the store can be written."""
        self.add_raw("local/.gitignore", b"*\n")

    def exists(self) -> bool:
        """Whether there is a store here. Raises if there is one that this release cannot read."""
        in_use = any((self.root / section).exists() for section in _SECTIONS)  # first: the marker is made before them
        marker = self.root / _MARKER
        if not marker.exists():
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
        """Every record under these folders. Hidden files are the leftovers of a kill, or the system's own."""
        if not self.exists():
            return []
        found = (
            Path(parent, name)
            for folder in folders or _SECTIONS
            for parent, _, names in os.walk(self.root / folder)
            for name in names
        )
        return sorted(path.relative_to(self.root).as_posix() for path in found if not path.name.startswith("."))

    def has(self, name: str) -> bool:
        return self.exists() and os.path.lexists(self.root / name)

    def read_raw(self, name: str) -> bytes:
        path = self.root / name
        if not path.is_file():
            raise StoreError(f"{path} is missing, or is not a regular file; restore it from git")
        return path.read_bytes()

    def read(self, name: str) -> bytes:
        data = self.read_raw(name)
        body = data.partition(b"\n")[2]
        if not data.startswith(_seal(name, body)):
            conflict = re.search(rb"(?m)^<{7} ", data)
            cause = (
                "holds a merge conflict: two branches published this version; keep one, and give the other a new number"
            )
            raise StoreError(
                f"{self.root / name} "
                f"{cause if conflict else 'is damaged, or was edited or renamed; restore it from git'}"
            )
        return body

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
                os.link(partial, path)  # a rename would overwrite a rival
            except FileExistsError:
                return False
            finally:
                partial.unlink(missing_ok=True)
        except OSError as fault:
            raise StoreError(f"cannot write {path}: {fault.strerror}; the store is as it was") from None
        return True
