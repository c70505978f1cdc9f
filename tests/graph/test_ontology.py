"""The ontology, the shapes, the models, the code and the rule pages agree with one another."""

import re
import typing
from pathlib import Path

import owlrl
import pyshacl
import pytest
from rdflib import OWL, RDF, RDFS, SH, SKOS, Graph
from rdflib.collection import Collection
from support import ROOT

import rewardkg
from rewardkg import ontology, shapes
from rewardkg.graph import codecs, layout
from rewardkg.graph.vocabulary import RKG, declared_terms
from rewardkg.library import bundled
from rewardkg.semantics.classes import WORDS
from rewardkg.spec.fields import Model
from rewardkg.validators.rules import all_rules

ONTOLOGY = Graph().parse(data=ontology.turtle())
SOURCE = "\n".join(path.read_text() for folder in ("rewardkg", "validators") for path in (ROOT / folder).rglob("*.py"))


def test_every_term_has_a_label_and_a_definition():
    assert [
        name
        for name in declared_terms()
        if not (ONTOLOGY.value(RKG[name], RDFS.label) and ONTOLOGY.value(RKG[name], SKOS.definition))
    ] == []


def test_no_term_is_used_undeclared():
    pages = "".join(rule.page for rule in all_rules().values())
    used = {
        *re.findall(
            r"\brkg:(\w+)",
            shapes.turtle() + ontology.turtle() + pages + SOURCE + "".join(ontology.questions().values()),
        ),
        *re.findall(r"\bRKG\.(\w+)", SOURCE),
        *WORDS,
    }
    assert len(used) > 100
    assert used - declared_terms() == set()


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return [annotation]
    return [model for argument in typing.get_args(annotation) for model in models_in(argument)]


def test_every_key_of_every_model_has_a_place_in_the_graph():
    def compare(model, codec):
        while isinstance(codec, codecs.Part | codecs.Entries):
            codec = codec.codec
        if isinstance(codec, codecs.Fields):
            fields = {field.alias or name: field for name, field in model.model_fields.items()}
            assert set(fields) - set(codec.codecs) == ({"rewardkg"} if model is rewardkg.Environment else set())
            return 1 + sum(
                compare(inner, codec.codecs[key]) for key in codec.codecs for inner in models_in(fields[key].annotation)
            )
        return 0

    assert compare(rewardkg.RewardSpec, layout.REWARD) >= 14


@pytest.mark.parametrize("name", ["quadruped-curriculum", "key-door", "kl-penalised"])
def test_nothing_inferred_of_a_reward_breaks_a_disjointness(name):
    graph = ONTOLOGY + rewardkg.to_graph(rewardkg.load(name))
    owlrl.DeductiveClosure(owlrl.RDFS_Semantics).expand(graph)
    groups = [set(Collection(ONTOLOGY, members)) for members in ONTOLOGY.objects(None, OWL.members)]
    assert any({RKG.Reward, RKG.Return} <= group for group in groups)
    for node in set(graph.subjects()):
        assert all(len(group & set(graph.objects(node, RDF.type))) < 2 for group in groups), node


@pytest.mark.slow
def test_the_shapes_pass_shacls_own_shapes():
    data = rewardkg.to_graph(rewardkg.load(next(iter(bundled("reward")))))
    assert pyshacl.validate(data, shacl_graph=Graph().parse(data=shapes.turtle()), meta_shacl=True)[0]


def test_the_shapes_use_only_terms_that_shacl_has():
    """A misspelt constraint would be ignored, and everything would conform."""
    vocabulary = Graph().parse(data=(Path(pyshacl.__file__).parent / "assets" / "shacl.ttl").read_text())
    assert [
        name for name in re.findall(r"\bsh:(\w+)", shapes.turtle()) if (SH[name], None, None) not in vocabulary
    ] == []


def test_each_rule_that_is_reported_has_a_page_with_its_severity():
    graph = Graph().parse(data=shapes.turtle())
    in_shapes = {
        (str(rule), "warning" if graph.value(shape, SH.severity) else "error") for shape, rule in graph[: RKG.rule]
    }
    in_code = {(rule, severity) for severity, rule in re.findall(r'\b(error|warning)\(\s*"([a-z-]+)"', SOURCE)}
    assert len(in_shapes | in_code) > 25
    assert in_shapes | in_code <= {(rule.name, rule.severity) for rule in all_rules().values()}
