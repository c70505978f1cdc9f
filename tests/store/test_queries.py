"""Each named question, against exact rows: on the committed store, which every release must open, and on a new one."""

import json
import socket

import pyshacl
import pytest
import stores
from rdflib import Dataset, Graph
from support import ROOT

import rewardkg
from rewardkg import ontology, shapes
from rewardkg.semantics.fingerprint import meaning_of

COMMITTED = ROOT / "tests" / "data" / "store-1"
POLICY = "823412d1eacb67956220e532959f0104603057c88704863ca38e7cd188fda812"
ANSWERS = {
    "policy-version": [
        (run, "walk", version, draft, f"policies/{run}.npz", POLICY)
        for run, version, draft in [
            ("aa", "1.0.0", True),
            ("bb", "2.0.0", False),
            ("cc", "2.0.0", False),
            ("dd", "2.1.0", True),
        ]
    ],
    "lineage": [
        ("walk", "1.0.0", None, None, "me", None),
        ("walk", "2.0.0", "1.0.0", "objective", "me", "It never walked."),
        ("walk", "2.1.0", "2.0.0", "shaping", "me", "=Too jerky."),
        ("walk", "10.0.0", "2.1.0", "objective", "me", "New servos."),
    ],
    "weight-changes": [
        ("walk", "effort", "2.1.0", -0.1, -0.5, "=Too jerky."),
        ("walk", "tall", "2.0.0", 10, 1, "It never walked."),
    ],
    "signal-readers": [
        ("action", "walk", "1.0.0", "gentle"),
        *(("action", "walk", version, name) for version in ("2.0.0", "2.1.0") for name in ("effort", "gentle")),
        ("action", "walk", "10.0.0", "effort"),
        *(("height", "walk", version, "tall") for version in ("1.0.0", "2.0.0", "2.1.0", "10.0.0")),
        *(("speed", "walk", version, "forward") for version in ("2.0.0", "2.1.0", "10.0.0")),
        *(("x", "walk", version, "distance") for version in ("1.0.0", "2.0.0", "2.1.0", "10.0.0")),
    ],
    "gamed-versions": [("walk", "1.0.0", "aa", "tall", "2.0.0", "It never walked.")],
    "heuristic-shaping": [("walk", version, "effort", "action ** 2") for version in ("2.0.0", "2.1.0", "10.0.0")],
    "dropped-constraints": [("walk", "10.0.0", "gentle", "action < 2", "They limit it.")],
    "comparable-runs": [
        ("6c0e3402df91", "dd", "walk", "2.1.0", 0, 1000, 10.0),
        ("815ec9167a10", "bb", "walk", "2.0.0", 0, 1000, 76.0),
        ("815ec9167a10", "cc", "walk", "2.0.0", 1, 1000, 85.0),
        ("c5083ad38608", "aa", "walk", "1.0.0", 0, 1000, 250.0),
    ],
    "best-design": [
        ("distance", "walk", "2.0.0", False, 1000, 2, 6, 5, 7),
        ("distance", "walk", "2.1.0", True, 1000, 1, 2, 2, 2),
        ("distance", "walk", "1.0.0", True, 1000, 1, 0, 0, 0),
    ],
    "run-metrics": [
        ("aa", "walk", "1.0.0", "gamed", "distance", 0, -0.5, 0.5),
        ("bb", "walk", "2.0.0", "met", "distance", 5, 4.5, 5.5),
        ("cc", "walk", "2.0.0", "met", "distance", 7, 6.5, 7.5),
        ("dd", "walk", "2.1.0", "missed", "distance", 2, 1.5, 2.5),
    ],
    "base-and-shaping": [
        ("aa", "walk", "1.0.0", 250, 0),
        ("bb", "walk", "2.0.0", 80, -4),
        ("cc", "walk", "2.0.0", 90, -5),
        ("dd", "walk", "2.1.0", 10, 0),
    ],
    "revision-evidence": [("walk", "2.0.0", "aa", "gamed"), ("walk", "2.0.0", "gone", None)],
    "untrained-versions": [("walk", "2.1.0"), ("walk", "10.0.0")],
    "term-shares": [
        ("aa", "walk", "1.0.0", "tall", 250, 1),
        *(
            ("bb", "walk", "2.0.0", *row)
            for row in [("forward", 80, 80 / 84), ("effort", -2, 2 / 84), ("tall", -2, 2 / 84)]
        ),
        *(
            ("cc", "walk", "2.0.0", *row)
            for row in [("forward", 90, 90 / 95), ("effort", -2.5, 1 / 38), ("tall", -2.5, 1 / 38)]
        ),
        *(("dd", "walk", "2.1.0", *row) for row in [("forward", 10, 1), ("effort", 0, 0), ("tall", 0, 0)]),
    ],
    "term-history": [
        ("walk", "effort", "2.0.0", "added", "me", "It never walked."),
        ("walk", "effort", "2.1.0", "weight -0.1 -> -0.5", "me", "=Too jerky."),
        ("walk", "forward", "2.0.0", "added", "me", "It never walked."),
        ("walk", "tall", "1.0.0", "added", "me", None),
        ("walk", "tall", "2.0.0", "formula height -> potential height", "me", "It never walked."),
        ("walk", "tall", "2.0.0", "moved from base to shaping", "me", "It never walked."),
        ("walk", "tall", "2.0.0", "weight 10 -> 1", "me", "It never walked."),
    ],
    "alarms": [],
    "steered-weights": [],
    "approvals": [],
    "deployed-weights": [],
    "shared-terms": [],
    "preferences": [],
    "probes": [],
    "risks": [],
    "run-setup": [
        ("dd", "git", "edited", "c0ffee"),
        ("dd", "override", None, "effort=-9"),
        ("dd", "package", "torch", "2.13.0"),
        ("dd", "setting", "epochs", 5),
    ],
}


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    stores.build(folder := tmp_path_factory.mktemp("store"))
    return folder


