"""Check files, folders and stores."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rewardkg import api
from rewardkg.findings import Report, SpecNotFound
from rewardkg.spec.loader import find
from rewardkg.store.files import is_store
from rewardkg.store.store import Store, open_store, stored_name
from rewardkg.validators.records import check_records

_SPEC_ENDINGS = tuple(f".{kind}.{syntax}" for kind in ("reward", "env") for syntax in ("yaml", "yml")) + tuple(
    f".reward.{syntax}" for syntax in ("ttl", "nt", "jsonld")
)
_FILES_A_WORKER = 16  # fewer would not repay starting a process
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "build")


def spec_files(names: Iterable[str]) -> list[Path | str]:
    files: list[Path | str] = []
    for name in names:
        if stored_name(name):
            files.append(name)
        elif not (folder := find(name, "reward")).is_dir() or is_store(folder):
            files.append(folder)
        elif found := sorted(_specs_under(folder)):
            files.extend(found)
        else:
            raise SpecNotFound(f"{name}: this folder holds no *.reward.yaml or *.env.yaml file")
    return list(dict.fromkeys(files))


def _specs_under(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS]
        yield from (Path(parent, name) for name in files if name.lower().endswith(_SPEC_ENDINGS) and name[0] != ".")


def _check(file: Path | str, store: Store) -> Report:
    if is_store(Path(file)):
        return Report(check_records(open_store(file)))
    report = api.check(file, store)  # a stored version has no lines, so its findings go by its name
    return Report([dataclasses.replace(f, file=f.file or str(file)) for f in report.findings], report.notes)


def check_files(files: list[Path | str], store: Store) -> Report:
    """One report for all. A fault in an environment that several rewards share is given once."""
    workers = min(os.cpu_count() or 1, len(files) // _FILES_A_WORKER)
    if workers > 1:
        with ProcessPoolExecutor(workers) as pool:
            reports = list(pool.map(_check, files, [store] * len(files)))
    else:
        reports = [_check(file, store) for file in files]
    unique = {(f.file, f.line, f.column, f.rule, f.message): f for report in reports for f in report.findings}
    notes = [f"{file}: {note}" for file, report in zip(files, reports, strict=True) for note in report.notes]
    return Report(list(unique.values()), notes)
