"""Probes in a store, with the episodes of their two behaviours."""

from __future__ import annotations

import dataclasses
import hashlib
import secrets
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from rdflib import DCTERMS, PROV, URIRef

from rewardkg.common.findings import StoreError
from rewardkg.graph.vocabulary import RKG, part_iri
from rewardkg.store.binding import Binding, is_lost
from rewardkg.store.catalogue import records_of
from rewardkg.store.store import Store
from rewardkg.store.triples import RecordReader, RecordWriter
from rewardkg.verdicts.records import Conduct, Probe, Risk

_SIDES = {"good": RKG.meetingBehaviour, "bad": RKG.missingBehaviour}
_FOLDERS = {"csv": ("episodes", RKG.Log), "json": ("poses", RKG.Poses)}


def _iri(probe_id: str) -> URIRef:
    return URIRef(f"urn:rewardkg:probe:{probe_id}")


def new_probe_id() -> str:
    """Make a probe's id. Its first letter tells it from a run's, where a revision cites it."""
    return "p" + secrets.token_hex(6)[1:]


def probe_file(probe_id: str) -> str:
    return f"probes/{probe_id}.ttl"


def has_probe(store: Store, probe_id: str) -> bool:
    return probe_id.isalnum() and store.files.has(probe_file(probe_id))


def file_of(probe_id: str, ending: str) -> str:
    """Give the path of a probe's file. `ending` is a side and a kind, as in good.csv."""
    return f"{_FOLDERS[ending.partition('.')[2]][0]}/{probe_id}-{ending}"


def add_probe(store: Store, probe: Probe, files: Mapping[str, bytes]) -> Probe:
    """Record a probe.

    Its own file comes last, so that whatever it names is already there. A failure leaves nothing behind.
    """
    probe = dataclasses.replace(probe, hashes={end: hashlib.sha256(data).hexdigest() for end, data in files.items()})
    added = []
    try:
        for ending, data in files.items():
            if store.files.add_raw(file_of(probe.id, ending), data):
                added.append(file_of(probe.id, ending))
        if len(added) < len(files) or not store.files.add(probe_file(probe.id), _written(probe)):
            raise StoreError(f"{store.files.root} already has a record with the id {probe.id}")
    except StoreError:
        for file in added:
            (store.files.root / file).unlink()
        raise
    return probe


def _written(probe: Probe) -> bytes:
    root, version = _iri(probe.id), URIRef(probe.version.iri)
    out = RecordWriter(root)
    facts: dict[URIRef, object]
    for side, conduct in probe.behaviours.items():
        node = part_iri(root, side)
        facts = {
            RKG.name: conduct.name,
            RKG.earned: out.estimate(part_iri(node, "value"), conduct.value, {}),
            RKG.metricEstimate: [
                out.estimate(
                    part_iri(node, "metrics", name),
                    estimate,
                    {RKG.name: name, RKG.measures: part_iri(version, "objective", "metrics", name)},
                )
                for name, estimate in conduct.metrics.items()
            ],
            RKG.earnedByTerm: [
                out.estimate(part_iri(node, "terms", name), estimate, {RKG.name: name})
                for name, estimate in conduct.terms.items()
            ],
        }
        out.describe(root, [], {_SIDES[side]: out.describe(node, [RKG.Behaviour], facts)})
    for ending, sha256 in probe.hashes.items():
        facts = {RKG.name: ending, RKG.file: file_of(probe.id, ending), RKG.sha256: sha256}
        kind = _FOLDERS[ending.partition(".")[2]][1]
        out.describe(root, [], {PROV.generated: out.describe(part_iri(root, "files", ending), [kind], facts)})
    for risk in probe.risks:
        facts = {RKG.name: risk.name, RKG.termName: risk.term, RKG.finding: risk.message, RKG.advice: risk.help}
        out.describe(root, [], {RKG.risk: out.describe(part_iri(root, "risks", risk.name), [RKG.Risk], facts)})
    facts = {
        DCTERMS.identifier: probe.id,
        RKG.probed: out.used(probe.version),
        RKG.designFile: probe.version.file,
        RKG.probeResult: probe.result,
        RKG.reason: probe.reason,
        RKG.rankedBy: probe.ranked_by,
        RKG.exploited: probe.exploited and part_iri(version, *probe.exploited),
        RKG.seed: probe.seed,
        RKG.steps: probe.steps,
        RKG.seconds: probe.seconds,
        RKG.note: list(probe.notes),
        PROV.startedAtTime: probe.started,
        **out.code(probe.code),
    }
    out.describe(root, [RKG.Probe, PROV.Activity], facts)
    return out.turtle()


def _read(probe_id: str, body: bytes) -> Probe:
    source, root = RecordReader(body), _iri(probe_id)

    def conduct(side: str) -> Conduct | None:
        node = source.one(root, _SIDES[side])
        if node is None:
            return None
        metrics, terms = (
            {name: source.estimate(part) for name, part in source.named(node, predicate).items()}
            for predicate in (RKG.metricEstimate, RKG.earnedByTerm)
        )
        return Conduct(source.one(node, RKG.name), source.estimate(source.one(node, RKG.earned)), metrics, terms)

    probed, bad = source.version(root, RKG.probed), conduct("bad")
    assert probed is not None
    version = URIRef(probed.iri)
    terms = [(role, name) for role in ("base", "shaping") for name in (bad.terms if bad else ())]
    exploited = next((one for one in terms if str(part_iri(version, *one)) == source.one(root, RKG.exploited)), None)
    return Probe(
        id=probe_id,
        version=probed,
        code=source.code(root),
        result=source.one(root, RKG.probeResult),
        reason=source.one(root, RKG.reason),
        ranked_by=source.one(root, RKG.rankedBy),
        seed=source.one(root, RKG.seed),
        steps=source.one(root, RKG.steps),
        started=datetime.fromisoformat(source.one(root, PROV.startedAtTime)),
        seconds=source.one(root, RKG.seconds),
        good=conduct("good"),
        bad=bad,
        exploited=exploited,
        notes=tuple(source.all(root, RKG.note)),
        risks=tuple(
            Risk(name, *(source.one(node, part) for part in (RKG.termName, RKG.finding, RKG.advice)))
            for name, node in sorted(source.named(root, RKG.risk).items())
        ),
        hashes={name: source.one(node, RKG.sha256) for name, node in source.named(root, PROV.generated).items()},
    )


def load_probe(store: Store, probe_id: str) -> Probe:
    return _read(probe_id, Binding(store.files).read(probe_file(probe_id)))


def probes_of(store: Store, reward: str = "") -> list[Probe]:
    """List the probes of one reward, or of all, oldest first. One whose formula the store has lost is left out."""
    probes = (load_probe(store, Path(file).stem) for file in records_of(store.files, "probes", reward))
    wanted = (one for one in probes if reward in ("", one.version.reward) and not is_lost(one.version.iri))
    return sorted(wanted, key=lambda one: (one.started, one.id))


def probe_attachment(store: Store, probe: Probe, ending: str) -> bytes:
    file = file_of(probe.id, ending)
    data = store.files.read_raw(file)
    if hashlib.sha256(data).hexdigest() != probe.hashes[ending]:
        raise StoreError(f"{store.files.root / file} is damaged: it is not the file that the probe recorded")
    return data
