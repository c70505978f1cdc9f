"""The few things that are asked of git."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path

from rewardkg.common.findings import RewardKGError

# A hook is given these, and in a linked worktree they would make git take any folder for the top.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK}


def git(*arguments: str, folder: Path = Path(), given: str = "", **variables: str) -> str | None:
    """What it prints, or None if it fails or is not installed."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            input=os.fsencode(given),
            capture_output=True,
            check=True,
            env=_environment() | variables,
            timeout=120,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout).removesuffix("\n")


def blob(name: str, folder: Path) -> bytes | None:
    """The exact bytes of `REVISION:PATH`."""
    done = subprocess.run(
        ["git", "cat-file", "blob", name], cwd=folder, capture_output=True, check=False, env=_environment()
    )
    return None if done.returncode else done.stdout


def repository_root(folder: Path) -> Path | None:
    root = git("rev-parse", "--show-toplevel", folder=folder)
    return Path(root) if root else None


def files_in(root: Path, *patterns: str) -> list[Path]:
    """List the files of a repository that match, tracked or not, unless git ignores them."""
    listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns, folder=root)
    return sorted({root / name for name in (listed or "").split("\0") if name and (root / name).is_file()})


def is_left_out(root: Path, file: Path) -> bool:
    """Whether a file is absent only since it is outside a sparse checkout, or in a submodule that was not fetched."""
    inside = file.relative_to(root)
    holder = next(folder for folder in (*(root / one for one in inside.parents), root) if folder.is_dir())
    is_empty_submodule = not any(holder.iterdir()) and (
        git("ls-files", "--stage", "--", ".", folder=holder) or ""
    ).startswith("160000")
    listed = git("ls-files", "-t", "--", f":(literal){inside.as_posix()}", folder=root)
    return is_empty_submodule or (listed or "").startswith("S")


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
            if (
                git(
                    "-c",
                    "core.sparseCheckout=false",
                    *arguments,
                    folder=root,
                    given="\0".join(names),
                    GIT_INDEX_FILE=f"{scratch}/index",
                )
                is None
            ):
                raise RewardKGError(f"git could not read the files of {commit}")
    return [target / name for name in names]


def read_at(root: Path, commit: str, inside: Path, links: int = 16) -> bytes | Path | None:
    """A file of a revision, through its links and submodules. None if it was not there; a Path if a link leads out."""
    for count in range(1, len(inside.parts) + 1):
        start, rest = Path(*inside.parts[:count]), inside.parts[count:]
        entry = git("ls-tree", "-z", commit, "--", f":(literal){start.as_posix()}", folder=root)
        if entry is None or not links:
            raise RewardKGError(f"git cannot read {root / inside} as it is at {commit[:12]}; fetch that commit")
        if not entry:
            return None
        mode, _, name = entry.partition("\t")[0].split()
        if mode == "160000":
            if not (root / start / ".git").exists():
                raise RewardKGError(f"the submodule {root / start} is needed; run `git submodule update --init`")
            return read_at(root / start, name, Path(*rest), links)
        if mode != "040000" and (content := blob(name, root)) is None:
            raise RewardKGError(f"git cannot read {root / start} as it is at {commit[:12]}; fetch that commit")
        if mode == "120000":
            target = Path(os.path.normpath((root / start).parent.joinpath(os.fsdecode(content or b""), *rest)))
            return read_at(root, commit, target.relative_to(root), links - 1) if target.is_relative_to(root) else target
        if mode != "040000":
            return None if rest else content
    return None
