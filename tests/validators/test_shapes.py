"""Each shape fails on a graph that was broken by editing its triples, where no model can be what catches it."""

import functools
import subprocess
import sys

import pyrudof
import pyshacl
import pytest
from rdflib import SH, Graph
from support import rules, spec

import rewardkg
from rewardkg import shapes
from rewardkg.graph.vocabulary import RKG

SHAPES = Graph().parse(data=shapes.principles())
SOUND = spec(
    {"expr": "gap", "maps": {"energy": "A joule is a unit of reward."}},
    {"x": {}, "action": {}, "energy": {"kind": "cost"}, "critic": {"kind": "value"}},
    version="2.0.0",
    provenance={"author": "me", "revises": "1.9.10", "reason": "Better."},
    objective={"description": "Go.", "metrics": {"far": {"expr": "x"}}},
    define={"gap": "x - energy"},
    shaping={"p": {"potential": "critic"}},
    constraints={"limit": {"require": "x < 1"}},
)
PREFIXES = """PREFIX : <urn:rewardkg:reward:example:2.0.0#> PREFIX v: <urn:rewardkg:reward:example:>
PREFIX rkg: <urn:rewardkg:ontology#> PREFIX dct: <http://purl.org/dc/terms/> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>
"""
RECORDS = """INSERT DATA {
  v:2.0.0 rkg:fingerprint "a" ; rkg:change "objective" . :constraints.limit rkg:fingerprint "c" .
  v:1.9.10 rkg:constraint :old . :old rkg:name "limit" ; rkg:fingerprint "c" ; rkg:condition [ rkg:value 1 ] .
  :run a rkg:Run ; rkg:trainedOn v:2.0.0 ; rkg:underReturn :return ; rkg:verdict "met" ; rkg:claim :met .
  :paid a rkg:ReturnValue ; rkg:givenBy v:2.0.0 ; rkg:ofRun :run ; rkg:underReturn :return .
  :far a rkg:Estimate ; rkg:measures :objective.metrics.far ; rkg:sampleSize 5 ; rkg:uncertainty :spread .
  :kept a rkg:Estimate ; rkg:measures :constraints.limit ; rkg:sampleSize 5 ;
    rkg:uncertainty [ rkg:low 0 ; rkg:high 0 ] .
  :spread rkg:low 1e0 ; rkg:high 2e0 .
  :met a rkg:ObjectiveMet ; rkg:objective :objective ; rkg:supportedBy :far .
  :safe a rkg:Safe ; rkg:objective :objective ; rkg:supportedBy :kept }"""


def add(triples):
    return f"INSERT DATA {{ {triples} }}"


def drop(subject, predicate):
    return f"DELETE WHERE {{ {subject} {predicate} ?old }}"


def put(subject, predicate, value):
    return f"{drop(subject, predicate)} ; {add(f'{subject} {predicate} {value}')}"


