"""`check --base`: each reward beside its state at a git revision."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeGuard

from rewardkg.checking import api
from rewardkg.checking.files import File
from rewardkg.checking.spec_files import ENVIRONMENT_ENDINGS, REWARD_ENDINGS
from rewardkg.common.findings import Finding, InvalidReward, Report, RewardKGError, SpecNotFound
from rewardkg.common.git import commit_named, copy_revision, git, is_left_out, read_at, repository_root
from rewardkg.common.settings import settings_for
from rewardkg.library import bundled
from rewardkg.semantics.difference import Difference, difference
from rewardkg.source.loaded import absolute
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.python_specs import python_spec
from rewardkg.store.ancestry import is_numbered_by_the_store
from rewardkg.store.binding import version_key
from rewardkg.store.store import stored_name
from rewardkg.validators.checker import Standards
from rewardkg.versions.earlier import Revision
from rewardkg.versions.numbering import PARTS
from rewardkg.versions.rescoring import Rescored, rescored

_OF_THE_PRESENT = ("version-reused", "stale-import")  # the store and the code have moved on since the base


@dataclass(frozen=True)
class Review:
    """The review of one reward that changed. A version is None where the file is not there, or cannot be read."""

    file: str
    name: str
    status: str  # changed, added, removed, unreadable or readable again
    old_version: str | None = None
    new_version: str | None = None
    difference: Difference | None = None
    bump: str | None = None  # the part of the version that was raised
    is_bump_enough: bool | None = None
    is_draft: bool = False  # it owes no bump to the base, since the store judges its number
    new_findings: list[Finding] = field(default_factory=list)
    fixed_findings: list[Finding] = field(default_factory=list)
    rescored: Rescored | str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Base:
    """The rewards of a revision, as copies."""

    earlier: dict[File, RewardSpec]  # by the file that has each now
    broken: dict[File, str]  # those that were there, and why they could not be read
    removed: dict[str, RewardSpec]
    root: Path  # of the repository
    commit: str
    copies: Path

    def shapes_for(self, folder: Path) -> list[Path]:
        """The team's rules as they were, where the change has edited or dropped them. It cannot excuse itself so."""
        if not (folder := folder.resolve()).is_relative_to(self.root):
            return []
        try:
            then = [one.resolve() for one in settings_for(self.copies / folder.relative_to(self.root)).shapes]
            now = {one.read_bytes() for one in settings_for(folder).shapes}
            changed = [one for one in then if one.is_relative_to(self.copies) and one.read_bytes() not in now]
            api.read_team_rules(changed)
        except (RewardKGError, OSError):  # the change may be what mends them
            return []
        return changed


@contextlib.contextmanager
def base_of(revision: str, names: Sequence[str], files: Sequence[File]) -> Iterator[Base]:
    """A reward that was moved is known by its name."""
    rewards = [file for file in files if _is_reward(file)]
    root = _root_for(rewards)
    commit = commit_named(root, revision)
    in_python = (".py",) if any(map(python_spec, rewards)) else ()
    with tempfile.TemporaryDirectory() as temporary:
        (scratch := Path(temporary).resolve()).joinpath(".git").mkdir()  # settings are looked for no higher
        copies = copy_revision(
            root, commit, (".yaml", ".yml", ".ttl", "pyproject.toml", *REWARD_ENDINGS, *in_python), scratch
        )
        then, base = Revision(root, commit, scratch), Base({}, {}, {}, root, commit, scratch)
        was_there = [root / copy.relative_to(scratch) for copy in copies]
        gone = {
            path: _read_at(then, path)
            for path in was_there
            if path.name.endswith(REWARD_ENDINGS) and not path.exists() and not is_left_out(root, path)
        }
        for file in rewards:
            path, name = python_spec(file) or (file, None)
            spec = _read_at(then, _within(root, path)) if name is None else _run_apart(then, _within(root, path), name)
            if spec is None and (now := _read(file)):
                moved = next((path for path, old in gone.items() if _may_be(old, now, path.name == file.name)), None)
                spec = gone.pop(moved) if moved else None
            if isinstance(spec, str):
                base.broken[file] = spec
            elif spec:
                base.earlier[file] = spec
        for name in names:
            if python_spec(name) or stored_name(name) or name in bundled("reward"):
                continue
            named = Path(name).resolve()
            if not named.exists() and not any(path.is_relative_to(named) for path in was_there):
                raise SpecNotFound(f"{name}: no such file, here or at {revision}")
            base.removed.update(
                (os.path.relpath(path), old)
                for path, old in gone.items()
                if isinstance(old, RewardSpec) and path.is_relative_to(named)
            )
        yield base


