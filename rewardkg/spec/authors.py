"""Who a new spec is credited to."""

import os


def default_author() -> str:
    return os.environ.get("GIT_AUTHOR_NAME") or os.environ.get("USER") or os.environ.get("USERNAME") or "your name"
