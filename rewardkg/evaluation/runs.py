"""From the figures of some episodes to a run with its verdict, whoever trained the policy."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib import metadata
from typing import NamedTuple

from rewardkg.common.git import git
from rewardkg.simulators.policies.policy import Origin
from rewardkg.source.identity import SimulatorCode
from rewardkg.spec.resolved import ResolvedReward
from rewardkg.store.runs import new_run_id
from rewardkg.verdicts.evaluation import Evaluation, Extents, beyond_ranges
from rewardkg.verdicts.records import Run, StoredVersion
from rewardkg.verdicts.training_records import Checkpoint, Watched
from rewardkg.verdicts.verdict import judge

_PACKAGES = ("rewardkg", "gymnasium", "mujoco", "numpy", "torch")


@dataclass
class Observed:
    """What was seen of a policy and its baselines, in a simulator or in logs."""

    trained: Evaluation
    baselines: dict[str, Evaluation]
    extents: Extents
    notes: list[str] = field(default_factory=list)
    attachments: dict[str, bytes] = field(default_factory=dict)
    code: SimulatorCode | None = None
    checkpoints: tuple[Checkpoint, ...] = ()


class FinishedRun(NamedTuple):
    run: Run
    attachments: dict[str, bytes]


def judged(resolved: ResolvedReward, observed: Observed, origin: Origin) -> Run:
    """Make a run with its verdict. It belongs to no store yet, and starts and ends now."""
    now = datetime.now(UTC)
    watched = origin.watched or Watched("")
    since = watched.steered.since if watched.steered else 0
    curve = [{**row, "steps": row["steps"] - since} for row in watched.curve if row["steps"] > since]
    verdict = judge(resolved, observed.trained, observed.baselines, curve, watched.steered)
    gaps = [gap.reason for gap in observed.trained.gaps if gap.reason != verdict.reason]
    return Run(
        id=new_run_id(),
        version=StoredVersion("", ""),
        seed=origin.seed,
        steps=origin.steps,
        started=now,
        ended=now,
        seconds=None,
        verdict=verdict,
        trained=observed.trained,
        baselines=observed.baselines,
        out_of_range=beyond_ranges(resolved.spec, observed.extents),
        settings=origin.settings,
        packages=origin.packages,
        trainer=origin.trainer,
        evaluated=origin.name,
        evaluated_sha256=origin.sha256,
        reevaluates=origin.run,
        notes=tuple(sorted([*observed.notes, *gaps, *watched.notes])),
        extents=observed.extents,
        code=observed.code,
        alarms=tuple(watched.alarms),
        checkpoints=observed.checkpoints,
        steered=watched.steered,
        training=watched.id or origin.training,
    )


def package_versions(names: Iterable[str] = _PACKAGES) -> dict[str, str]:
    """Give each package's version: that of the copy that is imported, since one install may shadow another."""
    versions = {"python": platform.python_version()}
    for name in names:
        if imported := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(imported)
        elif first_on_path := next(iter(metadata.distributions(name=name)), None):
            versions[name] = first_on_path.version
    return versions


def packages_in_use() -> dict[str, str]:
    imported = (*_PACKAGES, "onnxruntime", "minari", "mjlab", "isaaclab")
    return package_versions([*filter(sys.modules.get, imported), *["rsl-rl-lib"] * ("rsl_rl" in sys.modules)])


def git_state() -> tuple[str, bool] | None:
    commit = git("rev-parse", "HEAD")
    return (commit, bool(git("status", "--porcelain", "--untracked-files=no"))) if commit else None
