"""Hold a store's runs, probes and comparisons to the shapes: their claims, their estimates and their values."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from pathlib import Path

from rdflib import Graph

from rewardkg.findings import Finding, Place
from rewardkg.spec.trees import Trees
from rewardkg.store.comparisons import compared_runs, comparison_file
from rewardkg.store.probes import probe_attachment, probe_file, probes_of
from rewardkg.store.runs import attachment, load_run, run_file, runs_of
from rewardkg.store.store import Store
from rewardkg.validators.shacl import violations


def check_records(store: Store) -> list[Finding]:
    """A damaged or missing file raises StoreError."""
    for name in store.files.names("versions", "drafts"):
        store.files.read(name)
    records: dict[frozenset[str], list[str]] = defaultdict(list)  # by the versions that they speak of
    for run in runs_of(store):
        records[frozenset([run.version.file])].append(run_file(run.id))
        for kind in run.hashes:
            attachment(store, run, kind)
    for probe in probes_of(store):
        records[frozenset([probe.version.file])].append(probe_file(probe.id))
        for ending in probe.hashes:
            probe_attachment(store, probe, ending)
    for comparison_id, groups in compared_runs(store).items():
        versions = frozenset(load_run(store, run).version.file for ids in groups.values() for run in ids)
        records[versions].append(comparison_file(comparison_id))

    findings = []
    for versions, files in records.items():
        graph = Graph().parse(data=b"\n".join(map(store.files.read, (*versions, *files))), format="turtle")
        for finding in violations(graph, {}, Trees()):
            # A version has had its own check, when it was published or trained.
            if file := next((file for file in files if f":{Path(file).stem}" in str(finding.place)), None):
                findings.append(dataclasses.replace(finding, file=str(store.files.root / file), place=Place()))
    return findings
