"""`to_graph` and `from_graph`."""

from __future__ import annotations

from rdflib import PROV, Graph, Literal, URIRef
from rdflib.term import Node as Term

from rewardkg.common.findings import InvalidReward, KeyPath, Place, did_you_mean, invalid
from rewardkg.expr.nodes import Node
from rewardkg.graph.codecs import NAME, TYPE, Reader, Writer
from rewardkg.graph.layout import REWARD
from rewardkg.graph.vocabulary import (
    QUDT,
    QUDT_UNIT,
    QUDT_UNITS,
    RKG,
    declared_terms,
    function_iri,
    record_iri,
    version_iri,
)
from rewardkg.semantics.classes import derived_classes
from rewardkg.semantics.ranges import Ranges
from rewardkg.spec.loader import validate
from rewardkg.spec.models import RewardSpec, sources_of
from rewardkg.spec.resolved import Resolvable, ResolvedReward, resolve
from rewardkg.spec.sources import Sources
from rewardkg.spec.trees import Trees, expressions


def to_graph(spec: RewardSpec) -> Graph:
    """The spec as an rdflib graph, with the classes that are derived from its terms. It need not pass `check`.

    Raises:
        InvalidReward: If an expression has a syntax error.
    """
    return write_whole(spec).graph


def write_whole(reward: Resolvable, root: URIRef | None = None) -> Writer:
    resolved = resolve(reward)
    spec = resolved.spec
    unparsed = {path for path, _ in expressions(spec)} - resolved.trees.parsed.keys()
    if unparsed:
        raise InvalidReward(sources_of(spec).locate(f) for f in resolved.findings if f.place.path in unparsed)
    out = write_declared(spec, resolved.trees, root)
    _write_derived(resolved, out)
    return out


def write_declared(spec: RewardSpec, trees: Trees, root: URIRef | None = None) -> Writer:
    """All that the shapes and `from_graph` read."""
    env = spec.environment
    out = Writer(trees, spec.name, root or version_iri(spec.name, spec.version))
    out.paths[out.root] = ()
    out.graph.bind("", f"{out.root}#")
    out.add(out.root, TYPE, RKG.RewardVersion)
    out.add(out.root, RKG.versionOf, function_iri(spec.name))
    out.add(function_iri(spec.name), TYPE, RKG.RewardFunction)
    out.add(function_iri(spec.name), NAME, Literal(spec.name))
    REWARD.write(out, out.root, spec.model_dump(warnings=False), ())
    for name, signal in env.signals.items():
        node = out.iri(("environment", "signals", name))
        if env.is_action(name):
            out.add(node, TYPE, RKG.Action)
        elif (signal.from_ or "").startswith("obs"):
            out.add(node, TYPE, RKG.Observation)
    for role, name, term in spec.terms():
        if term.potential is not None:
            out.add(out.iri((role, name)), RKG.underReturn, out.iri(("return",)))
    return out


def _write_derived(resolved: ResolvedReward, out: Writer) -> None:
    ranges = Ranges(resolved)
    readers: dict[KeyPath, list[Node]] = {("objective", "metrics", n): resolved.measuring(n) for n in resolved.metrics}
    readers |= {("constraints", name): [node] for name, node in resolved.violations.items()}
    for payment in resolved.payments:
        readers[payment.role, payment.name] = [resolved.nodes[payment.path]]
        for name in derived_classes(resolved, ranges, payment):
            out.add(out.iri(payment.path[:2]), TYPE, RKG[name])
    for path, nodes in readers.items():
        for leaf in resolved.inputs(nodes):
            if leaf.detail.kind == "signal":
                out.add(out.iri(path), RKG.reads, out.iri(("environment", "signals", leaf.detail.name)))
    for position, record in enumerate(resolved.spec.provenance.evidence):
        out.add(out.iri(("provenance", "evidence", position)), RKG.cites, record_iri(record))
    if resolved.spec.shaping:
        out.add(out.root, TYPE, RKG.ShapedReward)
    for subject, unit in list(out.graph.subject_objects(RKG.unit)):
        if qudt := QUDT_UNITS.get(str(unit).replace("**", "^")):
            out.graph.add((subject, QUDT.hasUnit, QUDT_UNIT[qudt]))


def from_graph(graph: Graph) -> RewardSpec:
    """The reward that an rdflib graph describes; of a line of revisions, the newest.

    Raises:
        InvalidReward: If the graph holds no reward, several unrelated ones, or one that cannot be read.
    """
    return read_version(graph)[0]


def from_turtle(turtle: bytes) -> RewardSpec:
    return from_graph(Graph().parse(data=turtle, format="turtle"))


def read_version(graph: Graph) -> tuple[RewardSpec, dict[Term, KeyPath]]:
    """The spec, and the place in it of each node that was read."""
    if misspelt := _undeclared(graph):
        raise InvalidReward(
            invalid(f"the ontology has no term rkg:{name}", Place(), did_you_mean(name, declared_terms()))
            for name in misspelt[:20]
        )
    versions = set(graph.subjects(TYPE, RKG.RewardVersion))
    revised = {old for new, old in graph.subject_objects(PROV.wasRevisionOf) if new != old and new in versions}
    newest = list(versions - revised)
    source = Reader(graph)
    if len(newest) != 1:
        raise source.refusal(
            f"expected one rkg:RewardVersion that no other revises, but the graph has {len(newest)}", ()
        )
    source.paths[newest[0]] = ()
    return validate(RewardSpec, REWARD.read(source, newest[0], ()), Sources()), source.paths


def _undeclared(graph: Graph) -> list[str]:
    used = {*graph.predicates(), *graph.objects(None, TYPE)}
    names = (str(term).removeprefix(RKG) for term in used if isinstance(term, URIRef) and term.startswith(RKG))
    return sorted(set(names) - declared_terms())