def _root_for(rewards: Sequence[Path]) -> Path:
    """The revision is the working folder's, also for a file in one of its submodules."""
    here, roots = repository_root(Path()), set()
    for folder in {file.parent for file in rewards} or {Path()}:
        root = outer = repository_root(folder)
        while outer and outer != here:
            outer = (
                Path(above) if (above := git("rev-parse", "--show-superproject-working-tree", folder=outer)) else None
            )
        roots.add(outer or root)
    if None in roots:
        raise RewardKGError("--base compares with a git revision, and these files are in no git repository")
    if len(roots) > 1:
        raise RewardKGError(
            f"--base names a revision of one repository; check each apart: {', '.join(sorted(map(str, roots)))}"
        )
    return next(filter(None, roots))


def _within(root: Path, file: Path) -> Path:
    """A link is followed as the base has it, since the change may have pointed it elsewhere."""
    return path if (path := absolute(file)).is_relative_to(root) else file.parent.resolve() / file.name


def _may_be(old: RewardSpec | str | None, now: RewardSpec, has_its_file_name: bool) -> bool:
    return old.name == now.name if isinstance(old, RewardSpec) else has_its_file_name


def _read_at(then: Revision, file: Path) -> RewardSpec | str | None:
    """None if it was not there. Text says why it cannot be read."""
    try:
        return api.as_spec(copy) if (copy := then.copy_of(file)) else None
    except InvalidReward as fault:
        return fault.findings[0].message
    except RewardKGError as fault:
        return str(fault)


def _is_reward(file: File) -> TypeGuard[Path]:
    if isinstance(file, str) or file in bundled("reward").values():
        return False
    return python_spec(file) is not None or (file.is_file() and not file.name.lower().endswith(ENVIRONMENT_ENDINGS))


def _read(path: Path) -> RewardSpec | None:
    try:
        return api.as_spec(path)
    except (InvalidReward, SpecNotFound):
        return None


def _run_apart(then: Revision, file: Path, name: str) -> RewardSpec | str | None:
    """In a process of its own, so that the modules which it imports are the base's too."""
    copy = then.scratch / file.resolve().relative_to(then.root)
    if not copy.is_file():
        return None if read_at(then.root, then.commit, file.relative_to(then.root)) is None else "it is in a submodule"
    command = [sys.executable, "-m", "rewardkg", "export", f"{copy}:{name}", "--format", "yaml"]
    ran = subprocess.run(command, cwd=then.scratch, capture_output=True, check=False)
    (exported := copy.with_suffix(".exported")).write_bytes(ran.stdout)
    if ran.returncode and name.encode() not in copy.read_bytes():  # the change has added it
        return None
    if not ran.returncode and (spec := _read(exported)):
        return spec
    return f"running it failed: {ran.stderr.decode(errors='replace').strip()[-200:]}"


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
    before = [finding for finding in before if finding.rule not in _OF_THE_PRESENT]
    bump = _bump(old.version, new.version)
    is_enough = not change.kinds or (bump is not None and PARTS.index(bump) <= PARTS.index(change.least_bump))
    return Review(
        file=file,
        name=new.name,
        status="changed",
        old_version=old.version,
        new_version=new.version,
        difference=change,
        bump=bump,
        is_bump_enough=is_enough,
        is_draft=bool(change.kinds) and is_numbered_by_the_store(store, old, new),
        new_findings=_beyond(findings, before),
        fixed_findings=_beyond(before, findings),
        rescored=rescored(store, old, new) if change.kinds else None,
        reason=new.provenance.reason if new.provenance.reason != old.provenance.reason else None,
    )


def _bump(old: str, new: str) -> str | None:
    if version_key(new) <= version_key(old):
        return None
    return next(part for part, a, b in zip(PARTS, version_key(old), version_key(new), strict=True) if a != b)


def _beyond(findings: list[Finding], others: list[Finding]) -> list[Finding]:
    """A finding is the same if its rule and its place are, whatever its line and its figures."""
    left = Counter((finding.rule, finding.place.path) for finding in others)
    found = []
    for finding in findings:
        left[key := (finding.rule, finding.place.path)] -= 1
        if left[key] < 0:
            found.append(finding)
    return found
