import errno
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from rdflib import DCTERMS, RDF, Literal
from stores import HEAVIER, SHAPING, record, walk
from support import ROOT, spec

import rewardkg
from rewardkg.graph.vocabulary import RKG
from rewardkg.semantics import fingerprint
from rewardkg.store import catalogue
from rewardkg.store.store import open_store
from rewardkg.versions.lineage import runs_on

forking = pytest.mark.filterwarnings("ignore:.*fork")
FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def _index_on(monkeypatch):
    monkeypatch.setattr(catalogue, "FEWEST_INDEXED", 0)


@pytest.fixture
def store(tmp_path):
    rewardkg.publish(walk(shaping=SHAPING), tmp_path / "store")
    return tmp_path / "store"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def count(store, kind):
    return rewardkg.query(f"SELECT (COUNT(*) AS ?n) {{ [] a rkg:{kind} }}", store)[0]["n"]


OFFSET = {"base": {"forward": {"expr": "speed - 1"}}, "shaping": SHAPING}
LOOSER = {"constraints": {"gentle": {"require": "action < 3"}}, "shaping": SHAPING}


@pytest.mark.parametrize(
    ("reward", "rule"),
    [
        (walk(**OFFSET), "version-reused"),
        (walk(shaping=SHAPING, description="Only the prose is new."), None),
        (walk("2.0.0", "1.0.0", **OFFSET), None),
        (walk("1.9.0", "1.0.0", **OFFSET), "bump-too-small"),
        (walk("1.0.1", "1.0.0", shaping=HEAVIER), "bump-too-small"),
        (walk("1.1.0", "1.0.0", shaping=HEAVIER), None),
        (walk("1.0.1", "1.0.0", shaping=SHAPING), None),
        (walk("0.9.0", "1.0.0", shaping=SHAPING), "version-order"),
        (walk("2.0.0", "1.0.0", shaping=SHAPING, constraints={}), "constraint-dropped"),
        (walk("2.0.0", "1.0.0", **LOOSER), "constraint-dropped"),
        (walk("2.0.0", "1.0.0", drops={"gentle": "Too tight."}, **LOOSER), None),
        (walk("3.0.0", "2.0.0"), "parent-unavailable"),
    ],
)
@pytest.mark.slow
def test_the_rules_of_the_store(store, reward, rule):
    before = contents(store)
    for source in (reward, rewardkg.to_graph(reward)):
        assert [finding.rule for finding in rewardkg.check(source, store=store).findings] == [rule] * bool(rule)
    if rule:
        with pytest.raises(rewardkg.InvalidReward, match=rf"error\[{rule}\]"):
            rewardkg.publish(reward, store)
    else:
        assert rewardkg.publish(reward, store).is_new == (reward.version != "1.0.0")
    assert (contents(store) == before) == bool(rule or reward.version == "1.0.0")


def test_compile_never_asks_the_store(store, monkeypatch):
    monkeypatch.setenv("REWARDKG_STORE", str(store))
    assert rewardkg.check(walk(**OFFSET)).ok and rewardkg.compile(walk(**OFFSET))
    assert rewardkg.compile("walk@1.0.0").spec == walk(shaping=SHAPING)


@pytest.mark.slow
def test_a_missing_parent_cannot_be_allowed_in_publish(store):
    with pytest.raises(rewardkg.InvalidReward, match="parent-unavailable"):
        rewardkg.publish(walk("3.0.0", "2.0.0", allow={"parent-unavailable": "It is elsewhere."}), store)


def test_a_version_that_names_no_parent_is_pointed_out(store):
    assert "it was held to 1.0.0" in rewardkg.check(walk("2.0.0"), store=store).notes[0]


def publish_and_record(store, worker, start):
    start.wait()
    rewardkg.publish(walk(f"{worker + 2}.0.0"), store)
    for _ in range(3):
        run = record(store, walk("0.1.0"))
        assert rewardkg.query("policy-version", store, where={"run": run.id})
    try:
        rewardkg.publish(walk(base={"forward": {"expr": "speed", "weight": worker + 1}}), store)
    except rewardkg.InvalidReward as refusal:
        os._exit(10 if "version-reused" in str(refusal) else 1)


