"""Hold a store's runs, probes and comparisons to the shapes: their claims, their estimates and their values."""

from __future__ import annotations

import dataclasses
import hashlib
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from rdflib import Graph

from rewardkg import shapes
from rewardkg.findings import Finding, Place, StoreError
from rewardkg.spec.trees import Trees
from rewardkg.store import catalogue
from rewardkg.store.comparisons import runs_compared_in
from rewardkg.store.probes import file_of, load_probe
from rewardkg.store.runs import attachment_file, load_run
from rewardkg.store.store import Store
from rewardkg.validators.shacl import violations


class _Record(NamedTuple):
    versions: list[str]  # the files of those that it speaks of
    runs: list[str]  # the files of those that it compares
    attachments: dict[str, str]  # their hashes


def check_records(store: Store) -> list[Finding]:
    """Every file is read, and a damaged or missing one raises StoreError.

    The shapes are slow, so the index remembers each record that passed them, by a hash of all that they saw.
    """
    files = store.files
    digests = {name: hashlib.sha256(files.read(name)).hexdigest() for name in files.names()}
    rules = hashlib.sha256((metadata.version("rewardkg") + shapes.principles()).encode()).hexdigest()

    def key(file: str, record: _Record) -> str:
        parts = (digests.get(name, "missing") for name in (file, *record.versions, *record.runs))
        return hashlib.sha256(" ".join([rules, *parts]).encode()).hexdigest()

    remembered = catalogue.read_cache(files, "passed")
    records: dict[str, _Record] = {}
    unchecked: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for file in (name for name in digests if name.startswith(("runs/", "probes/", "comparisons/"))):
        passed_as, *described = remembered.get(file) or ("", [], [], {})
        record = _Record(*described)
        if passed_as != key(file, record):
            record = _described(store, file)
            unchecked[tuple(record.versions)].append(file)
        for name, sha256 in record.attachments.items():
            if hashlib.sha256(files.read_raw(name)).hexdigest() != sha256:
                raise StoreError(f"{files.root / name} is damaged: it is not the file that {file} recorded")
        records[file] = record

    findings = []
    for versions, group in unchecked.items():
        for file, finding in _violations(store, versions, group):
            records.pop(file, None)
            findings.append(dataclasses.replace(finding, file=str(files.root / file), place=Place()))
    if unchecked and len(digests) >= catalogue.FEWEST_INDEXED:
        catalogue.write_cache(files, "passed", {file: (key(file, one), *one) for file, one in records.items()})
    return findings


def _described(store: Store, file: str) -> _Record:
    record_id = Path(file).stem
    if file.startswith("runs/"):
        run = load_run(store, record_id)
        return _Record([run.version.file], [], {attachment_file(run.id, kind): one for kind, one in run.hashes.items()})
    if file.startswith("probes/"):
        probe = load_probe(store, record_id)
        return _Record([probe.version.file], [], {file_of(probe.id, end): one for end, one in probe.hashes.items()})
    runs = [load_run(store, run) for ids in runs_compared_in(store, file).values() for run in ids]
    return _Record(sorted({run.version.file for run in runs}), [f"runs/{run.id}.ttl" for run in runs], {})


def _violations(store: Store, versions: tuple[str, ...], records: list[str]) -> list[tuple[str, Finding]]:
    """A version has had its own check, when it was published or trained."""
    graph = Graph().parse(data=b"\n".join(map(store.files.read, (*versions, *records))), format="turtle")
    found = []
    for finding in violations(graph, {}, Trees()):
        found += [(file, finding) for file in records if f":{Path(file).stem}" in str(finding.place)][:1]
    return found
