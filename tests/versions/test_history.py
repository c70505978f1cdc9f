"""Marks, a term's history, what trained a policy, a team's rules over the record, and the answers of queries."""

import json
import re
import shlex
import shutil
from pathlib import Path

import gymnasium
import pyshacl
import pytest
import stores
from rdflib import Graph
from stable_baselines3 import PPO
from support import ROOT, spec
from teams import FILE, LIMIT, column, git

import rewardkg
from rewardkg import ontology, shapes
from rewardkg.integrations.sb3 import RewardCallback
from rewardkg.store import catalogue

PREFIXES = "@prefix rkg: <urn:rewardkg:ontology#> . @prefix sh: <http://www.w3.org/ns/shacl#> . @prefix : <urn:t#> ."
PREFIXES += " @prefix prov: <http://www.w3.org/ns/prov#> .\n"


@pytest.fixture
def deployed(team):
    """`centre` is added, renamed, moved into a parameter and made heavier. Another reward has the same term."""
    team.edit(add=LIMIT + "shaping:\n  centre: {expr: abs(x), weight: -0.1}\n")
    team.release("It drifted.")
    team.switch("main", "second")
    team.edit(
        "centre: {expr: abs(x), weight: -0.1}", "offset: {expr: k * abs(x), weight: -1}", add="parameters: {k: 0.1}\n"
    )
    team.release("Tidy up.")
    team.edit("k: 0.1", "k: 0.5")
    team.run = team.train(verdict="met", distance=5)
    team.release("It still drifted.")
    team.ok("mark", "r@2.2.0", "approved", "--note", "Looks right.", "--link", "https://me:SECRET@review.example/7")
    team.ok("mark", team.run, "deployed", "--by", "third")
    rewardkg.publish(spec(signals={"x": {}}, name="other", base={"near": {"expr": "-3 * abs(x)"}}))
    return team


@pytest.mark.slow
def test_the_how_to_answers_each_question_with_one_command(deployed):
    section = (ROOT / "docs/queries.md").read_text().split("## Questions that a team asks")[1].split("\n## ")[0]
    commands = [
        shlex.split(line.replace("walk", "r").replace("effort", "offset").replace("height", "x"))
        for line in re.findall(r"`rewardkg (.*?)`", section)
    ]
    weights, approval, term, shared, sensor = (
        [line.split() for line in deployed.ok(*one).splitlines()[1:]] for one in commands
    )
    assert [(row[1], *row[3:]) for row in weights] == [
        ("2.2.0", "alive", "1"),
        ("2.2.0", "k", "0.5"),
        ("2.2.0", "offset", "-1"),
    ]
    assert [(row[2], *row[-3:]) for row in approval] == [("second", "https://review.example/7", deployed.run, "met")]
    assert term[0][:4] + term[0][-2:] == ["2.0.0", "centre", "added", "first", "It", "drifted."]
    assert {(row[1], row[3]) for row in shared} == {("other", "near"), ("r", "centre"), ("r", "offset")}
    assert {row[3] for row in sensor if row[1] == "r"} == {"centre", "offset", "track"}


@pytest.mark.slow
def test_a_term_is_followed_through_a_rename_and_a_parameter(deployed):
    for name in ("centre", "offset"):
        changes = json.loads(deployed.ok("log", "r", "--term", name, "--format", "json"))["changes"]
        assert [(one["version"], one["change"], one["author"]) for one in changes] == [
            ("2.0.0", "added", "first"),
            ("2.1.0", "renamed from centre", "second"),
            ("2.2.0", "weight -0.1 -> -0.5", "second"),
        ]
        assert all(one["date"] for one in changes)
    assert [(row["version"], row["before"], row["after"]) for row in rewardkg.query("weight-changes")] == [
        ("2.2.0", -0.1, -0.5)
    ]
    assert "did you mean `offset`" in deployed.cli("log", "r", "--term", "ofset").err


@pytest.mark.slow
def test_marks_are_shown_and_a_withdrawal_ends_a_deployment(deployed):
    (row,) = rewardkg.query("status", where={"status": "deployed"})
    assert (row["version"], row["run"], row["by"], row["commit"]) == (
        "2.2.0",
        deployed.run,
        "third",
        git("rev-parse", "HEAD"),
    )
    deployed.ok("report")
    for shown in (deployed.ok("log", "r"), Path("report.html").read_text()):
        assert "approved by second on " in shown and f"run {deployed.run} deployed by third" in shown
    assert str(rewardkg.mark("r@2.1.0", "withdrawn").version) == "r@2.1.0" and rewardkg.query("deployed-weights")
    rewardkg.mark("r@2.2.0", "withdrawn")
    assert rewardkg.query("deployed-weights") == []
    assert [deployed.cli("mark", subject, "approved").code for subject in ("r@9.0.0", "nothing")] == [2, 2]


