"""Where to keep what can be made again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("REWARDKG_CACHE") or platformdirs.user_cache_dir("rewardkg"))
