"""Check files, folders and stores."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from rewardkg.checking import api
from rewardkg.checking.spec_files import Stores
from rewardkg.common.findings import Coverage, Report
from rewardkg.common.settings import settings_for
from rewardkg.spec.models import RewardSpec
from rewardkg.spec.python_specs import python_spec
from rewardkg.store.files import is_store
from rewardkg.store.store import open_store
from rewardkg.validators.checker import Standards
from rewardkg.validators.records import check_records

File = Path | str  # a stored version goes by its name
_FILES_A_WORKER = 16  # fewer would not repay starting a process
_OF_THE_STORE = ("version-reused", "bump-too-small", "constraint-dropped", "parent-unavailable", "known-exploit")


def standards_for(
    files: Iterable[File],
    stores: Stores,
    more_shapes: Callable[[Path], Sequence[Path]],
    earlier: Mapping[File, RewardSpec] | None,
) -> dict[File, Standards]:
    """Find what each file is held to.

    `earlier` is None where there is no base. `more_shapes` gives a folder's, beside those of its pyproject.toml.
    """
    team_rules = functools.cache(api.read_team_rules)
    found = {}
    for file in files:
        folder = Path(file) if is_store(Path(file)) else api.folder_of(file)
        paths = (*settings_for(folder).shapes, *more_shapes(folder))
        found[file] = Standards(
            stores.of(file), team_rules(tuple(map(Path.resolve, paths))), (earlier or {}).get(file), earlier is not None
        )
    return found


def _check(file: File, standards: Standards) -> Report:
    if is_store(Path(file)):
        return Report(check_records(open_store(file), standards.team))
    report = api.check_against(file, standards)
    path, _ = python_spec(file) or (file, None)
    return dataclasses.replace(
        report, findings=[dataclasses.replace(f, file=f.file or str(path)) for f in report.findings]
    )


def check_each(standards: Mapping[File, Standards]) -> dict[File, Report]:
    if len(standards) < 2 * _FILES_A_WORKER:
        return {file: _check(file, one) for file, one in standards.items()}
    from rewardkg.common.processes import cores, process_pools

    with process_pools() as start_pool:
        pool = start_pool(min(cores(), len(standards) // _FILES_A_WORKER))
        return dict(zip(standards, pool.map(_check, standards, standards.values()), strict=True))


def merged(reports: Mapping[File, Report], standards: Mapping[File, Standards], named: Path | None) -> Report:
    """One report for all. A fault in an environment that several rewards share is given once."""
    unique = {(f.file, f.line, f.column, f.rule, f.message): f for report in reports.values() for f in report.findings}
    notes = [
        f"{os.path.relpath(file) if Path(file).is_dir() else file}: {note}"
        for file, report in reports.items()
        for note in report.notes
    ]
    used = {one.store.files.root.resolve() for file, one in standards.items() if one.store and not is_store(Path(file))}
    found = sorted(os.path.relpath(root) for root in used - {open_store(named).files.root.resolve()})
    if found and any(finding.rule in _OF_THE_STORE for finding in unique.values()):
        notes.append(f"each spec was held to the store nearest to it: {', '.join(found)}")
    return Report(list(unique.values()), notes, _together({file: report.coverage for file, report in reports.items()}))


def _together(each: Mapping[File, Coverage]) -> Coverage:
    """The advice is for the reward with the most gaps."""
    worst = max(each, key=lambda file: (each[file].opaque, len(each[file].skipped)), default=None)
    advice = list(each[worst].advice) if worst else []
    if advice and sum(bool(one.terms) for one in each.values()) > 1:
        advice[0] = f"in {worst}, {advice[0]}"
    return Coverage(
        sum(one.terms for one in each.values()),
        sum(one.opaque for one in each.values()),
        sorted({rule for one in each.values() for rule in one.skipped}),
        advice,
    )