@pytest.mark.parametrize("fewest_indexed", [0, 100])
@pytest.mark.slow
def test_where_gives_just_the_rows_that_have_the_value(deployed, monkeypatch, fewest_indexed):
    stores.build(None)
    stores.build_comparison(None)
    shutil.copytree(ROOT / "tests/data/store-2", "reward-store", dirs_exist_ok=True)
    shutil.copytree(ROOT / "tests/data/store-3", "reward-store", dirs_exist_ok=True)
    plain = {name: rewardkg.query(name) for name in ontology.questions()}
    assert all(plain.values())
    monkeypatch.setattr(catalogue, "FEWEST_INDEXED", fewest_indexed)
    for name, rows in plain.items():
        assert rewardkg.query(name) == rows
        for key in rows[0]:
            value = rows[len(key) % len(rows)][key]
            text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
            assert rewardkg.query(name, where={key: text}) == [row for row in rows if row[key] == value], (name, key)
    assert column("weight-changes", "term", after="-5e-1") == ["offset", "effort"]
    assert (
        rewardkg.query("lineage", where={"change": "nothing"})
        == rewardkg.query("run-metrics", where={"mean": "x"})
        == []
    )


def test_a_flipped_bit_in_the_index_changes_no_answer(deployed, monkeypatch):
    monkeypatch.setattr(catalogue, "FEWEST_INDEXED", 0)
    question = "SELECT * { ?s ?p ?o } ORDER BY ?s ?p ?o"
    right = rewardkg.query(question)
    for share in (0.01, 0.3, 0.6, 0.99):
        path = max(Path("reward-store/local/index/graph").glob("*.sst"), key=lambda path: path.stat().st_size)
        data = bytearray(path.read_bytes())
        data[int(share * len(data))] ^= 16
        path.write_bytes(data)
        assert rewardkg.query(question) == right
        assert not path.exists() or path.read_bytes() != data


def test_a_linked_folder_of_versions_is_queried(team):
    Path("reward-store/versions/r").rename("elsewhere")
    Path("reward-store/versions/r").symlink_to("../../elsewhere")
    assert column("lineage", "version") == ["1.0.0"]


@pytest.mark.slow
def test_trained_on_is_kept_apart_from_judged_under(team):
    world = "{gymnasium: CartPole-v1, max_steps: 20, time_limit: truncate, signals: {x: {from: 'obs[0]'}}}"
    team.edit("{signals: {x: {range: [-5, 5]}}}", world)
    team.release("A simulator.")
    team.edit("weight: 1", "weight: 2")
    team.release("Double it.")
    model = PPO("MlpPolicy", rewardkg.wrap(gymnasium.make("CartPole-v1"), "r@2.1.0"), n_steps=32, batch_size=32)
    model.learn(32, RewardCallback(episodes=0)).save("stamped.zip")
    model.learn(32, reset_num_timesteps=False).save("further.zip")
    for policy, flags in (("stamped.zip", ()), ("further.zip", ()), ("further.zip", ("--trained-on", "r@2.0.0"))):
        team.ok("evaluate", "r@2.0.0", "--policy", policy, "--episodes", 2, *flags)
    assert column("policy-version", "version") == ["2.1.0", None, "2.0.0"]
    assert (set(column("best-design", "version")), set(column("run-metrics", "version"))) == (
        {"2.1.0", "2.0.0"},  # a model that was judged twice counts once
        {"2.0.0"},
    )
    assert "trained on r@2.1.0" in team.ok("log", "r") and team.ok("check", "reward-store")
    assert (
        "was trained on r 2.1.0"
        in team.cli("evaluate", "r@2.0.0", "--policy", "stamped.zip", "--trained-on", "r@2.0.0").err
    )


def with_rules(text):
    Path("rules.ttl").write_text(text)
    Path("pyproject.toml").write_text('[tool.rewardkg]\nshapes = ["rules.ttl"]\nstore = "reward-store"\n')


