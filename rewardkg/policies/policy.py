"""What every kind of policy has in common."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rewardkg.spec.models import RewardSpec

Act = Callable[[Any], Any]


@dataclass
class Origin:
    """What is known of where a policy, or a log of one, came from."""

    trainer: str
    name: str | None = None
    sha256: str | None = None
    seed: int | None = None
    steps: int | None = None
    settings: dict[str, float] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    run: str | None = None  # the recorded run that trained it
    trained_on: RewardSpec | None = None


class AnyPolicy:
    """Its `notes` say how its outputs were taken, where they could have meant two things."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.notes: set[str] = set()

    def acting_in(self, observation_space: Any, action_space: Any) -> Act:
        """Raises RewardKGError if the policy was made for other spaces than these, of one environment."""
        raise NotImplementedError


class FunctionPolicy(AnyPolicy):
    def __init__(self, act: Act, name: str | None = None) -> None:
        super().__init__(Origin("unknown (a Python function)", name or getattr(act, "__name__", type(act).__name__)))
        self._act = act

    def acting_in(self, observation_space: Any, action_space: Any) -> Act:
        return self._act


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
