"""A reward's versions, with why each was made and what came of training it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from rewardkg.checking import api
from rewardkg.common.findings import SpecNotFound, StoreError, did_you_mean
from rewardkg.semantics.fingerprint import meaning_of
from rewardkg.source.identity import of_other_code, of_present_code
from rewardkg.spec.models import RewardSpec
from rewardkg.store.binding import Binding, is_lost, version_key
from rewardkg.store.catalogue import catalogue
from rewardkg.store.identity import file_of
from rewardkg.store.marks import Mark, marks_of
from rewardkg.store.probes import probes_of
from rewardkg.store.queries import Database
from rewardkg.store.runs import load_run, runs_of
from rewardkg.store.store import Store
from rewardkg.verdicts.confidence import Confidence, confidence
from rewardkg.verdicts.records import Probe, Run, StoredVersion

OnDamage = Callable[[StoreError], None] | None  # takes the fault of a damaged run, which is then left out
_VERSIONS = """SELECT ?node ?version ?draft ?author ?change ?reason
    (GROUP_CONCAT(DISTINCT COALESCE(?parent, "")) AS ?parents)
    (GROUP_CONCAT(DISTINCT COALESCE(?kind, "")) AS ?kinds) (GROUP_CONCAT(DISTINCT COALESCE(?run, "")) AS ?evidence)
