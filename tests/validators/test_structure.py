"""Plain SHACL, with no Python of ours, refuses what `from_graph` refuses."""

import contextlib

import pyrudof
import pyshacl
import pytest
from hypothesis import given, settings, strategies as st
from rdflib import RDF, XSD, Graph, Literal
from support import spec

import rewardkg
from rewardkg import shapes
from rewardkg.graph.vocabulary import RKG
from rewardkg.library import bundled

SHAPES = Graph().parse(data=shapes.turtle())
SCHEDULE = {"schedule": {0: 1, 0.5: 2}}
EVERY_KEY = spec(
    {
        "expr": "sum(v, axis=0) - gap",
        "weight": SCHEDULE,
        "range": [0, 1],
        "rises_with": {"x": "x"},
        "maps": {"x": "So."},
    },
    {
        "x": {"from": "obs", "unit": "m", "frame": "world", "range": [0, 1], "initial": 0, "description": "Far."},
        "v": {"shape": [2], "labels": ["a", "b"], "range": [[0, 1], [0, 2]], "rate_of": "x"},
    },
    environment={"name": "e", "gymnasium": "A-v0", "options": {"g": 1}, "wrappers": ["a:B"], "idle": [0], "dt": 0.1}
    | {"max_steps": 5, "time_limit": "truncate", "observability": "full", "dynamics": "gymnasium"},
    endings={"out": {"when": "not x", "outcome": "failure"}},
    provenance={
        "author": "me",
        "source": "s",
        "revises": "0.1.0",
        "reason": "r",
        "evidence": ["aa"],
        "drops": {"c": "So."},
    },
    objective={"description": "Go.", "metrics": {"far": {"expr": "x", "at_least": 1, "at_most": 2}}},
    parameters={"a": {"value": 1, "unit": "m"}, "b": {"like": "v", "values": {"*": 1}}},
    define={"gap": "-v[1:][0] * dt"},
    memory={"m": {"initial": [1, 2], "shape": [2], "update": "m"}},
    shaping={"p": {"potential": "x", "sign": "bonus", "group": "g", "uncertainty": {"std": 1}}},
    clip=[0, 1],
    constraints={"limit": {"require": "1"}},
    examples={"e": {"steps": [{}]}},
    preferences=[["e", "e"]],
    allow={"dead-term": "So."},
)
WHOLE = rewardkg.to_graph(EVERY_KEY)
VALUES = [Literal(value) for value in ("banana", "", " ", "if", "+", 3, -1, 0.25, -0.5, 1e9, True)]
VALUES += [Literal("NaN", datatype=XSD.double), Literal("{", datatype=RDF.JSON), Literal("[]", datatype=RDF.JSON)]
VALUES += [RKG.Success, RKG.Cost, RKG.AverageReturn, RKG.IntrinsicTerm, RKG.Banana]
BY_PREDICATE = st.sampled_from(sorted(set(WHOLE.predicates()))).flatmap(
    lambda predicate: st.sampled_from(sorted(WHOLE.triples((None, predicate, None))))
)
OBJECTS = st.sampled_from(VALUES) | st.sampled_from(sorted(set(WHOLE.subjects())))


def conforms(graph):
    return pyshacl.validate(graph, shacl_graph=SHAPES, abort_on_first=True)[0]


def conforms_in_rudof(graph):
    engine = pyrudof.Rudof(pyrudof.RudofConfig())
    engine.read_data(graph.serialize(format="nt"))
    engine.read_shacl(shapes.turtle())
    return engine.validate_shacl().conforms


def broken(triple, how, value):
    graph = WHOLE + Graph()
    if how != "add":
        graph.remove(triple)
    if how != "remove":
        graph.add((*triple[:2], value))
    return graph


@pytest.mark.parametrize("name", [None, "quadruped-curriculum", "key-door", "corridor", "thermostat"])
@pytest.mark.slow
def test_a_whole_graph_conforms(name):
    graph = rewardkg.to_graph(rewardkg.load(name)) if name else WHOLE
    assert conforms(graph) and conforms_in_rudof(graph)


@pytest.mark.slow
def test_every_bundled_reward_conforms():
    assert [name for name in bundled("reward") if not conforms_in_rudof(rewardkg.to_graph(rewardkg.load(name)))] == []


@pytest.mark.slow
@settings(max_examples=100)
@given(BY_PREDICATE, st.sampled_from(["remove", "replace", "add"]), OBJECTS)
def test_what_cannot_be_read_does_not_conform(triple, how, value):
    graph = broken(triple, how, value)
    with contextlib.suppress(rewardkg.InvalidReward):
        rewardkg.from_graph(graph)
        return
    assert not conforms(graph)


@pytest.mark.parametrize(
    ("predicate", "how"),
    [(RKG.weight, "replace"), *((one, "remove") for one in (RKG.expression, RKG.environment, RKG.name))],
)
@pytest.mark.slow
def test_both_engines_refuse_the_plain_faults(predicate, how):
    graph = broken(max(WHOLE.triples((None, predicate, None))), how, Literal("banana"))
    assert not conforms(graph) and not conforms_in_rudof(graph)


def test_a_terms_name_has_no_bearing_on_the_findings_of_a_broken_graph():
    def findings(name):
        graph = rewardkg.to_graph(spec(base={name: {"expr": "x"}}, gamma=1.5, provenance={}))
        graph.set((next(graph.subjects(RKG.weight)), RKG.weight, Literal("banana")))
        return sorted(finding.rule for finding in rewardkg.check(graph).findings)

    assert findings("limit") == findings("other") == ["invalid-discount", "invalid-spec", "missing-provenance"]
