"""Set a few values in a user's YAML file, and leave its comments and layout as they are."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rewardkg.common.findings import InvalidReward, KeyPath, RewardKGError
from rewardkg.spec.editing import with_values
from rewardkg.spec.loader import read_reward
from rewardkg.spec.models import RewardSpec, sources_of


def rewrite(path: Path, spec: RewardSpec, values: Mapping[KeyPath, Any], expected: RewardSpec) -> None:
    """Set values in a spec's file.

    `spec` was read from the file, which is replaced only by text that reads back as exactly `expected`.
    """
    document = sources_of(spec).reward
    assert document is not None
    wanted = ", ".join(f"{'.'.join(map(str, key))}: {json.dumps(value)}" for key, value in values.items())
    try:
        with with_values(document, values).saving() as draft:
            if read_reward(draft) != expected:
                raise InvalidReward([])
    except InvalidReward:
        raise RewardKGError(f"cannot edit {path} safely, so it is unchanged; set these by hand: {wanted}") from None
    except RewardKGError as fault:
        raise RewardKGError(f"{fault}; set these by hand: {wanted}") from None
