"""A run as RDF, in PROV-O and ML-Schema, and back."""

from __future__ import annotations

import dataclasses
import math
from datetime import datetime
from urllib.parse import unquote

from rdflib import DCTERMS, PROV, URIRef

from rewardkg.graph.vocabulary import MLS, RKG, part_iri
from rewardkg.store.training_graph import read_training, write_training
from rewardkg.store.triples import RecordReader, RecordWriter
from rewardkg.verdicts.evaluation import Evaluation
from rewardkg.verdicts.records import BUILT_IN_TRAINER, Run
from rewardkg.verdicts.verdict import Verdict

_GROUPS = {
    "returns": RKG.returnEstimate,
    "terms": RKG.termEstimate,
    "metrics": RKG.metricEstimate,
    "violations": RKG.violationEstimate,
}
# The kinds of file that come with a run: where each is kept, and what it is.
ATTACHMENTS = {
    "policy": ("policies/{}.npz", [RKG.Policy, MLS.Model]),
    "episodes": ("episodes/{}.csv", [RKG.Log]),
    "curve": ("curves/{}.json", [RKG.LearningCurve]),
    "poses": ("poses/{}.json", [RKG.Poses]),
}


def run_iri(run_id: str) -> URIRef:
    return URIRef(f"urn:rewardkg:run:{run_id}")


def write_run(run: Run) -> bytes:
    root, version, verdict = run_iri(run.id), URIRef(run.version.iri), run.verdict
    out, policy = RecordWriter(root), part_iri(root, "policy")
    for kind, sha256 in run.hashes.items():
        file, classes = ATTACHMENTS[kind]
        facts = {PROV.wasGeneratedBy: root, RKG.file: file.format(run.id), RKG.sha256: sha256}
        out.describe(part_iri(root, kind), [*classes, PROV.Entity], facts)
    out.describe(policy, ATTACHMENTS["policy"][1], {})  # it is one even where the store has no file of it
    estimates = _write_evaluation(out, policy, version, run.trained)
    for node in estimates:
        out.describe(node, [MLS.ModelEvaluation], {RKG.ofRun: root})
    for name, evaluation in run.baselines.items():
        baseline = out.describe(part_iri(root, "baselines", name), [RKG.Baseline], {RKG.name: name})
        _write_evaluation(out, baseline, version, evaluation)
        out.describe(root, [], {RKG.baseline: baseline})
    commit, is_dirty = run.git or (None, None)
    out.describe(
        root,
        [RKG.Run, MLS.Run, PROV.Activity],
        {
            DCTERMS.identifier: run.id,
            RKG.judgedUnder: out.used(run.version),
            RKG.trainedOn: run.trained_on and out.used(run.trained_on),
            PROV.used: version,
            RKG.designFile: run.version.file,
            RKG.underReturn: part_iri(version, "return"),
            RKG.seed: run.seed,
            RKG.steps: run.steps,
            RKG.resumedAt: list(run.resumed_at),
            PROV.startedAtTime: run.started,
            PROV.endedAtTime: run.ended,
            RKG.seconds: run.seconds,
            RKG.policy: policy,
            MLS.hasOutput: [policy, *estimates],
            RKG.verdict: verdict.word,
            RKG.verdictReason: verdict.reason,
            RKG.exploited: verdict.exploited and part_iri(version, *verdict.exploited),
            RKG.remark: list(verdict.remarks),
            RKG.claim: _write_claims(out, run),
            RKG.outOfRange: list(run.out_of_range),
            RKG.override: list(run.overrides),
            RKG.trainer: run.trainer,
            RKG.link: run.link,
            RKG.evaluated: run.evaluated,
            RKG.evaluatedSha256: run.evaluated_sha256,
            RKG.evaluationSeed: run.evaluation_seed or None,
            RKG.reevaluates: run.reevaluates and run_iri(run.reevaluates),
            RKG.note: list(run.notes),
            RKG.extent: [
                out.describe(part_iri(root, "extents", n), [RKG.Extent], {RKG.name: n, RKG.lowest: lo, RKG.highest: hi})
                for n, (lo, hi) in run.extents.items()
            ],
            **out.code(run.code),
            **write_training(out, root, run),
            RKG.gitCommit: commit,
            RKG.gitDirty: is_dirty,
            MLS.hasInput: [
                out.describe(part_iri(root, "settings", n), [MLS.HyperParameterSetting], {RKG.name: n, MLS.hasValue: v})
                for n, v in run.settings.items()
            ],
            RKG.package: [
                out.describe(part_iri(root, "packages", n), [RKG.Package], {RKG.name: n, RKG.version: v})
                for n, v in run.packages.items()
            ],
        },
    )
    return out.turtle()


