"""`check --base`: each reward beside its state at a git revision."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeGuard

from rewardkg import api
from rewardkg.checking.files import File
from rewardkg.checking.spec_files import ENVIRONMENT_ENDINGS, REWARD_ENDINGS
from rewardkg.findings import Finding, InvalidReward, Report, RewardKGError, SpecNotFound
from rewardkg.git import copy_revision, repository_root
from rewardkg.library import bundled
from rewardkg.semantics.difference import Difference, difference
from rewardkg.spec.models import RewardSpec
from rewardkg.store.store import Store, version_key
from rewardkg.validators.checker import Standards
from rewardkg.versions.rescoring import Rescored, rescored

_PARTS = ("major", "minor", "patch")


@dataclass(frozen=True)
class Review:
    """Of one reward that changed. A version is None where the file is not there, or cannot be read."""

    file: str
    name: str
    status: str  # changed, added, removed, unreadable or readable again
    old_version: str | None = None
    new_version: str | None = None
    difference: Difference | None = None
    bump: str | None = None  # the part of the version that was raised
    is_bump_enough: bool | None = None
    is_draft: bool = False  # its number is above the published ones and stays, so the store judges the bump
    new_findings: list[Finding] = field(default_factory=list)
    fixed_findings: list[Finding] = field(default_factory=list)
    rescored: Rescored | str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Base:
    """The rewards of a revision, as copies."""

    earlier: dict[File, RewardSpec]  # by the file that has each now
    broken: set[File]  # those that were there, and could not be read
    removed: dict[str, RewardSpec]


@contextlib.contextmanager
def base_of(revision: str, names: Sequence[str], files: Sequence[File]) -> Iterator[Base]:
    """A reward that was moved is known by its name."""
    rewards = [file for file in files if _is_reward(file)]
    root = repository_root(rewards[0].parent if rewards else Path())
    if root is None:
        raise RewardKGError("--base compares with a git revision, and these files are in no git repository")
    with tempfile.TemporaryDirectory() as scratch:
        copies = copy_revision(root, revision, (".yaml", ".yml", *REWARD_ENDINGS), Path(scratch))
        by_path = {root / copy.relative_to(scratch): copy for copy in copies}
        gone = {
            path: _read(copy)
            for path, copy in by_path.items()
            if path.name.endswith(REWARD_ENDINGS) and not path.exists()
        }
        base = Base({}, set(), {})
        for file in rewards:
            if copy := by_path.get(file.resolve()):
                spec = _read(copy)
                if spec is None:
                    base.broken.add(file)
            else:
                now = _read(file)
                moved = next((path for path, old in gone.items() if old and now and old.name == now.name), None)
                spec = gone.pop(moved) if moved else None
            if spec:
                base.earlier[file] = spec
        for path, spec in gone.items():
            if spec and any(path.is_relative_to(Path(name).resolve()) for name in names):
                base.removed[os.path.relpath(path)] = spec
        yield base


def _is_reward(file: File) -> TypeGuard[Path]:
    if isinstance(file, str) or file in bundled("reward").values():
        return False
    return file.is_file() and not file.name.lower().endswith(ENVIRONMENT_ENDINGS)


def _read(path: Path) -> RewardSpec | None:
    try:
        return api.as_spec(path)
    except (InvalidReward, SpecNotFound):
        return None


def reviews(base: Base, reports: Mapping[File, Report], standards: Mapping[File, Standards]) -> list[Review]:
    found = []
    for file in filter(_is_reward, reports):
        old, new, findings = base.earlier.get(file), _read(file), reports[file].findings
        shown = os.path.relpath(file)
        if new is None:
            found.append(Review(shown, old.name if old else file.name, "unreadable", new_findings=findings))
        elif old is None:
            status = "readable again" if file in base.broken else "added"
            found.append(Review(shown, new.name, status, new_version=new.version, new_findings=findings))
        elif old.model_dump_json() != new.model_dump_json():
            found.append(_changed(shown, old, new, findings, standards[file]))
    return found + [Review(file, old.name, "removed", old.version) for file, old in base.removed.items()]


def _changed(file: str, old: RewardSpec, new: RewardSpec, findings: list[Finding], standards: Standards) -> Review:
    change, store = difference(old, new), standards.store
    assert store is not None
    before = api.check_against(old, dataclasses.replace(standards, earlier=None)).findings
    bump = _bump(old.version, new.version)
    is_enough = not change.kinds or (bump is not None and _PARTS.index(bump) <= _PARTS.index(change.least_bump))
    return Review(
        file=file,
        name=new.name,
        status="changed",
        old_version=old.version,
        new_version=new.version,
        difference=change,
        bump=bump,
        is_bump_enough=is_enough,
        is_draft=old.version == new.version and _is_unpublished_revision(store, new),
        new_findings=_beyond(findings, before),
        fixed_findings=_beyond(before, findings),
        rescored=rescored(store, old, new) if change.kinds else None,
        reason=new.provenance.reason if new.provenance.reason != old.provenance.reason else None,
    )


def _is_unpublished_revision(store: Store, spec: RewardSpec) -> bool:
    published = store.versions(spec.name)
    return bool(published) and spec.version not in published


def _bump(old: str, new: str) -> str | None:
    if version_key(new) <= version_key(old):
        return None
    return next(part for part, a, b in zip(_PARTS, version_key(old), version_key(new), strict=True) if a != b)


def _beyond(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    """A finding is the same if its rule and its place are, whatever its line and its figures."""
    left = Counter((finding.rule, finding.place.path) for finding in others)
    found = []
    for finding in findings:
        left[key := (finding.rule, finding.place.path)] -= 1
        if left[key] < 0:
            found.append(finding)
    return found
