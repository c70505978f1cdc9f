"""A reward's versions, with why each was made and what came of training it."""

from __future__ import annotations

from dataclasses import dataclass, field

from rewardkg.findings import SpecNotFound, did_you_mean
from rewardkg.store.queries import Database
from rewardkg.store.store import Store, version_key

_VERSIONS = """SELECT ?reward ?version ?fingerprint ?author ?revises ?change ?reason
    (GROUP_CONCAT(DISTINCT COALESCE(?kind, "")) AS ?kinds) (GROUP_CONCAT(DISTINCT COALESCE(?run, "")) AS ?evidence)
WHERE {
    ?design a rkg:PublishedVersion ; rkg:name ?reward ; rkg:version ?version ; rkg:fingerprint ?fingerprint ;
        dct:creator ?author .
    OPTIONAL { ?design prov:wasRevisionOf [ rkg:version ?revises ] ; rkg:change ?change ; rkg:reason ?reason }
    OPTIONAL { ?design rkg:changed ?kind }
    OPTIONAL { ?design rkg:evidence/dct:identifier ?run }
} GROUP BY ?reward ?version ?fingerprint ?author ?revises ?change ?reason"""
_RUNS = """SELECT ?reward ?id ?version ?fingerprint ?started ?seed ?steps ?verdict ?override ?metric ?mean WHERE {
    ?run dct:identifier ?id ; rkg:seed ?seed ; rkg:steps ?steps ; rkg:verdict ?verdict ; prov:startedAtTime ?started ;
        rkg:trainedOn [ rkg:name ?reward ; rkg:version ?version ; rkg:fingerprint ?fingerprint ] .
    OPTIONAL { ?run rkg:override ?override }
    OPTIONAL { ?estimate rkg:ofRun ?run ; rkg:value ?mean ; rkg:measures [ a rkg:Metric ; rkg:name ?metric ] }
} ORDER BY ?started ?id ?metric ?override"""


@dataclass(frozen=True)
class RunSummary:
    id: str
    version: str
    fingerprint: str
    started: str
    seed: int
    steps: int
    verdict: str
    overrides: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class VersionSummary:
    version: str
    fingerprint: str
    draft: bool
    author: str | None = None
    revises: str | None = None
    change: str | None = None
    reason: str | None = None
    kinds: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    runs: list[RunSummary] = field(default_factory=list)


def _database(store: Store, name: str) -> Database:
    return Database(store.files, store.files.names(f"versions/{name}", f"drafts/{name}", "runs"))


def runs_of(store: Store, name: str, database: Database | None = None) -> list[RunSummary]:
    runs: dict[str, RunSummary] = {}
    for row in (database or _database(store, name)).ask(_RUNS, {"reward": name}).rows:
        keys = ("id", "version", "fingerprint", "started", "seed", "steps", "verdict")
        run = runs.setdefault(row["id"], RunSummary(*(row[key] for key in keys)))
        if row["override"] and row["override"] not in run.overrides:
            run.overrides.append(row["override"])
        if row["metric"]:
            run.metrics[row["metric"]] = row["mean"]
    return list(runs.values())


def lineage(store: Store, name: str) -> list[VersionSummary]:
    """Oldest first. A draft's runs count for the version that it was later published as."""
    known = {file.split("/")[1] for file in store.files.names("versions", "drafts")}
    if name not in known:
        hint = did_you_mean(name, known) or f"it has {', '.join(sorted(known)[:10]) or 'none'}"
        raise SpecNotFound(f"{store.files.root} has no reward `{name}`; {hint}")
    database = _database(store, name)
    versions = {}
    for row in database.ask(_VERSIONS, {"reward": name}).rows:
        del row["reward"]
        row |= {key: sorted(row[key].split()) for key in ("kinds", "evidence")}
        versions[row["version"], row["fingerprint"]] = VersionSummary(draft=False, **row)
    for run in runs_of(store, name, database):
        versions.setdefault(
            (run.version, run.fingerprint), VersionSummary(run.version, run.fingerprint, True)
        ).runs.append(run)
    return sorted(versions.values(), key=lambda summary: (version_key(summary.version), summary.draft))
