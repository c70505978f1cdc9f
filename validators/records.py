"""Hold a store's records to the shapes: their versions, their claims, their estimates and their values."""

from __future__ import annotations

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Collection
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rdflib import Graph

from rewardkg import shapes
from rewardkg.common.findings import Finding, Place, StoreError
from rewardkg.spec.trees import Trees
from rewardkg.store import catalogue
from rewardkg.store.binding import Binding, is_lost
from rewardkg.store.comparisons import runs_compared_in
from rewardkg.store.files import SECTIONS
from rewardkg.store.identity import file_of as design_file, iri_of
from rewardkg.store.probes import file_of, load_probe
from rewardkg.store.runs import attachment_file, load_run
from rewardkg.store.store import Store
from rewardkg.validators.shacl import violations

if TYPE_CHECKING:
    from rewardkg.validators.team_rules import TeamRules

_AGAINST_THE_PARENTS = ("bump-too-small", "constraint-dropped", "parent-unavailable", "version-order")


class _Record(NamedTuple):
    versions: list[str]  # the files of those that it speaks of
    runs: list[str]  # the files of those that it compares
    attachments: dict[str, str]  # their hashes


def check_records(store: Store, team: TeamRules | None = None, only: Collection[str] | None = None) -> list[Finding]:
    """Every file is read, and a damaged or missing one raises StoreError.

    With `only`, the other records are just held to their versions, and no draft to the team's rules.

    The shapes are slow, so the index remembers each record that passed them, by a hash of all that they saw.
    """
    files = store.files
    entries = {name: one for section in SECTIONS for name, one in catalogue.catalogue(files, section).items()}
    binding = Binding(files, {name: entry.identity for name, entry in entries.items()})
    moves = {name: binding.moves(name, entry.identity) for name, entry in entries.items()}
    digests = {name: hashlib.sha256(files.read(name) + repr(moves[name]).encode()).hexdigest() for name in entries}
    orphans = {name for name in entries if any(map(is_lost, moves[name].values()))}
    rules = hashlib.sha256((metadata.version("rewardkg") + shapes.principles()).encode()).hexdigest()

    def key(file: str, record: _Record) -> str:
        parts = (digests.get(name, "missing") for name in (file, *record.versions, *record.runs))
        return hashlib.sha256(" ".join([rules, *parts]).encode()).hexdigest()

    remembered = catalogue.read_cache(files, "passed")
    records: dict[str, _Record] = {}
    unchecked: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for file in entries:
        if file.startswith("drafts/") or (only is not None and file not in only and file not in orphans):
            continue
        passed_as, *described = remembered.get(file) or ("", [], [], {})
        record = _Record(*described)
        if passed_as != key(file, record):
            record = _described(store, binding, file)
            unchecked[tuple(record.versions)].append(file)
        for name, sha256 in record.attachments.items():
            if hashlib.sha256(files.read_raw(name)).hexdigest() != sha256:
                raise StoreError(f"{files.root / name} is damaged: it is not the file that {file} recorded")
        records[file] = record

    findings = []
    for versions, group in unchecked.items():
        for file, finding in _violations(binding, versions, group):
            if file in orphans and finding.rule not in ("orphan-run", "parent-unavailable"):
                continue  # the rest follows from that
            records.pop(file, None)
            findings.append(dataclasses.replace(finding, file=str(files.root / file), place=Place()))
    if only is None and unchecked and len(digests) >= catalogue.FEWEST_INDEXED:
        catalogue.write_cache(files, "passed", {file: (key(file, one), *one) for file, one in records.items()})
    if team:
        held = [name for name in entries if only is None or (name in only and not name.startswith("drafts/"))]
        findings += team.on_records(
            store, held, {}, {reward for name in held for reward in entries[name].identity.rewards}
        )
    return findings


def _described(store: Store, binding: Binding, file: str) -> _Record:
    record_id = Path(file).stem
    identity = binding.identity(file)
    moves = binding.moves(file, identity)
    iris = (moves.get(iri, iri) for iri in (*identity.uses, *identity.parents))
    versions = sorted({design_file(iri) for iri in iris if not is_lost(iri)})
    if file.startswith("runs/"):
        hashes = load_run(store, record_id).hashes
        return _Record(versions, [], {attachment_file(record_id, kind): one for kind, one in hashes.items()})
    if file.startswith("probes/"):
        hashes = load_probe(store, record_id).hashes
        return _Record(versions, [], {file_of(record_id, ending): one for ending, one in hashes.items()})
    if file.startswith("comparisons/"):
        runs = [load_run(store, run) for ids in runs_compared_in(store, file).values() for run in ids]
        versions = sorted({run.version.file for run in runs if not is_lost(run.version.iri)})
        return _Record(versions, [f"runs/{run.id}.ttl" for run in runs], {})
    return _Record(list(filter(store.files.has, versions)), [], {})


def _violations(binding: Binding, versions: tuple[str, ...], records: list[str]) -> list[tuple[str, Finding]]:
    """A version had its own check when it was published, so now it is only held to its parents."""
    graph = Graph().parse(data=b"\n".join(map(binding.read, (*versions, *records))), format="turtle")
    files = {iri_of(file): file for file in records}
    found = []
    for finding in violations(graph, {}, Trees()):
        file = files.get(str(finding.place.path[0]).partition("#")[0]) if finding.place.path else None
        if file and (not file.startswith("versions/") or finding.rule in _AGAINST_THE_PARENTS):
            found.append((file, finding))
    return found
