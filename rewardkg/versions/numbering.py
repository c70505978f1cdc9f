"""The number of a new version."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from rewardkg.semantics.difference import Bump, difference
from rewardkg.spec.models import RewardSpec
from rewardkg.store.binding import version_key

PARTS: tuple[Bump, ...] = ("major", "minor", "patch")


def next_version(spec: RewardSpec, parents: Sequence[RewardSpec], taken: Collection[str], least: Bump = "patch") -> str:
    """The lowest free number that is a large enough step from every parent."""
    steps = [(parent.version, min(least, difference(parent, spec).least_bump, key=PARTS.index)) for parent in parents]
    version, bump = max(steps, key=lambda step: version_key(raised(*step)))
    version = raised(version, bump)
    while version in taken:
        version = raised(version, bump)
    return version


def raised(version: str, bump: Bump) -> str:
    parts, at = version_key(version), PARTS.index(bump)
    return ".".join(map(str, (*parts[:at], parts[at] + 1, 0, 0)[:3]))
