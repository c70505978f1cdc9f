"""Marks in a store: who said what of a version or a run, when, and in which commit."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from rdflib import DCTERMS, PROV, URIRef

from rewardkg.common.findings import StoreError
from rewardkg.graph.vocabulary import RKG, part_iri, record_iri
from rewardkg.store.binding import Binding
from rewardkg.store.catalogue import records_of
from rewardkg.store.identity import iri_of
from rewardkg.store.store import Store
from rewardkg.store.triples import RecordReader, RecordWriter
from rewardkg.verdicts.records import StoredVersion


@dataclass(frozen=True)
class Mark:
    """The result of `mark`. Its `status` is approved, deployed or withdrawn; or else published or removed."""

    status: str
    reward: str
    by: str
    version: StoredVersion | None  # for a run, the one that trained it, if that is known
    run: str | None = None  # or a probe that was removed
    commit: str | None = None
    note: str | None = None
    link: str | None = None
    removed: tuple[str, ...] = ()  # the files that went with a run
    date: datetime = field(default_factory=lambda: datetime.now(UTC))
    id: str = field(default_factory=lambda: secrets.token_hex(6))

    def __str__(self) -> str:
        where = f", in commit {self.commit[:10]}" if self.commit else ""
        more = "".join(f"; {text}" for text in (self.note, self.link) if text)
        return f"{f'run {self.run} ' if self.run else ''}{self.status} by {self.by} on {self.date.date()}{where}{more}"


def mark_file(mark: Mark) -> str:
    return f"marks/{mark.id}.ttl"


def write_mark(mark: Mark) -> bytes:
    root = URIRef(iri_of(mark_file(mark)))
    out = RecordWriter(root)
    facts = {
        DCTERMS.identifier: mark.id,
        RKG.status: mark.status,
        RKG.name: mark.reward,
        RKG.markedVersion: mark.version and out.used(mark.version),
        RKG.markedRun: mark.run and record_iri(mark.run),
        PROV.wasAssociatedWith: out.describe(part_iri(root, "by"), [PROV.Agent], {RKG.name: mark.by}),
        PROV.startedAtTime: mark.date,
        RKG.gitCommit: mark.commit,
        RKG.note: mark.note,
        RKG.link: mark.link,
        RKG.removedFile: list(mark.removed),
    }
    out.describe(root, [RKG.Mark, PROV.Activity], facts)
    return out.turtle()


def add_mark(store: Store, mark: Mark) -> Mark:
    """Record a mark, and give it back as it was recorded."""
    if not store.files.add(mark_file(mark), write_mark(mark)):
        raise StoreError(f"{store.files.root} already has a record with the id {mark.id}")
    return _read(Binding(store.files), mark_file(mark))


def marks_of(store: Store, reward: str = "") -> list[Mark]:
    """List the marks of one reward, or of all, oldest first."""
    binding = Binding(store.files)
    marks = (_read(binding, file) for file in records_of(store.files, "marks", reward))
    return sorted(marks, key=lambda mark: (mark.date, mark.id))


def _read(binding: Binding, file: str) -> Mark:
    source, root = RecordReader(binding.read(file)), iri_of(file)
    return Mark(
        status=source.one(root, RKG.status),
        reward=source.one(root, RKG.name),
        by=source.one(source.one(root, PROV.wasAssociatedWith), RKG.name),
        version=source.version(root, RKG.markedVersion),
        run=source.one(root, RKG.markedRun, "").rpartition(":")[2] or None,
        commit=source.one(root, RKG.gitCommit),
        note=source.one(root, RKG.note),
        link=source.one(root, RKG.link),
        removed=tuple(source.all(root, RKG.removedFile)),
        date=datetime.fromisoformat(source.one(root, PROV.startedAtTime)),
        id=Path(file).stem,
    )
