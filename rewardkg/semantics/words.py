"""How the field's words begin. The rules that go by names share these."""

from __future__ import annotations

import re
from collections.abc import Iterable

STAYING = ("alive", "healthy", "surviv")
AIMS = ("track", "upright", "pose", "posture", "target", "goal", "command", "desired", "reference", "default")
MISHAPS = ("colli", "crash", "slip", "stumble", "impact", "undesired", "illegal")
COSTS = (*MISHAPS, "penalt", "cost", "effort", "torque")
AVOIDED = ("obstacle", "avoid", "danger", "hazard")
EFFORTS = ("force", "torque", "action", "power", "vel", "acc")
ERRORS = ("err", "target", "desired", "deviation")
GAIT = ("air", "clearance", "swing", "slip", "landing", "gait", "stride")
STANDING = ("stand", "still", "idle", "stop", "stationary", "rest", "zero", "no")
# These only ever grow, or only shrink, within an episode.
TALLIES = (
    "score",
    "count",
    "kill",
    "health",
    "hp",
    "lives",
    "stage",
    "level",
    "collected",
    "total",
    "num",
    "visited",
    "best",
    "max",
    "min",
    "peak",
    "coin",
    "point",
    "index",
    "remaining",
    "left",
    "time",
    "fuel",
    "damage",
)


def has_word(names: Iterable[str], beginnings: tuple[str, ...]) -> bool:
    return any(word.startswith(beginnings) for name in names for word in re.findall("[a-z]+", name.lower()))
