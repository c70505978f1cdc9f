"""A user's file is written whole, keeps its mode, and never takes the place of work that cannot be had again."""

import stat
from pathlib import Path

import pytest

import rewardkg
from rewardkg.library import bundled

LOG = "episode,x,action\n0,0,0\n0,5,5\n"
NAVIGATION = bundled("reward")["navigation"].read_text() + "# a week of notes\n"


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


@pytest.fixture
def project(cli):
    Path("a.reward.yaml").write_text(NAVIGATION)
    Path("log.csv").write_text(LOG)
    assert cli("publish", "a.reward.yaml").code == 0
    return cli


@pytest.mark.parametrize(
    ("call", "name", "old", "cause"),
    [
        (("export", "a.reward.yaml", "-o"), "a.reward.yaml", NAVIGATION.encode(), "is an input"),
        (("export", "thermostat", "-o"), "b.reward.yaml", NAVIGATION.encode(), "is a spec"),
        (("export", "thermostat", "-o"), "b.txt", NAVIGATION.encode("utf-16"), "is a spec"),
        (
            ("export", "thermostat", "-o"),
            "b.yaml",
            NAVIGATION[NAVIGATION.index("rewardkg:") :].encode("utf-8-sig"),
            "is a spec",
        ),
        (("export", "thermostat", "-o"), "robot.env.yaml", b"name: robot\nsignals: {x: {}}\n", "is a spec"),
        (("export", "thermostat", "-o"), "b.ttl", b"@prefix rkg: <urn:rewardkg:ontology#> .\n", "is a spec"),
        (("export", "-o"), "run.csv.gz", b"\x1f\x8b", "may be a log"),
        (("replay", "navigation", "log.csv", "-o"), "log.csv", LOG.encode(), "is an input"),
        (("replay", "navigation", "log.csv", "-o"), "other.csv", LOG.encode(), "may be a log"),
        (("report",), "report.html", b"pytest's report", "rewardkg did not write it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_work_is_replaced_only_by_force_and_keeps_its_mode(project, call, name, old, cause):
    Path(name).write_bytes(old)
    Path(name).chmod(0o600)
    call = (*call, name) if call[-1] == "-o" else call
    ran = project(*call)
    assert (ran.code, cause in ran.err, "--force" in ran.err, Path(name).read_bytes()) == (2, True, True, old)
    assert project(*call, "--force").code == 0
    assert (Path(name).read_bytes() != old, mode(name)) == (True, 0o600)


@pytest.mark.parametrize(
    "call",
    [
        ("export", "navigation", "-o", "out.yaml"),
        ("export", "navigation", "-o", "out.ttl"),
        ("export", "-o", "out.nt"),
        ("replay", "navigation", "log.csv", "-o", "out.csv"),
        ("report", "-o", "out.html"),
    ],
)
def test_earlier_output_is_replaced_unless_it_is_read_only(project, call):
    assert [project(*call).code, project(*call).code] == [0, 0]
    Path(call[-1]).chmod(0o400)
    assert "is read-only" in project(*call).err
    assert (project(*call, "--force").code, mode(call[-1])) == (0, 0o400)


def test_the_default_report_replaces_our_own_and_a_named_one_any_page(project):
    Path("old.html").write_text("an old page")
    assert [project("report").code, project("report").code, project("report", "-o", "old.html").code] == [0, 0, 0]


def test_a_saved_spec_is_the_users_once_they_edit_it(cli):
    rewardkg.save("navigation", "a.yaml")
    rewardkg.save("thermostat", "a.yaml")
    assert "is a spec" in cli("export", "navigation", "-o", "a.yaml").err
    Path("a.yaml").write_text(Path("a.yaml").read_text() + "# mine\n")
    with pytest.raises(rewardkg.RewardKGError, match=r"is a spec.*force=True"):
        rewardkg.save("navigation", "a.yaml")
    rewardkg.save("navigation", "a.yaml", force=True)
    assert rewardkg.load("a.yaml").name == "navigation"


def test_a_link_stays_a_link(project):
    Path("link.html").symlink_to("page.html")
    assert project("report", "-o", "link.html").code == 0
    assert (Path("link.html").is_symlink(), "Reward report" in Path("page.html").read_text()) == (True, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_revise_takes_any_reason_and_keeps_the_encoding(project, encoding):
    reason = "It fell \N{FACE SCREAMING IN FEAR}\nagain \N{LINE SEPARATOR}\x85\x7f é"
    Path("a.reward.yaml").write_text(NAVIGATION, encoding, newline="\r\n")
    assert rewardkg.load("a.reward.yaml") == rewardkg.load("navigation")
    assert project("revise", "a.reward.yaml", "--reason", reason).code == 0
    assert rewardkg.load("a.reward.yaml").provenance.reason == reason
    assert "# a week of notes\r\n" in Path("a.reward.yaml").read_bytes().decode(encoding)
