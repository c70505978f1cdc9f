"""`check --base`: each spec is held to the base, and each store may only grow, by records that pass."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from rewardkg.checking import api
from rewardkg.checking.files import File, check_each
from rewardkg.common.findings import Finding, Place, Report, RewardKGError, StoreError, error
from rewardkg.common.git import git, is_left_out
from rewardkg.store.files import SECTIONS
from rewardkg.store.marks import marks_of
from rewardkg.store.store import Store, open_store
from rewardkg.validators.checker import Standards
from rewardkg.validators.records import check_records
from rewardkg.validators.team_rules import TeamRules
from rewardkg.versions.reviewing import Base, Review, reviews

_REMOVABLE = ("runs", "probes", "comparisons", "policies", "episodes", "curves", "poses")
_HELP = "restore it from git; `rewardkg remove` takes out a run, and `rewardkg revise` changes a version"


def against_base(
    base: Base, names: Sequence[str], standards: Mapping[File, Standards], more_shapes: Callable[[Path], Sequence[Path]]
) -> tuple[dict[File, Report], list[Review]]:
    """The reports on the specs and on their stores, and a review of each reward that changed."""
    of_stores: dict[File, Report] = {}
    used = {one.store.files.root.resolve() for one in standards.values() if one.store}
    for folder in _stores_to_hold(base.root, base.commit, names, used):
        if not folder.exists() and is_left_out(base.root, folder / "store.json"):
            if folder in used:
                raise RewardKGError(f"this sparse checkout lacks the store {folder.relative_to(base.root)}; add it")
            continue
        of_stores[folder] = _held_to_base(
            base.root, base.commit, folder, api.team_rules_for(folder, more_shapes(folder))
        )
    specs = {file: one for file, one in standards.items() if Path(file).resolve() not in of_stores}
    try:
        reports = check_each(specs)
        for file, cause in base.broken.items():
            reports[file].findings.append(_unreadable_base(file, cause))
        return reports | of_stores, reviews(base, reports, specs)
    except StoreError:
        if all(report.ok for report in of_stores.values()):
            raise
        return of_stores, []  # which name the damage


def _unreadable_base(file: File, cause: str) -> Finding:
    message = f"this reward cannot be held to the base, where it cannot be read: {cause}"
    return _at(Path(file), error("base-unreadable", message, Place(), "give --base a revision at which it can be read"))


def _stores_to_hold(root: Path, commit: str, names: Iterable[str], own: set[Path]) -> list[Path]:
    """Those under the paths that are checked, now or at the base, and those that the specs are held to."""
    then = git("ls-tree", "-r", "-z", "--name-only", commit, folder=root) or ""
    now = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", "*store.json", folder=root) or ""
    markers = {root / name for name in f"{then}\0{now}".split("\0") if Path(name).name == "store.json"}
    ours = [marker for marker in markers if "rewardkg-store" in _marker_text(root, commit, marker)]
    paths = [Path(name).resolve() for name in names]
    return sorted(one.parent for one in ours if one.parent in own or any(one.is_relative_to(path) for path in paths))


def _marker_text(root: Path, commit: str, marker: Path) -> str:
    then = git("show", f"{commit}:{marker.relative_to(root).as_posix()}", folder=root)
    return then or (marker.read_text("utf-8", "replace") if marker.is_file() else "")


def _held_to_base(root: Path, commit: str, folder: Path, team: TeamRules | None) -> Report:
    inside = folder.relative_to(root).as_posix()
    store = open_store(os.path.relpath(folder))

    def differing(revision: str, kinds: str) -> set[str]:
        options = ("--name-only", "--no-renames", f"--diff-filter={kinds}", f"--relative={inside}/", "-z")
        listed = git("diff", *options, revision, "--", f":(literal){inside}", folder=root)
        if listed is None:
            raise StoreError(f"git cannot compare {store.files.root} with the base")
        return {name for name in listed.split("\0") if name.startswith((*SECTIONS, *_REMOVABLE))}

    # What the base has gained since this branch left it was never here to be deleted.
    fork = git("merge-base", commit, "HEAD", folder=root) or commit
    at_base = git("ls-tree", "-r", "-z", "--name-only", f"{commit}:{inside}", folder=root) or ""
    old = set(at_base.split("\0"))
    changed, deleted = differing(commit, "MT"), differing(fork, "D") & old
    try:
        new = [name for name in store.files.names() if name not in old or name in changed]
        removals = [mark for mark in marks_of(store) if mark.status == "removed"]
        deleted -= {name for mark in removals for name in mark.removed if name.startswith(_REMOVABLE)}
        findings = check_records(store, team, only=new)
        notes = [str(mark) for mark in removals if f"marks/{mark.id}.ttl" in new]
    except StoreError as damage:
        findings, notes = (
            [_at(store.files.root / "store.json", error("store-rewritten", str(damage), Place(), _HELP))],
            [],
        )
    return Report([*_rewritten(store, changed, deleted), *findings], notes)


def _rewritten(store: Store, changed: set[str], deleted: set[str]) -> Iterator[Finding]:
    for names, what in ((changed, "is not as it is at the base"), (deleted, "is at the base, and has been deleted")):
        for name in sorted(names):
            yield _at(store.files.root / name, error("store-rewritten", f"the record `{name}` {what}", Place(), _HELP))


def _at(file: Path, finding: Finding) -> Finding:
    return dataclasses.replace(finding, file=str(file))