@forking
@pytest.mark.slow
def test_eight_processes_lose_nothing_and_one_wins_a_contested_version(tmp_path):
    start = FORK.Barrier(8)
    workers = [FORK.Process(target=publish_and_record, args=(tmp_path, worker, start)) for worker in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    codes = [worker.exitcode for worker in workers]
    assert sorted(codes) == [0] + [10] * 7
    assert rewardkg.load("walk@1.0.0", tmp_path).base["forward"].weight == codes.index(0) + 1
    assert [count(tmp_path, kind) for kind in ("PublishedVersion", "Draft", "Run")] == [9, 1, 24]


def die_on_call(store, number):
    """Killed outright just before or just after one of the calls by which a file comes to exist."""
    calls = iter(range(100))

    def dying(function):
        def call(*args):
            for act in (lambda: function(*args), None):
                if next(calls) == number:
                    os.kill(os.getpid(), signal.SIGKILL)
                if act:
                    act()

        return call

    os.fsync, os.link = dying(os.fsync), dying(os.link)
    open_store(store).add_version(walk())
    record(store, walk("2.0.0"))


@forking
@pytest.mark.slow
def test_a_kill_at_any_point_leaves_a_store_that_opens_whole(tmp_path):
    for number in range(33):
        store = tmp_path / str(number)
        victim = FORK.Process(target=die_on_call, args=(store, number))
        victim.start()
        victim.join()
        assert victim.exitcode == (-signal.SIGKILL if number < 32 else 0)
        open_store(store).add_version(walk())
        assert rewardkg.load("walk@1.0.0", store) == walk()
        runs = rewardkg.query("policy-version", store)
        assert len(runs) == count(store, "Run") and all(
            (store / run["policy"]).read_bytes() == b"policy" for run in runs
        )


def publish_without_room(store):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    try:
        rewardkg.publish(walk("2.0.0"), store)
    except rewardkg.StoreError as fault:
        os._exit(10 if "cannot write" in str(fault) else 1)


@forking
def test_a_write_that_runs_out_of_room_changes_nothing(store):
    before, writer = contents(store), FORK.Process(target=publish_without_room, args=(store,))
    writer.start()
    writer.join()
    assert (writer.exitcode, contents(store)) == (10, before)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("versions/walk/2.0.0.ttl", lambda data: data.replace(b"-0.1e0", b"-0.2e0")),
        ("versions/walk/2.0.0.ttl", lambda data: data[: len(data) // 2]),
        ("runs/bb.ttl", lambda data: b""),
        ("runs/bb.ttl", lambda data: data.replace(b"\n", b"\r\n")),
        ("store.json", lambda data: b"{"),
    ],
)
def test_a_damaged_or_edited_file_is_named(cli, name, damage):
    path = shutil.copytree(ROOT / "tests/data/store-1", Path("reward-store")) / name
    path.write_bytes(damage(path.read_bytes()))
    for command in (["query", "lineage"], ["log", "walk"], ["export"]):
        ran = cli(*command)
        assert (ran.code, f"{name} is damaged" in ran.err, ran.out) == (1, True, "")


def test_a_copied_file_is_not_taken_for_another_version(store):
    shutil.copy(store / "versions/walk/1.0.0.ttl", store / "versions/walk/1.0.1.ttl")
    with pytest.raises(rewardkg.StoreError, match="renamed"):
        rewardkg.load("walk@1.0.1", store)


def test_a_newer_store_is_refused_and_left_alone(store):
    (store / "store.json").write_text('{"rewardkg-store": 2}')
    before = contents(store)
    for use in (
        lambda: rewardkg.query("lineage", store),
        lambda: rewardkg.publish(walk("2.0.0"), store),
        lambda: record(store, walk()),
    ):
        with pytest.raises(rewardkg.StoreError, match=r"has format 2.*upgrade"):
            use()
    assert contents(store) == before


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("rival", [False, True])
def test_branches_merge_unless_one_version_has_two_meanings(tmp_path, rival):
    def git(*arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "core.autocrlf=true"]
        return subprocess.run(["git", *settings, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False)

    store = tmp_path / "store"
    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    git("tag", "start")
    for branch, own in (("one", walk("2.0.0")), ("two", walk("2.0.0" if rival else "3.0.0", **OFFSET))):
        git("checkout", "-b", branch, "start")
        for version in (walk(), own):
            rewardkg.publish(version, store)
        record(store, own)
        record(store, walk("9.0.0"))
        git("add", ".")
        git("commit", "-m", branch)
    merge = git("merge", "one")
    if rival:
        assert git("diff", "--name-only", "--diff-filter=U").stdout == "store/versions/walk/2.0.0.ttl\n"
        with pytest.raises(rewardkg.StoreError, match="merge conflict"):
            rewardkg.query("lineage", store)
    else:
        assert (merge.returncode, count(store, "PublishedVersion"), count(store, "Run")) == (0, 3, 4)


@pytest.mark.slow
def test_train_records_the_design_the_setup_and_a_policy_that_loads(cli):
    from playing import played

    from rewardkg.verdicts.evaluation import measure

    cli("publish", "pendulum-v1")
    plain, edited = (
        json.loads(cli("train", "pendulum-v1@1.0.0", "--steps", 1, "--format", "json", *more).out)
        for more in ([], ["--set", "speed=-2"])
    )
    assert [(row["run"], row["draft"]) for row in rewardkg.query("policy-version")] == [
        (plain["run"], False),
        (edited["run"], True),
    ]
    assert edited["baselines"]["idle"]["terms"]["speed"]["mean"] == pytest.approx(
        20 * plain["baselines"]["idle"]["terms"]["speed"]["mean"]
    )
    setup = {
        (row["kind"], row["name"]): row["value"] for row in rewardkg.query("run-setup", where={"run": edited["run"]})
    }
    assert (setup["override", None], setup["setting", "epochs"], setup["package", "numpy"]) == (
        "speed=-2",
        5,
        np.__version__,
    )
    assert rewardkg.query("base-and-shaping")[0]["base"] == pytest.approx(plain["returns"]["total"]["mean"])
    episodes = played("pendulum-v1", 10, rewardkg.load_policy(plain["run"]).act)
    assert measure(episodes).paid.mean == plain["paid"]["mean"]
    Path(f"reward-store/policies/{plain['run']}.npz").write_bytes(b"other")
    with pytest.raises(rewardkg.StoreError, match="npz is damaged"):
        rewardkg.load_policy(plain["run"])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("ride_hieght=1", "did you mean `ride_height`"),
        ("alive", "NAME=VALUE"),
        ("alive=0,5", "decimal point"),
        ("ctrl=1", "wrong-sign"),
    ],
)
def test_a_bad_override_is_named_before_anything_is_stored(cli, setting, words):
    assert words in cli("train", "quadruped-shaped", "--set", setting).err
    assert not Path("reward-store").exists()