BREAKAGES = [
    ("DirectionNamesItsSubject", add(":base.r rkg:risesWith [ a rkg:DirectionClaim ]")),
    ("SignalHasOneFrame", add(':environment.signals.x rkg:frame "world", "body"')),
    ("CostIsMapped", drop(":base.r", "rkg:maps")),
    ("CostIsMapped", add(":environment.signals.x a rkg:Probability")),
    ("ValueHasOneVersion", drop(":paid", "rkg:givenBy") + ";" + drop(":paid", "rkg:underReturn")),
    ("ValueHasItsRunsVersion", put(":paid", "rkg:ofRun", "[ rkg:trainedOn v:1.9.10 ]")),
    ("VersionHasAuthor", drop("v:2.0.0", "dct:creator")),
    ("VersionHasAuthor", put("v:2.0.0", "dct:creator", '" "')),
    ("RevisionHasReason", drop("v:2.0.0", "rkg:reason")),
    ("VersionIsAboveItsParent", put("v:1.9.10", "rkg:version", '"10.0.0"')),
    ("VersionHasOneMeaning", add('v:2.0.0 rkg:fingerprint "b"')),
    ("ParentIsInTheStore", add("v:2.0.0 a rkg:Candidate")),
    ("BumpMatchesChange", put("v:2.0.0", "rkg:version", '"1.10.0"')),
    ("BumpMatchesChange", put("v:2.0.0", "rkg:version", '"1.9.11"') + ";" + put("v:2.0.0", "rkg:change", '"shaping"')),
    ("ReturnIsNotPaid", put(":define.gap.1", "rkg:refersTo", ":environment.signals.critic")),
    ("ReturnIsNotReward", add(":paid a rkg:RewardValue")),
    ("GammaIsInRange", put(":return.gamma", "rkg:gamma", "1.0000001e0")),
    ("GammaIsInRange", put(":return.gamma", "rkg:gamma", '"-0.1"^^xsd:decimal')),
    ("GammaIsInRange", put(":return.gamma", "rkg:gamma", '"NaN"^^xsd:double')),
    ("GammaIsInRange", put(":return.gamma", "rkg:gamma", '"0.9"')),
    ("GammaIsInRange", drop(":return.gamma", "rkg:gamma")),
    ("OnlyDiscountedHasGamma", put(":return", "a", "rkg:AverageReturn")),
    ("ContinuingTaskIsDiscounted", put(":return.gamma", "rkg:gamma", "1")),
    ("GammaHasOneHome", add(":shaping.p rkg:gamma 0.9")),
    ("DiscountIsOfAReturn", add(":shaping.p rkg:discount []")),
    ("TiedToItsOwnReturn", put(":shaping.p", "rkg:underReturn", ":other")),
    ("TiedToItsOwnReturn", put(":run", "rkg:underReturn", ":other")),
    ("TiedToItsOwnReturn", put(":paid", "rkg:underReturn", ":other")),
    ("VersionHasBase", drop("v:2.0.0", "rkg:baseTerm")),
    ("NameHasOneRole", add("v:2.0.0 rkg:shapingTerm :base.r")),
    ("NameHasOneRole", put(":shaping.p", "rkg:name", '"r"')),
    ("TermHasOneRole", add(":base.r a rkg:ShapingTerm")),
    ("PotentialIsShaping", drop("v:2.0.0", "rkg:shapingTerm") + ";" + add("v:2.0.0 rkg:baseTerm :shaping.p")),
    ("PotentialReadsState", put(":shaping.p.potential.0", "rkg:refersTo", ":environment.signals.action")),
    ("PotentialReadsState", put(":shaping.p.potential.0", "rkg:refersTo", "rkg:truncated")),
    ("PotentialReadsNoSchedule", add(":environment.signals.critic rkg:update [ rkg:refersTo [ rkg:schedule [] ] ]")),
    ("TermHasOneGroup", add(":base.r rkg:group 3")),
    ("PotentialHasFixedWeight", add(":shaping.p rkg:schedule []")),
    ("WrapperHasOneClass", add(':w a rkg:Wrapper ; rkg:wrapperClass "NoModule"')),
    ("EnvironmentHasOneIdleAction", add(':environment rkg:idleAction "0" , "1"')),
    ("EnvironmentHasOneMjlabTask", add(':environment rkg:mjlabTask "a" , "b"')),
    ("SignalHasOneListOfEach", add(':environment.signals.x rkg:labels "[]" , "[1]"')),
    ("ValuesByLabelAreWhole", add(":v a rkg:ValuesByLabel")),
    ("RunHasOneOrigin", add(':run rkg:link "javascript:alert(1)"')),
    ("RunHasOneOrigin", add(':run rkg:trainer "a" , "b"')),
    ("ProbeHasOneResult", add(':p a rkg:Probe ; rkg:probed v:2.0.0 ; rkg:probeResult "fine"')),
    ("ExploitRestsOnTwoBehaviours", add(':p a rkg:Probe ; rkg:probed v:2.0.0 ; rkg:probeResult "exploit"')),
    ("RiskIsOfAKnownKind", add(':k a rkg:Risk ; rkg:name "rain" ; rkg:termName "r"')),
    ("AlarmIsWhole", add(':a a rkg:Alarm ; rkg:alarmRule "term-spike" ; rkg:termName "r"')),
    ("CheckpointHasAVerdict", add(":c a rkg:Checkpoint")),
    ("SteeredRunIsOfNoVersion", add(":run rkg:steering [ rkg:move [] ]")),
    ("RecordHasItsVersion", add(":other rkg:judgedUnder v:lost")),
    ("MarkSaysWhoAndWhen", add(':m a rkg:Mark ; rkg:status "approved" ; rkg:markedVersion v:2.0.0')),
    (
        "EvidenceIsInTheStore",
        add(
            'v:1.9.10 rkg:fingerprint "b" . '
            'v:2.0.0 a rkg:Candidate ; rkg:evidence [ rkg:cites :gone ; dct:identifier "a" ]'
        ),
    ),
    ("ExtentNamesItsSignal", add(":x a rkg:Extent ; rkg:lowest 0e0")),
    ("ClaimNamesObjective", drop(":met", "rkg:objective")),
    ("ClaimRestsOnBehaviour", put(":far", "rkg:measures", ":return")),
    ("MetIsClaimed", drop(":run", "rkg:claim")),
    ("ClaimRestsOnBehaviour", drop(":met", "rkg:supportedBy")),
    ("SafetyRestsOnConstraints", put(":kept", "rkg:measures", ":return")),
    ("EstimateHasSampleSize", drop(":far", "rkg:sampleSize")),
    ("EstimateHasInterval", drop(":spread", "rkg:high")),
    ("EstimateHasInterval", put(":spread", "rkg:low", "3e0")),
    ("ConstraintIsKept", drop("v:2.0.0", "rkg:constraint")),
    ("ConstraintIsKept", put(":old", "rkg:fingerprint", '"d"')),
]


