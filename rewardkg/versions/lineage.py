"""A reward's versions, with why each was made and what came of training it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from rewardkg import api
from rewardkg.audit.confidence import Confidence, confidence
from rewardkg.audit.records import Probe, Run
from rewardkg.findings import SpecNotFound, StoreError, did_you_mean
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.spec.models import RewardSpec
from rewardkg.store.probes import probes_of
from rewardkg.store.queries import Database
from rewardkg.store.runs import runs_of
from rewardkg.store.store import Store, version_key

OnDamage = Callable[[StoreError], None] | None  # takes the fault of a damaged run, which is then left out
_VERSIONS = """SELECT ?node ?version ?fingerprint ?draft ?author ?revises ?change ?reason ?spaced
    (GROUP_CONCAT(DISTINCT COALESCE(?kind, "")) AS ?kinds) (GROUP_CONCAT(DISTINCT COALESCE(?run, "")) AS ?evidence)
WHERE {
    ?node rkg:order [] ; rkg:version ?version ; rkg:fingerprint ?fingerprint ; dct:creator ?author .
    BIND (EXISTS { ?node a rkg:Draft } AS ?draft)
    BIND (EXISTS { ?node rkg:environment/rkg:signal/rkg:readFrom ?origin FILTER CONTAINS(?origin, " ") } AS ?spaced)
    OPTIONAL {
        ?node prov:wasRevisionOf|rkg:follows [ rkg:version ?revises ] ; rkg:change ?change .
        OPTIONAL { ?node rkg:reason ?reason }
    }
    OPTIONAL { ?node rkg:changed ?kind }
    OPTIONAL { ?node rkg:evidence/dct:identifier ?run }
} GROUP BY ?node ?version ?fingerprint ?draft ?author ?revises ?change ?reason ?spaced ORDER BY ?draft ?node"""


@dataclass(frozen=True)
class Entry:
    """A published version, or a draft that was trained or probed."""

    version: str
    fingerprint: str
    draft: bool
    file: str
    author: str
    revises: str | None
    change: str | None
    reason: str | None
    kinds: list[str]
    evidence: list[str]
    runs: list[Run] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)

    @property
    def short_fingerprint(self) -> str:
        return self.fingerprint.partition(":")[2][:12]


def reward_names(store: Store) -> list[str]:
    return sorted({file.split("/")[1] for file in store.files.names("versions", "drafts")})


def _version_files(store: Store, name: str) -> list[str]:
    return store.files.names(f"versions/{name}", f"drafts/{name}") if re.fullmatch(r"[\w-]{1,100}", name) else []


def lineage(store: Store, name: str, on_damage: OnDamage = None) -> list[Entry]:
    """Oldest first. A draft's runs count for the version that it was later published as."""
    version_files = _version_files(store, name)
    if not version_files:
        known = reward_names(store)
        hint = did_you_mean(name, known) or f"it has {', '.join(known[:10]) or 'none'}"
        raise SpecNotFound(f"{store.files.root} has no reward `{name}`; {hint}")
    entries: dict[tuple[str, str], Entry] = {}
    by_iri = {}
    for row in Database(store.files, version_files).ask(_VERSIONS).rows:
        iri = row.pop("node")
        row |= {key: sorted(row[key].split()) for key in ("kinds", "evidence")}
        file = f"{'drafts' if row['draft'] else 'versions'}/{name}/{iri.rpartition(':')[2]}.ttl"
        if row.pop("spaced"):  # the fingerprints of release 0.1.0 left out the spaces in a quoted key
            row["fingerprint"] = meaning_of(store.read_spec(file)).fingerprint
        by_iri[iri] = entries.setdefault((row["version"], row["fingerprint"]), Entry(file=file, **row))
    for run in runs_of(store, name, on_damage):
        if run.version.iri not in by_iri:
            store.files.read(run.version.file)  # names the file that is missing
        by_iri[run.version.iri].runs.append(run)
    for probe in probes_of(store, name):
        if probe.version.iri not in by_iri:
            store.files.read(probe.version.file)
        by_iri[probe.version.iri].probes.append(probe)

    def order(entry: Entry) -> tuple[tuple[int, ...], list[datetime]]:
        starts = [run.started for run in entry.runs] + [probe.started for probe in entry.probes]
        return version_key(entry.version), sorted(starts)[: entry.draft]

    return sorted((entry for entry in entries.values() if entry.runs or entry.probes or not entry.draft), key=order)


def probes_meaning(entries: Sequence[Entry], fingerprint: str) -> list[Probe]:
    probes = [probe for entry in entries if entry.fingerprint == fingerprint for probe in entry.probes]
    return sorted(probes, key=lambda probe: probe.started)


def probes_on(store: Store, spec: RewardSpec) -> list[Probe]:
    """Of this very meaning, whatever its version."""
    fingerprint = meaning_of(spec).fingerprint
    probes = probes_of(store, spec.name)
    meanings = {file: meaning_of(store.read_spec(file)).fingerprint for file in {one.version.file for one in probes}}
    return [probe for probe in probes if meanings[probe.version.file] == fingerprint]


def runs_meaning(entries: Sequence[Entry], fingerprint: str) -> list[Run]:
    """A policy that was trained on another reward, and only judged under this one, says nothing of this one."""
    runs = [run for entry in entries if entry.fingerprint == fingerprint for run in entry.runs]
    trained_here = {None, *(run.id for run in runs)}
    return sorted((run for run in runs if run.reevaluates in trained_here), key=lambda run: run.started)


def runs_on(store: Store, spec: RewardSpec, on_damage: OnDamage = None) -> list[Run]:
    """The runs of this reward that were paid by this very meaning, whatever its version."""
    if not _version_files(store, spec.name):
        return []
    return runs_meaning(lineage(store, spec.name, on_damage), meaning_of(spec).fingerprint)


def confidence_in(
    reward: RewardSpec | api.CheckedReward, runs: Sequence[Run], probes: Sequence[Probe] = ()
) -> Confidence:
    spec = reward.spec if isinstance(reward, api.CheckedReward) else reward
    return confidence(spec, api.check(reward).findings, runs, probes)


def lineage_with_confidence(store: Store, name: str) -> list[tuple[Entry, Confidence | None]]:
    """A version that was never trained or probed gets None, which saves checking it."""
    entries = lineage(store, name)
    found = []
    for entry in entries:
        runs, probes = runs_meaning(entries, entry.fingerprint), probes_meaning(entries, entry.fingerprint)
        found.append((entry, confidence_in(store.read_spec(entry.file), runs, probes) if runs or probes else None))
    return found