WHERE {
    ?node rkg:order [] ; rkg:version ?version ; dct:creator ?author .
    BIND (EXISTS { ?node a rkg:Draft } AS ?draft)
    OPTIONAL {
        ?node rkg:change ?change ; prov:wasRevisionOf|rkg:follows [ rkg:version ?parent ] .
        OPTIONAL { ?node rkg:reason ?reason }
    }
    OPTIONAL { ?node rkg:changed ?kind }
    OPTIONAL { ?node rkg:evidence/dct:identifier ?run }
} GROUP BY ?node ?version ?draft ?author ?change ?reason ORDER BY ?draft ?node"""
_RENAMES = "SELECT * { [] rkg:name ?reward ; rkg:termChange [ rkg:name ?term ; rkg:formerName ?formerly ] }"


@dataclass
class VersionHistory:
    """A published version, or a draft that was trained or probed."""

    version: str
    fingerprint: str
    draft: bool
    file: str
    author: str
    revises: str | list[str] | None  # a list for a merge, as in a spec
    change: str | None
    reason: str | None
    kinds: list[str]
    evidence: list[str]
    runs: list[Run] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    restores: str | None = None  # an older version with this very formula, which its parents do not have

    @property
    def parents(self) -> list[str]:
        return [self.revises] if isinstance(self.revises, str) else self.revises or []

    @property
    def short_fingerprint(self) -> str:
        return self.fingerprint.partition(":")[2][:12]


def reward_names(store: Store) -> list[str]:
    return sorted({file.split("/")[1] for file in store.files.names("versions", "drafts")})


def _version_files(store: Store, name: str) -> list[str]:
    return store.files.names(f"versions/{name}", f"drafts/{name}") if re.fullmatch(r"[\w-]{1,100}", name) else []


def _known_version_files(store: Store, name: str) -> list[str]:
    if files := _version_files(store, name):
        return files
    known = reward_names(store)
    hint = did_you_mean(name, known) or f"it has {', '.join(known[:10]) or 'none'}"
    raise SpecNotFound(f"{store.files.root} has no reward `{name}`; {hint}")


def lineage(
    store: Store, name: str, on_damage: OnDamage = None, formulas: Collection[str] = ()
) -> list[VersionHistory]:
    """Oldest first. A draft's runs count for the version that it was later published as.

    With `formulas`, only the versions with those fingerprints are sure to have their runs.
    """
    version_files = _known_version_files(store, name)
    entries: dict[tuple[str, str], VersionHistory] = {}
    by_iri, binding = {}, Binding(store.files)
    for row in Database(store.files, version_files).ask(_VERSIONS).rows:
        iri, parents = row.pop("node"), sorted(row.pop("parents").split(), key=version_key)
        row |= {key: sorted(row[key].split()) for key in ("kinds", "evidence")}
        row["revises"] = parents if len(parents) > 1 else next(iter(parents), None)
        entry = VersionHistory(file=file_of(iri), fingerprint=binding.identity(file_of(iri)).fingerprint, **row)
        by_iri[iri] = entries.setdefault((entry.version, entry.fingerprint), entry)
    _note_reverts([entry for entry in entries.values() if not entry.draft])

    def entry_of(version: StoredVersion) -> VersionHistory:
        if version.iri not in by_iri:
            store.files.read(version.file)  # names the file that is missing
        return by_iri[version.iri]

    judged = {run.id: run for run in runs_of(store, name, on_damage, formulas) if not is_lost(run.version.iri)}
    probes = probes_of(store, name)
    records: list[Run | Probe] = [*judged.values(), *probes]
    outdated = {record.id for record in of_other_code(sorted(records, key=lambda record: record.started))}
    for run in judged.values():
        entry_of(run.version).runs.append(replace(run, is_of_other_code=run.id in outdated))
    for probe in probes:
        entry_of(probe.version).probes.append(replace(probe, is_of_other_code=probe.id in outdated))
    for mark in marks_of(store, name):
        version = mark.version or (judged[mark.run].version if mark.run in judged else None)
        if version and version.iri in by_iri:
            by_iri[version.iri].marks.append(mark)

    def order(entry: VersionHistory) -> tuple[tuple[int, ...], list[datetime]]:
        starts = [run.started for run in entry.runs] + [probe.started for probe in entry.probes]
        return version_key(entry.version), sorted(starts)[: entry.draft]

    return sorted(
        (entry for entry in entries.values() if entry.runs or entry.probes or entry.marks or not entry.draft), key=order
    )


def _note_reverts(published: list[VersionHistory]) -> None:
    formulas = {entry.version: entry.fingerprint for entry in published}
    oldest: dict[str, str] = {}
    for entry in sorted(published, key=lambda entry: version_key(entry.version)):
        first = oldest.setdefault(entry.fingerprint, entry.version)
        if first != entry.version and entry.fingerprint not in map(formulas.get, entry.parents):
            entry.restores = first


def orphans(store: Store, name: str) -> list[Run]:
    """The runs of this reward whose formula no version has."""
    binding = Binding(store.files)
    entries = catalogue(store.files, "runs").items()
    moved = [file for file, one in entries if name in one.identity.rewards and binding.moves(file, one.identity)]
    runs = (load_run(store, Path(file).stem) for file in moved)
    return [run for run in runs if is_lost(run.version.iri)]


def term_history(store: Store, name: str, term: str) -> list[dict[str, Any]]:
    """The rows of the question `term-history` for this term under all its names, oldest first."""
    _known_version_files(store, name)
    database = Database(store.files)
    rows = database.ask("term-history", {"reward": name}).rows
    renames = [{row["term"], row["formerly"]} for row in database.ask(_RENAMES, {"reward": name}).rows]
    names = {term}
    while more := {other for pair in renames if pair & names for other in pair} - names:
        names |= more
    if not (own := [row for row in rows if row["term"] in names]):
        known = sorted({row["term"] for row in rows})
        hint = did_you_mean(term, known) or f"it has {', '.join(known) or 'none'}"
        raise SpecNotFound(f"no published version of {name} has a term `{term}`; {hint}")
    return sorted(own, key=lambda row: version_key(row["version"]))


def probes_meaning(entries: Sequence[VersionHistory], fingerprint: str) -> list[Probe]:
    probes = [probe for entry in entries if entry.fingerprint == fingerprint for probe in entry.probes]
    return sorted((probe for probe in probes if not probe.is_of_other_code), key=lambda probe: probe.started)


def probes_on(store: Store, spec: RewardSpec, any_code: bool = False) -> list[Probe]:
    """List the probes of this very meaning, whatever its version."""
    fingerprint = meaning_of(spec).fingerprint
    probes = probes_of(store, spec.name)
    meanings = {file: meaning_of(store.read_spec(file)).fingerprint for file in {one.version.file for one in probes}}
    found = [probe for probe in probes if meanings[probe.version.file] == fingerprint]
    return found if any_code else of_present_code(found)


def runs_meaning(entries: Sequence[VersionHistory], fingerprint: str, any_code: bool = False) -> list[Run]:
    """A policy that was trained on another reward, and only judged under this one, says nothing of this one.

    Nor does one whose simulator has been edited since, unless `any_code` asks for history.
    """
    runs = [run for entry in entries if entry.fingerprint == fingerprint for run in entry.runs]
    trained_here = {None, *(run.id for run in runs if not run.steered)}
    found = sorted(
        (run for run in runs if run.reevaluates in trained_here and not run.was_trained_elsewhere),
        key=lambda run: run.started,
    )
    return [run for run in found if any_code or not run.is_of_other_code]


def runs_on(store: Store, spec: RewardSpec, on_damage: OnDamage = None, any_code: bool = False) -> list[Run]:
    """The runs of this reward that were paid by this very meaning, whatever its version."""
    if not _version_files(store, spec.name):
        return []
    return runs_meaning(lineage(store, spec.name, on_damage), meaning_of(spec).fingerprint, any_code)


def confidence_in(
    reward: RewardSpec | api.CheckedReward, runs: Sequence[Run], probes: Sequence[Probe] = ()
) -> Confidence:
    known = reward.resolved if isinstance(reward, api.CheckedReward) else reward
    return confidence(known, api.own_findings(reward).findings, runs, probes)


def lineage_with_confidence(
    store: Store, name: str, most: int | None
) -> list[tuple[VersionHistory, Confidence | None]]:
    """Only the `most` newest that were trained or probed get a confidence, which saves checking the others."""
    entries = lineage(store, name)
    found: list[tuple[VersionHistory, Confidence | None]] = []
    for entry in reversed(entries):
        level = None
        if most is None or most > 0:
            runs, probes = runs_meaning(entries, entry.fingerprint), probes_meaning(entries, entry.fingerprint)
            level = confidence_in(store.read_spec(entry.file), runs, probes) if runs or probes else None
            most = most and most - bool(level)
        found.append((entry, level))
    return found[::-1]
