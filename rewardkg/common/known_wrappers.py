"""What the usual Gymnasium wrappers change of a step. They are known by name, so that nothing need be imported."""

from __future__ import annotations

_LIBRARIES = ("gymnasium.", "stable_baselines3.", "minari.", "rewardkg.")
_CHANGES_NOTHING = {
    *("Wrapper", "VectorWrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Tap", "DivergenceGuard"),
    *("RenderCollection", "RecordVideo", "HumanRendering", "Monitor", "RecordEpisodeStatistics", "DataCollector"),
}
_CHANGES_ONE = {
    "obs": {
        *("ObservationWrapper", "VectorObservationWrapper", "NormalizeObservation", "DelayObservation"),
        *("FrameStackObservation", "TimeAwareObservation", "RescaleObservation", "TransformObservation"),
    },
    "action": {"ActionWrapper", "VectorActionWrapper", "StickyAction", "ClipAction", "RescaleAction"},
    "reward": {"RewardWrapper", "VectorRewardWrapper", "NormalizeReward", "ClipReward", "TransformReward"},
}


def changed_by(module: str, name: str) -> set[str] | None:
    """Which of obs, action and reward a class changes. None if it could be anything."""
    changed = {root for root, names in _CHANGES_ONE.items() if name in names}
    return changed if module.startswith(_LIBRARIES) and (changed or name in _CHANGES_NOTHING) else None
