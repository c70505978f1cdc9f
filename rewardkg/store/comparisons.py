"""Comparisons in a store: estimates over seeds, and the preferences that they support."""

from __future__ import annotations

import hashlib
import math
from pathlib import Path

from rdflib import DCTERMS, PROV, URIRef

from rewardkg.graph.vocabulary import RKG, part_iri
from rewardkg.store.binding import Binding
from rewardkg.store.run_graph import run_iri
from rewardkg.store.store import Store
from rewardkg.store.triples import RecordReader, RecordWriter
from rewardkg.verdicts.records import Comparison


def _comparison_iri(comparison_id: str) -> URIRef:
    return URIRef(f"urn:rewardkg:comparison:{comparison_id}")


def comparison_file(comparison_id: str) -> str:
    return f"comparisons/{comparison_id}.ttl"


def add_comparison(store: Store, comparison: Comparison) -> str:
    """Record a comparison. Its id comes from its runs, so the same comparison again adds nothing."""
    standings = {standing.label: standing for standing in comparison.standings}
    ids = sorted(run.id for standing in comparison.standings for run in standing.runs)
    comparison_id = hashlib.sha256(" ".join(ids).encode()).hexdigest()[:12]
    root = _comparison_iri(comparison_id)
    out = RecordWriter(root)
    designs = {label: out.used(one.runs[0].version) for label, one in standings.items()}

    def measured(label: str, metric: str) -> dict[URIRef, object]:
        return {RKG.name: metric, RKG.measures: part_iri(designs[label], "objective", "metrics", metric)}

    def policies(label: str) -> list[URIRef]:
        return [part_iri(run_iri(run.id), "policy") for run in standings[label].runs]

    out.describe(root, [RKG.Comparison, PROV.Activity], {DCTERMS.identifier: comparison_id})
    for label, standing in standings.items():
        estimates = [
            out.estimate(
                part_iri(root, label, name), estimate, measured(label, name) | {RKG.cvar: standing.cvar.get(name)}
            )
            for name, estimate in standing.metrics.items()
        ]
        runs = [run_iri(run.id) for run in standing.runs]
        facts = {RKG.name: label, RKG.ofVersion: designs[label], RKG.includesRun: runs, RKG.metricEstimate: estimates}
        out.describe(root, [], {RKG.standing: out.describe(part_iri(root, label), [RKG.Standing], facts)})
    for better, worse in comparison.preferences:
        claim, support = part_iri(root, better, "over", worse), []
        for contest in comparison.contests:
            if (contest.first, contest.second, contest.is_clear) == (better, worse, True):
                chance = out.estimate(
                    part_iri(claim, contest.metric), contest.probability, measured(better, contest.metric)
                )
                support.append(out.describe(chance, [RKG.ProbabilityOfImprovement], {}))
                support += [
                    part_iri(root, label, contest.metric)
                    for label in (better, worse)
                    if math.isfinite(standings[label].metrics[contest.metric].low)
                ]
        facts = {
            RKG.objective: part_iri(designs[better], "objective"),
            RKG.policy: policies(better),
            RKG.preferredTo: policies(worse),
            RKG.supportedBy: support,
        }
        out.describe(root, [], {RKG.claim: out.describe(claim, [RKG.Claim, RKG.Preferred], facts)})
    store.files.add(comparison_file(comparison_id), out.turtle())
    return comparison_id


def compared_runs(store: Store) -> dict[str, dict[str, list[str]]]:
    """Give, for each comparison's id, the ids of each design's runs by its label."""
    return {Path(file).stem: runs_compared_in(store, file) for file in store.files.names("comparisons")}


def runs_compared_in(store: Store, file: str) -> dict[str, list[str]]:
    source = RecordReader(Binding(store.files).read(file))
    return {
        label: [iri.rpartition(":")[2] for iri in source.all(standing, RKG.includesRun)]
        for label, standing in source.named(_comparison_iri(Path(file).stem), RKG.standing).items()
    }
