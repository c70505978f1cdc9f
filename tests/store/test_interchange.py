"""A store's graph in other people's tools: a reasoner with PROV-O, and a SPARQL server."""

import dataclasses
import json
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import owlrl
import pytest
import stores
from rdflib import OWL, PROV, RDF, RDFS, SKOS, Graph, URIRef
from support import ROOT

import rewardkg
from rewardkg import ontology
from rewardkg.graph.vocabulary import RKG
from rewardkg.library import bundled
from rewardkg.store.runs import add_run
from rewardkg.store.store import open_store
from rewardkg.verdicts.training_records import Checkpoint

DATA = ROOT / "tests" / "data"
ONTOLOGY = Graph().parse(data=ontology.turtle())


def exported(cli, store):
    assert cli("export", "--store", DATA / store, "-o", "store.nt").code == 0
    return Graph().parse("store.nt")


def contradictions(graph):
    graph = graph + ONTOLOGY + Graph().parse(DATA / "prov-o.ttl")
    owlrl.DeductiveClosure(owlrl.OWLRL_Semantics).expand(graph)
    found = [str(text) for text in graph.objects(None, URIRef("http://www.daml.org/2002/03/agents/agent-ont#error"))]
    found = [text for text in found if "literal '0.0' does not match" not in text]  # owlrl's doubles lack zero
    named = [pair for pair in graph.subject_objects(OWL.sameAs) if all(isinstance(one, URIRef) for one in pair)]
    return found + [f"{first} is {second}" for first, second in named if first != second]


@pytest.mark.slow
@pytest.mark.parametrize("store", ["store-2", "store-3"])
def test_a_reasoner_finds_a_store_with_every_kind_of_record_consistent(cli, store):
    assert contradictions(exported(cli, store)) == []


@pytest.mark.slow
def test_an_old_comparison_is_consistent_once_it_is_read(cli):
    as_written = Graph().parse(next((DATA / "trained-1" / "comparisons").iterdir()))
    whole = exported(cli, "trained-1")
    runs, as_read = Graph(), Graph()
    runs += whole.triples((None, RDF.type, RKG.Run))
    as_read += (triple for triple in whole if ":comparison:" in triple[0])
    assert (None, PROV.used, None) in as_written and "Disjoint classes" in contradictions(as_written + runs)[0]
    assert len(as_read) == len(as_written) and contradictions(as_read + runs) == []


def test_each_class_is_written_or_says_why_not(cli):
    graph = exported(cli, "store-2") + exported(cli, "store-1") + exported(cli, "trained-1")
    graph += exported(cli, "store-3")
    store, reward = open_store(None), stores.walk()
    of_a_folder = {"version": store.keep_version(reward), "checkpoints": (Checkpoint("model_1.zip", 1, "missed"),)}
    add_run(store, dataclasses.replace(stores.made_up(reward), **of_a_folder), {})
    rewardkg.publish("navigation")
    graph += Graph().parse(data=cli("export", "--format", "ntriples").out, format="nt")
    for name in bundled("reward"):
        graph += rewardkg.to_graph(rewardkg.load(name))
    written = {
        one for kind in set(graph.objects(None, RDF.type)) for one in ONTOLOGY.transitive_objects(kind, RDFS.subClassOf)
    }
    # These come of a spec's keys, which a round trip holds to the graph.
    written |= {RKG[name] for name in re.findall(r"RKG\.([A-Z]\w+)", (ROOT / "rewardkg/graph/layout.py").read_text())}
    written |= {RKG.BuiltIn, RKG.Flag}  # the ontology has their members itself
    classes = set(ONTOLOGY.subjects(RDF.type, OWL.Class))
    assert classes - written == {one for one in classes if "Never written" in ONTOLOGY.value(one, SKOS.definition)}


def test_evidence_links_to_runs_and_probes():
    kinds = rewardkg.query("SELECT ?kind { [] rkg:evidence/rkg:cites/a ?kind }", DATA / "store-2")
    assert {str(RKG.Run), str(RKG.Probe)} <= {row["kind"] for row in kinds}


@pytest.mark.parametrize("store", ["store-1", "store-2"])
@pytest.mark.slow
def test_a_sparql_server_gives_the_same_rows(cli, store):
    shutil.copytree(DATA / store, "reward-store")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    manual = re.search(r"```bash\n(.*?)```", (ROOT / "docs/queries.md").read_text(), re.DOTALL)[1]
    export, load, serve = (line.split()[1:] for line in manual.replace("7878", str(port)).splitlines())
    program = Path(sys.executable).with_name("oxigraph")
    assert cli(*export).code == 0
    subprocess.run([program, *load], check=True, capture_output=True)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([program, *serve], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "Listening" in server.stderr.readline()
            time.sleep(0.1)
            for name in ontology.questions():
                headers = {"Content-Type": "application/sparql-query", "Accept": "application/sparql-results+json"}
                text = cli("query", name, "--sparql").out.encode()
                theirs = json.load(direct.open(urllib.request.Request(f"http://127.0.0.1:{port}/query", text, headers)))
                ours = json.loads(cli("query", name, "--format", "json").out)
                assert theirs["head"] == ours["head"] and rows(theirs) == rows(ours), name
        finally:
            server.kill()


def rows(answer):
    """A mean may differ in its last digit, by the order of the sum."""

    def cell(term):
        return f"{float(term['value']):.12g}" if term.get("datatype", "").endswith("double") else term["value"]

    return sorted(sorted((name, cell(term)) for name, term in row.items()) for row in answer["results"]["bindings"])
