"""Replace a file whole, or not at all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from rewardkg.findings import RewardKGError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` if nothing is raised."""
    if not path.parent.is_dir() or path.is_dir():
        raise RewardKGError(
            f"cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}"
        )
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    """A device, a pipe or a link is written through, as a shell's `>` would."""
    if path.exists() and not path.is_file() and not path.is_dir():
        path.write_bytes(data)
        return
    with replacing(path.resolve() if path.is_symlink() else path) as partial:
        try:
            partial.write_bytes(data)
        except OSError as fault:
            raise RewardKGError(f"cannot write {path}: {fault.strerror}; it is as it was") from None
