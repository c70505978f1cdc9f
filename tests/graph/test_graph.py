import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from rdflib import RDF, BNode, Graph
from strategies import expressions, signals
from support import only_finding, rules, spec, totals

import rewardkg
from rewardkg.expr import syntax
from rewardkg.graph.formats import serialize
from rewardkg.graph.vocabulary import RKG
from rewardkg.library import bundled

FORMATS = {"turtle": ".ttl", "ntriples": ".nt", "json-ld": ".jsonld"}
numbers = st.floats(-1e307, 1e307)
text = st.text(max_size=12)
labels = st.text(min_size=1, max_size=8).filter(lambda name: name.isprintable() and name.strip())
schedules = st.fixed_dictionaries(
    {
        "schedule": st.dictionaries(st.floats(0, 1), numbers, min_size=1, max_size=3),
        "interpolate": st.sampled_from(["step", "linear"]),
    }
)
terms = st.fixed_dictionaries(
    {"expr": expressions(depth=2, partial=True) | numbers.map(repr)},
    optional={
        "weight": numbers | schedules,
        "after_clip": st.booleans(),
        "range": st.tuples(numbers, st.none()),
        "origin": st.just("intrinsic"),
        "maps": st.fixed_dictionaries({"x": text}),
        "uncertainty": st.fixed_dictionaries({"std": st.floats(0, 1)}),
        "description": text,
    },
)
specs = st.builds(
    spec,
    signals=signals,
    gamma=st.floats(-1, 2),
    base=st.dictionaries(labels, terms, max_size=3),
    shaping=st.dictionaries(labels, terms | st.just({"potential": "x"}), max_size=2),
    parameters=st.dictionaries(
        st.sampled_from(["k", "θ"]), numbers | st.lists(numbers, min_size=1, max_size=3) | schedules
    ),
    provenance=st.fixed_dictionaries(
        {},
        optional={
            "author": text,
            "revises": st.just("0.1.0"),
            "evidence": st.lists(text),
            "drops": st.dictionaries(labels, text),
        },
    ),
    environment=st.fixed_dictionaries(
        {"options": st.dictionaries(text, st.integers() | numbers | text | st.none(), max_size=2)}
    ),
    clip=st.none() | st.tuples(st.none(), st.none() | numbers),
)


def read_back(reward, format, folder):
    path = folder / f"exported{FORMATS[format]}"
    path.write_bytes(serialize(rewardkg.to_graph(reward), format).encode())
    return rewardkg.load(path)


@settings(max_examples=60)
@given(specs)
@pytest.mark.slow
def test_the_round_trip_is_exact(tmp_path_factory, reward):
    graph = rewardkg.to_graph(reward)
    assert not any(isinstance(node, BNode) for node in graph.all_nodes())
    copies = [rewardkg.from_graph(graph), rewardkg.from_graph(Graph().parse(data=graph.serialize(format="turtle")))]
    for copy in (*copies, *(read_back(reward, format, tmp_path_factory.getbasetemp()) for format in FORMATS)):
        assert copy == reward
        assert list(copy.base) == list(reward.base)


@pytest.mark.parametrize("name", bundled("reward"))
def test_each_bundled_reward_comes_back_from_turtle(name, tmp_path):
    assert read_back(rewardkg.load(name), "turtle", tmp_path) == rewardkg.load(name)


def test_numpy_values_and_long_doubles_survive(tmp_path):
    reward = spec({"expr": "x + k[0]", "weight": np.float32(0.1)}, gamma=0.99999999, parameters={"k": np.arange(2)})
    copy = read_back(reward, "turtle", tmp_path)
    assert (copy.return_.gamma, copy.base["r"].weight, copy.parameters["k"].value) == (
        0.99999999,
        float(np.float32(0.1)),
        (0, 1),
    )


@given(expressions(partial=True))
def test_a_tree_without_its_text_is_written_back_as_itself(text):
    tree = syntax.parse(text)
    assert syntax.parse(syntax.unparse(tree)) == tree


@pytest.mark.slow
def test_the_same_spec_gives_the_same_bytes():
    program = "from rewardkg import *; from rewardkg.graph.formats import serialize as s; g = to_graph(load('go1'))"
    program = program.replace("import *", "import load, to_graph") + f"; print(*(s(g, f) for f in {list(FORMATS)}))"
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1


