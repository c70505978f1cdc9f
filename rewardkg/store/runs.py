"""The record of one training run, in PROV-O and ML-Schema."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from rdflib import DCTERMS, PROV, RDF, Literal, URIRef

from rewardkg.findings import SpecNotFound
from rewardkg.graph.formats import serialize
from rewardkg.graph.vocabulary import MLS, RKG, double, new_graph, part_iri
from rewardkg.returns import Estimate
from rewardkg.store.store import Store


@dataclass(frozen=True)
class RunRecord:
    design: tuple[URIRef, str]  # as `Store.keep_design` gives it
    seed: int
    steps: int
    started: datetime
    ended: datetime
    verdict: str
    policy: bytes
    returns: Mapping[str, Estimate]  # total, base and shaping
    metrics: Mapping[str, Estimate] = field(default_factory=dict)
    violations: Mapping[str, Estimate] = field(default_factory=dict)
    episodes: bytes | None = None  # the evaluation, as a log
    exploited: tuple[str, str] | None = None  # a term's role and name
    settings: Mapping[str, float] = field(default_factory=dict)
    overrides: Sequence[str] = ()
    packages: Mapping[str, str] = field(default_factory=dict)
    git: tuple[str, bool] | None = None  # the commit, and whether tracked files differed from it


def find_run(store: Store, run_id: str) -> str:
    """The file of a recorded run."""
    if not (run_id.isalnum() and store.files.has(_run_file(run_id))):
        raise SpecNotFound(f"there is no run `{run_id}` in {store.files.root}")
    return _run_file(run_id)


def _run_file(run_id: str) -> str:
    return f"runs/{run_id}.ttl"


def _as_term(value: Any) -> URIRef | Literal:
    if isinstance(value, URIRef):
        return value
    return double(value) if isinstance(value, float) else Literal(value)


def episodes_file(run_id: str) -> str:
    return f"episodes/{run_id}.csv"


def add_run(store: Store, record: RunRecord, run_id: str | None = None) -> str:
    """The run's own file comes last, so that whatever it names is already there."""
    run_id = run_id or secrets.token_hex(6)
    run, (design, design_file), graph = URIRef(f"urn:rewardkg:run:{run_id}"), record.design, new_graph()
    graph.bind("", f"{run}#")
    definition = part_iri(design, "return")

    def describe(node: URIRef, classes: Sequence[URIRef], facts: Mapping[URIRef, Any]) -> URIRef:
        for predicate, value in (*((RDF.type, kind) for kind in classes), *facts.items()):
            if value is not None:
                graph.add((node, predicate, _as_term(value)))
        return node

    commit, is_dirty = record.git or (None, None)
    policy_file = f"policies/{run_id}.npz"
    policy = describe(
        part_iri(run, "policy"),
        (RKG.Policy, MLS.Model, PROV.Entity),
        {PROV.wasGeneratedBy: run, RKG.file: policy_file, RKG.sha256: hashlib.sha256(record.policy).hexdigest()},
    )
    describe(
        run,
        (RKG.Run, MLS.Run, PROV.Activity),
        {
            DCTERMS.identifier: run_id,
            RKG.seed: record.seed,
            RKG.steps: record.steps,
            RKG.verdict: record.verdict,
            RKG.trainedOn: design,
            PROV.used: design,
            RKG.designFile: design_file,
            RKG.underReturn: definition,
            PROV.startedAtTime: record.started,
            PROV.endedAtTime: record.ended,
            RKG.policy: policy,
            MLS.hasOutput: policy,
            RKG.gitCommit: commit,
            RKG.gitDirty: is_dirty,
            RKG.exploited: record.exploited and part_iri(design, *record.exploited),
        },
    )
    for override in record.overrides:
        graph.add((run, RKG.override, Literal(override)))
    for name, setting in record.settings.items():
        node = describe(
            part_iri(run, "settings", name), [MLS.HyperParameterSetting], {RKG.name: name, MLS.hasValue: setting}
        )
        graph.add((run, MLS.hasInput, node))
    for name, version in record.packages.items():
        graph.add(
            (
                run,
                RKG.package,
                describe(part_iri(run, "packages", name), [RKG.Package], {RKG.name: name, RKG.version: version}),
            )
        )

    groups = {"returns": record.returns, "metrics": record.metrics, "constraints": record.violations}
    for group, estimates in groups.items():
        for name, estimate in estimates.items():
            node = part_iri(run, group, name)
            measured = part_iri(
                design, *{"returns": ["return"], "metrics": ["objective", group, name]}.get(group, [group, name])
            )
            interval = describe(
                part_iri(node, "interval"), [RKG.Uncertainty], {RKG.low: estimate.low, RKG.high: estimate.high}
            )
            facts = {
                RKG.name: name,
                RKG.value: estimate.mean,
                RKG.sampleSize: estimate.samples,
                RKG.uncertainty: interval,
            }
            describe(node, (RKG.Estimate, MLS.ModelEvaluation), {**facts, RKG.ofRun: run, RKG.measures: measured})
            if group == "returns":
                describe(node, [RKG.ReturnValue], {RKG.givenBy: design, RKG.underReturn: definition})
            graph.add((run, MLS.hasOutput, node))

    if not store.files.add_raw(policy_file, record.policy):
        return add_run(store, record)
    if record.episodes is not None:
        store.files.add_raw(episodes_file(run_id), record.episodes)
        facts = {RKG.file: episodes_file(run_id), RKG.sha256: hashlib.sha256(record.episodes).hexdigest()}
        describe(part_iri(run, "episodes"), [RKG.Log, PROV.Entity], {**facts, PROV.wasGeneratedBy: run})
    store.files.add(_run_file(run_id), serialize(graph, "turtle").encode())
    return run_id