@functools.cache
def sound_graph():
    graph = rewardkg.to_graph(SOUND)
    graph.update(PREFIXES + RECORDS)
    return graph


def edited(update=""):
    # rdflib keeps one prefix a namespace, so its own `dcterms` could displace `dct` in the middle of an update.
    graph = Graph(bind_namespaces="none")
    graph += sound_graph()
    if update:
        graph.update(PREFIXES + update)
    return graph


def failing_shapes(graph):
    report = pyshacl.validate(graph, shacl_graph=SHAPES)[1]
    return {report.value(result, SH.sourceShape) for result in report.objects(None, SH.result)}


@pytest.mark.slow
def test_the_sound_graph_passes():
    assert (failing_shapes(edited()), rules(edited())) == (set(), [])


@pytest.mark.parametrize(("name", "update"), BREAKAGES)
@pytest.mark.slow
def test_a_broken_graph_fails_its_shape_and_no_other(name, update):
    graph = edited(update)
    (shape,) = failing_shapes(graph)
    assert shape.fragment == name
    assert str(SHAPES.value(shape, RKG.rule)) in rules(graph)


@pytest.mark.parametrize(("name", "update"), [(None, ""), *BREAKAGES])
@pytest.mark.slow
def test_a_second_engine_fails_the_same_shape(name, update):
    engine = pyrudof.Rudof(pyrudof.RudofConfig())
    engine.read_data(edited(update).serialize(format="nt"))
    engine.read_shacl(shapes.principles())
    failing = {str(result.source_shape).partition("#")[2].strip(">") for result in engine.validate_shacl()}
    assert failing == {name} - {None}


def test_every_shape_is_seen_to_fail():
    assert {shape.fragment for shape in SHAPES.subjects(RKG.rule)} == {name for name, _ in BREAKAGES}


@pytest.mark.parametrize(("gamma", "code"), [("0.95", 0), ("1.5", 1)])
@pytest.mark.slow
def test_the_plain_pyshacl_command_gives_the_same_verdict(cli, tmp_path, gamma, code):
    (tmp_path / "shapes.ttl").write_text(cli("schema", "shapes").out)
    (tmp_path / "r.yaml").write_text(cli("library", "navigation").out.replace("gamma: 0.95", f"gamma: {gamma}"))
    (tmp_path / "r.ttl").write_text(cli("export", "r.yaml").out)
    plain = subprocess.run(
        [sys.executable, "-m", "pyshacl", "-s", "shapes.ttl", "r.ttl"], capture_output=True, check=False
    )
    assert (plain.returncode, cli("check", "r.ttl").code, cli("check", "r.yaml").code) == (code, code, code)
    assert f"Conforms: {not code}" in plain.stdout.decode()
