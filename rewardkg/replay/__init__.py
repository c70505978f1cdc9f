"""Score recorded episodes under any reward, with no simulator."""

from rewardkg.replay.comparing import Agreement, agreement
from rewardkg.replay.replaying import Replay, replay

__all__ = ["Agreement", "Replay", "agreement", "replay"]