AWKWARD = ['two\nlines \\"', 'a\n\\\\"', 'a\n"', '\\"', 'a\n\\""', 'a\n\\""""', "a\n\\"]


@pytest.mark.parametrize("as_0_1_wrote_it", [False, True])
@pytest.mark.parametrize("text", AWKWARD)
def test_text_that_ends_in_a_backslash_and_a_quote_reads_back(tmp_path, text, as_0_1_wrote_it):
    reward = walk(description=text)
    if as_0_1_wrote_it:
        graph = rewardkg.to_graph(reward)
        graph.set((next(graph.subjects(RDF.type, RKG.RewardVersion)), DCTERMS.description, Literal(text)))
        open_store(tmp_path).files.add("versions/walk/1.0.0.ttl", graph.serialize(format="turtle").encode())
    else:
        rewardkg.publish(reward, tmp_path)
        assert text in record(tmp_path, reward, remarks=(text,)).verdict.remarks
    assert rewardkg.load("walk@1.0.0", tmp_path).description == text
    assert rewardkg.query("SELECT ?text { [] a rkg:RewardVersion ; dct:description ?text }", tmp_path) == [
        {"text": text}
    ]


@pytest.mark.parametrize("update", [{"version": "1.1"}, {"name": "../walk"}, {"description": 3}])
def test_nothing_is_written_that_would_not_read_back(tmp_path, update):
    for write in (rewardkg.publish, lambda reward, store: record(store, reward)):
        with pytest.raises(rewardkg.InvalidReward, match=next(iter(update))):
            write(walk().model_copy(update=update), tmp_path / "store")
    assert list(tmp_path.iterdir()) == []