def _write_evaluation(out: RecordWriter, policy: URIRef, version: URIRef, found: Evaluation) -> list[URIRef]:
    paid = out.estimate(part_iri(policy, "paid"), found.paid, {RKG.givenBy: version})
    steps = out.estimate(part_iri(policy, "steps"), found.steps, {})
    out.describe(policy, [], {RKG.paid: paid, RKG.episodeSteps: steps})
    nodes = [paid, steps]
    for group, predicate in _GROUPS.items():
        for name, estimate in getattr(found, group).items():
            nodes.append(node := out.estimate(part_iri(policy, group, name), estimate, {RKG.name: name}))
            out.describe(policy, [], {predicate: node})
            if group == "returns":
                definition = part_iri(version, "return")
                facts: dict[URIRef, object] = {
                    RKG.givenBy: version,
                    RKG.underReturn: definition,
                    RKG.measures: definition,
                }
                out.describe(node, [RKG.ReturnValue], facts)
            elif group == "terms":
                out.describe(node, [], {RKG.givenBy: version, RKG.share: found.shares.get(name)})
            elif group == "metrics":
                facts = {
                    RKG.measures: part_iri(version, "objective", "metrics", name),
                    RKG.byEpisode: " ".join(map(repr, found.by_episode.get(name, ()))),
                }
                out.describe(node, [], facts)
            else:
                out.describe(node, [], {RKG.measures: part_iri(version, "constraints", name)})
    return nodes


def _write_claims(out: RecordWriter, run: Run) -> list[URIRef]:
    root, version, claims = run_iri(run.id), URIRef(run.version.iri), []
    policy = part_iri(root, "policy")
    for name, kind, holds, group in (
        ("met", RKG.ObjectiveMet, run.verdict.word == "met", "metrics"),
        ("safe", RKG.Safe, run.verdict.word != "unsafe" and run.trained.violations, "violations"),
    ):
        if holds and not run.verdict.has_gaps:
            figures = getattr(run.trained, group).items()
            support = [part_iri(policy, group, one) for one, estimate in figures if math.isfinite(estimate.low)]
            facts = {RKG.objective: part_iri(version, "objective"), RKG.policy: policy, RKG.supportedBy: support}
            claims.append(out.describe(part_iri(root, "claims", name), [RKG.Claim, kind], facts))
    return claims


def read_run(run_id: str, turtle: bytes) -> Run:
    source, root = RecordReader(turtle), run_iri(run_id)
    role, _, term = source.one(root, RKG.exploited, "").partition("#")[2].partition(".")
    commit = source.one(root, RKG.gitCommit)
    version = source.version(root, RKG.judgedUnder)
    assert version is not None
    run = Run(
        id=run_id,
        version=version,
        seed=source.one(root, RKG.seed),
        steps=source.one(root, RKG.steps),
        started=datetime.fromisoformat(source.one(root, PROV.startedAtTime)),
        ended=datetime.fromisoformat(source.one(root, PROV.endedAtTime)),
        seconds=source.one(root, RKG.seconds),
        verdict=Verdict(
            source.one(root, RKG.verdict),
            source.one(root, RKG.verdictReason),
            (role, unquote(term)) if role else None,
            tuple(source.all(root, RKG.remark)),
        ),
        trained=_read_evaluation(source, source.one(root, RKG.policy)),
        baselines={name: _read_evaluation(source, node) for name, node in source.named(root, RKG.baseline).items()},
        out_of_range=tuple(source.all(root, RKG.outOfRange)),
        resumed_at=tuple(source.all(root, RKG.resumedAt)),
        settings={name: source.one(node, MLS.hasValue) for name, node in source.named(root, MLS.hasInput).items()},
        overrides=tuple(source.all(root, RKG.override)),
        packages={name: source.one(node, RKG.version) for name, node in source.named(root, RKG.package).items()},
        code=source.code(root),
        **read_training(source, root),
        git=commit and (commit, source.one(root, RKG.gitDirty)),
        hashes={kind: found for kind in ATTACHMENTS if (found := source.one(part_iri(root, kind), RKG.sha256))},
        trainer=source.one(root, RKG.trainer, BUILT_IN_TRAINER),
        link=source.one(root, RKG.link),
        evaluated=source.one(root, RKG.evaluated),
        evaluated_sha256=source.one(root, RKG.evaluatedSha256),
        evaluation_seed=source.one(root, RKG.evaluationSeed, 0),
        reevaluates=source.one(root, RKG.reevaluates, "").rpartition(":")[2] or None,
        notes=tuple(source.all(root, RKG.note)),
        extents={
            name: (source.one(node, RKG.lowest, -math.inf), source.one(node, RKG.highest, math.inf))
            for name, node in source.named(root, RKG.extent).items()
        },
    )
    return run if run.trained_on else dataclasses.replace(run, trained_before_on=source.version(root, RKG.trainedOn))


def _read_evaluation(source: RecordReader, policy: str) -> Evaluation:
    nodes = {group: source.named(policy, predicate) for group, predicate in _GROUPS.items()}
    return Evaluation(
        paid=source.estimate(source.one(policy, RKG.paid)),
        steps=source.estimate(source.one(policy, RKG.episodeSteps)),
        **{group: {name: source.estimate(node) for name, node in nodes[group].items()} for group in nodes},
        shares={name: source.one(node, RKG.share, 0.0) for name, node in nodes["terms"].items()},
        gaps=(),
        slices=(),
        by_episode={
            name: list(map(float, source.one(node, RKG.byEpisode).split())) for name, node in nodes["metrics"].items()
        },
    )
