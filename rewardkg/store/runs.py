"""Runs in a store, and the files that come with them."""

from __future__ import annotations

import dataclasses
import hashlib
import math
import secrets
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from rewardkg.common.findings import SpecNotFound, StoreError
from rewardkg.store.binding import Binding
from rewardkg.store.catalogue import catalogue
from rewardkg.store.episodes import StoredLog
from rewardkg.store.run_graph import ATTACHMENTS, read_run, write_run
from rewardkg.store.store import Store
from rewardkg.verdicts.records import Run


def new_run_id() -> str:
    return secrets.token_hex(6)


def run_file(run_id: str) -> str:
    return f"runs/{run_id}.ttl"


def attachment_file(run_id: str, kind: str) -> str:
    return ATTACHMENTS[kind][0].format(run_id)


def has_run(store: Store, run_id: str) -> bool:
    return run_id.isalnum() and store.files.has(run_file(run_id))


def add_run(store: Store, run: Run, attachments: Mapping[str, bytes]) -> Run:
    """The run's own file comes last, so that whatever it names is already there. A failure leaves nothing behind."""
    hashes = {kind: hashlib.sha256(data).hexdigest() for kind, data in attachments.items()}
    run = dataclasses.replace(run, hashes=hashes)
    while not _add_under_its_id(store, run, attachments):
        run = dataclasses.replace(run, id=new_run_id())
    return run


def _add_under_its_id(store: Store, run: Run, attachments: Mapping[str, bytes]) -> bool:
    """False if the id is taken."""
    added: list[str] = []

    def take_back() -> None:
        for file in added:
            (store.files.root / file).unlink()

    try:
        for kind in sorted(attachments):
            if not store.files.add_raw(file := attachment_file(run.id, kind), attachments[kind]):
                break
            added.append(file)
        if len(added) == len(attachments) and store.files.add(run_file(run.id), write_run(run)):
            return True
    except StoreError:
        take_back()
        raise
    take_back()
    return False


def load_run(store: Store, run_id: str) -> Run:
    if not has_run(store, run_id):
        raise SpecNotFound(f"there is no run `{run_id}` in {store.files.root}")
    return read_run(run_id, Binding(store.files).read(run_file(run_id)))


def runs_of(
    store: Store,
    reward: str = "",
    on_damage: Callable[[StoreError], None] | None = None,
    formulas: Collection[str] = (),
) -> list[Run]:
    """The runs on one reward, or on all, oldest first. A damaged one raises, unless `on_damage` takes it.

    `formulas` keeps those that used a version with one of these fingerprints, and spares reading the rest.
    """
    known = {file: entry.identity for file, entry in catalogue(store.files, "runs", on_damage).items()}
    binding = Binding(store.files, known)
    files = [file for file, identity in known.items() if reward in ("", *identity.rewards)]
    if formulas:
        files = [file for file in files if binding.formulas_used(file).intersection(formulas)]
    runs = (read_run(Path(file).stem, binding.read(file)) for file in files)
    wanted = (run for run in runs if reward in ("", run.version.reward))
    return sorted((_with_extents(store, run) for run in wanted), key=lambda run: (run.started, run.id))


def _with_extents(store: Store, run: Run) -> Run:
    """Release 0.1.0 recorded only which signals left their range. How far they went is in the run's episodes."""
    if run.extents or not run.out_of_range or "episodes" not in run.hashes:
        return run
    try:
        log = StoredLog(attachment(store, run, "episodes"))
    except StoreError:
        return run
    extents = {}
    for name in run.out_of_range:
        values = log.on_steps(name)
        extents[name] = (float(values.min()), float(values.max())) if values.size else (-math.inf, math.inf)
    return dataclasses.replace(run, extents=extents)


def attachment(store: Store, run: Run, kind: str) -> bytes:
    file = attachment_file(run.id, kind)
    data = store.files.read_raw(file)
    if hashlib.sha256(data).hexdigest() != run.hashes[kind]:
        raise StoreError(f"{store.files.root / file} is damaged: it is not the file that the run recorded")
    return data
