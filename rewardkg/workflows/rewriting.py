"""Set a few values in a user's YAML file, and leave its comments and layout as they are."""

from __future__ import annotations

import codecs
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rewardkg.findings import InvalidReward, KeyPath, RewardKGError
from rewardkg.replacing import replacing
from rewardkg.spec.editing import with_values
from rewardkg.spec.loader import read_reward
from rewardkg.spec.models import RewardSpec, sources_of


def rewrite(path: Path, spec: RewardSpec, values: Mapping[KeyPath, Any], expected: RewardSpec) -> None:
    """`spec` was read from the file, which is replaced only by text that reads back as exactly `expected`."""
    path = path.resolve()
    document, original = sources_of(spec).reward, path.read_bytes()
    assert document is not None
    wanted = ", ".join(f"{'.'.join(map(str, key))}: {json.dumps(value)}" for key, value in values.items())
    if path.read_text(encoding="utf-8-sig") != document.text:
        raise RewardKGError(f"{path} has been edited meanwhile, so it is left alone; set these by hand: {wanted}")
    with replacing(path) as draft:
        encoding = "utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8"
        draft.write_text(with_values(document, values), encoding, newline="\r\n" if b"\r\n" in original else "\n")
        try:
            is_faithful = read_reward(draft) == expected
        except InvalidReward:
            is_faithful = False
        if not is_faithful:
            raise RewardKGError(f"cannot edit {path} safely, so it is unchanged; set these by hand: {wanted}")
        shutil.copymode(path, draft)