def agrees_with_pyshacl(team):
    graph = Graph().parse(data=team.ok("export", "--format", "ntriples"), format="nt")
    conforms = pyshacl.validate(graph, shacl_graph=Graph().parse("rules.ttl"))[0]
    assert (team.cli("check", "reward-store", "--strict").code == 0) == conforms
    return conforms


@pytest.mark.slow
def test_the_two_examples_hold_in_python_too(team):
    with_rules(PREFIXES + shapes.team_rules().split("same formula.")[1])
    team.edit(add=LIMIT)
    team.ok("revise", FILE, "--reason", "A limit.")
    assert [finding.rule for finding in rewardkg.check(FILE).errors] == ["untried-major-version"]
    team.train(verdict="missed")
    with pytest.raises(rewardkg.InvalidReward, match="untried-major-version"):
        rewardkg.publish(FILE)
    run = team.train(verdict="met")
    rewardkg.publish(FILE)
    for subject in (run, "r@2.0.0"):
        with pytest.raises(rewardkg.InvalidReward, match="unapproved-deployment"):
            rewardkg.mark(subject, "deployed")
    rewardkg.mark("r@2.0.0", "approved")
    rewardkg.mark(run, "deployed")
    assert agrees_with_pyshacl(team)


@pytest.mark.parametrize(
    "shape",
    [
        'sh:targetClass rkg:RewardVersion ; sh:or ( [ sh:not [ sh:path rkg:change ; sh:hasValue "objective" ] ] '
        "[ sh:path rkg:evidence ; sh:minCount 1 ] )",
        "sh:targetClass rkg:RewardVersion ; "
        "sh:property [ sh:path ( prov:wasRevisionOf rkg:returnDefinition ) ; sh:maxCount 0 ]",
        'sh:targetClass rkg:Run ; sh:property [ sh:path rkg:verdict ; sh:in ( "met" ) ]',
    ],
)
@pytest.mark.slow
def test_a_shape_sees_the_change_the_parent_and_the_runs(team, shape):
    team.edit("0.99", "0.9")
    team.release("No evidence.")
    team.train()
    with_rules(f"{PREFIXES}:Rule a sh:NodeShape ; {shape} .")
    assert (team.gate("HEAD~1"), {finding.rule for finding in rewardkg.check(FILE).errors}) == (["Rule"], {"Rule"})
    assert not agrees_with_pyshacl(team)


ON_WEIGHTS = ":A a sh:PropertyShape ; sh:targetClass rkg:Term ; sh:path rkg:weight ; "
ON_GAMMA = ":A a sh:PropertyShape ; sh:targetClass rkg:DiscountFactor ; sh:path rkg:gamma ; "
BY_QUERY = ':A a sh:NodeShape ; sh:targetClass rkg:DiscountFactor ; sh:sparql [ sh:select "SELECT $this '
BY_QUERY += 'WHERE {{ $this <urn:rewardkg:ontology#gamma> ?g FILTER ({}) }}" ]'


@pytest.mark.parametrize(
    ("shape", "fires"),
    [
        *((ON_WEIGHTS + f"sh:not [ sh:in ({twenty}) ]", True) for twenty in ("20", "20.0", "2e1")),
        (ON_WEIGHTS + "sh:not [ sh:hasValue 20 ]", True),
        (ON_GAMMA + "sh:in (0.95 0.99)", False),
        (ON_GAMMA + "sh:in (0.9 0.99)", True),
        (ON_GAMMA + "sh:hasValue 0.950", False),
        (ON_GAMMA + "sh:hasValue 0.9", True),
        (BY_QUERY.format("?g < 0.95"), False),
        (BY_QUERY.format("?g >= 0.95"), True),
        (BY_QUERY.format("?g IN (0.95, 1)"), True),
        (
            ":P sh:path rkg:gamma ; sh:minInclusive 0.99 . :A a sh:NodeShape ; sh:targetClass rkg:Metric ; sh:severity "
            "sh:Info ; sh:property :P . :B a sh:NodeShape ; sh:targetClass rkg:DiscountFactor ; sh:property :P",
            True,
        ),
    ],
)
def test_numbers_compare_by_value_and_each_holder_sets_its_severity(save, shape, fires):
    assert rewardkg.check("navigation", shapes=save(f"{PREFIXES}{shape} .", "s.ttl")).ok != fires