def check_without_permission(store):
    os.chdir(store.parent)
    if os.getuid() == 0:
        os.setuid(65534)
    for use in (lambda: rewardkg.check(walk(**OFFSET), "store"), lambda: open_store("store").versions("walk")):
        with pytest.raises(rewardkg.StoreError, match="Permission denied"):
            use()
    os._exit(10)


@forking
@pytest.mark.parametrize("folder", ["", "versions", "versions/walk"])
def test_a_store_that_may_not_be_read_is_not_taken_for_empty(store, folder):
    store.parent.chmod(0o755)
    (store / folder).chmod(0)
    reader = FORK.Process(target=check_without_permission, args=(store,))
    reader.start()
    reader.join()
    (store / folder).chmod(0o755)
    assert reader.exitcode == 10


def test_a_systems_own_files_are_ignored_and_a_misspelt_term_is_not(store, cli):
    (store / "versions" / "walk" / "Thumbs.db").write_bytes(b"\xd0\xcf")
    assert cli("check", store).code == cli("log", "walk", "--store", store).code == 0
    with pytest.raises(rewardkg.RewardKGError, match="rkg:gama; did you mean `gamma`"):
        rewardkg.query("SELECT * { ?s rkg:gama ?o }", store)
    assert rewardkg.query('SELECT ?o { ?s rkg:gamma ?o FILTER (?s != "rkg:gama") } # rkg:gama', store) == [{"o": 0.99}]


def test_a_file_system_without_hard_links_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(rewardkg.StoreError, match="has no hard links"):
        rewardkg.publish(walk(), tmp_path)


@pytest.mark.parametrize(
    "keys",
    [
        [{"signals": {"x": {"from": f'info["{key}"]'}}} for key in ("foot force", "footforce")],
        [{"environment": {"gymnasium": "Pendulum-v1", "options": {"g": g}}} for g in (1, 1.0)],
    ],
)
def test_diff_and_check_agree_on_what_differs(tmp_path, keys):
    first, second = (spec(**one) for one in keys)
    rewardkg.publish(first, tmp_path)
    assert [finding.rule for finding in rewardkg.check(second, tmp_path).findings] == ["version-reused"]
    (change,) = rewardkg.diff(first, second).changes
    assert change.before != change.after and rewardkg.diff(first, second).change == "objective"


def test_a_version_keeps_its_runs_though_0_1_left_a_space_out_of_its_fingerprint(tmp_path, monkeypatch):
    reward = spec(signals={"x": {"from": 'info["foot force"]'}})
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "_without_spaces", lambda origin: "".join(origin.split()))
        old, run = rewardkg.publish(reward, tmp_path), record(tmp_path, reward)
    again = rewardkg.publish(reward, tmp_path)
    assert again.fingerprint != old.fingerprint and not again.is_new and again.report.findings == []
    assert [one.id for one in runs_on(open_store(tmp_path), reward)] == [run.id]


def test_publishing_has_an_old_store_folded_in_reviews(tmp_path):
    store = shutil.copytree(ROOT / "tests/data/store-1", tmp_path / "old")
    for folder in (store, tmp_path / "new"):
        rewardkg.publish("navigation", folder)
    assert (
        "linguist-generated" in (store / ".gitattributes").read_text() == (tmp_path / "new/.gitattributes").read_text()
    )
