"""How every file of a user's is written: whole or not at all, and never over work that cannot be had again."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from rewardkg.common.cache import cache_folder
from rewardkg.common.findings import RewardKGError

Command = Literal["export", "import", "replay", "report", "save"]
_MARKS = {"replay": b"episode,step,reward,return,return_truncated,", "report": b"<title>Reward report: "}
_LOG_SUFFIXES = {".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".npz", ".h5", ".hdf5"}
_SPEC_TEXT = re.compile(rb"""(?m)(^|[{,\xbf]) *["']?(rewardkg|extends|signals)["']? *:|urn:rewardkg:""")
_BYTES_LOOKED_AT = 1_000_000


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the place and the mode of `path` if nothing is raised.

    A device, a pipe or a link is written through, as a shell's `>` would.
    """
    if not path.parent.is_dir() or path.is_dir():
        cause = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise RewardKGError(f"cannot write {path}: {cause}")
    if path.exists() and not path.is_file():
        yield path
        return
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        partial.touch(0o600 if target.exists() else 0o666)
        yield partial
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as fault:
        if isinstance(fault, RewardKGError) or fault.filename not in (None, str(partial)):
            raise
        raise RewardKGError(f"cannot write {path}: {fault.strerror}; it is as it was") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def output_file(
    path: Path,
    command: Command,
    force: bool,
    inputs: Iterable[str | os.PathLike[str] | None] = (),
    is_default_name: bool = False,
) -> Iterator[Path]:
    """Write a command's output whole or not at all.

    It may replace its own earlier output, but no input, spec or log.
    """
    if not force and path.is_file():
        is_input = any(one and os.path.exists(one) and path.samefile(one) for one in inputs)  # noqa: PTH110 (any text)
        if loss := "is an input, and would be overwritten" if is_input else _loss(path, command, is_default_name):
            raise RewardKGError(f"{path} {loss}; name another file, or replace it with --force (in Python, force=True)")
    with replacing(path) as partial:
        yield partial
    if command not in _MARKS and path.is_file():
        with contextlib.suppress(OSError):  # without the receipt, the next write asks for --force
            _receipt(path, command).parent.mkdir(parents=True, exist_ok=True)
            _receipt(path, command).write_bytes(_digest(path))


def is_edited_spec(path: Path, command: Command) -> bool:
    """Whether it is a spec, and not just as this command wrote it."""
    with path.open("rb") as file:
        start = file.read(_BYTES_LOOKED_AT)
    return _starts_as_spec(start) and not _is_earlier_output(path, command, start)


def _starts_as_spec(start: bytes) -> bool:
    return bool(_SPEC_TEXT.search(start.replace(b"\0", b"")))  # zeros are UTF-16's


def _loss(path: Path, command: Command, is_default_name: bool) -> str | None:
    """Why the file must not be replaced."""
    if not path.stat().st_mode & stat.S_IWUSR or not os.access(path, os.W_OK):
        return "is read-only"
    with path.open("rb") as file:
        start = file.read(_BYTES_LOOKED_AT)
    if not start or _is_earlier_output(path, command, start):
        return None
    if _LOG_SUFFIXES.intersection(suffix.lower() for suffix in path.suffixes):
        return "may be a log, and would be overwritten"
    if path.suffix not in (".nq", ".html") and _starts_as_spec(start):
        return "is a spec, and would be overwritten"
    return "already exists, and rewardkg did not write it" if is_default_name else None


def _is_earlier_output(path: Path, command: Command, start: bytes) -> bool:
    """A spec that we wrote is the user's as soon as they edit it, so only its hash can tell."""
    if command in _MARKS:
        return _MARKS[command] in start[:1000]
    receipt = _receipt(path, command)
    return receipt.is_file() and receipt.read_bytes() == _digest(path)


def _receipt(path: Path, command: Command) -> Path:
    return cache_folder() / "written" / command / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