FOREIGN = """
@prefix r: <urn:rewardkg:ontology#> .
@prefix dct: <http://purl.org/dc/terms/> .
@prefix ex: <http://example.org/> .
ex:reward a r:RewardVersion ; r:name "foreign" ; r:version "1.0.0" ; dct:creator ex:someone ;
  r:environment [ r:signal ex:x, ex:u ] ;
  r:objective [ dct:description "Go."@en ] ;
  r:returnDefinition [ a r:DiscountedReturn ; r:discount [ r:gamma 0.90 ] ] ;
  r:baseTerm [ a r:BaseTerm ; r:name "t" ; r:weight 2 ; r:expression [ r:operator "**" ;
     r:operand [ r:position 1 ; r:refersTo ex:x ], [ r:position 0 ; r:value -3 ] ] ] .
ex:x r:name "x" .
ex:u r:name "u" ; r:readFrom "action" .
"""


@pytest.mark.parametrize("format", FORMATS)
def test_a_graph_from_another_tool_checks_and_compiles(format, tmp_path):
    path = tmp_path / f"foreign{FORMATS[format]}"
    Graph().parse(data=FOREIGN).serialize(path, format=format, encoding="utf-8")
    assert rules(path) == ["undefined-math"]
    assert totals(path, {}, [{"x": 2}]) == [18]


def test_a_graph_that_leaves_out_derived_classes_is_still_held_to_them():
    potential = 'ex:reward r:shapingTerm [ a r:ShapingTerm ; r:name "p" ; r:potential [ r:name "u" ] ] .'
    assert "potential-not-state-only" in rules(Graph().parse(data=FOREIGN + potential))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("r:weight 2", "r:wieght 2", "did you mean `weight`"),
        ("r:weight 2", "r:weight 2, 3", "given 2 times"),
        ("r:weight 2", 'r:weight "two"^^<http://www.w3.org/2001/XMLSchema#double>', "base.t.weight"),
        ("r:position 1", "r:position 0", "need rkg:position"),
        ('"**"', '"+ x +"', "not an operator"),
        ('r:name "x"', 'r:name "x + 1"', "must be one of"),
        ("a r:RewardVersion ;", "", "expected one rkg:RewardVersion"),
        ("ex:x r:name", "ex:x r:name r:name ] ", ":11:"),
    ],
)
def test_a_broken_graph_is_named(old, new, words, tmp_path):
    (tmp_path / "g.ttl").write_text(FOREIGN.replace(old, new))
    assert words in str(only_finding(tmp_path / "g.ttl"))


def test_a_terms_name_never_decides_what_is_reported():
    broken = FOREIGN.replace("r:weight 2", "r:wieght 2").replace("0.90", "7")
    plain, tricky = (rules(Graph().parse(data=broken.replace('"t"', name))) for name in ('"t"', '"limit"'))
    assert plain == tricky == ["invalid-discount", "invalid-spec"]


@pytest.mark.parametrize("context", ['"{}"', '[{{}}, ["{}"]]', '{{"@import": "{}"}}', '{{"t": {{"@context": "{}"}}}}'])
def test_json_ld_never_opens_a_context(context, tmp_path):
    (tmp_path / "context.json").write_text('{"@context": {}}')
    (tmp_path / "g.jsonld").write_text(f'{{"@context": {context.format((tmp_path / "context.json").as_uri())}}}')
    assert "write it inline" in only_finding(tmp_path / "g.jsonld").message


@pytest.mark.parametrize(
    ("term", "expected", "not_expected"),
    [
        ("20 * won", "NextStateReward SparseReward TerminalReward Bonus", "DenseReward"),
        ("-terminated", "TerminalReward Penalty", "IntermediateReward"),
        ("(abs(action) > 0.01) * x ** 2", "DenseReward", "SparseReward"),
        ("(x > 3) * action ** 2", "SparseReward", "DenseReward"),
        ("x > 3", "SparseReward IntermediateReward", "TerminalReward"),
        ("not won", "DenseReward IntermediateReward Bonus", "SparseReward"),
        ("-action ** 2 * abs(prev(x))", "StateActionReward DenseReward Penalty", "NeedsMemory"),
        ("x - prev(x)", "TransitionReward", "Bonus Penalty NeedsMemory"),
        ("x - prev(prev(x))", "NeedsMemory", "NextStateReward"),
        ("m", "NeedsMemory", "SparseReward"),
    ],
)
def test_classes_are_derived_from_the_expression(term, expected, not_expected):
    reward = spec(term, {"x": {}, "action": {}}, endings={"won": {"when": "x > 5"}}, memory={"m": {"update": "x"}})
    graph = rewardkg.to_graph(reward)
    classes = {kind.removeprefix(RKG) for kind in graph.objects(next(graph.objects(None, RKG.baseTerm)), RDF.type)}
    assert classes >= set(expected.split())
    assert classes.isdisjoint(not_expected.split())
