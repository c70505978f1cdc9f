import json
import socket
from pathlib import Path

import pytest
from support import HEADER, underlined

import rewardkg

REWARD = (
    HEADER.replace("0.99", "0.9")
    + """\
environment: {signals: {speed: {}, action: {}}}
base:
  forward: {expr: speed}
shaping:
  effort: {expr: action ** 2 + abs(action), weight: -0.1, sign: penalty}
"""
)
PREFIXES = """@prefix rkg: <urn:rewardkg:ontology#> . @prefix sh: <http://www.w3.org/ns/shacl#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix : <urn:team#> .
"""


@pytest.fixture
def check(cli, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    Path("examples.ttl").write_text(cli("schema", "team-rules").out)

    def run(shapes=None, reward=REWARD):
        Path("r.reward.yaml").write_text(reward)
        Path("team.ttl").write_text(PREFIXES + (shapes or ""))
        return rewardkg.check("r.reward.yaml", shapes="team.ttl" if shapes else ["examples.ttl"])

    return run


def test_the_examples_are_reported_like_our_own_rules(check):
    assert [(f.rule, f.severity, f.line, underlined(f)) for f in check().findings] == [
        ("no-safety-constraint", "error", 1, "r"),
        ("short-sighted", "error", 6, "0.9"),
        ("undeclared-sign", "warning", 9, "forward"),
        ("unexplained-penalty", "warning", 11, "effort"),
    ]


@pytest.mark.slow
def test_a_limit_is_met_exactly_and_only_warnings_can_be_allowed(check, cli):
    allowing = REWARD + "allow: {undeclared-sign: It has both., short-sighted: No., unexplained-penalty: Plain.}\n"
    assert [f.rule for f in check(reward=allowing).findings] == ["no-safety-constraint", "short-sighted"]
    assert rewardkg.compile("r.reward.yaml") and "no shapes were given" in rewardkg.check("r.reward.yaml").notes[0]
    decimal = ":Gamma sh:targetSubjectsOf rkg:gamma ; sh:path rkg:gamma ; sh:minInclusive 0.95 ."
    assert check(decimal, REWARD.replace("0.9", "0.95")).findings == []
    assert "did you mean `undeclared-sign`" in str(check(reward=REWARD + "allow: {undeclared-sing: Typo.}"))


def query(pattern):
    select = f"PREFIX rkg: <urn:rewardkg:ontology#>\nSELECT $this WHERE {{ {pattern} }}"
    return f':Asked sh:targetClass rkg:Memory, rkg:Term ; sh:sparql [ sh:message "no" ; sh:select """{select}""" ] .'


@pytest.mark.parametrize(
    ("shapes", "rule", "text"),
    [
        (
            ":Light sh:targetClass rkg:Penalty ; sh:property [ sh:path rkg:weight ; sh:minInclusive -0.01 ] .",
            "Light",
            "-0.1",
        ),
        (
            ":Far sh:targetClass rkg:RewardVersion ; sh:minInclusive 1 ; "
            "sh:path ( rkg:returnDefinition rkg:discount rkg:gamma ) .",
            "Far",
            "0.9",
        ),
        (
            ':NoAbs sh:targetClass rkg:Operation ; sh:not [ sh:path rkg:operator ; sh:hasValue "abs" ] .',
            "NoAbs",
            "abs(action)",
        ),
        (
            ':Any sh:targetClass rkg:Reward ; sh:path rkg:name ; sh:maxLength 6 ; rkg:rule "long-name" .',
            "long-name",
            "forward",
        ),
        (query("$this a rkg:ShapingTerm"), "Asked", "effort"),
    ],
)
def test_a_finding_is_named_after_its_shape_and_points_at_the_fault(check, shapes, rule, text):
    (finding,) = check(shapes).findings
    assert (finding.rule, underlined(finding)) == (rule, text)


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        (":A sh:targetClass rkg:Penality ; sh:path rkg:weight ; sh:minCount 1 .", "did you mean `Penalty`"),
        (":A sh:targetClass rkg:Term ; sh:path rkg:weight ; sh:minCuont 1 .", "did you mean `minCount`"),
        (
            ":A sh:targetClass <urn:rewardkg:ontology/Term> ; sh:path rkg:weight ; sh:minCount 1 .",
            "no reward's graph holds",
        ),
        (':A sh:targetClass rkg:Memory ; sh:path rkg:weight ; sh:minCount "one" .', "not valid SHACL: `minCount`"),
        (":A a sh:NodeShape ; sh:property [ sh:path rkg:weight ; sh:minCount 1 ] .", "has no target"),
        (":a :b :c .", "holds no SHACL shape"),
        (":A sh:targetClass rkg:Term sh:path", "broken turtle"),
        (':A sh:targetClass rkg:Term ; rkg:rule "dead-term" .', "one of rewardkg's own"),
        ("[] owl:imports <more.ttl> . :A sh:targetClass rkg:Term .", "owl:imports is not supported"),
        (query("$this rkg:wieght 1"), "did you mean `weight`"),
        (query("$this rkg:weight"), "cannot read the query"),
        (query("$this ex:weight 1"), "`ex:` is not declared"),
        (query("SERVICE <urn:team:server> { $this rkg:weight 1 }"), "SERVICE and FROM are refused"),
    ],
)
def test_shapes_that_could_only_pass_in_silence_are_refused(check, cli, shapes, words):
    with pytest.raises(rewardkg.InvalidReward, match=words) as refusal:
        check(shapes)
    assert Path(refusal.value.findings[0].file).name == "team.ttl"
    assert cli("check", "r.reward.yaml", "--shapes", "team.ttl").code == 1


@pytest.mark.slow
def test_pyproject_gives_them_to_check_and_publish_in_every_format(check, cli):
    check()
    Path("pyproject.toml").write_text('[tool.rewardkg]\nshapes = "examples.ttl"\n')
    for format in ("text", "json", "github", "markdown"):
        ran = cli("check", ".", "--format", format)
        assert (ran.code, "short-sighted" in ran.out) == (1, True)
    (run,) = json.loads(cli("check", ".", "--format", "sarif").out)["runs"]
    assert [run["tool"]["driver"]["rules"][one["ruleIndex"]]["id"] for one in run["results"]][1] == "short-sighted"
    assert cli("publish", "r.reward.yaml").code == 1 and not Path("reward-store").exists()
