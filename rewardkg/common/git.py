"""The few things that are asked of git."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from rewardkg.common.findings import RewardKGError


def git(*arguments: str, folder: Path = Path(), given: str = "", **variables: str) -> str | None:
    """What it prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=os.fsencode(given),
            capture_output=True,
            check=True,
            env=os.environ | variables,
            timeout=120,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).removesuffix("\n")


def blob(name: str, folder: Path) -> bytes | None:
    """The exact bytes of `REVISION:PATH`."""
    done = subprocess.run(["git", "cat-file", "blob", name], cwd=folder, capture_output=True, check=False)
    return None if done.returncode else done.stdout


def repository_root(folder: Path) -> Path | None:
    root = git("rev-parse", "--show-toplevel", folder=folder)
    return Path(root) if root else None


def files_in(root: Path, *patterns: str) -> list[Path]:
    """Those of a repository that match, tracked or not, unless git ignores them."""
    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns, folder=root)
    return sorted({root / name for name in (listed or "").split("\0") if name and (root / name).is_file()})


def commit_named(root: Path, revision: str) -> str:
    commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", folder=root)
    if not commit:
        raise RewardKGError(f"git knows no revision `{revision}` in {root}; in a shallow clone, fetch it first")
    return commit


def copy_revision(root: Path, commit: str, endings: tuple[str, ...], target: Path) -> list[Path]:
    """Write a revision's files with these endings under `target`. The user's own index and tree are not touched."""
    listed = git("ls-tree", "-r", "-z", "--name-only", commit, folder=root) or ""
    names = [name for name in listed.split("\0") if name.lower().endswith(endings)]
    with tempfile.TemporaryDirectory() as scratch:
        for arguments in (("read-tree", commit), ("checkout-index", f"--prefix={target}/", "-z", "--stdin")):
            if git(*arguments, folder=root, given="\0".join(names), GIT_INDEX_FILE=f"{scratch}/index") is None:
                raise RewardKGError(f"git could not read the files of {commit}")
    return [target / name for name in names]
