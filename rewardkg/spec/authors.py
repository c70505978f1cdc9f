"""Who a new spec, or a revision, is credited to."""

import os
from pathlib import Path

from rewardkg.common.git import git


def git_user(folder: Path = Path()) -> str | None:
    return os.environ.get("GIT_AUTHOR_NAME") or git("config", "user.name", folder=folder) or None


def default_author() -> str:
    return git_user() or os.environ.get("USER") or os.environ.get("USERNAME") or "your name"