@pytest.mark.parametrize("name", sorted(ontology.questions().keys() - {"status"}))
def test_a_named_question(name, rebuilt):
    for store in (COMMITTED, rebuilt):
        rows = rewardkg.query(name, store)
        assert [tuple(value for key, value in row.items() if key != "date") for row in rows] == ANSWERS[name]


def test_only_a_newer_store_says_who_published(rebuilt):
    assert rewardkg.query("status", COMMITTED) == []
    rows = rewardkg.query("status", rebuilt)
    assert [(row["version"], row["status"]) for row in rows] == [(one.version, "published") for one in stores.VERSIONS]


def test_the_committed_store_gives_back_its_specs_with_their_fingerprints():
    for version in stores.VERSIONS:
        assert rewardkg.load(f"walk@{version.version}", COMMITTED) == version
        question = "SELECT * { [] a rkg:PublishedVersion ; rkg:version ?version ; rkg:fingerprint ?hash }"
        assert (
            rewardkg.query(question, COMMITTED, where={"version": version.version})[0]["hash"]
            == meaning_of(version).fingerprint
        )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_the_export_holds_the_whole_store_and_keeps_the_principles(cli, rebuilt):
    exported = Dataset(default_union=True).parse(data=cli("export", "--store", rebuilt).out, format="nquads")
    whole = Graph()
    for path in rebuilt.rglob("*.ttl"):
        whole.parse(path)
    assert set(exported.triples((None, None, None))) == set(whole)
    assert pyshacl.validate(whole, shacl_graph=Graph().parse(data=shapes.turtle()))[0]


def test_formats(cli, tmp_path):
    def ask(*arguments):
        return cli("query", *arguments, "--store", COMMITTED).out

    (tmp_path / "q.rq").write_text("\ufeffSELECT ?seed ?none { [] dct:identifier 'cc' ; rkg:seed ?seed } # a comment")
    assert json.loads(ask("q.rq", "--format", "json")) == {
        "head": {"vars": ["seed", "none"]},
        "results": {
            "bindings": [
                {"seed": {"type": "literal", "value": "1", "datatype": "http://www.w3.org/2001/XMLSchema#integer"}}
            ]
        },
    }
    assert json.loads(ask("ASK { [] rkg:verdict 'gamed' }", "--format", "json"))["boolean"] is True
    assert ask("weight-changes", "--where", "term=effort", "--format", "csv").splitlines()[1:] == [
        "walk,effort,2.1.0,-0.1,-0.5,'=Too jerky."
    ]
    assert ask("untrained-versions") == "reward  version\nwalk    2.1.0\nwalk    10.0.0\n"
    assert len(rewardkg.query("CONSTRUCT WHERE { ?run rkg:seed 0 }", COMMITTED)) == 3


def test_a_binding_is_text_and_never_sparql():
    assert rewardkg.query("lineage", COMMITTED, where={"reward": '") ("walk'}) == []
    with pytest.raises(rewardkg.RewardKGError, match="no column `rewrd`"):
        rewardkg.query("lineage", COMMITTED, where={"rewrd": "walk"})


@pytest.mark.parametrize(
    "text",
    [
        "SELECT * { SERVICE <URL> { ?s ?p ?o } }",
        "SELECT * { ?s ?p ?o.service silent<URL>{} } LIMIT 1",
        "PREFIX : <URL> ASK { SERVICE:x {} }",
        "ASK { \\u0053ERVICE <URL> {} }",
        "SELECT * FROM <URL> { ?s ?p ?o }",
        "LOAD <URL>",
        "DELETE WHERE { ?s ?p ?o }",
    ],
)
def test_a_query_neither_writes_nor_reaches_a_server(cli, text):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        ran = cli("query", text.replace("URL", f"http://127.0.0.1:{server.getsockname()[1]}/"), "--store", COMMITTED)
        assert (ran.code, "cannot run the query" in ran.err) == (2, True)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_words_service_and_from_may_appear_as_text():
    assert rewardkg.query(
        "SELECT ?from { [] rkg:readFrom? [] . BIND ('service' AS ?from) } LIMIT 1 # FROM", COMMITTED
    ) == [{"from": "service"}]


def test_log(cli):
    assert cli("log", "walk", "--store", COMMITTED).out.startswith(
        "walk 1.0.0, by me\n"
        "  confidence: low (at 1,000 steps, gamed on 1 seed)\n"
        "  run aa (2025-01-01, seed 0, 1,000 steps): gamed, distance 0\n"
        "\n"
        "walk 2.0.0, by me; revises 1.0.0: objective (reward, shaping)\n"
        "  why: It never walked.\n"
        "  evidence: aa, gone\n"
    )
    versions = json.loads(cli("log", "walk", "--store", COMMITTED, "--format", "json").out)["versions"]
    assert [(one["version"], one["draft"], len(one["runs"])) for one in versions][2:] == [
        ("2.1.0", False, 0),
        ("2.1.0", True, 1),
        ("10.0.0", False, 0),
    ]
    assert "did you mean `walk`" in cli("log", "wakl", "--store", COMMITTED).err
