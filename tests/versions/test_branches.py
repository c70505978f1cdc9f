"""A run belongs to the formula that paid it, through any merge."""

import json
import random
import re
from pathlib import Path

import pyshacl
import pytest
from rdflib import Graph
from stores import VERSIONS, build_comparison
from teams import CENTRE, FILE, LIMIT, column, git

import rewardkg
from rewardkg import shapes
from rewardkg.store import catalogue
from rewardkg.store.store import open_store


def collide(team):
    """Both branches publish 2.0.0. The side branch trains and approves its own, and goes on to 2.1.0."""
    team.switch("side", "second", "-b")
    team.edit("alive:", "upright:", "weight: 1", "weight: 1}\n  still: {expr: -x ** 2")
    team.release("Stand still.")
    run = team.train()
    team.ok("mark", "r@2.0.0", "approved")
    team.edit(add=CENTRE)
    team.release("Stay central.")
    team.switch("main", "first")
    team.edit("0.99", "0.9")
    base = team.release("Look less far.")
    return run, base


def conforms(team):
    graph = Graph().parse(data=team.ok("export", "--format", "ntriples"), format="nt")
    return pyshacl.validate(graph, shacl_graph=Graph().parse(data=shapes.principles()))[0]


@pytest.mark.parametrize("fewest_indexed", [0, 100])
@pytest.mark.slow
def test_a_run_is_an_orphan_until_its_formula_is_published_again(team, monkeypatch, fewest_indexed):
    monkeypatch.setattr(catalogue, "FEWEST_INDEXED", fewest_indexed)
    run, _ = collide(team)
    git("merge", "side", check=False)
    assert "`rewardkg reconcile`" in team.cli("log", "r").err
    git("checkout", "--ours", FILE, "reward-store/versions/r/2.0.0.ttl")
    team.commit()
    found = json.loads(team.cli("check", "reward-store", "--format", "json").out)["findings"]
    assert ("orphan-run", f"reward-store/runs/{run}.ttl") in [(one["rule"], one["file"]) for one in found]
    assert {one["rule"] for one in found} == {"orphan-run", "parent-unavailable"} and not conforms(team)
    assert column("term-shares", "version") == column("run-metrics", "version") == []
    assert column("policy-version", "version") == column("status", "version", status="approved") == [None]
    assert json.loads(team.ok("log", "r", "--format", "json"))["orphans"] == [run]
    team.ok("report")

    assert "The other r@2.0.0 is now 3.0.0" in team.ok("reconcile")
    assert column("run-metrics", "version") == column("status", "version", status="approved") == ["3.0.0"]
    assert (list(rewardkg.load("r@3.0.0").base), column("lineage", "revises", version="2.1.0")) == (
        ["upright", "still"],
        ["3.0.0"],
    )
    assert team.cli("check", "reward-store").code == 0 and conforms(team)
    assert "nothing changed" in team.ok("reconcile")


@pytest.mark.parametrize(("into", "other"), [("main", "side"), ("side", "main")])
@pytest.mark.slow
def test_one_command_settles_the_conflict_and_mains_number_stays(team, into, other):
    run, base = collide(team)
    git("checkout", into)
    git("merge", other, check=False)
    team.ok("reconcile")
    FILE.write_text(git("show", f"side:{FILE}").replace("0.99", "0.9") + "\n")
    team.release("Both.")
    assert (rewardkg.load("r@2.0.0").return_.gamma, column("policy-version", "version", run=run)) == (0.9, ["3.0.0"])
    assert (rewardkg.load(FILE).provenance.revises, team.gate(base)) == (("2.0.0", "2.1.0"), [])


@pytest.mark.slow
def test_a_comparison_follows_its_runs(cli):
    for version in VERSIONS[:3]:
        rewardkg.publish(version)
    build_comparison(None)
    store = open_store(None)
    Path("reward-store/versions/walk/2.1.0.ttl").unlink()
    store.add_version(VERSIONS[2].model_copy(update={"version": "2.2.0"}))
    question = "SELECT ?version { [] rkg:name 'heavy' ; rkg:ofVersion/rkg:version ?version }"
    assert (column(question, "version"), cli("check", "reward-store").code, cli("report").code) == (["2.2.0"], 0, 0)


def test_an_older_run_is_held_to_the_names_of_its_terms(team):
    run = team.train()
    files = open_store(None).files
    body = files.read(name := f"runs/{run}.ttl").decode()
    Path("reward-store", name).unlink()
    files.add(name, re.sub(r"rkg:usedFingerprint", "rkg:note", re.sub(r"    rkg:judgedUnder .*\n", "", body)).encode())
    assert (column("run-metrics", "version"), team.cli("check", "reward-store").code) == (["1.0.0"], 0)
    Path("reward-store/versions/r/1.0.0.ttl").unlink()
    team.edit("alive:", "upright:")
    team.ok("publish", FILE)
    assert (column("run-metrics", "version"), "orphan-run" in team.cli("check", "reward-store").out) == ([], True)


