"""Set a few values in a user's YAML file, and leave its comments and layout as they are."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rewardkg.common.atomic_files import replacing
from rewardkg.common.findings import InvalidReward, KeyPath, RewardKGError
from rewardkg.spec.editing import with_values
from rewardkg.spec.loader import read_reward
from rewardkg.spec.models import RewardSpec, sources_of


def rewrite(path: Path, spec: RewardSpec, values: Mapping[KeyPath, Any], expected: RewardSpec) -> None:
    """`spec` was read from the file, which is replaced only by text that reads back as exactly `expected`."""
    path = path.resolve()
    document = sources_of(spec).reward
    assert document is not None
    wanted = ", ".join(f"{'.'.join(map(str, key))}: {json.dumps(value)}" for key, value in values.items())
    if path.read_text(document.encoding) != document.text:
        raise RewardKGError(f"{path} has been edited meanwhile, so it is left alone; set these by hand: {wanted}")
    with replacing(path) as draft:
        newline = "\r\n" if "\r\n" in path.read_bytes().decode(document.encoding) else "\n"
        draft.write_text(with_values(document, values), document.encoding, newline=newline)
        try:
            is_faithful = read_reward(draft) == expected
        except InvalidReward:
            is_faithful = False
        if not is_faithful:
            raise RewardKGError(f"cannot edit {path} safely, so it is unchanged; set these by hand: {wanted}")
