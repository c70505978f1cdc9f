"""What one run of the built-in PPO is to do, and how far it has come."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from rewardkg.checking import api
from rewardkg.source.identity import SimulatorCode
from rewardkg.spec.models import RewardSpec
from rewardkg.store.runs import new_run_id
from rewardkg.training.settings import Settings
from rewardkg.verdicts.records import StoredVersion


@dataclass(frozen=True)
class Job:
    reward: api.CheckedReward
    version: StoredVersion
    steps: int  # in whole rollouts
    seed: int
    episodes: int = 10
    overrides: tuple[str, ...] = ()
    git: tuple[str, bool] | None = None
    settings: Settings = field(default_factory=Settings)
    code: SimulatorCode | None = None  # of the simulator, as it was when the job was planned
    steer: bool = False
    free: tuple[str, ...] = ()
    stop_on_alarm: bool = False

    @property
    def spec(self) -> RewardSpec:
        return self.reward.spec


@dataclass
class Progress:
    """How far a run has come."""

    run: str = field(default_factory=new_run_id)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    done: int = 0
    seconds: float = 0.0
    resumed_at: list[int] = field(default_factory=list)
    since: int = 0  # the step at which this policy was started
    until: int = 0  # and at which it is to end
    played: int = 0  # steps that steering has spent on looks at the policy
    monitor: dict[str, Any] | None = None  # its state at the last checkpoint