@pytest.mark.parametrize("while_merging", [True, False])
@pytest.mark.slow
def test_a_merge_has_both_parents_and_each_edit_its_author(team, while_merging):
    team.switch("side", "second", "-b")
    team.edit(add=LIMIT + "shaping:\n  edge: {expr: abs(x) > 1, weight: -1}\n")
    team.release("A limit.")
    team.switch("main", "first")
    team.edit(add=CENTRE)
    team.release("Stay central.")
    git("merge", "side", check=False)
    git("checkout", "--ours", FILE)
    team.edit(add="  edge: {expr: abs(x) > 1, weight: -1}\n")
    if not while_merging:
        team.commit()
    team.ok("revise", FILE, "--reason", "Merge.", *["--merge", "2.0.0"] * (not while_merging))
    assert "constraint-dropped" in team.cli("publish", FILE).err
    team.edit(add=LIMIT)
    team.release("Merge.")
    merged = rewardkg.load(FILE)
    assert (merged.version, merged.provenance.revises, rewardkg.load("r@2.1.0")) == (
        "2.1.0",
        ("1.1.0", "2.0.0"),
        merged,
    )
    rows = rewardkg.query("lineage", where={"version": "2.1.0"})
    assert [(row["revises"], row["change"]) for row in rows] == [("1.1.0", "objective"), ("2.0.0", "shaping")]
    assert (column("term-history", "author", term="edge"), column("term-history", "term", version="2.1.0")) == (
        ["second"],
        [],
    )
    assert "revises 1.1.0 and 2.0.0" in team.ok("log", "r") and conforms(team)
    team.edit("version: 2.1.0", "version: 2.0.1")
    assert "from 2.0.0 to 2.0.1 is too small" in team.cli("check", FILE).out


class Play:
    """Two authors act at random. What each run was paid by is noted apart from the store."""

    def __init__(self, team, seed):
        self.team, self.random = team, random.Random(seed)
        self.paid_by = {}
        self.branch, self.passes = "main", 0
        git("branch", "side")

    def formula(self, spec):
        return (
            spec.return_.gamma,
            spec.base["alive"].weight,
            {name: one.require for name, one in spec.constraints.items()},
        )

    def edit(self):
        text, number = FILE.read_text(), self.random.randint(2, 4)
        unlimited = re.sub(r"constraints: .*\n", "", text)
        edits = [
            re.sub(r"gamma: [\d.]+", f"gamma: 0.9{number}", text),
            re.sub(r"weight: \d+", f"weight: {number}", text),
            unlimited + LIMIT.replace("2", str(number)),
            unlimited + LIMIT.replace("2", str(number)),
            unlimited,
        ]
        FILE.write_text(self.random.choice(edits))

    def release(self, *flags):
        reason = f"Reason {self.random.random()}."
        drops = ["--drop", f"track={reason}"] * (self.random.random() < 0.6)
        if self.team.cli("revise", FILE, "--reason", reason, *drops, *flags).code == 0:
            self.team.cli("publish", FILE)

    def edit_and_release(self):
        self.edit()
        self.release()
        self.train()

    def train(self):
        self.paid_by[self.team.train()] = self.formula(rewardkg.load(FILE))

    def put_an_old_file_back(self):
        git("checkout", self.random.choice(git("log", "--format=%H", "--", FILE).split()), "--", FILE)
        if self.random.random() < 0.5:
            self.release("--revert")

    def merge(self):
        git("merge", "--no-commit", "--no-ff", "side" if self.branch == "main" else "main", check=False)
        how = self.random.choice(["--ours", "--theirs", "reconcile", "reconcile"])
        for name in git("diff", "--name-only", "--diff-filter=U").split():
            if name == str(FILE) or how != "reconcile":
                git("checkout", self.random.choice(["--ours", "--theirs"]) if how == "reconcile" else how, name)
        if how == "reconcile":
            assert self.team.cli("reconcile").code == 0
            assert "orphan-run" not in self.team.cli("check", "reward-store").out
            self.release()

    def step(self):
        self.branch = self.random.choice(["main", "side"])
        self.team.switch(self.branch, self.branch)
        base, before = git("rev-parse", "HEAD"), rewardkg.load(FILE)
        runs_before = set(column("policy-version", "run"))
        self.random.choice([self.edit, self.put_an_old_file_back, *[self.edit_and_release] * 4, *[self.merge] * 2])()
        self.team.commit()
        rows = rewardkg.query(
            "SELECT ?run ?design { ?it dct:identifier ?run ; rkg:trainedOn ?design . ?design rkg:order [] }"
        )
        for row in rows:  # whatever the gate says, no run is credited to another formula
            label = row["design"].rpartition(":")[2]
            file = f"{'drafts' if '-' in label else 'versions'}/r/{label}.ttl"
            assert self.formula(open_store(None).read_spec(file)) == self.paid_by[row["run"]]
        if self.team.gate(base):
            return
        self.passes += 1
        assert (
            runs_before <= {row["run"] for row in rows} == {path.stem for path in Path("reward-store").glob("runs/*")}
        )
        now = rewardkg.load(FILE)
        if before.constraints and before.constraints != now.constraints:
            assert reasons_behind(now) - reasons_behind(before) or (
                now.version == before.version and now.provenance.drops
            )


def reasons_behind(spec):
    """Those for dropping the constraint, in a spec and in all that it descends from. Each is given only once."""
    found, pending, seen = set(), [spec], set()
    while pending:
        found.update((one := pending.pop()).provenance.drops.values())
        parents = set(one.provenance.parents) & set(open_store(None).versions("r")) - seen
        seen |= parents
        pending += [rewardkg.load(f"r@{version}") for version in parents]
    return found


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
@pytest.mark.slow
def test_two_authors_cannot_mislead_the_record(team, seed):
    play = Play(team, seed)
    for _ in range(14):
        play.step()
    assert 2 < play.passes < 14 and play.paid_by
