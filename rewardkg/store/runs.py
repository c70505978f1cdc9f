"""Runs in a store, and the files that come with them."""

from __future__ import annotations

import dataclasses
import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path

from rewardkg.audit.records import Run
from rewardkg.findings import SpecNotFound, StoreError
from rewardkg.store.run_graph import ATTACHMENTS, read_run, write_run
from rewardkg.store.store import Store


def new_run_id() -> str:
    return secrets.token_hex(6)


def run_file(run_id: str) -> str:
    return f"runs/{run_id}.ttl"


def attachment_file(run_id: str, kind: str) -> str:
    return ATTACHMENTS[kind][0].format(run_id)


def has_run(store: Store, run_id: str) -> bool:
    return run_id.isalnum() and store.files.has(run_file(run_id))


def add_run(store: Store, run: Run, attachments: Mapping[str, bytes]) -> Run:
    """The run's own file comes last, so that whatever it names is already there."""
    while not store.files.add_raw(attachment_file(run.id, "policy"), attachments["policy"]):
        run = dataclasses.replace(run, id=new_run_id())
    for kind in attachments.keys() - {"policy"}:
        store.files.add_raw(attachment_file(run.id, kind), attachments[kind])
    run = dataclasses.replace(
        run, hashes={kind: hashlib.sha256(data).hexdigest() for kind, data in attachments.items()}
    )
    store.files.add(run_file(run.id), write_run(run))
    return run


def load_run(store: Store, run_id: str) -> Run:
    if not has_run(store, run_id):
        raise SpecNotFound(f"there is no run `{run_id}` in {store.files.root}")
    return read_run(run_id, store.files.read(run_file(run_id)))


def runs_of(store: Store, reward: str = "") -> list[Run]:
    """The runs on one reward, or on all, oldest first."""
    bodies = {Path(file).stem: store.files.read(file) for file in store.files.names("runs")}
    # The first test only saves parsing the others.
    runs = (read_run(run_id, body) for run_id, body in bodies.items() if reward.encode() in body)
    wanted = (run for run in runs if reward in ("", run.version.reward))
    return sorted(wanted, key=lambda run: (run.started, run.id))


def attachment(store: Store, run: Run, kind: str) -> bytes:
    file = attachment_file(run.id, kind)
    data = store.files.read_raw(file)
    if hashlib.sha256(data).hexdigest() != run.hashes[kind]:
        raise StoreError(f"{store.files.root / file} is damaged: it is not the file that the run recorded")
    return data
